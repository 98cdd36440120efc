"""The embedded model. No other package depends on its engine."""

from .chat_model import DEFAULT_MODEL, ChatLocal

__all__ = ["DEFAULT_MODEL", "ChatLocal"]
