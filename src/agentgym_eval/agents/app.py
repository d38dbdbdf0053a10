"""An app as an agent: it plays each trial on one of a few lanes."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from .._util.blocking import is_async
from .._util.files import fingerprint
from .._util.threads import in_thread
from .._util.watchdog import Watch
from ..apps.domain import AppDomain
from ..apps.endpoint import AppFailed, Conversation, Misread
from ..apps.in_process import App
from ..apps.lane import LiveLane
from ..apps.process import Site
from ..apps.rehearsal import Rehearsal
from ..apps.settings import PLACEHOLDER
from ..episode import Episode
from ..errors import InputError, describe
from ..models.cache import TrialCache
from ..redaction import is_secret_name
from ..trial import Stop
from .agent import Act, Agent, base_urls, idle
from .app_trial import AppTrial, Say, Shown, stop_run
from .identity import identify

_REHEARSAL_SECONDS = 120


def served_agent(domain: AppDomain) -> Agent:
    """The agent `app`. Its version is a hash of the app's files and of how it is started."""
    app = domain.app
    if not (app.start and app.chat):
        raise InputError("--agent app needs app.start and app.chat in suite.yaml")
    files = domain.files()
    site = domain.site(files)
    if app.port and app.lanes > 1 and not site.sandboxed:
        raise InputError("without a sandbox, lanes cannot share app.port; set app.lanes to 1")
    written = app.model_dump(mode="json", include={"start", "chat", "env"})
    named = [found[1] or found[2] for found in PLACEHOLDER.findall(str(app.env))]
    settings = [os.environ.get(name) for name in named if not is_secret_name(name)]
    settings += base_urls()
    version = fingerprint(files.version, written)
    lanes = Lanes(domain, site, None)
    return Agent(idle, "app", "app", version, settings=fingerprint(settings), stage=lanes)


def in_process_agent(app: App, domain: AppDomain, name: str, spec: str | None) -> Agent:
    version, settings = identify(app.connect)
    lanes = Lanes(domain, None, app.connect)
    return Agent(idle, name, spec, version, settings=settings, stage=lanes)


class Lanes:
    """Lends each trial a lane. A lane starts its app while the others wait for their models."""

    def __init__(
        self, domain: AppDomain, site: Site | None, connect: Callable[..., Any] | None
    ) -> None:
        self.room = domain.app.lanes
        self._domain = domain
        self._site = site
        self._connect = connect
        self._all: list[LiveLane] = []
        self._idle: list[LiveLane] = []
        self._shown = Shown()
        self._has_started = False
        self._leaves_no_trace: dict[str, bool] = {}
        """For each task that has been rehearsed, whether the app may go on after it."""

    async def close(self) -> None:
        lanes, self._all, self._idle = self._all, [], []
        await asyncio.gather(*(lane.close() for lane in lanes))

    @asynccontextmanager
    async def take(self, episode: Episode, cache: TrialCache | None) -> AsyncIterator[Act]:
        """Yield what plays the episode. Afterwards the episode holds all that the app did."""
        lane = self._idle.pop() if self._idle else await self._open()
        app, task = self._domain.app, episode.task
        may_keep = bool(self._site) and not (app.restart or app.reclone or self._domain.sqlite)
        rehearsal = None
        if may_keep and task.id not in self._leaves_no_trace:
            rehearsal = Rehearsal(cache)
        connect = partial(self._new_conversation, lane, episode)
        trial = AppTrial(episode, lane, app, self._shown, rehearsal or cache, connect)
        if not await self._prepare(lane, episode):
            yield idle
            return
        yield trial.act

        keep = may_keep and all(self._leaves_no_trace.values()) and _ended_well(episode)
        await trial.finish(keep)
        if self._site is None:  # its threads and timers cannot be ended, but can be shut out
            await self._discard(lane)
            return
        await lane.reset(keep and _ended_well(episode))
        if rehearsal and lane.process:
            alike = await self._rehearse(lane, episode, trial, rehearsal)
            self._leaves_no_trace[task.id] = alike and self._leaves_no_trace.get(task.id, True)
            await lane.reset(alike)
        self._idle.append(lane)

    async def _open(self) -> LiveLane:
        lane = await LiveLane.open(self._domain, self._site)
        self._all.append(lane)
        return lane

    async def _discard(self, lane: LiveLane) -> None:
        await lane.close()
        if lane in self._all:
            self._all.remove(lane)

    async def _prepare(self, lane: LiveLane, episode: Episode) -> bool:
        """An app that does not start has not met the task, so its trial may be played again."""
        try:
            await lane.prepare(episode.task.start)
        except InputError as problem:
            episode.end(Stop.OUTAGE, describe(problem), reported=self._has_started)
            if not self._has_started:
                stop_run(episode.error)
            await self._discard(lane)
            return False
        self._has_started = True
        return True

    async def _new_conversation(self, lane: LiveLane, episode: Episode) -> Say:
        chat = self._domain.app.chat
        if lane.process and chat:
            facts = episode.task.scenario.facts
            return partial(in_thread, Conversation(chat, lane.process.connect, facts).say)
        reply = await _call(self._connect, lane.addresses)
        if not callable(reply):
            raise Misread("an App's connect must return a function that takes the user's words")

        async def say(text: str) -> str:
            words = await _call(reply, text)
            if not isinstance(words, str | None):
                raise Misread(f"an App's reply must be text, not a {type(words).__name__}")
            return words or ""

        return say

    async def _rehearse(
        self, lane: LiveLane, episode: Episode, first: AppTrial, rehearsal: Rehearsal
    ) -> bool:
        """Say the same words to the same process, with the model's first replies."""

        async def again() -> bool:
            await lane.prepare(episode.task.start)
            say = await self._new_conversation(lane, episode)
            for text in first.heard:
                await say(text)
            return await lane.settle()

        process = lane.process
        second = lane.tap.begin(refusal=rehearsal.refusal, cache=rehearsal.replay)
        try:
            settled = await Watch(_REHEARSAL_SECONDS).run(again())
        except (AppFailed, InputError, TimeoutError):
            settled = False
        await lane.tap.end()
        return settled and lane.process is process and rehearsal.went_alike(first.traffic, second)


def _ended_well(episode: Episode) -> bool:
    return bool(episode.stop and episode.stop.normal)


async def _call(function: Any, argument: object) -> Any:
    """A plain function gets a thread, since the tap that it waits for runs on this loop."""
    if is_async(function):
        return await function(argument)
    result = await in_thread(function, argument)
    return await result if asyncio.iscoroutine(result) else result
