"""Two agents on the same tasks.

If they are equally good, then a task's passes fall on either side's trials at random: given their total, the
candidate's share is hypergeometric. Everything here follows from that, whatever the tasks' own rates are.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from math import comb, exp, lgamma, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .intervals import Floats, Ints, effective_tasks

_LONGEST_CACHED = 8192


class Tally(NamedTuple):
    """One side's counts, task by task."""

    passed: Ints
    scored: Ints
    """How many trials count. In the gate an undecided trial does, as one that did not pass."""

    @classmethod
    def of(cls, counts: Iterable[tuple[int, int]]) -> "Tally":
        """From each task's passed and scored trials."""
        return cls(*np.array(list(counts), dtype=np.int64).reshape(-1, 2).T)

    def only(self, tasks: NDArray[np.bool_]) -> "Tally":
        return Tally(self.passed[tasks], self.scored[tasks])

    def all_pass(self, k: int) -> Floats:
        """Each task's pass^k. It needs k scored trials."""
        return np.array(
            [
                comb(c, k) / comb(n, k)
                for c, n in zip(*(side.tolist() for side in self), strict=True)
            ]
        )


class PValue(NamedTuple):
    exact: float
    """The chance that an unchanged agent does this badly or worse."""
    mid: float
    """The same with ties counted half, so that it is 0.5 where the trials say nothing either way."""


def suite_test(base: Tally, candidate: Tally, k: int, weights: Floats) -> PValue:
    """The exact one-sided test for a drop. A pass counts by the slope of pass^1 + pass^k at its task's rate."""
    passes, trials = base.passed + candidate.passed, base.scored + candidate.scored
    slopes = 2 * (1 + k * (passes / np.maximum(trials, 1)) ** (k - 1))
    points = np.maximum(np.rint(slopes * weights * (len(weights) / weights.sum())), 1).astype(
        np.int64
    )
    fewest, most = np.maximum(passes - base.scored, 0), np.minimum(passes, candidate.scored)
    observed, size = (
        int(points @ (candidate.passed - fewest)),
        1 << int(points @ (most - fewest)).bit_length(),
    )
    if size == 1:
        return PValue(1.0, 0.5)

    # The sum's distribution is the convolution of the tasks' own, and many tasks share one.
    spectrum = _log_spectrum if size <= _LONGEST_CACHED else _log_spectrum.__wrapped__
    kinds = Counter(
        zip(
            base.scored.tolist(),
            candidate.scored.tolist(),
            passes.tolist(),
            points.tolist(),
            strict=True,
        )
    )
    total = np.zeros(size // 2 + 1, dtype=complex)
    for kind, tasks in kinds.items():
        total += tasks * spectrum(*kind, size)
    chances = np.fft.irfft(np.exp(total), size)
    exact = min(
        max(float(chances[: observed + 1].sum()), 1e-12), 1.0
    )  # below that, rounding takes over
    return PValue(exact, max(exact - float(chances[observed]) / 2, exact / 2))


@lru_cache(maxsize=1024)
def _log_spectrum(
    base: int, candidate: int, passes: int, points: int, size: int
) -> NDArray[np.complex128]:
    chances = list(_shares(base, candidate, passes).values())
    spread = np.zeros(size)
    spread[: len(chances) * points : points] = chances
    return np.log(np.fft.rfft(spread) + 1e-300)


def _shares(base: int, candidate: int, passes: int) -> dict[int, float]:
    """The chance of each number of the passes falling to the candidate."""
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


def drop(
    base: Tally, candidate: Tally, k: int, weights: Floats, z: float = 1.645
) -> tuple[float, float]:
    """The fall in pass^k on these very tasks, and how far off it may be (by default a 95% bound on each side).

    Both sides of a task need the same number of trials, k or more.
    """
    shares, passes = weights / weights.sum(), base.passed + candidate.passed
    noise = [
        _variance(n, total, k)
        for n, total in zip(base.scored.tolist(), passes.tolist(), strict=True)
    ]
    unseen = (
        z * k / (float(base.scored.mean()) * effective_tasks(weights))
    )  # failures too rare to have shown
    return float(shares @ (base.all_pass(k) - candidate.all_pass(k))), z * sqrt(
        shares**2 @ noise + unseen**2
    )


@lru_cache(maxsize=4096)
def _variance(trials: int, passes: int, k: int) -> float:
    shares = _shares(trials, trials, passes).items()
    return sum(
        chance * ((comb(passes - c, k) - comb(c, k)) / comb(trials, k)) ** 2 for c, chance in shares
    )


def paired_t(differences: Floats, weights: Floats) -> float | None:
    """Half the 95% interval of a mean difference, for tasks like these. None if the tasks show no spread."""
    from scipy.special import stdtrit

    shares, tasks = weights / weights.sum(), effective_tasks(weights)
    spread = float(shares**2 @ (differences - shares @ differences) ** 2)
    if tasks < 1.5 or spread < 1e-18:
        return None
    return float(stdtrit(tasks - 1, 0.975)) * sqrt(spread * tasks / (tasks - 1))
