"""A run's figures, read from the ledger."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from statistics import fmean

from .. import stats
from ..errors import InputError, unknown
from ..message import Json
from ..trial import Stop, Trial, total_cost
from . import summary as simulator
from .ledger import DEFAULT_LEDGER, Attempt, Ledger
from .summary import summary

MAX_REPLAYS = 5
"""How often one trial is played again after an outage. If it meets yet another, it is undecided."""

# The key that marks each other kind of run in its plan, and what to do in place of a resume.
_KINDS = {
    "regraded": "is a regrade; regrade {regraded} again, once that is complete",
    "gate": "belongs to a gate; run the same `agentgym gate` command to continue it",
    "monitor": "holds monitored conversations; `agentgym monitor` checks them again if the judge was down",
    "recorded": "is a recording, so its unscored trials cannot be played again",
}


class Run:
    """A suite times trials for one agent, as it stood when this object was made."""

    def __init__(self, ledger: Ledger, id: str | None = None) -> None:
        self.ledger = ledger
        self.id, self.plan = ledger.find_run(id)
        self.attempts, found, self.replayed = _settle(ledger.attempts(self.id))
        order = {task: index for index, task in enumerate(self.plan["tasks"])}
        self.results = sorted(found, key=lambda attempt: (order[attempt.task], attempt.number))

        self.gated = "gate" in self.plan
        """A gate chose which trials to play, and so its plan is whatever it played."""
        if self.gated:
            self.plan["tasks"] = dict.fromkeys(order, 0) | {
                attempt.task: attempt.number for attempt in self.results
            }

        outcomes = Counter(attempt.outcome for attempt in self.results)
        self.planned: int = sum(self.plan["tasks"].values())
        self.passed, self.failed, self.unscored = (
            outcomes["passed"],
            outcomes["failed"],
            outcomes["unscored"],
        )
        self.scored = self.passed + self.failed
        self.missing = self.planned - len(self.results)
        self.undecided = sum(attempt.undecided for attempt in self.results)
        self.outages = self.unscored - self.undecided
        self.finished = self.scored + self.undecided
        """How many trials are final: no resume plays or grades them again."""
        self.complete = self.finished == self.planned

    @property
    def kind(self) -> str:
        """`run`, or else `regraded`, `gate`, `monitor` or `recorded`."""
        return next((kind for kind in _KINDS if kind in self.plan), "run")

    @property
    def not_resumable(self) -> str | None:
        """What kind of run this is and what to do instead, if `resume` cannot complete it."""
        return _KINDS[self.kind].format_map(self.plan) if self.kind in _KINDS else None

    @cached_property
    def trials(self) -> list[Trial]:
        return [self.ledger.trial(attempt) for attempt in self.results]

    def trial(self, task: str | None = None, number: int | None = None) -> Trial:
        """One trial. Where there is a choice, the first that failed, or else the first that is unscored."""
        if task is not None and task not in self.plan["tasks"]:
            raise InputError(f"run {self.id}: {unknown('task', task, self.plan['tasks'])}")
        fitting = [a for a in self.results if task in (None, a.task) and number in (None, a.number)]
        if not fitting:
            raise InputError(f"run {self.id} has no such trial stored")
        worst = min(
            fitting, key=lambda attempt: ["failed", "unscored", "passed"].index(attempt.outcome)
        )
        return self.ledger.trial(worst)

    @cached_property
    def counts(self) -> dict[str, tuple[int, int]]:
        """For each task, how many trials passed and how many were scored."""
        tally = Counter((attempt.task, attempt.outcome) for attempt in self.results)
        return {
            t: (tally[t, "passed"], tally[t, "passed"] + tally[t, "failed"])
            for t in self.plan["tasks"]
        }

    @cached_property
    def finished_by_task(self) -> dict[str, list[Attempt]]:
        """Each task's scored and undecided trials."""
        found: dict[str, list[Attempt]] = {task: [] for task in self.plan["tasks"]}
        for attempt in self.results:
            if not attempt.outage:
                found[attempt.task].append(attempt)
        return found

    @cached_property
    def tallies(self) -> dict[str, tuple[int, int]]:
        """Like `counts`, but with each undecided trial counted as one that did not pass."""
        return {
            task: (self.counts[task][0], len(found))
            for task, found in self.finished_by_task.items()
        }

    @property
    def replays(self) -> int:
        """How many times a trial was played again after an outage."""
        return len(self.replayed)

    @cached_property
    def reported_outages(self) -> dict[str, int]:
        """For each task, how many attempts ended in an outage that the agent's code or a tool reported."""
        found = Counter(
            attempt.task for attempt in self.attempts if attempt.unscored_kind == "reported outage"
        )
        return {task: found[task] for task in self.plan["tasks"]}

    @cached_property
    def pass_hat(self) -> dict[int, stats.Estimate]:
        """By k: the chance that k trials of a task all pass."""
        return self._curve(stats.pass_hat)

    @cached_property
    def pass_at(self) -> dict[int, stats.Estimate]:
        """By k: the chance that at least one of k trials passes."""
        return self._curve(stats.pass_at)

    def _curve(
        self, estimate: Callable[..., dict[int, stats.Estimate]]
    ) -> dict[int, stats.Estimate]:
        if self.gated:  # when it stopped depended on the results, which biases any estimate
            return estimate([], 1, [])
        weights = [self.plan["task_facts"][task]["weight"] for task in self.counts]
        most = max(self.plan["tasks"].values())
        curve = estimate(list(self.tallies.values()), most, weights)
        if not self.undecided:
            return curve
        hopeful = [
            (sum(a.outcome != "failed" for a in found), len(found))
            for found in self.finished_by_task.values()
        ]
        return {k: curve[k].widened(best) for k, best in estimate(hopeful, most, weights).items()}

    @cached_property
    def _figures(self) -> list[Json]:
        return [attempt.figures for attempt in self.results if not attempt.outage]

    @property
    def credit(self) -> float | None:
        """Mean partial credit, with each check that an undecided trial left open counted as failed."""
        return fmean(figures["credit"] or 0 for figures in self._figures) if self._figures else None

    @property
    def dimensions(self) -> dict[str, float]:
        return _means(figures["dimensions"] for figures in self._figures)

    @property
    def measures(self) -> dict[str, float]:
        return _means(figures["measures"] for figures in self._figures)

    @property
    def advisory(self) -> dict[str, int]:
        """In how many trials each advisory check failed."""
        return dict(
            Counter(name for figures in self._figures for name in figures["advisory"]).most_common()
        )

    @property
    def crashes(self) -> dict[str, int]:
        """How many calls crashed each tool, in every attempt."""
        total = Counter[str]()
        for attempt in self.attempts:
            total.update(attempt.figures.get("crashes", ()))
        return dict(total.most_common())

    @property
    def to_review(self) -> int:
        """How many checks the judge could not decide."""
        return sum(
            value is None
            for attempt in self.results
            for value in attempt.figures["judged"].values()
        )

    @property
    def by_persona(self) -> dict[str, Json]:
        """For each persona, how many trials passed, were scored and are undecided."""
        return simulator.by_persona(self.results)

    @property
    def simulator(self) -> Json:
        """The user's turns, the guard's rejections and the faults, over every attempt."""
        return simulator.conduct(self.attempts)

    @property
    def warnings(self) -> list[str]:
        """Models that changed during the run, or that played more than one role."""
        return list(simulator.warnings(self.attempts))

    @property
    def tokens(self) -> dict[str, int]:
        """Of every role and every attempt."""
        used = [usage for attempt in self.attempts for usage in attempt.usage.values()]
        return {kind: sum(usage[kind] for usage in used) for kind in ["input", "output"]}

    @property
    def cost(self) -> float | None:
        """US dollars for every recorded request, or None if a price or the agent's spending is unknown."""
        unseen = not self.plan["agent"]["knows_reference"] and not self.plan["agent"].get(
            "is_model"
        )
        if (
            unseen
            and self.attempts
            and not any("agent" in attempt.usage for attempt in self.attempts)
        ):
            return None
        return total_cost(
            usage["cost"] for attempt in self.attempts for usage in attempt.usage.values()
        )

    @property
    def cost_per_success(self) -> float | None:
        """What the agent alone spent on finished trials, for each that passed. None if it reported nothing."""
        return cost_per_success(self.results)

    @property
    def known_costs(self) -> list[float]:
        """For each attempt, US dollars for the requests whose price is known."""
        return [
            sum(usage["cost"] or 0 for usage in attempt.usage.values()) for attempt in self.attempts
        ]

    def to_json(self) -> Json:
        figures = [
            "planned",
            "scored",
            "unscored",
            "missing",
            "passed",
            "failed",
            "tokens",
            "cost",
            "cost_per_success",
        ]
        figures += ["undecided", "outages", "replays", "crashes"]
        figures += [
            "credit",
            "dimensions",
            "measures",
            "advisory",
            "to_review",
            "by_persona",
            "simulator",
            "warnings",
        ]
        return {
            "run": self.id,
            **{
                name: self.plan[name]
                for name in ["suite", "agent", "user", "judge", "seed", "commit", "versions"]
            },
            **{name: getattr(self, name) for name in figures},
            "reported_outages": sum(self.reported_outages.values()),
            "pass_hat": {str(k): asdict(estimate) for k, estimate in self.pass_hat.items()},
            "pass_at": {str(k): asdict(estimate) for k, estimate in self.pass_at.items()},
            "tasks": {
                task: {"passed": passed, "scored": scored}
                for task, (passed, scored) in self.counts.items()
            },
            "unscored_trials": [
                {"task": a.task, "number": a.number, "kind": a.unscored_kind, "reason": a.reason}
                for a in self.results
                if a.outcome == "unscored"
            ],
        }

    def __str__(self) -> str:
        return summary(self)

    def __repr__(self) -> str:
        return (
            f"<Run {self.id}: {self.planned} planned, {self.scored} scored, {self.passed} passed>"
        )


