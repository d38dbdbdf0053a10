"""Compare two agents, a base and a candidate, on the same tasks.

If they are equally good, a task's passes fall on either side's trials at random. So given the total
number of passes, the candidate's share is hypergeometric. Every test here uses only that fact, and
holds whatever the tasks' own pass rates are.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import comb, exp, lgamma, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .intervals import Floats, Ints, Templates, by_template, effective_tasks

_LONGEST_CACHED = 8192


class Tally(NamedTuple):
    """One side's counts, task by task."""

    passed: Ints
    scored: Ints
    """How many trials count. In the gate an undecided trial does, as one that did not pass."""

    @classmethod
    def of(cls, counts: Iterable[tuple[int, int]]) -> "Tally":
        """Make a tally from each task's numbers of passed and scored trials."""
        return cls(*np.array(list(counts), dtype=np.int64).reshape(-1, 2).T)

    def only(self, tasks: NDArray[np.bool_]) -> "Tally":
        return Tally(self.passed[tasks], self.scored[tasks])

    def all_pass(self, k: int) -> Floats:
        """Each task's pass^k. Every task needs at least k scored trials."""
        counts = zip(self.passed.tolist(), self.scored.tolist(), strict=True)
        return np.array([comb(passed, k) / comb(scored, k) for passed, scored in counts])


class PValue(NamedTuple):
    exact: float
    """The chance that an unchanged agent does this badly or worse."""
    mid: float
    """The same with ties counted half, so that it is 0.5 if the trials say nothing either way."""


def suite_test(base: Tally, candidate: Tally, k: int, weights: Floats) -> PValue:
    """The exact one-sided test for a drop on the whole suite.

    Each of the candidate's passes earns whole points, in proportion to its task's weight and to the
    slope of pass^1 + pass^k at that task's rate. The test asks how unlikely so few points are.
    """
    passes = base.passed + candidate.passed
    trials = base.scored + candidate.scored
    slopes = 2 * (1 + k * (passes / np.maximum(trials, 1)) ** (k - 1))
    unrounded = slopes * weights * (len(weights) / weights.sum())
    points = np.maximum(np.rint(unrounded), 1).astype(np.int64)

    # Points are counted from the fewest passes that the candidate could have had.
    fewest = np.maximum(passes - base.scored, 0)
    most = np.minimum(passes, candidate.scored)
    observed = int(points @ (candidate.passed - fewest))
    highest = int(points @ (most - fewest))
    if highest == 0:
        return PValue(exact=1.0, mid=0.5)

    chances = _distribution_of_points(base, candidate, points, size=1 << highest.bit_length())
    # Below 1e-12, the sum is mostly rounding error.
    exact = min(max(float(chances[: observed + 1].sum()), 1e-12), 1.0)
    return PValue(exact, mid=max(exact - float(chances[observed]) / 2, exact / 2))


def _distribution_of_points(base: Tally, candidate: Tally, points: Ints, size: int) -> Floats:
    """The chance of each total of points: the convolution of the tasks' distributions, by FFT."""
    spectrum = _log_spectrum if size <= _LONGEST_CACHED else _log_spectrum.__wrapped__
    columns = [base.scored, candidate.scored, base.passed + candidate.passed, points]
    # Many tasks have the same counts, and so the same distribution.
    kinds = Counter(zip(*(column.tolist() for column in columns), strict=True))
    total = np.zeros(size // 2 + 1, dtype=complex)
    for kind, tasks in kinds.items():
        total += tasks * spectrum(*kind, size)
    return np.fft.irfft(np.exp(total), size)


@lru_cache(maxsize=1024)
def _log_spectrum(
    base: int, candidate: int, passes: int, points: int, size: int
) -> NDArray[np.complex128]:
    """The logarithm of the Fourier transform of one task's distribution of points."""
    chances = list(_shares(base, candidate, passes).values())
    spread = np.zeros(size)
    spread[: len(chances) * points : points] = chances
    return np.log(np.fft.rfft(spread) + 1e-300)


def _shares(base: int, candidate: int, passes: int) -> dict[int, float]:
    """The chance of each number of the passes being the candidate's, given both sides' trials."""
    ways = _log_comb(base + candidate, passes)
    possible = range(max(passes - base, 0), min(passes, candidate) + 1)
    return {
        share: exp(_log_comb(candidate, share) + _log_comb(base, passes - share) - ways)
        for share in possible
    }


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


@lru_cache(maxsize=4096)
def task_test(base_passed: int, base_scored: int, passed: int, scored: int) -> float:
    """Fisher's one-sided test for a drop on one task."""
    shares = _shares(base_scored, scored, base_passed + passed)
    return min(sum(chance for share, chance in shares.items() if share <= passed), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for their number by Holm's method, which allows for any dependence."""
    corrected = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        corrected[index] = min(highest, 1.0)
    return corrected


def drop(
    base: Tally, candidate: Tally, k: int, weights: Floats, z: float = 1.645
) -> tuple[float, float]:
    """The fall in pass^k on exactly these tasks, and its margin of error.

    By default the margin is a one-sided 95% bound. Both sides of a task need the same number of
    trials, k or more.
    """
    shares = weights / weights.sum()
    passes = base.passed + candidate.passed
    counts = zip(base.scored.tolist(), passes.tolist(), strict=True)
    noise = [_variance(trials, total, k) for trials, total in counts]
    # This allows for failures that are too rare to have shown up.
    unseen = z * k / (float(base.scored.mean()) * effective_tasks(weights))
    fall = float(shares @ (base.all_pass(k) - candidate.all_pass(k)))
    return fall, z * sqrt(shares**2 @ noise + unseen**2)


@lru_cache(maxsize=4096)
def _variance(trials: int, passes: int, k: int) -> float:
    """The variance of one task's difference in pass^k, if the two agents are equally good."""
    shares = _shares(trials, trials, passes).items()
    return sum(
        chance * ((comb(passes - c, k) - comb(c, k)) / comb(trials, k)) ** 2 for c, chance in shares
    )


def paired_t(differences: Floats, weights: Floats, templates: Templates = ()) -> float | None:
    """Half the width of the 95% interval of a mean difference, for other tasks like these.

    Returns None if the tasks show no spread.
    """
    from scipy.special import stdtrit

    differences, weights = by_template(differences, weights, templates)
    shares = weights / weights.sum()
    tasks = effective_tasks(weights)
    spread = float(shares**2 @ (differences - shares @ differences) ** 2)
    if tasks < 1.5 or spread < 1e-18:
        return None
    return float(stdtrit(tasks - 1, 0.975)) * sqrt(spread * tasks / (tasks - 1))
