"""A run's failed trials, grouped by what went wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import comb

from ..graders.causes import stored_cause
from ..message import Json
from ..trial import Cause, Stop
from .attempts import Attempt
from .results import RunResults

DEFAULT_K = 4


@dataclass(frozen=True)
class FailureGroup:
    """The failed trials that share a kind of cause."""

    cause: str
    attempts: list[Attempt]
    tasks: dict[str, int]
    """How many of the trials each task has, the most first."""
    gain: dict[int, float]
    """By k: the rise in pass^k if all these trials passed. It is empty for a gate's run."""

    @property
    def example(self) -> Attempt:
        """A trial of the task that failed most often in this way."""
        task = next(iter(self.tasks))
        return next(attempt for attempt in self.attempts if attempt.task == task)

    def to_json(self) -> Json:
        example = self.example
        cause = cause_of(example)
        return {
            "cause": self.cause,
            "trials": len(self.attempts),
            "tasks": list(self.tasks),
            "example": {
                "task": example.task,
                "trial": example.number,
                "text": cause.text,
                "step": cause.step,
            },
            "gain": {str(k): gain for k, gain in self.gain.items()},
        }


def cause_of(attempt: Attempt) -> Cause:
    """What went wrong in a failed trial, also in one that an earlier release stored."""
    if attempt.figures.cause:
        return Cause(*attempt.figures.cause)
    return stored_cause(Stop(attempt.stop), attempt.reason, attempt.figures.failed)


def count_causes(attempts: Iterable[Attempt]) -> Counter[str]:
    return Counter(cause_of(attempt).kind for attempt in attempts if attempt.outcome == "failed")


def failure_groups(run: RunResults) -> list[FailureGroup]:
    """Group a run's failed trials, the largest group first. Unscored trials are in none."""
    found = defaultdict[str, list[Attempt]](list)
    for attempt in run.results:
        if attempt.outcome == "failed":
            found[cause_of(attempt).kind].append(attempt)
    totals = _total_weights(run) if found else {}
    groups = []
    for kind, attempts in found.items():
        tasks = dict(Counter(attempt.task for attempt in attempts).most_common())
        gain = {k: _weight_gained(run, tasks, k) / total for k, total in totals.items()}
        groups.append(FailureGroup(kind, attempts, tasks, gain))
    return sorted(groups, key=lambda group: (-len(group.attempts), group.cause))


def _total_weights(run: RunResults) -> dict[int, float]:
    """For k = 1 and the largest k shown, the weight of the tasks that have so many trials."""
    if run.gated:
        return {}
    facts = run.spec.task_facts
    sizes = {task: finished for task, (_, finished) in run.tallies.items()}
    levels = sorted({1, min(max(sizes.values()), DEFAULT_K)})
    return {k: sum(facts[task].weight for task in sizes if sizes[task] >= k) for k in levels}


def _weight_gained(run: RunResults, fixed: dict[str, int], k: int) -> float:
    gained = 0.0
    for task, count in fixed.items():
        passed, finished = run.tallies[task]
        if finished >= k:
            rise = (comb(passed + count, k) - comb(passed, k)) / comb(finished, k)
            gained += rise * run.spec.task_facts[task].weight
    return gained
