"""Work out how many tasks and trials a suite needs, from a pilot run."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from .._util.words import counted, dollars
from ..errors import InputError
from ..message import Json
from ..report.layout import Block, Table, as_text
from ..runs.failures import DEFAULT_K
from ..runs.run import Run
from ..stats.intervals import effective_tasks
from ..stats.paired import Tally
from ..stats.planning import Pilot, Variance
from ..trial import total_cost
from .history import Pool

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
