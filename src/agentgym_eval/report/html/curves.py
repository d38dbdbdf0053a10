"""The geometry of the pass^k and pass@k chart, in percent of its width and height."""

from math import ceil
from typing import NamedTuple

from ...stats import Estimate
from ..run import Run

_MOST_POINTS = 100
_MOST_TICKS = 8


class Curve(NamedTuple):
    line: str
    band: str
    dots: list[tuple[float, float]]


class Chart(NamedTuple):
    ticks: dict[int, float]
    """Where each labelled k stands."""
    every: Curve
    any: Curve


def chart(run: Run) -> Chart | None:
    """None if no task has two scored trials, since one point makes no curve."""
    most = sum(estimate.value is not None for estimate in run.pass_hat.values())
    if most < 2:
        return None

    def spread(limit: int) -> dict[int, float]:
        step = ceil(most / limit)
        between = [k for k in range(step, most, step) if most - k > step / 2]
        return {k: round(100 * (k - 1) / (most - 1), 2) for k in [1, *between, most]}

    ticks = spread(_MOST_TICKS)
    places = dict(sorted((spread(_MOST_POINTS) | ticks).items()))

    def curve(estimates: dict[int, Estimate]) -> Curve:
        def points(part: str, at: dict[int, float] = places) -> list[tuple[float, float]]:
            return [(x, round(100 * (1 - getattr(estimates[k], part)), 2)) for k, x in at.items()]

        return Curve(_path(points("value")), _path(points("high") + points("low")[::-1]), points("value", ticks))

    return Chart(ticks, curve(run.pass_hat), curve(run.pass_at))


def _path(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)
