"""A message or raw choice -> its text and native tool calls, after a check of its finish reason."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from ..errors import RefusalError, ReplyError, TruncatedError, truncate_repr
from .calls import RawCall

# The key in `response_metadata` for the reason why the provider rejected the call in a reply's text.
REJECTED_CALL_KEY = "rejected_call"

# The first of these that a reply has is its finish reason. Later ones may hold anything, as in vLLM.
_MAIN_REASON_KEYS = ("finish_reason", "finishReason", "stopReason", "stop_reason", "done_reason", "status")
_REASON_KEYS = (*_MAIN_REASON_KEYS, "normalized_finish_reason", "native_finish_reason")
# Merging a stream's chunks repeats a reason that several of them have.
_SUCCESS_REASON = re.compile(
    r"(stop|stop_sequence|end_turn|eos|eos_token|completed?|finished"
    r"|tool_calls?|tool_use|function_call|requires_action)+"
)
_TRUNCATION_REASONS = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
    | {"token_limit", "incomplete", "abort", "cancelled", "canceled", "error", "failed", "timeout"}
    | {"insufficient_system_resource", "continuation"}
)
_REFUSAL_REASONS = frozenset(
    {"refusal", "content_filter", "content_filtered", "guardrail_intervened", "safety", "recitation"}
    | {"blocklist", "prohibited_content", "spii", "error_toxic", "language", "model_armor"}
    | {"image_safety", "image_prohibited_content", "image_recitation"}
)
_MALFORMED_CALL_REASONS = {"malformed_function_call", "unexpected_tool_call", "malformed_tool_use"}


def split_reply(reply: Any) -> tuple[str, list[RawCall]]:
    """Return the text and the unparsed native calls of a reply. Raises if it is truncated or a refusal."""
    if isinstance(reply, str):
        return reply, []
    if isinstance(reply, BaseMessage):
        fields, metadata, content = reply.additional_kwargs, reply.response_metadata, reply.content
        calls = _get_message_calls(reply) if isinstance(reply, AIMessage) else []
    else:
        metadata = _to_choice(reply)
        fields = metadata.get("message") or metadata
        content = fields.get("content") or fields.get("text") or ""
        calls = list(map(_to_raw_call, fields.get("tool_calls") or ()))
    if not calls and (legacy_call := fields.get("function_call")):
        calls = [_to_raw_call(legacy_call)]
    text, refusal = _parse_content(content)
    if REJECTED_CALL_KEY in metadata:
        message = f"The provider rejected the call {truncate_repr(text, 500)}: {metadata[REJECTED_CALL_KEY]}"
        return "", [RawCall("", {}, error=ReplyError(message))]
    _check_finish_reason(metadata, refusal or fields.get("refusal"), text)
    return text, calls


def get_finish_reason(metadata: Mapping[str, Any]) -> str | None:
    """Return the provider's finish reason in a reply's `metadata`, or None if it has none."""
    return next((str(metadata[key]) for key in _MAIN_REASON_KEYS if metadata.get(key)), None)


def _parse_content(content: str | list[Any]) -> tuple[str, str | None]:
    """Return the text of a message's content, and the reason in its refusal block, if any."""
    if isinstance(content, str):
        return content, None
    texts, refusal = [], None
    for block in content:
        if isinstance(block, str):
            texts.append(block)
        elif block.get("type") in ("text", "output_text"):
            texts.append(block.get("text") or "")
        elif block.get("type") == "refusal":
            refusal = block.get("refusal") or "no reason given"
    return "".join(texts), refusal


def _to_choice(reply: Any) -> dict[str, Any]:
    choice = reply.model_dump() if hasattr(reply, "model_dump") else reply
    if not isinstance(choice, Mapping) or not choice.keys() & {"message", "role", "text"}:
        raise ReplyError(
            f"reply must be an AIMessage, text or a chat-completions choice, got {truncate_repr(reply)}."
        )
    return dict(choice)


def _check_finish_reason(metadata: Mapping[str, Any], refusal: str | None, text: str) -> None:
    """Raise a `ReplyError` unless the finish reasons in `metadata` denote a complete reply."""
    reasons = {str(metadata.get(key, "")).lower() for key in _REASON_KEYS}
    if refusal or reasons & _REFUSAL_REASONS:
        explanation = refusal or text or min(reasons & _REFUSAL_REASONS)
        raise RefusalError(
            f"The model refused: {truncate_repr(explanation, 300)}. Reword the request or use another model."
        )
    if matches := reasons & _TRUNCATION_REASONS:
        raise TruncatedError(
            f"The reply was cut off (finish reason {max(matches)!r}). "
            "Raise the model's output limit, or ask for less at once."
        )
    if matches := reasons & _MALFORMED_CALL_REASONS:
        raise ReplyError(f"The provider dropped the call (finish reason {min(matches)!r}). Send it again.")
    reason = get_finish_reason(metadata)
    if reason and not _SUCCESS_REASON.fullmatch(reason.lower()):
        raise ReplyError(f"The reply is unfinished (finish reason {truncate_repr(reason)}). Send it again.")


def _to_raw_call(call: Mapping[str, Any]) -> RawCall:
    function = call.get("function") or call
    call_id = str(call.get("call_id") or call.get("id") or "")
    return RawCall(str(function.get("name") or ""), function.get("arguments", function.get("args")), call_id)


def _get_message_calls(message: AIMessage) -> list[RawCall]:
    """Return the calls, with argument text where available: LangChain's decoder completes truncated JSON."""
    decoded_calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    raw_calls: list[Any] = message.additional_kwargs.get("tool_calls") or []
    if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
        raw_calls = message.tool_call_chunks
    if raw_calls and len(raw_calls) >= len(decoded_calls) and all(isinstance(c, Mapping) for c in raw_calls):
        return list(map(_to_raw_call, raw_calls))
    calls = list(map(_to_raw_call, decoded_calls))
    if isinstance(message.content, list):
        _restore_argument_text(calls, message.content)
    return calls


def _restore_argument_text(calls: list[RawCall], blocks: list[Any]) -> None:
    """Replace each call's arguments with the text in its content block, if the call ids are unique."""
    if len({call.id for call in calls}) < len(calls):
        return
    texts_by_id = {
        block.get("call_id") or block.get("id"): block.get("arguments") or block.get("partial_json")
        for block in blocks
        if isinstance(block, dict) and block.get("type") in ("function_call", "tool_use")
    }
    for call in calls:
        call.args = texts_by_id.get(call.id) or call.args
