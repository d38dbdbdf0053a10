"""Supply the trials that a gate asks for, from the ledger if stored and else by playing them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.threads import run_in_background
from .._util.words import counted, listed, one_line
from ..runs.ledger import Attempt
from ..runs.plan import Execution, Plan
from ..runs.run import Run
from ..runs.runner import Runner
from ..runs.spending import Spending
from ..stats.intervals import Ints
from ..trial import Trial
from .history import met_reported_outage

MAX_TRIES = 3
"""How often one gate plays a trial that meets outages. Other replays are left for a later gate."""
_SURELY_DOWN = 5
"""If this many trials all meet an outage together, retrying at once would only use up replays."""
_NOT_PLAYED, _OUTAGE, _AWAITS_GRADE, _UNDECIDED, _FAILED, _PASSED = range(6)


class Incomplete(Exception):
    """The trials that the checks need cannot be had."""


class Forbidden(Exception):
    """A critical task's trial took a forbidden action. That is not noise, so the gate stops."""


class Counts(NamedTuple):
    """For each task, how many of the requested trials are of each kind. None is an outage."""

    passed: Ints
    scored: Ints
    undisturbed: Ints
    """Those that met no outage reported by the agent's code or a tool."""


Side = Callable[[Ints], Counts]
"""Takes a number of trials for each task, plays any that are missing, and counts them."""


class Trials:
    """One agent's side of a gate."""

    def __init__(
        self, plan: Plan, run: Run, options: Execution, spending: Spending, watched: bool = True
    ) -> None:
        self.run = run
        self.played = 0
        self.forbidden: dict[str, str] = {}
        """For each task, a safety check that one of its trials failed."""
        self._tasks = plan.suite.tasks
        self._runner = Runner(plan, run, options, spending)
        self._rows = {task.id: row for row, task in enumerate(self._tasks)}
        self._critical = {task.id for task in self._tasks if task.critical and watched}
        self._results = np.zeros((len(self._tasks), 0), dtype=np.int8)
        self._disturbed = np.zeros((len(self._tasks), 0), dtype=bool)
        self._tries = Counter[tuple[int, int]]()
        self._last_outage = ""
        self._read(run)

    def count(self, wanted: Ints) -> Counts:
        """Count the first `wanted` trials of each task, playing those that are missing.

        Raises `Incomplete` unless all are finished, since any outage could hide a failure.
        """
        self._stop_if_forbidden()
        self._widen(int(wanted.max()))
        within = np.arange(self._results.shape[1]) < wanted[:, None]
        for _ in range(MAX_TRIES):
            if not self._play(within):
                break
        self._stop_if_forbidden()
        results = self._results
        if self._runner.halted and (within & (results < _UNDECIDED)).any():
            raise Incomplete(self._runner.halted)
        lost = (within & (results < _UNDECIDED)).sum(axis=1)
        if lost.any():
            hit = listed([task.id for task, count in zip(self._tasks, lost, strict=True) if count])
            raise Incomplete(
                f"outages left {lost.sum()} of {counted(wanted.sum(), 'trial')} unscored ({hit}); "
                f"the last: {one_line(self._last_outage, 200)}"
            )
        return Counts(
            passed=(within & (results == _PASSED)).sum(axis=1),
            scored=(within & (results >= _FAILED)).sum(axis=1),
            undisturbed=(within & ~self._disturbed).sum(axis=1),
        )

    def note_forbidden(self, attempt: Attempt | Trial, checks: list[str]) -> None:
        if checks and attempt.task in self._rows:
            self.forbidden.setdefault(
                attempt.task, f"{', '.join(checks)} in trial {attempt.number}"
            )

    def close(self) -> None:
        self._runner.close()

    def _play(self, within: NDArray[np.bool_]) -> bool:
        """Play what is missing or met an outage. Returns whether another try is worth it."""
        numbers, rows = np.nonzero((within & (self._results < _UNDECIDED)).T)
        slots = [
            slot
            for slot in zip(rows.tolist(), numbers.tolist(), strict=True)
            if self._may_try(slot)
        ]
        if not slots:
            return False
        self._tries.update(slots)
        run_in_background(
            self._runner.run([(self._tasks[row], index + 1) for row, index in slots], self._add)
        )
        lost = sum(self._results[slot] < _UNDECIDED for slot in slots)
        if not lost:
            return False
        # Read the ledger again, to learn which trials have used up their replays.
        self._read(Run(self.run.ledger, self.run.id))
        self._stop_if_forbidden()
        return not self._runner.halted and (lost < len(slots) or lost < _SURELY_DOWN)

    def _may_try(self, slot: tuple[int, int]) -> bool:
        # The runner grades what it found stored when it was made. It would play a later trial anew.
        if self._results[slot] == _AWAITS_GRADE:
            return self._tries[slot] < 1
        return self._tries[slot] < MAX_TRIES

    def _stop_if_forbidden(self) -> None:
        if self._critical.intersection(self.forbidden):
            raise Forbidden

    def _widen(self, trials: int) -> None:
        more = trials - self._results.shape[1]
        if more > 0:
            self._results = np.pad(self._results, [(0, 0), (0, more)])
            self._disturbed = np.pad(self._disturbed, [(0, 0), (0, more)])

    def _read(self, run: Run) -> None:
        for attempt in run.results:
            self._note(attempt, attempt.figures.forbidden)
            if attempt.awaits_grade:
                self._results[self._rows[attempt.task], attempt.number - 1] = _AWAITS_GRADE
        for task, number in met_reported_outage(run):
            self._disturbed[self._rows[task], number - 1] = True

    def _add(self, trial: Trial) -> None:
        self.played += 1
        self._note(trial, trial.forbidden)
        if trial.outage:
            self._last_outage = trial.reason

    def _note(self, trial: Attempt | Trial, forbidden: list[str]) -> None:
        self._widen(trial.number)
        codes = {
            "passed": _PASSED,
            "failed": _FAILED,
            "unscored": _OUTAGE if trial.outage else _UNDECIDED,
        }
        self._results[self._rows[trial.task], trial.number - 1] = codes[trial.outcome]
        self.note_forbidden(trial, forbidden)


