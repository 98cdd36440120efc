"""Conversion of a call's arguments and result, which may be any Python objects, to JSON values."""

import base64
import dataclasses
import io
import math
from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..errors import describe_exception
from ..schema.scalars import FloatLiteral

_MAX_DEPTH = 64


def is_dataframe(value: Any) -> bool:
    """Return whether `value` is a pandas DataFrame, without importing pandas."""
    return hasattr(type(value), "to_csv") and hasattr(type(value), "itertuples")


def move_index_to_columns(frame: Any) -> Any:
    """Return `frame` with its index as columns, unless the index is unnamed row numbers."""
    is_row_numbers = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    return frame if is_row_numbers else frame.reset_index(allow_duplicates=True)


def to_json_value(value: Any, *, media: bool = True, _parents: tuple[int, ...] = ()) -> Any:
    """Return `value` as JSON. Figures and bytes become data URLs, or descriptions if `media` is False."""
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return _convert_float(value)
    if id(value) in _parents or len(_parents) > _MAX_DEPTH:
        return f"<{type(value).__name__} nested in itself, or too deeply>"
    parents = (*_parents, id(value))

    def convert_child(item: Any) -> Any:
        return to_json_value(item, media=media, _parents=parents)

    if isinstance(value, Mapping):
        return {
            key if type(key) is str else str(convert_child(key)): convert_child(item)
            for key, item in value.items()
        }
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return convert_child(value._asdict())
    if isinstance(value, list | tuple | Set):
        return [convert_child(item) for item in value]
    return convert_child(_unwrap_object(value, media))


def _convert_float(number: float) -> float | str | None:
    if math.isnan(number):
        return None
    if isinstance(number, FloatLiteral) and number.is_rounded:
        return number.text
    return float(number) if math.isfinite(number) else str(number)


def _unwrap_object(value: Any, media: bool) -> Any:
    """Return `value` as a built-in type, whose items may need further conversion."""
    value_type = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseException):
        return describe_exception(value)
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, warnings=False)
    if dataclasses.is_dataclass(value_type):
        names = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: getattr(value, name) for name in names if not name.startswith("_")}
    if isinstance(value, bytes | bytearray) or hasattr(value_type, "savefig"):
        return _convert_media(value, media)
    if is_dataframe(value):
        return _unwrap_dataframe(move_index_to_columns(value))
    if value_type.__module__.startswith(("pandas", "numpy")):
        if value_type.__name__ in ("NAType", "NaTType"):
            return None
        if value_type.__name__ == "Series":
            return value.to_dict() if value.index.is_unique else list(value.items())
        if hasattr(value, "tolist"):
            return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
    if hasattr(value_type, "__next__"):  # iterating would exhaust the user's iterator
        return repr(value)
    try:
        return to_jsonable_python(value)
    except ValueError:
        return str(value)


def _unwrap_dataframe(frame: Any) -> Any:
    """Return a dict for each row, or the columns and rows separately if column names repeat."""
    columns, rows = list(frame.columns), list(frame.itertuples(index=False, name=None))
    if len(set(columns)) < len(columns):
        return {"columns": columns, "rows": rows}
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _convert_media(value: Any, as_data_url: bool) -> str:
    """Return bytes or a Matplotlib figure as a data URL, or else as a description."""
    if isinstance(value, bytes | bytearray):
        return _build_data_url("application/octet-stream", value) if as_data_url else f"<{len(value)} bytes>"
    if not as_data_url:
        return "<a figure, which the user has been given>"
    image = io.BytesIO()
    value.savefig(image, format="png")
    return _build_data_url("image/png", image.getvalue())


def _build_data_url(media_type: str, data: bytes | bytearray) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
