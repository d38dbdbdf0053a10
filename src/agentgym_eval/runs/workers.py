"""Play trials in other processes: local ones, or a Dask cluster's.

Either is a `concurrent.futures` executor that is handed batches, and plays each batch's trials
concurrently. Only the caller's process stores trials, and it decides what to do if a worker dies.
"""

import asyncio
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from .._util.threads import in_thread
from ..errors import InputError, Unscored, describe
from ..task import Task
from ..trial import Stop, Trial
from .batches import Order, play_batch
from .executors import WorkerLost, connect_to_cluster, local_worker
from .ledger import load_trial
from .plan import Plan
from .writer import RunWriter

MAX_LOSSES_IN_A_ROW = 20


class NotPlayed(Exception):
    """The run was stopped while a trial was waiting for a worker."""


class _Waiting(NamedTuple):
    task: Task
    number: int
    alone: bool
    result: asyncio.Future[Trial]


async def start_workers(
    plan: Plan,
    writer: RunWriter,
    count: int,
    cluster: str | None,
    concurrency: int,
    timeout: float,
    stack: ExitStack,
) -> "Workers":
    """Start `count` local processes, or connect to a cluster. Closing `stack` stops them."""
    order = Order.of(plan, timeout, writer.journal.path)
    if cluster:
        make, count = await in_thread(connect_to_cluster, cluster, stack)
    else:
        make = partial(local_worker, stack)
    return Workers(writer, order._replace(workers=count), make, count, concurrency)


class Workers:
    """Gathers the trials that are asked for into batches, and shares them out."""

    def __init__(
        self,
        writer: RunWriter,
        order: Order,
        make: Callable[[], Executor],
        count: int,
        concurrency: int,
    ) -> None:
        self.room = 2 * count * concurrency
        """How many trials to keep asking for: a batch in each worker, and the next one ready."""
        self._writer = writer
        self._order = order
        self._make = make
        self._concurrency = concurrency
        self._executors = [make() for _ in range(count)]
        self._queue = asyncio.Queue[_Waiting]()
        self._idle = count
        self._losses = 0

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Serve calls of `play` during the block. Afterwards the workers keep the plan loaded."""
        self._queue = asyncio.Queue()
        self._idle = len(self._executors)
        with ExitStack() as stack:
            for worker in range(len(self._executors)):
                stack.callback(asyncio.create_task(self._serve(worker)).cancel)
            yield

    async def play(self, task: Task, number: int, alone: bool = False) -> Trial:
        """Play a trial, with `alone` as a batch of one. Raises `WorkerLost` if the worker dies."""
        result: asyncio.Future[Trial] = asyncio.get_running_loop().create_future()
        self._queue.put_nowait(_Waiting(task, number, alone, result))
        return await result

    async def _serve(self, worker: int) -> None:
        """Keep one worker busy."""
        while True:
            batch = [await self._queue.get()]
            if self._writer.contact.problem:
                if not batch[0].result.done():
                    batch[0].result.set_exception(NotPlayed())
                continue
            share = min(self._concurrency, math.ceil((self._queue.qsize() + 1) / self._idle))
            batch += [self._queue.get_nowait() for _ in range(share - 1)]
            self._idle -= 1
            try:
                for part in _parts(batch):
                    await self._play_batch(part, worker)
            except Exception as error:
                for waiting in batch:
                    if not waiting.result.done():
                        waiting.result.set_exception(error)
            self._idle += 1

    async def _play_batch(self, batch: list[_Waiting], worker: int) -> None:
        """Send a batch to a worker and resolve its futures. A worker that dies is replaced."""
        try:
            trials = await self._send(batch, self._executors[worker])
        except (InputError, Unscored):
            raise
        except Exception as loss:
            self._executors[worker] = self._make()
            self._losses += 1
            if self._losses >= MAX_LOSSES_IN_A_ROW:
                for waiting in batch:
                    self._writer.store_lost(
                        (waiting.task.id, waiting.number), Stop.OUTAGE, "its worker was lost"
                    )
                raise Unscored(
                    f"workers keep failing, so the rest waits for a resume: {describe(loss)}"
                ) from None
            for waiting in batch:
                if not waiting.result.done():
                    waiting.result.set_exception(WorkerLost(describe(loss)))
            return
        self._losses = 0
        for waiting, trial in zip(batch, trials, strict=True):
            if not waiting.result.done():
                waiting.result.set_result(trial)

    async def _send(self, batch: list[_Waiting], executor: Executor) -> list[Trial]:
        slots = [(waiting.task.id, waiting.number) for waiting in batch]
        for slot in slots:
            self._writer.begin(slot)
        # The plan grows with the suite, so it is sent only to a worker that asks for it.
        for order in (self._order._replace(plan=b""), self._order):
            future = asyncio.wrap_future(executor.submit(play_batch, order, slots))
            try:
                await asyncio.wait([future])  # which tells the executor's cancelling from our own
            finally:
                future.cancel()
            if future.cancelled():
                raise Unscored(
                    "the cluster's scheduler is gone, so the rest waits for `agentgym resume`"
                )
            played = future.result()
            if played is not None:
                self._writer.contact.stop(played.problem)
                return list(map(load_trial, played.records))
        return []


def _parts(batch: list[_Waiting]) -> list[list[_Waiting]]:
    together = [waiting for waiting in batch if not waiting.alone]
    singles = [[waiting] for waiting in batch if waiting.alone]
    return [together, *singles] if together else singles
