"""Removing masked and excluded values from the rest of a result: evidence, warnings, problems and text."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

import ahocorasick  # type: ignore[import-not-found]

from ..errors import ReplyError
from .base import BaseExtraction, Problem
from .pointers import MISSING, resolve_pointer, split_pointer
from .serialized import MASK, SerializedData

ResultT = TypeVar("ResultT", bound=BaseExtraction)

# A shorter value, such as 3, is masked only at its own span: elsewhere it is likely another value.
_MIN_SEARCHED_LENGTH = 4
_MAX_TRUNCATED_LENGTH = 300
_POINTER_STEP = re.compile(r"/([^/\s:;,.]+)")
# From the first quotation in a message to the end of the last, which an ellipsis may truncate.
_QUOTATIONS = re.compile(r"""(?<!\w)['"].*(?:['"](?!\w)|…)""", re.DOTALL)


def redact_result(result: ResultT) -> ResultT:
    """Return `result` with nothing that reveals a value which its serialized data masks or omits.

    Offsets stay valid, because a concealed span of the text becomes as many asterisks.
    """
    if result.reviser:  # The copy has none, so that a renderer looks for mutations only once.
        result = result.reviser.apply_mutations(result).model_copy(update={"reviser": None})
    data = result.serialized
    if data is None or not (
        data.concealed_values or data.moved_pointers or data.excluded_keys or data.masked_keys
    ):
        return result
    return _Redactor(result, data).build_result()


def mask_values(value: Any, concealed_values: list[Any]) -> Any:
    """Return the JSON `value` with `MASK` for each of `concealed_values`, also inside strings."""
    matcher = _ValueMatcher(concealed_values, 1)

    def mask_item(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: mask_item(child) for key, child in item.items()}
        if isinstance(item, list):
            return [mask_item(child) for child in item]
        if isinstance(item, str):
            return matcher.mask_matches(item)
        return MASK if matcher.mask_matches(str(item)) == MASK else item

    return mask_item(value)


