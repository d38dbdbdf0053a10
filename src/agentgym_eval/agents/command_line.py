"""A command-line agent: it works in the task's sandbox with its own tools, behind a tap."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..apps.lane import MAX_SETTLING_SECONDS
from ..episode import Episode
from ..errors import InputError, ToolError, describe
from ..message import storable
from ..models.cache import TrialCache
from ..redaction import redact
from ..sandbox import Folder
from ..suites import Suite
from ..tap import Tap, Traffic
from ..task import Task
from ..trial import Request, Stop
from ..users import User
from .app_calls import witness_all
from .app_trial import stop_run
from .chat import Chat, add_working_time
from .command_file import read_command_file
from .command_process import PORT, CommandProcess, Sandboxed

_OUTPUT_CHARACTERS = 1000
_NO_REQUEST = "it must send its requests to $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL"


class CommandLine:
    """The stage of the agent that a file describes. Each trial has its own sandbox and tap."""

    room = sys.maxsize

    def __init__(self, file: Path) -> None:
        self.settings, self.install, self.version = read_command_file(file)
        self.models: set[str] = set()
        """Those that have answered the agent so far."""

    def check(self, suite: Suite, user: User | None) -> None:
        for task in suite.tasks:
            if not isinstance(task.start, Sandboxed):
                raise InputError(
                    f"a command-line agent plays only coding tasks, and {task.id} is not one"
                )
        if user:
            raise InputError("a command-line agent cannot talk to a user; give --user none")
        for folder in self.install:
            if suite.source and Path(suite.source).is_relative_to(folder):
                raise InputError(
                    f"{folder} would give the agent the hidden tests of {suite.name}; "
                    "install it in a folder of its own"
                )

    @asynccontextmanager
    async def take(
        self, episode: Episode, cache: TrialCache | None
    ) -> AsyncIterator[Callable[[Chat, Task], Awaitable[None]]]:
        folder = Folder("taps")
        tap = await Tap.start(folder.path / "tap", prices=self.settings.prices)
        trial = _CommandTrial(self, episode, tap, folder.path / "tap", cache)
        try:
            try:
                yield trial.act
            finally:
                await trial.end_command()
            await trial.finish()
        finally:
            await tap.close()
            folder.remove()

    async def close(self) -> None:
        """Nothing is kept between trials."""


class _CommandTrial:
    def __init__(
        self, agent: CommandLine, episode: Episode, tap: Tap, socket: Path, cache: TrialCache | None
    ) -> None:
        self._agent = agent
        self._episode = episode
        self._tap = tap
        self._socket = socket
        self._cache = cache
        self._traffic = Traffic()
        self._replies = 0
        # The episode closes its own world as it ends, before the files could be taken from it.
        self._world = episode.world.fork()
        self._process: CommandProcess | None = None
        self._out_of_budget: asyncio.Future[None] = asyncio.Future()

    async def act(self, chat: Chat, task: Task) -> None:
        """Run the command until it ends, or until a budget is used up."""
        agent, episode, world = self._agent, self._episode, self._world
        assert isinstance(world, Sandboxed)
        self._traffic = self._tap.begin(
            on_request=partial(self._record, chat),
            refusal=self._refusal,
            cache=self._cache,
            offline=True,
        )
        try:
            with chat.waiting():
                self._process = process = CommandProcess(
                    world, agent.settings, agent.install, chat.opening, chat.instructions
                )
                await process.connect(self._socket, self._tap.environment(PORT))
        except ToolError as refusal:
            episode.end(Stop.UNDECIDED, str(refusal))
            return
        except (InputError, OSError) as problem:
            episode.end(Stop.OUTAGE, describe(problem))
            if not agent.models:
                stop_run(episode.error)
            return
        endings: list[asyncio.Future[Any]] = [process.ended, self._out_of_budget]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        if process.ended.done() and process.ended.result()[0] != 0:
            episode.end(Stop.AGENT_ERROR, f"the command {self._how_it_ended()}")

    def _record(self, chat: Chat, request: Request) -> None:
        self._episode.record(request)
        add_working_time(chat, -request.waited)
        if not request.error:
            self._replies += 1
            self._agent.models.add(request.model)

    def _refusal(self) -> str | None:
        episode = self._episode
        if self._replies >= episode.budgets.max_steps:
            episode.end(Stop.MAX_STEPS)
        if episode.stop is None:
            return None
        if not self._out_of_budget.done():  # some agents would go on retrying for minutes
            self._out_of_budget.set_result(None)
        return f"the trial is over: {episode.stop}"

    async def end_command(self) -> None:
        if self._process:
            await self._process.end()

    async def finish(self) -> None:
        """Give the episode its transcript, its files and its ending."""
        deadline = time.monotonic() + MAX_SETTLING_SECONDS
        while self._tap.busy and time.monotonic() < deadline:  # it is paid for all the same
            await asyncio.sleep(0.01)
        await self._tap.end()
        witness_all(self._episode, self._traffic)
        self._episode.world = self._world
        if self._episode.stop in (Stop.OUTAGE, Stop.UNDECIDED):  # the command never started
            return
        if self._replies:
            self._decide_ending()
        else:
            self._decide_without_a_reply()

    def _decide_ending(self) -> None:
        """The exit status does not say whose fault a failure was, so the tap's record decides."""
        episode, traffic = self._episode, self._traffic
        budgets = episode.budgets
        # A command in the sandbox could get itself another try by asking for a model that our key
        # does not open. So only the failure of one that has answered is surely an outage.
        outage = traffic.outage_of(self._agent.models)
        if episode.stop is Stop.MAX_STEPS or self._replies > budgets.max_steps:
            episode.overrule(Stop.MAX_STEPS)
        elif budgets.max_tokens and episode.tokens >= budgets.max_tokens:
            episode.overrule(Stop.MAX_TOKENS)
        elif outage:
            episode.overrule(Stop.OUTAGE, outage)
        elif episode.stop is Stop.AGENT_ERROR and traffic.overflow:
            episode.overrule(Stop.CONTEXT_OVERFLOW, traffic.overflow)
        elif episode.stop is Stop.AGENT_STOP:
            self._doubt_a_normal_ending()

    def _doubt_a_normal_ending(self) -> None:
        episode, traffic = self._episode, self._traffic
        if traffic.outage:
            episode.overrule(Stop.UNDECIDED, f"one of its models never answered: {traffic.outage}")
        elif traffic.blinding_outage:
            episode.overrule(Stop.OUTAGE, traffic.blinding_outage)
        elif traffic.unseen:
            episode.overrule(Stop.UNDECIDED, traffic.unseen[0])

    def _decide_without_a_reply(self) -> None:
        """No model had a hand in this trial, so the fault is the setup's or the provider's."""
        episode, traffic = self._episode, self._traffic
        if traffic.overflow:
            episode.overrule(Stop.CONTEXT_OVERFLOW, traffic.overflow)
            return
        causes = [traffic.outage, traffic.bad_request, traffic.blocked, *traffic.unseen]
        cause = next(filter(None, causes), _NO_REQUEST)
        problem = f"the command got no reply from a model: {cause}. It {self._how_it_ended()}"
        if not self._agent.models:
            stop_run(problem)
            episode.overrule(Stop.OUTAGE, problem)
        elif traffic.outage:
            episode.overrule(Stop.OUTAGE, problem)
        else:
            episode.overrule(Stop.UNDECIDED, problem)

    def _how_it_ended(self) -> str:
        """The end of the output usually holds the cause."""
        ended = self._process and self._process.ended
        if not ended or not ended.done() or ended.cancelled() or ended.exception():
            return "was stopped"
        status, output = ended.result()
        how = "was stopped" if status is None else f"ended with status {status}"
        output = redact(storable(output)).strip()[-_OUTPUT_CHARACTERS:]
        if not output:
            return f"{how}, and printed nothing"
        return f"{how}. Its output ends:\n{output}"
