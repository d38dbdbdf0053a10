"""The short form of a stored trial, which is all that counting and reporting need."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import orjson

from ..message import Json, to_json
from ..redaction import redact
from ..trial import OUTAGES, Outcome, Stop, Trial, UnscoredKind, total_cost

CutOff = Literal["killed", "interrupted"]
"""Why an attempt was cut short: its process or worker died, or the run was stopped."""


class Figures(NamedTuple):
    """What reports need to know of a trial, stored beside it so that no transcript is read."""

    unscored: UnscoredKind | None
    """Why the trial is unscored. Release 0.1.0 did not store it, so there it is always None."""
    crashes: dict[str, int]
    """How many calls crashed each tool."""
    credit: float | None
    first_wrong_step: int | None
    dimensions: Mapping[Any, float]
    measures: dict[str, float]
    failed: list[str]
    """The required checks that failed."""
    forbidden: list[str]
    advisory: list[str]
    """The advisory checks that failed."""
    scores: dict[str, float | None]
    judged: dict[str, float | None]
    """The scores that a judge was asked for. None awaits a person's review."""
    user: Json | None
    """The fields of the trial's `UserRecord`."""
    models: Sequence[Sequence[str]]
    """Each pair of a role and a model that answered for it."""
    cut_off: CutOff | None
    cached: dict[str, Json]
    """For each role with replies from the cache: how many, their tokens, and the cost saved."""
    cause: Sequence[Any] = ()
    """The fields of a failed trial's `Cause`, which `failures.cause_of` reads."""

    @classmethod
    def of(cls, trial: Trial, cut_off: CutOff | None) -> "Figures":
        scores = trial.scores
        models = [(r.role, r.answered_by) for r in trial.requests if r.answered_by]
        user = None
        if trial.user:
            user = orjson.loads(to_json(trial.user))
        return cls(
            unscored=trial.unscored_kind,
            crashes=trial.crashes,
            credit=None if trial.outage else trial.least_credit,
            first_wrong_step=trial.first_wrong_step,
            dimensions=trial.dimensions,
            measures=trial.measures,
            failed=[score.name for score in scores if score.failed and score.required],
            forbidden=trial.forbidden,
            advisory=[score.name for score in scores if score.failed and not score.required],
            scores={score.name: score.value for score in scores},
            judged={score.name: score.value for score in scores if score.case},
            user=user,
            models=list(dict.fromkeys(models)),
            cut_off=cut_off,
            cached=_cached(trial),
            cause=_cause(trial),
        )

    @classmethod
    def parse(cls, text: str) -> "Figures":
        """Read stored figures. This runs once for each trial of a run, so it avoids keywords."""
        data = orjson.loads(text)
        data.setdefault("cut_off", None)
        data.setdefault("cached", {})
        data.setdefault("cause", [])
        if "unscored" not in data:  # release 0.1.0
            data.update(unscored=None, crashes={})
        return cls._make(_figure_values(data))

    def dump(self) -> str:
        data = self._asdict()
        if self.cut_off is None:
            del data["cut_off"]
        if not self.cause:
            del data["cause"]
        if not self.cached:
            del data["cached"]
        return to_json(data)


def _cause(trial: Trial) -> list[Any]:
    if trial.cause is None or trial.outcome != "failed":
        return []
    return [redact(trial.cause.kind), redact(trial.cause.text), trial.cause.step]


def _cached(trial: Trial) -> dict[str, Json]:
    totals: dict[str, Json] = {}
    for request in trial.requests:
        if request.replayed:
            empty = {"replies": 0, "input": 0, "output": 0, "saved": 0.0}
            total = totals.setdefault(request.role, empty)
            total["replies"] += 1
            total["input"] += request.input_tokens
            total["output"] += request.output_tokens
            total["saved"] = total_cost([total["saved"], request.saved])
    return totals


_figure_values = itemgetter(*Figures._fields)


class Attempt(NamedTuple):
    """A stored trial without its transcript."""

    id: int
    task: str
    number: int
    outcome: Outcome
    stop: str
    reason: str
    usage: dict[str, Json]
    """Tokens and cost for each role that made a request."""
    figures: Figures

    def full_cost(self, role: str) -> float | None:
        """What a role's requests would have cost without the cache, or None if that is unknown."""
        paid: float | None = self.usage[role]["cost"]
        if role not in self.figures.cached:
            return paid
        return total_cost([paid, self.figures.cached[role]["saved"]])

    @property
    def unscored_kind(self) -> UnscoredKind | None:
        if self.outcome != "unscored":
            return None
        if self.figures.unscored:
            return self.figures.unscored
        # Release 0.1.0 did not store the kind.
        judge_down = Stop(self.stop).normal and ": the judge model " in self.reason
        if self.stop == Stop.OUTAGE or judge_down:
            return "outage"
        return "undecided"

    @property
    def outage(self) -> bool:
        return self.unscored_kind in OUTAGES

    @property
    def undecided(self) -> bool:
        return self.unscored_kind == "undecided"

    @property
    def cut_off(self) -> CutOff | None:
        return self.figures.cut_off

    @property
    def failed_before_outage(self) -> bool:
        return self.outcome == "failed" and self.stop == Stop.OUTAGE

    @property
    def awaits_grade(self) -> bool:
        """Whether the conversation ended normally, and only its grading met an outage."""
        return self.outage and Stop(self.stop).normal
