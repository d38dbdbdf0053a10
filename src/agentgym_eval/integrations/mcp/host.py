"""A run whose trials start when a client asks for one."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from os import PathLike
from secrets import token_hex
from typing import Any, cast

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat

from ..._util.files import fingerprint
from ..._util.words import counted
from ...agents import Agent, run_trial
from ...agents.chat import Chat, add_working_time
from ...episode import Episode
from ...errors import InputError, ToolError, Unscored
from ...message import Json
from ...runs.ledger import DEFAULT_LEDGER
from ...runs.plan import Execution, Plan, PlanOptions, check_options
from ...runs.run import Run
from ...runs.runner import Runner
from ...runs.writer import RunWriter
from ...suites import SuiteLike
from ...task import Task


class Control(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class StartEpisode(Control):
    # The docstrings of the controls are the tool descriptions that a client's model reads.
    __doc__ = (
        "Start the next episode. "
        "Returns the instructions to follow and the user's opening words, or done: true."
    )


class SayToUser(Control):
    __doc__ = (
        "Speak to the user, who sees nothing else that you write. "
        "Returns the reply, or over: true at the end."
    )

    text: str


class Record(Control):
    """Report the tokens of one request that the agent made to its model."""

    model: str
    input_tokens: int = Field(ge=0, le=10**9)
    output_tokens: int = Field(ge=0, le=10**9)
    cost: NonNegativeFloat | None = Field(None, description="US dollars.")


class End(Control):
    """End the episode, if the user has not, and get its outcome."""

    outage: str | None = Field(
        None, description="Only if the agent's model provider is down: its error message."
    )


CONTROLS: dict[str, type[Control]] = {
    "start_episode": StartEpisode,
    "say_to_user": SayToUser,
    "record_usage": Record,
    "end_episode": End,
}


Move = Callable[[Chat], Awaitable[Any]]


class Remote:
    """The agent that stands in for a client.

    Moves run one at a time inside `act`, so a client that disconnects cannot interrupt one.
    """

    def __init__(self, idle: float) -> None:
        self._idle = idle
        self._inbox: asyncio.Queue[tuple[Move, asyncio.Future[Any]] | Unscored | None] = (
            asyncio.Queue()
        )

    def send(self, move: Move) -> asyncio.Future[Any]:
        """Queue a move, and return a future that is resolved unless the episode ends first."""
        result = asyncio.get_running_loop().create_future()
        self._inbox.put_nowait((move, result))
        return result

    def leave(self, outage: str | None) -> None:
        """End the episode, either normally or with an outage."""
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


class Over(Exception):
    """The episode has ended, and its trial is stored."""


@dataclass(frozen=True)
class _Limits:
    concurrency: int
    idle: float
    timeout: float


@dataclass(frozen=True)
class _Live:
    episode: Episode
    remote: Remote
    playing: asyncio.Task[None]


async def _grade_stored(runner: Runner, plan: Plan) -> Collection[tuple[str, int]]:
    """Grade the stored trials that still await a grade, and return their tasks and numbers."""
    results = runner.writer.run.results
    ungraded = dict.fromkeys((each.task, each.number) for each in results if each.awaits_grade)
    slots = [(plan.suite.task(task), number) for task, number in ungraded]
    await runner.run(slots, lambda trial: None)
    return ungraded


class Host:
    """Hands out a plan's trials under ids that cannot be guessed, and stores each as it ends."""

    def __init__(
        self,
        plan: Plan,
        pending: list[tuple[Task, int]],
        limits: _Limits,
        writer: RunWriter,
    ) -> None:
        self._plan = plan
        self._limits = limits
        self._writer = writer
        self._pending = deque(pending)
        self._live: dict[str, _Live] = {}
        self.endings: dict[str, Json] = {}

    @classmethod
    async def open(
        cls,
        suite: SuiteLike,
        name: str = "mcp",
        ledger: str | PathLike[str] | None = DEFAULT_LEDGER,
        resume: str | None = None,
        concurrency: int = 256,
        idle: float = 600,
        timeout: float = 3600,
        max_cost: float | None = None,
        **options: Any,
    ) -> "Host":
        """Start or continue a run of the agent called `name`. The options are those of a plan."""
        if not (concurrency >= 1 and idle > 0 and timeout > 0):
            raise InputError("concurrency must be at least 1, and idle and timeout above 0")
        check_options(cast(Execution, options | {"max_cost": max_cost}), Execution)
        plan = Plan.of(
            suite,
            Agent(Remote(idle).act, name, None, fingerprint(name)),
            cast(PlanOptions, options),
        )
        for task in plan.suite.tasks:
            taken = task.domain.tools.keys() & CONTROLS.keys()
            if taken:
                raise InputError(
                    f"task {task.id} has a tool named {min(taken)}, "
                    "which the MCP server needs; rename it"
                )
        execution: Execution = {
            "ledger": ledger,
            "resume": resume,
            "max_cost": max_cost,
            "timeout": timeout,
        }
        grading = await Runner.open(plan, execution)
        writer = grading.writer  # which holds the run from the grading until `close`
        try:
            regraded = await _grade_stored(grading, plan)
        except BaseException:
            grading.close()
            raise
        pending = [
            (task, number)
            for task, number in writer.pending
            if (task.id, number) not in regraded and not writer.is_final((task.id, number))
        ]
        pending.sort(key=lambda slot: writer.tries_lost[slot[0].id, slot[1]])
        return cls(plan, pending, _Limits(concurrency, idle, timeout), writer)

    @property
    def run(self) -> Run:
        return self._writer.read()

    @property
    def halted(self) -> str | None:
        """Why the trials that are left wait for a resume."""
        if self._pending:
            return self._writer.halted
        return self._writer.spending.blind

    def start(self) -> str | None:
        """The id of the next trial's episode, or None if no more will be handed out."""
        if not self._pending or self.halted:
            return None
        live = len(self._live)
        if live >= self._limits.concurrency:
            raise ToolError(
                f"the limit of {counted(live, 'live episode')} is reached; "
                "try again when one has ended"
            )
        if live and not self._writer.spending.allows(live):
            raise ToolError(
                "the spending cap leaves no room beside the live episodes; "
                "try again when one has ended"
            )
        task, number = self._pending.popleft()
        plan = self._plan
        id = token_hex(16)
        remote = Remote(self._limits.idle)
        episode = plan.episode(task, number)
        self._writer.begin_episode(episode, number)

        async def play_and_store() -> None:
            trial = await run_trial(
                replace(plan.agent, act=remote.act), episode, self._limits.timeout, number
            )
            self._writer.store(trial)
            # Not the reason, which would give the answer away to the task's next trial.
            self.endings[id] = {
                "over": True,
                "task": task.id,
                "stop": trial.stop.value,
                "outcome": trial.outcome,
            }
            del self._live[id]

        self._live[id] = _Live(episode, remote, asyncio.create_task(play_and_store()))
        return id

    def tools(self, id: str | None) -> list[Json]:
        """The tool schemas of a live episode.

        Clients list tools before they start an episode, so any other id gives the next task's.
        """
        if id in self._live:
            return self._live[id].episode.tools()
        task = self._plan.suite.tasks[-1]
        if self._pending:
            task, _ = self._pending[0]
        return task.schemas("agent" if self._plan.user else None)

    async def move(self, id: str, move: Move) -> Any:
        """Call `move` with the episode's chat. Raises `Over` if the episode ends first."""
        live = self._live.get(id)
        if live:
            result = live.remote.send(move)
            await asyncio.wait([result, live.playing], return_when=asyncio.FIRST_COMPLETED)
            if result.done():
                return result.result()
            live.playing.result()
        raise Over

    async def end(self, id: str, outage: str | None = None) -> Json:
        live = self._live.get(id)
        if live:
            live.remote.leave(outage)
            await asyncio.shield(live.playing)
        return self.endings[id]

    def knows(self, id: str) -> bool:
        return id in self._live or id in self.endings

    async def close(self, why: str) -> None:
        """Store the episodes that are still live as outages, and let go of the run."""
        try:
            await asyncio.gather(*(self.end(id, why) for id in list(self._live)))
        finally:
            self._writer.close()
