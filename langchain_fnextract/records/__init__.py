"""The record tree, whose nodes hold a reply's values with their spans and warnings."""
