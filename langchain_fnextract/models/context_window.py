"""Keep a request inside the context window of Ollama, which drops the excess without an error."""

import json
import re
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from ..errors import ContextOverflowError
from .profile import ModelProfile
from .request import PAGE_IMAGE_TOKENS, Request

_MIN_WINDOW = 16_384
# Few tokenizers use more than a token for five letters, or for one digit or other character.
_TOKEN = re.compile(r"[A-Za-z]{1,5}|[\"{}\[\]:,]{1,2}|\S")
_TOKENS_PER_MESSAGE = 5


def fit_context_window(client: Any, request: Request, profile: ModelProfile) -> tuple[Any, Request]:
    """Return the client and request with a `num_ctx` that holds the prompt and a reply.

    Raises:
        ContextOverflowError: The user set `num_ctx`, and the prompt may not fit.
    """
    token_count = _estimate_max_tokens(request)
    bound_options = request.options.get("options")  # these replace all of the client's
    window = (bound_options or {}).get("num_ctx") or client.num_ctx
    if not window:
        # A power of two, since Ollama reloads the model whenever the value changes.
        window = max(_MIN_WINDOW, 2 ** (2 * token_count).bit_length())
    elif token_count > window - min(profile.max_output_tokens or window, window // 4):
        raise ContextOverflowError(
            f"The request has about {token_count:,} tokens, which leaves too few for a reply in "
            f"num_ctx={window}. Raise num_ctx, or use a smaller chunk_size or fewer examples."
        )
    if bound_options is not None:
        request = replace(
            request, options={**request.options, "options": {**bound_options, "num_ctx": window}}
        )
    return client.model_copy(update={"num_ctx": window}), request


def mark_full_window(reply: AIMessage, client: Any) -> None:
    """Mark `reply` as truncated if it filled the window, since the prompt's start was then dropped."""
    if reply.usage_metadata and reply.usage_metadata["total_tokens"] >= client.num_ctx:
        reply.response_metadata["finish_reason"] = "model_context_window_exceeded"


def _estimate_max_tokens(request: Request) -> int:
    texts = [json.dumps(tool, ensure_ascii=False) for tool in request.tools]
    for message in [request.prompt] if isinstance(request.prompt, str) else request.prompt:
        texts.append(f"{getattr(message, 'text', message)} {getattr(message, 'tool_calls', None) or ''}")
    text_tokens = sum(len(_TOKEN.findall(text)) + _TOKENS_PER_MESSAGE for text in texts)
    return text_tokens + request.page_image_count * PAGE_IMAGE_TOKENS
