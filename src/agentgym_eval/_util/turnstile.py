"""Keep many trials on one event loop from moving in step."""

import asyncio
from collections import deque

PER_ROUND = 32


class Turnstile:
    """Lets only so many tasks go on in each round of one event loop, in the order of their coming.

    A loop takes everything that is ready one step further before it takes anything two. Left alone,
    a thousand trials whose replies came together would send their next requests together, once the
    last was ready, and then all wait together. This way, one's work overlaps the others' waits.

    Unlike with a semaphore, a task gives nothing back, so one that is abandoned holds up nobody.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._passed = 0
        self._waiting = deque[asyncio.Future[None]]()

    async def pass_through(self) -> None:
        if self._passed < PER_ROUND:
            self._count()
            return
        turn = self._loop.create_future()
        self._waiting.append(turn)
        await turn

    def _count(self) -> None:
        self._passed += 1
        if self._passed == PER_ROUND:  # so a run that never fills it pays for few callbacks
            self._loop.call_soon(self._next_round)

    def _next_round(self) -> None:
        self._passed = 0
        while self._waiting and self._passed < PER_ROUND:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                turn.set_result(None)
                self._count()
