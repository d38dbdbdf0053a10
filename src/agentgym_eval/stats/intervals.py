"""pass^k and pass@k, with intervals that take the task as the unit of sampling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Counts = Sequence[tuple[int, int]]
"""For each task, how many trials passed and how many were scored."""
Templates = Sequence[str | None]
"""For each task, the template that made it, or None if it stands alone."""


@dataclass(frozen=True)
class Estimate:
    """A mean over tasks with its 95% interval. All are None if no task has enough scored trials."""

    value: float | None
    low: float | None
    high: float | None
    tasks: int
    """How many tasks it is based on."""
    up_to: float | None = None
    """The mean if all trials in doubt had passed. `value` counts none of them as a pass."""

    def __str__(self) -> str:
        """The form in which reports print it, such as `0.750 [0.612, 0.857]`."""
        if self.value is None:
            return "undefined"
        mean = f"{self.value:.3f}"
        if self.up_to is not None:
            mean += f" to {self.up_to:.3f}"
        return f"{mean} [{self.low:.3f}, {self.high:.3f}]"

    def widened(self, hopeful: "Estimate") -> "Estimate":
        """Widen this estimate up to `hopeful`, the one in which all undecided trials pass."""
        if hopeful.value == self.value:
            return self
        return replace(self, high=hopeful.high, up_to=hopeful.value)


def pass_hat(
    counts: Counts, max_k: int, weights: Sequence[float] | None = None, templates: Templates = ()
) -> dict[int, Estimate]:
    """For each k, the chance that k trials of a task all pass."""
    return {
        k: interval(scores, shares, origins)
        for k, scores, shares, origins in _all_of(counts, max_k, weights, templates)
    }


def pass_at(
    counts: Counts, max_k: int, weights: Sequence[float] | None = None, templates: Templates = ()
) -> dict[int, Estimate]:
    """For each k, the chance that at least one of k trials passes."""
    failures = [(scored - passed, scored) for passed, scored in counts]
    return {
        k: interval(1 - scores, shares, origins)
        for k, scores, shares, origins in _all_of(failures, max_k, weights, templates)
    }


def _all_of(
    counts: Counts, max_k: int, weights: Sequence[float] | None, templates: Templates
) -> Iterator[tuple[int, Floats, Floats, Templates]]:
    """For each k, yield C(c, k) / C(n, k), the weight and the template of each task with n >= k.

    Here c is the first number of a task's counts. The ratio is kept as a running product.
    """
    hits, trials = np.array(counts, dtype=float).reshape(-1, 2).T
    scores = np.ones_like(hits)
    shares = scores if weights is None else np.array(weights, dtype=float)
    for k in range(1, max_k + 1):
        enough = trials >= k
        hits, trials, shares = hits[enough], trials[enough], shares[enough]
        scores = scores[enough] * np.maximum(hits - k + 1, 0) / (trials - k + 1)
        templates = list(compress(templates, enough))
        yield k, scores, shares, templates


def by_template(scores: Floats, weights: Floats, templates: Templates) -> tuple[Floats, Floats]:
    """Merge the tasks of each template into one, which has their mean score and their total weight.

    They tend to pass or fail together, and a few templates are too few to tell how much. So more
    rows make a template's score more exact, but do not count as more kinds of task.
    """
    if not any(templates):
        return scores, weights
    first: dict[str | int, int] = {}
    units = [first.setdefault(name or row, len(first)) for row, name in enumerate(templates)]
    totals = np.bincount(units, weights).astype(float)
    return np.bincount(units, weights * scores) / totals, totals


def effective_tasks(weights: Floats) -> float:
    """The number of equally weighted tasks that would give as much information (Kish's formula)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def interval(scores: Floats, weights: Floats | None = None, templates: Templates = ()) -> Estimate:
    """The weighted mean of scores from 0 to 1, with its 95% interval.

    This is Clopper-Pearson extended to fractional scores, so it keeps its width when every task
    passes. Each end adds one imaginary task that scores 0 or 1, and fits a Beta distribution to the
    padded mean.
    """
    from scipy.special import betaincinv

    if not len(scores):
        return Estimate(value=None, low=None, high=None, tasks=0)
    if weights is None:
        weights = np.ones_like(scores)
    count = len(scores)
    value = float((weights * scores).sum() / weights.sum())
    scores, weights = by_template(scores, weights, templates)
    tasks = effective_tasks(weights)
    shares = weights * (tasks / weights.sum())

    def end(pad: float, quantile: float) -> float:
        if np.abs(scores - pad).max() < 1e-12:
            return pad
        mean = (shares @ scores + pad) / (tasks + 1)
        squares = shares**2 @ (scores - mean) ** 2 + (pad - mean) ** 2
        variance = squares / ((tasks + 1) * (tasks + 2))
        size = mean * (1 - mean) / variance - 1
        return float(betaincinv(mean * size, (1 - mean) * size, quantile))

    return Estimate(value, low=end(0.0, 0.025), high=end(1.0, 0.975), tasks=count)
