"""Finds the calls in a reply's text. It scans once from the left, so a string literal is never a call."""

import re
from bisect import bisect_left
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ..errors import ReplyError, TruncatedError
from .call_formats import NAME_KEYS, WRAPPER_KEYS, build_invalid_call, parse_json_calls, parse_xml_arguments
from .calls import RawCall
from .json_values import THINK_CLOSE, THINK_OPEN, decode_value, find_think_end, get_line_prefix
from .names import ToolNameResolver
from .syntax import ParsedCode, build_truncation_error, find_expression_end

_NAME = r"[\w.:-]{1,128}+"
_CALL = r"[\w.-]{1,128}+\("
_STATEMENT = (
    rf"(?:[\[(]\s*)?{_CALL}|[\w.]++\[|\w++(?:\.\w+|(?:, ?\w+)+|: ?[\w\[\]]+)? *[-+*/]?=(?!=)"
    r"|\[[^\W\d]\w*+(?:[\[.\"'][^\n]{0,300})? for \w++(?:, ?\w++)*+ in "
    r"|(?:import|from|for|if|elif|else|while|with|try|except|def|class|del|return|lambda|await|raise|assert)\b"
)
_MARKER = (
    r"<(?:tool_calls?|function_calls?|TOOLCALL|tool_use)>|\[TOOL_CALLS?\]|\[TOOL_REQUEST\]|\bfunctools(?=\[)"
    r"|<\|(?:python_tag|python_start|tool_calls?|tool_call_start|tool_call_begin)\|>|<｜tool▁call▁begin｜>"
    r"|(?:<\|channel\|>commentary )?to=(?=functions\.)"
)
_DELIMITER = re.compile(
    rf"(?P<think_open>{THINK_OPEN})|(?P<think_close>{THINK_CLOSE})|(?P<marker>(?<!`)(?:{_MARKER}))"
    rf"|(?P<xml>(?<!`)<(?:function|invoke)(?:=|\s+name=)[\"']?(?P<tool>[^<>\"'\n]{{1,128}})[\"']?>)"
    r"|(?P<label>^[ \t]*+(?:Call|Action):)|(?P<end><bot_end>|^Thought:)"
    rf"|(?:^[ \t]*+|\A`|(?<=</think>)[ \t]*+)(?P<statement>(?={_STATEMENT}).)"
    rf"|(?<=: )(?P<list>\[)(?={_CALL})"
    r"|(?P<json>(?:\[\s*+)?\{(?=\s*+(?:[\"']|\w+\s*:)))",
    re.MULTILINE,
)
_PADDING = re.compile(r"(?:[\s,;]|`{3}(?:json|python)?|`)*+")
_NAME_PREFIX = re.compile(
    rf"(?:function<｜tool▁sep｜>)?(?P<name>{_NAME})(?:\[CALL_ID\]\w+)?"
    r"(?:\s|\[ARGS\]|<[|｜][^<>]*[|｜]>|```|json|commentary|Action Input:)*+"
    r"(?=[{\"]|<arg_key>|</tool_call>|\Z)"
)
_STATEMENT_START = re.compile(_STATEMENT)
_CALL_START = re.compile(r"(?<![\w.-])(?<!def )([\w.-]{1,128}+)\(")
_BARE_CALL = re.compile(rf"(?:\w+ = )?{_CALL}.*\)\s*", re.DOTALL)
_VARIABLE_USE = re.compile(r"\b(\w++)[\[.]|\bin (\w++)")
_CALL_LIST_START = re.compile(rf"\[\s*{_CALL}\w+=")
_CALL_KEY = re.compile(rf"[\[\s]*\{{\s*[\"']?(?:{'|'.join(NAME_KEYS + WRAPPER_KEYS)}|arguments|type|id)\b")
_ARGUMENT_KEY = re.compile(r"[\"']?\b(?:arguments|parameters|args)[\"']?\s*:")
_JSON_TERMINATOR = re.compile(r"[ \t\r,;.]*(?:\n|\Z|```|<|\{|\[)")
_TRAILING_WORD = re.compile(r"\]?[,:]? +(?:[-–—] )?[^\W\d]+(?:\s|\Z)")
_EXAMPLE_PHRASE = re.compile(
    r"\b(?:example|for instance|e\.g\.|such as|(?:looks?|something|it) like|would (?:be|look|call|use|run)"
    r"|you(?: can| could| would|'d| might)|I(?: could| would|'d| might)|syntax|usage)(?!\w)"
    r"|\bI(?:'ve| have)? (?:called|ran|run|used|made|executed)(?: \w+){0,3}:$|\b(?:was|were)(?: \w+)?:$"
    r"|例如|示例|예를 들|예시",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"```\w*|</?(?:tool_calls?|function_calls?|TOOLCALL|tool_use)>|<[|｜][^<>]*[|｜]>")


