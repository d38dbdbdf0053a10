"""When a test that looks after every round may stop.

With n candidate trials against b baseline trials of each task, the test holds information n*b/(n+b), and its score
moves with that information as a Brownian motion does. So one shape of boundary serves every suite size, k and depth of
baseline. Its height is solved for by numerical integration, so that all looks together raise 5% false alarms.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .intervals import Floats

ALPHA = 0.05
_MAX_LOOKS = 32
# The boundaries' shape was tuned by simulation to save trials. It has no bearing on the rate of false alarms.
_START, _SLOPE, _BEND, _MOST_INFORMATION = 0.7, 1.7, 0.3, 2.2


class Look(NamedTuple):
    rounds: int
    block: float
    """The exact p at or below which the candidate is blocked."""
    clear: float
    """Otherwise, the mid-p at or above which no more rounds are played."""


@lru_cache(maxsize=256)
def schedule(trials: int, base_trials: int | None) -> tuple[Look, ...]:
    """Looks with about the power of a fixed test of `trials` rounds. None is a baseline that grows with each round."""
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
        low, high = (
            (middle, high)
            if _false_alarms(information, *boundaries(middle)) > ALPHA
            else (low, middle)
        )
    lower, upper = boundaries(high)
    last = int(np.argmax(lower >= upper))
    block, clear = (ndtr(-boundary / np.sqrt(information)).tolist() for boundary in (upper, lower))
    return tuple(
        Look(int(rounds[i]), block[i], clear[i] if i < last else 0.0) for i in range(last + 1)
    )


def _false_alarms(information: Floats, lower: Floats, upper: Floats) -> float:
    """The chance that a Brownian motion with no drift leaves through the upper boundary."""
    from scipy.special import ndtr

    places, mass, alarms = np.zeros(1), np.ones(1), 0.0
    for step, low, high in zip(np.sqrt(np.diff(information, prepend=0)), lower, upper, strict=True):
        edges = np.linspace(low, high, 81)
        below = mass @ ndtr((edges - places[:, None]) / step)
        alarms += mass.sum() - below[-1]
        places, mass = (edges[1:] + edges[:-1]) / 2, np.diff(below)
    return alarms
