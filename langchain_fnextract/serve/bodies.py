"""Receives request bodies into temporary files, so that a slow sender holds no slot and little memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.requests import Request

from ..errors import server_logger
from .http_errors import HttpError, create_overload_error

IDLE_TIMEOUT_SECONDS = 30
BUFFER_BYTES = 65_536


class BodySpool:
    """Holds bodies of up to `max_request_bytes`. Those larger than `BUFFER_BYTES` share `max_disk_bytes`."""

    def __init__(self, max_request_bytes: int, max_disk_bytes: int) -> None:
        self._max_request_bytes = max_request_bytes
        self._free_disk_bytes = max_disk_bytes

    @asynccontextmanager
    async def receive_body(self, request: Request) -> AsyncIterator[IO[bytes]]:
        """Yield the complete body as a file, which is deleted on exit."""
        declared_size = request.headers.get("content-length", "")
        if declared_size.isdecimal():
            self._check_size(int(declared_size))
        chunks = request.stream()
        reserved_bytes = 0
        with SpooledTemporaryFile(BUFFER_BYTES) as body:
            try:
                while chunk := await _receive_chunk(chunks):
                    size = body.tell() + len(chunk)
                    self._check_size(size)
                    if size > BUFFER_BYTES:
                        self._reserve_disk(size - reserved_bytes)
                        reserved_bytes = size
                    _write_chunk(body, chunk)
                body.seek(0)
                yield body
            finally:
                self._free_disk_bytes += reserved_bytes

    def _check_size(self, size: int) -> None:
        if size > (limit := self._max_request_bytes):
            raise HttpError(
                413, f"The request is over {limit:,} bytes. Split it, or raise max_request_bytes."
            )

    def _reserve_disk(self, byte_count: int) -> None:
        if byte_count > self._free_disk_bytes:
            raise create_overload_error()
        self._free_disk_bytes -= byte_count


async def _receive_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(IDLE_TIMEOUT_SECONDS):
            return await anext(chunks)
    except TimeoutError:
        raise HttpError(408, f"The request stalled for {IDLE_TIMEOUT_SECONDS} s. Send it again.") from None


def _write_chunk(body: IO[bytes], chunk: bytes) -> None:
    try:
        body.write(chunk)
    except OSError as error:
        server_logger.error("Can't write a request body to the temporary directory.", exc_info=error)
        raise create_overload_error() from error