class _Candidate(NamedTuple):
    start: int
    end: int
    content: list[RawCall] | ParsedCode
    is_marked: bool  # A tag or label precedes it, so it can't be an example.


class CallScanner:
    """Scans one text. Each `_scan` method returns the offset at which scanning resumes."""

    def __init__(self, text: str, resolver: ToolNameResolver, variable_names: Container[str] = ()) -> None:
        self._variable_names = variable_names
        self._text = text
        self._resolver = resolver
        self._candidates: list[_Candidate] = []
        self._hidden_spans: list[tuple[int, int]] = []
        self._has_label = False

    def scan_text(self) -> tuple[str, list[list[RawCall] | ParsedCode]]:
        """Return the prose, and the calls or Python statements in order."""
        offset = 0
        while delimiter := _DELIMITER.search(self._text, offset):
            offset = max(self._scan_delimiter(delimiter), delimiter.start() + 1)
        candidates = self._drop_examples(self._drop_unrelated_code(self._candidates))
        prose = self._get_prose(candidates)
        if candidates:
            prose = _MARKUP.sub("", prose)
        return prose.strip(), [candidate.content for candidate in candidates]

    def _scan_delimiter(self, delimiter: re.Match[str]) -> int:
        start, end = delimiter.span()
        match delimiter.lastgroup:
            case "think_open" if think_end := find_think_end(self._text, delimiter):
                self._hidden_spans.append((start, think_end))
                return think_end
            case "think_close":  # The opening tag was part of the prompt.
                self._candidates, self._hidden_spans = [], [(0, end)]
            case "end" if self._has_label or delimiter[0] == "<bot_end>":
                # NexusRaven continues with an explanation that repeats the call.
                self._hidden_spans.append((start, len(self._text)))
                return len(self._text)
            case "marker" | "label":
                return self._scan_marked_call(delimiter)
            case "xml":
                return self._scan_arguments(start, delimiter["tool"].strip(), end)
            case "statement" | "list":
                return self._scan_python(end - 1, end - 1, is_marked=False)
            case "json":
                return self._scan_json(start, start, is_marked=False)
        return end

    def _scan_marked_call(self, marker: re.Match[str]) -> int:
        """Scan what follows a tag such as `<tool_call>`, or a label such as "Call:"."""
        text, start = self._text, marker.start()
        body_start = self._skip_padding(marker.end())
        is_label = marker.lastgroup == "label"
        if body_start == len(text) or (text[body_start] == "<" and text.find(">", body_start) < 0):
            raise build_truncation_error(text)
        if prefix := _NAME_PREFIX.match(text, body_start):
            if prefix.end() < len(text):
                return self._scan_arguments(start, prefix["name"], prefix.end())
            if not is_label or any(name.startswith(prefix["name"]) for name in self._resolver.tools):
                raise build_truncation_error(text)
        elif _STATEMENT_START.match(text, body_start):
            self._has_label |= is_label
            return self._scan_python(start, body_start, is_marked=True)
        elif text[body_start] in "[{":
            end = self._scan_json(start, body_start, is_marked=True)
            while text.startswith("{", next_start := self._skip_padding(end)):
                end = self._scan_json(end, next_start, is_marked=True)
            return end
        elif not is_label:
            end = text.find("<", body_start)
            if end > body_start and text.startswith("</", end):
                call = build_invalid_call(text[body_start:end])
                self._candidates.append(_Candidate(start, end, [call], True))
        return marker.end()

    def _scan_arguments(self, start: int, name: str, body_start: int) -> int:
        """Scan the JSON or XML arguments that follow a tool's `name`."""
        text, call = self._text, RawCall(name, {})
        value_start = self._skip_padding(body_start)
        try:
            if text.startswith(("{", '"'), value_start):
                call.args, end = decode_value(text, value_start)
            else:
                tool_name = self._resolver.resolve_name(name)
                json_schema = self._resolver.tools[tool_name].json_schema if tool_name else {}
                call.args, end = parse_xml_arguments(text, body_start, json_schema)
        except TruncatedError:
            raise
        except ReplyError as error:
            call.error, end = error, len(text)
        if text.startswith("</function>", end):
            end += len("</function>")
        self._candidates.append(_Candidate(start, end, [call], True))
        return end

    def _scan_json(self, start: int, body_start: int, *, is_marked: bool) -> int:
        text = self._text
        try:
            value, end = decode_value(text, body_start)
        except ReplyError as error:
            end = len(text)
            with suppress(ReplyError):
                end = find_expression_end(text, body_start)
            is_call = is_marked or _resembles_json_call(text, body_start, end)
            if isinstance(error, TruncatedError) and (is_call or not get_line_prefix(text, body_start)):
                raise
            if is_call:
                self._candidates.append(_Candidate(start, end, [RawCall("", {}, error=error)], is_marked))
            return end
        calls = parse_json_calls(value, self._resolver, is_marked=is_marked)
        if is_marked:
            calls = [build_invalid_call(value)] if calls is None else calls
            self._candidates.append(_Candidate(start, end, calls, True))
        elif calls and _JSON_TERMINATOR.match(text, end):
            self._candidates.append(_Candidate(start, end, calls, False))
        return end

    def _scan_python(self, start: int, body_start: int, *, is_marked: bool) -> int:
        text, end = self._text, len(self._text)
        try:
            end = find_expression_end(text, body_start, to_line_end=True)
            code = text[body_start:end].rstrip("`\r \t")
            if start >= len("```tool_code\n") and text.startswith("tool_code\nprint(", start - 10):
                code = code.removeprefix("print")  # Gemma wraps each call in `print`.
            if end == len(text) and re.search(r"\)\s*[;,]\s*[\w.-]+\Z", code[-200:]):
                raise build_truncation_error(text)
            self._candidates.append(_Candidate(start, end, ParsedCode(code.removesuffix(".")), is_marked))
        except ReplyError as error:
            if not is_marked and not self._contains_tool_call(body_start, end):
                return body_start
            if isinstance(error, TruncatedError):
                raise
            if not is_marked and self._is_prose(body_start, end):
                return body_start
            self._candidates.append(_Candidate(start, end, [RawCall("", {}, error=error)], is_marked))
        return end

    def _is_prose(self, start: int, end: int) -> bool:
        """Return whether a span only mentions a call, as in "get_tide(port) gives the table"."""
        call = _CALL_START.search(self._text, start, end)
        if call is None or re.match(r"[a-z]+ [^=]", self._text[start : call.start() + 1]):
            return True
        with suppress(ReplyError):
            return bool(_TRAILING_WORD.match(self._text[find_expression_end(self._text, call.start()) : end]))
        return False

    def _drop_unrelated_code(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Drop all Python code, unless some of it is marked, calls a tool or has the form of a tool call."""
        code = [candidate for candidate in candidates if isinstance(candidate.content, ParsedCode)]
        if not code or any(map(self._is_tool_code, code)):
            return candidates
        if self._is_code_only_plan(code, self._get_prose(candidates)):
            return candidates
        return [candidate for candidate in candidates if not isinstance(candidate.content, ParsedCode)]

    def _is_code_only_plan(self, code: list[_Candidate], prose: str) -> bool:
        """Return whether the reply has no `prose`, and its `code` is bare calls or reads a variable."""
        if not prose.strip() and all(_BARE_CALL.fullmatch(self._text, start, end) for start, end, *_ in code):
            return True
        names = (match[1] or match[2] for match in _VARIABLE_USE.finditer(self._text))
        return not _MARKUP.sub("", prose).strip() and any(name in self._variable_names for name in names)

    def _is_tool_code(self, candidate: _Candidate) -> bool:
        start, end, _, is_marked = candidate
        if is_marked or self._contains_tool_call(start, end):
            return True
        return bool(_CALL_LIST_START.match(self._text, start, end))

    def _drop_examples(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Drop unmarked calls that follow a phrase such as "for example", or precede a question."""
        marked_candidates = [candidate for candidate in candidates if candidate.is_marked]
        if not candidates or (marked_candidates and not self._has_label):
            return marked_candidates
        preceding_text = _MARKUP.sub("", self._remove_spans([(candidates[0].start, len(self._text))])).strip()
        last_sentence = re.split(r"(?<!e\.g)[.!?。]\s+|\n", preceding_text)[-1]
        following_text = self._text[candidates[-1].end :].rstrip()
        # "Anything else?" does not ask whether to make the call.
        asks_confirmation = following_text.endswith(("?", "？")) and "else" not in following_text
        return marked_candidates if asks_confirmation or _EXAMPLE_PHRASE.search(last_sentence) else candidates

    def _contains_tool_call(self, start: int, end: int) -> bool:
        index = bisect_left(self._tool_call_offsets, start)
        return index < len(self._tool_call_offsets) and self._tool_call_offsets[index] < end

    @cached_property
    def _tool_call_offsets(self) -> list[int]:
        return [
            call.start() for call in _CALL_START.finditer(self._text) if self._resolver.resolve_name(call[1])
        ]

    def _skip_padding(self, offset: int) -> int:
        padding = _PADDING.match(self._text, offset)
        return padding.end() if padding else offset

    def _get_prose(self, candidates: list[_Candidate]) -> str:
        return self._remove_spans([(candidate.start, candidate.end) for candidate in candidates])

    def _remove_spans(self, spans: list[tuple[int, int]]) -> str:
        """Return the text without `spans` and the hidden spans."""
        segments, offset = [], 0
        for start, end in sorted(spans + self._hidden_spans):
            segments.append(self._text[offset:start])
            offset = max(offset, end)
        return "".join(segments) + self._text[offset:]


def _resembles_json_call(text: str, start: int, end: int) -> bool:
    return bool(_CALL_KEY.match(text, start) and _ARGUMENT_KEY.search(text, start, end))
