"""The results of extraction and function calling, with their JSON, table and HTML forms."""

from typing import TYPE_CHECKING

from ..lazy_imports import create_lazy_getattr

__all__ = ["Call", "Evidence", "Extraction", "Outcome", "Problem"]

if TYPE_CHECKING:
    from ..alignment import Evidence
    from .base import Problem
    from .extraction import Extraction
    from .outcome import Call, Outcome
else:  # `fnextract review` starts without LangChain
    __getattr__ = create_lazy_getattr(
        __name__,
        {
            "..alignment": ["Evidence"],
            ".base": ["Problem"],
            ".extraction": ["Extraction"],
            ".outcome": ["Call", "Outcome"],
        },
    )
