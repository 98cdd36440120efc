"""Model-written examples on other subjects, shown when the user gives none.

They show that an unrelated text gives no record, a record may lack a value, and values aren't translated.
"""

from collections.abc import Iterable

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from ...local.yes_no import YES_NO_INSTRUCTION


def build_turns(pairs: Iterable[tuple[str, str]]) -> list[BaseMessage]:
    """Return a user turn and an assistant turn for each `(question, answer)` pair."""
    return [turn for question, answer in pairs for turn in (HumanMessage(question), AIMessage(answer))]


def format_extraction(text: str, format_text: str | None) -> str:
    """Return the user turn for `text`. `format_text` comes first, so that it is cached with the prefix."""
    return f"Format: {format_text}\nText: {text.strip()}" if format_text else f"Text: {text.strip()}"


def format_relevance_question(text: str, format_text: str | None, field_names: list[str]) -> str:
    question = f"Does the text state any {' or '.join(field_names)}? {YES_NO_INSTRUCTION}"
    return f"{format_extraction(text, format_text)}\n\n{question}"


_SHIPS = '{"items": [{"ship": string, "port": string}, ...]}'
_HOTEL = '{"hotel": string, "nights": integer}'
_GUITAR = '{"guitar": string, "price": number, "buyer": string}'
_SALARY = '{"name": string, "salary": number}'
_EXAMPLES = [
    (
        format_extraction("La Gaviota viene de Cádiz. Nadie sabe de dónde es el Petrel.", _SHIPS),
        '{"items": [{"ship": "Gaviota", "port": "Cádiz"}, {"ship": "Petrel", "port": null}]}',
    ),
    (format_extraction("Otto drove his van to Bremen.", _SHIPS), '{"items": []}'),
    (format_extraction("我们住在松风酒店。", _HOTEL), '{"hotel": "松风酒店", "nights": null}'),
    (format_extraction("The Linden Theatre has 300 seats.", _HOTEL), '{"hotel": null, "nights": null}'),
    (format_relevance_question("I sold my old Fender.", _GUITAR, ["guitar", "price", "buyer"]), "Yes"),
    (format_relevance_question("The Nile is 6,650 km long.", _SALARY, ["name", "salary"]), "No"),
]

DEMONSTRATIONS = build_turns(_EXAMPLES)
