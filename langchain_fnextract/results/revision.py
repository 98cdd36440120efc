"""Derives a result from another whose data was corrected or mutated, and runs the user's checks."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..alignment import Evidence
from ..documents import Document
from ..errors import InputTypeError, SchemaError, truncate_repr
from ..prompts.texts import format_issues
from ..records.fields import FieldIndex
from ..records.grounding import build_tree
from ..records.tree import iter_leaves, to_hashable
from ..schema import Path, Schema, format_pointer
from .base import BaseExtraction
from .pointers import MISSING, iter_prefixes, resolve_pointer, split_pointer
from .redaction import ResultT
from .typed_serialization import serialize_typed_data

Check = Callable[[Any], Mapping[str, str] | None]


def run_checks(checks: Sequence[Check], data: Any) -> list[tuple[str, str]]:
    """Return the pointers and reasons from `checks`. A failing check is a warning, so no result is lost."""
    entries: list[tuple[str, str]] = []
    for check in checks:
        name = getattr(check, "__name__", type(check).__name__)
        try:
            reasons = check(data) or {}
        except Exception as error:
            entries.append(("", f"The check {name} raised {truncate_repr(error, 200)}."))
            continue
        if isinstance(reasons, Mapping) and all(map(_is_pointer, reasons)):
            entries += [(pointer, str(reason)) for pointer, reason in reasons.items()]
        else:
            expected = "{'/json/pointer': 'reason'}"
            entries.append(("", f"The check {name} must return {expected}, got {truncate_repr(reasons)}."))
    return entries


def _is_pointer(pointer: Any) -> bool:
    return isinstance(pointer, str) and pointer[:1] in ("", "/")


def join_reasons(entries: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the distinct reasons for each pointer as one text."""
    reasons: dict[str, list[str]] = {}
    for pointer, reason in dict.fromkeys(entries):
        reasons.setdefault(pointer, []).append(reason)
    return {pointer: " ".join(texts) for pointer, texts in reasons.items()}


