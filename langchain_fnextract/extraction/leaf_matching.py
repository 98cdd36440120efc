"""Matches a validated value's scalars to the leaves that the model sent, which validators may have changed.

A validator may also sort or filter a list, or swap two fields, so equal paths are not enough.
"""

from collections import Counter, defaultdict, deque
from typing import Any

from ..records.tree import Leaf, index_leaves, to_hashable, to_json_value
from ..schema import Path

_MAX_SHARING_ITEM_COUNT = 8  # A value that more items have identifies none of them.


def match_leaves(tree: Any, dumped: Any) -> Any:
    """Return a tree with the structure of `dumped`, and the leaf that each scalar came from where one did."""
    return tree if _has_values(dumped, tree) else _rearrange_tree(tree, dumped)


def _has_values(dumped: Any, tree: Any) -> bool:
    """Return whether `dumped` has the value of each leaf of `tree` at its path."""
    if isinstance(tree, dict) and isinstance(dumped, dict):
        for key, child in tree.items():
            item = dumped.get(key)
            if not (child.value == item if type(child) is Leaf else _has_values(item, child)):
                return False
        return True
    if isinstance(tree, list) and isinstance(dumped, list):
        return len(tree) <= len(dumped) and all(map(_has_values, dumped, tree))
    return tree.value == dumped if type(tree) is Leaf else not tree


def _rearrange_tree(tree: Any, dumped: Any) -> Any:
    if isinstance(tree, dict) and isinstance(dumped, dict):
        source_keys = _match_fields(tree, dumped)
        return {key: _rearrange_tree(tree[source], dumped[key]) for key, source in source_keys.items()}
    if isinstance(tree, list) and isinstance(dumped, list):
        sources = {index: tree[source] for index, source in _match_items(tree, dumped).items()}
        return [_rearrange_tree(sources.get(index), item) for index, item in enumerate(dumped)]
    return tree


def _match_fields(node: dict[str, Any], dumped: dict[str, Any]) -> dict[str, str]:
    """Return each key's source key: itself, or a changed field that had its value, as after a swap."""
    changed = {
        key: child.value
        for key, child in node.items()
        if type(child) is Leaf and child.value != dumped.get(key)
    }
    keys_by_value = {value: key for key, value in changed.items()}
    pairs = {key: key for key in dumped if key in node}
    for key in changed.keys() & dumped.keys():
        if not isinstance(dumped[key], dict | list):
            pairs[key] = keys_by_value.get(dumped[key], key)
    return pairs


def _match_items(items: list[Any], dumped: list[Any]) -> dict[int, int]:
    """Return each index's source index: an equal item, a similar one, or else the one at its position."""
    sources = dict(enumerate(map(to_json_value, items)))
    pairs = {index: index for index, item in enumerate(dumped) if index in sources and sources[index] == item}
    for match in (_match_equal_items, _match_similar_items):
        used = set(pairs.values())
        sources = {index: item for index, item in sources.items() if index not in used}
        pairs |= match(sources, {index: item for index, item in enumerate(dumped) if index not in pairs})
    if len(items) == len(dumped):
        unused = sorted(set(range(len(items))) - set(pairs.values()))
        pairs |= zip([index for index in range(len(dumped)) if index not in pairs], unused, strict=True)
    return pairs


def _match_equal_items(sources: dict[int, Any], targets: dict[int, Any]) -> dict[int, int]:
    indexes: dict[Any, deque[int]] = defaultdict(deque)
    for index, item in sources.items():
        indexes[to_hashable(item)].append(index)
    return {
        index: queue.popleft() for index, item in targets.items() if (queue := indexes[to_hashable(item)])
    }


def _match_similar_items(sources: dict[int, Any], targets: dict[int, Any]) -> dict[int, int]:
    """Pair the items that share the most values, ignoring case and punctuation."""
    indexes: dict[tuple[Path, str], list[int]] = defaultdict(list)
    for index, item in sources.items():
        for feature in _list_features(item):
            indexes[feature].append(index)
    scores: Counter[tuple[int, int]] = Counter()
    for index, item in targets.items():
        for feature in _list_features(item):
            if len(indexes[feature]) <= _MAX_SHARING_ITEM_COUNT:
                scores.update((index, source_index) for source_index in indexes[feature])
    pairs: dict[int, int] = {}
    used = set()
    for index, source_index in sorted(scores, key=lambda pair: (-scores[pair], abs(pair[0] - pair[1]))):
        if index not in pairs and source_index not in used:
            pairs[index] = source_index
            used.add(source_index)
    return pairs


def _list_features(item: Any) -> list[tuple[Path, str]]:
    return [
        (path, "".join(filter(str.isalnum, value.casefold())) if isinstance(value, str) else str(value))
        for path, value in index_leaves(item).items()
    ]
