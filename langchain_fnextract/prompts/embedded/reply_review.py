"""Warnings for low-confidence values, and the relevance check of a text whose reply has them."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from ...local.yes_no import YES_NO_OPTIONS, get_yes_log_odds
from ...models import Request, Steps
from ...records.tree import get_subtree, iter_leaves
from ...schema import Path
from ..extraction import ExtractionReply
from .confidence import Confidence, measure_confidence
from .demonstrations import format_relevance_question
from .json_format import JsonFormat

# Below these probabilities, a value or the end of a list, and an absent value, gets a warning.
_MIN_VALUE_PROBABILITY, _MIN_ABSENCE_PROBABILITY = 0.8, 0.6
_MIN_CONFIDENT_VALUE_COUNT = 3
# Log-odds that the text is relevant. A reply that is withdrawn between the two is reported as a conflict.
_IRRELEVANT_LOG_ODDS, _RELEVANT_LOG_ODDS = -3.0, 0.0
_MAX_NAMES_IN_QUESTION = 16


class ReplyReviewer:
    """Reviews one reply. `raw_value` is its JSON, and `value` is that coerced and without placeholders."""

    def __init__(
        self, message: AIMessage, raw_value: Any, value: dict[str, Any], reply_format: JsonFormat
    ) -> None:
        self._raw_value, self._value, self._reply_format = raw_value, value, reply_format
        self._low_confidences = _find_low_confidences(message, raw_value, reply_format)
        self._value_paths = {path for path, _ in iter_leaves(raw_value)}
        self._confident_count = len(self._value_paths - {item.path for item in self._low_confidences})

    def flag_low_confidence(self) -> ExtractionReply:
        warnings = _build_warnings(self._low_confidences, self._raw_value, self._value)
        return ExtractionReply([self._value], warnings=warnings)

    def check_relevance(
        self, text: str, prefix: Sequence[BaseMessage], format_text: str | None
    ) -> Steps[ExtractionReply]:
        """Return the flagged value, or an empty one if the model judges `text` unrelated.

        With a `format_text`, `prefix` has the built-in demonstrations, which calibrate the answer.
        """
        min_log_odds = self._get_min_log_odds(is_calibrated=format_text is not None)
        field_names = _choose_field_names(self._reply_format, self._value_paths)
        if min_log_odds is None or not field_names:
            return self.flag_low_confidence()
        question = HumanMessage(format_relevance_question(text, format_text, field_names))
        log_odds = get_yes_log_odds((yield Request([*prefix, question], options=YES_NO_OPTIONS)))
        if log_odds >= min_log_odds:
            return self.flag_low_confidence()
        empty_reply = ExtractionReply([self._reply_format.remove_placeholders({})], is_final=True)
        is_certain = log_odds < _IRRELEVANT_LOG_ODDS and self._confident_count < _MIN_CONFIDENT_VALUE_COUNT
        if self._value_paths and not is_certain:
            empty_reply.withdrawn_value = self._value
        return empty_reply

    def _get_min_log_odds(self, is_calibrated: bool) -> float | None:
        """Return the relevance log-odds below which the reply is withdrawn, or None to skip the check."""
        if not self._value_paths:  # The check confirms an empty reply that has low confidence.
            return _RELEVANT_LOG_ODDS if self._low_confidences and is_calibrated else None
        has_low_confidence = self._confident_count < len(self._value_paths)
        has_few_values = self._confident_count < _MIN_CONFIDENT_VALUE_COUNT
        if is_calibrated and has_low_confidence:
            return _RELEVANT_LOG_ODDS
        if has_few_values and (is_calibrated or has_low_confidence):
            return _IRRELEVANT_LOG_ODDS
        return None


def _find_low_confidences(reply: AIMessage, raw_value: Any, reply_format: JsonFormat) -> list[Confidence]:
    confidences = []
    for confidence in measure_confidence(reply):
        path = reply_format.expand_path(confidence.path)
        if confidence.is_list_end and type(get_subtree(raw_value, path)) is not list:
            continue  # the end of a row
        is_absence = get_subtree(raw_value, path) in (None, [])
        if confidence.probability < (_MIN_ABSENCE_PROBABILITY if is_absence else _MIN_VALUE_PROBABILITY):
            confidences.append(confidence._replace(path=path))
    return confidences


def _choose_field_names(reply_format: JsonFormat, value_paths: set[Path]) -> list[str]:
    """Return the field names for the relevance question. If there are too many, filled ones come first."""
    names = reply_format.list_field_names()
    if len(names) > _MAX_NAMES_IN_QUESTION:
        filled_names = {segment for path in value_paths for segment in path}
        names.sort(key=lambda name: name not in filled_names)
    return names[:_MAX_NAMES_IN_QUESTION]


def _build_warnings(confidences: list[Confidence], raw_value: Any, value: Any) -> dict[Path, str]:
    """Return a reason for each path. Below a list that lost an empty record, the list's path is used."""
    reasons = {}
    for path, probability, is_list_end in confidences:
        if is_list_end:
            reason = "The model was unsure that this list is complete"
        elif get_subtree(raw_value, path) in (None, []):
            reason = "The model was unsure that the text lacks this value"
        else:
            reason = "The model was unsure of this value"
        for depth in range(len(path)):
            raw_items = get_subtree(raw_value, path[:depth])
            if type(raw_items) is list and len(raw_items) != len(get_subtree(value, path[:depth]) or ()):
                path, reason = path[:depth], "The model was unsure of a value in this list"
                break
        reasons[path] = f"{reason} (probability {probability:.2f})."
    return reasons
