"""Whether a suite still tells you something, going by all full runs of one agent."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from math import hypot
from typing import cast

import numpy as np

from .. import stats
from .._util.words import counted, dollars, listed
from ..errors import InputError
from ..message import Json
from ..report.comparison import DEFAULT_K
from ..report.layout import Block, Table, as_text
from ..runs.run import Run
from ..stats.intervals import effective_tasks
from ..stats.paired import Tally
from ..stats.planning import Pilot, Variance
from ..suites.suite import is_hold_out
from ..trial import total_cost
from .history import Pool

RELIABLE, ENOUGH_TRIALS = 0.95, 8


@dataclass(frozen=True)
class Gap:
    """How much better the agent does on the tasks that it was tuned on, in pass^1, with a 95% interval."""

    rest: float
    hold_out: float
    gap: float
    low: float
    high: float


@dataclass(frozen=True)
class Health:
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
        room = "The suite is saturated: it can show a regression, but no gain. Add harder tasks."
        yield f"pass^{self.k} is {str(self.pass_hat)}. {room if self.saturated else ''}"
        if self.undecided:
            yield f"Undecided, and counted as not passed: {counted(self.undecided, 'trial')}."
        lists = {
            "Ready to graduate from capability to regression": self.graduates,
            f"Smoke or critical, but passing under {RELIABLE:.0%} of the time": self.unreliable,
            "Never passed, so check that they can be": self.never_passed,
        }
        yield [f"{title}: {listed(tasks)}." for title, tasks in lists.items() if tasks]
        if gap := self.hold_out:
            yield (
                f"pass^1 is {gap.hold_out:.3f} on the hold-out and {gap.rest:.3f} on the rest: a gap of {gap.gap:+.3f} "
                f"[{gap.low:+.3f}, {gap.high:+.3f}].{' The agent may be overfitted.' if gap.low > 0 else ''}"
            )
        if (variance := self.variance) and variance.task + variance.trial:
            yield (
                f"Roughly {variance.task_share:.0%} of the variance is between tasks ({variance.task:.3f}), and "
                f"{1 - variance.task_share:.0%} between trials of one task ({variance.trial:.3f})."
            )


def health(run: Run) -> Health:
    pool = Pool.around(run)
    facts, counts = pool.spec.task_facts, pool.counts

    def estimate(tasks: list[str], k: int) -> stats.Estimate:
        return stats.pass_hat(
            [counts[task] for task in tasks], k, [facts[task].weight for task in tasks]
        )[k]

    k = min(DEFAULT_K, max(trials for _, trials in counts.values()))
    overall = estimate(list(counts), k)
    reliable = {task for task, (passed, trials) in counts.items() if passed >= RELIABLE * trials}
    proven = {task for task in reliable if counts[task][1] >= ENOUGH_TRIALS}
    held = {task for task in counts if any(map(is_hold_out, facts[task].splits))}
    rest = [task for task in counts if task not in held]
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
        hold_out=_gap(estimate(rest, 1), estimate(sorted(held), 1)) if held and rest else None,
        variance=Variance.of(Tally.of(counts.values())),
    )


def _gap(rest: stats.Estimate, held: stats.Estimate) -> Gap:
    """The two groups share no task, so their intervals combine as independent errors do."""
    (a, a_low, a_high), (b, b_low, b_high) = (
        cast(list[float], [e.value, e.low, e.high]) for e in [rest, held]
    )
    return Gap(
        a, b, a - b, a - b - hypot(a - a_low, b_high - b), a - b + hypot(a_high - a, b - b_low)
    )


MAX_K = 64


@dataclass(frozen=True)
class Design:
    """One choice of trials for each task."""

    trials: int
    detectable_drop: float | None
    """With the tasks that the suite has now."""
    tasks_to_detect: int | None
    """None if pass^k is too low to fall that far."""
    cost: float | None
    """US dollars for one full run of that many tasks."""
    tasks_to_measure: int


@dataclass(frozen=True)
class Sizing:
    run: str
    tasks: int
    undecided: int
    """How many of the pilot's trials are undecided. They count as not passed, as they do in the gate."""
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
        yield f"For pass^{self.k}, going by run {self.run} (cost of a trial: {dollars(self.cost_per_trial)})"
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
    """For a gate that catches a `drop` in pass^k four times in five, and an interval of `precision` on each side."""
    if not (0.0001 <= drop < 1 and 0.0001 <= precision < 1 and 1 <= k <= MAX_K):
        raise InputError(
            f"the drop and the precision must be from 0.0001 to under 1, and k from 1 to {MAX_K}"
        )
    pool = Pool.around(run)
    tally = Tally.of(pool.counts.values())
    if Variance.of(tally) is None:
        raise InputError(
            f"a pilot needs two finished trials of two tasks, and run {run.id} has fewer; use --trials 4"
        )
    pilot, attempts = (
        Pilot.of(tally),
        [attempt for task in pool.attempts.values() for attempt in task],
    )
    costs = [usage["cost"] for attempt in attempts for usage in attempt.usage.values()]
    total = total_cost(costs) if costs else None
    each = None if total is None else total / len(attempts)
    tasks = effective_tasks(
        np.array([pool.spec.task_facts[task].weight for task in pool.counts], dtype=float)
    )

    def design(trials: int) -> Design:
        needed = pilot.tasks_to_detect(drop, trials, k)
        cost = None if each is None or needed is None else each * needed * trials
        now = pilot.detectable_drop(tasks, trials, k)
        return Design(trials, now, needed, cost, pilot.tasks_to_measure(precision, trials, k))

    designs = [design(k << step) for step in range(4)]
    return Sizing(run.id, len(pool.counts), pool.undecided, k, drop, precision, each, designs)
