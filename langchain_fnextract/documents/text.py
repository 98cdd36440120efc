"""Read text, JSON and JSON Lines files in any supported encoding."""

import codecs
import io
import json
import os
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chardet

from ..errors import DocumentError, truncate_repr
from . import limits

StrPath = str | os.PathLike[str]

_SAMPLE_BYTES = 1_000_000
# In these, a byte below 128 need not be an ASCII character.
_NON_ASCII_ENCODINGS = ("utf-16", "utf-32", "iso2022", "iso-2022")
_UNDECODED = re.compile("[\udc80-\udcff]")
_DOUBLE_BYTE_ENCODING = re.compile(r"gb|big5|euc|shift|cp9(32|49|50)", re.IGNORECASE)
# Mail programs declare the standard charset, and write the characters of its Windows superset.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "big5": "cp950",
}
# A terminal's colour and cursor codes. `tput sgr0` adds a character set selection or shift.
_TERMINAL_CODE = re.compile(rb"(?:\x1b\(B)?\x1b\[[0-9;?]*[A-Za-z]\x0f?")
_MAX_TWO_BYTE_CHARACTER = "\u07ff"


@dataclass(frozen=True)
class _LineDecoder:
    """Decodes a file in which each line is either UTF-8 or in one legacy encoding."""

    legacy_encoding: str
    is_mostly_legacy: bool

    def decode_line(self, line: bytes, errors: str) -> str:
        text = line.decode("utf-8", "surrogateescape")
        if text.isascii():
            return text
        # In GBK or EUC-KR, many characters are also valid two-byte sequences of UTF-8.
        is_double_byte = self.is_mostly_legacy and _DOUBLE_BYTE_ENCODING.match(self.legacy_encoding)
        if _UNDECODED.search(text) or (is_double_byte and max(text) <= _MAX_TWO_BYTE_CHARACTER):
            return line.decode(self.legacy_encoding, errors)
        return text


def _build_line_decoder(data: bytes, encoding: str, name: str) -> _LineDecoder:
    """Return a decoder for `data`. Its UTF-8 lines may have biased `encoding`, so detect it without them."""
    lines = [line for line in data.splitlines() if not line.isascii()]
    legacy_lines = [line for line in lines if _UNDECODED.search(line.decode("utf-8", "surrogateescape"))]
    if 0 < len(legacy_lines) < len(lines):
        with suppress(DocumentError):  # a few stray bytes may look binary
            encoding = _detect_encoding(b"\n".join(legacy_lines), name, _SAMPLE_BYTES)
    return _LineDecoder(encoding, 2 * len(legacy_lines) > len(lines))


def read_bytes(path: StrPath, name: str | None = None) -> bytes:
    name = name or str(path)
    try:
        limits.check_limit(name, Path(path).stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        return Path(path).read_bytes()
    except OSError as error:
        raise _build_read_error(name, error) from error


def _build_read_error(path: StrPath, error: OSError) -> DocumentError:
    return DocumentError(f"Can't read {path}: {error.strerror}. Check the path.")


def _detect_encoding(data: bytes, name: str, max_bytes: int) -> str:
    detection = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=max_bytes or 1)
    if detection["encoding"] is None:
        raise DocumentError(f"{name} is a binary file, not text. Give a text file or a supported document.")
    # A file that begins as ASCII may continue as UTF-8.
    return "utf-8" if detection["encoding"] == "ascii" else detection["encoding"]


def decode_charset(data: bytes, charset: str) -> str:
    """Decode `data` by its declared `charset`, with the vendor characters that mail programs add to it."""
    codec = codecs.lookup(charset).name
    if codec == "iso2022_jp" and b"\x1b$B" in data:
        with suppress(UnicodeError):
            return data.decode(codec)
        # JIS X 0213 has NEC's circled digits and units at the same codes.
        return data.replace(b"\x1b$B", b"\x1b$(Q").decode("iso2022_jp_2004")
    return data.decode(_SUPERSETS.get(codec, codec))


def decode_text(data: bytes, name: str) -> str:
    """Return `data` as text, with no byte-order mark or terminal codes, and with `\\n` for every line end.

    A line that is valid UTF-8 is read as UTF-8, even if other lines are in a legacy encoding.
    """
    if b"\x1b[" in data and b"\0" not in data:
        data = _TERMINAL_CODE.sub(b"", data)
    encoding = _detect_encoding(data, name, len(data))
    if data.isascii() or encoding.lower().startswith(("utf-8", *_NON_ASCII_ENCODINGS)):
        text = data.decode(encoding, "replace")
    else:
        decoder = _build_line_decoder(data, encoding, name)
        text = "".join(decoder.decode_line(line, "replace") for line in data.splitlines(keepends=True))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: StrPath) -> str:
    return decode_text(read_bytes(path), str(path))


def _parse_json(text: str, name: str, line_number: int = 1, parse_float: Callable[[str], Any] = float) -> Any:
    try:
        return json.loads(text, strict=False, parse_float=parse_float)
    except json.JSONDecodeError as error:
        raise DocumentError(
            f"{name}, line {line_number + error.lineno - 1}, is not valid JSON: {error.msg} "
            f"at {truncate_repr(text[error.pos : error.pos + 30])}. Correct that line."
        ) from error
    except (RecursionError, ValueError) as error:
        raise DocumentError(f"{name}, line {line_number}, can't be read: {error}. Correct it.") from error


def read_json(path: StrPath) -> Any:
    return _parse_json(read_text(path), str(path))


def read_lines(path: StrPath) -> Generator[tuple[int, str], None, None]:
    """Yield the number and text of each non-blank line. The file is streamed, so it may be of any size.

    A line that is valid UTF-8 is read as UTF-8, even if other lines are in a legacy encoding.
    """
    try:
        with io.BufferedReader(io.FileIO(path), 2 * _SAMPLE_BYTES) as file:
            encoding, decoder = _detect_encoding(file.peek(), str(path), _SAMPLE_BYTES), None
            if not encoding.lower().startswith(_NON_ASCII_ENCODINGS):
                encoding, decoder = "utf-8-sig", _build_line_decoder(file.peek(), encoding, str(path))
            with io.TextIOWrapper(file, encoding, "surrogateescape") as lines:
                for number, line in enumerate(lines, 1):
                    # Otherwise a legacy line stays undecoded, and `parse_line` reports it.
                    if decoder and decoder.is_mostly_legacy:
                        line = decoder.decode_line(line.encode("utf-8", "surrogateescape"), "surrogateescape")
                    if line.strip():
                        yield number, line
    except OSError as error:
        raise _build_read_error(path, error) from error
    except UnicodeError as error:
        raise DocumentError(f"{path} is not valid {encoding} text. Save it as UTF-8.") from error


def parse_line(line: str, name: str, number: int, parse_float: Callable[[str], Any] = float) -> Any:
    """Parse line `number` of the JSON Lines file `name`, as `read_lines` yielded it."""
    if _UNDECODED.search(line):
        raise DocumentError(f"{name}, line {number}, is not in the file's encoding. Save the file as UTF-8.")
    if line.strip() == "[":
        raise DocumentError(
            f"{name} is a JSON array, not JSON Lines. Write one object a line, with no commas."
        )
    # Files that were concatenated keep each one's byte-order mark.
    return _parse_json(line.lstrip("\ufeff").rstrip(), name, number, parse_float)


def read_jsonl(path: StrPath) -> Iterator[tuple[int, Any]]:
    """Yield each row's line number and value. Blank lines are skipped."""
    for number, line in read_lines(path):
        yield number, parse_line(line, str(path), number)
