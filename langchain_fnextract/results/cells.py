"""A result's data as cells to display on a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..schema import format_pointer


class Cell(NamedTuple):
    """`name` is dotted, as in `address.city`. `value` is a scalar or a list."""

    name: str
    pointer: str
    value: Any


@dataclass
class CellGroups:
    """The cells outside any list of records, and the name and records of each outermost such list."""

    root_cells: list[Cell] = field(default_factory=list)
    record_lists: list[tuple[str, list[list[Cell]]]] = field(default_factory=list)


def build_cell_groups(data: Any) -> CellGroups:
    """Split the JSON `data` into root cells and lists of records."""
    groups = CellGroups()
    for cell in _iter_cells(data, ""):
        if _is_record_list(cell):
            pointers = [f"{cell.pointer}/{index}" for index in range(len(cell.value))]
            records = [list(cells) for cells in map(_iter_cells, cell.value, pointers)]
            groups.record_lists.append((cell.name if cell.pointer else "", _drop_null_objects(records)))
        elif cell.pointer or cell.value is not None:
            groups.root_cells.append(cell)
    return groups


def _is_record_list(cell: Cell) -> bool:
    if not isinstance(cell.value, list):
        return False
    return not cell.pointer or not cell.value or any(isinstance(item, dict) for item in cell.value)


def _iter_cells(value: Any, pointer: str, name: str = "") -> Iterator[Cell]:
    if not isinstance(value, dict):
        yield Cell(name or "value", pointer, value)
        return
    for key, item in value.items():
        yield from _iter_cells(item, pointer + format_pointer((key,)), _join_names(name, key))


def _drop_null_objects(records: list[list[Cell]]) -> list[list[Cell]]:
    """Drop a null cell such as `address` if other records have `address.city`, so that it gets no column."""
    names = {cell.name for cells in records for cell in cells}
    object_names = {name[:index] for name in names for index, char in enumerate(name) if char == "."}
    return [
        [cell for cell in cells if cell.value is not None or cell.name not in object_names]
        for cells in records
    ]


def iter_leaves(value: Any, pointer: str, name: str = "") -> Iterator[Cell]:
    """Yield the scalars in a cell's `value`, each named by its keys within that value."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from iter_leaves(item, f"{pointer}/{index}", name)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from iter_leaves(item, pointer + format_pointer((key,)), _join_names(name, key))
    else:
        yield Cell(name, pointer, value)


def _join_names(parent_name: str, key: Any) -> str:
    return f"{parent_name}.{key}" if parent_name else str(key)
