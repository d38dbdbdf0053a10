"""The agent's side of an episode."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from .._util.watchdog import Watch
from ..episode import Episode
from ..errors import Outage, Undecided, Unfinished, describe
from ..message import HANDOFF, Call, Json, Message, storable, to_json, view
from ..models import Model, ModelLike, read_action, to_chat
from ..models.sampling import Sampling
from ..trial import Request, Stop


class WorkingTime:
    """A stopwatch that runs from its creation, except while something is being waited for."""

    def __init__(self, budget: float | None, time: Callable[[], float]) -> None:
        self._budget = budget or math.inf
        self._time = time
        self._banked = 0.0
        self._since = time()
        self._waits = 0

    @property
    def seconds(self) -> float:
        if self._waits:
            return self._banked
        return self._banked + self._time() - self._since

    @property
    def left(self) -> float:
        return self._budget - self.seconds

    def add(self, seconds: float) -> None:
        self._banked += seconds

    def paused(self) -> AbstractContextManager[None]:
        return self  # a generator would cost several times as much, twice for each move

    def __enter__(self) -> None:
        self._banked = self.seconds
        self._waits += 1

    def __exit__(self, *error: object) -> None:
        self._since = self._time()
        self._waits -= 1


T = TypeVar("T")

_MAX_MOVES_AFTER_THE_END = 100
_MAX_TOKENS = 10**12
_STOPPED_WAITING = "the agent stopped waiting for its model"


class EpisodeOver(BaseException):
    """Unwinds an agent that goes on after the end. Frameworks would catch an `Exception`."""


class _NoReply(NamedTuple):
    """How the episode ends if the agent catches an error of `ask`, and finds no other model."""

    stop: Stop
    error: str
    reported: bool
    requests: int
    """How many had been made by then."""


class ChatTool(dict[str, Any]):
    """A tool's Chat Completions schema, which can also be called with the tool's arguments."""

    def __init__(self, schema: Json, call: Callable[[str, Json], Any]) -> None:
        super().__init__(schema)
        self.name: str = schema["function"]["name"]
        self.description: str = schema["function"]["description"]
        self.parameters: Json = schema["function"]["parameters"]
        self._call = call

    def __call__(self, /, **arguments: Any) -> Any:
        return self._call(self.name, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # Clients deep-copy their arguments, and must not copy the episode.
        return dict, (dict(self),)


class _ChatView:
    """What the async chat and the blocking one have in common."""

    call: Callable[..., Any]

    def __init__(self, episode: Episode, clock: WorkingTime) -> None:
        self._episode = episode
        self._clock = clock
        self.instructions = episode.instructions
        self.opening = view(episode.transcript, "agent", bool(episode.protocol))[0].text
        self.seed = episode.seed
        self.task = episode.task.id

    @property
    def messages(self) -> list[Json]:
        """The conversation so far as Chat Completions messages, policy first."""
        return self._episode.messages()

    @cached_property
    def tools(self) -> list[ChatTool]:
        return [ChatTool(schema, self.call) for schema in self._episode.copy_of_tools()]

    @property
    def over(self) -> bool:
        return self._episode.stop is not None

    def record(
        self, model: str, input_tokens: int, output_tokens: int, cost: float | None = None
    ) -> None:
        """Report a request that the agent made with its own client, for budgets and costs."""
        tokens = int(input_tokens or 0), int(output_tokens or 0)
        price = None if cost is None else float(cost)
        tokens_fit = all(0 <= count <= _MAX_TOKENS for count in tokens)
        if not (tokens_fit and 0 <= (price or 0) < math.inf):
            raise ValueError(
                f"chat.record takes counts of tokens and a cost from 0 up, not {tokens} and {cost}"
            )
        self._episode.record(Request("agent", storable(str(model)), "", *tokens, cost=price))

    def waiting(self) -> AbstractContextManager[None]:
        """Keep the time inside this block, such as a back-off, out of the working time."""
        return self._clock.paused()


class Chat(_ChatView):
    """What an async agent is handed."""

    def __init__(self, episode: Episode, clock: WorkingTime, watch: Watch) -> None:
        super().__init__(episode, clock)
        self._watch = watch
        self._moves_after_the_end = 0
        self._turn = asyncio.Lock()  # frameworks call tools side by side
        self._told_over = False
        self._replies = 0
        self._open_asks: list[int] = []  # for each, how many requests had been made before it
        self._no_reply: _NoReply | None = None

    @cached_property
    def _schemas(self) -> list[Json]:
        return self._episode.tools()

    async def call(self, name: str, arguments: Json | str | None = None) -> str:
        """Run a tool, and return text for a model to read. A failure starts with `Error: `.

        Once the episode is over, this raises an exception that stops the agent.
        """
        added = await self._step(Message("assistant", calls=(_call_of(name, arguments),)))
        if not added:
            raise EpisodeOver
        return added[-1].text

    async def observe(
        self, name: str, arguments: Json | str | None, result: object, ok: bool = True
    ) -> None:
        """Report a call that the agent ran by itself, so that rules and the judge see it."""
        text = result if isinstance(result, str) else to_json(result)
        with self._clock.paused():
            async with self._turn:
                if not self._episode.stop or self._episode.stop.normal:
                    self._episode.observe(_call_of(name, arguments), text, bool(ok))
                    return
            await self._note_move_after_the_end()
        raise EpisodeOver

    async def hand_off(self, from_agent: str, to_agent: str) -> None:
        """Report that one of your agents passed the conversation on, so that rules can name it."""
        await self.observe(HANDOFF, {"from_agent": from_agent, "to_agent": to_agent}, "handed off")

    async def say(self, text: str | None) -> str | None:
        """Speak to the user. Returns the reply, or None if the episode has just ended."""
        added = self._unless_over(await self._step(Message("assistant", storable(text or ""))))
        return added[-1].text if added else None

    async def step(self, message: Any) -> list[Json] | None:
        """Act on a model's reply. Returns the new messages, or None if the episode just ended."""
        added = self._unless_over(await self._step(read_action(message)))
        return [to_chat(new) for new in added] or None

    async def ask(self, model: ModelLike) -> Message:
        """Get a model's reply to the conversation so far, and record its requests."""
        if self.over:
            await self._note_move_after_the_end()
            raise EpisodeOver

        def record(request: Request) -> None:
            self._episode.record(request)
            if not request.error:
                self._clock.add(request.seconds)

        episode, protocol = self._episode, self._episode.protocol
        sampling = Sampling(protocol.temperature, self.seed) if protocol else None
        replies, earlier = self._replies, len(episode.requests)
        self._open_asks.append(earlier)

        def note(stop: Stop, error: str, reported: bool = False) -> None:
            if replies == self._replies:  # or another model has answered meanwhile
                self._no_reply = _NoReply(stop, error, reported, len(episode.requests))

        # Until a request returns, nobody knows whether its time is the agent's work or an outage.
        with self._clock.paused():
            try:
                reply = await Model.of(model).complete(
                    episode.history(), self._schemas, "agent", record, sampling=sampling
                )
            except Undecided as refusal:
                if self._episode.steps or isinstance(refusal, Unfinished):
                    note(Stop.UNDECIDED, describe(refusal))
                    raise
                note(Stop.OUTAGE, describe(refusal))
                raise Outage(str(refusal)) from None  # the request held nothing of the agent's yet
            except Outage as outage:
                note(Stop.OUTAGE, describe(outage))
                raise
            except asyncio.CancelledError:
                note(Stop.OUTAGE, _STOPPED_WAITING, reported=True)
                raise
            finally:
                self._open_asks.remove(earlier)
        self._replies += 1
        return reply

    async def _step(self, message: Message) -> list[Message]:
        """Make a move, and return what the agent sees of the messages that followed it."""
        return view(await self._move(message), "agent", bool(self._episode.protocol))

    async def _move(self, message: Message) -> list[Message]:
        episode = self._episode
        with self._clock.paused():
            async with self._turn:
                if self._clock.left <= 0:
                    episode.end(Stop.MAX_SECONDS)
                end_if_stranded(self)
                if not self.over:
                    known = len(episode.transcript) + 1
                    await self._watch.follow(episode.step(message))
                    return episode.transcript[known:]
            await self._note_move_after_the_end()
            return []

    async def _note_move_after_the_end(self) -> None:
        """An agent with a bare `except:` in its loop would otherwise never stop."""
        self._moves_after_the_end += 1
        if self._moves_after_the_end > _MAX_MOVES_AFTER_THE_END:
            self._watch.abandon()
            await asyncio.sleep(0)

    def _unless_over(self, added: list[Message]) -> list[Message]:
        """Tell the agent of the end once, by giving it nothing. If it goes on, stop it."""
        if self._told_over:
            raise EpisodeOver
        self._told_over = self.over
        return [] if self.over else added