class _Redactor(Generic[ResultT]):
    def __init__(self, result: ResultT, data: SerializedData) -> None:
        self._result, self._data = result, data
        self._concealed_keys = data.excluded_keys | data.masked_keys
        self._problem_values = [self._redact_problem_value(problem) for problem in result.problems]
        values = list(data.concealed_values.values())
        values += [
            result.evidence[pointer].text for pointer in data.concealed_values if pointer in result.evidence
        ]
        values += [value for _, concealed in self._problem_values for value in concealed]
        self._matcher = _ValueMatcher(values, _MIN_SEARCHED_LENGTH)

    def build_result(self) -> ResultT:
        result = self._result
        text = self._mask_text()
        evidence = {}
        for old_pointer, item in result.evidence.items():
            if (pointer := self._map_pointer(old_pointer)) is not None:
                quote = text[item.start : item.end]
                evidence[pointer] = item if quote == item.text else item.model_copy(update={"text": quote})
        unsupported = map(self._map_pointer, result.unsupported)
        changes = {
            "text": text,
            "evidence": evidence,
            "unsupported": [pointer for pointer in unsupported if pointer is not None],
            "corrected": [key for key in map(self._map_pointer, result.corrected) if key is not None],
            "warnings": self._redact_warnings(),
            "problems": list(map(self._redact_problem, result.problems, self._problem_values)),
            "dumped": None,
            "serialized": SerializedData(self._data.value, self._data.json_schema),
        }
        return result.model_copy(update=changes)

    def _map_pointer(self, pointer: str) -> str | None:
        """Return the pointer into the serialized data, or None if that omits the value."""
        pointer = self._data.moved_pointers.get(pointer, pointer)
        return None if resolve_pointer(self._data.value, pointer) is MISSING else pointer

    def _map_to_nearest_pointer(self, pointer: str) -> str | None:
        """Return the pointer of the value or of its nearest ancestor. Return None if it is excluded."""
        while (mapped := self._map_pointer(pointer)) is None:
            if split_pointer(pointer)[-1] in self._data.excluded_keys:
                return None
            pointer = pointer.rpartition("/")[0]
        return mapped

    def _mask_text(self) -> str:
        text, concealed_values = self._result.text, self._data.concealed_values
        spans = list(self._matcher.find_spans(text))
        visible_spans = []
        for pointer, evidence in self._result.evidence.items():
            if pointer in concealed_values:
                spans.append((evidence.start, evidence.end))
            elif evidence.text == str(resolve_pointer(self._data.value, pointer)):
                visible_spans.append((evidence.start, evidence.end))  # the data shows this text anyway
        if not spans:
            return text
        characters = list(text)
        for start, end in spans:
            characters[start:end] = re.sub(r"[^\n\f]", "*", text[start:end])
        for start, end in visible_spans:
            characters[start:end] = text[start:end]
        return "".join(characters)

    def _redact_warnings(self) -> dict[str, str]:
        conflicting_values: dict[str | None, list[Any]] = {}
        for problem, (_, concealed) in zip(self._result.problems, self._problem_values, strict=True):
            conflicting_values.setdefault(problem.pointer, []).extend(concealed)
        reasons: dict[str, list[str]] = {}
        for old_pointer, reason in self._result.warnings.items():
            if (pointer := self._map_to_nearest_pointer(old_pointer)) is not None:
                masked = self._mask_message(reason, old_pointer, conflicting_values.get(old_pointer, []))
                reasons.setdefault(pointer, []).append(masked)
        return {pointer: " ".join(dict.fromkeys(texts)) for pointer, texts in reasons.items()}

    def _redact_problem(self, problem: Problem, redacted: tuple[Any, list[Any]]) -> Problem:
        value, concealed = redacted
        message = problem.message
        if self._concealed_keys and isinstance(problem.error, ReplyError):
            message = _QUOTATIONS.sub(MASK, message)  # in an unparsed reply, any part may be a secret
        changes = {"value": value, "message": self._mask_message(message, problem.pointer, concealed)}
        if problem.pointer is not None:
            changes["pointer"] = self._map_to_nearest_pointer(problem.pointer)
        return problem.model_copy(update=changes)

    def _redact_problem_value(self, problem: Problem) -> tuple[Any, list[Any]]:
        """Return the redacted `problem.value`, and the values that were removed from it.

        The value may be invalid, so secrets are identified by key, not by serializing it.
        """
        keys = split_pointer(problem.pointer or "")
        if not problem.pointer and not isinstance(problem.value, dict):
            keys = _POINTER_STEP.findall(problem.message)
        concealed: list[Any] = []
        if problem.value is not None and not self._concealed_keys.isdisjoint(keys):
            return MASK, list(_iter_scalars(problem.value))
        return self._redact_fields(problem.value, concealed), concealed

    def _redact_fields(self, value: Any, concealed: list[Any]) -> Any:
        """Return `value` with secret fields masked or removed, and append their values to `concealed`."""
        if isinstance(value, list):
            return [self._redact_fields(item, concealed) for item in value]
        if not isinstance(value, dict):
            return value
        redacted = {}
        for key, item in value.items():
            if key not in self._concealed_keys or item is None:
                redacted[key] = self._redact_fields(item, concealed)
                continue
            concealed += _iter_scalars(item)
            if key not in self._data.excluded_keys:
                redacted[key] = MASK
        return redacted

    def _mask_message(self, message: str, pointer: str | None, concealed: list[Any]) -> str:
        """Mask the secrets in `message`. `concealed` and the value at `pointer` have no minimum length."""
        if pointer in self._data.concealed_values:
            concealed = [*concealed, self._data.concealed_values[pointer]]
        return _ValueMatcher(concealed, 1).mask_matches(self._matcher.mask_matches(message))


class _ValueMatcher:
    """Finds any of many values in a text, as whole words, in one pass."""

    def __init__(self, values: Iterable[Any], min_length: int) -> None:
        self._automaton = ahocorasick.Automaton()
        for value in values:
            if not isinstance(value, bool) and len(text := str(value)) >= min_length:
                for spelling in (text, repr(text)[1:-1]):  # messages quote values by `repr`
                    self._automaton.add_word(spelling, len(spelling))
        self._automaton.make_automaton()

    def find_spans(self, text: str) -> Iterator[tuple[int, int]]:
        if not len(self._automaton):
            return
        for last_index, length in self._automaton.iter(text):
            start, end = last_index + 1 - length, last_index + 1
            if _is_word_boundary(text, start) and _is_word_boundary(text, end):
                yield start, end

    def mask_matches(self, message: str) -> str:
        """Replace each value with `MASK`, including one that is truncated with an ellipsis."""
        parts, position = [], 0
        for start, end in sorted([*self.find_spans(message), *self._find_truncated_spans(message)]):
            if start >= position:
                parts += [message[position:start], MASK]
            position = max(position, end)
        return "".join([*parts, message[position:]])

    def _find_truncated_spans(self, message: str) -> Iterator[tuple[int, int]]:
        if not len(self._automaton):
            return
        for ellipsis in re.finditer("…", message):
            end = ellipsis.start()
            for start in range(max(end - _MAX_TRUNCATED_LENGTH, 0), end):
                if _is_word_boundary(message, start) and self._automaton.match(message[start:end]):
                    yield start, end
                    break


def _is_word_boundary(text: str, index: int) -> bool:
    """Return False only between ASCII letters or digits, since some scripts put no space between words."""
    if index in (0, len(text)):
        return True
    pair = text[index - 1 : index + 1]
    return not (pair.isascii() and pair.isalnum())


def _iter_scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_scalars(item)
    elif value is not None:
        yield value
