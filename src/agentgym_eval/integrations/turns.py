"""What every framework's adapter shares: taking turns with the user, and accounting for the framework's requests."""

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


class _Sent(NamedTuple):
    provider: str | None
    model: str
    started: float
    pause: ExitStack

    def settle(self) -> float:
        self.pause.close()
        return time.perf_counter() - self.started


class Turns:
    """One conversation of a framework that calls its models itself. Its hooks report each request here."""

    def __init__(self, chat: Chat, price: Price) -> None:
        self._chat, self._episode, self._price = chat, episode_of(chat), price
        self._open: dict[Hashable, _Sent] = {}
        self._failure: BaseException | None = None
        self._steps_seen = self._requests_since_step = 0

    async def take(self, answer: Callable[[str], Awaitable[object]]) -> None:
        """Hand each of the user's messages to `answer`, and say what it returns: structured output as JSON."""
        text: str | None = self._chat.opening
        while text is not None:
            try:
                reply = await answer(text)
            except Exception as error:
                for request in list(self._open):
                    self.failed(request, error)
                if self._failure and self._failure.__cause__ is error:
                    raise self._failure from error
                raise
            finally:
                while self._open:
                    self._open.popitem()[1].settle()
            if (
                self._failure
            ):  # the framework made a reply out of it, for which the agent is not to blame
                raise self._failure
            text = await self._chat.say(
                reply if reply is None or isinstance(reply, str) else to_json(reply)
            )

    def begin(self, request: Hashable, provider: str | None, model: str) -> None:
        episode = self._episode
        if episode.steps != self._steps_seen:
            self._steps_seen, self._requests_since_step = episode.steps, 0
        # The framework's own limit is lifted, and a loop that never reaches our tools or the user takes no step.
        if self._requests_since_step >= episode.budgets.max_steps and not self._chat.over:
            episode.end(
                Stop.MAX_STEPS,
                f"{self._requests_since_step} requests in a row led to no tool call or reply",
            )
        if self._chat.over:
            raise EpisodeOver
        self._requests_since_step += 1
        if earlier := self._open.get(request):  # it is being tried again
            earlier.settle()
        # Until a request returns, nobody knows whether its time is the agent's work or an outage.
        sent = self._open[request] = _Sent(provider, model, time.perf_counter(), ExitStack())
        sent.pause.enter_context(self._chat.waiting())

    def answered(self, request: Hashable, usage: Usage) -> None:
        if sent := self._open.pop(request, None):
            seconds, self._failure = sent.settle(), None
            add_working_time(self._chat, seconds)
            self.record(sent.provider, sent.model, usage, seconds)

    def failed(self, request: Hashable, error: BaseException) -> None:
        if sent := self._open.pop(request, None):
            self._episode.record(
                Request("agent", sent.model, cost=0.0, seconds=sent.settle(), error=describe(error))
            )
            if is_outage(error) or is_overflow(error):
                self._failure = error
            elif _is_unreadable(error):
                self._failure = Unscored(
                    f"the request to {sent.model} gave no usable reply: {describe(error)}"
                )
                self._failure.__cause__ = error

    def record(self, provider: str | None, model: str, usage: Usage, seconds: float = 0.0) -> None:
        with self._chat.waiting():  # loading the price list is not the agent's work
            cost = price_of(model, usage, provider, "", self._price) if any(usage) else None
        self._episode.record(Request("agent", model, "", *usage, cost, seconds))


def _is_unreadable(error: BaseException) -> bool:
    """Gateways send error pages with status 200, over which frameworks trip with no exception type of their own."""
    tripped = type(error) in (AttributeError, JSONDecodeError, KeyError, TypeError, ValueError)
    return tripped or "no choices" in str(error)
