"""The llama.cpp engine: one loaded copy of each model in a process, which batches concurrent requests."""

import atexit
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from ..concurrency import get_cancellation_events
from ..errors import ContextOverflowError, ModelError, truncate_repr
from .grammar import GrammarViolationError, matches_grammar, prepare_grammar
from .scheduler import Scheduler
from .server import CONTEXT_SIZE, MAX_RUNNING_REQUESTS, SLOT_COUNT, Server, import_engine
from .weights import resolve_gguf_path

Turn = tuple[str, str]
"""A role and its text."""

_CONTROL_TOKEN = re.compile(
    r"<[|｜][\w.▁]+[|｜]?>|<\w+\|>|</?(?:s|think)>|<[be]os>|\[/?(?:INST|SYSTEM_PROMPT)\]|<(?:start|end)_of_turn>"
)

_engines: dict[tuple[str, str | None], Future["Engine"]] = {}
_load_lock = threading.Lock()


@dataclass(frozen=True)
class Delta:
    """The next text of a reply. The last delta has the finish reason and the token counts."""

    text: str
    finish_reason: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    logprobs: Sequence[dict[str, Any]] = ()
    """For each token of `text`, if requested: `token`, `logprob` and `top_logprobs`, as OpenAI gives them."""


class Engine:
    """A loaded model, with the scheduler that assigns requests to its slots."""

    def __init__(self, gguf_path: Path) -> None:
        self._server = Server(gguf_path)
        self._scheduler = Scheduler(SLOT_COUNT, MAX_RUNNING_REQUESTS, CONTEXT_SIZE, self._server.copy_slot)
        # A thread that is still inside the engine would abort the process as it exits.
        atexit.register(self._scheduler.close)

    def generate_deltas(
        self, turns: Sequence[Turn], grammar: str | None, cancel_event: threading.Event, **options: Any
    ) -> Iterator[Delta]:
        """Stream a reply, until it ends, the iterator is closed or `cancel_event` is set.

        `options` are those of OpenAI's chat API, and must include `max_tokens`.
        `end_bias` is added to the logit of the token that ends the reply.
        `strict_grammar` bans the server's `misread_token_ids`, and stops the grammar from forcing them.
        """
        messages = [{"role": role, "content": _escape_control_tokens(text)} for role, text in turns]
        body = {
            "messages": messages,
            "stream_options": {"include_usage": True},
            "return_progress": True,  # an event for each batch of the prompt, at which it can be cancelled
            "chat_template_kwargs": {"enable_thinking": False},
            **options,
        }
        body["logit_bias"] = []
        if end_bias := body.pop("end_bias", None):
            body["logit_bias"] += [[token_id, end_bias] for token_id in self._server.end_token_ids]
        if is_strict := body.pop("strict_grammar", False):
            body["logit_bias"] += [[token_id, False] for token_id in self._server.misread_token_ids]
        if grammar:
            body["grammar"] = prepare_grammar(grammar, forces_tokens=not is_strict)
        prompt = "\0".join(message["content"] for message in messages).encode()
        events: SimpleQueue[dict[str, Any] | BaseException | None] = SimpleQueue()

        cancellation_events = (cancel_event, *get_cancellation_events())

        def is_cancelled() -> bool:
            return self._scheduler.is_closed or any(event.is_set() for event in cancellation_events)

        def handle_event(event: dict[str, Any]) -> bool:
            events.put(event)
            return is_cancelled()

        def run_request() -> None:
            try:
                with self._scheduler.reserve_slot(prompt, options["max_tokens"]) as slot_id:
                    if not is_cancelled():
                        self._server.stream_chat_completion(body | {"id_slot": slot_id}, handle_event)
            except BaseException as error:
                events.put(error)
            events.put(None)

        # A worker thread blocks in the engine, so that the caller's thread stays interruptible.
        threading.Thread(target=run_request, daemon=True).start()
        try:
            reply = ""
            for delta in _parse_events(iter(events.get, None)):
                reply += delta.text
                if grammar and delta.finish_reason and not matches_grammar(reply, body["grammar"]):
                    raise GrammarViolationError(
                        f"The reply {truncate_repr(reply)} violates its grammar, as happens with a GGUF file "
                        "whose tokenizer adds a leading space. Set model to its safetensors source."
                    )
                yield delta
        finally:
            cancel_event.set()


def load_engine(model: str, quantization: str | None) -> Engine:
    """Return this process's engine for a model. Concurrent first calls share one load, and its error."""
    key = model, quantization
    new_future: Future[Engine] = Future()
    with _load_lock:
        future = _engines.setdefault(key, new_future)
    if future is new_future:
        try:
            import_engine()  # fail before a download if the extra is missing
            future.set_result(Engine(resolve_gguf_path(model, quantization)))
        except BaseException as error:
            del _engines[key]
            future.set_exception(error)
    return future.result()


def _escape_control_tokens(text: str) -> str:
    """Break up control tokens with a zero-width space, so that a document can't start another turn."""
    text = text.encode(errors="replace").decode()
    return _CONTROL_TOKEN.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)


def _parse_events(events: Iterator[dict[str, Any] | BaseException]) -> Iterator[Delta]:
    """Convert llama.cpp's stream events to deltas. A reply in a repetition loop is truncated."""
    reply, finish_reason = "", None
    input_tokens = output_tokens = 0
    for event in events:
        if isinstance(event, BaseException):
            raise ModelError(f"The embedded model failed: {event}") from event
        if "error" in event or "choices" not in event:
            raise _convert_error(event.get("error", event))
        if usage := event.get("usage"):
            yield Delta("", finish_reason, usage["prompt_tokens"], usage["completion_tokens"])
            return
        input_tokens = event.get("prompt_progress", {}).get("total", input_tokens)
        choice = event["choices"][0]
        finish_reason = choice["finish_reason"]
        if text := choice["delta"].get("content"):
            reply += text
            output_tokens += 1
            yield Delta(text, logprobs=(choice.get("logprobs") or {}).get("content", ()))
            if _is_looping(reply):
                yield Delta("", "length", input_tokens, output_tokens)
                return
    raise ModelError("The embedded model's request was cancelled before its reply ended.")


def _convert_error(error: dict[str, Any]) -> ModelError:
    message = str(error.get("message", error))
    if error.get("type") == "exceed_context_size_error" or "Context size" in message:
        return ContextOverflowError(
            f"The request is longer than the model's {error.get('n_ctx', CONTEXT_SIZE):,} tokens. "
            "Use a smaller chunk_size, or fewer examples or tools."
        )
    return ModelError(f"The embedded model failed: {message}")


def _is_looping(text: str) -> bool:
    """Return whether `text` ends in many repeats of one substring, which would continue to `max_tokens`."""
    tail = text[-40:]
    period = len(text) - len(tail) - text.rfind(tail, 0, len(text) - 1)
    length = max(200, 5 * period)
    return len(text) >= length + period and text[-length:] == text[-length - period : -period]
