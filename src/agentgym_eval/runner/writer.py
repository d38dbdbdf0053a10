"""The one writer of a run: it holds the run's lock, accounts for every attempt, and says when to stop."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.trial import Request, Stop, Trial
from ..ledger import Attempt, CutOff
from ..report import Run
from ..report.run import MAX_REPLAYS
from .journal import Journal, Slot
from .plan import Plan
from .spending import Spending

MAX_OUTAGES_IN_A_ROW = 50

terminating = threading.Event()
"""Set by a command that unwinds on SIGTERM as it does on Ctrl-C. The trials that it cuts off count as killed."""

_REASONS: dict[CutOff, str] = {
    "killed": "its process was killed while it was being played",
    "interrupted": "the run was interrupted while it was being played",
}


class RunWriter:
    """Making one stores what a killed process left in flight. Trials are played between `open` and `close`."""

    def __init__(self, plan: Plan, run: Run, spending: Spending) -> None:
        spending.check_prices(plan)
        spending.recall(plan.agent, run.attempts)
        self._plan, self._ledger, self._run, self._spending = plan, run.ledger, run.id, spending
        self.journal = Journal(None)
        self.latest = {(attempt.task, attempt.number): attempt for attempt in run.results}
        """The attempt that stands for each trial, where there was one before or it may yet be replaced."""
        self.tries_lost = Counter((a.task, a.number) for a in run.attempts if _uses_a_try(a))
        self.ever_killed = {(a.task, a.number) for a in run.attempts if a.cut_off == "killed"}
        self._newest = max((attempt.id for attempt in run.attempts), default=0)
        self._flying: set[Slot] = set()
        self._outages = 0
        self._held: ExitStack | None = None
        with self._claimed():
            pass

    @property
    def halted(self) -> str | None:
        """Why no more trials may start. The rest wait for a resume."""
        if self._outages >= MAX_OUTAGES_IN_A_ROW:
            return f"{MAX_OUTAGES_IN_A_ROW} outages in a row"
        return self._spending.exhausted

    def is_final(self, slot: Slot) -> bool:
        """Whether a trial that was attempted may be neither played nor graded again."""
        attempt = self.latest.get(slot)
        if attempt is None:
            return False
        bounded = "unscored" in attempt.figures  # release 0.1.0 had no bound, so its outages get one more try
        return not attempt.outage or (bounded and self.tries_lost[slot] > MAX_REPLAYS)

    def open(self) -> None:
        if self._held is None:
            held = ExitStack()
            held.enter_context(self._claimed())
            self._held = held

    def close(self) -> None:
        """Store the trials that are still in flight, let go of the run, and leave the ledger whole in its one file."""
        if self._held is not None:
            held, self._held = self._held, None
            with suppress(InputError):  # the journal then stays, for the next resume
                held.close()
        self._ledger.settle()

    def begin(self, slot: Slot) -> None:
        """Call it before anything is spent on an attempt."""
        self.journal.begin(slot, self._newest)
        self._flying.add(slot)

    def store(self, trial: Trial, counted: int = 0) -> None:
        """The first `counted` of the trial's requests were paid for in an earlier attempt."""
        self._store(trial, counted, None)
        self._outages = self._outages + 1 if trial.outage else 0

    def store_lost(self, slot: Slot, stop: Stop, reason: str) -> Trial:
        """Store an attempt of which nothing is left but its lines in the journal."""
        flight = self.journal.read().get(slot)
        trial = self._remains(slot, stop, reason, flight.requests if flight else [])
        self._store(trial, 0, "killed")
        return trial

    def _store(self, trial: Trial, counted: int, cut_off: CutOff | None) -> None:
        slot = trial.task, trial.number
        attempt = self._ledger.add_trial(self._run, trial, self._plan.record, cut_off)
        self._newest = attempt.id
        self._flying.discard(slot)
        if attempt.outage or slot in self.latest:
            self.latest[slot] = attempt
        if _uses_a_try(attempt):
            self.tries_lost[slot] += 1
        if cut_off == "killed":
            self.ever_killed.add(slot)
        self._spending.add(self._plan.agent, attempt, trial.requests[counted:])

    def _remains(self, slot: Slot, stop: Stop, reason: str, requests: list[Request]) -> Trial:
        task, number = slot
        seed = self._plan.trial_seed(self._plan.suite.task(task), number)
        return Trial(task, seed, stop, (), (), tuple(requests), error=reason, number=number)

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """Be the only one that plays the run, with a journal that is empty at the start and gone at the end."""
        if self._ledger.path is None:
            yield
            return
        stem = f"{self._ledger.path.resolve()}-{self._run}"
        with _locked(Path(f"{stem}.lock"), self._run):
            if self._ledger.newest_attempt(self._run) != self._newest:
                raise InputError(f"another process has just played run {self._run}; give the command again")
            path = Path(f"{stem}.journal")
            path.touch()
            self.journal = Journal(path)
            self._store_unfinished("killed")
            path.write_bytes(b"")
            yield
            if self._flying:
                self._store_unfinished("killed" if terminating.is_set() else "interrupted")
            path.unlink(missing_ok=True)
            self.journal = Journal(None)

    def _store_unfinished(self, cut_off: CutOff) -> None:
        flights = self.journal.read()
        if not flights:
            return
        stored = {(attempt.task, attempt.number): attempt.id for attempt in self._ledger.attempts(self._run)}
        for slot, flight in flights.items():
            if stored.get(slot, 0) <= flight.after:
                trial = self._remains(slot, Stop.OUTAGE, _REASONS[cut_off], flight.requests)
                self._store(trial, 0, cut_off)


def _uses_a_try(attempt: Attempt) -> bool:
    return attempt.outage and not attempt.awaits_grade and attempt.cut_off != "interrupted"


@contextmanager
def _locked(path: Path, run: str) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is playing run {run}; wait until it has ended, or stop it") from None
    except OSError as error:
        raise InputError(f"cannot use the ledger's folder: {error}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()
