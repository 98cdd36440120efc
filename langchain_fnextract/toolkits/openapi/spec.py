"""Loading a spec from a file, a URL or a dict, and resolving its `$ref`s."""

import json
import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

from ...documents import decode_text
from ...errors import ToolError, import_extra, truncate_repr
from ...schema import follow_reference
from ...schema.nodes import Node as Node
from ..network import get_host

MAX_SPEC_BYTES = 200_000_000
_MAX_DOCUMENT_COUNT = 5000


class DanglingRefError(ToolError):
    """A `$ref` has no target."""


class Spec:
    """A spec and the documents that it refers to. `url` is its location, or "" for a dict."""

    def __init__(self, source: Path | str | Mapping[str, Any], download: Callable[[str], bytes]) -> None:
        self._download = download
        self._targets: dict[str, Any] = {}
        if isinstance(source, Mapping):
            self.url, self.root = "", dict(source)
        else:
            self.url = _to_url(source)
            self.root = self._read_document(self.url)
        self._documents = {"": self.root, self.url: self.root}
        self.is_swagger = _read_version(self.root, _describe_url(self.url)).startswith("2")
        self.title = str(as_dict(self.root.get("info")).get("title") or "API")

    def resolve_object(self, node: Any) -> Node:
        """Return the object that `node` is or refers to. Keys beside a `$ref` override the target's."""
        visited: set[str] = set()
        while isinstance(node, dict) and isinstance(ref := node.get("$ref"), str):
            if ref in visited:
                raise ToolError(f"The $ref {truncate_repr(ref)} is circular. Correct the spec.")
            visited.add(ref)
            target = as_dict(self.resolve_reference(ref))
            node = target if len(node) == 1 else target | {k: v for k, v in node.items() if k != "$ref"}
        return as_dict(node)

    def resolve_reference(self, ref: str) -> Any:
        """Return the value that `ref` points to, or raise `DanglingRefError`."""
        if ref not in self._targets:
            document_url, _, pointer = ref.partition("#")
            document = self._get_document(document_url)
            try:
                if pointer and not pointer.startswith("/"):
                    raise KeyError(pointer)
                self._targets[ref] = follow_reference(document, pointer)
            except (LookupError, TypeError, ValueError):
                raise DanglingRefError(f"The $ref {truncate_repr(ref)} has no target in the spec.") from None
        return self._targets[ref]

    def find_schema(self, name_or_ref: str) -> Node:
        """Return the schema that a discriminator's mapping names, or {} if it can't be read."""
        with suppress(ToolError):
            return self.resolve_object(self._named_schemas.get(name_or_ref) or {"$ref": name_or_ref})
        return {}

    def get_derived_schemas(self, base: Node) -> Node:
        """Return the named schemas that include `base` through `allOf`, directly or not, by name."""
        return self._derived_schemas.get(id(base), {})

    @cached_property
    def _named_schemas(self) -> Node:
        return as_dict(as_dict(self.root.get("components")).get("schemas") or self.root.get("definitions"))

    @cached_property
    def _derived_schemas(self) -> dict[int, Node]:
        schemas_by_base: dict[int, Node] = {}
        for name in self._named_schemas:
            schema = self.find_schema(name)
            stack = list(as_list(schema.get("allOf")))
            while stack:
                ref = as_dict(node := stack.pop()).get("$ref")
                parent = self.find_schema(ref) if isinstance(ref, str) else as_dict(node)
                if parent and name not in schemas_by_base.setdefault(id(parent), {}):
                    schemas_by_base[id(parent)][name] = schema
                    stack += as_list(parent.get("allOf"))
        return schemas_by_base

    def _get_document(self, relative_url: str) -> Any:
        url = urljoin(self.url, relative_url) if relative_url else ""
        if url not in self._documents:
            self._check_access(url)
            if len(self._documents) > _MAX_DOCUMENT_COUNT:
                raise ToolError(f"The spec refers to over {_MAX_DOCUMENT_COUNT} files. Bundle it into one.")
            self._documents[url] = self._read_document(url)
            _make_refs_absolute(self._documents[url], url)
        return self._documents[url]

    def _check_access(self, url: str) -> None:
        """Raise `ToolError` unless `url` is in or below the spec's directory, on the same host."""
        if not self.url:
            reason = "is outside a spec that was given as a dict"
        elif urlsplit(url)[:2] != urlsplit(self.url)[:2]:
            reason = "is on another host"
        elif not _is_in_spec_directory(url, self.url):
            reason = "is outside the spec's directory"
        else:
            return
        raise ToolError(
            f"A $ref to {_describe_url(url)} {reason}, so it was not read. "
            "Move that file to the spec's directory, or bundle the spec into one document."
        )

    def _read_document(self, url: str) -> Any:
        name = _describe_url(url)
        content = _read_file(_to_path(url)) if url.startswith("file:") else self._download(url)
        text = decode_text(content, name)
        try:
            return _parse_document(text)
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The spec {name} is not valid JSON or YAML: {error}. Correct it.") from error


