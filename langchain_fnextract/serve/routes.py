"""The routes that run a service.

They implement LangServe's protocol. LangServe's handlers turn every error into a 500, fail a batch for one
item, and expose the server's prompts to any client that requests intermediate steps.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from pathlib import PureWindowsPath
from typing import Annotated, Any
from uuid import UUID, uuid4

from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import Response
from sse_starlette import EventSourceResponse

from ..documents import parse_document
from ..errors import DocumentError, truncate_repr
from ..extraction import Extractor
from .admission import Limits
from .http_errors import HttpError, to_http_error
from .json_codec import create_event, create_json_response, parse_request_field
from .playground import render_playground
from .service import Service, serialize_result

EventStream = AsyncIterator[dict[str, str]]
StreamFormatter = Callable[[AsyncIterator[Any], str, str], EventStream]


def create_service_router(service: Service, limits: Limits) -> APIRouter:
    """Return the invoke, batch, stream, playground and upload routes of `service`."""
    router = APIRouter(prefix=f"/{service.name}")

    async def read_input(request: Request) -> Any:
        return await service.parse_input(parse_request_field(await request.body(), "input"))

    @router.post("/invoke", include_in_schema=False)
    async def handle_invoke(request: Request) -> Response:
        run_id = uuid4()
        return _create_output_response(await service.invoke(await read_input(request), run_id), run_id)

    @router.post("/batch", include_in_schema=False)
    async def handle_batch(request: Request) -> Response:
        inputs = parse_request_field(await request.body(), "inputs")
        if not isinstance(inputs, list):
            raise DocumentError(f'"inputs" must be a list, got {truncate_repr(inputs)}.')
        if len(inputs) > limits.max_batch:
            raise HttpError(413, f"The batch has {len(inputs):,} inputs. Send {limits.max_batch:,} at most.")
        run_ids = [uuid4() for _ in inputs]
        metadata = {"run_ids": list(map(str, run_ids)), "responses": list(map(_get_run_metadata, run_ids))}
        return create_json_response({"output": await service.batch(inputs, run_ids), "metadata": metadata})

    def add_stream_route(path: str, format_stream: StreamFormatter, *, prefetch: bool) -> None:
        @router.post(path, include_in_schema=False)
        async def handle_stream(request: Request) -> Response:
            run_id = uuid4()
            chunks = service.stream(await read_input(request), run_id)
            if prefetch:  # so that a failure before the first chunk gets its own HTTP status
                chunks = await _prefetch_first_chunk(chunks)
            events = format_stream(chunks, str(run_id), f"/{service.name}")
            return EventSourceResponse(_append_final_event(events))

    add_stream_route("/stream", _format_as_chunks, prefetch=True)
    add_stream_route("/stream_log", _format_as_log, prefetch=False)
    add_stream_route("/stream_events", _format_as_events, prefetch=False)

    @router.get("/playground/", include_in_schema=False)
    async def get_playground() -> Response:
        return render_playground(service)

    if isinstance(service.runnable, Extractor):

        @router.post("/upload", tags=[service.name], name=f"{service.name} upload")
        async def handle_upload(
            request: Request, file: UploadFile, password: Annotated[str | None, Form()] = None
        ) -> Response:
            """Extract from a PDF, Office, CSV, HTML, email, image or text file."""
            form_items = (await request.form()).multi_items()
            file_count = sum(not isinstance(form_value, str) for _, form_value in form_items)
            if file_count > 1:
                raise DocumentError(f"The request has {file_count} files. Send one at a time.")
            name = PureWindowsPath(file.filename or "").name or "upload"  # splits at both kinds of slash
            document = await asyncio.to_thread(parse_document, await file.read(), name, password=password)
            if len(document.text) > limits.max_request_bytes:
                limit = f"{limits.max_request_bytes:,} characters"
                raise HttpError(413, f"{name} holds over {limit}. Split it, or raise max_request_bytes.")
            run_id = uuid4()
            output = await service.invoke(document, run_id)
            return _create_output_response({**output, "source": name}, run_id)

    return router


def _create_output_response(output: Any, run_id: UUID) -> Response:
    return create_json_response({"output": output, "metadata": _get_run_metadata(run_id)})


def _get_run_metadata(run_id: UUID) -> dict[str, Any]:
    return {"run_id": str(run_id), "feedback_tokens": []}


async def _prefetch_first_chunk(chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """Wait for the first chunk, and return an iterator over all the chunks."""
    try:
        first_chunk = await anext(chunks)
    except StopAsyncIteration:
        return chunks

    async def iter_all_chunks() -> AsyncGenerator[Any, None]:
        async with aclosing(chunks):
            yield first_chunk
            async for chunk in chunks:
                yield chunk

    return iter_all_chunks()


async def _append_final_event(events: EventStream) -> EventStream:
    """Yield `events`, followed by an `end` event, or an `error` event if they raise."""
    try:
        async for event in events:
            yield event
    except Exception as error:
        http_error = to_http_error(error)
        yield create_event("error", {**http_error.to_json(), **http_error.get_partial_json()})
    else:
        yield {"event": "end"}


async def _format_as_chunks(chunks: AsyncIterator[Any], run_id: str, name: str) -> EventStream:
    yield create_event("metadata", {"run_id": run_id})
    async for chunk in chunks:
        yield create_event("data", await serialize_result(chunk))


async def _format_as_log(chunks: AsyncIterator[Any], run_id: str, name: str) -> EventStream:
    """Yield the JSON patches of LangChain's `astream_log`. The playground shows each `final_output`."""

    def create_patch_event(*operations: tuple[str, str, Any]) -> dict[str, str]:
        json_patch = [{"op": op, "path": path, "value": value} for op, path, value in operations]
        return create_event("data", {"ops": json_patch})

    run_fields = {"id": run_id, "name": name, "type": "chain"}
    initial_state: dict[str, Any] = {**run_fields, "streamed_output": [], "final_output": None, "logs": {}}
    yield create_patch_event(("replace", "", initial_state))
    merged_output = None
    async for chunk in chunks:
        merged_output = _accumulate_chunk(merged_output, chunk)
        output = await serialize_result(merged_output)
        if merged_output is chunk:
            operation = ("replace", "/streamed_output", [output])
        else:
            operation = ("add", "/streamed_output/-", await serialize_result(chunk))
        yield create_patch_event(operation, ("replace", "/final_output", output))


async def _format_as_events(chunks: AsyncIterator[Any], run_id: str, name: str) -> EventStream:
    """Yield the events of LangChain's `astream_events`, without intermediate steps."""
    run_fields = {"run_id": run_id, "name": name, "tags": [], "metadata": {}, "parent_ids": []}
    yield create_event("data", {"event": "on_chain_start", "data": {}, **run_fields})
    merged_output = None
    async for chunk in chunks:
        merged_output = _accumulate_chunk(merged_output, chunk)
        data = {"chunk": await serialize_result(chunk)}
        yield create_event("data", {"event": "on_chain_stream", "data": data, **run_fields})
    data = {"output": await serialize_result(merged_output)}
    yield create_event("data", {"event": "on_chain_end", "data": data, **run_fields})


def _accumulate_chunk(merged_output: Any, chunk: Any) -> Any:
    """Return `merged_output + chunk`, or `chunk` if they can't be added, as LangChain does."""
    try:
        return merged_output + chunk
    except TypeError:
        return chunk
