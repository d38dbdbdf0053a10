"""A run's trials, grouped in the ways that the page shows them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import islice, pairwise
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from ... import stats
from ..._util.files import fingerprint
from ...runs.failures import cause_of, failure_groups
from ...runs.ledger import Attempt
from ...runs.run import Run
from ...runs.spec import RunSpec
from ...trial import Outcome, Stop
from ..changes import Difference, differences
from ..comparison import Comparison, Move

_HISTORY = 10
_SEARCHED = 500  # runs, so that a report takes no longer in a large ledger

ENDINGS = {
    Stop.MAX_STEPS: "Ran out of steps",
    Stop.MAX_TOKENS: "Ran out of tokens",
    Stop.MAX_SECONDS: "Ran out of time",
    Stop.CONTEXT_OVERFLOW: "Overflowed its context",
    Stop.EMPTY_REPLY: "Gave an empty reply",
    Stop.AGENT_ERROR: "The agent's code raised",
    Stop.OUTAGE: "Outage",
    Stop.USER_FAULT: "The simulated user broke",
    Stop.TOOL_FAULT: "A call could not be answered",
    Stop.TIMEOUT: "The trial hung",
    Stop.UNDECIDED: "It could not go on",
}


class Cause(NamedTuple):
    outcome: Outcome
    name: str

    @property
    def key(self) -> str:
        """One word, by which the page's filter knows it."""
        return fingerprint(*self)


class Row(NamedTuple):
    """A task in the grid."""

    id: str
    trials: list[Attempt | None]
    """None where a trial was not run."""
    passed: int
    scored: int
    finished: int
    """Scored or undecided."""
    tags: list[str]
    critical: bool
    weight: float
    causes: set[Cause]

    @property
    def standing(self) -> Literal["always", "sometimes", "never", "open"]:
        """A task stays open while it has no failure but is short of scored trials."""
        if self.passed < self.scored:
            return "sometimes" if self.passed else "never"
        return "always" if self.scored == len(self.trials) else "open"


class Past(NamedTuple):
    run: Run
    changed: list[Difference]
    """What differs from the run before it."""


def tasks(run: Run) -> list[Row]:
    """Make a row for each task, the worst first."""
    found = _by_task(run.results)
    rows = []
    for task, planned in run.spec.tasks.items():
        stored = {attempt.number: attempt for attempt in found[task]}
        # A recording may skip numbers, so go by those that are stored.
        unused = [number for number in range(1, planned + 1) if number not in stored]
        free = unused[: planned - len(stored)]
        trials = [stored.get(number) for number in sorted([*stored, *free])]
        causes = {_cause(attempt) for attempt in found[task] if attempt.outcome != "passed"}
        facts = run.spec.task_facts[task]
        if not trials:  # a gate may stop before it reaches a task
            continue
        passed, scored = run.counts[task]
        row = Row(
            id=task,
            trials=trials,
            passed=passed,
            scored=scored,
            finished=run.tallies[task][1],
            tags=list(facts.tags),
            critical=facts.critical,
            weight=facts.weight,
            causes=causes,
        )
        rows.append(row)
    return sorted(rows, key=_rank)


def _rank(row: Row) -> tuple[float, bool]:
    rate = row.passed / row.finished if row.finished else 1
    return rate, row.standing == "always"


def tags(rows: list[Row]) -> dict[str, int]:
    """How many tasks have each tag, in the order of the alphabet."""
    return dict(sorted(Counter(tag for row in rows for tag in set(row.tags)).items()))


def moves(comparison: Comparison, baseline: Run, rows: list[Row]) -> list[tuple[Move, Row, Row]]:
    """Each task that moved, with its row in both runs: the critical first, then by its fall."""
    before = {row.id: row for row in tasks(baseline)}
    after = {row.id: row for row in rows}
    moved = sorted(comparison.moved, key=lambda move: (not after[move.task].critical, move.change))
    return [(move, before[move.task], after[move.task]) for move in moved]


class Group(NamedTuple):
    """The trials that have one cause."""

    by_task: list[list[Attempt]]
    """The task with the most of them comes first."""
    gain: Mapping[int, float]
    """By k: the rise in pass^k if they all passed."""


