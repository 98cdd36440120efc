"""Building an HTTP request from validated arguments, so that no argument can alter another part of it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from ...errors import ToolError, truncate_repr
from .bodies import choose_media_type, is_json
from .credentials import Credentials
from .operations import PLACEHOLDER, Operation
from .signature import OperationParameter, OperationSignature
from .spec import as_dict
from .styles import percent_encode

# With allowReserved, the characters that separate query parameters stay escaped.
_escape_reserved = partial(quote, safe=":/?@!$'()*,")
# Few servers decode cookies, so only the characters that a cookie can't contain are escaped.
_escape_cookie = partial(quote, safe="!#$%&'()*+/:<=>?@[]^`{|}")
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)  # Excludes wildcards.


@dataclass(frozen=True)
class ApiRequest:
    """An HTTP request without credentials, which the transport adds."""

    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes | None = None


def build_request(
    operation: Operation,
    signature: OperationSignature,
    args: dict[str, Any],
    *,
    server_url: str,
    credentials: Credentials,
    all_paths: Iterable[str],
    allow_path_slashes: bool,
) -> ApiRequest:
    """Return the request that calls `operation` with `args`. `all_paths` has the spec's path templates."""
    path_values: dict[str, str] = {}
    headers = {"accept": _build_accept_header(operation)}
    pairs: dict[str, list[str]] = {"query": [], "cookie": []}
    for name, parameter in signature.parameters.items():
        value = args.get(name)
        if parameter.location == "path":
            path_values[parameter.name] = _serialize_path_value(name, parameter, value, allow_path_slashes)
        elif value is None:
            continue
        elif parameter.location == "header":
            headers[parameter.name.lower()] = _serialize_header_value(name, parameter, value)
        else:
            pairs[parameter.location] += _serialize_pairs(name, parameter, value, credentials)
    if pairs["cookie"]:
        headers["cookie"] = "; ".join(pairs["cookie"])
    content = None
    if signature.body and "body" in args:
        content, headers["content-type"] = signature.body.encode_value(args["body"])

    # Some specs distinguish operations on one path by a fragment or a fixed query.
    template, _, fixed_query = operation.path.partition("#")[0].partition("?")
    _check_path_traversal(template, path_values)
    _check_path_collision(template, path_values, all_paths)
    url = server_url + _fill_template(template, path_values)
    if query := "&".join(filter(None, [_fill_template(fixed_query, path_values), *pairs["query"]])):
        url += f"?{query}"
    return ApiRequest(operation.method, url, headers, content)


def _fill_template(template: str, path_values: dict[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: path_values[match[1]], template)


def _serialize_path_value(name: str, parameter: OperationParameter, value: Any, allow_slashes: bool) -> str:
    text = parameter.style.serialize_text(parameter.name, value, percent_encode)
    if parameter.allow_reserved:
        return text.replace("%2F", "/").strip("/")
    # Escaping a slash is not enough: many servers, including FastAPI, decode %2F before routing.
    if not allow_slashes and ("%2F" in text or "%5C" in text):
        raise ToolError(
            f"{name}={truncate_repr(value)} would escape its path segment. Give it without a slash. "
            "(If this API's ids hold slashes, the application can pass allow_path_slashes=True.)"
        )
    return text


def _serialize_header_value(name: str, parameter: OperationParameter, value: Any) -> str:
    text = parameter.style.serialize_text(parameter.name, value, str)
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise ToolError(f"{name}={truncate_repr(text)} goes in a header, so it must be one line of text.")
    return text.strip()


def _serialize_pairs(
    name: str, parameter: OperationParameter, value: Any, credentials: Credentials
) -> Iterator[str]:
    """Yield the escaped `key=value` pairs of a query or cookie parameter."""
    escape = _escape_reserved if parameter.allow_reserved else percent_encode
    if parameter.location == "cookie":
        escape = _escape_cookie
    for key, text in parameter.style.serialize_pairs(parameter.name, value, escape):
        if credentials.is_reserved(parameter.location, key):
            raise ToolError(f"The argument {name} may not set {truncate_repr(key)}. Leave that key out.")
        yield f"{percent_encode(key)}={text}"


def _check_path_traversal(template: str, path_values: dict[str, str]) -> None:
    """Raise `ToolError` if a value is empty or has a "." or ".." segment, even if slashes are allowed."""
    for segment_template in template.split("/"):
        if names := PLACEHOLDER.findall(segment_template):
            text = unquote(_fill_template(segment_template, path_values))
            segments = {segment.partition(";")[0] for segment in re.split(r"[/\\]", unquote(text))}
            if not text.strip("/") or segments & {".", ".."}:
                raise ToolError(
                    f"{names[0]}={truncate_repr(text)} would escape its path segment. Give a name or id."
                )


def _check_path_collision(template: str, path_values: dict[str, str], all_paths: Iterable[str]) -> None:
    """Raise `ToolError` if a value that contains a slash makes the path match another operation's."""
    name = next((name for name, text in path_values.items() if "/" in unquote(text)), None)
    if name is None:
        return
    segments = unquote(_fill_template(template, path_values)).rstrip("/").split("/")
    for path in all_paths:
        patterns = re.split(r"[?#]", path)[0].rstrip("/").split("/")
        if not path.startswith(template.partition("{")[0]) or len(patterns) != len(segments):
            continue
        if all("{" in pattern or pattern == text for pattern, text in zip(patterns, segments, strict=True)):
            value = truncate_repr(unquote(path_values[name]))
            raise ToolError(f"{name}={value} would turn this path into {path}. Give it without a slash.")


def _build_accept_header(operation: Operation) -> str:
    media_types = list(operation.produces)
    for status, response in as_dict(operation.raw.get("responses")).items():
        if str(status).startswith("2"):
            media_types += as_dict(as_dict(response).get("content"))
    names = [name for name in dict.fromkeys(map(str, media_types)) if _MEDIA_TYPE.fullmatch(name)]
    if not names or any(map(is_json, names)):
        names = [choose_media_type(filter(is_json, names))]
    return ", ".join([*names, "*/*;q=0.5"])
