"""Split the noise between tasks and trials, and work out what a suite of some size can detect."""

from dataclasses import dataclass
from math import ceil, comb

import numpy as np

from .paired import Tally

_Z = 2.49  # a one-sided test at 5% with 80% power


@dataclass(frozen=True)
class Variance:
    """The variance of one trial's result, in two parts."""

    task: float
    """The part that comes from tasks being different. Only more tasks average it out."""
    trial: float
    """The part that comes from one task passing at some times and failing at others."""

    @classmethod
    def of(cls, tally: Tally) -> "Variance | None":
        """Estimate both parts. Returns None unless two tasks have two scored trials each."""
        passed, scored = tally.only(tally.scored >= 2)
        if len(scored) < 2:
            return None
        rates = passed / scored
        within = rates * (1 - rates) * scored / (scored - 1)
        between = float(rates.var(ddof=1) - (within / scored).mean())
        return cls(task=max(0.0, between), trial=float(within.mean()))

    @property
    def task_share(self) -> float:
        """The share of the variance that comes from tasks: the intraclass correlation."""
        if not self.task:
            return 0.0
        return self.task / (self.task + self.trial)


@dataclass(frozen=True)
class Pilot:
    """A Beta distribution of the tasks' pass rates, fitted to a run."""

    a: float
    b: float

    @classmethod
    def of(cls, tally: Tally) -> "Pilot":
        variance = Variance.of(tally)
        # With no estimate, the cautious guess is that all noise comes from trials.
        task_share = variance.task_share if variance else 0
        size = 1 / min(max(task_share, 0.01), 0.99) - 1
        mean = float((tally.passed.sum() + 0.5) / (tally.scored.sum() + 1))
        return cls(mean * size, (1 - mean) * size)

    def detectable_drop(
        self, tasks: float, trials: int, k: int, base_trials: int | None = None
    ) -> float | None:
        """The smallest fall in pass^k that the gate catches four times in five.

        Returns None if even a fall to 0 is too small.
        """
        moments = self._moments(k)
        base_noise = _trial_noise(moments, max(base_trials or trials, k), k)
        # A worse agent's noise depends on the fall itself, so the fall is found by bisection.
        missed, caught = 0.0, moments[k]
        for _ in range(16):
            fall = (missed + caught) / 2
            noise = base_noise + _trial_noise(moments, trials, k, fall)
            if fall**2 >= _Z**2 * noise / tasks:
                caught = fall
            else:
                missed = fall
        return caught if caught < moments[k] else None

    def tasks_to_detect(self, fall: float, trials: int, k: int) -> int | None:
        """How many tasks it takes to catch this fall, or None if pass^k cannot fall that far."""
        moments = self._moments(k)
        noise = _trial_noise(moments, trials, k) + _trial_noise(moments, trials, k, fall)
        if fall < moments[k]:
            return max(ceil(_Z**2 * noise / fall**2), 1)
        return None

    def tasks_to_measure(self, half_width: float, trials: int, k: int) -> int:
        """How many tasks it takes for a 95% interval of pass^k that is this wide on each side."""
        moments = self._moments(k)
        noise = moments[2 * k] - moments[k] ** 2 + _trial_noise(moments, trials, k)
        # Where nearly all tasks pass, the interval's imaginary failed task sets its width.
        return ceil(max(1.96**2 * noise / half_width**2, 1.85 / half_width))

    def _moments(self, k: int) -> list[float]:
        """E[p^j] for j from 0 to 2k."""
        steps = np.arange(2 * k)
        return [1.0, *np.cumprod((self.a + steps) / (self.a + self.b + steps)).tolist()]


def _trial_noise(moments: list[float], trials: int, k: int, fall: float = 0.0) -> float:
    """The variance that trials add to a task's pass^k.

    With `fall`, every task's pass rate is first scaled down so that pass^k falls by that much.
    """
    scale = 1.0
    if fall:
        scale = max(1 - fall / moments[k], 0.0) ** (1 / k)
    scaled = [moment * scale**power for power, moment in enumerate(moments)]
    # The chance that two random sets of k of the trials have j in common.
    overlaps = {j: comb(k, j) * comb(trials - k, k - j) / comb(trials, k) for j in range(1, k + 1)}
    return sum(chance * (scaled[2 * k - j] - scaled[2 * k]) for j, chance in overlaps.items())
