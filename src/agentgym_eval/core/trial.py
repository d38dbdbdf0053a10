"""The finished record of an episode."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from .message import Call, Json, Message, Party

Outcome = Literal["passed", "failed", "unscored"]
Role = Literal["agent", "user", "judge"]


class Stop(StrEnum):
    """Why an episode ended."""

    USER_STOP = "user_stop"
    USER_TRANSFER = "user_transfer"
    USER_OUT_OF_SCOPE = "user_out_of_scope"
    AGENT_STOP = "agent_stop"

    MAX_STEPS = "max_steps"
    MAX_TOKENS = "max_tokens"
    MAX_SECONDS = "max_seconds"
    CONTEXT_OVERFLOW = "context_overflow"
    EMPTY_REPLY = "empty_reply"
    AGENT_ERROR = "agent_error"

    OUTAGE = "outage"
    USER_FAULT = "user_fault"
    TOOL_FAULT = "tool_fault"
    TIMEOUT = "timeout"

    @property
    def normal(self) -> bool:
        """The graders decide the outcome."""
        return self in _NORMAL

    @property
    def truncated(self) -> bool:
        """The agent ran out of a budget."""
        return self in _TRUNCATED

    @property
    def fault(self) -> bool:
        """Something other than the agent broke."""
        return self in _FAULTS


_NORMAL = {Stop.USER_STOP, Stop.USER_TRANSFER, Stop.USER_OUT_OF_SCOPE, Stop.AGENT_STOP}
_TRUNCATED = {Stop.MAX_STEPS, Stop.MAX_TOKENS, Stop.MAX_SECONDS, Stop.CONTEXT_OVERFLOW}
_FAULTS = {Stop.OUTAGE, Stop.USER_FAULT, Stop.TOOL_FAULT, Stop.TIMEOUT}


@dataclass(frozen=True, slots=True)
class Score:
    """One grader's result: a value in [0, 1], or None if it could not tell."""

    value: float | None
    reason: str = ""
    name: str = ""
    required: bool = True

    @property
    def failed(self) -> bool:
        return self.value is not None and self.value < 1


@dataclass(frozen=True, slots=True)
class Request:
    """One attempt to get a reply from a model."""

    role: Role
    model: str
    answered_by: str = ""
    input_tokens: int = 0
    """Cached tokens included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    """US dollars, or None if the price is unknown."""
    seconds: float = 0.0
    waited: float = 0.0
    """Seconds of back-off before this attempt."""
    error: str = ""


@dataclass(frozen=True, slots=True)
class Change:
    """A row that differs from the episode's start. `before` or `after` is None where it does not exist."""

    table: str
    key: Json
    before: Json | None
    after: Json | None


class Action(NamedTuple):
    """A call beside its result."""

    step: int
    """How many messages the agent had sent, the calling one included."""
    by: Party
    call: Call
    result: Message


@dataclass(frozen=True, slots=True)
class Trial:
    """What happened in one episode, and how it was graded."""

    task: str
    seed: int
    stop: Stop
    messages: tuple[Message, ...]
    """Both parties' words, calls and results, without the policy."""
    changes: tuple[Change, ...]
    requests: tuple[Request, ...] = ()
    scores: tuple[Score, ...] = ()
    error: str = ""
    seconds: float = 0.0
    """The agent's own working time."""
    number: int = 1
    """Which of its task's trials in a run this is."""

    @property
    def outcome(self) -> Outcome:
        if self.stop.fault:
            return "unscored"
        required = [score for score in self.scores if score.required]
        if not self.stop.normal or any(score.failed for score in required):
            return "failed"
        return "unscored" if any(score.value is None for score in required) else "passed"

    @property
    def passed(self) -> bool | None:
        """None if the trial could not be scored."""
        return None if (outcome := self.outcome) == "unscored" else outcome == "passed"

    @property
    def reason(self) -> str:
        """Why the trial did not pass."""
        if not self.stop.normal:
            return f"{self.stop}: {self.error}" if self.error else self.stop.value
        required = [score for score in self.scores if score.required]
        culprits = [s for s in required if s.failed] or [s for s in required if s.value is None]
        return "; ".join(f"{score.name}: {score.reason}" for score in culprits)

    @property
    def steps(self) -> int:
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def usage(self) -> dict[str, Json]:
        """Tokens and cost for each role that made a request. One unknown price makes the cost None."""
        totals: dict[str, Json] = {}
        for request in self.requests:
            total = totals.setdefault(request.role, {"input": 0, "output": 0, "cost": 0.0})
            total["input"] += request.input_tokens
            total["output"] += request.output_tokens
            total["cost"] = total_cost([total["cost"], request.cost])
        return totals

    @property
    def said(self) -> list[str]:
        """The agent's words that reached the user. A cut-off episode loses those beside its last calls."""
        sent = [message for message in self.messages if message.role == "assistant"]
        while sent and sent[-1].calls and not self.stop.normal:
            sent.pop()
        return [text for message in sent if (text := message.spoken)]

    @property
    def actions(self) -> Iterator[Action]:
        """Every call that ran, in order."""
        step = 0
        waiting: Iterator[Call] = iter(())
        for message in self.messages:
            if message.role == "tool":
                yield Action(step, message.caller, next(waiting), message)
            else:
                step += message.role == "assistant"
                waiting = iter(message.calls)


def total_cost(costs: Iterable[float | None]) -> float | None:
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total
