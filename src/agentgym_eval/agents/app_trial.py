"""Play one trial on a lane, and decide whether enough of it was seen to score it."""

import asyncio
import difflib
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from .._util.threads import in_thread
from .._util.words import printable
from ..apps.endpoint import AppFailed, Misread
from ..apps.lane import LiveLane, tables_written
from ..apps.settings import AppFile
from ..apps.world import ObservedWorld
from ..episode import Episode
from ..errors import Undecided, describe, unknown
from ..graders.changes import Changes
from ..graders.rows import counted_changes
from ..message import storable
from ..models.cache import TrialCache
from ..models.first_contact import current_contact
from ..task import Task
from ..trial import Change, Request, Stop
from .app_calls import AppCalls
from .chat import Chat

Say = Callable[[str], Awaitable[str]]
"""Takes the user's words to the app, and returns its reply."""

IdleStatus = Callable[[], Awaitable[int | None]]
"""Finds out how a copy that nobody has talked to ends at Ctrl-C. None if it does not."""

_CLEAN_STATUSES = (0, 128 + signal.SIGINT)
_SECONDS_TO_LOG = 0.3
_OUTAGES_BEFORE_ANY_REPLY = 3
"""So many stop a run. Fewer may be a provider's passing trouble."""
_NO_REQUEST = (
    "the app sent no model request to the URL that it was given; have it read OPENAI_BASE_URL "
    "or ANTHROPIC_BASE_URL, or set its own variable under app.env"
)
_NO_DATABASE = (
    "the app never used the database that it was given; have it read DATABASE_URL, "
    "or set its own variable under app.env"
)


