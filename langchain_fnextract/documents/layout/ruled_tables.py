"""Detect tables whose cells are drawn with rulings."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from ..tables import Rows, are_labels, count_filled_cells, has_number, is_number
from .boxes import (
    Line,
    Phrase,
    Ruling,
    TableBox,
    group_into_lines,
    has_wide_gap,
    join_wrapped_lines,
    join_wrapped_rows,
)

_TOLERANCE = 2.5  # rulings that are this many points apart still meet

CellIndex = tuple[int, int]  # row and column


def merge_rulings(rulings: list[Ruling]) -> list[Ruling]:
    """Join collinear segments that touch, and return the rulings in order of `position`."""
    groups: list[list[Ruling]] = []
    for ruling in sorted(rulings):
        if not groups or ruling.position - groups[-1][0].position > _TOLERANCE:
            groups.append([])
        groups[-1].append(ruling)
    merged_rulings = chain.from_iterable(map(_merge_collinear_segments, groups))
    return [ruling for ruling in merged_rulings if ruling.end - ruling.start > 2 * _TOLERANCE]


def _merge_collinear_segments(segments: list[Ruling]) -> list[Ruling]:
    """Join the `segments` that touch. Every result has the position of the first segment."""
    position = segments[0].position
    rulings: list[Ruling] = []
    for _, start, end in sorted(segments, key=lambda segment: segment.start):
        if rulings and start <= rulings[-1].end + _TOLERANCE:
            rulings[-1] = Ruling(position, rulings[-1].start, max(end, rulings[-1].end))
        else:
            rulings.append(Ruling(position, start, end))
    return rulings


def extract_ruled_tables(
    phrases: list[Phrase], horizontal: Sequence[Ruling], vertical: Sequence[Ruling]
) -> tuple[list[TableBox], list[Phrase]]:
    """Return the ruled tables, and the phrases outside them."""
    tables = []
    grids = [grid for grid in _iter_grids(horizontal, vertical) if len(grid.xs) > 2 and len(grid.ys) > 1]
    for grid in sorted(grids, key=lambda grid: grid.ys[-1] - grid.ys[0]):
        table_phrases: list[Phrase] = []
        other_phrases: list[Phrase] = []
        for phrase in phrases:
            (table_phrases if phrase in grid else other_phrases).append(phrase)
        if table := grid.build_table(table_phrases):
            tables.append(table)
            phrases = other_phrases
    return tables, phrases


def _iter_grids(horizontal: Sequence[Ruling], vertical: Sequence[Ruling]) -> Iterator["_Grid"]:
    """Yield each connected component of intersecting rulings. A graph node is (is_vertical, ruling)."""
    ys = [ruling.position for ruling in horizontal]
    neighbors: dict[tuple[bool, Ruling], list[tuple[bool, Ruling]]] = defaultdict(list)
    for ruling in vertical:
        first_index = bisect_left(ys, ruling.start - _TOLERANCE)
        for crossing_ruling in horizontal[first_index : bisect_right(ys, ruling.end + _TOLERANCE)]:
            if crossing_ruling.start - _TOLERANCE <= ruling.position <= crossing_ruling.end + _TOLERANCE:
                neighbors[True, ruling].append((False, crossing_ruling))
                neighbors[False, crossing_ruling].append((True, ruling))
    while neighbors:
        component: dict[bool, list[Ruling]] = {False: [], True: []}
        stack = [next(iter(neighbors))]
        while stack:
            node = stack.pop()
            if node in neighbors:
                is_vertical, ruling = node
                component[is_vertical].append(ruling)
                stack += neighbors.pop(node)
        yield _Grid(horizontal=component[False], vertical=component[True])


def _find_cell_edges(rulings: list[Ruling], perpendicular: list[Ruling]) -> list[float]:
    """Return the positions of `rulings`, and the outer edges where those are not drawn."""
    edges = sorted({ruling.position for ruling in rulings})
    start, end = min(ruling.start for ruling in perpendicular), max(ruling.end for ruling in perpendicular)
    if start < edges[0] - 2 * _TOLERANCE:
        edges.insert(0, start)
    if end > edges[-1] + 2 * _TOLERANCE:
        edges.append(end)
    return edges


class _Grid:
    """Intersecting rulings. `xs` and `ys` are the edges of their columns and rows."""

    def __init__(self, horizontal: list[Ruling], vertical: list[Ruling]) -> None:
        self.xs, self.ys = _find_cell_edges(vertical, horizontal), _find_cell_edges(horizontal, vertical)
        self._rulings_by_y: dict[float, list[Ruling]] = defaultdict(list)
        self._rulings_by_x: dict[float, list[Ruling]] = defaultdict(list)
        for ruling in horizontal:
            self._rulings_by_y[ruling.position].append(ruling)
        for ruling in vertical:
            self._rulings_by_x[ruling.position].append(ruling)

    def __contains__(self, phrase: Phrase) -> bool:
        return self.ys[0] < phrase.center_y < self.ys[-1] and self.xs[0] < _get_anchor_x(phrase) < self.xs[-1]

    def build_table(self, phrases: list[Phrase]) -> TableBox | None:
        """Return the table, or None if the rulings are only a frame and don't separate the cells."""
        bands = self._group_by_cell(phrases)
        cells = {
            (row, column): group_into_lines(band[column]) for row, band in bands.items() for column in band
        }
        columns = sorted({column for _, column in cells})
        if _is_frame(list(chain.from_iterable(cells.values())), len(bands), len(columns)):
            return None
        texts = self._render_cells(cells)
        self._repeat_group_headings(texts, min(bands), columns)
        rows = []
        for row in sorted(bands):
            stacked_rows = _split_stacked_rows(bands[row], columns, is_whole_body=len(bands) <= 3)
            rows += stacked_rows or [[texts.get((row, column), "") for column in columns]]
        intervals = [(self.xs[column], self.xs[column + 1]) for column in columns]
        column_phrases: dict[int, list[Phrase]] = {column: [] for column in columns}
        for row, column in sorted(cells):
            column_phrases[column] += chain.from_iterable(cells[row, column])
        return TableBox(
            self.xs[0], self.ys[0], self.xs[-1], self.ys[-1], intervals, rows, list(column_phrases.values())
        )

    def _group_by_cell(self, phrases: list[Phrase]) -> dict[int, dict[int, list[Phrase]]]:
        """Return `phrases` by row index and column index."""
        bands: dict[int, dict[int, list[Phrase]]] = defaultdict(lambda: defaultdict(list))
        for phrase in phrases:
            row, column = self._find_cell(phrase)
            bands[row][column].append(phrase)
        return bands

    def _repeat_group_headings(self, texts: dict[CellIndex, str], row: int, columns: list[int]) -> None:
        """Repeat each cell of `row` above the headings that it spans, unless it is the table's title."""
        headings = [texts.get((row + 1, column), "") for column in columns]
        spans_all = all((row, column) not in texts for column in columns[1:])
        if spans_all or not are_labels(headings):
            return
        y = (self.ys[row] + self.ys[row + 1]) / 2
        for (left, column), heading in zip(pairwise(columns), headings[1:], strict=True):
            edges = self.xs[left + 1 : column + 1]
            if (
                heading
                and (row, left) in texts
                and not any(_is_covered(y, self._rulings_by_x[x]) for x in edges)
            ):
                texts.setdefault((row, column), texts[row, left])

    def _find_cell(self, phrase: Phrase) -> CellIndex:
        """Return the cell that contains `phrase`. One that spans columns has the first one's index."""
        row = bisect_right(self.ys, phrase.center_y) - 1
        column = bisect_right(self.xs, _get_anchor_x(phrase)) - 1
        y = (self.ys[row] + self.ys[row + 1]) / 2
        while column and not _is_covered(y, self._rulings_by_x[self.xs[column]]):
            column -= 1
        return row, column

    def _render_cells(self, cells: dict[CellIndex, list[Line]]) -> dict[CellIndex, str]:
        """Return each cell's text. One that spans rows is repeated, so that every row is complete."""
        texts: dict[CellIndex, str] = {}
        for cell in cells:
            if cell in texts:
                continue
            row_span = self._find_row_span(*cell)
            cell_texts = {index: _render_cell(cells[index]) for index in row_span if index in cells}
            if len(cell_texts) == 1 or (
                len(cell_texts) == 2 < len(row_span) and not has_number(cell_texts.values())
            ):
                cell_texts = dict.fromkeys(row_span, join_wrapped_lines(cell_texts.values()))
            texts.update(cell_texts)
        return texts

    def _find_row_span(self, row: int, column: int) -> list[CellIndex]:
        """Return the cells in `column` that no ruling separates from the one in `row`."""
        x = (self.xs[column] + self.xs[column + 1]) / 2
        start, end = row, row + 1
        while start > 0 and not _is_covered(x, self._rulings_by_y[self.ys[start]]):
            start -= 1
        while end + 1 < len(self.ys) and not _is_covered(x, self._rulings_by_y[self.ys[end]]):
            end += 1
        return [(index, column) for index in range(start, end)]


