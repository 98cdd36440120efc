"""Find the offsets of a page's words in the text that was rendered from them."""

from array import array
from collections import deque
from collections.abc import Iterable, Iterator

from .boxes import Phrase, TableBox


def add_words(values: "array[float]", phrases: Iterable[Phrase], text: str, offset: int) -> None:
    """Append the offsets and rectangle of each word to `values`. `text` starts at `offset` of the page."""
    cursor = 0
    for phrase in phrases:
        for word, left, top, right, bottom in phrase.words:
            if (start := text.find(word, cursor)) >= 0:
                cursor = start + len(word)
                values.fromlist([offset + start, offset + cursor, left, top, right, bottom])


def add_table_words(values: "array[float]", table: TableBox, markdown: str, offset: int) -> None:
    """Append the words of `table`, which is rendered as `markdown`, perhaps with more empty columns."""
    rows = _iter_cell_phrases(table)
    for line in markdown.split("\n"):
        if line.startswith("| "):
            filled_cells = iter(next(rows))
            cell_offset = offset + len("| ")
            for cell in line[2:-2].split(" | "):
                if cell:
                    add_words(values, next(filled_cells, ()), cell, cell_offset)
                cell_offset += len(cell) + len(" | ")
        offset += len(line) + 1


def _iter_cell_phrases(table: TableBox) -> Iterator[list[list[Phrase]]]:
    """Yield the phrases of each row's non-empty cells. A repeated cell has those of its original."""
    queues = [deque(phrases) for phrases in table.column_phrases]
    originals: dict[str, list[Phrase]] = {}
    for row in table.rows:
        cells = []
        for cell, queue in zip(row, queues, strict=True):
            if cell:
                originals[cell] = _pop_phrases(queue, cell) or originals.get(cell, [])
                cells.append(originals[cell])
        yield cells


def _pop_phrases(queue: deque[Phrase], cell: str) -> list[Phrase]:
    """Remove and return the phrases at the front of `queue` that make up `cell`."""
    phrases = []
    while queue and cell and cell.startswith(queue[0].text):
        cell = cell[len(queue[0].text) :].lstrip()
        phrases.append(queue.popleft())
    if cell:
        queue.extendleft(reversed(phrases))
        return []
    return phrases
