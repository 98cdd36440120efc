"""Tools for a REST API, a database or web search. Each toolkit imports its dependencies on first use."""

from .openapi.toolkit import OpenAPIToolkit
from .search.results import SearchResults
from .search.tool import WebSearch
from .sql.queries import NamedQuery
from .sql.rows import Rows
from .sql.toolkit import SQLToolkit

__all__ = ["NamedQuery", "OpenAPIToolkit", "Rows", "SQLToolkit", "SearchResults", "WebSearch"]