def _settle(stored: list[Attempt]) -> tuple[list[Attempt], list[Attempt], list[Attempt]]:
    """Every attempt that was paid for, the one that stands for each trial, and those that were played again."""
    paid = {attempt.id: attempt for attempt in stored}
    standing: dict[tuple[str, int], Attempt] = {}
    replayed: list[Attempt] = []
    replays = Counter[tuple[str, int]]()
    for attempt in stored:
        slot = attempt.task, attempt.number
        earlier = standing.get(slot)
        if earlier and not _may_be_replaced(earlier):
            continue
        if (
            earlier and Stop(earlier.stop).normal
        ):  # the same conversation graded again, with all of its requests
            del paid[earlier.id]
        elif earlier:
            replayed.append(earlier)
            replays[slot] += earlier.cut_off != "interrupted"  # Ctrl-C uses up no try
        standing[slot] = attempt
        last_try = replays[slot] >= MAX_REPLAYS and attempt.cut_off != "interrupted"
        if last_try and attempt.figures.get("unscored") and Stop(attempt.stop).fault:
            reason = (
                f"played {MAX_REPLAYS + 1} times, and each met an outage; the last {attempt.reason}"
            )
            figures = attempt.figures | {"unscored": "undecided", "credit": 0.0}
            standing[slot] = attempt._replace(reason=reason, figures=figures)
    return list(paid.values()), list(standing.values()), replayed


def _may_be_replaced(attempt: Attempt) -> bool:
    """Only an outage gives way to a later attempt. In release 0.1.0, which stored no kind, any unscored trial did."""
    return attempt.outage or (attempt.outcome == "unscored" and "unscored" not in attempt.figures)


def load_run(id: str | None = None, ledger: str | PathLike[str] = DEFAULT_LEDGER) -> Run:
    """A stored run, by its id or the start or end of that. By default the latest."""
    return Run(Ledger(ledger), id)


def cost_per_success(attempts: Sequence[Attempt]) -> float | None:
    spent = [a.usage["agent"]["cost"] for a in attempts if not a.outage and "agent" in a.usage]
    total, passed = (
        total_cost(spent) if spent else None,
        sum(attempt.outcome == "passed" for attempt in attempts),
    )
    return total / passed if total is not None and passed else None


def _means(rows: Iterable[dict[str, float]]) -> dict[str, float]:
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return {name: fmean(values) for name, values in columns.items()}
