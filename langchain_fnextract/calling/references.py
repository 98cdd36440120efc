"""The lookup of the data that a reference to a call's result points to."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InvalidArgumentsError, truncate_repr
from ..results.json_values import is_dataframe
from ..schema import Path
from ..tools.iterators import TruncatedItems, has_truncated_items

_CODE_PREDICATES = (callable, inspect.ismodule, inspect.isframe, inspect.iscode, inspect.istraceback)


def reject_truncated_result(result: Any, tool_name: str) -> None:
    """Raise `InvalidArgumentsError` if `result` holds only the first items that a generator yielded."""
    if has_truncated_items(result):
        raise InvalidArgumentsError(f"The items that {tool_name} yields are too many to pass on.")


def get_result_value(result: Any, path: Path, tool_name: str) -> Any:
    """Return the data at `path` in `result`. `a.b` and `a["b"]` are equivalent, and neither returns code."""
    value = result
    for key in path:
        if isinstance(value, TruncatedItems) and not (isinstance(key, int) and key >= 0):
            reject_truncated_result(value, tool_name)
        try:
            value = _get_data_member(value, key)
        except Exception:  # A property may raise anything.
            contents = "no such part"
            if isinstance(value, Mapping):
                contents = f"keys {truncate_repr(list(value), 200)}"
            raise InvalidArgumentsError(
                f"Can't pick {key!r} from the result of {tool_name}: that {type(value).__name__} has "
                f"{contents}. Pick a public field, key or index that exists."
            ) from None
    return value


def _get_data_member(value: Any, key: str | int) -> Any:
    member = _get_member(value, key)
    if any(is_code(member) for is_code in _CODE_PREDICATES):
        raise LookupError(key)
    return member


def _get_member(value: Any, key: str | int) -> Any:
    """Return the item or public attribute `key` of `value`."""
    if isinstance(value, Mapping):
        # JSON results have only string keys, and a defaultdict must not grow.
        return value[next(candidate for candidate in (key, str(key)) if candidate in value)]
    is_pandas = hasattr(type(value), "iloc")
    if isinstance(key, int):
        return value.iloc[key] if is_pandas else value[key]
    if is_pandas and key in (value.columns if is_dataframe(value) else value.index):
        return value[key]
    is_builtin_sequence = isinstance(value, Sequence) and type(value).__module__ == "builtins"
    if key.startswith("_") or is_builtin_sequence:
        raise LookupError(key)
    return getattr(value, key)
