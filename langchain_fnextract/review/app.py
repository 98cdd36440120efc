"""The review's HTTP interface. Every path starts with the token."""

import hashlib
import io
import json
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..errors import FnExtractError, truncate_repr
from ..results.review import render_app_page
from .editing import ConflictError, EditRequest
from .session import ReviewSession, UnknownDocumentError
from .validation import InvalidEditError

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MAX_BODY_BYTES = 10_000_000

Handler = Callable[[ReviewSession, Request, bytes], Response]


def create_app(session: ReviewSession, token: str, port: int) -> Starlette:
    """Return the app for a server on 127.0.0.1 at `port`. Its page is at `/{token}/`."""

    def bind_handler(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def handle_request(request: Request) -> Response:
            body = b""
            async for chunk in request.stream():
                body += chunk
                if len(body) > _MAX_BODY_BYTES:
                    return _to_json_response({"error": f"A request may have {_MAX_BODY_BYTES:,} bytes."}, 413)
            response = await run_in_threadpool(_run_handler, handler, session, request, body)
            response.headers.update(_HEADERS | dict(response.headers))
            return response

        return handle_request

    routes = [Route(path, bind_handler(handler), methods=[method]) for method, path, handler in _ROUTES]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], middleware=[Middleware(_Guard, token, port)])


class _Guard:
    """Rejects a request for another host, from another origin, or without the token."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = [f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        message = self._find_violation(Request(scope)) if scope["type"] == "http" else None
        app = PlainTextResponse(message, 403, _HEADERS) if message else self._app
        await app(scope, receive, send)

    def _find_violation(self, request: Request) -> str | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if host not in self._hosts:  # DNS rebinding: a web page can point its own domain at 127.0.0.1
            return f"The host must be {self._hosts[0]}, got {truncate_repr(host)}."
        if origin is not None and origin != f"http://{host}":
            return f"A page at {truncate_repr(origin)} may not call this server."
        token = request.scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(token.encode(errors="replace"), self._token):
            return "The token is missing or wrong. Open the URL that fnextract review printed."
        return None


def _run_handler(handler: Handler, session: ReviewSession, request: Request, body: bytes) -> Response:
    try:
        return handler(session, request, body)
    except InvalidEditError as error:
        return _to_json_response({"error": str(error), "fields": error.messages}, 422)
    except ConflictError as error:
        return _to_json_response({"error": str(error)}, 409)
    except UnknownDocumentError as error:
        return _to_json_response({"error": str(error)}, 404)
    except (FnExtractError, ValidationError) as error:
        return _to_json_response({"error": str(error)}, 400)


def _to_json_response(value: Any, status: int = 200) -> Response:
    # As ASCII, since a document may have a lone surrogate.
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def _get_page(session: ReviewSession, request: Request, body: bytes) -> Response:
    return HTMLResponse(render_app_page())


def _get_state(session: ReviewSession, request: Request, body: bytes) -> Response:
    """Return the state, or status 304 if it has the tag that the page already has."""
    response = _to_json_response(session.get_state(checks_sources="quick" not in request.query_params))
    tag = f'"{hashlib.sha256(response.body).hexdigest()}"'
    if request.headers.get("if-none-match") == tag:
        response = Response(status_code=304)
    response.headers["ETag"] = tag
    return response


def _get_document(session: ReviewSession, request: Request, body: bytes) -> Response:
    return _to_json_response(session.get_view(request.query_params.get("name", "")))


def _get_page_image(session: ReviewSession, request: Request, body: bytes) -> Response:
    image = session.render_page(request.query_params.get("name", ""), request.path_params["number"])
    # The URL has the document's revision, so a cached image is never outdated.
    return Response(image, media_type="image/jpeg", headers={"cache-control": "private, max-age=3600"})


def _get_search_texts(session: ReviewSession, request: Request, body: bytes) -> Response:
    return _to_json_response(list(session.iter_search_texts()))


def _post_decision(session: ReviewSession, request: Request, body: bytes) -> Response:
    edit = TypeAdapter(EditRequest).validate_json(body)
    decision_id = session.make_decision(edit)
    return _to_json_response({"id": decision_id, "view": decision_id and session.get_view(edit.name)})


def _post_undo(session: ReviewSession, request: Request, body: bytes) -> Response:
    return _to_json_response(session.undo_decision(request.query_params.get("id")))


def _get_export(session: ReviewSession, request: Request, body: bytes) -> Response:
    from .export import write_checked_documents, write_corrected_data  # imports LangChain

    file, export_format = io.BytesIO(), request.path_params["format"]
    if export_format == "gold":
        notices = write_checked_documents(session, file)
    else:
        notices = write_corrected_data(session, Path(f"corrected.{export_format}"), file)
    headers = {"X-Notices": json.dumps(notices[:10])}
    return Response(file.getvalue(), media_type="application/octet-stream", headers=headers)


_ROUTES: list[tuple[str, str, Handler]] = [
    ("GET", "/", _get_page),
    ("GET", "/state", _get_state),
    ("GET", "/document", _get_document),
    ("GET", "/pages/{number:int}", _get_page_image),
    ("GET", "/search-texts", _get_search_texts),
    ("GET", "/export/{format}", _get_export),
    ("POST", "/decisions", _post_decision),
    ("POST", "/undo", _post_undo),
]
