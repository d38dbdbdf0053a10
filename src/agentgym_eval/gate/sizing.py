"""How many tasks and trials a wanted sensitivity needs, and what that costs, going by a pilot run."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from ..core.errors import InputError
from ..core.message import Json
from ..core.trial import total_cost
from ..report import Run
from ..report.comparison import DEFAULT_K
from ..report.layout import Block, Table, as_text
from ..report.words import counted, dollars
from ..stats.intervals import effective_tasks
from ..stats.paired import Tally
from ..stats.planning import Pilot, Variance
from .history import Pool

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
        header = ["trials", f"drop seen with {counted(self.tasks, 'task')}", f"tasks to see {self.drop:g}"]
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


def size_suite(run: Run, *, drop: float = 0.1, precision: float = 0.05, k: int = DEFAULT_K) -> Sizing:
    """For a gate that catches a `drop` in pass^k four times in five, and an interval of `precision` on each side."""
    if not (0.0001 <= drop < 1 and 0.0001 <= precision < 1 and 1 <= k <= MAX_K):
        raise InputError(f"the drop and the precision must be from 0.0001 to under 1, and k from 1 to {MAX_K}")
    pool = Pool.around(run)
    tally = Tally.of(pool.counts.values())
    if Variance.of(tally) is None:
        raise InputError(f"a pilot needs two finished trials of two tasks, and run {run.id} has fewer; use --trials 4")
    pilot, attempts = Pilot.of(tally), [attempt for task in pool.attempts.values() for attempt in task]
    costs = [usage["cost"] for attempt in attempts for usage in attempt.usage.values()]
    total = total_cost(costs) if costs else None
    each = None if total is None else total / len(attempts)
    tasks = effective_tasks(np.array([pool.plan["task_facts"][task]["weight"] for task in pool.counts], dtype=float))

    def design(trials: int) -> Design:
        needed = pilot.tasks_to_detect(drop, trials, k)
        cost = None if each is None or needed is None else each * needed * trials
        now = pilot.detectable_drop(tasks, trials, k)
        return Design(trials, now, needed, cost, pilot.tasks_to_measure(precision, trials, k))

    designs = [design(k << step) for step in range(4)]
    return Sizing(run.id, len(pool.counts), pool.undecided, k, drop, precision, each, designs)
