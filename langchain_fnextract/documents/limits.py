"""Size limits for input files. A file that exceeds one is refused before the work starts."""

from ..errors import DocumentError

MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_PAGES = 10_000
MAX_CELLS = 20_000_000
MAX_ATTACHMENT_DEPTH = 10

BASE_UNPACKED_BYTES = 20_000_000
UNPACKED_BYTES_PER_BYTE = 200
BASE_TABLE_CHARACTERS = 5_000_000
TABLE_CHARACTERS_PER_BYTE = 10


def check_limit(name: str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise DocumentError(
            f"{name} has {amount:,} {unit}, and the limit is {limit:,}. Split it into smaller files."
        )


class ExpansionBudget:
    """Keeps the work for a file, with its attachments, in proportion to its size.

    Compression, spanning cells, shared strings and ragged rows can each expand a few bytes greatly.
    """

    def __init__(self, name: str, byte_count: int) -> None:
        self._name = name
        self._max_unpacked_bytes = BASE_UNPACKED_BYTES + UNPACKED_BYTES_PER_BYTE * byte_count
        self._max_characters = BASE_TABLE_CHARACTERS + TABLE_CHARACTERS_PER_BYTE * byte_count
        self._unpacked_bytes = 0
        self._characters = 0

    def add_unpacked_bytes(self, byte_count: int) -> None:
        """Count an archive's contents, which also raise the allowance for its tables."""
        self._unpacked_bytes += byte_count
        if self._unpacked_bytes > self._max_unpacked_bytes:
            raise DocumentError(
                f"{self._name} unpacks to {self._unpacked_bytes:,} bytes, and the limit for a file of its "
                f"size is {self._max_unpacked_bytes:,}. Save it as CSV, HTML or PDF."
            )
        self._max_characters += TABLE_CHARACTERS_PER_BYTE * byte_count

    def add_cells(self, cell_count: int, text: str = "") -> None:
        """Count `cell_count` table cells that each hold `text`, before they are built."""
        self._characters += cell_count * (len(text) + len(" | "))
        if self._characters > self._max_characters:
            raise DocumentError(
                f"{self._name} has tables whose empty and repeated cells expand past "
                f"{self._max_characters:,} characters, the limit for a file of its size. "
                "Remove stray or spanning cells, or split the tables."
            )