def _is_covered(coordinate: float, rulings: list[Ruling]) -> bool:
    return any(ruling.start <= coordinate <= ruling.end for ruling in rulings)


def _is_frame(cell_lines: list[Line], row_count: int, column_count: int) -> bool:
    """Return whether a grid has one column, columns inside its cells, or a single row of long passages."""
    has_inner_columns = sum(map(has_wide_gap, cell_lines)) > len(cell_lines) / 6
    return column_count < 2 or has_inner_columns or (row_count == 1 and len(cell_lines) > 8 * column_count)


def _get_anchor_x(phrase: Phrase) -> float:
    """Return an x near the start of `phrase`. Text that overflows its cell belongs where it starts."""
    return phrase.left + min(phrase.width, phrase.height) / 2


def _render_cell(lines: list[Line]) -> str:
    return join_wrapped_lines(" ".join(phrase.text for phrase in line) for line in lines)


def _split_stacked_rows(band: dict[int, list[Phrase]], columns: list[int], *, is_whole_body: bool) -> Rows:
    """Return the rows between two rulings, as in statements and invoices, or none if there is one."""
    if all(len(phrases) == 1 for phrases in band.values()):
        return []
    lines = _split_band_into_lines(band, columns)
    if not _are_separate_records(lines, len(band), is_whole_body=is_whole_body):
        return []
    rows = [lines[0]]
    for line in lines[1:]:
        if has_number(line) or (line[0] and count_filled_cells(line) > len(band) / 2):
            rows.append(line)
        else:
            rows[-1] = join_wrapped_rows(rows[-1], line)
    return rows


def _split_band_into_lines(band: dict[int, list[Phrase]], columns: list[int]) -> Rows:
    column_by_left = {phrase.left: column for column, phrases in band.items() for phrase in phrases}
    lines = []
    for line in group_into_lines(list(chain.from_iterable(band.values()))):
        cells = dict.fromkeys(columns, "")
        for phrase in line:
            column = column_by_left[phrase.left]
            cells[column] = join_wrapped_lines([cells[column], phrase.text])
        lines.append(list(cells.values()))
    return lines


def _are_separate_records(lines: Rows, cell_count: int, *, is_whole_body: bool) -> bool:
    """Return whether several lines fill most cells and have a number, or form a list in the whole body."""
    full_lines = [line for line in lines if count_filled_cells(line) >= max(2, 0.6 * cell_count)]
    numeric_count = sum(has_number(line) or is_number(line[-1].rpartition(" ")[2]) for line in full_lines)
    if not is_whole_body:
        return numeric_count >= 3
    lowercase_count = sum(line[0][:1].islower() for line in full_lines)
    return numeric_count >= 2 or (len(full_lines) >= 5 and lowercase_count < len(full_lines) / 4)
