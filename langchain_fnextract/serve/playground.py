"""The playground: one self-contained page with a form for a service's input."""

import base64
import hashlib
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from fastapi.responses import HTMLResponse
from pydantic import PydanticUserError

from .service import Service


@dataclass(frozen=True)
class FormField:
    """`key` is the input's property, or None for a field that holds the entire input."""

    key: str | None
    label: str
    description: str
    is_text: bool
    is_required: bool


def render_playground(service: Service) -> HTMLResponse:
    """Return the page. Its policy allows only its own script and style, and requests to this server."""
    script, style = _read_asset("page.js"), _read_asset("page.css")
    fields = _build_form_fields(service)
    page = Template(_read_asset("page.html")).substitute(
        name=escape(service.name),
        fields="\n".join(_render_field(index, field) for index, field in enumerate(fields)),
        script=script,
        style=style,
    )
    policy = (
        f"default-src 'none'; script-src {_hash_source(script)}; style-src {_hash_source(style)}; "
        "connect-src 'self'; img-src data:; frame-ancestors 'self'"
    )
    return HTMLResponse(page, headers={"Content-Security-Policy": policy})


def _build_form_fields(service: Service) -> list[FormField]:
    try:
        schema = service.runnable.get_input_jsonschema()
    except PydanticUserError:  # the input type has no JSON Schema
        schema = {}
    if not schema.get("properties"):
        # The schema's own title is generated, such as "CallerInput".
        label = "Question" if service.is_caller else "Input"
        return [FormField(None, label, "", _accepts_string(schema), is_required=True)]
    return [
        FormField(
            key,
            label=key.replace("_", " ").capitalize(),
            description=node.get("description", ""),
            is_text=_accepts_string(node),
            is_required=key in schema.get("required", ()),
        )
        for key, node in schema["properties"].items()
    ]


def _accepts_string(node: dict[str, Any]) -> bool:
    json_types = node.get("type", [])
    if json_types == "string" or (isinstance(json_types, list) and "string" in json_types):
        return True
    return any(_accepts_string(variant) for variant in node.get("anyOf", ()))


def _render_field(index: int, field: FormField) -> str:
    hints = [field.description]
    attributes = [f'id="field-{index}"', f'aria-describedby="hint-{index}"']
    if field.key is not None:
        attributes.append(f'data-key="{escape(field.key)}"')
    if field.is_text:
        attributes.append('rows="6"')
    else:
        attributes.append('rows="2" data-json spellcheck="false"')
        hints.append("As JSON.")
    if field.is_required:
        attributes.append("required")
    else:
        hints.append("Optional.")
    return (
        f'<label for="field-{index}">{escape(field.label)}</label>'
        f'<p class="hint" id="hint-{index}">{escape(" ".join(hints).strip())}</p>'
        f"<textarea {' '.join(attributes)}></textarea>"
    )


def _read_asset(filename: str) -> str:
    return (files(__package__) / "playground_page" / filename).read_text(encoding="utf-8")


def _hash_source(source: str) -> str:
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    return f"'sha256-{digest}'"
