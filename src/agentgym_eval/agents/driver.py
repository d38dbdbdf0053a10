"""Let an agent play one episode, and put the blame for whatever goes wrong."""

import asyncio
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._util.watchdog import Interrupted, Watch
from ..episode import Episode
from ..errors import ReplyTooLong, Undecided, describe
from ..message import Message, storable
from ..models import counts_room_for_reply, is_outage, is_overflow
from ..models.cache import TrialCache
from ..models.failures import is_seen_outage
from ..models.limits import trial_began
from ..task import Task
from ..trial import Score, Stop, Trial
from .agent import Act, Agent
from .chat import Chat, EpisodeOver, WorkingTime, end_if_stranded


async def run_trial(
    agent: Agent, episode: Episode, timeout: float, number: int, cache: TrialCache | None = None
) -> Trial:
    """Play and grade a trial. One that is still going after `timeout` seconds is undecided."""
    token = trial_began.set(time.monotonic())
    try:
        if agent.stage:
            async with agent.stage.take(episode, cache) as act:
                seconds = await _play(act, episode, timeout)
        else:
            seconds = await _play(agent.act, episode, timeout)
        return await grade_within(episode.ungraded(seconds, number), episode.task, timeout)
    finally:
        trial_began.reset(token)


async def _play(act: Act, episode: Episode, timeout: float) -> float:
    """Play the episode to its end, and return the agent's working time."""
    if episode.stop:
        return 0.0
    watch = Watch(timeout)
    clock = WorkingTime(episode.budgets.max_seconds, watch.time)

    def expire() -> None:
        if clock.left <= 0:
            episode.end(Stop.MAX_SECONDS)
        else:
            episode.end(Stop.TIMEOUT, f"the trial was still going after {timeout:g} s")

    try:
        with suppress(TimeoutError):
            await watch.run(_converse(act, episode, clock, watch), lambda: clock.left, expire)
    finally:
        episode.world.close()
    return clock.seconds


async def grade_within(trial: Trial, task: Task, timeout: float) -> Trial:
    """Grade a trial. If that takes too long, Python graders and rubrics get no score."""
    try:
        return await Watch(timeout).run(task.grade(trial))
    except TimeoutError:
        # Only another call could show that a grader is no guard, and that might hang too.
        hung = Score(None, f"grading was still going after {timeout:g} s", guard=True)
        unanswered = []
        for name, check in task.checks.items():
            if check.kind in ("python", "rubric"):
                unanswered.append(check.label(hung, name))
        settled = [score for score in trial.scores if not score.outage]
        return await task.grade(replace(trial, scores=(*unanswered, *settled)))


async def _converse(act: Act, episode: Episode, clock: WorkingTime, watch: Watch) -> None:
    try:
        with clock.paused():
            await episode.start()
        chat = Chat(episode, clock, watch)
        try:
            last_words = await act(chat, episode.task)
        except Exception:
            end_if_stranded(chat)  # for want of a reply, it may have tripped over anything
            raise
        end_if_stranded(chat, has_left=True)
        if clock.left <= 0:
            episode.end(Stop.MAX_SECONDS)
        if isinstance(last_words, str) and last_words.strip() and not episode.stop:
            await episode.add(Message("assistant", storable(last_words)), "agent")
        episode.end(Stop.AGENT_STOP)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        if not (episode.stop and _only_unwinds(error)):
            _blame(error, episode)


def _only_unwinds(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_only_unwinds, error.exceptions))
    return isinstance(error, EpisodeOver | Interrupted | asyncio.CancelledError)


def _blame(error: BaseException, episode: Episode) -> None:
    """End the episode for an exception that came out of the agent."""
    if is_overflow(error):
        if counts_room_for_reply(error) and not episode.steps:  # a setting that can never be met
            episode.end(Stop.UNDECIDED, describe(error))
        else:
            episode.end(Stop.CONTEXT_OVERFLOW, describe(error))
    elif isinstance(error, ReplyTooLong):
        episode.end(Stop.MAX_TOKENS, describe(error))
    elif isinstance(error, Undecided):
        episode.end(Stop.UNDECIDED, describe(error))
    elif is_outage(error):
        episode.end(Stop.OUTAGE, describe(error), reported=not is_seen_outage(error))
    else:
        while isinstance(error, BaseExceptionGroup):  # its own text says nothing
            error = error.exceptions[0]
        frames = traceback.extract_tb(error.__traceback__)
        place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
        episode.end(Stop.AGENT_ERROR, describe(error) + place)
