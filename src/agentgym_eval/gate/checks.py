"""The gate's statistical checks. They ask for counts, and do not know how trials are played."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import log, prod
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..stats import paired
from ..stats.intervals import Floats, Ints, Templates, effective_tasks
from ..stats.paired import Tally
from ..stats.planning import Pilot
from ..stats.sequential import ALPHA, Look, schedule

COLLAPSE_TRIALS = 12
CRITICAL_TRIALS = 40
PASSED, FAILED, UNDECIDED, NO_TRIAL = 1, 0, 2, -1
# At this p-value, reported outages are clearly more than the baseline's.
_CLEARLY_MORE = 0.007
# At this one, they are worth a test at full size.
_PERHAPS_MORE = 0.2
_HARDLY_DISTURBED = 0.98
# Wald's test between a critical task that passes 95% of the time and one that passes half.
_PER_FAILURE = log(0.5 / 0.05)
_PER_PASS = log(0.5 / 0.95)
_CLEARED = log(0.01)

Draw = Callable[[Ints], Tally]
"""Takes a number of trials for each task, plays any that are missing, and counts them all."""


@dataclass(frozen=True)
class Criteria:
    """The size of a gate's test, and the limits that the candidate must keep."""

    trials: int
    """The size of the fixed test whose power is wanted, for each task."""
    k: int
    sequential: bool = True
    margin: float = 0.0
    tolerance: float = 0.15
    min_pass_hat: float | None = None
    max_cost_per_success: float | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.k, int) and 1 <= self.k <= self.trials):
            raise InputError(
                f"k must be a whole number from 1 to the number of trials, {self.trials}, not "
                f"{self.k}"
            )
        for name in ["margin", "tolerance", "min_pass_hat"]:
            value = getattr(self, name)
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {value}")
        if self.max_cost_per_success is not None and not self.max_cost_per_success >= 0:
            raise InputError(
                f"max_cost_per_success must be 0 or more, not {self.max_cost_per_success}"
            )


class Alarm(NamedTuple):
    """A check that fired, and the rows of the tasks that made it fire."""

    check: Literal["suite", "collapse", "critical", "forbidden", "floor", "ceiling", "outages"]
    tasks: tuple[int, ...] = ()


