"""Time limits that hold even when the work blocks its event loop.

An ordinary timeout needs the loop to run, so a thread watches which piece of work holds the loop.
When that work is overdue, the thread tries three things in turn:

1. It calls the work's `expire` callback, which interrupts SQL.
2. It raises an exception inside the work, which ends a busy loop.
3. If the event loop is our own, it moves that to a new thread, and leaves the old thread in its
   `time.sleep` or its blocked socket.
"""

import asyncio
import ctypes
import math
import threading
import time
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from .threads import is_background, move_to_new_thread

T = TypeVar("T")

BLOCKING_SECONDS = 0.01
"""Work that holds the loop for longer is blocking. That time does not count against other work."""
_TICK_SECONDS = 0.1
_TICKS_TO_INTERRUPT = 5
_TICKS_TO_MOVE = 10

_current: ContextVar["Watch | None"] = ContextVar("agentgym_watch", default=None)
_guards: WeakKeyDictionary[asyncio.AbstractEventLoop, "_Guard"] = WeakKeyDictionary()


class Interrupted(BaseException):
    """Raised inside overdue work that does not give the loop back."""


class Watch:
    """A time limit on one coroutine, and on the tasks that it starts."""

    def __init__(self, seconds: float) -> None:
        self.loop = asyncio.get_running_loop()
        if self.loop not in _guards:
            _guards[self.loop] = _Guard()
            if is_background(self.loop):
                self.loop.set_task_factory(_make_task)
        self.guard = _guards[self.loop]
        self.blocked = 0.0  # for how long this work has blocked the loop
        self.abandoned = False
        self._deadline = self.time() + seconds
        self._budget: Callable[[], float] = _no_budget
        self._expire: Callable[[], None] = _do_nothing
        self._task: asyncio.Task[Any] | None = None
        self._expired = False
        self._waits = 0
        self._left_when_paused = 0.0

    def time(self) -> float:
        """A clock that stands still while other work blocks the loop."""
        return time.perf_counter() - (self.guard.blocked - self.blocked)

    async def run(
        self,
        work: Coroutine[Any, Any, T],
        budget: Callable[[], float] | None = None,
        expire: Callable[[], None] | None = None,
    ) -> T:
        """Run the work. Once overdue, raise `TimeoutError` even if it refuses to be cancelled.

        Args:
            budget: Returns the seconds that are left of a second limit.
            expire: Is called, perhaps from another thread, when the work is overdue.
        """
        self._budget = budget or self._budget
        self._expire = expire or self._expire
        token = _current.set(self)
        self._task = task = asyncio.Task(self.follow(work), loop=self.loop)
        _current.reset(token)
        self.guard.add(self)
        try:
            while not task.done() and not self.expire_if_overdue():
                await asyncio.wait([task], timeout=max(self._seconds_left(), 0.01))
            if self._expired:
                raise TimeoutError
            return task.result()
        finally:
            self._expired = True  # whatever it left running may no longer block the loop
            self.guard.watches.discard(self)
            if task.done():
                _ignore_outcome(task)
                # These refer back to the watch, and would keep a whole trial until a collection.
                self._task, self._budget, self._expire = None, _no_budget, _do_nothing
            else:
                task.cancel()
                task.add_done_callback(_ignore_outcome)

    def follow(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Wrap a coroutine, so that the time for which it holds the loop counts for this watch."""
        return cast(Coroutine[Any, Any, T], _WatchedCoroutine(work, self))

    def abandon(self) -> None:
        """Never resume the work again. This is for work that swallows every exception."""
        self.abandoned = True
        if self._task:
            self._task.cancel()

    def expire_if_overdue(self) -> bool:
        if not self._expired and self._seconds_left() <= 0:
            self._expired = True
            self._expire()
        return self._expired

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Move the deadline on by the time that this block takes."""
        if not self._waits:
            self._left_when_paused = self._deadline - self.time()
        self._waits += 1
        try:
            yield
        finally:
            self._deadline = self.time() + self._left_when_paused
            self._waits -= 1

    def _seconds_left(self) -> float:
        if self._waits:
            return min(self._left_when_paused, self._budget())
        return min(self._deadline - self.time(), self._budget())


def off_the_clock() -> AbstractContextManager[None]:
    """Keep a wait that is not the work's own doing out of its time limit, if it has one."""
    watch = _current.get()
    return watch.paused() if watch else nullcontext()


def _no_budget() -> float:
    return math.inf


def _do_nothing() -> None:
    pass


def _ignore_outcome(task: asyncio.Task[Any]) -> None:
    if not task.cancelled():
        task.exception()


def _make_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    """A task factory by which the tasks that watched work starts are watched too."""
    watch = _current.get()
    if watch and watch.loop is loop:
        work = watch.follow(work)
    return asyncio.Task(work, loop=loop, **options)


@dataclass(slots=True)
class _Hold:
    """The time from when watched work is resumed until it next waits."""

    watch: Watch
    since: float
    overdue_ticks: int = 0
    stranded: bool = False
    """The loop has moved to another thread."""


class _Guard:
    """Tracks which work holds one loop, and runs a monitoring thread while any work is watched."""

    def __init__(self) -> None:
        self.hold: _Hold | None = None
        self.blocked = 0.0
        self.watches: set[Watch] = set()
        self._loop_thread = 0
        self._monitoring = False
        self._lock = threading.Lock()

    def add(self, watch: Watch) -> None:
        with self._lock:
            self.watches.add(watch)
            self._loop_thread = threading.get_ident()
            if not self._monitoring:
                self._monitoring = True
                threading.Thread(
                    target=self._monitor, name="agentgym-watchdog", daemon=True
                ).start()

    def charge(self, hold: _Hold) -> None:
        """Count a finished hold as blocking if it was long."""
        seconds = time.perf_counter() - hold.since
        if seconds > BLOCKING_SECONDS:
            self.blocked += seconds
            hold.watch.blocked += seconds

    def _monitor(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self.watches:
                    self._monitoring = False
                    return
            hold = self.hold
            if hold and hold.watch.expire_if_overdue():
                self._free_loop(hold)

    def _free_loop(self, hold: _Hold) -> None:
        hold.overdue_ticks += 1
        loop = hold.watch.loop
        if hold.overdue_ticks >= _TICKS_TO_MOVE and is_background(loop):
            if self.hold is hold:
                hold.stranded = True
                self.hold = None
                self.charge(hold)
                self._loop_thread = move_to_new_thread(loop)
        elif hold.overdue_ticks >= _TICKS_TO_INTERRUPT:
            raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
            thread = ctypes.c_ulong(self._loop_thread)
            error = ctypes.py_object(Interrupted)
            if self.hold is hold:
                raise_in_thread(thread, error)


class _WatchedCoroutine:
    """Wraps a coroutine, and tells the guard each time that it starts and stops running."""

    __slots__ = ("_watch", "_work")

    def __init__(self, work: Coroutine[Any, Any, Any], watch: Watch) -> None:
        self._work = work
        self._watch = watch

    def send(self, value: object = None) -> Any:
        return self._resume(self._work.send, value)

    def throw(self, *error: Any) -> Any:
        return self._resume(self._work.throw, *error)

    def close(self) -> None:
        self._work.close()

    __next__ = send

    def __await__(self) -> Generator[Any, None, Any]:
        return cast(Generator[Any, None, Any], self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)  # asyncio and anyio look at a task's frames

    def _resume(self, resume: Callable[..., Any], *arguments: object) -> Any:
        guard = self._watch.guard
        if guard.hold:  # awaited by work that is already watched
            return resume(*arguments)
        if self._watch.abandoned:
            # Never collected, not even at exit, since closing it would set it running again.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._work))
            raise StopIteration
        hold = guard.hold = _Hold(self._watch, time.perf_counter())
        try:
            return resume(*arguments)
        finally:
            if hold.stranded:  # going back into the loop would make two threads run it
                threading.Event().wait()
            guard.hold = None
            guard.charge(hold)