def as_dict(value: Any) -> Node:
    """Return `value` if it is a dict, or else {}. Published specs have null or other types for objects."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_bool(value: Any, default: bool = False) -> bool:
    """Return `value` as a boolean. Specs also write booleans as strings, such as "false" and "no"."""
    return default if value is None else str(value).strip().lower() in ("true", "yes", "on", "1")


def _to_url(source: Path | str) -> str:
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        return urldefrag(source).url
    if not isinstance(source, str | Path) or "\n" in str(source) or str(source).startswith("{"):
        raise ToolError(
            f"spec must be a path, a URL or a dict, got {truncate_repr(source, 40)}. Parse spec text first."
        )
    return Path(source).expanduser().absolute().as_uri()


def _to_path(url: str) -> Path:
    return Path(url2pathname(urlsplit(url).path))


def _describe_url(url: str) -> str:
    """Return `url` for a message, without its credentials or query."""
    if url.startswith("file:"):
        return str(_to_path(url))
    return get_host(url) + urlsplit(url).path if url else "given as a dict"


def _is_in_spec_directory(url: str, spec_url: str) -> bool:
    if url.startswith("file:"):
        return _to_path(url).resolve().is_relative_to(_to_path(spec_url).parent.resolve())
    directory = urlsplit(spec_url).path.rpartition("/")[0] + "/"
    return posixpath.normpath(unquote(urlsplit(url).path).replace("\\", "/")).startswith(unquote(directory))


def _read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_SPEC_BYTES:
            raise ToolError(f"The spec {path} is larger than {MAX_SPEC_BYTES:,} bytes. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise ToolError(f"The spec {path} can't be read: {error.strerror}. Check the path.") from error


def _parse_document(text: str) -> Any:
    if text.lstrip().startswith("<"):
        raise ValueError("it is a web page, such as the API's documentation")
    try:
        return json.loads(text, strict=False)
    except ValueError:
        import_extra("yaml", "openapi")
        from .yaml_spec import parse_yaml

        return parse_yaml(text)


def _read_version(root: Any, name: str) -> str:
    version = str(as_dict(root).get("openapi") or as_dict(root).get("swagger") or "")
    if not version.startswith(("2", "3")):
        reason = f"has version {truncate_repr(version)}" if version else "has no 'openapi' or 'swagger' key"
        raise ToolError(f"The spec {name} {reason}. Pass a Swagger 2.0 or OpenAPI 3 document.")
    return version


def _make_refs_absolute(document: Any, url: str) -> None:
    stack, visited = [document], set()
    while stack:
        node = stack.pop()
        if not isinstance(node, dict | list) or id(node) in visited:
            continue
        visited.add(id(node))
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            node["$ref"] = urljoin(url, node["$ref"])
        stack.extend(node.values() if isinstance(node, dict) else node)
