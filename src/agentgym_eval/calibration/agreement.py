"""How well a judge's verdicts agree with people's labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..message import Json

_VERDICTS = [True, False, None]


class Judged(NamedTuple):
    label: bool
    verdict: bool | None
    length: int
    """Characters that the agent wrote."""


def agreement(cases: Sequence[Judged]) -> Json:
    """Measure how well the judge's verdicts agree with the labels.

    An abstention counts as a third answer that no label shares, so a judge gains nothing by being
    unsure.
    """
    counts = np.zeros((2, 3))
    for case in cases:
        counts[_VERDICTS.index(case.label), _VERDICTS.index(case.verdict)] += 1
    kappa = _defined(_kappa(counts))
    low = high = None
    if kappa is not None:
        low, high = _kappa_interval(counts, kappa)
    decided = [case for case in cases if case.verdict is not None]
    return {
        "cases": len(cases),
        "agreement": float(np.trace(counts) / len(cases)),
        "kappa": kappa,
        "low": low,
        "high": high,
        "confusion": {
            label: dict(zip(["pass", "fail", "unsure"], map(int, row), strict=True))
            for label, row in zip(["pass", "fail"], counts, strict=True)
        },
        "verdict_length_correlation": _correlation(
            [(case.verdict, case.length) for case in decided]
        ),
        "label_length_correlation": _correlation([(case.label, case.length) for case in decided]),
    }


def _kappa_interval(counts: Any, kappa: float) -> tuple[float, float]:
    """A 95% interval for kappa, from a Bayesian bootstrap.

    Half a case is added to each cell, so that perfect agreement still has a width.
    """
    prior = np.array([[0.5, 0.5, 0], [0.5, 0.5, 0]])
    tables = np.random.default_rng(0).gamma(counts + prior, size=(4000, 2, 3))
    low, high = np.quantile(_kappa(tables), [0.025, 0.975])
    return min(float(low), kappa), max(float(high), kappa)


def _kappa(counts: Any) -> Any:
    """Cohen's kappa of one table of label by verdict, or of a stack of them."""
    shares = counts / counts.sum(axis=(-2, -1), keepdims=True)
    observed = shares[..., 0, 0] + shares[..., 1, 1]
    by_chance = (shares.sum(axis=-1) * shares.sum(axis=-2)[..., :2]).sum(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (observed - by_chance) / (1 - by_chance)


def _correlation(pairs: list[tuple[Any, int]]) -> float | None:
    if len(pairs) < 3:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        return _defined(np.corrcoef(np.array(pairs, dtype=float).T)[0, 1])


def _defined(value: Any) -> float | None:
    if not np.isfinite(value):
        return None
    return round(float(value), 12)