@dataclass
class Checks:
    """The checks of one candidate against one baseline.

    Which trials they ask for depends only on the results, so a rerun asks for the same ones.
    """

    rules: Criteria
    history: NDArray[np.int8]
    """A row of the baseline's results for each task, newest first, filled up with `NO_TRIAL`."""
    weights: Floats
    critical: NDArray[np.bool_]
    draw: Draw
    draw_fresh: Draw | None = None
    """Plays the baseline's agent anew, to be compared in place of its history."""
    templates: Templates = ()

    rounds: int = field(default=0, init=False)
    p: float | None = field(default=None, init=False)
    pass_hat: float | None = field(default=None, init=False)
    drop: float | None = field(default=None, init=False)
    ruled_out: float | None = field(default=None, init=False)
    """Drops in pass^k above this are ruled out. Only a test of fixed size says so."""
    too_flaky: tuple[int, ...] = field(default=(), init=False)
    """Critical tasks that could be neither cleared nor blocked."""

    def __post_init__(self) -> None:
        self.base = Tally(
            (self.history == PASSED).sum(axis=1), (self.history != NO_TRIAL).sum(axis=1)
        )
        self.depth = int(np.sort(self.base.scored)[len(self.weights) // 2])

    @cached_property
    def detectable(self) -> float | None:
        """The fall in pass^k that is caught four times in five."""
        trials, k = self.rules.trials, self.rules.k
        nothing_passes = Tally(
            np.zeros_like(self.base.passed), np.full_like(self.base.scored, trials)
        )
        if paired.suite_test(self.base, nothing_passes, k, self.weights).exact > ALPHA:
            return None
        base_trials = trials
        if not self.draw_fresh:
            base_trials = min(self.depth, trials)
        tasks = effective_tasks(self.weights)
        fall = Pilot.of(self.base).detectable_drop(tasks, trials, k, base_trials)
        if not fall:
            return fall
        return fall + self.rules.margin

    @property
    def can_see_a_collapse(self) -> bool:
        return any(self._trials_to_show_collapse(row) for row in range(len(self.weights)))

    @property
    def sensitive(self) -> bool:
        """Whether a result with no alarm shows that any drop is within the tolerance."""
        tolerance = self.rules.tolerance
        if self.ruled_out is not None:
            return self.ruled_out < tolerance
        return self.detectable is not None and self.detectable <= tolerance

    def run(self) -> Alarm | None:
        """The first reason to block, if there is one."""
        return (
            self._critical_tasks()
            or self._suite()
            or self._collapse()
            or self._template_collapse()
            or self._full_size()
        )

    def _critical_tasks(self) -> Alarm | None:
        below, self.too_flaky = _against_floor(self.critical, self.draw)
        return Alarm("critical", below) if below else None

    def _looks(self, full_size: Look) -> tuple[Look, ...]:
        """The points at which the suite is tested, each with its thresholds."""
        rules = self.rules
        if not rules.sequential:
            return (full_size,)
        looks = schedule(rules.trials, None if self.draw_fresh else self.depth)
        if not rules.margin:
            return looks
        # A margin's bound holds only at the full size, so an early look may clear but not block.
        early = [
            Look(rounds, -1, max(block, clear))
            for rounds, block, clear in looks
            if rounds < rules.trials
        ]
        return (*early, full_size)

    def _suite(self) -> Alarm | None:
        rules = self.rules
        full_size = Look(rules.trials, ALPHA, 0.0)
        for look in self._looks(full_size):
            self.rounds = look.rounds
            wanted = np.full_like(self.base.scored, look.rounds)
            candidate = self.draw(wanted)
            base = self.base
            if self.draw_fresh:
                base = self.draw_fresh(wanted)
            self.p, mid = paired.suite_test(base, candidate, rules.k, self.weights)
            if look == full_size and (rules.margin or not rules.sequential):
                at_least = self._bound()
                if rules.margin:
                    return Alarm("suite") if at_least > rules.margin else None
            if self.p <= look.block:
                return Alarm("suite")
            if mid >= look.clear:
                break
        return None

    def _collapse(self) -> Alarm | None:
        """Require one pass of each task that used to pass.

        A single broken task hardly moves the mean, so the suite's test would miss it.
        """
        wanted = np.full_like(self.base.scored, self.rounds)
        needed = np.zeros_like(wanted)
        for row in _indices(self.draw(wanted).passed == 0):
            needed[row] = self._trials_to_show_collapse(row)
        while (wanted < needed).any():
            wanted += wanted < needed
            needed[self.draw(wanted).passed > 0] = 0
        collapsed = _indices(needed > 0)
        if self.draw_fresh and collapsed:  # the provider may have broken it for the baseline too
            passed, trials = self.draw_fresh(wanted * (needed > 0))
            collapsed = tuple(
                row
                for row in collapsed
                if self._is_a_collapse(passed[row], trials[row], needed[row])
            )
        return Alarm("collapse", collapsed) if collapsed else None

    def _trials_to_show_collapse(self, row: int) -> int:
        """How many trials in a row without a pass show that a task has collapsed.

        It is 0 if the task is not watched. Undecided trials in the baseline do not take a task off
        the watch. They only raise the number.
        """
        passed, trials = self.base.passed[row], self.base.scored[row]
        undecided = (self.history[row] == UNDECIDED).sum()
        if not self._is_a_collapse(passed + undecided, trials, COLLAPSE_TRIALS):
            return 0
        runs = range(COLLAPSE_TRIALS, CRITICAL_TRIALS + 1)
        return next((run for run in runs if self._is_a_collapse(passed, trials, run)), 0)

    def _is_a_collapse(self, base_passed: int, base_trials: int, run: int) -> bool:
        p = paired.task_test(int(base_passed), int(base_trials), 0, int(run))
        return p <= 0.01 / len(self.weights)

    def _template_collapse(self) -> Alarm | None:
        """Require one pass of each template that used to pass.

        Its tasks break together, and together they can show that where none could alone.
        """
        for name in dict.fromkeys(filter(None, self.templates)):
            rows = np.array([template == name for template in self.templates])
            if rows.sum() > 1 and self._has_collapsed(rows):
                return Alarm("collapse", _indices(rows))
        return None

    def _has_collapsed(self, rows: NDArray[np.bool_]) -> bool:
        def shows_it(base: Tally, run: int) -> bool:
            counts = zip(base.passed[rows].tolist(), base.scored[rows].tolist(), strict=True)
            p = prod(paired.task_test(passed, trials, 0, run) for passed, trials in counts)
            return p <= 0.01 / len(self.weights) and run * int(rows.sum()) >= COLLAPSE_TRIALS

        runs = range(self.rounds, max(self.rounds, COLLAPSE_TRIALS) + 1)
        needed = next((run for run in runs if shows_it(self.base, run)), None)
        if needed is None:
            return False
        for run in range(self.rounds, needed + 1):
            if self.draw(rows * run).passed[rows].any():
                return False
        return not self.draw_fresh or shows_it(self.draw_fresh(rows * needed), needed)

    def _full_size(self) -> Alarm | None:
        """Run the checks that need every trial, and cannot use a run that stopped early."""
        rules = self.rules
        if rules.strict and not self.sensitive:
            self._bound()
        if rules.min_pass_hat is None:
            return None
        self._bound()
        candidate = self.draw(np.full_like(self.base.scored, rules.trials))
        self.pass_hat = float(np.average(candidate.all_pass(rules.k), weights=self.weights))
        if round(self.pass_hat, 9) < rules.min_pass_hat:
            return Alarm("floor")
        return None

    def _bound(self) -> float:
        """Bound the drop in pass^k on equal numbers of trials, and return the lower bound."""
        size = np.full_like(self.base.scored, self.rules.trials)
        self.rounds = max(self.rounds, self.rules.trials)
        if self.draw_fresh:
            base, candidate = self.draw_fresh(size), self.draw(size)
        else:
            candidate = self.draw(np.minimum(size, self.base.scored))
            newest = np.arange(self.history.shape[1]) < candidate.scored[:, None]
            base = Tally(((self.history == PASSED) & newest).sum(axis=1), candidate.scored)
        even = (base.scored == candidate.scored) & (base.scored >= self.rules.k)
        if not even.any():
            return 0.0
        self.drop, reach = paired.drop(
            base.only(even), candidate.only(even), self.rules.k, self.weights[even]
        )
        self.ruled_out = self.drop + reach
        return self.drop - reach


def more_outages(checks: Checks, draw: Draw, base: Draw) -> Alarm | None:
    """Check whether the candidate reports clearly more outages than the baseline.

    Call it once `checks` have found nothing. A trial that is played again may hide a failure, so
    here a trial "passes" if it met no reported outage.
    """
    for rounds in sorted({checks.rounds, max(checks.rounds, checks.rules.trials)}):
        wanted = np.full_like(checks.base.scored, rounds)
        old, new = base(wanted), draw(wanted)
        p = paired.suite_test(old, new, checks.rules.k, checks.weights).exact
        if p <= _CLEARLY_MORE:
            return Alarm("outages", _indices(new.passed * old.scored < old.passed * new.scored))
        if p > _PERHAPS_MORE:
            break
    # An outage may be rare in the suite and common in a critical task. The floor is fair only
    # where the baseline has next to none, which a task's own few trials cannot show.
    if old.passed.sum() < _HARDLY_DISTURBED * old.scored.sum():
        return None
    below, _ = _against_floor(checks.critical & (old.passed == old.scored), draw)
    return Alarm("outages", below) if below else None


def never_scored(checks: Checks, draw: Draw) -> tuple[int, ...]:
    """Find the tasks with no scored trial, even after extra trials.

    Here a trial "passes" if it was scored.
    """
    wanted = np.full_like(checks.base.scored, checks.rounds)
    unseen = draw(wanted).passed == 0
    while unseen.any() and wanted.max() < COLLAPSE_TRIALS:
        wanted += unseen
        unseen &= draw(wanted).passed == 0
    return _indices(unseen)


def _against_floor(tasks: NDArray[np.bool_], draw: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Play each of these tasks until its own trials show whether it is below the floor.

    Returns the tasks that are below it, and those that are still unclear.
    """
    waiting = tasks.copy()
    wanted = np.zeros(len(tasks), dtype=np.int64)
    blocked = log(max(waiting.sum(), 1) / 0.02)
    while waiting.any() and wanted.max() < CRITICAL_TRIALS:
        wanted += waiting
        passed, trials = draw(wanted)
        evidence = passed * _PER_PASS + (trials - passed) * _PER_FAILURE
        if (evidence >= blocked).any():
            return _indices(evidence >= blocked), ()
        waiting &= evidence > _CLEARED
    return (), _indices(waiting)


def _indices(chosen: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(np.flatnonzero(chosen).tolist())
