"""The warnings about parts of a file that gave no text."""

from collections.abc import Iterable
from enum import Enum

UNREAD_PAGE_IMAGES_PREFIX = "Images on page"
_MAX_LISTED_PAGES = 10


class Omission(Enum):
    """A kind of content that is missing from a document's text. The value is its warning."""

    IMAGE = "Images{pages} were not read. Check them for values."
    CHART = "Charts or diagrams{pages} were not read. Check them for values."
    OBJECT = "Embedded objects{pages}, such as equations or files, were not read. Check them for values."
    COMMENT = "Comments{pages} were not read. Check them for corrections."
    HIDDEN_TEXT = "Hidden text{pages} was left out. Make it visible to have it read."
    HIDDEN_CELLS = "Hidden rows, columns or sheets were left out. Unhide them to have them read."
    UNDECODABLE = "Some characters{pages} can't be decoded, and appear as \ufffd. Check the words with one."
    ILLEGIBLE = "OCR could not read some lines{pages}, which were left out. Check them for values."
    BLANK = "The loader gave no text{pages}. If the file is a scan, pass its Path to have it read by OCR."

    def format_warning(self, page_numbers: list[int] | None = None) -> str:
        if not page_numbers:
            return self.value.format(pages="")
        page_list_text = ", ".join(map(str, page_numbers[:_MAX_LISTED_PAGES]))
        if len(page_numbers) > _MAX_LISTED_PAGES:
            page_list_text += f" and {len(page_numbers) - _MAX_LISTED_PAGES} more"
        return self.value.format(
            pages=f" on {'page' if len(page_numbers) == 1 else 'pages'} {page_list_text}"
        )


def format_warnings(omissions: Iterable[Omission], text: str = "") -> list[str]:
    """Return one warning for each kind in `omissions`, and one if `text` has undecodable characters."""
    omission_set = {*omissions, Omission.UNDECODABLE} if "\ufffd" in text else set(omissions)
    return [omission.format_warning() for omission in Omission if omission in omission_set]


def format_page_warnings(omissions_by_page: list[set[Omission]]) -> list[str]:
    """Return one warning for each kind, which lists its pages."""
    warnings = []
    for omission in Omission:
        page_numbers = [number for number, page in enumerate(omissions_by_page, 1) if omission in page]
        if page_numbers:
            warnings.append(omission.format_warning(page_numbers))
    return warnings
