"""Play trials, here or on workers, until they are done or it is time to stop."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby

from ..agents import play
from ..core.concurrency import CONCURRENCY, side_by_side
from ..core.secrets import remember_environment
from ..core.trial import Stop, Trial
from ..core.watchdog import Watch
from ..report import Run
from ..report.run import MAX_REPLAYS
from ..task import Task
from .options import Execution
from .plan import Plan
from .regrading import finish_grading
from .spending import Spending
from .workers import WorkerLost, Workers, start_workers
from .writer import RunWriter


class Player:
    """Plays whichever trials of a run it is given, side by side, and stores each as it ends.

    One that lacks only a grade is graded from the ledger, since playing it again would give the agent a second try.
    From the first `play` until `close`, nobody else can play the run.
    """

    def __init__(self, plan: Plan, run: Run, options: Execution, spending: Spending) -> None:
        remember_environment()
        self.writer = RunWriter(plan, run, spending)
        self._plan, self._ledger, self._spending = plan, run.ledger, spending
        self._concurrency, self._timeout = options.get("concurrency", CONCURRENCY), options.get("timeout", 3600)
        self._processes, self._cluster = options.get("workers", 1), options.get("cluster")
        self._workers: Workers | None = None
        self._stack = ExitStack()
        self._playing = 0

    @property
    def halted(self) -> str | None:
        """Why it starts no more trials. The rest wait for a resume."""
        return self.writer.halted

    async def play(self, slots: Sequence[tuple[Task, int]], each: Callable[[Trial], None]) -> None:
        """Play or grade these trials, and hand each to `each`. One that is final is handed over as it is stored."""
        self.writer.open()
        if not slots or self.halted or (self._processes == 1 and not self._cluster):
            await self._play_all(slots, self._concurrency, each)
            return
        if self._workers is None:
            self._workers = await start_workers(
                self._plan, self.writer, self._processes, self._cluster, self._concurrency, self._timeout, self._stack
            )
        with self._workers.serving():
            await self._play_all(slots, self._workers.room, each)

    def close(self) -> None:
        """Stop the workers, which are kept from one `play` to the next, and let go of the run."""
        try:
            self._stack.close()
        finally:
            self._workers = None
            self.writer.close()

    async def _play_all(self, slots: Sequence[tuple[Task, int]], room: int, each: Callable[[Trial], None]) -> None:
        """Trials with the most tries left go first, so that one kill after another does not hit the same ones."""
        ordered = sorted(slots, key=lambda slot: self.writer.tries_lost.get((slot[0].id, slot[1]), 0))
        ordered.sort(key=lambda slot: -self._company(slot[0], slot[1], room))
        for company, group in groupby(ordered, key=lambda slot: self._company(slot[0], slot[1], room)):
            await self._play_together(deque(group), company, each)

    def _company(self, task: Task, number: int, room: int) -> int:
        """How many trials may be in flight with this one.

        Nobody knows which trial killed a process, if any did. So those that kills keep cutting off play in ever
        smaller groups, and have their last two tries alone.
        """
        if (task.id, number) not in self.writer.ever_killed:
            return room
        lost = self.writer.tries_lost[task.id, number]
        if lost >= MAX_REPLAYS - 1:
            return 1
        return max(1, room >> 2 * (lost - 1))

    async def _play_together(self, pending: deque[tuple[Task, int]], room: int, each: Callable[[Trial], None]) -> None:
        one_ended = asyncio.Event()

        async def work() -> None:
            while pending and not self.halted:
                if self._spending.allows(self._playing):
                    each(await self._settle(*pending.popleft()))
                    one_ended.set()
                else:
                    one_ended.clear()
                    await one_ended.wait()

        await side_by_side(work, min(room, len(pending)))

    async def _settle(self, task: Task, number: int) -> Trial:
        """Do what the trial still needs, and store the result."""
        slot = task.id, number
        earlier = self.writer.latest.get(slot)
        if earlier and self.writer.is_final(slot):
            stored = self._ledger.trial(earlier)
            return replace(stored, stop=Stop.UNDECIDED) if stored.outage else stored
        self._playing += 1
        try:
            if earlier and earlier.awaits_grade:
                return await self._grade(self._ledger.trial(earlier), task)
            if self._workers:
                return await self._play_elsewhere(self._workers, task, number)
            return await self._play_here(task, number)
        finally:
            self._playing -= 1

    async def _play_here(self, task: Task, number: int) -> Trial:
        episode = self._plan.episode(task, number)
        self.writer.begin((task.id, number))
        self.writer.journal.follow(episode, number)
        try:
            trial = await play(self._plan.agent, episode, self._timeout, number)
        except KeyboardInterrupt:  # a person's Ctrl-C arrives here as a cancellation, so the trial raised this itself
            self.writer.store_lost((task.id, number), Stop.OUTAGE, "it raised KeyboardInterrupt")
            raise
        self.writer.store(trial)
        return trial

    async def _play_elsewhere(self, workers: Workers, task: Task, number: int) -> Trial:
        """A trial whose worker is lost is played again alone, in case it is what kills its worker."""
        slot = task.id, number
        try:
            trial = await workers.play(task, number)
        except WorkerLost as loss:
            lost = self.writer.store_lost(slot, Stop.OUTAGE, f"its worker was lost: {loss}")
            if self.writer.is_final(slot) or self.halted or not self._spending.allows(self._playing - 1):
                return lost
            try:
                trial = await workers.play(task, number, alone=True)
            except WorkerLost as again:
                return self.writer.store_lost(slot, Stop.UNDECIDED, f"its worker was lost again, alone: {again}")
        self.writer.store(trial)
        return trial

    async def _grade(self, stored: Trial, task: Task) -> Trial:
        try:
            trial = await Watch(self._timeout).run(finish_grading(stored, task))
        except TimeoutError:
            trial = stored
        self.writer.store(trial, counted=len(stored.requests))
        return trial
