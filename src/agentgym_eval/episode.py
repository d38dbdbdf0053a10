"""One live attempt at a task. It is stepped from outside, and never calls the agent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import orjson

from .core.errors import Unscored, describe
from .core.message import Call, Json, Message, Party, View
from .core.trial import Request, Stop, Trial, UserRecord
from .graders import grade
from .models import read_action, to_chat
from .task import Budgets, Task
from .users import Turn, User, read_ending
from .users.turn import GREETING

MAX_USER_STEPS = 30
MAX_USER_TRIES = 3


class Episode:
    """Owns the world, the transcript and the reason for stopping. A fault ends it and raises `Unscored`."""

    def __init__(
        self, task: Task, user: User | None, seed: int, budgets: Budgets | None = None, live: bool = False
    ) -> None:
        self.task, self.user, self.seed = task, user, seed
        self.live = live  # whether live tools really run
        self.instructions = task.instructions if user else task.solo_instructions
        self.budgets = task.budgets.override(budgets) if budgets else task.budgets
        self.world = task.start.fork()
        self.transcript: list[Message] = []
        self.requests: list[Request] = []
        self.stop: Stop | None = None
        self.error = ""
        self.steps = self.tokens = 0
        self.intercept: Callable[[Episode, Call], Message | None] | None = None  # may answer in place of a tool
        self._leaving: Stop | None = None  # the user has gone, and the agent has one last turn
        self._call_ids: set[str] = set()
        self._agents_view = View("agent", (Message("system", self.instructions),) if self.instructions else ())
        self._users_view = View("user", (GREETING,))
        self._persona, self._user_turns = "", 0
        self._rejected: tuple[str, ...] = ()

    def fork(self) -> "Episode":
        """An independent copy. Messages are frozen and the user keeps no state, so the two share them."""
        twin = object.__new__(Episode)
        vars(twin).update(vars(self), world=self.world.fork())
        twin.transcript, twin.requests, twin._call_ids = [*self.transcript], [*self.requests], {*self._call_ids}
        return twin

    async def start(self) -> None:
        if self.user:
            await self._hear_user(self.user)
        else:
            self.transcript.append(Message("user", self.task.ticket or self.task.scenario.brief))

    async def step(self, message: Message) -> None:
        """Take one message from the agent: run its calls, or deliver its words and get the user's reply."""
        await self.add(message, "agent")
        if not message.calls:
            if self._leaving:
                self.end(self._leaving)
            elif not message.spoken:
                self.end(Stop.EMPTY_REPLY)
            elif self.user:
                await self._hear_user(self.user)
            else:
                self.end(Stop.AGENT_STOP)
        if self.steps >= self.budgets.max_steps:
            self.end(self._leaving if self._leaving and not message.calls else Stop.MAX_STEPS)

    async def add(self, message: Message, party: Party) -> None:
        """Append one party's message and the results of its calls, and nothing more."""
        role: Literal["assistant", "user"] = "assistant" if party == "agent" else "user"
        if message.calls or message.role != role:
            calls = tuple([Call(c.name, c.json, self._distinct(c.id), c.malformed, c.extra) for c in message.calls])
            message = Message(role, message.text, calls, message.extra)
        self.transcript.append(message)
        self.steps += party == "agent"
        for call in message.calls:
            if self.intercept and party == "agent" and (answer := self.intercept(self, call)):
                self.transcript.append(answer)
                continue
            try:
                result = await self.task.domain.run(
                    call, self.world, party if party == "user" else self._seat, self.live
                )
            except Unscored as fault:
                self.end(Stop.TOOL_FAULT, str(fault))
                raise
            self.transcript.append(result)

    def record(self, request: Request) -> None:
        self.requests.append(request)
        if request.role == "agent":
            self.tokens += request.input_tokens + request.output_tokens
            if self.budgets.max_tokens and self.tokens >= self.budgets.max_tokens:
                self.end(Stop.MAX_TOKENS)

    def end(self, stop: Stop, error: str = "") -> None:
        """The first reason to stop stands."""
        if self.stop is None:
            self.stop = self._leaving if self._leaving and stop is Stop.AGENT_STOP else stop
        self.error = self.error or error
        self.world.close()

    async def trial(self, seconds: float = 0.0, number: int = 1) -> Trial:
        """The graded record of an episode that has ended."""
        return await grade(self.ungraded(seconds, number), self.task)

    def ungraded(self, seconds: float, number: int) -> Trial:
        assert self.stop, "the episode is still going"
        changes = self.world.changes(self.task.start)
        record = (self.task.id, self.seed, self.stop, tuple(self.transcript), changes, tuple(self.requests))
        user = None
        if self.user and self._persona:
            user = UserRecord(self.user.version, self._persona, self._user_turns, self._rejected, bool(self._leaving))
        return Trial(
            *record, error=self.error, seconds=seconds, number=number, alone=not self.user, user=user, world=self.world
        )

    def history(self) -> tuple[Message, ...]:
        """What the agent has seen, policy first."""
        self._agents_view = self._agents_view.updated(self.transcript)
        return self._agents_view.messages

    def messages(self) -> list[Json]:
        return [to_chat(message) for message in self.history()]

    def tools(self) -> list[Json]:
        """The schemas of the agent's tools. They are shared, so hand out `copy_of_tools` instead."""
        return [tool.schema for tool in self.task.domain.tools_of(self._seat)]

    def copy_of_tools(self) -> list[Json]:
        tools: list[Json] = orjson.loads(self.task.domain.listing(self._seat))
        return tools

    @property
    def _seat(self) -> Party | None:
        return "agent" if self.user else None

    async def _hear_user(self, user: User) -> None:
        tools = [tool.schema for tool in self.task.domain.tools_of("user")]
        persona = user.casting.pick(self.task.scenario.persona, self.seed)
        self._persona = persona.name
        for _ in range(MAX_USER_STEPS):
            self._users_view = self._users_view.updated(self.transcript)
            turn = Turn(self.task.scenario, self.seed, list(self._users_view.messages), tools, self.record, persona)
            message = await self._guarded(user, turn)
            text, ending = read_ending(message.spoken)
            if text or message.calls:
                await self.add(Message("user", text, message.calls, message.extra), "user")
            if message.calls:
                continue
            if not text and not (ending and self.steps):
                raise self._fault(Stop.USER_FAULT, f"the user {user.name} said nothing")
            if ending and not text:
                self.end(ending)
            else:
                self._leaving = ending
            return
        raise self._fault(Stop.USER_FAULT, f"the user called tools {MAX_USER_STEPS} times without speaking")

    async def _guarded(self, user: User, turn: Turn) -> Message:
        """The user's first try at this turn that the guard lets through."""
        for _ in range(MAX_USER_TRIES):
            try:
                message = read_action(await user.reply(turn))
            except Unscored as outage:
                raise self._fault(Stop.OUTAGE, describe(outage)) from outage
            except Exception as error:
                raise self._fault(Stop.USER_FAULT, f"the user crashed: {describe(error)}") from error
            self._user_turns += 1
            if not (found := user.objection(message, turn)):
                return message
            self._rejected += (found.kind,)
            turn = replace(turn, objections=(*turn.objections, found.reason))
        problem = f"the user {user.name} was rejected {MAX_USER_TRIES} times, last because {turn.objections[-1]}"
        raise self._fault(Stop.USER_FAULT, problem)

    def _fault(self, stop: Stop, error: str) -> Unscored:
        self.end(stop, error)
        return Unscored(error)

    def _distinct(self, call_id: str) -> str:
        """Providers pair results with calls by id, and some models repeat an id or give none."""
        number = len(self._call_ids)
        while not call_id or call_id in self._call_ids:
            call_id = f"call_{(number := number + 1)}"
        self._call_ids.add(call_id)
        return call_id
