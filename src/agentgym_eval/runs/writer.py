"""The one writer of a run: it holds the run's lock, accounts for every attempt, and says when to stop."""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson

from ..episode import Episode
from ..errors import InputError
from ..trial import Request, Stop, Trial
from .ledger import Attempt, CutOff
from .plan import Plan
from .run import MAX_REPLAYS, Run
from .spending import Spending

Slot = tuple[str, int]
"""A task's id, and the number of one of its trials."""


@dataclass
class Flight:
    """One attempt at a trial, as far as the journal knows it."""

    after: int
    """The id of the run's newest stored attempt when this one began. Any later one of its trial is this one."""
    requests: list[Request] = field(default_factory=list)


class Journal:
    """Appends to a file that exists. The run's process and its workers do so side by side. None keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        if path:
            self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
            weakref.finalize(
                self, os.close, self._file
            )  # not sooner, as an agent's thread may outlive its run

    def begin(self, slot: Slot, after: int) -> None:
        try:
            self._append([*slot, "began", after])
        except OSError as error:
            raise InputError(
                f"cannot use the ledger's journal {self.path} on this disk: {error.strerror}"
            ) from None

    def follow(self, episode: Episode, number: int) -> None:
        """Note each request of the episode that has to be paid for."""
        task = episode.task.id

        def note(request: Request) -> None:
            if request.error and not request.cost:
                return
            with suppress(
                OSError, TypeError
            ):  # it would be blamed on the agent; storing the trial will report it
                self._append(
                    [
                        task,
                        number,
                        "paid",
                        replace(request, error="failed") if request.error else request,
                    ]
                )

        if self.path:
            episode.requests = _Requests(note)

    def _append(self, line: list[object]) -> None:
        if self.path:
            os.write(self._file, b"\n" + orjson.dumps(line))

    def read(self) -> dict[Slot, Flight]:
        """The latest attempt at each trial that was begun."""
        flights: dict[Slot, Flight] = {}
        if not self.path:
            return flights
        with self.path.open("rb") as lines:
            for line in lines:
                try:
                    task, number, event, details = orjson.loads(line)
                except ValueError:  # cut short by a full disk or a power cut
                    continue
                if event == "began":
                    flights[task, number] = Flight(details)
                elif (task, number) in flights:
                    flights[task, number].requests.append(Request(**details))
        return flights


class _Requests(list[Request]):
    """An episode's list of requests, which reports each one that is added."""

    def __init__(self, note: Callable[[Request], None]) -> None:
        self._note = note

    def append(self, request: Request) -> None:
        super().append(request)
        self._note(request)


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
        bounded = (
            "unscored" in attempt.figures
        )  # release 0.1.0 had no bound, so its outages get one more try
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
                raise InputError(
                    f"another process has just played run {self._run}; give the command again"
                )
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
        stored = {
            (attempt.task, attempt.number): attempt.id
            for attempt in self._ledger.attempts(self._run)
        }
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
        raise InputError(
            f"another process is playing run {run}; wait until it has ended, or stop it"
        ) from None
    except OSError as error:
        raise InputError(f"cannot use the ledger's folder: {error}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()
