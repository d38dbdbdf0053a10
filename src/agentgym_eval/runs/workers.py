"""Play trials in other processes: local ones, or a Dask cluster's.

Either is a `concurrent.futures` executor that is handed batches, and plays each batch's trials
concurrently. Only the caller's process stores trials, and it decides what to do if a worker dies.
"""

import asyncio
import math
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple, TypeVar, cast

import cloudpickle

from .._util.threads import in_thread, run_in_background
from ..agents import choose_agent
from ..errors import InputError, Unscored, describe, needs_extra
from ..models.first_contact import FirstContact
from ..models.limits import sharers
from ..redaction import remember_environment
from ..task import Task
from ..trial import Stop, Trial
from .journal import Journal
from .ledger import dump_trial, load_trial
from .plan import Plan
from .writer import RunWriter

MAX_PLANS = 16
_plans: dict[str, tuple[Plan, FirstContact]] = {}


class Order(NamedTuple):
    """What a worker needs to know of a run."""

    key: str
    timeout: float
    journal: Path | None
    plan: bytes
    """The pickled plan. It is sent empty at first, and a worker that lacks it asks for it."""
    workers: int = 1

    @classmethod
    def of(cls, plan: Plan, timeout: float, journal: Path | None) -> "Order":
        # A worker loads a named agent from its file, as it does the suite. Other code is pickled.
        agent_spec = None
        portable = replace(plan)  # a copy, without the cached spec
        if isinstance(plan.agent.spec, str) and plan.agent.spec and not plan.agent.model:
            agent_spec = plan.agent.spec
            without_code = replace(plan.agent, act=None)  # type: ignore[arg-type]
            portable = replace(plan, agent=without_code)
        try:
            pickled = cloudpickle.dumps((portable, agent_spec, plan.suite.grader_version))
        except Exception as error:
            raise InputError(
                f"the agent or user cannot be sent to a worker ({describe(error)}); "
                "name the agent as file.py:name"
            ) from None
        return cls(key=token_hex(), timeout=timeout, journal=journal, plan=pickled)


class Played(NamedTuple):
    """The JSON records of a batch's trials, and what must be mended before more are played."""

    records: list[str]
    problem: str | None


def play_batch(order: Order, slots: list[tuple[str, int]]) -> Played | None:
    """Play trials in a worker, or return None to ask for the plan."""
    known = _plans.get(order.key)
    if known is None:
        if not order.plan:
            return None
        known = _plans[order.key] = _unpack(order.plan), FirstContact()
        for key in list(_plans)[:-MAX_PLANS]:  # a cluster's workers outlive many runs
            _plans.pop(key, None)
    plan, contact = known

    try:
        journal = Journal(order.journal)
    except OSError:  # on another machine
        journal = Journal(None)

    async def play_one(task: str, number: int) -> Trial:
        episode = plan.episode(plan.suite.task(task), number)
        journal.follow(episode, number)
        return await plan.play(episode, order.timeout, number)

    async def play_all() -> Played:
        sharers.set(order.workers)
        with contact.watching():
            trials = await asyncio.gather(*(play_one(*slot) for slot in slots))
        return Played(list(map(dump_trial, trials)), contact.problem)

    return run_in_background(play_all())


def _unpack(packed: bytes) -> Plan:
    """Unpickle a plan, and refuse it if this worker's files differ from those planned with."""
    remember_environment()
    try:
        parts: tuple[Plan, str | None, str] = pickle.loads(packed)
        plan, spec, grader_version = parts
        agent = choose_agent(spec) if spec else plan.agent
    except Exception as error:
        raise InputError(
            "a worker cannot load the run, whose files it needs at the same paths: "
            f"{describe(error)}"
        ) from None
    same_agent = plan.agent.version.endswith(agent.version)
    if plan.suite.grader_version != grader_version or not same_agent:
        raise InputError(
            "a worker has another version of the agent's or the graders' files "
            "than this run began with"
        )
    return replace(plan, agent=agent)


T = TypeVar("T")

MAX_LOSSES_IN_A_ROW = 20
CONNECT_SECONDS = 30


class WorkerLost(Exception):
    """The worker that was playing a trial died."""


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
        make, count = await in_thread(_connect, cluster, stack)
    else:
        make = partial(_local_worker, stack)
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


def _local_worker(stack: ExitStack) -> Executor:
    """Start one worker in a pool of its own, since a pool breaks as a whole.

    Loky's pool is used because it does not run `__main__` again.
    """
    from loky import ProcessPoolExecutor

    pool: Any = ProcessPoolExecutor(1, initializer=_serve_parent, initargs=(os.getpid(),))
    stack.callback(pool.shutdown, kill_workers=True)
    return cast(Executor, pool)


def _serve_parent(parent: int) -> None:
    """Leave Ctrl-C and standard output to the parent, and spend nothing more once it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)


def _connect(address: str, stack: ExitStack) -> tuple[Callable[[], Executor], int]:
    """Connect to Dask, and return a function that makes executors and the number of threads."""
    with needs_extra("dask"):
        from distributed import Client
        from distributed.comm import resolve_address

    try:
        resolve_address(address)  # a client would hang on a misspelt one
        client: Any = stack.enter_context(
            closing(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        )
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot use the Dask cluster at {address}: {describe(error)}") from None
    return partial(_Cluster, client), sum(client.nthreads().values())


class _Cluster(Executor):
    """Runs each call at most once. By itself, Dask runs a call again when its worker dies."""

    def __init__(self, client: Any) -> None:
        self._executor: Executor = client.get_executor(pure=False)

    def submit(self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        return self._executor.submit(
            _once, f"agentgym-{token_hex()}", partial(function, *arguments, **keywords)
        )


def _once(name: str, call: Callable[[], T]) -> T:
    from distributed import Event

    begun = Event(name)  # which the scheduler keeps
    try:
        if begun.is_set():
            raise WorkerLost("the scheduler gave its batch to another worker")
        begun.set()
        return call()
    finally:
        begun.clear()
