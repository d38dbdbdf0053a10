"""pass^k and pass@k, with intervals that take the task as the unit of sampling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Counts = Sequence[tuple[int, int]]
"""For each task, how many trials passed and how many were scored."""


@dataclass(frozen=True)
class Estimate:
    """A mean over tasks with its 95% interval. All None if no task has enough scored trials."""

    value: float | None
    low: float | None
    high: float | None
    tasks: int
    """How many tasks it rests on."""
    up_to: float | None = None
    """If some trials are undecided, the mean had they all passed. `value` counts none of them as a pass."""

    def widened(self, hopeful: "Estimate") -> "Estimate":
        """With the range that undecided trials leave open, given the estimate in which they all pass."""
        if hopeful.value == self.value:
            return self
        return replace(self, high=hopeful.high, up_to=hopeful.value)


def pass_hat(
    counts: Counts, max_k: int, weights: Sequence[float] | None = None
) -> dict[int, Estimate]:
    """For each k, the chance that k trials of a task all pass."""
    return {k: interval(scores, shares) for k, scores, shares in _all_of(counts, max_k, weights)}


def pass_at(
    counts: Counts, max_k: int, weights: Sequence[float] | None = None
) -> dict[int, Estimate]:
    """For each k, the chance that at least one of k trials passes."""
    failures = [(scored - passed, scored) for passed, scored in counts]
    return {
        k: interval(1 - scores, shares) for k, scores, shares in _all_of(failures, max_k, weights)
    }


def _all_of(
    counts: Counts, max_k: int, weights: Sequence[float] | None
) -> Iterator[tuple[int, Floats, Floats]]:
    """C(c, k) / C(n, k) and the weight of each task with n >= k, as a running product."""
    hits, trials = np.array(counts, dtype=float).reshape(-1, 2).T
    scores = np.ones_like(hits)
    shares = scores if weights is None else np.array(weights, dtype=float)
    for k in range(1, max_k + 1):
        enough = trials >= k
        hits, trials, shares = hits[enough], trials[enough], shares[enough]
        scores = scores[enough] * np.maximum(hits - k + 1, 0) / (trials - k + 1)
        yield k, scores, shares


def effective_tasks(weights: Floats) -> float:
    """How many tasks of equal weight would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights))


def interval(scores: Floats, weights: Floats | None = None) -> Estimate:
    """Clopper-Pearson extended to fractional scores, so that it keeps its width when every task passes.

    Each end adds one imaginary task that scores 0 or 1, and fits a Beta distribution to the padded mean.
    """
    from scipy.special import betaincinv

    if not len(scores):
        return Estimate(None, None, None, 0)
    weights = np.ones_like(scores) if weights is None else weights
    tasks = effective_tasks(weights)
    shares = weights * (tasks / weights.sum())

    def end(pad: float, quantile: float) -> float:
        if np.abs(scores - pad).max() < 1e-12:
            return pad
        mean = (shares @ scores + pad) / (tasks + 1)
        variance = (shares**2 @ (scores - mean) ** 2 + (pad - mean) ** 2) / (
            (tasks + 1) * (tasks + 2)
        )
        size = mean * (1 - mean) / variance - 1
        return float(betaincinv(mean * size, (1 - mean) * size, quantile))

    value = float((weights * scores).sum() / weights.sum())
    return Estimate(value, end(0.0, 0.025), end(1.0, 0.975), len(scores))
