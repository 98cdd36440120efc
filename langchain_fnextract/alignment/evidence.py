"""The span of a document that supports a value."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ..documents import BoundingBox


class Span(NamedTuple):
    """A half-open range of code points. `exact` is true if the text in it equals the value's spelling."""

    start: int
    end: int
    exact: bool


class ContextSpan(Span):
    """The span of a currency symbol or unit note, which may be far from its record and outside its chunk.

    Its offsets are always those of the complete document.
    """

    __slots__ = ()


class Evidence(BaseModel):
    """Where a value stands: `text == document[start:end]`. `exact` says it is spelt just so."""

    model_config = ConfigDict(frozen=True)

    start: int
    end: int
    text: str
    page: int | None = None
    exact: bool = True
    bounding_boxes: tuple[BoundingBox, ...] = Field(
        default=(), repr=False, exclude_if=lambda boxes: not boxes
    )
    source: str | None = Field(default=None, repr=False, exclude_if=lambda source: source is None)
