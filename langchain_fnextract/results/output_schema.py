"""An extractor's output schema, as LangServe and other readers of `get_output_schema` need it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from ..schema import Schema
from ..schema.markers import DECIMAL
from ..schema.nodes import Node, map_children
from .extraction import Extraction


def build_output_model(schema: Schema) -> type[BaseModel]:
    """Return a model that describes `Extraction.to_json()` for `schema`, and accepts any value.

    It declares no fields, because LangServe validates each result against it. That would run the
    user's validators a second time, and reject an incomplete result.
    """

    def fill_json_schema(node: dict[str, Any]) -> None:
        result_schema = Extraction.model_json_schema(mode="serialization")
        node.update(_inline_references(result_schema, result_schema.pop("$defs")), title=node["title"])
        node["properties"]["data"] = _inline_references(_build_data_schema(schema.output_json_schema), {})

    config = ConfigDict(extra="allow", json_schema_extra=fill_json_schema)
    return create_model(f"{schema.name}Extraction", __config__=config)


def _build_data_schema(node: Node) -> Node:
    """Return `node` without the library's markers. A decimal that no float holds may be a string."""
    node = map_children(node, lambda child, _: _build_data_schema(child))
    if node.get(DECIMAL) and node.get("type") == "number":
        node["type"] = ["number", "string"]
    return {key: value for key, value in node.items() if key != "discriminator" and not key.startswith("x-")}


def _inline_references(node: Any, definitions: dict[str, Any]) -> Any:
    """Return `node` with each `$ref` inlined, or removed if `definitions` lacks its target.

    Pydantic rejects references that it didn't generate.
    """
    if isinstance(node, list):
        return [_inline_references(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(target := node.get("$ref"), str):
        node = {**definitions.get(target.rpartition("/")[2], {}), **node}
    return {
        key: _inline_references(item, definitions)
        for key, item in node.items()
        if key not in ("$ref", "$defs")
    }
