"""`Extraction`: an extraction's result, with its JSON, DataFrame and HTML outputs."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, field_serializer, model_serializer

from ..errors import SchemaError
from ..schema import as_schema
from .base import BaseExtraction
from .decisions import get_warnings
from .redaction import redact_result
from .revision import Reviser

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")


class Extraction(BaseExtraction, Generic[T]):
    """Typed data with its evidence.

    `evidence`, `unsupported` and `warnings` use JSON pointers into `json_data`. `warnings` gives the reason
    to review each doubtful value or record, and covers every unsupported value and every conflict.

    As in any Pydantic model, the attributes hold every value. The outputs follow the schema's own
    serialization, and reveal no value that it masks or excludes.
    """

    model_config = ConfigDict(defer_build=False)

    data: T

    @field_serializer("data")
    def _serialize_data(self, _: T) -> Any:
        # Always JSON, because LangServe's serialiser fails on decimals and arbitrary objects.
        return self.json_data

    # A return annotation would replace the model's JSON Schema.
    @model_serializer(mode="wrap")
    def _serialize_redacted(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return handler(redact_result(self))

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return BaseModel.__repr_args__(redact_result(self))

    def with_corrections(self, corrections: Mapping[str, Any], *, schema: Any = None) -> Self:
        """Return a new, validated result with the value for each JSON pointer in `corrections`.

        Corrected values are listed in `corrected`, lose their warnings and are aligned again. A result from
        `from_json` or a pickle needs `schema`.
        """
        if self.reviser:
            reviser: Reviser = self.reviser
            return reviser.apply_corrections(reviser.apply_mutations(self), corrections)
        if schema is None:
            raise SchemaError("A result that was loaded has no schema. Pass schema= to with_corrections.")
        reviser = Reviser(as_schema(schema))
        if self.dumped is not None:
            return reviser.apply_corrections(reviser.apply_mutations(self), corrections)
        serializer = reviser.schema.serializer
        if serializer and (serializer.masked_keys or serializer.excluded_keys):
            raise SchemaError("The JSON lacks the secret and excluded values. Correct the original result.")
        return reviser.apply_corrections(self.model_copy(update={"dumped": self.data}), corrections)

    def to_json(self) -> dict[str, Any]:
        """Return the result as JSON values, without the document's text."""
        return self.model_dump(mode="json")

    @staticmethod
    def from_json(row: Mapping[str, Any], text: str = "") -> "Extraction[Any]":
        """Return the result that `to_json` serialized as `row`. `data` stays plain JSON."""
        result: Extraction[Any] = Extraction.model_validate({**row, "text": text})
        result.warnings = get_warnings(row)
        return result

    # The renderers are imported on first use, since most programs need none of them.
    def to_pandas(self) -> "pandas.DataFrame":
        """Return a row per record, with its source, page, unsupported fields and warnings."""
        from .frames import to_pandas

        return to_pandas([self])

    def to_html(self) -> str:
        """Return the review page, as one self-contained HTML document."""
        from .review import render_page

        return render_page([self])

    def _repr_html_(self) -> str:
        from .review import render_iframe

        return render_iframe(self)
