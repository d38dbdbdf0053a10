"""Check a suite's health and work out the size it needs, from all full runs of one agent."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from math import hypot
from typing import cast

import numpy as np

from .. import stats
from .._util.words import counted, dollars, listed
from ..errors import InputError
from ..message import Json
from ..report.layout import Block, Table, as_text
from ..runs.failures import DEFAULT_K
from ..runs.run import Run
from ..stats.intervals import effective_tasks
from ..stats.paired import Tally
from ..stats.planning import Pilot, Variance
from ..suites.suite import is_hold_out
from ..trial import total_cost
from .history import Pool

RELIABLE = 0.95
ENOUGH_TRIALS = 8


@dataclass(frozen=True)
class Gap:
    """How much higher pass^1 is on the tuning tasks than on the hold-out, with a 95% interval."""

    rest: float
    hold_out: float
    gap: float
    low: float
    high: float


@dataclass(frozen=True)
class Health:
    """What the pooled runs of one agent show about a suite and its tasks."""

    suite: str
    agent: str
    runs: list[str]
    tasks: int
    undecided: int
    """How many trials are undecided. Every figure counts them as not passed."""
    k: int
    pass_hat: stats.Estimate
    saturated: bool
    graduates: list[str]
    """Capability tasks that now pass reliably."""
    unreliable: list[str]
    """Smoke and critical tasks that do not."""
    never_passed: list[str]
    hold_out: Gap | None
    variance: Variance | None

    def to_json(self) -> Json:
        return asdict(self)

    def __str__(self) -> str:
        return as_text(self._page())

    def _page(self) -> Iterator[Block]:
        size = f"{counted(self.tasks, 'task')}, full runs pooled: {len(self.runs)}"
        yield f"Suite {self.suite} with agent {self.agent}: {size}"
        advice = ""
        if self.saturated:
            advice = (
                "The suite is saturated: it can show a regression, but no gain. Add harder tasks."
            )
        yield f"pass^{self.k} is {self.pass_hat!s}. {advice}"
        if self.undecided:
            yield f"Undecided, and counted as not passed: {counted(self.undecided, 'trial')}."
        lists = {
            "Ready to graduate from capability to regression": self.graduates,
            f"Smoke or critical, but passing under {RELIABLE:.0%} of the time": self.unreliable,
            "Never passed, so check that they can be": self.never_passed,
        }
        yield [f"{title}: {listed(tasks)}." for title, tasks in lists.items() if tasks]
        gap = self.hold_out
        if gap:
            line = (
                f"pass^1 is {gap.hold_out:.3f} on the hold-out and {gap.rest:.3f} on the rest: "
                f"a gap of {gap.gap:+.3f} [{gap.low:+.3f}, {gap.high:+.3f}]."
            )
            if gap.low > 0:
                line += " The agent may be overfitted."
            yield line
        variance = self.variance
        if variance and variance.task + variance.trial:
            yield (
                f"Roughly {variance.task_share:.0%} of the variance is between tasks "
                f"({variance.task:.3f}), and {1 - variance.task_share:.0%} between trials of one "
                f"task ({variance.trial:.3f})."
            )


def health(run: Run) -> Health:
    """Report whether a suite is saturated or overfitted, and which tasks need attention.

    It pools `run` with the other full runs of the same agent in its ledger.
    """
    pool = Pool.around(run)
    facts = pool.spec.task_facts
    counts = pool.counts

    def estimate(tasks: list[str], k: int) -> stats.Estimate:
        return stats.pass_hat(
            [counts[task] for task in tasks],
            k,
            [facts[task].weight for task in tasks],
            [facts[task].template for task in tasks],
        )[k]

    k = min(DEFAULT_K, max(trials for _, trials in counts.values()))
    overall = estimate(list(counts), k)
    reliable = {task for task, (passed, trials) in counts.items() if passed >= RELIABLE * trials}
    proven = {task for task in reliable if counts[task][1] >= ENOUGH_TRIALS}
    held = {task for task in counts if any(map(is_hold_out, facts[task].splits))}
    rest = [task for task in counts if task not in held]
    hold_out = None
    if held and rest:
        hold_out = _gap(estimate(rest, 1), estimate(sorted(held), 1))
    return Health(
        suite=pool.spec.suite.name,
        agent=pool.spec.agent.name,
        runs=pool.runs,
        tasks=len(counts),
        undecided=pool.undecided,
        k=k,
        pass_hat=overall,
        saturated=(overall.value or 0) >= RELIABLE,
        graduates=[task for task in counts if task in proven and facts[task].tier == "capability"],
        unreliable=[
            t
            for t in counts
            if t not in reliable and (facts[t].critical or facts[t].tier == "smoke")
        ],
        never_passed=[
            task
            for task, (passed, trials) in counts.items()
            if not passed and trials >= ENOUGH_TRIALS
        ],
        hold_out=hold_out,
        variance=Variance.of(Tally.of(counts.values())),
    )


def _gap(rest: stats.Estimate, held: stats.Estimate) -> Gap:
    """The two groups share no task, so their intervals combine as independent errors do."""
    a, a_low, a_high = cast(list[float], [rest.value, rest.low, rest.high])
    b, b_low, b_high = cast(list[float], [held.value, held.low, held.high])
    gap = a - b
    low = gap - hypot(a - a_low, b_high - b)
    high = gap + hypot(a_high - a, b - b_low)
    return Gap(rest=a, hold_out=b, gap=gap, low=low, high=high)


MAX_K = 64


@dataclass(frozen=True)
class Design:
    """One choice of trials for each task."""

    trials: int
    detectable_drop: float | None
    """The smallest drop that can be detected with the tasks that the suite has now."""
    tasks_to_detect: int | None
    """None if pass^k is too low to fall that far."""
    cost: float | None
    """US dollars for one full run of that many tasks."""
    tasks_to_measure: int


@dataclass(frozen=True)
class Sizing:
    """How many tasks a suite needs, and at what cost, for several numbers of trials."""

    run: str
    tasks: int
    undecided: int
    """How many of the pilot's trials are undecided. As in the gate, they count as not passed."""
    k: int
    drop: float
    precision: float
    cost_per_trial: float | None
    designs: list[Design]

    def to_json(self) -> Json:
        return asdict(self)

    def __str__(self) -> str:
        return as_text(self._page())

    def _page(self) -> Iterator[Block]:
        yield (
            f"For pass^{self.k}, going by run {self.run} (cost of a trial: "
            f"{dollars(self.cost_per_trial)})"
        )
        header = [
            "trials",
            f"drop seen with {counted(self.tasks, 'task')}",
            f"tasks to see {self.drop:g}",
        ]
        header += ["cost of that run", f"tasks for +/-{self.precision:g}"]
        rows = [
            [
                str(design.trials),
                "none" if design.detectable_drop is None else f"{design.detectable_drop:.2f}",
                str(design.tasks_to_detect or "it cannot fall that far"),
                dollars(design.cost),
                str(design.tasks_to_measure),
            ]
            for design in self.designs
        ]
        yield Table(header, rows)
        if self.undecided:
            yield f"Undecided, and counted as not passed: {counted(self.undecided, 'trial')}."
        yield "These are rough: a pilot of 50 tasks and 4 trials can be off by a third."


