"""One live attempt at a task. It is stepped from outside, and never calls the agent."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import orjson

from .domain.faults import Faults, listed
from .domain.middleware import CallOptions, Middleware
from .errors import Outage, ToolCrash, ToolError, Undecided, Unscored, describe
from .graders.blame import caused_by_arguments
from .message import NO_RESULT, Call, Json, Message, Party, View, storable
from .models import is_outage, read_action, to_chat
from .models.billing import payer
from .protocol import Protocol, spaced
from .task import Budgets, Task
from .trial import TOO_MANY_ERRORS, Act, Change, Request, Stop, Trial, UserRecord, actions_of
from .users import Reply, Turn, User, read_ending
from .users.turn import GREETING, gives_up

MAX_USER_STEPS = 30
MAX_USER_TRIES = 3


class Episode:
    """Owns the world, the transcript and the reason for stopping.

    An outage, or a user that breaks down, ends the episode and raises `Unscored`.

    Args:
        under_test: Whether a real agent plays, and not the reference. Only then do live tools run.
    """

    def __init__(
        self,
        task: Task,
        user: User | None,
        seed: int,
        budgets: Budgets | None = None,
        under_test: bool = False,
    ) -> None:
        self.task = task
        self.user = user
        self.seed = seed
        self.under_test = under_test
        self.protocol = task.protocol if user else None
        self.instructions = task.instructions if user else task.solo_instructions
        if self.protocol:
            self.instructions = self.protocol.instructions(self.instructions)
        self.budgets = task.budgets.override(budgets) if budgets else task.budgets
        self.world = task.start.fork()
        self.transcript: list[Message] = []
        self.requests: list[Request] = []
        self.acts: tuple[Act, ...] = ()
        self.stop: Stop | None = None
        self.error = ""
        self.steps = 0
        self.tokens = 0
        self.middleware: tuple[Middleware, ...] = ()
        """Sees this episode's calls before the domain's own middleware does."""
        if task.faults:
            self.middleware = (Faults(partial(listed, task.faults)),)
        self.on_request: Callable[[Request], None] | None = None
        """Is told of each request to a model, as soon as it has been paid for."""

        self._reported = False
        self._began = time.time()
        self._leaving: Stop | None = None  # the user has gone, and the agent has one last turn
        self._call_ids: set[str] = set()
        policy = (Message("system", self.instructions),) if self.instructions else ()
        self._agents_view = View("agent", policy)
        self._users_view = View("user", (GREETING,))
        if self.protocol:
            greeting = Message("user", self.protocol.greeting or GREETING.text)
            self._agents_view = View("agent", (*policy, *self.protocol.opening()), verbatim=True)
            self._users_view = View("user", (greeting,), verbatim=True)
        self._moves = 0  # both parties' messages, and each batch of results
        self._failed_calls = 0
        self._persona = ""
        self._user_turns = 0
        self._rejected: tuple[str, ...] = ()

    def fork(self) -> "Episode":
        """Return an independent copy. The two share the messages and the user, which are frozen."""
        twin = object.__new__(Episode)
        vars(twin).update(vars(self))
        twin.world = self.world.fork()
        twin.transcript = list(self.transcript)
        twin.requests = list(self.requests)
        twin.on_request = None
        twin._call_ids = set(self._call_ids)
        return twin

    async def start(self) -> None:
        if self.user:
            await self._hear_user(self.user)
        else:
            self.transcript.append(Message("user", self.task.ticket or self.task.scenario.brief))

    async def step(self, message: Message) -> None:
        """Run the calls in the agent's message, or else deliver it and get the user's reply."""
        await self.add(message, "agent")
        if self.protocol and self._ends_at_limit(self.protocol):
            return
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
            said_goodbye = None if message.calls else self._leaving
            self.end(said_goodbye or Stop.MAX_STEPS)

    async def add(self, message: Message, party: Party) -> None:
        """Append one party's message and the results of its calls, and nothing more."""
        for call in self._append(message, party).calls:
            result = await self._answer(call, party)
            if self.protocol and result.is_json:
                result = replace(result, text=spaced(result.text))
            if not result.ok and self._counts_as_error(call, party):
                self._failed_calls += 1
            self.transcript.append(result)

    def observe(self, call: Call, result: str, ok: bool) -> None:
        """Append a call that the agent ran by itself, with the result that it reports.

        A report counts even after the conversation has ended normally, so that rules see it. A
        refused report, or one too many, then replaces that ending.
        """
        problem = self._why_not_observable(call, ok)
        if problem:
            self.stop = None
            raise self._fault(Stop.UNDECIDED, f"chat.observe cannot report {call.name}: {problem}")
        (call,) = self._append(Message("assistant", calls=(call,)), "agent").calls
        self.transcript.append(Message("tool", storable(result), call_id=call.id, ok=ok))
        if self.steps > self.budgets.max_steps:
            self.stop = None
        if self.steps >= self.budgets.max_steps:
            self.end(Stop.MAX_STEPS)

    def witness(self, calls: tuple[Call, ...], words: str = "") -> int:
        """Append calls that an app made, with no results yet. Returns the first result's index."""
        calls = self._append(Message("assistant", words, calls), "agent").calls
        self.transcript += [Message("tool", NO_RESULT, call_id=call.id, ok=False) for call in calls]
        return len(self.transcript) - len(calls)

    def changes(self) -> tuple[Change, ...]:
        """Return how the world now differs from its start."""
        return self.task.fixture.changes(self.world, self.transcript)

    def _why_not_observable(self, call: Call, ok: bool) -> str:
        tool = self.task.domain.tools.get(call.name)
        if tool is None:
            return ""
        if tool.takes_state or tool.live_takes_state or tool.recorded or tool.by != "agent":
            return "that tool must run in the episode, so use chat.call"
        if any(fault.tool == call.name for fault in self.task.faults):
            return "the task has a fault for that tool, so use chat.call"
        if ok:
            try:
                tool.read(call)
            except ToolError as refusal:
                return f"it is said to have succeeded, but its schema refuses it: {refusal}"
        return ""

    def _append(self, message: Message, party: Party) -> Message:
        role: Literal["assistant", "user"] = "assistant" if party == "agent" else "user"
        if message.calls or message.role != role:
            calls = tuple([self._with_distinct_id(call) for call in message.calls])
            message = Message(role, message.text, calls, message.extra)
        self.transcript.append(message)
        self._moves += 2 if message.calls else 1
        if party == "agent":
            self.steps += 1
        return message

    async def _answer(self, call: Call, party: Party) -> Message:
        """Run a call, and return its result.

        A refusal is an ordinary result. A crash of the agent's call also goes back to the agent as
        an error, as it would in production. An outage or any other fault ends the episode.
        """
        seat = party if party == "user" else self._seat
        timed = self.budgets.max_seconds is not None  # so no trial's tool may hold up another trial
        options = CallOptions(self.under_test, self.transcript, timed, self.middleware)
        paying = payer.set(self.record)
        try:
            return await self.task.fixture.run(call, self.world, seat, options)
        except Outage as outage:
            self.end(Stop.OUTAGE, str(outage), reported=True)
            raise
        except Unscored as fault:
            if self.stop or party == "user" or not isinstance(fault, ToolCrash):
                self.end(Stop.TOOL_FAULT, str(fault))
                raise
            earlier = actions_of(self.transcript)
            expected = self.task.expected
            cause: Literal["arguments", "tool"] = "tool"
            if await caused_by_arguments(fault, call, earlier, self.world, expected):
                cause = "arguments"
            return Message("tool", f"Error: {fault}", call_id=call.id, ok=False, crash=cause)
        finally:
            payer.reset(paying)

    def record(self, request: Request) -> None:
        self.requests.append(request)
        if self.on_request:
            self.on_request(request)
        if request.role != "agent":
            return
        tokens = request.input_tokens + request.output_tokens
        self.tokens += tokens
        if not self.budgets.max_tokens:
            return
        if self.tokens >= self.budgets.max_tokens:
            self.end(Stop.MAX_TOKENS)
        elif not (tokens or request.error) and request.cost is None:
            self.end(Stop.UNDECIDED, "a reply came with no count of tokens to hold to max_tokens")

    def end(self, stop: Stop, error: str = "", reported: bool = False) -> None:
        """End the episode, unless it has ended already. See `Trial.reported`."""
        if self.stop is None:
            self._reported = reported
            self.stop = stop
            if self._leaving and stop is Stop.AGENT_STOP:
                self.stop = self._leaving
        self.error = self.error or error
        self.world.close()

    def overrule(self, stop: Stop, error: str = "", reported: bool = False) -> None:
        """Replace the ending, in the light of what was seen later."""
        self.stop = None
        self.error = ""
        self.end(stop, error, reported)

    async def trial(self, seconds: float = 0.0, number: int = 1) -> Trial:
        """Return the graded record of an episode that has ended."""
        return await self.task.grade(self.ungraded(seconds, number))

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
            changes=self.changes(),
            requests=tuple(self.requests),
            error=self.error,
            seconds=seconds,
            number=number,
            alone=not self.user,
            user=user,
            acts=self.acts,
            reported=self._reported,
            span=self.span,
            world=self.world,
        )

    def _unanswered(self) -> list[Message]:
        """Make results for the calls that the end cut off, so that rules see them as attempted."""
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
        """Return what the agent has seen, policy first."""
        self._agents_view = self._agents_view.updated(self.transcript)
        return self._agents_view.messages

    def messages(self) -> list[Json]:
        return [to_chat(message) for message in self.history()]

    def tools(self) -> list[Json]:
        """Return the agent's tools' schemas. They are shared, so hand out `copy_of_tools`."""
        return self.task.schemas(self._seat)

    def copy_of_tools(self) -> list[Json]:
        own = self.task.domain.listing(self._seat)
        tools: list[Json] = orjson.loads(self.protocol.listing(own) if self.protocol else own)
        return tools

    @property
    def span(self) -> tuple[float, float]:
        """When it began, and the present, as Unix times."""
        return self._began, time.time()

    @property
    def _seat(self) -> Party | None:
        """Whose tools the agent may use. With no user it is None, which means both parties'."""
        return "agent" if self.user else None

    async def _hear_user(self, user: User) -> None:
        """Run the user's own calls until they speak, and see whether they are leaving.

        The end marker alone ends the episode. With words beside it, such as "Yes, go ahead", the
        agent gets one last turn, and `_leaving` holds the reason until then. A user who says
        nothing in a whole turn, or who leaves before the agent's first turn, has broken down.
        """
        if self.protocol:
            await self._hear_user_under(self.protocol, user)
            return
        has_spoken = False  # beside a call, in this turn
        for _ in range(MAX_USER_STEPS):
            message = await self._ask_user(user, has_spoken)
            text, ending = read_ending(message.spoken)
            has_spoken = has_spoken or bool(text)
            if has_spoken or message.calls:
                await self.add(Message("user", text, message.calls, message.extra), "user")
            if message.calls:
                continue
            may_leave_silently = ending and self.steps > 0
            if not (has_spoken or may_leave_silently):
                raise self._fault(Stop.USER_FAULT, f"the user {user.name} said nothing")
            if ending and not has_spoken:
                self.end(ending)
            else:
                self._leaving = ending
            return
        raise self._fault(
            Stop.USER_FAULT, f"the user called tools {MAX_USER_STEPS} times without speaking"
        )

    async def _hear_user_under(self, protocol: Protocol, user: User) -> None:
        """The same under a protocol, where a marker ends the episode whatever stands beside it."""
        message = await self._ask_user(user, has_spoken=False)
        while message.calls:
            await self.add(message, "user")
            if self._ends_at_limit(protocol):
                return
            message = await self._ask_user(user, has_spoken=False)
        words, ending = read_ending(message.text)
        if ending and not self.steps:
            raise self._fault(Stop.USER_FAULT, f"the user {user.name} left before the agent's turn")
        if not (ending or words.strip()):
            raise self._fault(Stop.USER_FAULT, f"the user {user.name} said nothing")
        if words:
            await self.add(Message("user", words, extra=message.extra), "user")
        if ending:
            self.end(ending)
        elif self.steps:
            self._ends_at_limit(protocol)

    def _counts_as_error(self, call: Call, party: Party) -> bool:
        """Whether a call that failed counts towards the protocol's limit."""
        if not self.protocol or self.protocol.counts_refusals:
            return True
        tool = self.task.domain.tools.get(call.name)
        if tool is None or tool.by != party:
            return True
        try:
            tool.read(call)
        except ToolError:
            return True
        return False

    def _ends_at_limit(self, protocol: Protocol) -> bool:
        """End the episode if the parties have used up the protocol's failed calls or steps."""
        if protocol.max_errors and self._failed_calls >= protocol.max_errors:
            stop, error = Stop.AGENT_ERROR, f"{TOO_MANY_ERRORS}: {self._failed_calls} calls failed"
        elif self._moves >= self.budgets.max_steps:
            stop, error = Stop.MAX_STEPS, ""
        else:
            return False
        if not self.steps:
            raise self._fault(Stop.USER_FAULT, "the user reached a limit before the agent's turn")
        self.end(stop, error)
        return True

    async def _ask_user(self, user: User, has_spoken: bool) -> Message:
        """Return the user's next message, and note their acts."""
        scenario = self.task.scenario
        persona = user.casting.pick(scenario.persona, self.seed, draws=not self.protocol)
        self._persona = persona.name
        self._users_view = self._users_view.updated(self.transcript)
        turn = Turn(
            scenario,
            self.seed,
            list(self._users_view.messages),
            self.task.schemas("user"),
            self.record,
            persona,
            acts=self.acts,
            protocol=self.protocol,
        )
        message, acts = await self._guarded(user, turn, has_spoken)
        self.acts += tuple([Act(act.kind, act.request, act.about, self.steps) for act in acts])
        return message

    async def _guarded(self, user: User, turn: Turn, has_spoken: bool) -> Reply:
        """Return the user's first try at this turn that the guard lets through."""
        for tries in range(1, MAX_USER_TRIES + 1):
            try:
                reply = await user.reply(turn)
                if not isinstance(reply, Reply):
                    reply = Reply(read_action(reply))
            except Exception as error:
                if is_outage(error):
                    raise self._fault(Stop.OUTAGE, describe(error)) from error
                raise self._fault(
                    Stop.USER_FAULT, f"the user crashed: {describe(error)}"
                ) from error
            self._user_turns += 1
            message = reply.message
            found = user.objection(message, turn)
            if not found or (has_spoken and found.kind == "empty"):
                return reply
            may_give_up = found.kind == "left_early" and self.steps
            if may_give_up and gives_up(message.spoken, tries == MAX_USER_TRIES):
                return reply
            self._rejected += (found.kind,)
            turn = replace(turn, objections=(*turn.objections, found.reason))
        problem = f"the user {user.name} was rejected {MAX_USER_TRIES} times"
        raise self._fault(Stop.USER_FAULT, f"{problem}, last because {turn.objections[-1]}")

    def _fault(self, stop: Stop, error: str) -> Unscored:
        self.end(stop, error)
        return Outage(error) if stop is Stop.OUTAGE else Undecided(error)

    def _with_distinct_id(self, call: Call) -> Call:
        """Providers pair results with calls by id, and some models repeat an id or give none."""
        call_id = call.id
        number = len(self._call_ids)
        while not call_id or call_id in self._call_ids:
            number += 1
            call_id = f"call{number:05}"  # Mistral takes only nine letters and digits
        self._call_ids.add(call_id)
        arguments = spaced(call.json) if self.protocol else call.json
        if call_id == call.id and arguments == call.json:
            return call
        return Call(call.name, arguments, call_id, call.malformed, call.extra)
