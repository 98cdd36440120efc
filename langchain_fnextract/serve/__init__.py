"""Serves extractors and callers over HTTP, in LangServe's protocol."""

from ..errors import import_extra

for _module in ("fastapi", "sse_starlette", "python_multipart", "langserve"):
    import_extra(_module, "serve")

from .app import create_app  # noqa: E402
from .client import connect  # noqa: E402
from .http_errors import add_error_handlers  # noqa: E402

__all__ = ["add_error_handlers", "connect", "create_app"]
