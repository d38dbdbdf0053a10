"""An agent that is somewhere else. Here it is an ordinary agent function, which does what arrives in its inbox."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from ...agents.chat import Chat, add_working_time
from ...core.errors import Unscored
from ...task import Task

Move = Callable[[Chat], Awaitable[Any]]


class Remote:
    """Moves run one at a time inside `play`, so a client that hangs up cannot cut one in half."""

    def __init__(self, idle: float) -> None:
        self._idle = idle
        self._inbox: asyncio.Queue[tuple[Move, asyncio.Future[Any]] | Unscored | None] = asyncio.Queue()

    def send(self, move: Move) -> asyncio.Future[Any]:
        """The move's result. It never comes if the move, or something before it, ends the episode."""
        result = asyncio.get_running_loop().create_future()
        self._inbox.put_nowait((move, result))
        return result

    def leave(self, outage: str | None) -> None:
        """End the episode as an agent does that returns, or as one that meets an outage."""
        self._inbox.put_nowait(Unscored(outage) if outage else None)

    async def act(self, chat: Chat, task: Task) -> None:
        while not chat.over:
            # Until something arrives, nobody knows whether the client is working or gone.
            started = time.perf_counter()
            try:
                with chat.waiting():
                    async with asyncio.timeout(self._idle):
                        arrived = await self._inbox.get()
            except TimeoutError:
                raise Unscored(f"the client sent nothing for {self._idle:g} s") from None
            if isinstance(arrived, Unscored):
                raise arrived
            add_working_time(chat, time.perf_counter() - started)
            if arrived is None:
                return
            move, result = arrived
            value = await move(chat)
            if not chat.over:
                result.set_result(value)
