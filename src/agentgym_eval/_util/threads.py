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

_loops: dict[
    int, asyncio.AbstractEventLoop
] = {}  # by process, as a forked child has no thread behind ours
_thread = threading.local()


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Like `asyncio.to_thread`, but a call that hangs takes no place in a pool and does not block the exit."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except StopIteration as error:  # which no future can carry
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

    if hasattr(_thread, "background"):  # which cannot wait for itself
        with concurrent.futures.ThreadPoolExecutor(1) as other:
            return other.submit(contextvars.copy_context().run, asyncio.run, run()).result()
    future = asyncio.run_coroutine_threadsafe(run(), _background_loop())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        finished.wait(5)
        raise


def _background_loop() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=_serve, args=(loop,), name="agentgym", daemon=True).start()
            atexit.register(_close_clients, os.getpid())
        else:
            loop.close()  # another thread was first
    return _loops[os.getpid()]


def is_background(loop: asyncio.AbstractEventLoop) -> bool:
    return _loops.get(os.getpid()) is loop


def move_to_new_thread(loop: asyncio.AbstractEventLoop) -> int:
    """Carry on with the background loop although a task is stuck in its thread. Returns the new thread's id.

    The stuck task must never return to the loop. A new loop would do without asyncio's private names, but it would
    lose the other trials in flight, and the connections that an agent keeps between trials.
    """
    with contextlib.suppress(
        RuntimeError
    ):  # from Python 3.14 on, the running task belongs to the thread
        if task := asyncio.current_task(loop):
            asyncio.tasks._leave_task(loop, task)
    loop._thread_id = None  # type: ignore[attr-defined]
    thread = threading.Thread(target=_serve, args=(loop,), name="agentgym", daemon=True)
    thread.start()
    return thread.ident or 0


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    _thread.background = True
    while True:
        # These two escape from a task into the loop, but whoever awaits that task gets them as well.
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


def _close_clients(pid: int) -> None:
    if pid == os.getpid():
        loop = _loops[pid]
        concurrent.futures.wait(
            [asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop)], 2
        )


CONCURRENCY = 16


async def side_by_side(
    work: Callable[[], Coroutine[Any, Any, None]], copies: int = CONCURRENCY
) -> None:
    """If one copy raises, the others stop too, so that nothing goes on spending behind an error.

    A `TaskGroup` would do that as well, but it hides an `InputError` inside a group.
    """
    tasks = [asyncio.create_task(work()) for _ in range(copies)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
