"""Builds extractors, models, schemas and tools from command-line options or a configuration file.

Packages that only some commands need are imported on use, to keep start-up short.
"""

import inspect
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from langchain_core.language_models import BaseChatModel

from ..errors import DocumentError, ModelError, SchemaError, truncate_repr
from ..models import resolve_model
from ..schema import as_schema, parse_field_list
from .options import InvalidUsageError
from .user_modules import is_object_spec, load_module, load_object

if TYPE_CHECKING:
    from ..documents import Document
    from ..extraction import Extractor
    from ..models.choice import Model

_ROW_FORMAT = '{"text": ..., "gold": ...} or {"file": ..., "gold": ...}'
_SCHEMA_OBJECT_PATTERN = re.compile(r"(.+\.py|[\w.]+):[^\W\d][\w.]*")


def build_extractor(
    schema: str,
    many: bool = False,
    examples: Path | None = None,
    model: str | None = None,
    base_url: str | None = None,
    model_api_key: str | None = None,
    concurrency: int = 8,
    verifier: str | None = None,
    vision: bool = False,
    force_vision: bool = False,
    **options: Any,
) -> "Extractor[Any]":
    from ..extraction import Extractor

    record_schema = load_schema(schema, many=many)
    chat_model = load_model(model, base_url, model_api_key)
    verifier_model = _load_verifier(verifier, base_url, model_api_key) if verifier else None
    if force_vision:
        _declare_image_inputs(chat_model)
        _declare_image_inputs(verifier_model)
    example_rows = load_labelled_documents(examples) if examples else []
    return Extractor(
        record_schema,
        chat_model,
        examples=[(document.text, gold) for document, gold in example_rows],
        max_concurrency=concurrency,
        verifier=verifier_model,
        vision=vision or force_vision,
        **options,
    )


def _declare_image_inputs(model: "Model | None") -> None:
    if isinstance(model, BaseChatModel):
        model.profile = {**(model.profile or {}), "image_inputs": True}


def _load_verifier(name: str, base_url: str | None, api_key: str | None) -> "Model":
    """Return the model `name`. With `base_url`, an OpenAI name is a model on that server too."""
    if base_url and name.startswith("openai:"):
        return load_model(name, base_url, api_key)
    return load_model(name, None, None)


def load_model(model: str | None, base_url: str | None, api_key: str | None) -> "Model":
    try:
        return resolve_model(model, base_url=base_url, api_key=api_key)
    except ModelError as error:
        raise InvalidUsageError(str(error)) from error


def load_schema(spec: str, *, many: bool = False) -> Any:
    """Return the schema that `--schema` names, or with `many` a list of it."""
    schema = _load_record_schema(spec)
    if not many:
        return schema
    if isinstance(schema, type):
        return list[schema]  # type: ignore[valid-type]
    if not isinstance(schema, dict):
        raise SchemaError(f"--many needs a class or a JSON Schema, got {truncate_repr(schema)}.")
    return schema if schema.get("type") == "array" else _wrap_in_array(schema)


def _load_record_schema(spec: str) -> Any:
    from ..documents import read_json

    is_path = ("/" in spec or "\\" in spec) and ":" not in spec
    if is_path or spec.lower().endswith(".json"):
        try:
            return read_json(Path(spec))
        except DocumentError as error:
            raise SchemaError(str(error)) from error
    if _SCHEMA_OBJECT_PATTERN.fullmatch(spec) and not _is_typed_field(spec):
        return load_object(spec)
    return parse_field_list(spec)


def _is_typed_field(spec: str) -> bool:
    """Return whether `spec` is a field with its type, such as "age:int", and not `module:name`."""
    if "." in spec or not spec.rpartition(":")[2].islower():
        return False
    try:
        parse_field_list(spec)
    except SchemaError:
        return False
    return True


def _wrap_in_array(record_schema: dict[str, Any]) -> dict[str, Any]:
    items = dict(as_schema(record_schema).json_schema)  # all its references point into $defs
    definitions = {"$defs": items.pop("$defs")} if "$defs" in items else {}
    return {"type": "array", "items": items, **definitions}


def load_labelled_documents(
    path: Path, limit: int | None = None, *, vision: bool = False
) -> list[tuple["Document", Any]]:
    """Return the first `limit` `(document, gold)` pairs. A row's `file` is relative to `path`'s directory.

    Only with `vision` do the documents keep their page images, which hold the whole file.
    """
    from ..documents import Document, read_document, read_jsonl

    pairs = []
    for number, row in islice(read_jsonl(path), limit):
        if not (
            isinstance(row, dict) and isinstance(row.get("text", row.get("file")), str) and "gold" in row
        ):
            raise SchemaError(f"{path}, line {number}: expected {_ROW_FORMAT}, got {truncate_repr(row)}.")
        document = Document(row["text"]) if "text" in row else read_document(path.parent / row["file"])
        pairs.append((document if vision else replace(document, page_images=[]), row["gold"]))
    if not pairs:
        raise SchemaError(f"{path} is empty. Add one {_ROW_FORMAT} per line.")
    return pairs


def load_tools(
    modules: Sequence[str] = (),
    openapi: str | None = None,
    api_url: str | None = None,
    headers: Sequence[str] = (),
    allow_writes: bool = False,
    sql: str | None = None,
    queries: Path | None = None,
    search: bool = False,
) -> list[Any]:
    """Return the tools and toolkits that the options of `fnextract ask` select."""
    if not openapi and any((api_url, headers, allow_writes)):
        raise click.UsageError("--api-url, --header and --allow-writes need --openapi.")
    if queries and not sql:
        raise click.UsageError("--queries needs --sql.")
    if not any((modules, openapi, sql, search)):
        raise click.UsageError("There are no tools. Give --tools, --openapi, --sql or --search.")
    api_headers = dict(map(_parse_header, headers))
    tools = [load_object(spec) if is_object_spec(spec) else _load_module_tools(spec) for spec in modules]
    if openapi:
        from ..toolkits import OpenAPIToolkit

        tools.append(
            OpenAPIToolkit.from_spec(
                openapi, base_url=api_url, headers=api_headers, allow_writes=allow_writes
            )
        )
    if sql:
        from ..toolkits import SQLToolkit

        tools.append(SQLToolkit.from_url(sql, queries=queries))
    if search:
        from ..toolkits import WebSearch

        tools.append(WebSearch())
    return tools


def _parse_header(header: str) -> tuple[str, str]:
    name, colon, value = header.partition(":")
    if not colon:  # The header is not quoted, because it may hold a key.
        raise click.UsageError("A --header has no colon. Write it as 'Name: value'.")
    return name.strip(), value.strip()


def _load_module_tools(spec: str) -> list[Any]:
    """Return the tools in a module's `__all__`, or else its public tools, without imported functions."""
    from langchain_core.tools import BaseTool, BaseToolkit

    module = load_module(spec)
    exported_names = getattr(module, "__all__", None)

    def is_tool(value: Any) -> bool:
        if isinstance(value, BaseTool | BaseToolkit):
            return True
        is_function = callable(value) and inspect.isroutine(inspect.unwrap(value))
        return is_function and (bool(exported_names) or value.__module__ == module.__name__)

    names = exported_names or [name for name in vars(module) if not name.startswith("_") and name != "main"]
    tools = list(filter(is_tool, (getattr(module, name, None) for name in names)))
    if not tools:
        raise SchemaError(f"{spec} defines no public function. Name the tools as {spec}:NAME, or add some.")
    return tools
