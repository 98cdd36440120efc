"""Imports the Python modules and files that an option or a configuration file names."""

import importlib
import importlib.util
import sys
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import FnExtractError, SchemaError


def is_object_spec(spec: str) -> bool:
    """Return whether `spec` ends in `:name`, and so names an object instead of a module or file."""
    return ":" in spec and spec.rpartition(":")[2].isidentifier()


def load_object(spec: str) -> Any:
    """Return the object that `module:name` or `file.py:name` names."""
    source, _, name = spec.rpartition(":")
    if not source:
        raise SchemaError(f"{spec!r} names no object. Write module:name or file.py:name.")
    module = load_module(source)
    try:
        return attrgetter(name)(module)
    except AttributeError as error:
        defined_names = ", ".join(
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        )
        raise SchemaError(f"{source} has no {name!r}. It defines: {defined_names or 'nothing'}.") from error


def load_module(source: str) -> ModuleType:
    """Import a module by name, or a `.py` file as `python` would run it."""
    path = Path(source)
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise SchemaError(f"There is no file {source!r}. Check the path.")
    directory = str(path.resolve().parent if is_file else Path.cwd())
    if directory not in sys.path:
        sys.path.append(directory)
    try:
        return _import_file(path.resolve()) if is_file else importlib.import_module(source)
    except FnExtractError:
        raise
    except Exception as error:  # user code may raise anything
        raise SchemaError(
            f"Can't import {source!r}: {type(error).__name__}: {error}. Fix it first."
        ) from error


def _import_file(path: Path) -> ModuleType:
    """Import `path` once, under a name that shadows no imported module."""
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
