"""Builds the FastAPI app from this package's routes and LangServe's schema routes."""

import os
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from langchain_core.runnables import Runnable
from langserve import add_routes

from ..errors import SchemaError, truncate_repr
from .admission import AdmissionMiddleware, Limits
from .http_errors import HttpError, add_error_handlers
from .routes import create_service_router
from .run_store import RunStore
from .service import Service

_ROUTE_NAME_PATTERN = re.compile(r"\w[\w-]*(/\w[\w-]*)*", re.ASCII)
_API_KEY_PATTERN = re.compile(r"[!-~]+")


def create_app(
    runnables: Mapping[str, Runnable[Any, Any]],
    api_key: str | None = None,
    *,
    max_request_bytes: int = Limits.max_request_bytes,
    max_batch: int = Limits.max_batch,
    max_concurrency: int = Limits.max_concurrency,
    max_waiting: int = Limits.max_waiting,
    max_messages: int = Limits.max_messages,
    state_database: str | os.PathLike[str] | None = None,
) -> FastAPI:
    """Return a LangServe app that serves each extractor, caller or chain under its name.

    Args:
        runnables: What to serve, by name.
        api_key: What clients must send as `Authorization: Bearer`. Without one, only loopback is answered.
        max_request_bytes: The maximum size of a request, and of the text in an uploaded file.
        max_batch: The maximum number of inputs in one batch.
        max_concurrency: The maximum number of concurrent requests.
        max_waiting: The maximum number of queued requests. Further requests get status 503.
        max_messages: The maximum number of messages or examples in one input.
        state_database: A SQLite file for paused runs. Without one, they end with the process.
    """
    limits = Limits(max_request_bytes, max_batch, max_concurrency, max_waiting, max_messages)
    if api_key is not None:
        if not isinstance(api_key, str) or not _API_KEY_PATTERN.fullmatch(api_key.strip()):
            raise SchemaError("api_key must be a non-empty string of printable ASCII without spaces.")
        api_key = api_key.strip()
    if not isinstance(runnables, Mapping) or not runnables:
        raise SchemaError(
            f"runnables must be a dict such as {{'people': extractor}}, got {truncate_repr(runnables)}."
        )
    store = RunStore(state_database)
    services = [_create_service(name, runnable, limits, store) for name, runnable in runnables.items()]

    app = FastAPI(title="fnextract", version=version("langchain-fnextract"), redoc_url=None)
    app.add_middleware(AdmissionMiddleware, api_key=api_key, limits=limits)
    add_error_handlers(app)
    app.exception_handler(RequestValidationError)(_handle_invalid_form)

    @app.get("/health", name="health")
    async def get_health() -> dict[str, str]:
        """Report that the server is running. It needs no API key and makes no model request."""
        return {"status": "ok"}

    @app.get("/", name="index")
    async def list_playgrounds() -> dict[str, str]:
        """Return the playground path of each service."""
        return {service.name: f"/{service.name}/playground/" for service in services}

    # The first route that matches wins, so LangServe's routes with the same paths only appear in /docs.
    for service in services:
        app.include_router(create_service_router(service, limits))
    langserve_router = APIRouter()
    for service in services:
        add_routes(
            langserve_router,
            service.runnable,
            path=f"/{service.name}",
            config_keys=(),
            enabled_endpoints=["invoke", "batch", "stream", "input_schema", "output_schema"],
        )
    app.include_router(langserve_router)
    return app


def _create_service(name: object, runnable: object, limits: Limits, store: RunStore) -> Service:
    if not (isinstance(name, str) and _ROUTE_NAME_PATTERN.fullmatch(name.strip("/"))):
        raise SchemaError(f"A route name must be ASCII letters, digits, - and _, got {truncate_repr(name)}.")
    if not isinstance(runnable, Runnable):
        raise SchemaError(
            f"runnables[{name!r}] must be an Extractor, Caller or Runnable, got {truncate_repr(runnable)}."
        )
    return Service(name.strip("/"), runnable, limits.max_messages, store)


async def _handle_invalid_form(request: Request, error: Exception) -> Response:
    message = "The upload has no file. Send a multipart form, as `curl -F file=@report.pdf` does."
    return HttpError(422, message).to_response()
