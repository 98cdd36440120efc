"""Import a package's names on first use, since LangChain takes most of a second to import."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def create_lazy_getattr(package: str, names_by_module: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """Return a `__getattr__` for `package`. The keys of `names_by_module` are relative module names."""

    def import_name(name: str) -> Any:
        for module, names in names_by_module.items():
            if name in names:
                value = getattr(importlib.import_module(module, package), name)
                setattr(sys.modules[package], name, value)
                return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return import_name
