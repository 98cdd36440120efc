"""An operation's signature: the schema of its arguments, and the location of each in the request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...errors import ToolError, truncate_repr
from ...schema.nodes import omit_keys
from .arguments import mark_exact_numbers
from .bodies import FORM, MULTIPART, RequestBody, choose_media_type, is_json
from .credentials import Credentials
from .keywords import shorten_text
from .operations import PLACEHOLDER, Operation
from .schemas import convert_schemas
from .spec import Node, Spec, as_bool, as_dict, as_list
from .styles import JSON_STYLE, ParameterStyle
from .token_parameters import TokenParameters

_LOCATIONS = ("path", "query", "header", "cookie")
_ALLOW_RESERVED_KEYS = ("allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")


@dataclass(frozen=True, slots=True)
class OperationParameter:
    """`allow_reserved` is true if the spec asks for reserved characters, such as "/", to stay unescaped."""

    name: str
    location: str
    style: ParameterStyle
    allow_reserved: bool


@dataclass(frozen=True, slots=True)
class OperationSignature:
    """`parameters` is keyed by argument name, which differs from a parameter's `name` only after a collision.

    `token_names` and `token_fields` are the required parameters and form fields that take the bearer token.
    """

    json_schema: Node
    parameters: dict[str, OperationParameter]
    body: RequestBody | None
    token_names: Sequence[str] = ()
    token_fields: Sequence[str] = ()

    def add_token(self, args: Node, token: str | None) -> Node:
        """Return `args` with `token` in each hidden parameter and form field."""
        args = args | dict.fromkeys(self.token_names, token)
        if self.token_fields:
            args["body"] = as_dict(args.get("body")) | dict.fromkeys(self.token_fields, token)
        return args


def build_signature(
    spec: Spec, operation: Operation, credentials: Credentials, tokens: TokenParameters
) -> OperationSignature:
    """Return the signature of `operation`, without the parameters that hold credentials."""
    signature = _build_full_signature(spec, operation, credentials)
    if credentials.token is None:
        return signature
    locations = {name: parameter.location for name, parameter in signature.parameters.items()}
    is_credential = partial(tokens.is_credential, operation)
    json_schema, token_names = _hide_tokens(signature.json_schema, locations, is_credential)
    token_fields: list[str] = []
    if signature.body and signature.body.is_form:
        form = json_schema["properties"]["body"]
        locations = dict.fromkeys(form.get("properties", ()), "form")
        form, token_fields = _hide_tokens(form, locations, is_credential)
        json_schema["properties"]["body"] = form
        if token_fields and not form["required"]:
            json_schema["required"] = [name for name in json_schema["required"] if name != "body"]
    return replace(signature, json_schema=json_schema, token_names=token_names, token_fields=token_fields)


def _hide_tokens(
    schema: Node, locations: dict[str, str], is_credential: Callable[[str, str, str], bool]
) -> tuple[Node, list[str]]:
    """Return `schema` without the properties that hold the bearer token, and the required ones among them."""
    properties, required = schema.get("properties", {}), schema.get("required", [])
    hidden_names = [
        name
        for name, location in locations.items()
        if is_credential(name, location, properties[name].get("description", ""))
    ]
    if not hidden_names:
        return schema, []
    visible_keywords = {
        "properties": {name: item for name, item in properties.items() if name not in hidden_names},
        "required": [name for name in required if name not in hidden_names],
    }
    return schema | visible_keywords, [name for name in hidden_names if name in required]


def _build_full_signature(spec: Spec, operation: Operation, credentials: Credentials) -> OperationSignature:
    declarations = _collect_parameters(spec, operation)
    body, raw_body = _read_swagger_body(spec, operation, declarations) or _read_body(spec, operation)
    raw_parameters = _assign_argument_names(declarations, credentials, has_body=body is not None)
    raw_schemas = [*map(_get_raw_schema, raw_parameters.values()), raw_body.get("schema")]
    (*schemas, body_schema), definitions = convert_schemas(spec, raw_schemas)

    properties: Node = {}
    required = []
    parameters: dict[str, OperationParameter] = {}
    for (name, raw), schema in zip(raw_parameters.items(), schemas, strict=True):
        parameters[name] = _build_parameter(raw, schema, spec.is_swagger)
        if parameters[name].style is not JSON_STYLE:
            schema = mark_exact_numbers(schema)
        # A parameter can't be null on the wire, and some providers reject a union that has no `type`.
        properties[name] = _add_description(omit_keys(schema, "nullable"), raw)
        if raw["in"] == "path" or as_bool(raw.get("required")):
            required.append(name)
    if body:
        properties["body"] = body.adapt_schema(_add_description(body_schema, raw_body), definitions)
        if as_bool(raw_body.get("required")):
            required.append("body")

    # Required arguments come first, so that a small model doesn't overlook them.
    properties = {name: properties[name] for name in required} | properties
    json_schema = {"type": "object", "properties": properties, "required": required}
    if definitions:
        json_schema["$defs"] = definitions
    return OperationSignature(json_schema, parameters, body)


def _collect_parameters(spec: Spec, operation: Operation) -> list[Node]:
    """Return the parameter objects of `operation` and its path item, with the path parameters first.

    The path template determines the path parameters, because specs omit some and declare unused ones.
    """
    parameters: dict[tuple[str, str], Node] = {}
    for entry in as_list(operation.path_item.get("parameters")) + as_list(operation.raw.get("parameters")):
        raw = spec.resolve_object(entry)
        location = str(raw.get("in")).strip().lower().replace("formdata", "formData")
        name = raw.get("name", "body" if location == "body" else None)
        if name is None or location not in (*_LOCATIONS, "body", "formData"):
            raise ToolError(
                f"{operation.label} has a parameter with no valid 'name' or 'in': {truncate_repr(raw)}. "
                "Correct the spec, or exclude the operation with a filter."
            )
        key = str(name).lower() if location == "header" else str(name)
        parameters[location, key] = raw | {"name": str(name), "in": location}
    default_parameter = {"in": "path", "schema": {"type": ["string", "integer"]}}
    path_parameters = [
        parameters.get(("path", name)) or {"name": name, **default_parameter}
        for name in dict.fromkeys(PLACEHOLDER.findall(operation.path.partition("#")[0]))
    ]
    return path_parameters + [raw for raw in parameters.values() if raw["in"] != "path"]


def _assign_argument_names(
    raw_parameters: list[Node], credentials: Credentials, has_body: bool
) -> dict[str, Node]:
    """Return the parameters that a model may set, by name. A duplicate name gets its location as a suffix."""
    settable_parameters = [raw for raw in raw_parameters if raw["in"] in _LOCATIONS]
    settable_parameters = [
        raw for raw in settable_parameters if not credentials.is_reserved(raw["in"], raw["name"])
    ]
    parameters: dict[str, Node] = {}
    for raw in settable_parameters:
        name = raw["name"]
        if name in parameters or (has_body and name == "body"):
            while name in parameters or any(name == other["name"] for other in settable_parameters):
                name += f"_{raw['in']}"
        parameters[name] = raw
    return parameters


def _build_parameter(raw: Node, schema: Node, is_swagger: bool) -> OperationParameter:
    is_json_content = any(map(is_json, as_dict(raw.get("content"))))
    style = JSON_STYLE if is_json_content else ParameterStyle.from_spec(raw, raw["in"], is_swagger)
    allow_reserved = any(as_bool(raw.get(key)) for key in _ALLOW_RESERVED_KEYS)
    return OperationParameter(raw["name"], raw["in"], style, allow_reserved or schema.get("format") == "path")


def _get_raw_schema(parameter: Node) -> Any:
    if content := as_dict(parameter.get("content")):
        return as_dict(content[choose_media_type(content)]).get("schema")
    # Swagger 2.0 puts the schema's keywords on the parameter itself.
    return parameter.get("schema", parameter)


def _add_description(schema: Node, source: Node) -> Node:
    description = shorten_text(source.get("description"))
    return schema | {"description": description} if description else schema


def _read_body(spec: Spec, operation: Operation) -> tuple[RequestBody | None, Node]:
    """Return the OpenAPI 3 request body, and an object with its `schema`, `required` and `description`."""
    raw = spec.resolve_object(operation.raw.get("requestBody"))
    content = as_dict(raw.get("content"))
    if not content:
        return None, {}
    media_type = choose_media_type(content)
    media = spec.resolve_object(content[media_type])
    return RequestBody(media_type, as_dict(media.get("encoding"))), raw | {"schema": media.get("schema")}


def _read_swagger_body(
    spec: Spec, operation: Operation, raw_parameters: list[Node]
) -> tuple[RequestBody, Node] | None:
    """Return the same as `_read_body` for Swagger's `body` or `formData` parameters, if there are any."""
    media_types = list(map(str, as_list(operation.raw.get("consumes") or spec.root.get("consumes"))))
    fields: Node = {}
    for raw in raw_parameters:
        if raw["in"] == "body":
            return RequestBody(choose_media_type(media_types)), raw
        if raw["in"] == "formData":
            fields[raw["name"]] = raw
    if not fields:
        return None
    has_file = any(raw.get("type") == "file" for raw in fields.values())
    is_multipart = has_file or (MULTIPART in media_types and FORM not in media_types)
    properties = {name: _get_raw_schema(raw) for name, raw in fields.items()}
    is_required = any(as_bool(raw.get("required")) for raw in fields.values())
    raw_body = {"schema": {"type": "object", "properties": properties}, "required": is_required}
    return RequestBody(MULTIPART if is_multipart else FORM, fields, is_swagger=True), raw_body
