"""Apply a reviewer's decisions to one row of a job's output, and list what remains to be reviewed."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from .anchors import ItemLocator, compute_data_digest
from .pointers import MISSING, iter_prefixes, join_pointer, resolve_pointer, split_pointer
from .serialized import format_text

Row = dict[str, Any]
Decision = dict[str, Any]
"""One line of the decisions file, which docs/review.md describes."""

UNSUPPORTED_REASON = "The value was not found in the text."
COMPUTED_REASON = "This value was computed before a correction, and may be out of date."
# A list's warning ends in this if the list has several omissions, each of which is a problem too.
_FURTHER_OMISSIONS = re.compile(r"So do \d+ more passages\.")


class StaleDecision(NamedTuple):
    """A decision that is not applied. `pointer` is its likeliest target now, if it has one."""

    decision: Decision
    pointer: str | None
    cause: str


def get_warnings(row: Mapping[str, Any]) -> dict[str, str]:
    """Return the warnings of `row`. Those of a version 1 output are derived from its other fields."""
    if "warnings" in row:
        return dict(row["warnings"])
    warnings = dict.fromkeys(row.get("unsupported", ()), UNSUPPORTED_REASON)
    if conflicts := [item["message"] for item in row.get("problems", ()) if item["kind"] == "conflict"]:
        warnings[""] = " ".join(conflicts)
    return warnings


def identify_problem(problem: dict[str, Any]) -> list[Any]:
    return [problem["kind"], problem["message"], problem.get("start"), problem.get("end")]


def set_value(root: Any, pointer: str, value: Any) -> Any:
    """Return `root` with `value` at `pointer`. A parent that is null or absent becomes an object."""
    if not pointer:
        return value
    parent_pointer, key = pointer.rpartition("/")[0], split_pointer(pointer)[-1]
    parent = resolve_pointer(root, parent_pointer)
    if parent is None or parent is MISSING:
        return set_value(root, parent_pointer, {key: value})
    parent[int(key) if isinstance(parent, list) else key] = value
    return root


class DocumentReview:
    """One output row with its `decisions`. `digest` is that of the document's source as it is now.

    In `data`, a deleted item keeps its index and an added one comes last, so that a decision moves no
    pointer. `build_row` puts the items in their final order.
    """

    def __init__(self, row: Row, decisions: Iterable[Decision] = (), digest: str | None = None) -> None:
        self.row, self.data, self.digest = row, row["data"], digest
        self.problems: list[dict[str, Any]] = row.get("problems", [])
        self.evidence: dict[str, Any] = row.get("evidence", {})
        self.locator = ItemLocator(self.data, self.evidence)
        self.applied: dict[str, Decision] = {}
        """The `accept`, `edit`, `add` and `delete` decisions, by the pointer of their target."""
        self.stale: list[StaleDecision] = []
        self.check: Decision | None = None
        self.computed_warnings: dict[str, str] = {}
        self._dismissed_problems: list[list[Any]] = []
        self._targets: dict[tuple[str, int], tuple[Decision, str]] = {}
        self.last_sequence = 0
        """The highest `sequence` of any addition."""
        for decision in decisions:
            self._add_decision(decision)
        # An addition keeps its `sequence` when it is amended, so that it keeps its pointer and its order.
        for key in sorted(self._targets, key=itemgetter(1)):
            self._apply_decision(*self._targets[key])
        self._queue_computed_fields()

    def find_change(self, pointer: str) -> tuple[str, Decision] | None:
        """Return the outermost edit, addition or deletion at or above `pointer`, with its own pointer."""
        if self.applied:
            for prefix in reversed(list(iter_prefixes(pointer))):
                if (decision := self.applied.get(prefix)) and decision["action"] != "accept":
                    return prefix, decision
        return None

    def get_original(self, pointer: str) -> Any:
        """Return the model's value at `pointer` as a decision stores it: a container as its digest."""
        value = resolve_pointer(self.row["data"], pointer)
        if isinstance(value, dict | list):
            return {"sha256": compute_data_digest(value)}
        return None if value is MISSING else value

    @cached_property
    def reasons(self) -> dict[str, str]:
        """Each warning, without the messages of the problems that are reviewed separately."""
        reasons = get_warnings(self.row)
        for problem in filter(self._is_separate_problem, self.problems):
            if (pointer := problem.get("pointer") or "") in reasons:
                reason = reasons[pointer].replace(problem["message"], "")
                reasons[pointer] = _FURTHER_OMISSIONS.sub("", reason).strip()
        return {pointer: reason for pointer, reason in reasons.items() if reason} | self.computed_warnings

    @cached_property
    def open_warnings(self) -> dict[str, str]:
        return {pointer: reason for pointer, reason in self.reasons.items() if self._is_open_warning(pointer)}

    @property
    def open_unsupported(self) -> list[str]:
        return [pointer for pointer in self.row.get("unsupported", ()) if pointer in self.open_warnings]

    @cached_property
    def open_problems(self) -> dict[int, dict[str, Any]]:
        """The problems that no decision resolves, by index."""
        return {index: item for index, item in enumerate(self.problems) if self._is_open_problem(item)}

    def list_queue_items(self) -> list[dict[str, Any]]:
        """Return the stale decisions, the problems and the warnings that are still to be reviewed."""
        items: list[dict[str, Any]] = [
            {"kind": "stale", "id": stale.decision["id"], "pointer": stale.pointer}
            | {"message": _describe_stale(stale), "canApply": _can_apply_again(stale)}
            for stale in self.stale
        ]
        for index, problem in self.open_problems.items():
            if self._is_separate_problem(problem):
                items.append({"kind": problem["kind"], "problem": index, "message": problem["message"]})
        for pointer, reason in self.open_warnings.items():
            value = resolve_pointer(self.data, pointer)
            item = {"kind": "warning", "pointer": pointer, "message": reason}
            if value is not MISSING and value is not None and not isinstance(value, dict | list):
                item["text"] = format_text(value)
            items.append(item)
        return items

    @property
    def is_checked(self) -> bool:
        return self.check is not None and not self.list_queue_items()

    def collect_evidence(self) -> dict[str, Any]:
        """Return the evidence for `data`: the model's for unchanged values, and the reviewer's for others."""
        if not self.applied:
            return self.evidence
        evidence = {pointer: item for pointer, item in self.evidence.items() if not self.find_change(pointer)}
        for pointer, decision in self.applied.items():
            evidence |= {pointer + suffix: item for suffix, item in decision.get("evidence", {}).items()}
        return evidence

    def build_data(self) -> tuple[Any, dict[str, str]]:
        """Return the corrected data, and the final pointer for each pointer into `data` that remains."""
        moves: dict[str, str] = {}

        def build_value(value: Any, old_pointer: str, new_pointer: str) -> Any:
            moves[old_pointer] = new_pointer
            if isinstance(value, list):
                indexes = enumerate(self._order_items(old_pointer, len(value)))
                return [
                    build_value(value[old], f"{old_pointer}/{old}", f"{new_pointer}/{new}")
                    for new, old in indexes
                ]
            if not isinstance(value, dict):
                return value
            members: dict[str, Any] = {}
            for key, item in value.items():
                old_child, new_child = join_pointer(old_pointer, key), join_pointer(new_pointer, key)
                decision = self.applied.get(old_child, {})
                if decision.get("action") != "delete":
                    members[key] = build_value(item, old_child, new_child)
                elif "value" in decision:  # a field of the schema becomes null
                    members[key] = build_value(None, old_child, new_child)
            return members

        return build_value(self.data, "", ""), moves

    def build_row(self) -> Row:
        """Return the row with the decisions applied. A stale decision is a warning."""
        data, moves = self.build_data()
        changes = [pointer for pointer, decision in self.applied.items() if "value" in decision]
        corrected = dict.fromkeys([*self.row.get("corrected", ()), *changes])
        warnings: dict[str, str] = {}
        for pointer, reason in self._list_remaining_reasons():
            target = self._move_pointer(pointer, moves) or ""
            warnings[target] = f"{warnings.get(target, '')} {reason}".lstrip()
        # A document that gave no data stays incomplete.
        problems = self.problems if data is None else self.open_problems.values()
        return self.row | {
            "data": data,
            "evidence": {moves[key]: item for key, item in self.collect_evidence().items() if key in moves},
            "unsupported": [self._move_pointer(pointer, moves) for pointer in self.open_unsupported],
            "warnings": warnings,
            "problems": [
                item | {"pointer": self._move_pointer(item.get("pointer"), moves)} for item in problems
            ],
            "corrected": [moves[pointer] for pointer in corrected if pointer in moves],
        }

    def _move_pointer(self, pointer: str | None, moves: dict[str, str]) -> str | None:
        """Return the final pointer, or None if its value is deleted. It may name a field that is absent."""
        if pointer is None:
            return None
        if resolve_pointer(self.data, pointer) is not MISSING:
            return moves.get(pointer)
        parent, _, step = pointer.rpartition("/")
        new_parent = self._move_pointer(parent, moves)
        return None if new_parent is None else f"{new_parent}/{step}"

    def _list_remaining_reasons(self) -> list[tuple[str, str]]:
        reasons = list(self.open_warnings.items())
        for problem in self.open_problems.values():
            if problem["kind"] in ("conflict", "omission") and self._is_separate_problem(problem):
                reasons.append((problem.get("pointer") or "", problem["message"]))
        return reasons + [(stale.pointer or "", _describe_stale(stale)) for stale in self.stale]

    def _order_items(self, list_pointer: str, length: int) -> list[int]:
        """Return the indexes of a list's remaining items, with each added one at its `position`."""
        positions = {}
        for index in range(length):
            decision = self.applied.get(f"{list_pointer}/{index}", {})
            if decision.get("action") != "delete":
                positions[index] = decision["position"] - 0.5 if "position" in decision else index
        return sorted(positions, key=positions.__getitem__)

    def _is_separate_problem(self, problem: dict[str, Any]) -> bool:
        """Return False for a conflict about one value, which is reviewed as that value's warning."""
        if problem["kind"] != "conflict" or not problem.get("pointer"):
            return True
        is_container = isinstance(resolve_pointer(self.row["data"], problem["pointer"]), dict | list)
        return is_container or problem["pointer"] not in self.row.get("warnings", ())

    def _is_open_warning(self, pointer: str) -> bool:
        change = self.find_change(pointer)
        if pointer in self.computed_warnings:  # it is later than any decision about the value itself
            return change is None or change[0] == pointer
        return change is None and self.applied.get(pointer, {}).get("reason") != self.reasons[pointer]

    def _is_open_problem(self, problem: dict[str, Any]) -> bool:
        if not self._is_separate_problem(problem):
            return problem["pointer"] in self.open_warnings
        if problem.get("pointer") and self.find_change(problem["pointer"]):
            return False
        return identify_problem(problem) not in self._dismissed_problems

    def _add_decision(self, decision: Decision) -> None:
        action, sequence = decision["action"], decision.get("sequence", 0)
        self.last_sequence = max(self.last_sequence, sequence)
        if action == "dismiss" and decision["original"] not in map(identify_problem, self.problems):
            return
        pointer, cause = self._locate_target(decision)
        if decision["sha256"] != self.digest:
            cause = "the source has changed"
        if cause or pointer is None:
            # A dismissed problem that is in the queue again needs no second entry.
            if action != "dismiss":
                self.stale.append(StaleDecision(decision, pointer, cause))
        elif action == "dismiss":
            self._dismissed_problems.append(decision["original"])
        elif action == "check":
            self.check = decision
        else:
            # An undo in another tab, or a rerun, can give two decisions the same target.
            if earlier := self._targets.pop((pointer, sequence), None):
                self.stale.append(StaleDecision(*earlier, "a later decision has the same target"))
            self._targets[pointer, sequence] = decision, pointer

    def _locate_target(self, decision: Decision) -> tuple[str | None, str]:
        """Return the present pointer of the decision's target, and the cause if that has changed."""
        pointer, action = decision.get("pointer", ""), decision["action"]
        if action == "dismiss" or decision["data_sha256"] == self.locator.data_digest:
            return pointer, ""
        if action == "check":
            return pointer, "the document's values have changed"
        pointer, is_certain = self.locator.resolve_anchors(pointer, decision["anchors"])
        if pointer is None:
            return None, "its record is no longer in the output"
        if action == "add":
            items = resolve_pointer(self.row["data"], pointer)
            if not (isinstance(items, list) or items is None or items is MISSING):
                return None, "its list is no longer in the output"
            if self.locator.count_similar_items(pointer, decision["value"]) > decision["original"]:
                return pointer, "the output now has a similar record"
        elif self.get_original(pointer) != decision["original"]:
            return pointer, "the value has changed"
        return pointer, "" if is_certain else "its record has changed"

    def _apply_decision(self, decision: Decision, pointer: str) -> None:
        if "value" in decision and self.data is self.row["data"]:
            self.data = deepcopy(self.data)
        value = deepcopy(decision.get("value"))
        if decision["action"] == "edit":
            self.data = set_value(self.data, pointer, value)
        elif decision["action"] == "add":
            items = resolve_pointer(self.data, pointer)
            items = [*items, value] if isinstance(items, list) else [value]
            self.data = set_value(self.data, pointer, items)
            pointer = f"{pointer}/{len(items) - 1}"
        self.applied[pointer] = decision

    def _queue_computed_fields(self) -> None:
        """Warn of each computed field whose record was changed after the last decision about that field."""
        pointers_by_id = {decision["id"]: pointer for pointer, decision in self.applied.items()}
        for decision, _ in self._targets.values():
            pointer = pointers_by_id.get(decision["id"], "")
            self.computed_warnings.pop(pointer, None)
            for depth, step in decision.get("computed", ()):
                computed_pointer = "/".join([*pointer.split("/")[: depth + 1], step])
                self.computed_warnings[computed_pointer] = COMPUTED_REASON


def _can_apply_again(stale: StaleDecision) -> bool:
    return stale.pointer is not None and stale.decision["action"] != "check"


def _describe_stale(stale: StaleDecision) -> str:
    return f"An earlier decision is not applied, because {stale.cause}: {describe_decision(stale.decision)}."


def describe_decision(decision: Decision) -> str:
    """Return a phrase such as `change price from 12 to 13`."""
    action, steps = decision["action"], split_pointer(decision.get("pointer", ""))
    if action == "check":
        return "mark the document as checked"
    if action == "dismiss":
        return "mark a problem as resolved"
    if action == "add":
        return f"add {format_text(decision['value'])}"
    if action in ("revert", "undo"):
        return f"{action} a decision"
    anchor = next(filter(None, reversed(decision["anchors"])), None)
    record = f"the record ({', '.join(map(format_text, anchor['values'].values()))})" if anchor else ""
    target = steps[-1] if steps else "the document"
    if steps and decision["anchors"][-1]:
        target = record
    elif record:
        target += f" of {record}"
    if action != "edit":
        return f"{action} {target}"
    return f"change {target} to {format_text(decision['value'])}"
