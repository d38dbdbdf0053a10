"""A run as it is stored in a ledger."""

from functools import cached_property
from os import PathLike

from ..errors import InputError, unknown
from ..trial import Trial
from .ledger import DEFAULT_LEDGER, Ledger
from .results import RunResults
from .summary import summary


class Run(RunResults):
    """A stored run's results and trials, as they stood when this object was made."""

    def __init__(self, ledger: Ledger, id: str | None = None) -> None:
        self.ledger = ledger
        id, spec = ledger.find_run(id)
        super().__init__(id, spec, ledger.attempts(id))

    @cached_property
    def trials(self) -> list[Trial]:
        return [self.ledger.trial(attempt) for attempt in self.results]

    def trial(self, task: str | None = None, number: int | None = None) -> Trial:
        """Return one trial. If several fit, a failed one is preferred, and then an unscored one."""
        if task is not None and task not in self.spec.tasks:
            raise InputError(f"run {self.id}: {unknown('task', task, self.spec.tasks)}")
        fitting = [a for a in self.results if task in (None, a.task) and number in (None, a.number)]
        if not fitting:
            raise InputError(f"run {self.id} has no such trial stored")
        worst = min(
            fitting, key=lambda attempt: ["failed", "unscored", "passed"].index(attempt.outcome)
        )
        return self.ledger.trial(worst)

    def __str__(self) -> str:
        return summary(self)

    def __repr__(self) -> str:
        return (
            f"<Run {self.id}: {self.planned} planned, {self.scored} scored, {self.passed} passed>"
        )


def load_run(id: str | None = None, ledger: str | PathLike[str] = DEFAULT_LEDGER) -> Run:
    """Load a stored run by its id, or the start or end of its id. The default is the latest."""
    return Run(Ledger(ledger), id)
