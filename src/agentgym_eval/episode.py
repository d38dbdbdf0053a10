"""One live attempt at a task. It is stepped from outside, and never calls the agent."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import orjson

from .errors import Outage, ToolCrash, Undecided, Unscored, describe
from .graders import grade
from .graders.blame import caused_by_arguments
from .message import Call, Json, Message, Party, View
from .models import is_outage, read_action, to_chat
from .task import Budgets, Task
from .trial import Request, Stop, Trial, UserRecord, actions_of
from .users import Turn, User, read_ending
from .users.turn import GREETING, gives_up

MAX_USER_STEPS = 30
MAX_USER_TRIES = 3


class Episode:
    """Owns the world, the transcript and the reason for stopping. A fault ends it and raises `Unscored`."""

    def __init__(
        self,
        task: Task,
        user: User | None,
        seed: int,
        budgets: Budgets | None = None,
        live: bool = False,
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
        self._reported = False
        self._began = time.time()
        self.steps = self.tokens = 0
        self.intercept: Callable[[Episode, Call], Message | None] | None = (
            None  # may answer in place of a tool
        )
        self._leaving: Stop | None = None  # the user has gone, and the agent has one last turn
        self._call_ids: set[str] = set()
        self._agents_view = View(
            "agent", (Message("system", self.instructions),) if self.instructions else ()
        )
        self._users_view = View("user", (GREETING,))
        self._persona, self._user_turns = "", 0
        self._rejected: tuple[str, ...] = ()

    def fork(self) -> "Episode":
        """An independent copy. Messages are frozen and the user keeps no state, so the two share them."""
        twin = object.__new__(Episode)
        vars(twin).update(vars(self), world=self.world.fork())
        twin.transcript, twin.requests, twin._call_ids = (
            [*self.transcript],
            [*self.requests],
            {*self._call_ids},
        )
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
            calls = tuple(
                [
                    Call(c.name, c.json, self._distinct(c.id), c.malformed, c.extra)
                    for c in message.calls
                ]
            )
            message = Message(role, message.text, calls, message.extra)
        self.transcript.append(message)
        self.steps += party == "agent"
        for call in message.calls:
            if self.intercept and party == "agent" and (answer := self.intercept(self, call)):
                self.transcript.append(answer)
                continue
            self.transcript.append(await self._answer(call, party))

    async def _answer(self, call: Call, party: Party) -> Message:
        """Run a call. A crash goes back to the agent as an error, as it would in production."""
        seat = party if party == "user" else self._seat
        timed = self.budgets.max_seconds is not None  # so no trial's tool may hold up another trial
        try:
            return await self.task.run(call, self.world, seat, self.live, aside=timed)
        except Outage as outage:
            self.end(Stop.OUTAGE, str(outage), reported=True)
            raise
        except Unscored as fault:
            if self.stop or party == "user" or not isinstance(fault, ToolCrash):
                self.end(Stop.TOOL_FAULT, str(fault))
                raise
            own = await caused_by_arguments(
                fault, call, actions_of(self.transcript), self.world, self.task
            )
            return Message(
                "tool",
                f"Error: {fault}",
                call_id=call.id,
                ok=False,
                crash="arguments" if own else "tool",
            )

    def record(self, request: Request) -> None:
        self.requests.append(request)
        if request.role == "agent":
            self.tokens += request.input_tokens + request.output_tokens
            if self.budgets.max_tokens and self.tokens >= self.budgets.max_tokens:
                self.end(Stop.MAX_TOKENS)

    def end(self, stop: Stop, error: str = "", reported: bool = False) -> None:
        """The first reason to stop stands. See `Trial.reported`."""
        if self.stop is None:
            self._reported = reported
            self.stop = self._leaving if self._leaving and stop is Stop.AGENT_STOP else stop
        self.error = self.error or error
        self.world.close()

    async def trial(self, seconds: float = 0.0, number: int = 1) -> Trial:
        """The graded record of an episode that has ended."""
        return await grade(self.ungraded(seconds, number), self.task)

    def ungraded(self, seconds: float, number: int) -> Trial:
        assert self.stop, "the episode is still going"
        user = None
        if self.user and self._persona:
            user = UserRecord(
                self.user.version,
                self._persona,
                self._user_turns,
                self._rejected,
                bool(self._leaving),
            )
        return Trial(
            task=self.task.id,
            seed=self.seed,
            stop=self.stop,
            messages=(*self.transcript, *self._unanswered()),
            changes=self.world.changes(self.task.start),
            requests=tuple(self.requests),
            error=self.error,
            seconds=seconds,
            number=number,
            alone=not self.user,
            user=user,
            reported=self._reported,
            span=self.span,
            world=self.world,
        )

    def _unanswered(self) -> list[Message]:
        """Results for the calls that the end cut off, so that rules see them as attempted."""
        for answered, message in enumerate(reversed(self.transcript)):
            if message.role != "tool":
                text = "Error: the episode ended before this call returned"
                open_calls = message.calls[answered:]
                return [
                    Message("tool", text, call_id=call.id, caller=message.party, ok=False)
                    for call in open_calls
                ]
        return []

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
    def span(self) -> tuple[float, float]:
        """When it began, and the present, as Unix times."""
        return self._began, time.time()

    @property
    def _seat(self) -> Party | None:
        return "agent" if self.user else None

    async def _hear_user(self, user: User) -> None:
        tools = [tool.schema for tool in self.task.domain.tools_of("user")]
        persona = user.casting.pick(self.task.scenario.persona, self.seed)
        self._persona = persona.name
        for _ in range(MAX_USER_STEPS):
            self._users_view = self._users_view.updated(self.transcript)
            turn = Turn(
                self.task.scenario,
                self.seed,
                list(self._users_view.messages),
                tools,
                self.record,
                persona,
            )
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
        raise self._fault(
            Stop.USER_FAULT, f"the user called tools {MAX_USER_STEPS} times without speaking"
        )

    async def _guarded(self, user: User, turn: Turn) -> Message:
        """The user's first try at this turn that the guard lets through."""
        for tries in range(1, MAX_USER_TRIES + 1):
            try:
                message = read_action(await user.reply(turn))
            except Exception as error:
                if is_outage(error):
                    raise self._fault(Stop.OUTAGE, describe(error)) from error
                raise self._fault(
                    Stop.USER_FAULT, f"the user crashed: {describe(error)}"
                ) from error
            self._user_turns += 1
            found = user.objection(message, turn)
            if not found:
                return message
            if (
                found.kind == "left_early"
                and self.steps
                and gives_up(message.spoken, tries == MAX_USER_TRIES)
            ):
                return message
            self._rejected += (found.kind,)
            turn = replace(turn, objections=(*turn.objections, found.reason))
        problem = f"the user {user.name} was rejected {MAX_USER_TRIES} times, last because {turn.objections[-1]}"
        raise self._fault(Stop.USER_FAULT, problem)

    def _fault(self, stop: Stop, error: str) -> Unscored:
        self.end(stop, error)
        return Outage(error) if stop is Stop.OUTAGE else Undecided(error)

    def _distinct(self, call_id: str) -> str:
        """Providers pair results with calls by id, and some models repeat an id or give none."""
        number = len(self._call_ids)
        while not call_id or call_id in self._call_ids:
            call_id = f"call_{(number := number + 1)}"
        self._call_ids.add(call_id)
        return call_id
