"""The gate's statistical checks. They ask for trials and read counts, and know nothing of how trials are played."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import log
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..stats import paired
from ..stats.intervals import Floats, Ints, effective_tasks
from ..stats.paired import Tally
from ..stats.planning import Pilot
from ..stats.sequential import ALPHA, Look, schedule

COLLAPSE_TRIALS, CRITICAL_TRIALS = 12, 40
PASSED, FAILED, UNDECIDED, NO_TRIAL = 1, 0, 2, -1
# The p-values at which reported outages are clearly more than the baseline's, and are worth a full-size look.
_CLEARLY_MORE, _PERHAPS_MORE = 0.007, 0.2
_HARDLY_DISTURBED = 0.98
# Wald's test between a critical task that passes 95% of the time and one that passes half.
_PER_FAILURE, _PER_PASS, _CLEARED = log(0.5 / 0.05), log(0.5 / 0.95), log(0.01)

Draw = Callable[[Ints], Tally]
"""The counts among each task's first so many trials, which are played if they have not been. All of them count."""


@dataclass(frozen=True)
class Rules:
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
                f"k must be a whole number from 1 to the number of trials, {self.trials}, not {self.k}"
            )
        for name in ["margin", "tolerance", "min_pass_hat"]:
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {value}")
        if self.max_cost_per_success is not None and not self.max_cost_per_success >= 0:
            raise InputError(
                f"max_cost_per_success must be 0 or more, not {self.max_cost_per_success}"
            )


class Finding(NamedTuple):
    check: Literal["suite", "collapse", "critical", "forbidden", "floor", "ceiling", "outages"]
    tasks: tuple[int, ...] = ()


@dataclass
class Checks:
    """One candidate against one baseline. What it asks for follows from the results alone, so a rerun retraces it."""

    rules: Rules
    history: NDArray[np.int8]
    """A row of the baseline's results for each task, newest first, filled up with `NO_TRIAL`."""
    weights: Floats
    critical: NDArray[np.bool_]
    draw: Draw
    draw_fresh: Draw | None = None
    """Plays the baseline's agent anew, to be compared in place of its history."""

    rounds: int = field(default=0, init=False)
    p: float | None = field(default=None, init=False)
    pass_hat: float | None = field(default=None, init=False)
    drop: float | None = field(default=None, init=False)
    ruled_out: float | None = field(default=None, init=False)
    """Drops in pass^k above this are ruled out. Only a test of fixed size says so."""
    unsettled: tuple[int, ...] = field(default=(), init=False)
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
        base_trials = trials if self.draw_fresh else min(self.depth, trials)
        fall = Pilot.of(self.base).detectable_drop(
            effective_tasks(self.weights), trials, k, base_trials
        )
        return fall and fall + self.rules.margin

    @property
    def can_see_a_collapse(self) -> bool:
        return any(self._run_for_a_collapse(row) for row in range(len(self.weights)))

    @property
    def sensitive(self) -> bool:
        """Finding nothing means that any drop is within the tolerance."""
        tolerance = self.rules.tolerance
        if self.ruled_out is not None:
            return self.ruled_out < tolerance
        return self.detectable is not None and self.detectable <= tolerance

    def run(self) -> Finding | None:
        """The first reason to block, if there is one."""
        return self._critical_tasks() or self._suite() or self._collapse() or self._full_size()

    def _critical_tasks(self) -> Finding | None:
        below, self.unsettled = _against_floor(self.critical, self.draw)
        return Finding("critical", below) if below else None

    def _suite(self) -> Finding | None:
        rules, looks = self.rules, (Look(self.rules.trials, ALPHA, 0.0),)
        early = (
            schedule(rules.trials, None if self.draw_fresh else self.depth)
            if rules.sequential
            else looks
        )
        if (
            rules.margin
        ):  # its bound holds at the full size only, so it may clear early but not block
            clearing = (
                Look(rounds, -1, max(block, clear))
                for rounds, block, clear in early
                if rounds < rules.trials
            )
            early = (*clearing, *looks)
        for look in early:
            self.rounds, wanted = look.rounds, np.full_like(self.base.scored, look.rounds)
            candidate = self.draw(wanted)
            base = self.draw_fresh(wanted) if self.draw_fresh else self.base
            self.p, mid = paired.suite_test(base, candidate, rules.k, self.weights)
            if look in looks and (rules.margin or not rules.sequential):
                at_least = self._bound()
                if rules.margin:
                    return Finding("suite") if at_least > rules.margin else None
            if self.p <= look.block:
                return Finding("suite")
            if mid >= look.clear:
                break
        return None

    def _collapse(self) -> Finding | None:
        """One task that stops working hardly moves the mean, so each that used to pass must pass once."""
        wanted = np.full_like(self.base.scored, self.rounds)
        needed = np.zeros_like(wanted)
        for row in _indices(self.draw(wanted).passed == 0):
            needed[row] = self._run_for_a_collapse(row)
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
        return Finding("collapse", collapsed) if collapsed else None

    def _run_for_a_collapse(self, row: int) -> int:
        """How many trials in a row without a pass show that a task has collapsed, or 0 if it is not watched.

        Undecided trials in the baseline do not take a task off the watch. They only make the run longer.
        """
        passed, trials = self.base.passed[row], self.base.scored[row]
        if not self._is_a_collapse(
            passed + (self.history[row] == UNDECIDED).sum(), trials, COLLAPSE_TRIALS
        ):
            return 0
        runs = range(COLLAPSE_TRIALS, CRITICAL_TRIALS + 1)
        return next((run for run in runs if self._is_a_collapse(passed, trials, run)), 0)

    def _is_a_collapse(self, base_passed: int, base_trials: int, run: int) -> bool:
        return paired.task_test(int(base_passed), int(base_trials), 0, int(run)) <= 0.01 / len(
            self.weights
        )

    def _full_size(self) -> Finding | None:
        """What cannot be read from a run that stopped early."""
        rules = self.rules
        if rules.strict and not self.sensitive:
            self._bound()
        if rules.min_pass_hat is None:
            return None
        self._bound()
        candidate = self.draw(np.full_like(self.base.scored, rules.trials))
        self.pass_hat = float(np.average(candidate.all_pass(rules.k), weights=self.weights))
        return Finding("floor") if round(self.pass_hat, 9) < rules.min_pass_hat else None

    def _bound(self) -> float:
        """Bound the drop in pass^k on equal numbers of trials, and return the least that it can be."""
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