@dataclass(frozen=True)
class Reviser:
    """What a result needs to validate and align changed data. It is no part of the result's value."""

    schema: Schema = field(compare=False)
    pages: list[tuple[int, int | None]] = field(default_factory=list, compare=False)
    checks: Sequence[Check] = field(default=(), compare=False)
    check_warnings: Sequence[tuple[str, str]] = field(default=(), compare=False)
    sources: list[tuple[int, str | None]] = field(default_factory=list, compare=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as None, since validators and checks are often not picklable."""
        return type(None), ()

    def apply_mutations(self, result: ResultT) -> ResultT:
        """Return `result`, or a copy that is consistent with `result.data` if that was mutated."""
        dumped = self._dump_data(result.data)
        if dumped == result.dumped:
            return result
        return self._derive_result(result, result.data, dumped, [])

    def apply_corrections(self, result: ResultT, corrections: Mapping[str, Any]) -> ResultT:
        """Return a validated copy of `result` with the values of `corrections`."""
        if not isinstance(corrections, Mapping) or not all(map(_is_pointer, corrections)):
            raise InputTypeError(
                f"corrections must map JSON pointers to values, got {truncate_repr(corrections)}."
            )
        value, pointers = deepcopy(result.dumped), []
        for pointer, correction in corrections.items():
            value, target = _set_value(value, pointer, correction)
            pointers.append(target)
        data, issues = self.schema.check(self.schema.mend(self.schema.dump_value(value)))
        if issues:
            issues = [replace(issue, path=issue.path[bool(self.schema.wrapper) :]) for issue in issues]
            raise SchemaError(
                f"The corrected data is not a valid {self.schema.name}. {format_issues(issues)}."
            )
        self._raise_if_not_idempotent(result.dumped)
        warnings = dict(result.warnings)
        for pointer, reason in self.check_warnings:
            warnings[pointer] = warnings.get(pointer, "").replace(reason, "", 1).strip()
        changes = {
            "warnings": {pointer: reason for pointer, reason in warnings.items() if reason},
            "problems": [problem for problem in result.problems if problem.kind != "invalid"],
        }
        revised = self._derive_result(
            result.model_copy(update=changes), data, self._dump_data(data), pointers
        )
        check_warnings = run_checks(self.checks, data)
        revised.warnings = join_reasons([*revised.warnings.items(), *check_warnings])
        revised.evidence = self._align_corrections(revised) | revised.evidence
        revised.reviser = replace(self, check_warnings=check_warnings)
        return revised

    def _dump_data(self, data: Any) -> Any:
        dumped = self.schema.dump_value(data)
        return dumped[self.schema.wrapper] if self.schema.wrapper else dumped

    def _raise_if_not_idempotent(self, dumped: Any) -> None:
        data, issues = self.schema.check(self.schema.dump_value(dumped))
        if not issues and self._dump_data(data) != dumped:
            raise SchemaError(
                f"A validator of {self.schema.name} changes values that it already validated, so a "
                "correction would change other values too. Make it idempotent, or assign to result.data."
            )

    def _derive_result(self, result: ResultT, data: Any, dumped: Any, corrected: list[str]) -> ResultT:
        """Return `result` with `data`. What it says about an unchanged value moves with that value."""
        pairs = list(_iter_matching_paths(result.dumped, dumped, (), ()))
        kept_paths = {new_path for _, new_path in pairs}
        moves = {format_pointer(old_path): format_pointer(new_path) for old_path, new_path in pairs}
        explicit = set(corrected)
        changed = [format_pointer(path) for path, _ in iter_leaves(dumped) if path not in kept_paths]
        changed = [pointer for pointer in changed if explicit.isdisjoint(iter_prefixes(pointer))]

        def move_review_pointer(pointer: str) -> str | None:
            if not explicit.isdisjoint(iter_prefixes(pointer)):
                return None
            return pointer if resolve_pointer(result.dumped, pointer) is MISSING else moves.get(pointer)

        problems = []
        for problem in result.problems:
            pointer = None if problem.pointer is None else move_review_pointer(problem.pointer)
            if pointer is not None or problem.is_failure:
                problems.append(problem.model_copy(update={"pointer": pointer}))
        warnings = {move_review_pointer(pointer): reason for pointer, reason in result.warnings.items()}
        warnings.pop(None, None)
        earlier = [moves[pointer] for pointer in result.corrected if pointer in moves]
        changes = {
            "data": data,
            "dumped": dumped,
            "serialized": serialize_typed_data(self.schema, data, dumped)[0],
            "evidence": {moves[key]: item for key, item in result.evidence.items() if key in moves},
            "unsupported": [key for key in map(move_review_pointer, result.unsupported) if key is not None],
            "warnings": warnings,
            "problems": problems,
            "corrected": list(dict.fromkeys([*earlier, *corrected, *changed])),
        }
        return result.model_copy(update=changes)

    def _align_corrections(self, result: BaseExtraction) -> dict[str, Evidence]:
        """Return the evidence for the corrected values that are in the text."""
        document, corrected = (
            Document(result.text, pages=self.pages, sources=self.sources),
            set(result.corrected),
        )
        wrapper = self.schema.wrapper
        tree = build_tree(
            {wrapper: result.dumped} if wrapper else result.dumped, FieldIndex(self.schema), result.text
        )
        evidence = {}
        for path, leaf in iter_leaves(tree[wrapper] if wrapper else tree):
            if leaf.span and not corrected.isdisjoint(iter_prefixes(pointer := format_pointer(path))):
                start, end, exact = leaf.span
                quote, page = result.text[start:end], document.page_at(start)
                evidence[pointer] = Evidence(
                    start=start,
                    end=end,
                    text=quote,
                    page=page,
                    exact=exact,
                    source=document.find_source(start),
                )
        return evidence


def _set_value(root: Any, pointer: str, value: Any) -> tuple[Any, str]:
    """Return `root` with `value` at `pointer`, and that pointer. A final `-` appends to a list."""
    if not pointer:
        return value, pointer
    parent_pointer, key = pointer.rpartition("/")[0], split_pointer(pointer)[-1]
    parent = resolve_pointer(root, parent_pointer)
    if isinstance(parent, list) and key == "-":
        parent.append(value)
        return root, f"{parent_pointer}/{len(parent) - 1}"
    if isinstance(parent, dict):
        parent[key] = value
    elif resolve_pointer(root, pointer) is not MISSING:
        parent[int(key)] = value
    else:
        raise SchemaError(f"The data has no value at {pointer!r}. Use a pointer into result.json_data.")
    return root, pointer


def _iter_matching_paths(old: Any, new: Any, old_path: Path, new_path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the old and new path of each container and each unchanged value."""
    if isinstance(old, dict) and isinstance(new, dict):
        steps: list[tuple[Any, Any]] = [(key, key) for key in old if key in new]
    elif isinstance(old, list) and isinstance(new, list):
        steps = _match_items(old, new)
    elif old == new:
        steps = []
    else:
        return
    yield old_path, new_path
    for old_step, new_step in steps:
        yield from _iter_matching_paths(
            old[old_step], new[new_step], (*old_path, old_step), (*new_path, new_step)
        )


def _match_items(old: list[Any], new: list[Any]) -> list[tuple[int, int]]:
    """Pair the equal items, and then the others in order unless some of them were removed."""
    pairs = {index: index for index, item in enumerate(old[: len(new)]) if item == new[index]}
    unused: defaultdict[Any, deque[int]] = defaultdict(deque)
    for index, item in enumerate(new):
        if index not in pairs:
            unused[to_hashable(item)].append(index)
    for index, item in enumerate(old):
        if index not in pairs and (indexes := unused.get(to_hashable(item))):
            pairs[index] = indexes.popleft()
    old_indexes = [index for index in range(len(old)) if index not in pairs]
    new_indexes = sorted(index for indexes in unused.values() for index in indexes)
    if len(old_indexes) <= len(new_indexes):
        pairs.update(zip(old_indexes, new_indexes, strict=False))
    return list(pairs.items())
