"""The fields of an extraction's result. Redaction and the renderers import this, not `Extraction`."""

import copy
import traceback
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, computed_field, field_validator
from pydantic.json_schema import SkipJsonSchema

from ..alignment.evidence import Evidence
from ..errors import FnExtractError
from ..models.usage import Usage
from .pointers import find_records
from .serialized import SerializedData

ProblemKind = Literal[
    "failed_chunk", "rejected_record", "invalid", "conflict", "omission", "unread", "pending"
]


class Problem(BaseModel):
    """A failure or conflict in an extraction, with the span of the text that it concerns.

    `value` is the discarded value, if any. `pointer` is the value or record of the result that it concerns,
    if any.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    kind: ProblemKind
    message: str
    start: int | None = None
    end: int | None = None
    value: Any = None
    pointer: str | None = None
    error: SkipJsonSchema[Exception | None] = Field(default=None, exclude=True, repr=False)

    @field_validator("error")
    @classmethod
    def _release_frames(cls, error: Exception | None) -> Exception | None:
        """Replace the tracebacks of `error` and its causes with notes.

        Their frames would keep the source file's bytes and the requests in memory as long as the result.
        """
        pending: list[BaseException | None] = [error]
        visited_ids = set()
        while pending:
            item = pending.pop()
            if item is None or id(item) in visited_ids:
                continue
            visited_ids.add(id(item))
            if item.__traceback__ and not isinstance(item, FnExtractError):
                item.add_note("".join(["Raised at:\n", *traceback.format_tb(item.__traceback__)]))
            item.with_traceback(None)
            pending += [item.__cause__, item.__context__]
        return error

    @property
    def is_failure(self) -> bool:
        """Whether it makes the result incomplete. A `conflict` or `omission` only needs a review."""
        return self.kind not in ("conflict", "omission")

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """Share `error`, since many exceptions can't be copied. `astream_log` copies each output."""
        return self.model_copy(update={"value": copy.deepcopy(self.value, memo)})


class BaseExtraction(BaseModel):
    """`Extraction` without its output methods."""

    model_config = ConfigDict(defer_build=True)  # never instantiated, so it needs no validator

    source: str | None = None
    data: Any
    evidence: dict[str, Evidence] = Field(default_factory=dict)
    unsupported: list[str] = Field(default_factory=list)
    warnings: dict[str, str] = Field(default_factory=dict)
    problems: list[Problem] = Field(default_factory=list)
    corrected: list[str] = Field(default_factory=list)
    usage: Usage = Usage()
    # Set by a job: the digest of the document, and the file that holds it.
    origin: SkipJsonSchema[dict[str, str] | None] = Field(
        default=None, repr=False, exclude_if=lambda origin: origin is None
    )
    text: SkipJsonSchema[str] = Field(default="", exclude=True, repr=False)
    # `data` as JSON in the shape that the model is asked for. Unlike `json_data`, it validates again.
    dumped: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    serialized: SkipJsonSchema[InstanceOf[SerializedData] | None] = Field(
        default=None, exclude=True, repr=False
    )
    reviser: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def complete(self) -> bool:
        """Whether all of the text was read and every record kept."""
        return not any(problem.is_failure for problem in self.problems)

    @property
    def json_data(self) -> Any:
        """`data` as plain JSON: with computed fields, without excluded ones, and with secrets masked."""
        current = self.reviser.apply_mutations(self) if self.reviser else self
        if current.serialized:
            return current.serialized.value
        return self.data if self.dumped is None else self.dumped

    def records(self) -> list[tuple[str, Any]]:
        """Return each record's pointer and JSON value: the objects in the outermost lists, or the root."""
        return find_records(self.json_data)
