"""Several copies of one loop, working through a shared queue."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

CONCURRENCY = 16


async def side_by_side(work: Callable[[], Coroutine[Any, Any, None]], copies: int = CONCURRENCY) -> None:
    """If one copy raises, the others stop too, so that nothing goes on spending behind an error.

    A `TaskGroup` would do that as well, but it hides an `InputError` inside a group.
    """
    tasks = [asyncio.create_task(work()) for _ in range(copies)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
