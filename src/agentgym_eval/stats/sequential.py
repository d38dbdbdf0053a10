"""Stopping rules for a test that looks at the results after every round.

With n candidate trials against b baseline trials of each task, the test has information n*b/(n+b).
Its score moves with that information like a Brownian motion. So one shape of boundary serves every
suite size, every k and every number of baseline trials. The boundary's height is found by numerical
integration, so that all looks together raise 5% false alarms.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .intervals import Floats

ALPHA = 0.05
_MAX_LOOKS = 32
# The boundaries' shape was tuned by simulation to save trials. It does not affect false alarms.
_START = 0.7
_SLOPE = 1.7
_BEND = 0.3
_MOST_INFORMATION = 2.2


class Look(NamedTuple):
    """The thresholds that apply after some number of rounds."""

    rounds: int
    block: float
    """The exact p at or below which the candidate is blocked."""
    clear: float
    """Otherwise, the mid-p at or above which no more rounds are played."""


@lru_cache(maxsize=256)
def schedule(trials: int, base_trials: int | None) -> tuple[Look, ...]:
    """Plan the looks of a test with about the power of a fixed test of `trials` rounds.

    `base_trials` is None for a baseline that grows with each round.
    """
    from scipy.special import ndtr

    rounds = np.unique(np.linspace(1, 2 * trials, _MAX_LOOKS).round())
    fixed = 1 / (1 / trials + 1 / min(trials, base_trials or trials))
    information = 1 / (1 / rounds + 1 / (base_trials or rounds)) / fixed
    looks = max(int((information <= _MOST_INFORMATION).sum()), 1)
    rounds, information = rounds[:looks], information[:looks]

    def boundaries(height: float) -> tuple[Floats, Floats]:
        upper = height * information**_BEND
        lower = np.minimum(_SLOPE * information - _START, upper)
        return np.append(lower[:-1], upper[-1]), upper

    low, high = 0.5, 5.0
    for _ in range(14):
        middle = (low + high) / 2
        if _false_alarms(information, *boundaries(middle)) > ALPHA:
            low = middle
        else:
            high = middle
    lower, upper = boundaries(high)
    last = int(np.argmax(lower >= upper))
    block = ndtr(-upper / np.sqrt(information)).tolist()
    clear = ndtr(-lower / np.sqrt(information)).tolist()
    clear[last] = 0.0  # At the last look, a candidate that is not blocked is cleared.
    return tuple(Look(int(rounds[i]), block[i], clear[i]) for i in range(last + 1))


def _false_alarms(information: Floats, lower: Floats, upper: Floats) -> float:
    """The chance that a Brownian motion with no drift leaves through the upper boundary."""
    from scipy.special import ndtr

    # The paths that have not stopped yet, as a probability mass at each of some places.
    places = np.zeros(1)
    mass = np.ones(1)
    alarms = 0.0
    for step, low, high in zip(np.sqrt(np.diff(information, prepend=0)), lower, upper, strict=True):
        edges = np.linspace(low, high, 81)
        below = mass @ ndtr((edges - places[:, None]) / step)
        alarms += mass.sum() - below[-1]
        places = (edges[1:] + edges[:-1]) / 2
        mass = np.diff(below)
    return alarms
