"""What all framework adapters share: taking turns with the user, and recording model requests."""

import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import ExitStack
from json import JSONDecodeError
from typing import NamedTuple

from ..agents.chat import Chat, EpisodeOver, add_working_time, episode_of
from ..errors import Unscored, describe
from ..message import to_json
from ..models import is_outage, is_overflow
from ..models.prices import price_of
from ..models.wire import Usage
from ..trial import Request, Stop

Price = Sequence[float] | None
"""US dollars per million input and output tokens, in place of the list price."""


class _PendingRequest(NamedTuple):
    """A model request that has not returned. The agent's time limit is paused meanwhile."""

    provider: str | None
    model: str
    started: float
    pause: ExitStack

    def finish(self) -> float:
        """End the pause, and return the seconds that the request took."""
        self.pause.close()
        return time.perf_counter() - self.started


class Turns:
    """Runs one conversation for a framework that calls its models itself.

    The framework's hooks report each request with `begin`, and then `answered` or `failed`.
    """

    def __init__(self, chat: Chat, price: Price) -> None:
        self._chat = chat
        self._episode = episode_of(chat)
        self._price = price
        self._pending: dict[Hashable, _PendingRequest] = {}
        self._failure: BaseException | None = None
        self._steps_seen = 0
        self._requests_since_step = 0

    async def take(self, answer: Callable[[str], Awaitable[object]]) -> None:
        """Pass each of the user's messages to `answer`, and say what it returns.

        Structured output is said as JSON.
        """
        text: str | None = self._chat.opening
        while text is not None:
            try:
                reply = await answer(text)
            except Exception as error:
                for request in list(self._pending):
                    self.failed(request, error)
                if self._failure and self._failure.__cause__ is error:
                    raise self._failure from error
                raise
            finally:
                while self._pending:
                    self._pending.popitem()[1].finish()
            # The framework may have turned a failed request into a reply. That is not the agent's.
            if self._failure:
                raise self._failure
            if reply is not None and not isinstance(reply, str):
                reply = to_json(reply)
            text = await self._chat.say(reply)

    def begin(self, request: Hashable, provider: str | None, model: str) -> None:
        """Note that a request is being sent. Raises `EpisodeOver` if the episode has ended."""
        episode = self._episode
        if episode.steps != self._steps_seen:
            self._steps_seen = episode.steps
            self._requests_since_step = 0
        # We lift the framework's own limit. A loop that reaches neither our tools nor the user
        # takes no step, so it needs this one.
        if self._requests_since_step >= episode.budgets.max_steps and not self._chat.over:
            episode.end(
                Stop.MAX_STEPS,
                f"{self._requests_since_step} requests in a row led to no tool call or reply",
            )
        if self._chat.over:
            raise EpisodeOver
        self._requests_since_step += 1
        if request in self._pending:  # This is a retry.
            self._pending[request].finish()
        # Until a request returns, nobody knows whether its time is the agent's work or an outage.
        pause = ExitStack()
        self._pending[request] = _PendingRequest(provider, model, time.perf_counter(), pause)
        pause.enter_context(self._chat.waiting())

    def answered(self, request: Hashable, usage: Usage) -> None:
        """Record a request that succeeded, and count its time as the agent's."""
        sent = self._pending.pop(request, None)
        if sent is None:
            return
        seconds = sent.finish()
        self._failure = None
        add_working_time(self._chat, seconds)
        self.record(sent.provider, sent.model, usage, seconds)

    def failed(self, request: Hashable, error: BaseException) -> None:
        """Record a request that failed, and keep the error in case the framework hides it."""
        sent = self._pending.pop(request, None)
        if sent is None:
            return
        self._episode.record(
            Request("agent", sent.model, cost=0.0, seconds=sent.finish(), error=describe(error))
        )
        if is_outage(error) or is_overflow(error):
            self._failure = error
        elif _is_unreadable(error):
            problem = f"the request to {sent.model} gave no usable reply: {describe(error)}"
            self._failure = Unscored(problem)
            self._failure.__cause__ = error

    def record(self, provider: str | None, model: str, usage: Usage, seconds: float = 0.0) -> None:
        cost = None
        if any(usage):
            with self._chat.waiting():  # Loading the price list is not the agent's work.
                cost = price_of(model, usage, provider, "", self._price)
        request = Request("agent", model, cost=cost, seconds=seconds, **usage.tokens)
        self._episode.record(request)


def _is_unreadable(error: BaseException) -> bool:
    """Whether the framework failed to parse a reply, such as an error page sent with status 200.

    Frameworks have no exception type for that.
    """
    is_generic = type(error) in (AttributeError, JSONDecodeError, KeyError, TypeError, ValueError)
    return is_generic or "no choices" in str(error)
