"""Let an agent play one episode, and put the blame for whatever goes wrong."""

import asyncio
import time
import traceback
from dataclasses import replace
from pathlib import Path

from ..core.errors import describe
from ..core.message import Message, storable
from ..core.trial import Score, Stop, Trial
from ..episode import Episode
from ..models import is_outage, is_overflow
from .chat import Chat, EpisodeOver
from .choose import Agent
from .clock import Clock


async def play(agent: Agent, episode: Episode, timeout: float, number: int) -> Trial:
    """The graded trial. One that is still going after `timeout` seconds in all is unscored."""
    clock, deadline = Clock(episode.budgets.max_seconds), time.monotonic() + timeout
    playing = asyncio.create_task(_converse(agent, episode, clock))
    try:
        # Watched from outside, since an agent may swallow a cancellation or be stuck in its thread.
        while not playing.done() and (left := min(clock.left, deadline - time.monotonic())) > 0:
            await asyncio.wait([playing], timeout=max(left, 0.01))
        if playing.done():
            playing.result()
        elif clock.left <= 0:
            episode.end(Stop.MAX_SECONDS)
        else:
            episode.end(Stop.TIMEOUT, f"the trial was still going after {timeout:g} s")
    finally:
        playing.cancel()
        episode.world.close()
    try:
        async with asyncio.timeout(timeout):
            return await episode.trial(clock.seconds, number)
    except TimeoutError:
        hung = Score(None, f"it was still going after {timeout:g} s", name="grading")
        return replace(episode.ungraded(clock.seconds, number), scores=(hung,))


async def _converse(agent: Agent, episode: Episode, clock: Clock) -> None:
    try:
        with clock.paused():
            await episode.start()
        last_words = await agent.act(Chat(episode, clock), episode.task)
        if clock.left <= 0:
            episode.end(Stop.MAX_SECONDS)
        if isinstance(last_words, str) and last_words.strip() and not episode.stop:
            await episode.add(Message("assistant", storable(last_words)), "agent")
        episode.end(Stop.AGENT_STOP)
    except EpisodeOver:
        pass
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, KeyboardInterrupt | GeneratorExit) or (task and task.cancelling()):
            raise
        if is_overflow(error):
            episode.end(Stop.CONTEXT_OVERFLOW, describe(error))
        elif is_outage(error):
            episode.end(Stop.OUTAGE, describe(error))
        else:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            episode.end(Stop.AGENT_ERROR, f"{describe(error)} ({Path(frame.filename).name}:{frame.lineno})")
