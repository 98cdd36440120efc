"""Functions and LangChain tools -> validated tools, and the registry that offers them to a model."""

from .conversion import as_tool

__all__ = ["as_tool"]
