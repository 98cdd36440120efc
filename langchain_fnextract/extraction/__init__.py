"""Text and a schema -> typed records, each value traced to its source."""

from .chain import create_extraction_chain
from .extractor import Extractor, extract

__all__ = ["Extractor", "create_extraction_chain", "extract"]
