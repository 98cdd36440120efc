"""A loopback HTTP server that records its requests, and builders for small specs."""

import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class RecordedRequest:
    method: str
    target: str
    headers: Message
    body: bytes


@dataclass
class Response:
    """`body` is JSON, bytes, or a function that takes the handler and writes the body itself."""

    body: object = field(default_factory=lambda: {"ok": True})
    status: int = 200
    headers: dict = field(default_factory=dict)


DISCONNECT = Response(status=0)


class LoopbackServer:
    """Returns the scripted responses in order, and then repeats the last one."""

    def __init__(self):
        self.requests = []
        self.responses = [Response()]
        self.closing = threading.Event()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                server.requests.append(RecordedRequest(self.command, self.path, self.headers, body))
                response = server.responses.pop(0) if len(server.responses) > 1 else server.responses[0]
                if response is DISCONNECT:
                    return
                self.send_response(response.status)
                for name, value in {"Content-Type": "application/json", **response.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                try:
                    if callable(response.body):
                        response.body(self)
                    else:
                        is_raw = isinstance(response.body, bytes)
                        self.wfile.write(response.body if is_raw else json.dumps(response.body).encode())
                except OSError:
                    pass

            do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = handle_request

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    @property
    def last_request(self):
        return self.requests[-1]

    def set_responses(self, *responses):
        self.responses = list(responses)

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


def make_spec(path="/things", method="get", *, root=None, **operation):
    paths = {path: {method: {"operationId": "op", **operation}}}
    return {"openapi": "3.0.0", "info": {"title": "Test"}, "paths": paths, **(root or {})}


def make_parameter(name, location="query", schema=None, **fields):
    return {"name": name, "in": location, "schema": schema or {"type": "string"}, **fields}


def make_body(schema, media_type="application/json", **fields):
    return {"required": True, "content": {media_type: {"schema": schema, **fields}}}
