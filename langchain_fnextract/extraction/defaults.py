"""Finds the booleans and labels that are only defaults. Other defaults are unsupported values."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..records.fields import FieldIndex
from ..records.paths import to_field_path
from ..records.tree import ObjectNode, index_leaves
from ..schema import Path, get_node

DEFAULT_REASON = "The value is only the field's default. The model gave none."
_MIN_SPARSE_COUNT = 3


def iter_defaulted_paths(tree: ObjectNode, dumped: Any, fields: FieldIndex) -> Iterator[Path]:
    """Yield the paths that validation filled in. `dumped` is the JSON value of `tree` after validation.

    A model that states a field only where it differs from the default, in a list, means the default.
    """
    if not fields.has_choice_default:
        return
    leaves = index_leaves(tree)
    values_by_field: defaultdict[Path, list[Any]] = defaultdict(list)
    paths_by_field: defaultdict[Path, list[Path]] = defaultdict(list)
    for path, value in index_leaves(dumped).items():
        if path in leaves:
            values_by_field[to_field_path(path)].append(value)
        elif type(value) is bool or fields.get_traits(path, dumped).is_label:
            node = get_node(fields.root, path, dumped)
            if "const" not in node and node.get("default") == value:
                paths_by_field[to_field_path(path)].append(path)
    for field_path, paths in paths_by_field.items():
        values = values_by_field[field_path]
        default = get_node(fields.root, paths[0], dumped)["default"]
        if len(paths) < _MIN_SPARSE_COUNT or not values or default in values:
            yield from paths