class Continued:
    """A side that counts the trials of earlier runs first, as if those had never stopped."""

    def __init__(
        self, earlier: Sequence[tuple[Run, set[str]]], tasks: list[str], new: Side
    ) -> None:
        """`earlier` has each run, oldest first, with the tasks whose trials count."""
        found: dict[str, list[tuple[bool, bool, bool]]] = {task: [] for task in tasks}
        # Reported outages that were never played again. The next trial stands in for each.
        owed: Counter[str] = Counter()
        for run, counting in earlier:
            disturbed = met_reported_outage(run)
            for attempt in run.results:
                task = attempt.task
                if task not in counting:
                    continue
                reported = (task, attempt.number) in disturbed
                if attempt.outage:
                    owed[task] += reported
                    continue
                passed = attempt.outcome == "passed"
                scored = not attempt.undecided
                undisturbed = not (reported or owed[task])
                found[task].append((passed, scored, undisturbed))
                owed[task] = max(owed[task] - 1, 0)

        self._new = new
        self._stored = np.array([len(found[task]) for task in tasks])
        self._owed = np.array([owed[task] for task in tasks])
        self._totals = np.zeros(
            (len(tasks), self._stored.max() + 1, len(Counts._fields)), dtype=np.int64
        )
        for row, task in enumerate(tasks):
            if found[task]:
                self._totals[row, 1 : len(found[task]) + 1] = np.cumsum(found[task], axis=0)

    def __call__(self, wanted: Ints) -> Counts:
        stored = np.minimum(wanted, self._stored)
        old = Counts(*self._totals[np.arange(len(wanted)), stored].T)
        new = self._new(wanted - stored)
        standing_in = self._new(np.minimum(wanted - stored, self._owed))
        undisturbed = old.undisturbed + new.undisturbed - standing_in.undisturbed
        return Counts(old.passed + new.passed, old.scored + new.scored, undisturbed)
