"""Whether a suite still tells you something, going by all full runs of one agent."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from math import hypot
from typing import cast

from .. import stats
from ..core.message import Json
from ..report import Run
from ..report.comparison import DEFAULT_K
from ..report.layout import Block, as_text
from ..report.words import counted, listed, with_interval
from ..stats.paired import Tally
from ..stats.planning import Variance
from ..suites.suite import is_hold_out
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
        yield f"pass^{self.k} is {with_interval(self.pass_hat)}. {room if self.saturated else ''}"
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
    facts, counts = pool.plan["task_facts"], pool.counts

    def estimate(tasks: list[str], k: int) -> stats.Estimate:
        return stats.pass_hat([counts[task] for task in tasks], k, [facts[task]["weight"] for task in tasks])[k]

    k = min(DEFAULT_K, max(trials for _, trials in counts.values()))
    overall = estimate(list(counts), k)
    reliable = {task for task, (passed, trials) in counts.items() if passed >= RELIABLE * trials}
    proven = {task for task in reliable if counts[task][1] >= ENOUGH_TRIALS}
    held = {task for task in counts if any(map(is_hold_out, facts[task]["splits"]))}
    rest = [task for task in counts if task not in held]
    return Health(
        suite=pool.plan["suite"]["name"],
        agent=pool.plan["agent"]["name"],
        runs=pool.runs,
        tasks=len(counts),
        undecided=pool.undecided,
        k=k,
        pass_hat=overall,
        saturated=(overall.value or 0) >= RELIABLE,
        graduates=[task for task in counts if task in proven and facts[task]["tier"] == "capability"],
        unreliable=[t for t in counts if t not in reliable and (facts[t]["critical"] or facts[t]["tier"] == "smoke")],
        never_passed=[task for task, (passed, trials) in counts.items() if not passed and trials >= ENOUGH_TRIALS],
        hold_out=_gap(estimate(rest, 1), estimate(sorted(held), 1)) if held and rest else None,
        variance=Variance.of(Tally.of(counts.values())),
    )


def _gap(rest: stats.Estimate, held: stats.Estimate) -> Gap:
    """The two groups share no task, so their intervals combine as independent errors do."""
    (a, a_low, a_high), (b, b_low, b_high) = (cast(list[float], [e.value, e.low, e.high]) for e in [rest, held])
    return Gap(a, b, a - b, a - b - hypot(a - a_low, b_high - b), a - b + hypot(a_high - a, b - b_low))
