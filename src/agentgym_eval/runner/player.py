"""Play trials, here or on workers, until they are done or it is time to stop."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from ..core.concurrency import CONCURRENCY, side_by_side
from ..core.secrets import remember_environment
from ..core.trial import Stop, Trial
from ..report import Run
from ..task import Task
from .options import Execution
from .plan import Plan
from .regrading import finish_grading
from .spending import Spending

if TYPE_CHECKING:
    from .workers import Workers

MAX_OUTAGES_IN_A_ROW = 50

_Play = Callable[[Task, int], Awaitable[Trial]]


class Player:
    """Plays whichever trials of a run it is given, side by side, and stores each as it ends.

    One that lacks only a grade is graded from the ledger, since playing it again would give the agent a second try.
    """

    def __init__(self, plan: Plan, run: Run, options: Execution, spending: Spending) -> None:
        remember_environment()
        self._plan, self._run, self._spending = plan, run, spending
        self._concurrency, self._timeout = options.get("concurrency", CONCURRENCY), options.get("timeout", 3600)
        self._processes, self._cluster = options.get("workers", 1), options.get("cluster")
        self._workers: Workers | None = None
        self._stack = ExitStack()
        self._outages = self._playing = 0
        self._ungraded = {(a.task, a.number): a for a in run.results if a.awaits_grade}

    @property
    def halted(self) -> str | None:
        """Why it starts no more trials. The rest wait for a resume."""
        if self._outages >= MAX_OUTAGES_IN_A_ROW:
            return f"{MAX_OUTAGES_IN_A_ROW} model outages in a row"
        return self._spending.exhausted

    async def play(self, slots: Sequence[tuple[Task, int]], each: Callable[[Trial], None]) -> None:
        if not slots or (self._processes == 1 and not self._cluster):
            await self._play_all(slots, partial(self._plan.play, timeout=self._timeout), self._concurrency, each)
            return
        if self._workers is None:
            from .workers import start_workers

            self._workers = await start_workers(
                self._plan, self._processes, self._cluster, self._concurrency, self._timeout, self._stack
            )
        with self._workers.serving():
            await self._play_all(slots, self._workers.play, self._workers.room, each)

    def close(self) -> None:
        """Stop the workers, which are kept from one `play` to the next."""
        self._stack.close()

    async def _play_all(
        self, slots: Sequence[tuple[Task, int]], play: _Play, room: int, each: Callable[[Trial], None]
    ) -> None:
        pending = deque(slots)
        while pending and self._spending.unmeasured and not self.halted:
            await self._play(*pending.popleft(), play, each)

        async def work() -> None:
            while pending and not self.halted and self._spending.allows(self._playing):
                await self._play(*pending.popleft(), play, each)

        await side_by_side(work, min(room, len(pending)))

    async def _play(self, task: Task, number: int, play: _Play, each: Callable[[Trial], None]) -> None:
        self._playing += 1
        attempt = self._ungraded.pop((task.id, number), None)
        stored = self._run.ledger.trial(attempt) if attempt else None
        trial = await (self._grade(stored, task) if stored else play(task, number))
        self._playing -= 1
        self._run.ledger.add_trial(self._run.id, trial, self._plan.record)
        self._spending.add(trial, len(stored.requests) if stored else 0)
        model_down = trial.stop is Stop.OUTAGE and any(request.error for request in trial.requests[-1:])
        self._outages = self._outages + 1 if model_down else 0
        each(trial)

    async def _grade(self, stored: Trial, task: Task) -> Trial:
        try:
            return await asyncio.wait_for(finish_grading(stored, task), self._timeout)
        except TimeoutError:
            return stored
