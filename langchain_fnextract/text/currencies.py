"""The parser for currency codes, symbols and names. An ambiguous one gives a match for each currency."""

import re
from collections.abc import Iterator

from . import Match

# A pattern for each ISO 4217 code's symbols and names. A bare "$" is in `_DOLLAR`.
_SPELLINGS = {
    "USD": r"U\.?S\.? ?\$|(?i:(?:u\.?s\.?|united states)[ -]dollars?)|美元|米ドル",
    "CAD": r"CA?\$|Can\$|(?i:canadian dollars?)",
    "AUD": r"AU?\$|(?i:australian dollars?)",
    "NZD": r"NZ\$|(?i:new zealand dollars?)",
    "HKD": r"HK\$|(?i:hong kong dollars?)|港[元币幣]",
    "SGD": r"SG?\$|(?i:singapore dollars?)",
    "TWD": r"NT\$|(?i:taiwan dollars?)",
    "MXN": r"MX\$|Mex\$|(?i:mexican pesos?|pesos mexicanos)",
    "BRL": r"R\$|(?i:reais)",
    "EUR": r"€|(?i:euros?|евро)|TEUR|欧元|ユーロ",
    "GBP": r"£|(?i:(?:pounds? )?sterling|british pounds?)",
    "CHF": r"S?Fr\.(?= ?\d)|(?i:swiss francs?|franken)",
    "JPY": r"[¥￥円]|(?i:yen)|日元",
    "CNY": r"[¥￥元]|RMB|(?i:yuan|renminbi)|人民币",
    "KRW": r"[₩￦]|(?<=[\d만억천])원|(?i:korean won)",
    "INR": r"₹|Rs|(?i:rupees?)",
    "PKR": r"Rs|(?i:rupees?)",
    "IDR": r"Rp|(?i:rupiah)",
    "MYR": r"RM|(?i:ringgit)",
    "THB": r"฿|(?i:baht)|บาท",
    "VND": r"₫|đồng",
    "PHP": r"₱",
    "RUB": r"₽|(?i:руб(?:л[а-я]{1,3})?|ro?ubles?)",
    "UAH": r"₴|грн",
    "PLN": r"zł(?:oty(?:ch)?)?",
    "CZK": r"Kč",
    "SEK": r"kr|kronor",
    "NOK": r"kr|kroner",
    "DKK": r"kr|kroner",
    "TRY": r"₺|TL",
    "ILS": r"₪|(?i:shekels?)",
    "NGN": r"₦|(?i:naira)",
    "ZAR": r"R(?=\d{1,3}[ ,.]\d)|rand",
}
CURRENCY_CODES = frozenset(_SPELLINGS)
_DOLLAR_CODES = ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN")
_DOLLAR = r"[$＄]|(?i:dollars?)"
_LETTER = "[A-Za-zÀ-ԯ]"
_PATTERNS = {code: re.compile(f"{code}|{spellings}") for code, spellings in _SPELLINGS.items()}
_ANY_SPELLING = "|".join(pattern.pattern for pattern in _PATTERNS.values())
# A spelling that starts or ends with a letter must not continue a word.
_WORD_BOUNDARY = f"(?!(?<={_LETTER}){_LETTER})"
_CURRENCY = re.compile(rf"{_WORD_BOUNDARY}(?=\S)(?:{_ANY_SPELLING}|(?P<dollar>{_DOLLAR})){_WORD_BOUNDARY}")
_CODE_AFTER_AMOUNT = re.compile(rf" ?[\d.,]* ?({'|'.join(_DOLLAR_CODES)})\b")
_DECLARATION_BEFORE = re.compile(r"(?i:\b(?:in|en)|currency:?) $")


def find_currencies(text: str) -> Iterator[Match[str]]:
    """Yield the ISO 4217 code of each currency in `text`.

    A bare "$" has the code after its amount, or else that of the last note such as "in CAD", or else USD.
    """
    dollar_code = "USD"
    for match in _CURRENCY.finditer(text):
        start, end = match.span()
        if match["dollar"]:
            suffix = _CODE_AFTER_AMOUNT.match(text, end)
            yield (suffix[1] if suffix else dollar_code), start, end
            continue
        for code, pattern in _PATTERNS.items():
            if (spelling := pattern.match(text, start)) and spelling.end() >= end:
                yield code, start, end
                if code in _DOLLAR_CODES and _DECLARATION_BEFORE.search(text, max(start - 10, 0), start):
                    dollar_code = code
