"""A row of the table in docs/benchmarks.md, and its confidence intervals."""

import random
from collections.abc import Callable
from typing import NamedTuple

HEADER = "| Work | Ours | Peer | Goal | Result |\n|---|---|---|---|---|"


class Row(NamedTuple):
    work: str
    ours: object
    peer: object = ""
    goal: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        result = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {self.work} | {self.ours} | {self.peer} | {self.goal} | {result} |"


def compute_interval(resample: Callable[[random.Random], float]) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the statistic that `resample` computes."""
    rng = random.Random(0)
    estimates = sorted(resample(rng) for _ in range(1000))
    return estimates[25], estimates[974]
