"""The executors that reach worker processes: local ones, or a Dask cluster's."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing
from functools import partial
from secrets import token_hex
from typing import Any, TypeVar, cast

from ..errors import InputError, describe, needs_extra

T = TypeVar("T")

CONNECT_SECONDS = 30


class WorkerLost(Exception):
    """The worker that was playing a trial died."""


def local_worker(stack: ExitStack) -> Executor:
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


def connect_to_cluster(address: str, stack: ExitStack) -> tuple[Callable[[], Executor], int]:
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