def causes(run: Run) -> dict[Cause, Group]:
    """The groups of failures and then those of unscored trials, each with the largest first."""

    def group(attempts: list[Attempt], gain: Mapping[int, float]) -> Group:
        return Group(sorted(_by_task(attempts).values(), key=len, reverse=True), gain)

    found = {
        Cause("failed", failures.cause): group(failures.attempts, failures.gain)
        for failures in failure_groups(run)
    }
    unscored = defaultdict[Cause, list[Attempt]](list)
    for attempt in run.results:
        if attempt.outcome == "unscored":
            unscored[_cause(attempt)].append(attempt)
    for cause in sorted(unscored, key=lambda cause: -len(unscored[cause])):
        found[cause] = group(unscored[cause], {})
    return found


def _cause(attempt: Attempt) -> Cause:
    """Find why a trial did not pass."""
    if attempt.outcome == "failed":
        return Cause(attempt.outcome, cause_of(attempt).kind)
    if attempt.undecided and attempt.figures.crashes and not Stop(attempt.stop).fault:
        return Cause(attempt.outcome, "A tool crashed")
    return Cause(attempt.outcome, ENDINGS.get(Stop(attempt.stop), "A check gave no score"))


def explanation(attempt: Attempt) -> str:
    """A trial's own cause, with its records and values."""
    if attempt.outcome == "failed":
        return cause_of(attempt).text
    return attempt.reason.removeprefix(f"{attempt.stop}: ")


def splits(run: Run) -> dict[str, dict[str, stats.Estimate]]:
    """The mean score in each dimension, and pass^1 for each persona and tag."""

    def passes(attempt: Attempt, groups: Iterable[str]) -> dict[str, float]:
        return dict.fromkeys(groups, attempt.outcome == "passed")

    return {
        "dimension": _split(run, lambda a: a.figures.dimensions),
        "persona": _split(run, lambda a: passes(a, _personas(a))),
        "tag": _split(run, lambda a: passes(a, run.spec.task_facts[a.task].tags)),
    }


def _personas(attempt: Attempt) -> list[str]:
    if not attempt.figures.user:
        return []
    return [attempt.figures.user["persona"]]


def _split(run: Run, scores: Callable[[Attempt], Mapping[str, float]]) -> dict[str, stats.Estimate]:
    """Estimate each group's score as a weighted mean over tasks, the lowest first."""
    groups = defaultdict[str, defaultdict[str, list[float]]](lambda: defaultdict(list))
    for task, attempts in run.finished_by_task.items():
        for attempt in attempts:
            for group, score in scores(attempt).items():
                groups[group][task].append(score)
    found = {}
    for group, by_task in groups.items():
        weights = [run.spec.task_facts[task].weight for task in by_task]
        templates = [run.spec.task_facts[task].template for task in by_task]
        found[group] = stats.interval(
            np.array([*map(fmean, by_task.values())]), np.array(weights, dtype=float), templates
        )
    return dict(sorted(found.items(), key=lambda item: (item[1].value, item[0])))


def history(run: Run) -> list[Past]:
    """This run and those of its suite before it, the newest first.

    There is one more than the page shows if the list is cut.
    """
    if not _is_benchmark(run.spec):
        return []
    suite = run.spec.suite.name
    earlier = islice(run.ledger.newest_runs(before=run.id), _SEARCHED)
    ids = (id for id, spec in earlier if spec.suite.name == suite and _is_benchmark(spec))
    runs = [run, *(Run(run.ledger, id) for id in islice(ids, _HISTORY))]
    changes = [differences(old.spec, new.spec) for new, old in pairwise(runs)]
    return [Past(*pair) for pair in zip(runs, [*changes, []], strict=True)]


def _is_benchmark(spec: RunSpec) -> bool:
    """A gate's run has no rates, and a monitor's has new conversations each time."""
    return not spec.gated and spec.kind != "monitor"


def _by_task(attempts: Iterable[Attempt]) -> dict[str, list[Attempt]]:
    found = defaultdict[str, list[Attempt]](list)
    for attempt in attempts:
        found[attempt.task].append(attempt)
    return found
