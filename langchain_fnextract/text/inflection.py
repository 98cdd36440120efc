"""The case forms of names in Russian, Ukrainian, Greek, Polish and German."""

import re
from functools import cached_property
from itertools import islice, product

# The endings that can replace each nominative ending. The longest nominative ending applies.
_CYRILLIC_ENDINGS = {
    "а": "ы и і е у ой ою ей",
    "я": "и і ї е ю ей ею",
    "ая": "ой ую ей",
    "ь": "и і ью я ю ем ём е",
    "й": "я ю ем е и",
    "ий": "ого ому им ом его ему ем ия ию ием ии",
    "ый": "ого ому ым ом",
    "ой": "ого ому ым им ом",
    "о": "а у ом е",
    "ы": "ах ам ами",
    "": "а у ом ем ым е і ові",
}
_GREEK_ENDINGS = {"ος": "ου ο", "ός": "ού ό", "ης": "η", "ας": "α", "α": "ας", "η": "ης", "ο": "ου"}
_POLISH_ENDINGS = {
    "a": "y i ie ę ą",
    "ka": "ki ce kę ką kiej",
    "ga": "gi dze gę gą",
    "ra": "ry rze rę rą",
    "i": "iego iemu im",
    "o": "a u em ie",
    "ów": "owa owie owem owowi",
    "ń": "nia niu niem",
    "ek": "ka ku kiem kowi",
    "": "a u em iem owi ie ia iu ze",
}
_GERMAN_ENDINGS = {"": "s"}  # also the Dutch and Scandinavian genitive

_WORD = re.compile(r"([^\W\d_]+)")
_ENGLISH_WORD = re.compile(r"\b(?:[Tt]he|and|of|is|are|with|to|at|for|from|said|has|Mrs?|Ms)\b")
_GERMAN_WORD = re.compile(r"\b(?:[Dd](?:er|ie|as)|und|ist|mit|von|eine?|het|een|och|og)\b")
_POLISH_WORD = re.compile(r"[ąęłżź]|(?<!\S)[wzWZ] [^\W\d]")
_NOUN_AFTER = re.compile(r" [A-ZÄÖÜ][^\W\d_]")
# A first name that ends in s, or a word before a company's or street's suffix, is no genitive.
_NOMINATIVE = re.compile(
    r"(?:Andrea|Elia|Han|Jen|Jona|Lar|Luca|Luka|Matt?hia|Nicola|Nikola|Nil|Thoma|Tobia|Johanne)s\b"
    r"|\w+ (?:Inc|Ltd|LLC|Corp|Co|Company|Group|GmbH|AG|Street|St|Road|Avenue|Ave)\b"
)
_SAMPLE_LENGTH = 5000  # characters from which the language is inferred
_MIN_WORD_LENGTH = 3
_MAX_NAME_LENGTH = 80
_MAX_FORM_COUNT = 64


class InflectionIndex:
    """Finds the case forms of names that one text may contain."""

    def __init__(self, text: str) -> None:
        self._text = text

    def list_forms(self, name: str) -> list[str]:
        """Return the inflected forms of a capitalized `name` whose words all occur in the text."""
        if len(name) > _MAX_NAME_LENGTH or not name[0].isupper() or name.isupper():
            return []
        endings = self._select_endings(name)
        if not endings:
            return []
        parts = _WORD.split(name)  # The odd indexes have the words.
        options = [[part] for part in parts]
        for index in range(1, len(parts), 2):
            forms = [parts[index], *_inflect_word(parts[index], endings)]
            options[index] = [form for form in forms if form.lower() in self._words]
        return [form for form in map("".join, islice(product(*options), _MAX_FORM_COUNT)) if form != name]

    def is_case_form(self, name: str, start: int, end: int) -> bool:
        """Return whether the range, a form of `name`, is a case form and not another name, like Williams."""
        if self._select_endings(name) is not _GERMAN_ENDINGS:
            return True
        if _NOMINATIVE.match(self._text, max(start, self._text.rfind(" ", start, end) + 1)):
            return False
        if self._has_german_words:
            return self._text[end : end + 1].isspace()
        return bool(_NOUN_AFTER.match(self._text, end))

    def _select_endings(self, name: str) -> dict[str, str]:
        if "Ѐ" <= name[0] <= "ӿ":
            return _CYRILLIC_ENDINGS
        return _GREEK_ENDINGS if "Ά" <= name[0] <= "Ω" else self._latin_endings

    @cached_property
    def _latin_endings(self) -> dict[str, str]:
        english_count, german_count, polish_count = (
            len(pattern.findall(self._text, 0, _SAMPLE_LENGTH))
            for pattern in (_ENGLISH_WORD, _GERMAN_WORD, _POLISH_WORD)
        )
        if polish_count > max(english_count - 1, german_count):
            return _POLISH_ENDINGS
        return _GERMAN_ENDINGS if german_count >= english_count else {}

    @cached_property
    def _has_german_words(self) -> bool:
        return bool(_GERMAN_WORD.search(self._text, 0, _SAMPLE_LENGTH))

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(" ".join(set(self._text.split())).lower()))


def _inflect_word(word: str, endings: dict[str, str]) -> list[str]:
    for length in (2, 1, 0):
        stem, ending = word[: len(word) - length], word[len(word) - length :]
        if ending in endings and len(stem) >= 2 and len(word) >= _MIN_WORD_LENGTH:
            return [stem + replacement for replacement in endings[ending].split()]
    return []
