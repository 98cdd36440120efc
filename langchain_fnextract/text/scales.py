"""Words that multiply the number before them, in the languages whose month names are parsed."""

import re

_SCALE_WORDS = {
    2: "hundred",
    3: "thousand tausend tsd mille mil mila duizend tys tysiąc tysiące tysięcy тыс тысяча тысячи тысяч",
    5: "lakh lakhs",
    6: "million millions millionen millón millones milione milioni milhão milhões miljoen milion miliony "
    "milionów miliona mio mn mln млн миллион миллиона миллионов",
    7: "crore crores",
    9: "billion billions bn bln milliard milliards milliarde milliarden miliardo miliardi bilhão bilhões "
    "miljard miliard miliardy miliardów miliarda mrd mld mds млрд миллиард миллиарда миллиардов",
    12: "trillion trillions tn billionen billón billones trilhão trilhões biljoen bilion biliony bilionów "
    "трлн триллион триллиона триллионов",
}
SCALE_EXPONENTS = {word: exponent for exponent, words in _SCALE_WORDS.items() for word in words.split()}
# The lookahead rejects most words by their first letter, which is much faster than the alternation.
SCALE_WORD = "(?i:(?=[{}])(?:{}))(?![^\\W\\d])".format(
    "".join(sorted({word[0] for word in SCALE_EXPONENTS})), "|".join(SCALE_EXPONENTS)
)
CURRENCY_SCALE = "(?:[kKM]|Md)(?=[€$£]|EUR|CHF)"  # 12 M€

_SCALE = re.compile(rf"[\s-]?({SCALE_WORD}|{CURRENCY_SCALE})(?:\s({SCALE_WORD}))?")
_EXPONENTS = SCALE_EXPONENTS | {"k": 3, "m": 6, "md": 9}


def parse_scale(text: str, start: int) -> tuple[int, int] | None:
    """Return the exponent and end of the scale words at `start`, such as " million" or " mil millones"."""
    match = _SCALE.match(text, start)
    if not match:
        return None
    exponent, next_exponent = (_EXPONENTS.get(word.lower(), 0) for word in match.groups(""))
    return (exponent + next_exponent, match.end()) if next_exponent > exponent else (exponent, match.end(1))
