"""Asks the embedded model whether a rule excludes a row. It is too small to list line numbers."""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from ...local.yes_no import YES_NO_INSTRUCTION, YES_NO_OPTIONS
from ...models import Request

_QUESTION = (
    f"Data is extracted from rows by a rule. Does the rule say to leave out the row? {YES_NO_INSTRUCTION}"
)
# Model-written, and on other subjects. They show that a rule about formats excludes nothing.
_DEMONSTRATIONS = [
    ("Only ships from Cádiz.", "Petrel, Bremen", "Yes"),
    ("Write prices in cents.", "Fender, 12.50", "No"),
    ("Skip stays of under 3 nights.", "Linden Hotel, 5 nights", "No"),
    ("List the birds.", "Otter, 4", "Yes"),
]


def build_exclusion_request(rule: str, row_text: str) -> Request:
    """Return a yes-or-no request. The row comes last, so that the rest is cached for the next row."""
    messages: list[BaseMessage] = [SystemMessage(_QUESTION)]
    for example_rule, example_row, answer in _DEMONSTRATIONS:
        messages += [_format_question(example_rule, example_row), AIMessage(answer)]
    return Request([*messages, _format_question(rule, row_text)], options=YES_NO_OPTIONS)


def _format_question(rule: str, row_text: str) -> HumanMessage:
    return HumanMessage(f"Rule: {rule}\nRow: {row_text.strip()}")
