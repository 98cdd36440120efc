"""Loads the runnables for `fnextract serve` from a TOML file or a Python module."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import click
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..calling import Caller
from ..documents import read_text
from ..errors import DocumentError, SchemaError, truncate_repr
from ..extraction import Extractor
from ..models.choice import parse_model_name
from ..models.credentials import is_same_url
from .builders import build_extractor, load_model, load_tools
from .user_modules import is_object_spec, load_module, load_object


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _ModelSettings(_Table):
    model: str | None = None
    base_url: str | None = None
    model_api_key: str | None = None


class _ServiceTable(_ModelSettings):
    instructions: str | None = None
    concurrency: int = 8
    timeout: float | None = None
    max_retries: int | None = None


class _ExtractorTable(_ServiceTable):
    schema_: str = Field(alias="schema")
    many: bool = False
    examples: Path | None = None
    chunk_size: int | None = None
    method: str | None = None
    vision: bool = False
    force_vision: bool = False
    infer_table_mapping: bool = False

    def build_runnable(self) -> Extractor[Any]:
        return build_extractor(**self.model_dump(by_alias=True))


class _CallerTable(_ServiceTable):
    tools: list[str] | str = []
    openapi: str | None = None
    api_url: str | None = None
    headers: dict[str, str] = {}
    allow_writes: bool = False
    sql: str | None = None
    queries: Path | None = None
    search: bool = False
    style: Literal["native", "python", "raven", "functions"] | None = None
    max_rounds: int = 8
    interrupt_on: list[str] | str | None = None

    def build_runnable(self) -> Caller:
        tools = load_tools(
            modules=[self.tools] if isinstance(self.tools, str) else self.tools,
            headers=[f"{name}: {value}" for name, value in self.headers.items()],
            **self.model_dump(include={"openapi", "api_url", "allow_writes", "sql", "queries", "search"}),
        )
        options = self.model_dump(include={"style", "instructions", "max_rounds", "timeout", "max_retries"})
        model = load_model(self.model, self.base_url, self.model_api_key)
        return Caller(
            tools, model, max_concurrency=self.concurrency, interrupt_on=self.interrupt_on, **options
        )


class _LimitsTable(_Table):
    max_request_bytes: int | None = None
    max_batch: int | None = None
    max_concurrency: int | None = None
    max_waiting: int | None = None
    max_messages: int | None = None


class _Config(_ModelSettings):
    extractors: dict[str, _ExtractorTable] = {}
    callers: dict[str, _CallerTable] = {}
    limits: _LimitsTable = _LimitsTable()


def load_config(spec: str) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the runnables by name, and the limits for `create_app`."""
    if spec.endswith(".py"):
        return _load_module_runnables(spec), {}
    if is_object_spec(spec):
        value = load_object(spec)
        runnables = dict(value) if isinstance(value, Mapping) else {spec.rpartition(":")[2]: value}
        return runnables, {}
    path = Path(spec)
    config = _read_toml_config(path)
    # Never restored, because a database or a tool may open a relative path only at the first request.
    os.chdir(path.parent)
    return _build_runnables(config, path), config.limits.model_dump(exclude_none=True)


def _load_module_runnables(spec: str) -> dict[str, Any]:
    runnables = {
        name: value
        for name, value in vars(load_module(spec)).items()
        if not name.startswith("_") and isinstance(value, Extractor | Caller)
    }
    if not runnables:
        raise SchemaError(f"{spec} has no Extractor or Caller. Add one, or name a dict as {spec}:NAME.")
    return runnables


def _read_toml_config(path: Path) -> _Config:
    try:
        config = _Config.model_validate(_expand_variables(tomllib.loads(read_text(path))))
    except DocumentError as error:
        raise SchemaError(str(error)) from error
    except tomllib.TOMLDecodeError as error:
        raise SchemaError(f"{path} is not TOML: {error}. Correct it, or give a Python file.") from error
    except ValidationError as error:
        raise SchemaError(f"{path}: {_describe_validation_error(error)}") from error
    if not config.extractors and not config.callers:
        raise SchemaError(f"{path} serves nothing. Add an [extractors.NAME] or [callers.NAME] table.")
    if duplicate_names := config.extractors.keys() & config.callers.keys():
        raise SchemaError(
            f"{path}: {min(duplicate_names)!r} names both an extractor and a caller. Rename one."
        )
    return config


def _build_runnables(config: _Config, path: Path) -> dict[str, Any]:
    runnables = {}
    tables: dict[str, _ExtractorTable | _CallerTable] = {**config.extractors, **config.callers}
    for name, table in tables.items():
        try:
            _inherit_model_settings(table, config)
            runnables[name] = table.build_runnable()
        except click.UsageError as error:  # its message names command-line options
            cause = re.sub(r"--([\w-]+)", lambda option: option[1].replace("-", "_"), error.message)
            raise SchemaError(f"{path}, {name!r}: {cause}") from error
        except (SchemaError, DocumentError) as error:
            raise SchemaError(f"{path}, {name!r}: {error}") from error
    return runnables


def _inherit_model_settings(table: _ModelSettings, defaults: _ModelSettings) -> None:
    """Fill in `table` from the top of the file. A key is inherited only with the endpoint that it is for."""
    if table.model is None:
        table.model = defaults.model
    elif parse_model_name(table.model)[0] == "local":
        return
    provider, _ = parse_model_name(table.model)
    is_same_provider = provider == parse_model_name(defaults.model)[0]
    if table.base_url is None and defaults.base_url is not None:
        if defaults.model is not None and not is_same_provider:
            raise SchemaError(
                f"model {table.model!r} has another provider than {defaults.model!r}, so the top-level "
                "base_url may not apply to it. Set base_url in each table that needs one."
            )
        table.base_url = defaults.base_url
    if table.base_url is None:
        is_same_endpoint = is_same_provider
    else:
        is_same_endpoint = is_same_url(table.base_url, defaults.base_url or "")
    if table.model_api_key is None and is_same_endpoint:
        table.model_api_key = defaults.model_api_key


def _expand_variables(value: Any) -> Any:
    """Replace each `${NAME}` with that environment variable, so that the file needs no secrets."""

    def read_variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise SchemaError(f"The configuration uses {match[0]}, which is not set. Export it first.")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {
            key: item if key == "instructions" else _expand_variables(item) for key, item in value.items()
        }
    return re.sub(r"\$\{(\w+)\}", read_variable, value) if isinstance(value, str) else value


def _describe_validation_error(error: ValidationError) -> str:
    """Describe one issue. An unknown key comes first, since a typo also leaves a key missing."""
    issue = min(error.errors(), key=lambda candidate: candidate["type"] != "extra_forbidden")
    key_path = ".".join(map(str, issue["loc"]))
    if issue["type"] == "missing":
        return f"{key_path} is missing. Add it."
    if issue["type"] != "extra_forbidden":
        return f"{key_path} is {truncate_repr(issue['input'])}. {issue['msg']}."
    tables = {"extractors": _ExtractorTable, "callers": _CallerTable, "limits": _LimitsTable}
    table: Any = tables.get(str(issue["loc"][0]), _Config)
    valid_keys = [field.alias or name for name, field in table.model_fields.items()]
    suggestions = get_close_matches(str(issue["loc"][-1]), valid_keys, 1) or valid_keys
    return f"{key_path} is unknown. Use {', '.join(suggestions)}."
