"""Turn a request from the page into a decision, if it is valid and no other change conflicts with it."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from ..documents import Document
from ..results.anchors import list_scalars
from ..results.decisions import Decision, DocumentReview, identify_problem, set_value
from ..results.pointers import MISSING, iter_prefixes, resolve_pointer, split_pointer
from ..results.serialized import MASK
from .validation import EditValidator, InvalidEditError

# A mention that is further than this many characters from its record is no evidence for a typed value.
_MAX_MENTION_DISTANCE = 500


class ConflictError(Exception):
    """The page made its request from an outdated view of the document."""


@dataclass
class EditRequest:
    """`revision` and `previous` are the document's revision and the target's decision as the page saw them.

    `texts` and `spans` hold what was typed and selected, by a pointer relative to the target.
    """

    name: str
    action: str
    revision: str
    pointer: str = ""
    previous: str | None = None
    texts: dict[str, str] = field(default_factory=dict)
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)
    position: int | None = None
    near: int | None = None
    problem: int | None = None
    id: str | None = None
    is_dry_run: bool = False


def _refuse_request(message: str) -> InvalidEditError:
    return InvalidEditError({"": message})


def _validate_pointer(data: Any, pointer: str) -> None:
    """Raise if `pointer` leads into a scalar or past the end of a list. An absent field may be set."""
    for prefix in filter(None, iter_prefixes(pointer)):
        parent = resolve_pointer(data, prefix.rpartition("/")[0])
        is_object = parent is None or parent is MISSING or isinstance(parent, dict)
        if not is_object and resolve_pointer(data, prefix) is MISSING:
            raise _refuse_request(f"The data has no value at {prefix!r}.")


class DecisionBuilder:
    """Builds the decisions about one document. `document` is None if its source can't be displayed."""

    def __init__(
        self, review: DocumentReview, document: Document | None, validator: EditValidator | None
    ) -> None:
        self._review, self._document, self._validator = review, document, validator

    def build_decision(self, request: EditRequest) -> Decision:
        if request.action in ("reapply", "discard"):
            return self._resolve_stale(request)
        if request.action == "dismiss":
            return self._dismiss_problem(request.problem)
        if request.action == "check":
            return self._toggle_check(request)
        change = self._review.find_change(request.pointer)
        current = change[1] if change else self._review.applied.get(request.pointer, {})
        if current.get("id") != request.previous:
            raise ConflictError("This value was changed in another tab.")
        if request.action == "revert" and current:
            return {"action": "revert", "replaces": [current["id"]]}
        if change and change[1]["action"] == "delete":
            raise _refuse_request("This record is deleted. Restore it first.")
        if request.action == "accept":
            return self._accept_value(request.pointer, change)
        if request.action in ("edit", "add", "delete"):
            return self._change_data(request, change)
        raise _refuse_request(f"There is nothing to {request.action} at {request.pointer!r}.")

    def _accept_value(self, pointer: str, change: tuple[str, Decision] | None) -> Decision:
        if change is None:
            return self._describe_target("accept", pointer)
        if pointer not in self._review.open_warnings or change[1]["action"] != "edit":
            raise _refuse_request(f"There is nothing to accept at {pointer!r}.")
        # A corrected computed field is queued again after a later change, and keeps its corrected value.
        return self._describe_target(
            "edit", pointer, value=change[1]["value"], evidence=change[1]["evidence"]
        )

    def _describe_target(self, action: str, pointer: str, **details: Any) -> Decision:
        """Return a decision with what identifies its target after a rerun, and the decisions it replaces."""
        review = self._review
        decision = {
            "action": action,
            "pointer": pointer,
            "original": review.get_original(pointer),
            **details,
            "anchors": review.locator.create_anchors(pointer),
            "data_sha256": review.locator.data_digest,
        }
        if action == "add":
            decision["original"] = review.locator.count_similar_items(pointer, details["value"])
            return {"sequence": review.last_sequence + 1} | decision
        if action == "accept":
            decision["reason"] = review.reasons.get(pointer)
        replaced = [review.applied[pointer]] if pointer in review.applied else []
        return decision | {"replaces": [item["id"] for item in replaced]}

    def _dismiss_problem(self, index: int | None) -> Decision:
        if index not in self._review.open_problems:
            raise ConflictError("This problem was resolved in another tab.")
        return {"action": "dismiss", "original": identify_problem(self._review.problems[index])}

    def _toggle_check(self, request: EditRequest) -> Decision:
        review = self._review
        if (review.check or {}).get("id") != request.previous:
            raise ConflictError("This document was marked in another tab.")
        if count := len(review.list_queue_items()):
            raise _refuse_request(f"This document still has {count:,} in the queue. Resolve them first.")
        if review.check:
            return {"action": "revert", "replaces": [review.check["id"]]}
        if self._document is None or review.data is None:
            raise _refuse_request("A document can be marked as checked only with its source and its data.")
        return {"action": "check", "data_sha256": review.locator.data_digest}

    def _resolve_stale(self, request: EditRequest) -> Decision:
        stale = next((item for item in self._review.stale if item.decision["id"] == request.id), None)
        if stale is None:
            raise ConflictError("This decision was resolved in another tab.")
        if request.action == "discard":
            return {"action": "revert", "replaces": [request.id]}
        if stale.pointer is None or stale.decision["action"] == "check":
            raise _refuse_request("This decision has no target now. Discard it.")
        details: dict[str, Any] = {
            key: stale.decision[key] for key in ("value", "position", "computed") if key in stale.decision
        }
        if "value" in details:
            details["evidence"] = self._find_evidence(details["value"], {}, self._get_offset(stale.pointer))
        decision = self._describe_target(stale.decision["action"], stale.pointer, **details)
        return decision | {"replaces": [*decision.get("replaces", ()), request.id]}

    def _change_data(self, request: EditRequest, change: tuple[str, Decision] | None) -> Decision:
        target = self._get_target(request)
        details = self._build_details(request, target)
        if change:
            return self._amend_change(*change, request.action, target, details)
        if request.action == "add":
            original_items = resolve_pointer(self._review.row["data"], request.pointer)
            length = len(original_items) if isinstance(original_items, list) else 0
            details["position"] = length if request.position is None else request.position
        return self._describe_target(request.action, request.pointer, **details)

    def _build_details(self, request: EditRequest, target: str) -> dict[str, Any]:
        """Return the decision's `value`, `evidence` and `computed`, where they apply."""
        data, validator = self._review.data, self._validator
        if validator is None:
            parent = resolve_pointer(data, target.rpartition("/")[0])
            if request.action == "delete" and isinstance(parent, list):
                return {}
            raise _refuse_request("An edit needs the job's schema. Start the review again with --schema.")
        details: dict[str, Any] = {}
        if request.action != "delete":
            conventions = (self._document or Document("")).conventions
            value = validator.parse_value(data, target, request.texts, conventions)
            offset = self._get_offset(target) if request.near is None else request.near
            details = {"value": value, "evidence": self._find_evidence(value, request.spans, offset)}
        elif validator.is_declared_field(data, target):
            details = {"value": None}
        if computed := validator.list_computed_fields(data, target):
            details["computed"] = computed
        return details

    def _get_target(self, request: EditRequest) -> str:
        """Return the pointer of the value that `request` sets or deletes."""
        data, pointer = self._review.data, request.pointer
        _validate_pointer(data, pointer)
        value = resolve_pointer(data, pointer)
        if request.action == "add":
            if not (value is None or value is MISSING or isinstance(value, list)):
                raise _refuse_request(f"The value at {pointer!r} is not a list.")
            return f"{pointer}/{len(value) if isinstance(value, list) else 0}"
        if request.action == "delete" and (not pointer or value is MISSING):
            raise _refuse_request(f"There is nothing to delete at {pointer!r}.")
        if request.action == "edit" and isinstance(value, dict | list):
            raise _refuse_request("Edit the values of this record or list one at a time.")
        return pointer

    def _amend_change(
        self, pointer: str, earlier: Decision, action: str, target: str, details: dict[str, Any]
    ) -> Decision:
        """Return the replacement for the `earlier` edit or addition at `pointer`, which contains `target`."""
        suffix = target.removeprefix(pointer)
        if action == "delete" and not suffix:
            if resolve_pointer(self._review.row["data"], pointer) is MISSING:
                return {"action": "revert", "replaces": [earlier["id"]]}
            return self._describe_target("delete", pointer, **details)
        value, parent_suffix = deepcopy(earlier["value"]), suffix.rpartition("/")[0]
        parent = resolve_pointer(value, parent_suffix)
        changed_suffix = parent_suffix if action == "delete" and isinstance(parent, list) else suffix
        evidence = {
            key: item for key, item in earlier["evidence"].items() if changed_suffix not in iter_prefixes(key)
        }
        if action == "add":
            items = parent if isinstance(parent, list) else []
            value = set_value(value, parent_suffix, [*items, details["value"]])
        elif "value" in details:
            value = set_value(value, suffix, details["value"])
        else:
            key = split_pointer(suffix)[-1]
            del parent[int(key) if isinstance(parent, list) else key]
        evidence |= {suffix + key: item for key, item in details.get("evidence", {}).items()}
        details |= {"value": value, "evidence": evidence}
        if earlier["action"] == "edit":
            return self._describe_target("edit", pointer, **details)
        details |= {
            "position": earlier["position"],
            "sequence": earlier["sequence"],
            "replaces": [earlier["id"]],
        }
        return self._describe_target("add", pointer.rpartition("/")[0], **details)

    def _get_offset(self, pointer: str) -> int | None:
        """Return the median offset of the values of the record that has the field `pointer`."""
        record_pointer = pointer.rpartition("/")[0]
        if not record_pointer:
            return None
        evidence = self._review.collect_evidence()
        pointers = list_scalars(resolve_pointer(self._review.data, record_pointer), record_pointer)
        starts = sorted(evidence[key]["start"] for key in pointers if key in evidence)
        return starts[len(starts) // 2] if starts else None

    def _find_evidence(
        self, value: Any, spans: dict[str, tuple[int, int]], offset: int | None
    ) -> dict[str, Any]:
        """Return the evidence for each scalar in `value`: its selection, or its mention nearest `offset`."""
        from ..alignment import find_mentions  # slow to import

        document, evidence = self._document, {}
        if document is None:
            return {}
        # The longest value comes first, since it is the likeliest to have only one mention.
        scalars = sorted(
            list_scalars(value).items(), key=lambda item: (item[0] not in spans, -len(str(item[1])))
        )
        for suffix, scalar in scalars:
            if scalar == MASK:  # its quote would reveal the secret
                continue
            if suffix in spans:
                start, end = spans[suffix]
            else:
                first = 0 if offset is None else max(offset - _MAX_MENTION_DISTANCE, 0)
                last = None if offset is None else offset + _MAX_MENTION_DISTANCE
                mentions = find_mentions(document.text[first:last], scalar)
                if not mentions:
                    continue
                mention = min(mentions, key=lambda span: abs(first + span.start - (offset or 0)))
                start, end = first + mention.start, first + mention.end
            quote = document.text[start:end]
            evidence[suffix] = {
                "start": start,
                "end": end,
                "text": quote,
                "page": document.page_at(start),
                "source": document.find_source(start),
                "exact": quote == str(scalar),
                "bounding_boxes": list(map(list, document.find_bounding_boxes(start, end))),
            }
            offset = start if offset is None else offset
        return evidence
