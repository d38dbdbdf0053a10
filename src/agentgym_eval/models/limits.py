"""The rate limit that all requests to one endpoint share, from any thread or event loop.

It knows nothing of models or formats. Call `acquire` before a request, and `report` after it.
"""

import asyncio
import heapq
import itertools
import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextvars import ContextVar

from .._util.watchdog import off_the_clock
from .pace import Pace, Permit
from .retry_after import seconds_asked

MAX_RETRY_AFTER = 120
_TICK_SECONDS = 0.05

trial_began: ContextVar[float | None] = ContextVar("agentgym_trial_began", default=None)
"""When the trial that makes a request began, by `time.monotonic`. The oldest goes first."""
sharers: ContextVar[int] = ContextVar("agentgym_sharers", default=1)
"""How many processes play the run, each with limits of its own."""


class RateLimit:
    """Lets requests go at the pace that an endpoint takes them."""

    def __init__(self) -> None:
        self._pace = Pace()
        self._lock = threading.Lock()
        self._waiting: list[tuple[float, int, Future[Permit]]] = []
        self._arrivals = itertools.count()

    @property
    def is_down(self) -> bool:
        """Whether it has refused everything for so long that a 429 should be taken as final."""
        return self._pace.is_down(time.monotonic())

    async def acquire(self) -> Permit:
        """Wait until a request may go. The wait does not count towards a trial's timeout."""
        with self._lock:
            now = time.monotonic()
            self._pace.sharers = sharers.get()
            if not self._waiting and now >= self._pace.due:
                return self._pace.send(now)
            if not self._waiting:
                threading.Thread(target=self._serve, name="agentgym-limit", daemon=True).start()
            turn = Future[Permit]()
            heapq.heappush(self._waiting, (trial_began.get() or now, next(self._arrivals), turn))
        with off_the_clock():
            permit = await asyncio.wrap_future(turn)
        return permit._replace(waited=permit.sent - now)

    def report(
        self,
        permit: Permit,
        status: int,
        headers: Mapping[str, str],
        input_tokens: int = 0,
        output_tokens: int = 0,
    ) -> None:
        """Learn from a response, whose headers must be found by their names in lower case.

        Leave out a 429 that waiting cannot cure, such as that of an empty account.
        """
        with self._lock:
            if status == 429:
                pause = min(seconds_asked(headers), MAX_RETRY_AFTER)
                self._pace.refused(permit, time.monotonic(), pause)
            else:
                self._pace.answered(permit, headers, input_tokens, output_tokens)

    def _serve(self) -> None:
        """Give out turns until nobody waits. A thread does it, as any one loop may be blocked."""
        while True:
            with self._lock:
                now = time.monotonic()
                while self._waiting and now >= self._pace.due:
                    *_, turn = heapq.heappop(self._waiting)
                    if turn.set_running_or_notify_cancel():
                        turn.set_result(self._pace.send(now))
                if not self._waiting:
                    return
                pause = self._pace.due - now
            time.sleep(min(pause, _TICK_SECONDS))


_limits: dict[tuple[str, str], RateLimit] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limits.clear)  # a child has none of their threads


def limit_of(url: str, key: str) -> RateLimit:
    """This process's limit for the account with this key at this base URL."""
    account = url, key
    if account not in _limits:
        _limits.setdefault(account, RateLimit())  # another thread may be first
    return _limits[account]
