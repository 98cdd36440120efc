"""The reply parser that extraction and calling share."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import ReplyError, TruncatedError
from ..schema import Schema
from .call_formats import parse_json_calls
from .calls import RawCall, Reply, make_call_id
from .json_values import decode_arguments, reject_malformed_values
from .messages import split_reply
from .names import ToolNameResolver
from .program import PlanBuilder
from .scanner import CallScanner
from .syntax import ParsedCode


def parse_reply(
    reply: Any,
    tools: Mapping[str, Schema],
    *,
    variables: Mapping[str, Any] | None = None,
    records: Mapping[str, dict[str, Any]] | None = None,
    keep_malformed: bool = False,
) -> Reply:
    """Parse an `AIMessage`, text or a raw chat-completions choice.

    Args:
        reply: The model's reply.
        tools: The tools, by the names that the model was given.
        variables: The variables that earlier replies assigned. Any mapping, even an empty one, enables
            plans, whose arguments may contain a `Ref`.
        records: The classes that the prompt declared. By default, those that `tools` use.
        keep_malformed: Whether a `MalformedValue` stays in the arguments, instead of failing its call.

    Raises:
        TruncatedError: Any part of the reply was truncated.
        RefusalError: The model refused.
    """
    text, native_calls = split_reply(reply)
    resolver = ToolNameResolver(tools)
    plan = PlanBuilder(resolver, variables, records)
    blocks: list[list[RawCall] | ParsedCode] = [native_calls]
    if not native_calls:
        text, blocks = CallScanner(text.removeprefix("\ufeff"), resolver, plan.variables).scan_text()
    for block in blocks:
        if isinstance(block, ParsedCode):
            plan.add_code(block)
        else:
            for call in block:
                plan.calls.extend(_resolve_call(call, resolver))
    if not keep_malformed:
        _fail_malformed_calls(plan.calls)
    _assign_ids(plan.calls)
    return Reply(text, plan.calls, plan.variables)


def _resolve_call(call: RawCall, resolver: ToolNameResolver) -> Iterator[RawCall]:
    """Yield `call` with its name resolved and its arguments decoded, or the calls that it wraps."""
    name = resolver.resolve_name(call.name)
    try:
        call.args = decode_arguments(call.args)
    except TruncatedError:
        raise
    except ReplyError as error:
        call.args, call.error = {}, error
    if name is not None:
        call.name = name
    elif "tool_uses" in call.args and (inner_calls := parse_json_calls(call.args, resolver, is_marked=True)):
        # OpenAI's models sometimes emit multi_tool_use.parallel, their internal wrapper for several calls.
        for inner_call in inner_calls:
            yield from _resolve_call(inner_call, resolver)
        return
    elif call.name or not call.error:
        call.error = resolver.build_unknown_error(call.name)
    yield call


def _fail_malformed_calls(calls: list[RawCall]) -> None:
    for call in calls:
        try:
            reject_malformed_values(call.args)
        except ReplyError as error:
            call.args, call.error = {}, call.error or error


def _assign_ids(calls: list[RawCall]) -> None:
    """Give a deterministic id to each call whose id is missing or a duplicate."""
    used_ids = set()
    for index, call in enumerate(calls):
        if not call.id or call.id in used_ids:
            scalars = [value for value in call.args.values() if type(value) in (str, int, float)]
            call.id = make_call_id(index, call.name, *scalars)
        used_ids.add(call.id)
