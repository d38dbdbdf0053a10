"""pass^k and pass@k, with intervals that take the task as the unit of sampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A mean over tasks with its 95% interval. All None if no task has enough scored trials."""

    value: float | None
    low: float | None
    high: float | None
    tasks: int
    """How many tasks it rests on."""


def pass_hat(counts: Sequence[tuple[int, int]], max_k: int) -> dict[int, Estimate]:
    """For each k, the chance that k trials of a task all pass, from its (passed, scored) counts."""
    return {k: interval(scores) for k, scores in _all_of(counts, max_k).items()}


def pass_at(counts: Sequence[tuple[int, int]], max_k: int) -> dict[int, Estimate]:
    """For each k, the chance that at least one of k trials passes."""
    failures = [(scored - passed, scored) for passed, scored in counts]
    return {k: interval(1 - scores) for k, scores in _all_of(failures, max_k).items()}


def _all_of(counts: Sequence[tuple[int, int]], max_k: int) -> dict[int, Floats]:
    """C(c, k) / C(n, k) for each task with n >= k, as a running product."""
    hits, trials = np.array(counts, dtype=float).reshape(-1, 2).T
    scores, by_k = np.ones_like(hits), {}
    for k in range(1, max_k + 1):
        enough = trials >= k
        hits, trials = hits[enough], trials[enough]
        scores = by_k[k] = scores[enough] * np.maximum(hits - k + 1, 0) / (trials - k + 1)
    return by_k


def interval(scores: Floats) -> Estimate:
    """Clopper-Pearson extended to fractional scores, so that it keeps its width when every task passes.

    Each end adds one imaginary task that scores 0 or 1, and fits a Beta distribution to the padded mean.
    """
    from scipy.special import betaincinv

    tasks = len(scores)
    if not tasks:
        return Estimate(None, None, None, 0)

    def end(pad: float, quantile: float) -> float:
        if np.all(np.abs(scores - pad) < 1e-12):
            return pad
        mean = (scores.sum() + pad) / (tasks + 1)
        variance = (((scores - mean) ** 2).sum() + (pad - mean) ** 2) / ((tasks + 1) * (tasks + 2))
        size = mean * (1 - mean) / variance - 1
        return float(betaincinv(mean * size, (1 - mean) * size, quantile))

    return Estimate(float(scores.mean()), end(0.0, 0.025), end(1.0, 0.975), tasks)