@dataclass
class Shown:
    """What a run's trials have shown of the app so far, so that not every trial has to."""

    answers: bool = False
    reaches_model: bool = False
    outages: int = 0
    uses_database: bool = False
    tools: set[str] = field(default_factory=set)
    notices: set[str] = field(default_factory=set)

    def say_once(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.add(notice)
            print(printable(notice), file=sys.stderr)


def stop_run(problem: str) -> None:
    """Start no more trials, since each would meet the same problem."""
    contact = current_contact.get()
    if contact:
        contact.stop(problem)


class AppTrial:
    """Joins an episode to a lane. The tap records from the moment that this is made.

    Args:
        connect: Opens a new conversation with the app.
    """

    def __init__(
        self,
        episode: Episode,
        lane: LiveLane,
        app: AppFile,
        shown: Shown,
        cache: TrialCache | None,
        connect: Callable[[], Awaitable[Say]],
    ) -> None:
        self.traffic = lane.tap.begin(on_request=self._record, refusal=self._refusal, cache=cache)
        self.heard: list[str] = []
        """The user's messages, as they went to the app."""
        self.changes: tuple[Change, ...] = ()
        """The rows that changed, once it has finished."""
        self._episode = episode
        self._lane = lane
        self._app = app
        self._shown = shown
        self._connect = connect
        self._calls = AppCalls(episode, self.traffic, app)
        self._doubts: list[str] = []

    async def act(self, chat: Chat, task: Task) -> None:
        """Carry the conversation, as any agent does."""
        try:
            say = await self._connect()
            text: str | None = chat.opening
            while text is not None:
                text = await chat.say(await self._turn(say, text, chat))
        except AppFailed as failure:
            with chat.waiting():  # a server logs its traceback after it has sent the 500
                await asyncio.sleep(_SECONDS_TO_LOG)
            self._episode.end(Stop.AGENT_ERROR, self._explain(describe(Undecided(failure))))
        except Misread as mistake:
            if self.traffic.outage:  # an app without its model may answer in any shape
                self._episode.end(Stop.OUTAGE, self.traffic.outage)
                return
            self._episode.end(Stop.UNDECIDED, self._explain(describe(mistake)))
            if not self._shown.answers:
                stop_run(self._episode.error)

    async def _turn(self, say: Say, text: str, chat: Chat) -> str:
        with chat.waiting():
            changes = await in_thread(self._lane.database.changes)
        for message in self._calls.waiting() if self.heard else ():
            for call in filter(self._episode.task.domain.writes, message.calls):
                # The transcript would show it after words that the app had not yet heard.
                self._doubts.append(f"the app called {call.name} between two turns")
        self._calls.begin_turn(changes)
        self.heard.append(text)
        reply = await say(text)
        self._shown.answers = True
        with chat.waiting():
            while self._lane.tap.busy:  # an app may answer first, and go on working
                await asyncio.sleep(0.01)
        self._calls.place()
        return storable(reply)

    def _record(self, request: Request) -> None:
        self._episode.record(request)
        self._shown.reaches_model |= not request.error

    def _refusal(self) -> str | None:
        episode = self._episode
        budgets = episode.budgets
        steps = episode.steps + len(self._calls.waiting())
        if episode.stop is None and steps >= budgets.max_steps:
            episode.end(Stop.MAX_STEPS)
        if episode.stop and episode.stop.normal:  # the app works on after the user has gone
            if steps > budgets.max_steps:
                episode.overrule(Stop.MAX_STEPS)
            elif budgets.max_tokens and episode.tokens >= budgets.max_tokens:
                episode.overrule(Stop.MAX_TOKENS)
        if episode.stop and not episode.stop.normal:
            return f"the trial is over: {episode.stop}"
        return None

    async def finish(self, keep_app: bool, idle_status: IdleStatus) -> None:
        """Wait for the app's last work, and give the episode its calls, changes and ending."""
        episode, lane = self._episode, self._lane
        assert episode.stop
        if episode.stop.normal:
            await self._settle()
        self._shown.uses_database |= await in_thread(lane.database.was_used)
        self._fail_if_it_has_ended()
        if keep_app or not self._may_have_late_work():
            changes = await self._last_changes(keep_app)
        else:
            changes = await self._changes_with_late_work(idle_status)
        self.changes = changes
        self._calls.finish(changes)
        episode.world = ObservedWorld(episode.task.start, changes)
        self._shown.tools.update(self.traffic.tools)
        self._decide_ending(changes)
        if episode.stop is Stop.OUTAGE and self.traffic.outage:
            self._stop_if_the_model_is_out_of_reach()

    async def _settle(self) -> None:
        doubt = await self._lane.settle()
        if doubt:
            self._doubts.append(doubt)

    def _fail_if_it_has_ended(self) -> None:
        """A server that ends unasked has crashed, whatever status its wrapper passes on."""
        process, stop = self._lane.process, self._episode.stop
        if process and stop and stop.normal and process.status() is not None:
            problem = f"the app ended with status {process.status()} after its last reply"
            self._episode.overrule(Stop.AGENT_ERROR, process.explain(problem))

    def _may_have_late_work(self) -> bool:
        """Whether winding the app down could show anything that bears on the verdict."""
        if not (self._lane.process and self._app.stop_seconds) or self._doubts:
            return False
        return bool(self._episode.stop and self._episode.stop.normal)

    async def _changes_with_late_work(self, idle_status: IdleStatus) -> tuple[Change, ...]:
        """All that an app writes as it winds down is the trial's work."""
        early = await self._changes()
        status = await self._lane.wind_down()
        if status is None:
            await self._settle()  # it is not to be killed in the middle of a transaction
        late = await self._last_changes(keep_app=False)
        for table in () if self._doubts else tables_written(early, late, self._app.ignore):
            self._shown.say_once(
                f"The app wrote to {table} after Ctrl-C, which counts for the trial. If that is "
                "only its own bookkeeping, list the table under app.ignore."
            )
        if status not in _CLEAN_STATUSES:
            self._compare_endings(status, await idle_status())
        return late

    def _compare_endings(self, status: int | None, idle: int | None) -> None:
        """An odd ending is a sign of unfinished work, unless the app always ends so."""
        seconds = f"{self._app.stop_seconds:g} s"
        if status is None and idle is None:
            self._shown.say_once(
                f"The app does not end within {seconds} of Ctrl-C even when idle, so each trial "
                "waits that long for its last writes. Have it end, or change app.stop_seconds."
            )
        elif status is None:
            self._doubts.append(
                f"the app was still at work {seconds} after Ctrl-C, although an "
                "idle one ends, so it might have written more; see app.stop_seconds"
            )
        elif status != idle:
            self._doubts.append(
                f"the app ended with status {status} after Ctrl-C, unlike an idle one, so it may "
                "have crashed in its last work; raise app.settle to let that finish first"
            )

    async def _last_changes(self, keep_app: bool) -> tuple[Change, ...]:
        await self._lane.tap.end()
        if not keep_app:
            await self._lane.stop_app()
        return await self._changes()

    async def _changes(self) -> tuple[Change, ...]:
        try:
            return await in_thread(self._lane.database.changes)
        except Undecided as problem:
            self._doubts.append(str(problem))
            return ()

    def _stop_if_the_model_is_out_of_reach(self) -> None:
        shown, traffic = self._shown, self.traffic
        shown.outages += 1
        is_lasting = traffic.is_set_up_wrongly or shown.outages >= _OUTAGES_BEFORE_ANY_REPLY
        if is_lasting and not shown.reaches_model:
            stop_run(f"the app's model has not answered once: {traffic.outage}")

    def _decide_ending(self, changes: tuple[Change, ...]) -> None:
        """The app may have answered 200 whatever happened, so the tap's record decides."""
        episode, traffic = self._episode, self.traffic
        assert episode.stop
        # An app without its model may go on apologising until the steps run out.
        was_stranded = episode.stop is Stop.MAX_STEPS and traffic.outage
        if (episode.stop.truncated and not was_stranded) or episode.stop.fault:
            return
        if traffic.overflow:
            episode.overrule(Stop.CONTEXT_OVERFLOW, traffic.overflow)
        elif traffic.outage:
            episode.overrule(Stop.OUTAGE, traffic.outage)
        elif episode.stop.normal and traffic.blinding_outage:
            episode.overrule(Stop.OUTAGE, traffic.blinding_outage)
        elif episode.stop.normal:
            doubt = next(self._why_unseen(changes), None)
            if doubt:
                episode.overrule(Stop.UNDECIDED, doubt)
        elif not (self._shown.reaches_model or traffic.requests):
            # The sandbox, and not the app, is the likelier cause of these two crashes.
            episode.overrule(Stop.UNDECIDED, f"{_NO_REQUEST}; {episode.error}")
        elif traffic.unanswered and not self._shown.uses_database:
            episode.overrule(Stop.UNDECIDED, f"{_NO_DATABASE}; {episode.error}")

    def _why_unseen(self, changes: tuple[Change, ...]) -> Iterator[str]:
        app, traffic, shown = self._app, self.traffic, self._shown
        yield from traffic.unseen
        yield from self._doubts
        if not (traffic.requests or shown.reaches_model):
            yield self._explain(_NO_REQUEST)
        if app.writes and shown.tools.isdisjoint(app.writes):
            offered = ", ".join(sorted(shown.tools)) or "none"
            yield (
                f"no model request offered a tool in app.writes (they offered: {offered}), so a "
                "name is wrong, or some of the app's requests ignore the base URL"
            )
        if not shown.uses_database:
            yield self._explain(_NO_DATABASE)
        counted = counted_changes(changes, app.ignore)
        is_explained = any(each.call.name in app.writes for each in self._calls.placed)
        if counted and not is_explained and not self._has_stray_row(changes):
            yield (
                f"the table {counted[0].table} changed, but no tool in app.writes was called; "
                "list the tool there, or the table under app.ignore"
            )
        yield from self._misspellings()

    def _has_stray_row(self, changes: tuple[Change, ...]) -> bool:
        """Such a row fails the trial, whatever wrote it."""
        required = [grader for grader in self._episode.task.graders.values() if grader.required]
        listing = [grader for grader in required if isinstance(grader, Changes)]
        return any(grader.has_stray_row(changes, self._app.ignore) for grader in listing)

    def _misspellings(self) -> Iterator[str]:
        """A rule about a misspelt name cannot fail, and only the app's requests show the names."""
        named = [(name, ()) for name in [*self._app.writes, *self._app.outside]]
        rules = [each for rule in self._episode.task.checks.values() for each in rule.tools()]
        others = self._shown.tools - {name for name, _ in named}
        for name, arguments in [*named, *rules]:
            likes = others if (name, ()) in named else self._shown.tools
            if name not in self._shown.tools and difflib.get_close_matches(name, likes, 1, 0.85):
                yield f"the suite names an {unknown('tool', name, likes)}"
            schema = self.traffic.tools.get(name, {}).get("parameters") or {}
            known = schema.get("properties")
            for argument in arguments:
                if known and argument not in known:
                    yield f"a rule on {name} names an {unknown('argument', argument, known)}"

    def _explain(self, problem: str) -> str:
        process = self._lane.process
        return process.explain(problem) if process else problem
