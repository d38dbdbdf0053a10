"""The one writer of runs and trials."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..episode import Episode
from ..errors import InputError
from ..models.first_contact import FirstContact
from ..task import Task
from ..trial import Request, Stop, Trial
from .attempts import Attempt, CutOff
from .journal import Journal, Slot
from .ledger import Ledger
from .plan import Plan
from .results import MAX_REPLAYS
from .run import Run
from .spec import RunSpec, trial_seed
from .spending import Spending

MAX_OUTAGES_IN_A_ROW = 50

terminating = threading.Event()
"""Set when SIGTERM stops a command. The trials that it cuts off count as killed."""

_REASONS: dict[CutOff, str] = {
    "killed": "its process was killed while it was being played",
    "interrupted": "the run was interrupted while it was being played",
}


class RunWriter:
    """Stores the trials of one run, and knows which are left and when to stop.

    Trials that were played elsewhere, as in a regrade, need only `add` and `close`.

    To play trials, give it their plan. Between `open` and `close` it holds the run's lock. Each
    attempt goes from `begin` to `store`, so that a kill in between is found in the journal.
    """

    def __init__(
        self,
        run: Run,
        plan: Plan | None = None,
        spending: Spending | None = None,
        on_trial: Callable[[Trial, Run], object] | None = None,
    ) -> None:
        self.run = run
        """The run as it stood when this writer was made."""
        self.spending = spending or Spending(None)
        self.contact = FirstContact()
        self._ledger = run.ledger
        self._plan = plan
        self._spec = run.spec
        self._on_trial = on_trial
        if plan:
            self._spec = plan.spec  # a resume may be at a later commit than the run's start
            self.spending.check_prices(plan)
            self.spending.recall(plan.agent, run.attempts)
        self.journal = Journal(None)
        self.latest = {(attempt.task, attempt.number): attempt for attempt in run.results}
        """The latest attempt at each trial that an earlier process stored or that met an outage."""
        self.tries_lost = Counter((a.task, a.number) for a in run.attempts if _uses_a_try(a))
        """How many of each trial's tries outages have used up."""
        self.ever_killed = {(a.task, a.number) for a in run.attempts if a.cut_off == "killed"}
        self._newest = max((attempt.id for attempt in run.attempts), default=0)
        self._in_flight: set[Slot] = set()
        self._outages = 0
        self._held: ExitStack | None = None

    @classmethod
    def create(cls, ledger: Ledger, spec: RunSpec) -> "RunWriter":
        """Add a new run to the ledger, and return its writer."""
        return cls(Run(ledger, ledger.add_run(spec)))

    def read(self) -> Run:
        """The run with everything that has been stored so far."""
        return Run(self._ledger, self.run.id)

    @cached_property
    def pending(self) -> list[tuple[Task, int]]:
        """The trials that were still to be played or graded when this writer was made."""
        if self._plan is None:
            return []
        done = {(a.task, a.number) for a in self.run.results if not a.outage}
        return [(task, n) for task, n in self._plan.slots() if (task.id, n) not in done]

    @property
    def halted(self) -> str | None:
        """The reason why no more trials may start, or None. The rest wait for a resume."""
        if self.contact.problem:
            return self.contact.problem
        if self._outages >= MAX_OUTAGES_IN_A_ROW:
            return f"{MAX_OUTAGES_IN_A_ROW} outages in a row"
        return self.spending.exhausted

    def is_final(self, slot: Slot) -> bool:
        """Whether a trial that was attempted may be neither played nor graded again."""
        attempt = self.latest.get(slot)
        if attempt is None:
            return False
        if not attempt.outage:
            return True
        if attempt.figures.unscored is None:
            return False  # release 0.1.0 did not limit retries, so its outages get one more
        return self.tries_lost[slot] > MAX_REPLAYS

    def recover(self) -> None:
        """Store what a killed process left in flight. A run that is being played is refused."""
        with self._claimed():
            pass  # taking the lock is what stores them

    def open(self) -> None:
        """Lock the run and start its journal, unless that is done already."""
        if self._held is None:
            held = ExitStack()
            held.enter_context(self._claimed())
            self._held = held

    def close(self) -> None:
        """Store the trials still in flight, unlock the run, and checkpoint the ledger."""
        if self._held is not None:
            held, self._held = self._held, None
            with suppress(InputError):  # the journal then stays, for the next resume
                held.close()
        self._ledger.checkpoint()

    def begin(self, slot: Slot) -> None:
        """Note in the journal that an attempt begins. Call it before anything is spent."""
        self.journal.begin(slot, self._newest)
        self._in_flight.add(slot)

    def begin_episode(self, episode: Episode, number: int) -> None:
        """Begin an attempt that is played in this process, and journal what it spends."""
        self.begin((episode.task.id, number))
        self.journal.follow(episode, number)

    def add(self, trial: Trial, cut_off: CutOff | None = None) -> Attempt:
        """Append a trial to the ledger. It counts towards neither the cap nor the outage stop."""
        return self._ledger.add_trial(self.run.id, trial, self._spec, cut_off)

    def store(self, trial: Trial, counted: int = 0) -> None:
        """Append a trial to the ledger, and count it towards the cap and the outage stop.

        The first `counted` of its requests were paid for in an earlier attempt.
        """
        # A wrong key or address stops the run before the agent plays, and so uses up no try.
        is_set_up_wrongly = self.contact.problem and trial.stop is Stop.OUTAGE and not trial.steps
        self._store(trial, counted=counted, cut_off="interrupted" if is_set_up_wrongly else None)
        self.count_outage(trial.outage)

    def count_outage(self, outage: bool) -> None:
        """Note whether the latest try met an outage. Too many in a row halt the run."""
        if outage:
            self._outages += 1
        else:
            self._outages = 0

    def announce(self, trial: Trial) -> None:
        """Hand a stored trial to the `on_trial` callback."""
        if self._on_trial:
            self._on_trial(trial, self.run)

    def store_lost(self, slot: Slot, stop: Stop, reason: str) -> Trial:
        """Store an attempt of which nothing is left but its lines in the journal."""
        flight = self.journal.read().get(slot)
        requests = flight.requests if flight else []
        trial = self._lost_trial(slot, stop, reason, requests)
        self._store(trial, cut_off="killed")
        return trial

    def _store(self, trial: Trial, *, counted: int = 0, cut_off: CutOff | None = None) -> None:
        slot = trial.task, trial.number
        attempt = self.add(trial, cut_off)
        self._newest = attempt.id
        self._in_flight.discard(slot)
        if attempt.outage or slot in self.latest:
            self.latest[slot] = attempt
        if _uses_a_try(attempt):
            self.tries_lost[slot] += 1
        if cut_off == "killed":
            self.ever_killed.add(slot)
        if self._plan:
            self.spending.add(self._plan.agent, attempt, trial.requests[counted:])

    def _lost_trial(self, slot: Slot, stop: Stop, reason: str, requests: list[Request]) -> Trial:
        """Make the record of an attempt whose conversation was lost."""
        task, number = slot
        return Trial(
            task=task,
            number=number,
            seed=trial_seed(self._spec.seed, task, number),
            stop=stop,
            messages=(),
            changes=(),
            requests=tuple(requests),
            error=reason,
        )

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """Hold the run's lock, with a journal that is empty at the start and deleted at the end."""
        if self._ledger.path is None:
            yield
            return
        stem = f"{self._ledger.path.resolve()}-{self.run.id}"
        with _locked(Path(f"{stem}.lock"), self.run.id):
            if self._ledger.newest_attempt(self.run.id) != self._newest:
                raise InputError(
                    f"another process has just played run {self.run.id}; give the command again"
                )
            path = Path(f"{stem}.journal")
            path.touch()
            self.journal = Journal(path)
            self._store_unfinished("killed")
            path.write_bytes(b"")
            yield
            if self._in_flight:
                self._store_unfinished("killed" if terminating.is_set() else "interrupted")
            path.unlink(missing_ok=True)
            self.journal = Journal(None)

    def _store_unfinished(self, cut_off: CutOff) -> None:
        """Store each attempt that the journal has and the ledger lacks."""
        flights = self.journal.read()
        if not flights:
            return
        stored = {
            (attempt.task, attempt.number): attempt.id
            for attempt in self._ledger.attempts(self.run.id)
        }
        for slot, flight in flights.items():
            if stored.get(slot, 0) <= flight.after:
                trial = self._lost_trial(slot, Stop.OUTAGE, _REASONS[cut_off], flight.requests)
                self._store(trial, cut_off=cut_off)


def _uses_a_try(attempt: Attempt) -> bool:
    """Whether an attempt counts towards the limit on retries. Ctrl-C and grading do not."""
    return attempt.outage and not attempt.awaits_grade and attempt.cut_off != "interrupted"


@contextmanager
def _locked(path: Path, run: str) -> Iterator[None]:
    """Hold a file lock, which the operating system releases if the process dies."""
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
