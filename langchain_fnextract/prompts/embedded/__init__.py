"""Prompts for the embedded model, which needs a short fixed prefix, a grammar and yes-or-no checks."""
