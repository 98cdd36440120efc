"""Turns the differences from a second model's extraction into conflicts and omissions."""

from collections.abc import Iterator
from typing import Any

from ..errors import truncate_repr
from ..records.tree import iter_leaves
from ..results import Extraction, Problem
from ..schema import format_pointer
from .comparison import ValuePair, compare_values


def iter_disagreements(dumped: Any, second: Extraction[Any]) -> Iterator[Problem]:
    """Yield a problem for each difference between `dumped` and the verifier's result `second`."""
    if not second.complete:
        kinds = ", ".join(sorted({problem.kind for problem in second.problems if problem.is_failure}))
        message = f"The verifier's extraction is incomplete ({kinds}), so some values are not verified."
        yield Problem(kind="conflict", message=message, start=0, end=len(second.text), pointer="")
    for pair in compare_values(dumped, second.dumped):
        if not pair.is_equal and (second.complete or pair.other_value is not None):
            yield _create_problem(pair, second)


def _create_problem(pair: ValuePair, second: Extraction[Any]) -> Problem:
    pointers = [format_pointer(path) for path, _ in iter_leaves(pair.other_value, pair.other_path)]
    evidence = [second.evidence[pointer] for pointer in pointers if pointer in second.evidence]
    start = min((item.start for item in evidence), default=0)
    end = max((item.end for item in evidence), default=len(second.text))
    is_omission = pair.is_unpaired_item and pair.value is None
    if is_omission:
        message = f"The verifier found another record, at characters {start} to {end}."
    elif pair.other_value is None:
        message = f"The verifier did not find this {'record' if pair.is_unpaired_item else 'value'}."
    else:
        message = f"The verifier gave {truncate_repr(pair.other_value)}."
    return Problem(
        kind="omission" if is_omission else "conflict",
        message=message,
        start=start,
        end=end,
        value=pair.other_value,
        pointer=format_pointer(pair.path),
    )
