"""Check whether a suite still tells agents apart, from all full runs of one agent."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from math import hypot
from typing import cast

from .. import stats
from .._util.words import counted, listed
from ..message import Json
from ..report.layout import Block, as_text
from ..runs.failures import DEFAULT_K
from ..runs.run import Run
from ..runs.summary import weighting
from ..stats.paired import Tally
from ..stats.planning import Variance
from ..suites.suite import is_hold_out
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
    notes: list[str]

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
        yield self.notes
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

    It pools `run` with the earlier full runs of the same agent in its ledger.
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
        notes=list(weighting(facts[task] for task in counts)),
    )


def _gap(rest: stats.Estimate, held: stats.Estimate) -> Gap:
    """The two groups share no task, so their intervals combine as independent errors do."""
    a, a_low, a_high = cast(list[float], [rest.value, rest.low, rest.high])
    b, b_low, b_high = cast(list[float], [held.value, held.low, held.high])
    gap = a - b
    low = gap - hypot(a - a_low, b_high - b)
    high = gap + hypot(a_high - a, b - b_low)
    return Gap(rest=a, hold_out=b, gap=gap, low=low, high=high)
