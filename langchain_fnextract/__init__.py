"""Typed extraction with evidence, and safe function calling, for any LangChain model."""

from typing import TYPE_CHECKING

from .lazy_imports import create_lazy_getattr

if TYPE_CHECKING:
    from .alignment import locate
    from .calling import Caller
    from .documents import read_document
    from .errors import (
        ContextOverflowError,
        DocumentError,
        FnExtractError,
        IncompleteExtractionError,
        InvalidArgumentsError,
        MissingExtraError,
        ModelError,
        RefusalError,
        ReplyError,
        SchemaError,
        ToolError,
        TruncatedError,
        UnknownToolError,
    )
    from .extraction import (
        Extractor,
        create_extraction_chain,
        extract,
    )
    from .jobs import Job, read_results, to_pandas
    from .models import ChatLocal, Usage
    from .prompts import examples_to_messages, extraction_prompt
    from .replies import CallParser, parse_calls
    from .results import Call, Evidence, Extraction, Outcome, Problem
    from .schema import Cited, Identity, Verbatim, to_openai_function, to_openai_tool
    from .toolkits import OpenAPIToolkit, SQLToolkit, WebSearch
    from .tools import as_tool

__all__ = [
    "Call",
    "CallParser",
    "Caller",
    "ChatLocal",
    "Cited",
    "ContextOverflowError",
    "DocumentError",
    "Evidence",
    "Extraction",
    "Extractor",
    "FnExtractError",
    "Identity",
    "IncompleteExtractionError",
    "InvalidArgumentsError",
    "Job",
    "MissingExtraError",
    "ModelError",
    "OpenAPIToolkit",
    "Outcome",
    "Problem",
    "RefusalError",
    "ReplyError",
    "SQLToolkit",
    "SchemaError",
    "ToolError",
    "TruncatedError",
    "UnknownToolError",
    "Usage",
    "Verbatim",
    "WebSearch",
    "as_tool",
    "create_extraction_chain",
    "examples_to_messages",
    "extract",
    "extraction_prompt",
    "locate",
    "parse_calls",
    "read_document",
    "read_results",
    "to_openai_function",
    "to_openai_tool",
    "to_pandas",
]

_NAMES_BY_MODULE = {
    ".errors": [name for name in __all__ if name.endswith("Error")],
    ".schema": ["Cited", "Identity", "Verbatim", "to_openai_function", "to_openai_tool"],
    ".documents": ["read_document"],
    ".alignment": ["locate"],
    ".replies": ["CallParser", "parse_calls"],
    ".models": ["ChatLocal", "Usage"],
    ".results": ["Call", "Evidence", "Extraction", "Outcome", "Problem"],
    ".prompts": ["examples_to_messages", "extraction_prompt"],
    ".extraction": ["Extractor", "create_extraction_chain", "extract"],
    ".tools": ["as_tool"],
    ".calling": ["Caller"],
    ".toolkits": ["OpenAPIToolkit", "SQLToolkit", "WebSearch"],
    ".jobs": ["Job", "read_results", "to_pandas"],
}

__getattr__ = create_lazy_getattr(__name__, _NAMES_BY_MODULE)


def __dir__() -> list[str]:
    return __all__