def _call_of(name: str, arguments: Json | str | None) -> Call:
    return Call.of(name, "" if arguments is None else arguments)


def episode_of(chat: Chat) -> Episode:
    """For our own agents and adapters. It holds the answer, so it is no public attribute."""
    return chat._episode


def move(chat: Chat, message: Message) -> Awaitable[object]:
    """`Chat.step` for our own agent, which looks at `over` and needs no new messages."""
    return chat._move(message)


def end_if_stranded(chat: Chat, has_left: bool = False) -> None:
    """Do not score an agent that goes on after a model failed it, with no reply from any since."""
    episode, missed = chat._episode, chat._no_reply
    chat._no_reply = None
    if has_left and chat._open_asks and not missed:
        missed = _NoReply(Stop.OUTAGE, _STOPPED_WAITING, True, chat._open_asks[0])
    if not missed:
        return
    since = episode.requests[missed.requests :]
    if all(request.error for request in since if request.role == "agent"):
        # Its last words may have ended the episode already.
        end = episode.overrule if episode.stop and episode.stop.normal else episode.end
        end(missed.stop, missed.error, missed.reported)


def add_working_time(chat: Chat, seconds: float) -> None:
    """Count a wait as the agent's work after all, now that it has proved to be no outage."""
    chat._clock.add(seconds)


class BlockingChat(_ChatView):
    """What a plain function is handed. It is `Chat` without `await`."""

    def __init__(self, chat: Chat) -> None:
        super().__init__(chat._episode, chat._clock)
        self._chat = chat
        self._loop = asyncio.get_running_loop()

    def call(self, name: str, arguments: Json | str | None = None) -> str:
        return self._wait(self._chat.call(name, arguments))

    def observe(
        self, name: str, arguments: Json | str | None, result: object, ok: bool = True
    ) -> None:
        self._wait(self._chat.observe(name, arguments, result, ok))

    def hand_off(self, from_agent: str, to_agent: str) -> None:
        self._wait(self._chat.hand_off(from_agent, to_agent))

    def say(self, text: str | None) -> str | None:
        return self._wait(self._chat.say(text))

    def step(self, message: Any) -> list[Json] | None:
        return self._wait(self._chat.step(message))

    def ask(self, model: ModelLike) -> Message:
        return self._wait(self._chat.ask(model))

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if self._chat._watch.abandoned:
            coroutine.close()
            threading.Event().wait()  # a thread cannot be ended, so it is left to wait
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
