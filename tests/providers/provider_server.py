"""A loopback server for one provider, which answers its real client from a script."""

import json
import pkgutil
import re
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.providers.wire_formats import API_KEY, WIRE_FORMATS, HttpError, Reply


@dataclass
class ReceivedRequest:
    body: dict
    tools: dict
    response_schema: dict | None
    text: str

    @property
    def json(self):
        return json.dumps(self.body)


def fill_schema(value, **options):
    """Return a responder that gives `value` in the form that the request asks for."""

    def respond(request):
        if request.tools:
            return Reply(calls=[(next(iter(request.tools)), value)], **options)
        return Reply(json.dumps(value), **options)

    return respond


class ProviderServer(ThreadingHTTPServer):
    """An answer is a `Reply`, an `HttpError`, or a function of the request that returns one."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.wire_format = provider, WIRE_FORMATS[provider]
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.respond = HttpError(400, "The script has no more answers.")
        self.requests = []
        self._script = deque()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore connection errors, because clients that time out disconnect."""

    def script(self, *answers):
        self._script.extend(answers)

    def create_model(self, model=None, api_key=API_KEY, **options):
        options = self.wire_format.get_connection_options(self.url, api_key) | options
        model_class = pkgutil.resolve_name(self.wire_format.model_class)
        return model_class(model=model or self.wire_format.model, **options)

    def handle_http_request(self, method, path, headers, data):
        """Return the status and the body of the response."""
        is_authorized = API_KEY in re.split(r"[ =/]", headers.get(self.wire_format.key_header, ""))
        return self.answer_request(json.loads(data), path, is_authorized=is_authorized)

    def answer_request(self, body, path, *, is_authorized=True):
        wire_format = self.wire_format
        schema, text = wire_format.get_response_schema(body), wire_format.get_user_text(body)
        request = ReceivedRequest(body, wire_format.get_tools(body), schema, text)
        self.requests.append(request)
        try:
            wire_format.validate_request(body, path)
            answer = self._script.popleft() if self._script else self.respond
            answer = answer(request) if callable(answer) else answer
        except HttpError as error:
            answer = error
        if not is_authorized:
            answer = wire_format.bad_key_error
        if isinstance(answer, HttpError):
            return answer.status, wire_format.format_error(answer)
        time.sleep(answer.delay)
        return 200, wire_format.format_reply(answer, body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        request_data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.handle_http_request(self.command, self.path, self.headers, request_data)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
