"""An OpenAI-compatible server on loopback that answers from a script.

    server.script(calls(("People", {"people": []})), error(429))    # these replies, in order
    server.respond = lambda request: says(request.text.upper())      # then this, for all others

It implements Chat Completions (streamed or not), Responses and plain Completions.
"""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    message: dict | None = None
    finish_reason: str = "stop"
    status: int = 200
    body: object = None  # sent unchanged, instead of a completion
    headers: dict = field(default_factory=dict)
    delay: float = 0.0


def says(content, finish_reason="stop", **options):
    return Answer({"role": "assistant", "content": content}, finish_reason, **options)


def calls(*pairs, finish_reason="tool_calls", **options):
    """Return a reply with tool calls from (name, arguments) pairs. String arguments are sent unchanged."""
    tool_calls = [
        {
            "id": f"call_{index}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": args if isinstance(args, str) else json.dumps(args, ensure_ascii=False),
            },
        }
        for index, (name, args) in enumerate(pairs)
    ]
    return Answer({"role": "assistant", "content": None, "tool_calls": tool_calls}, finish_reason, **options)


def fills(args, **options):
    """Return a responder that calls the first tool that the request offers."""
    return lambda request: calls((request.tool_names[0], args), **options)


def error(status, message="It went wrong.", code=None, retry_after="0", **options):
    headers = {"Retry-After": retry_after} if retry_after is not None else {}
    body = {"error": {"message": message, "type": code, "code": code}}
    return Answer(status=status, body=body, headers=headers, **options)


class ReceivedRequest(dict):
    """A request's JSON body, with its `path`, `headers` and arrival `time`."""

    @property
    def text(self):
        """The last user message, or a plain completion's prompt."""
        if "prompt" in self:
            return self["prompt"] if isinstance(self["prompt"], str) else self["prompt"][0]
        messages = self.get("messages") or self["input"]
        return [message for message in messages if message.get("role") == "user"][-1]["content"]

    @property
    def tool_names(self):
        return [tool.get("function", tool)["name"] for tool in self.get("tools", [])]


class ScriptedServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, respond=None, *, port=0, keep_requests=True):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = respond
        self.requests = [] if keep_requests else deque(maxlen=1)
        self.peak_concurrency = 0
        self._active_count = 0
        self._script = deque()
        self._lock = threading.Lock()

    def script(self, *answers):
        """Queue answers. Each may be a function of the request."""
        self._script.extend(answers)

    def llm(self, model="scripted", **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=model, base_url=self.url, api_key="sk-test-key", **options)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore connection errors, because several tests disconnect on purpose."""

    def get_answer(self, request):
        with self._lock:
            self.requests.append(request)
            self._active_count += 1
            self.peak_concurrency = max(self.peak_concurrency, self._active_count)
            answer = self._script.popleft() if self._script else self.respond
        try:
            answer = answer(request) if callable(answer) else answer
            if answer and answer.delay:
                time.sleep(answer.delay)
            return answer or error(400, "The script has no more answers.")
        except Exception as exception:
            return error(400, f"The script raised {exception!r}.")
        finally:
            with self._lock:
                self._active_count -= 1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        request_body = self.rfile.read(int(self.headers["Content-Length"]))
        request = ReceivedRequest(json.loads(request_body))
        request.path, request.headers, request.time = self.path, self.headers, time.monotonic()
        answer = self.server.get_answer(request)
        content_type, body = "application/json", answer.body
        if body is None:
            token_counts = (len(request_body) // 4, len(json.dumps(answer.message)) // 4)
            if self.path.endswith("/responses"):
                body = _build_response(answer, *token_counts)
            elif request.get("stream"):
                content_type, body = (
                    "text/event-stream",
                    _build_event_stream(_build_completion(answer, *token_counts)),
                )
            else:
                body = _build_completion(answer, *token_counts)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(answer.status)
        for name, value in {
            "Content-Type": content_type,
            "Content-Length": len(data),
            **answer.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _build_completion(answer, input_tokens, output_tokens):
    choice = {"index": 0, "message": answer.message, "finish_reason": answer.finish_reason}
    choice["text"] = answer.message.get("content")  # for plain Completions
    usage = {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }
    common_fields = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": "scripted"}
    return {**common_fields, "choices": [choice], "usage": usage}


def _build_event_stream(completion):
    choice = completion["choices"][0]
    delta = dict(choice["message"])
    if delta.get("tool_calls"):
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(delta["tool_calls"])]
    common_fields = {**completion, "object": "chat.completion.chunk"}
    chunks = [
        {**common_fields, "choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None},
        {**common_fields, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def _build_response(answer, input_tokens, output_tokens):
    """Return `answer` in the format of the Responses API."""
    message, is_truncated = answer.message, answer.finish_reason == "length"
    blocks = []
    if message.get("content"):
        blocks.append({"type": "output_text", "text": message["content"], "annotations": []})
    if message.get("refusal"):
        blocks.append({"type": "refusal", "refusal": message["refusal"]})
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "content": blocks}] if blocks else []
    for call in message.get("tool_calls") or []:
        output.append(
            {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"], **call["function"]}
        )
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": "scripted",
        "status": "incomplete" if is_truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_truncated else None,
        "output": output,
        "usage": {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }
