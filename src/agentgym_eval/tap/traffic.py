"""What the tap saw of one trial."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import clip, describe
from ..message import Call, Json, Message
from ..models.cache import TrialCache
from ..models.failures import is_fatal, is_outage, is_overflow, is_rejection
from ..models.sending import Record
from ..redaction import redact
from ..trial import Request
from .contents import Answer, Prompt


class _Open(NamedTuple):
    """A call that has no result yet."""

    call: Call
    given_id: str
    """The model's id for it, which may be empty or used before."""
    prompt: Prompt
    """The request that it came in reply to."""


@dataclass(eq=False)
class Traffic:
    """The record of a trial's model requests. `Tap.begin` makes it, and explains its hooks."""

    on_request: Record | None = None
    on_message: Callable[[Message], None] | None = None
    refusal: Callable[[], str | None] | None = None
    cache: TrialCache | None = None
    offline: bool = False

    messages: list[Message] = field(default_factory=list)
    """In order, every reply (role `assistant`, with words and calls) and every result (`tool`).

    Titles, routers and sub-agents are among them. Each call has an id of its own, which is its
    result's `call_id`. A result's `ok` is false only if the app flagged an error.
    """
    requests: list[Request] = field(default_factory=list)
    """Each attempt, with its tokens and cost."""
    tools: dict[str, Json] = field(default_factory=dict)
    """The tools that any request offered, by name, as `{"name", "description", "parameters"}`."""
    unseen: list[str] = field(default_factory=list)
    """Why calls may have been missed. A trial with any of these must not pass."""
    lost_a_reply: bool = False
    """Whether one of those reasons is a reply that the provider broke off or garbled."""
    refused: str = ""
    """The reason for the first 402. It decides the outcome, whatever the app made of it."""
    blocked: str = ""
    """Why the latest request that would have reached past the model was not relayed."""

    failures: dict[bytes, Exception] = field(default_factory=dict, repr=False)
    """By body, the requests that failed and have not succeeded since."""
    failed_models: dict[bytes, str] = field(default_factory=dict, repr=False)
    """The model that each of them asked for, as `Request.model` names it."""
    spare_keys: dict[bytes, str] = field(default_factory=dict, repr=False)
    """Their keys in the cache, which a retry takes over so that a replay needs no failure."""
    _open: list[_Open] = field(default_factory=list, repr=False)
    _ids: set[str] = field(default_factory=set, repr=False)
    _known_ids: set[str] | None = field(default=None, repr=False)

    @property
    def unanswered(self) -> list[Call]:
        """The calls whose results never came back. The app may have run them all the same."""
        return [waiting.call for waiting in self._open]

    @property
    def outage(self) -> str:
        """A failure of the provider, the network or our key, unless the app's retry cured it."""
        return self._first_failure(_is_upstreams_fault)

    def outage_of(self, models: Collection[str]) -> str:
        """The same, counting only the requests to these models."""
        for body, error in self.failures.items():
            if self.failed_models[body] in models and _is_upstreams_fault(error):
                return describe(error)
        return ""

    @property
    def blinding_outage(self) -> str:
        """A failure that may have hidden calls, so that it counts although a retry cured it."""
        if self.lost_a_reply and not self.bad_request:
            return "the provider broke off a stream or garbled a reply, so calls may be unseen"
        return ""

    @property
    def is_set_up_wrongly(self) -> bool:
        """Whether a request failed as every other would, for want of a key or of credit, say."""
        was_never_sent = bool(self.failures) and not self.requests
        return was_never_sent or any(map(is_fatal, self.failures.values()))

    @property
    def bad_request(self) -> str:
        """The provider's refusal of something that the app sent."""
        return self._first_failure(lambda error: not _is_upstreams_fault(error))

    @property
    def overflow(self) -> str:
        """The bad request, if any, whose conversation did not fit the context window."""
        return self._first_failure(is_overflow)

    def _first_failure(self, is_wanted: Callable[[Exception], bool]) -> str:
        return next((describe(error) for error in self.failures.values() if is_wanted(error)), "")

    def miss(self, why: str) -> None:
        """Note that something may have gone unseen."""
        why = clip(redact(why), 300)
        if why not in self.unseen:
            self.unseen.append(why)

    def add_request(self, request: Request) -> None:
        self.requests.append(request)
        if self.on_request:
            self.on_request(request)

    def add_prompt(self, prompt: Prompt) -> None:
        """Note the tools that a request offers, and the results that it brings back."""
        self.tools |= prompt.tools
        if self._known_ids is None:  # calls before the first reply are examples in the prompt
            self._known_ids = set(prompt.answers)
        for given_id, answers in prompt.answers.items():
            if self._open:
                self._join(given_id, answers, prompt)
            if given_id not in self._known_ids:
                self.miss(f"the app sent the result of a call that the tap never saw: {given_id}")

    def add_reply(self, reply: Message, prompt: Prompt) -> None:
        calls = []
        for call in reply.calls:
            own_id = call.id
            number = len(self._ids)
            while not own_id or own_id in self._ids:
                number += 1
                own_id = f"{call.id or 'call'}-{number}"
            self._ids.add(own_id)
            calls.append(replace(call, id=own_id, extra=""))
            self._open.append(_Open(calls[-1], call.id, prompt))
            self._know(call.id)
        if reply.text or calls:
            self._add(Message("assistant", reply.text, tuple(calls)))

    def _join(self, given_id: str, answers: Sequence[Answer], prompt: Prompt) -> None:
        """Give the newest results under an id to the latest open calls that they can belong to."""
        newest = answers[-1].call
        waiting = [each for each in self._open if each.given_id == given_id]
        if given_id not in (self._known_ids or ()):  # some apps give calls ids of their own
            waiting = [each for each in self._open if _is_same(each.call, newest)][:1]
        if not waiting:
            return
        alike = [each for each in waiting if _is_same(each.call, newest)]
        origin = (alike or waiting)[-1].prompt
        older = origin.answers.get(given_id, []) if origin.follows == prompt.follows else []
        if answers[: len(older)] == older:
            answers = answers[len(older) :]
        else:  # the history was trimmed
            answers = [answer for answer in answers if answer not in older]
        together = [each for each in waiting if each.prompt is origin]
        for each, answer in zip(together, answers[-len(together) :], strict=False):
            if answer.call is None or answer.call.name == each.call.name:
                self._open.remove(each)
                self._know(given_id)
                self._add(replace(answer.result, call_id=each.call.id))

    def _know(self, given_id: str) -> None:
        assert self._known_ids is not None
        self._known_ids.add(given_id)

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        if self.on_message:
            self.on_message(message)


def _is_same(call: Call, other: Call | None) -> bool:
    return other is not None and (call.name, call.arguments) == (other.name, other.arguments)


def _is_upstreams_fault(error: Exception) -> bool:
    return is_outage(error) and not is_rejection(error)
