"""Hand work between threads and event loops, in a notebook and after `fork` too."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

CONCURRENCY = 16
_MOST_THREADS = 10_000

# The background loop of each process, by pid. A forked child inherits the loop but not its thread.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_thread = threading.local()


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Call a function in a new daemon thread.

    Unlike with `asyncio.to_thread`, a call that hangs neither fills a pool nor blocks the exit.
    """
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except StopIteration as error:  # A future refuses to hold this exception.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)


def run_in_background(awaitable: Awaitable[T]) -> T:
    """Wait for `awaitable` on the background loop. Ctrl-C cancels it and lets it clean up."""
    finished = threading.Event()

    async def run() -> T:
        try:
            return await awaitable
        finally:
            finished.set()

    if on_background_loop():  # The background loop cannot wait for itself.
        with concurrent.futures.ThreadPoolExecutor(1) as other:
            return other.submit(contextvars.copy_context().run, asyncio.run, run()).result()
    future = asyncio.run_coroutine_threadsafe(run(), _background_loop())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        finished.wait(5)
        raise


def on_background_loop() -> bool:
    return hasattr(_thread, "background")


def _background_loop() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        # In asyncio's small pool, one agent's `to_thread` would wait for others, on its own clock.
        loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(_MOST_THREADS))
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=_serve, args=(loop,), name="agentgym", daemon=True).start()
            atexit.register(_close_clients, os.getpid())
        else:
            loop.close()  # another thread was first
    return _loops[os.getpid()]


def is_background(loop: asyncio.AbstractEventLoop) -> bool:
    return _loops.get(os.getpid()) is loop


def move_to_new_thread(loop: asyncio.AbstractEventLoop) -> int:
    """Run the background loop on a new thread, as a task is stuck in the old one. Returns its id.

    The stuck task must never return to the loop. A new loop would need none of asyncio's private
    names, but would lose the other running trials and the connections that an agent keeps open.
    """
    # From Python 3.14 on, the running task belongs to the thread, and leaving it here fails.
    with contextlib.suppress(RuntimeError):
        task = asyncio.current_task(loop)
        if task:
            asyncio.tasks._leave_task(loop, task)
    loop._thread_id = None  # type: ignore[attr-defined]
    thread = threading.Thread(target=_serve, args=(loop,), name="agentgym", daemon=True)
    thread.start()
    return thread.ident or 0


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    _thread.background = True
    while True:
        # These two escape from a task into the loop. Whoever awaits the task gets them as well.
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


def _close_clients(pid: int) -> None:
    """At exit, finish the async generators that keep HTTP clients open."""
    if pid == os.getpid():
        loop = _loops[pid]
        shutdown = asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop)
        concurrent.futures.wait([shutdown], timeout=2)


async def side_by_side(
    work: Callable[[], Coroutine[Any, Any, None]], copies: int = CONCURRENCY
) -> None:
    """Run copies of `work` concurrently. If one raises, cancel the others, so that spending stops.

    A `TaskGroup` would do that as well, but it hides an `InputError` inside an exception group.
    """
    tasks = [asyncio.create_task(work()) for _ in range(copies)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
