"""An app as an agent: it plays each trial on one of a few lanes."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from .._util.blocking import is_async
from .._util.files import fingerprint
from .._util.threads import in_thread
from .._util.watchdog import Watch
from ..apps.domain import AppDomain
from ..apps.endpoint import AppFailed, Conversation, Misread
from ..apps.environment import check_environment
from ..apps.in_process import App
from ..apps.lane import LiveLane
from ..apps.process import Site
from ..apps.rehearsal import Rehearsal, footprint
from ..apps.settings import PLACEHOLDER
from ..apps.world import ObservedWorld
from ..episode import Episode
from ..errors import InputError, Undecided, describe
from ..graders.rows import counted_changes
from ..models.cache import TrialCache
from ..redaction import is_secret_name
from ..tap import Traffic
from ..trial import Change, Stop
from .agent import Act, Agent, base_urls, idle
from .app_trial import AppTrial, Say, Shown, stop_run
from .identity import identify

_REHEARSAL_SECONDS = 120
_NOT_ITS_OWN = (
    "a new process changes other rows in the same conversation, so the kept one may have written "
    "for an earlier trial; leave out app.restart"
)


def served_agent(domain: AppDomain) -> Agent:
    """The agent `app`. Its version is a hash of the app's files, mounts and way of starting."""
    app = domain.app
    if not (app.start and app.chat):
        raise InputError("--agent app needs app.start and app.chat in suite.yaml")
    check_environment(app, bool(domain.sqlite))
    files = domain.files()
    site = domain.site(files)
    if app.port and app.lanes > 1 and not site.sandboxed:
        raise InputError("without a sandbox, lanes cannot share app.port; set app.lanes to 1")
    written = app.model_dump(mode="json", include={"start", "chat", "env"})
    named = [found[1] or found[2] for found in PLACEHOLDER.findall(str(app.env))]
    settings = [os.environ.get(name) for name in named if not is_secret_name(name)]
    settings += base_urls()
    version = fingerprint(files.version, written, *domain.mounted_versions())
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
        self._idle_statuses: list[int | None] = []
        self._leaves_no_trace: dict[str, bool] = {}
        """For each task that has been rehearsed, whether the app may go on after it."""
        self._footprints = defaultdict[str, set[tuple[str, ...]]](set)
        """For each task, the ways in which a new process has changed the rows."""

    async def close(self) -> None:
        lanes, self._all, self._idle = self._all, [], []
        await asyncio.gather(*(lane.close() for lane in lanes))

    @asynccontextmanager
    async def take(self, episode: Episode, cache: TrialCache | None) -> AsyncIterator[Act]:
        """Yield what plays the episode. Afterwards the episode holds all that the app did."""
        lane = self._idle.pop() if self._idle else await self._open()
        app, task = self._domain.app, episode.task
        may_keep = bool(self._site) and not (app.restart or app.reclone or self._domain.sqlite)
        is_first = task.id not in self._leaves_no_trace
        if is_first and lane.process:  # a rehearsal is compared with a new process
            await lane.reset(keep_app=False)
        used = lane.process
        rehearsal = Rehearsal(cache) if may_keep else None
        connect = partial(self._new_conversation, lane, episode)
        trial = AppTrial(episode, lane, app, self._shown, rehearsal or cache, connect)
        if not await self._prepare(lane, episode):
            yield idle
            return
        is_new = lane.process is not used
        yield trial.act

        keep = may_keep and all(self._leaves_no_trace.values()) and _ended_well(episode)
        await trial.finish(keep, partial(self._idle_status, task.start))
        if self._site is None:  # its threads and timers cannot be ended, but can be shut out
            await self._discard(lane)
            return
        await lane.reset(keep and _ended_well(episode))
        if rehearsal and is_new:
            self._footprints[task.id].add(self._footprint(trial.changes))
            if is_first and lane.process:
                await self._rehearse(lane, episode, trial, rehearsal)
        elif rehearsal:
            await self._check_rows_are_its_own(lane, episode, trial, rehearsal)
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

    async def _idle_status(self, start: Any) -> int | None:
        """How an app that nobody has talked to ends at Ctrl-C. None if it does not."""
        if not self._idle_statuses:
            lane = await self._open()
            with suppress(InputError):  # the next trial that needs to know asks again
                await lane.prepare(start)
                self._idle_statuses.append(await lane.wind_down())
            await self._discard(lane)
        return self._idle_statuses[0] if self._idle_statuses else 0

    async def _rehearse(
        self, lane: LiveLane, episode: Episode, first: AppTrial, rehearsal: Rehearsal
    ) -> None:
        """Find out whether the process that played a trial would play it alike again."""
        process, task = lane.process, episode.task.id
        second = await self._play_again(lane, episode, first, rehearsal)
        alike = bool(second and rehearsal.went_alike(first.traffic, second))
        alike &= lane.process is process
        alike &= await self._footprint_on(lane) == self._footprint(first.changes)
        self._leaves_no_trace[task] = alike and self._leaves_no_trace.get(task, True)
        await lane.reset(alike)

    async def _check_rows_are_its_own(
        self, lane: LiveLane, episode: Episode, trial: AppTrial, rehearsal: Rehearsal
    ) -> None:
        """A kept process may write for an earlier trial, so a new one has to write the same."""
        task, rows = episode.task.id, self._footprint(trial.changes)
        if not rows or rows in self._footprints[task]:
            return
        await lane.reset(keep_app=False)
        await self._play_again(lane, episode, trial, rehearsal)
        is_alike = rows == await self._footprint_on(lane)
        await lane.reset(keep_app=False)
        if is_alike:
            self._footprints[task].add(rows)
            return
        self._leaves_no_trace[task] = False
        assert episode.stop
        if episode.stop.normal or episode.stop.fault:  # any other has failed, whatever its rows
            episode.world = ObservedWorld(episode.task.start, ())
            episode.overrule(Stop.UNDECIDED, _NOT_ITS_OWN)

    async def _play_again(
        self, lane: LiveLane, episode: Episode, first: AppTrial, rehearsal: Rehearsal
    ) -> Traffic | None:
        """Say the same words, with the model's first replies. None if it did not get to the end."""

        async def again() -> bool:
            await lane.prepare(episode.task.start)
            say = await self._new_conversation(lane, episode)
            for text in first.heard:
                await say(text)
            return await lane.settle() is None

        second = lane.tap.begin(refusal=rehearsal.refusal, cache=rehearsal.replay)
        try:
            settled = await Watch(_REHEARSAL_SECONDS).run(again())
        except (AppFailed, InputError, TimeoutError):
            settled = False
        await lane.tap.end()
        return second if settled else None

    async def _footprint_on(self, lane: LiveLane) -> tuple[str, ...] | None:
        """None if the schema has changed, or the app did not get as far as starting."""
        try:
            return self._footprint(await in_thread(lane.database.changes))
        except (Undecided, RuntimeError):
            return None

    def _footprint(self, changes: Sequence[Change]) -> tuple[str, ...]:
        return footprint(counted_changes(changes, self._domain.app.ignore))


def _ended_well(episode: Episode) -> bool:
    return bool(episode.stop and episode.stop.normal)


async def _call(function: Any, argument: object) -> Any:
    """A plain function gets a thread, since the tap that it waits for runs on this loop."""
    if is_async(function):
        return await function(argument)
    result = await in_thread(function, argument)
    return await result if asyncio.iscoroutine(result) else result
