"""`Annotated` markers that say how a field relates to the text."""

from dataclasses import dataclass
from typing import Any

VERBATIM = "x-verbatim"
IDENTITY = "x-identity"
CITED = "x-cited"
DECIMAL = "x-decimal"
# These three are set only in an output's schema, for the types of a table's columns.
DECIMAL_PLACES = "x-decimal-places"
MAX_DIGITS = "x-max-digits"
HAS_TIMEZONE = "x-has-timezone"
# Names the class of a value that JSON can't express, such as a DataFrame.
OBJECT = "x-object"

# Metadata about Python types, private to this package. `Schema.json_schema` omits these keywords.
PRIVATE = "x-python-"
CLASS = PRIVATE + "class"  # The qualified name of a model or dataclass.
ATTRIBUTES = PRIVATE + "attributes"  # The Python name of each key.
ALIASES = PRIVATE + "aliases"  # The declared key for each other key that Pydantic accepts.
DEFAULTED = PRIVATE + "defaulted"  # The field has a Python default.
EXACT = PRIVATE + "exact"  # The value becomes a `Decimal`, so every digit must be kept.
KEEPS_DIGITS = PRIVATE + "keeps-digits"  # A number that a float would round stays a `FloatLiteral`.
JSON_ONLY = PRIVATE + "json-only"  # The validator accepts no Python objects.
PREPROCESSED = PRIVATE + "preprocessed"  # A user's validator receives the raw value.


@dataclass(frozen=True, repr=False)
class Marker:
    """Sets one keyword in the JSON Schema of the type that it annotates."""

    name: str
    keyword: str

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), self.keyword: True}

    def __repr__(self) -> str:
        return self.name


Verbatim = Marker("Verbatim", VERBATIM)
"""The value must be a quote from the text."""

Cited = Marker("Cited", CITED)
"""The value is inferred, and the model gives a quote from the text as its evidence."""

Identity = Marker("Identity", IDENTITY)
"""Records that agree on this field are the same record."""
