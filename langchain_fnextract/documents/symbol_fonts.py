"""Convert the character codes of the Symbol and Wingdings fonts to Unicode."""

import re

_SYMBOL_LOW = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
)
_SYMBOL_HIGH = (
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪ ⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"
)
_CHARACTERS_BY_FONT = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 0x20)) | dict(enumerate(_SYMBOL_HIGH, 0xA0)),
    "wingdings": dict(
        zip(
            b" (*JKLlmnopqruvx\x9f\xa1\xa4\xa7\xa8\xab\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xfb\xfc\xfd\xfe",
            " ☎✉☺😐☹●○■☐☐☐☐◆❖☒•○◉▪☐★➢←→↑↓←→✗✓☒☑",
            strict=True,
        )
    ),
    "wingdings2": dict(zip(b" OPQRST\x97\x98\x99\xa3", " ✗✓☒☑☒☒•●○☐", strict=True)),
}
_FONT_NAME = re.compile(r"(?:[a-z]{6}\+)?(symbol|wingdings[23]?|webdings)(?:mt|-?regular)?")
_PRIVATE_USE_START = 0xF000  # Windows also addresses a symbol font's codes from here


def decode_symbols(text: str, font_name: str) -> str:
    """Return what `text` shows in the font `font_name`. An unknown pictogram becomes U+FFFD."""
    match = _FONT_NAME.fullmatch(font_name.lower().replace(" ", ""))
    if not match:
        return text
    characters = _CHARACTERS_BY_FONT.get(match[1], {})
    decoded_characters = []
    for character in text:
        code = ord(character)
        is_font_code = 0x20 < code <= 0xFF or 0x20 <= code - _PRIVATE_USE_START <= 0xFF
        decoded_characters.append(characters.get(code & 0xFF, "\ufffd") if is_font_code else character)
    return "".join(decoded_characters)