def more_outages(checks: Checks, draw: Draw, base: Draw) -> Finding | None:
    """Whether the candidate reports clearly more outages than the baseline, once `checks` have found nothing.

    A trial that is played again may hide a failure. So here a trial "passes" if it met no reported outage.
    """
    for rounds in sorted({checks.rounds, max(checks.rounds, checks.rules.trials)}):
        wanted = np.full_like(checks.base.scored, rounds)
        old, new = base(wanted), draw(wanted)
        p = paired.suite_test(old, new, checks.rules.k, checks.weights).exact
        if p <= _CLEARLY_MORE:
            return Finding("outages", _indices(new.passed * old.scored < old.passed * new.scored))
        if p > _PERHAPS_MORE:
            break
    # An outage may be rare in the suite and common in a critical task. The floor is fair only where the baseline has
    # next to none, which a task's own few trials cannot show.
    if old.passed.sum() < _HARDLY_DISTURBED * old.scored.sum():
        return None
    below, _ = _against_floor(checks.critical & (old.passed == old.scored), draw)
    return Finding("outages", below) if below else None


def never_scored(checks: Checks, draw: Draw) -> tuple[int, ...]:
    """The tasks of which nothing was seen, though each got more trials. Here a trial "passes" if it was scored."""
    wanted = np.full_like(checks.base.scored, checks.rounds)
    unseen = draw(wanted).passed == 0
    while unseen.any() and wanted.max() < COLLAPSE_TRIALS:
        wanted += unseen
        unseen &= draw(wanted).passed == 0
    return _indices(unseen)


def _against_floor(tasks: NDArray[np.bool_], draw: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Play each of these tasks until its own trials settle it. Returns those below the floor, and the unsettled."""
    waiting, wanted = tasks.copy(), np.zeros(len(tasks), dtype=np.int64)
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
