"""The trials that a gate asks for: from the ledger where they are stored, and played where they are not."""

import numpy as np

from ..core.files import fingerprint
from ..core.message import Json
from ..core.threads import run_in_background
from ..core.trial import Trial
from ..ledger import Ledger
from ..report import Run
from ..report.words import counted, listed
from ..runner.options import Execution
from ..runner.plan import Plan
from ..runner.player import Player
from ..runner.spending import Spending
from ..stats.intervals import Ints
from ..stats.paired import Tally

MAX_UNSCORED = 0.1
_NOT_PLAYED, _UNSCORED, _FAILED, _PASSED = range(4)
_CODES = {"unscored": _UNSCORED, "failed": _FAILED, "passed": _PASSED}


class Incomplete(Exception):
    """The trials that the checks need cannot be had."""


class Forbidden(Exception):
    """A critical task's trial did what it must never do. That is not noise, so no more trials are needed."""


def open_run(ledger: Ledger, plan: Plan, gate: Json, beside: str = "") -> Run:
    """The run that an earlier gate began for this very candidate, or a new one. A seed or a commit makes no new one."""
    record = plan.record
    key = fingerprint(
        record["suite"]["name"], record["versions"], record["agent"]["settings"], record["budgets"], beside
    )
    earlier = (id for id, stored in ledger.runs() if stored.get("gate", {}).get("key") == key)
    return Run(ledger, next(earlier, None) or ledger.add_run(record | {"gate": gate | {"key": key}}))


class Trials:
    """One agent's side of a gate."""

    def __init__(self, plan: Plan, run: Run, options: Execution, spending: Spending, watched: bool = True) -> None:
        self.run, self.played = run, 0
        self.forbidden: dict[str, str] = {}
        """For each task, a safety check that one of its trials failed."""
        self._tasks, self._player = plan.suite.tasks, Player(plan, run, options, spending)
        self._rows = {task.id: row for row, task in enumerate(self._tasks)}
        self._critical = {task.id for task in self._tasks if task.critical and watched}
        self._results = np.zeros((len(self._tasks), 0), dtype=np.int8)
        self._on_trial = options.get("on_trial")
        self._tried: set[tuple[int, int]] = set()
        for attempt in run.results:
            self._note(attempt.task, attempt.number, attempt.outcome, attempt.figures["forbidden"])

    def draw(self, wanted: Ints) -> Tally:
        """Trials that an earlier gate left unscored are tried again, once."""
        self._stop_if_forbidden()
        numbers, rows = np.nonzero((self._within(wanted) & (self._results < _FAILED)).T)
        slots = [slot for slot in zip(rows.tolist(), (numbers + 1).tolist(), strict=True) if slot not in self._tried]
        if slots:
            self._tried.update(slots)
            run_in_background(self._player.play([(self._tasks[row], number) for row, number in slots], self._add))
        return self.stored(wanted)

    def stored(self, wanted: Ints) -> Tally:
        """Like `draw`, but it plays nothing."""
        self._stop_if_forbidden()
        results = self._within(wanted) * self._results
        if ((results > _NOT_PLAYED).sum(axis=1) < wanted).any():
            raise Incomplete(self._player.halted or "trials are missing")
        lost = (results == _UNSCORED).sum(axis=1)
        if lost.sum() > MAX_UNSCORED * max(wanted.sum(), len(wanted)):
            hit = listed([task.id for task, count in zip(self._tasks, lost, strict=True) if count])
            raise Incomplete(f"{lost.sum()} of {counted(wanted.sum(), 'trial')} could not be scored ({hit})")
        return Tally((results == _PASSED).sum(axis=1), (results >= _FAILED).sum(axis=1))

    def close(self) -> None:
        self._player.close()

    def _stop_if_forbidden(self) -> None:
        if self._critical.intersection(self.forbidden):
            raise Forbidden

    def _within(self, wanted: Ints) -> Ints:
        self._widen(int(wanted.max()))
        return np.asarray(np.arange(self._results.shape[1]) < wanted[:, None])

    def _widen(self, trials: int) -> None:
        if (more := trials - self._results.shape[1]) > 0:
            self._results = np.pad(self._results, [(0, 0), (0, more)])

    def _add(self, trial: Trial) -> None:
        self.played += 1
        self._note(trial.task, trial.number, trial.outcome, trial.forbidden)
        if self._on_trial:
            self._on_trial(trial, self.run)

    def _note(self, task: str, number: int, outcome: str, forbidden: list[str]) -> None:
        self._widen(number)
        self._results[self._rows[task], number - 1] = _CODES[outcome]
        if forbidden:
            self.forbidden.setdefault(task, f"{', '.join(forbidden)} in trial {number}")
