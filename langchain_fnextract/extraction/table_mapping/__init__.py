"""Table mapping: the model extracts a sample of a table's rows, and code extracts the rows like them."""

from .planning import MappingPlanner
from .sections import find_long_tables

__all__ = ["MappingPlanner", "find_long_tables"]