def size_suite(
    run: Run, *, drop: float = 0.1, precision: float = 0.05, k: int = DEFAULT_K
) -> Sizing:
    """Estimate how many tasks and trials a suite needs, with `run` as the pilot.

    The sizes are for a gate that catches a `drop` in pass^k four times in five, and for an interval
    of `precision` on each side.
    """
    if not (0.0001 <= drop < 1 and 0.0001 <= precision < 1 and 1 <= k <= MAX_K):
        raise InputError(
            f"the drop and the precision must be from 0.0001 to under 1, and k from 1 to {MAX_K}"
        )
    pool = Pool.around(run)
    tally = Tally.of(pool.counts.values())
    if Variance.of(tally) is None:
        raise InputError(
            f"a pilot needs two finished trials of two tasks, and run {run.id} has fewer; use "
            "--trials 4"
        )
    pilot = Pilot.of(tally)
    each = _cost_per_trial(pool)
    tasks = effective_tasks(
        np.array([pool.spec.task_facts[task].weight for task in pool.counts], dtype=float)
    )

    def design(trials: int) -> Design:
        needed = pilot.tasks_to_detect(drop, trials, k)
        cost = None
        if each is not None and needed is not None:
            cost = each * needed * trials
        return Design(
            trials=trials,
            detectable_drop=pilot.detectable_drop(tasks, trials, k),
            tasks_to_detect=needed,
            cost=cost,
            tasks_to_measure=pilot.tasks_to_measure(precision, trials, k),
        )

    return Sizing(
        run=run.id,
        tasks=len(pool.counts),
        undecided=pool.undecided,
        k=k,
        drop=drop,
        precision=precision,
        cost_per_trial=each,
        designs=[design(k * times) for times in (1, 2, 4, 8)],
    )


def _cost_per_trial(pool: Pool) -> float | None:
    attempts = [attempt for found in pool.attempts.values() for attempt in found]
    costs = [attempt.full_cost(role) for attempt in attempts for role in attempt.usage]
    if not costs:
        return None
    total = total_cost(costs)
    if total is None:
        return None
    return total / len(attempts)
