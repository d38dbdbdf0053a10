"""Run the SDK's coroutines from blocking code.

Most steps never wait for anything, so `run_inline` drives a coroutine on the calling thread, with
no event loop. Anything that may really wait must go through `await_if_needed`, which then hands it
to one background loop. `threads` is imported only at that point, because asyncio is slow to import.
"""

import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar, cast

T = TypeVar("T")


class _ThreadState(threading.local):
    inline = False
    """Whether this thread is inside `run_inline`."""


_thread = _ThreadState()


def run_inline(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end on this thread. It may wait only inside `await_if_needed`."""
    was_inline = _thread.inline
    _thread.inline = True
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    finally:
        _thread.inline = was_inline
    raise RuntimeError("a coroutine waited outside await_if_needed()")


async def await_if_needed(result: T | Awaitable[T]) -> T:
    """Take what a plain or async function returned, and await it if it is awaitable."""
    if not inspect.isawaitable(result):
        return result
    if not _thread.inline:
        return cast(T, await result)
    from .threads import run_in_background

    return cast(T, run_in_background(result))


async def call_without_blocking(
    function: Callable[..., Any], /, *arguments: object, **keywords: object
) -> Any:
    """Call a plain or async function that may take long, without holding up other episodes."""
    if _thread.inline or is_async(function):
        return await await_if_needed(function(*arguments, **keywords))
    from .threads import in_thread

    return await await_if_needed(await in_thread(lambda: function(*arguments, **keywords)))


def is_async(function: object) -> bool:
    """Whether this is an async function, or an object whose `__call__` is one."""
    while isinstance(function, partial):
        function = function.func
    if inspect.iscoroutinefunction(function):
        return True
    return inspect.iscoroutinefunction(type(function).__call__)
