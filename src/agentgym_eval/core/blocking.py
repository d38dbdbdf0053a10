"""Run the SDK's coroutines from blocking code, in a notebook and after `fork` too.

Most steps never wait for anything, so `run_inline` drives a coroutine on the calling thread, with no event
loop. Whatever may really wait goes through `settle`, which then hands it to one background loop.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar, cast

T = TypeVar("T")


class _ThreadState(threading.local):
    inline = False
    background = False


_thread = _ThreadState()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, as a forked child has no thread behind ours


def run_inline(coroutine: Coroutine[Any, Any, T]) -> T:
    """Finish a coroutine whose only real waits are inside `settle`."""
    outer, _thread.inline = _thread.inline, True
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    finally:
        _thread.inline = outer
    raise RuntimeError("a coroutine waited outside settle()")


async def settle(result: T | Awaitable[T]) -> T:
    """The value of whatever a plain or async function returned."""
    if not inspect.isawaitable(result):
        return result
    return cast(T, run_in_background(result) if _thread.inline else await result)


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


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
    if _thread.background:
        raise RuntimeError("a blocking agentgym call was made from an async agent or tool; use its async twin")
    finished = threading.Event()

    async def run() -> T:
        try:
            return await awaitable
        finally:
            finished.set()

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


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    _thread.background = True
    while True:
        # These two escape from a task into the loop, but whoever awaits that task gets them as well.
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


def _close_clients(pid: int) -> None:
    if pid == os.getpid():
        loop = _loops[pid]
        concurrent.futures.wait([asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop)], 2)
