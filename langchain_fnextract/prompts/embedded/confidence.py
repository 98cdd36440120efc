"""Estimate the model's confidence in each value of a JSON reply, from its tokens' log-probabilities."""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage

from ...schema import Path

_Token = dict[str, Any]

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{},:]|[^\s\[\]{},:]+')
_EMPTY_VALUE = re.compile(r"\]|null")
_CLOSING_DELIMITER = re.compile(r'\s*["\]},]')


class Confidence(NamedTuple):
    """The probability that a value is correct or, with `is_list_end`, that a list has no further item."""

    path: Path
    probability: float
    is_list_end: bool = False


def measure_confidence(reply: AIMessage) -> list[Confidence]:
    """Return an entry for each scalar and each list, or [] if the reply has no logprobs."""
    tokens: list[_Token] = reply.response_metadata.get("logprobs", {}).get("content", [])
    text = "".join(token["token"] for token in tokens)
    end_offsets = list(accumulate(len(token["token"]) for token in tokens))
    confidences = []
    for path, start, end, is_list_end in _scan_values(text):
        value_tokens = tokens[bisect_right(end_offsets, start) : bisect_left(end_offsets, end) + 1]
        if is_list_end:
            probability = 1 - max(_sum_next_item_probability(token) for token in value_tokens)
        elif text[start:end] == "[]":
            probability = 1 - _sum_first_item_probability(value_tokens[-1])
        else:
            probability = min(map(_sum_equivalent_probability, value_tokens))
        confidences.append(Confidence(path, probability, is_list_end))
    return confidences


def _scan_values(text: str) -> Iterator[tuple[Path, int, int, bool]]:
    """Yield the path and span of each scalar, each empty list, and the end of any other list."""
    path: list[Any] = []
    previous_token = ""
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        is_in_list = bool(path) and type(path[-1]) is int
        if token in ("{", "["):
            path.append(0 if token == "[" else "")
        elif token in ("}", "]"):
            del path[-1:]
            if token == "]":
                # The span starts one character early, since a comma may be part of the preceding token.
                yield tuple(path), match.start() - 1, match.end(), previous_token != "["
        elif token == "," and is_in_list:
            path[-1] += 1
        elif path and not is_in_list and previous_token in ("{", ","):
            path[-1] = json.loads(token)
        elif token not in (",", ":"):
            yield tuple(path), *match.span(), False
        previous_token = token


def _sum_equivalent_probability(token: _Token) -> float:
    """Return a token's probability, with that of the alternatives that would spell the same value."""
    probabilities = _list_probabilities(token, lambda text: _are_equivalent(token["token"], text))
    return math.fsum([math.exp(token["logprob"]), *probabilities])


def _are_equivalent(first: str, second: str) -> bool:
    """Return whether two tokens differ only in tokenization, escapes or closing punctuation."""
    if _CLOSING_DELIMITER.match(first) and _CLOSING_DELIMITER.match(second):
        return True
    if not first.isascii() and second.strip(' "').startswith("\\"):
        return True  # a \u escape
    first, second = first.strip(), second.strip()
    shorter, longer = sorted([first, second], key=len)
    is_longer_number = shorter[-1:].isdigit() and longer[len(shorter) :][:1].isdigit()
    return bool(shorter) and longer.startswith(shorter) and not is_longer_number


def _sum_next_item_probability(token: _Token) -> float:
    """Return the probability of the alternatives that put a comma where `token` closes a list."""
    before_bracket = token["token"].partition("]")[0]
    return math.fsum(_list_probabilities(token, lambda text: text.startswith(f"{before_bracket},")))


def _sum_first_item_probability(token: _Token) -> float:
    """Return the probability of the alternatives that start an item where `token` closes an empty list."""
    return math.fsum(_list_probabilities(token, lambda text: not _EMPTY_VALUE.search(text)))


def _list_probabilities(token: _Token, predicate: Callable[[str], bool]) -> list[float]:
    """Return the probability of each alternative to `token` whose text satisfies `predicate`."""
    return [
        math.exp(alternative["logprob"])
        for alternative in token["top_logprobs"]
        if alternative["logprob"] != token["logprob"] and predicate(alternative["token"])
    ]
