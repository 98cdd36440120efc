"""Extraction from many documents, with a journal, output files and Ray."""

from typing import TYPE_CHECKING

from ..lazy_imports import create_lazy_getattr

__all__ = ["Estimate", "Job", "Journal", "Summary", "read_results", "to_pandas"]

if TYPE_CHECKING:
    from ..results.frames import to_pandas
    from .estimate import Estimate
    from .job import Job
    from .journal import Journal
    from .json_lines import read_results
    from .progress import Summary
else:  # `fnextract review` starts without LangChain
    __getattr__ = create_lazy_getattr(
        __name__,
        {
            "..results.frames": ["to_pandas"],
            ".estimate": ["Estimate"],
            ".job": ["Job"],
            ".journal": ["Journal"],
            ".json_lines": ["read_results"],
            ".progress": ["Summary"],
        },
    )
