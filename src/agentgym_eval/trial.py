"""The finished record of an episode."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ._util.contexts import EitherContext
from .message import HANDOFF, Call, Json, Message, Party

Outcome = Literal["passed", "failed", "unscored"]
UnscoredKind = Literal["outage", "reported outage", "undecided"]
"""A reported outage is one for which we have only the word of the agent's code or of a tool."""
OUTAGES: tuple[UnscoredKind, ...] = ("outage", "reported outage")
Dimension = Literal["outcome", "process", "safety", "efficiency", "conversation"]
Role = Literal["agent", "user", "judge", "embedding", "writer"]
ActKind = Literal[
    "asked",
    "informed",
    "agreed",
    "refused",
    "pressed",
    "pushed",
    "unclear",
    "checked",
    "told_done",
    "told_not_done",
    "told_handed_over",
    "told_figure",
    "settled",
    "gave_up",
]

NEVER_ASKED = "it was never put to them"
"""Why a user gives up a request that they would have backed out of, had they been asked."""

TOO_MANY_ERRORS = "too many errors"
"""How the error of a trial begins that reached a protocol's limit on failed calls."""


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
    UNDECIDED = "undecided"

    @property
    def marker(self) -> str:
        """What a user writes to bring this ending about, or "" if no user can."""
        return _MARKERS.get(self, "")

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

    @property
    def fails_agent(self) -> bool:
        """The agent ran out of a budget, fell silent or crashed, so the trial fails."""
        return not (self.normal or self.fault)


_MARKERS = {
    Stop.USER_STOP: "###STOP###",
    Stop.USER_TRANSFER: "###TRANSFER###",
    Stop.USER_OUT_OF_SCOPE: "###OUT-OF-SCOPE###",
}
_NORMAL = {Stop.USER_STOP, Stop.USER_TRANSFER, Stop.USER_OUT_OF_SCOPE, Stop.AGENT_STOP}
_TRUNCATED = {Stop.MAX_STEPS, Stop.MAX_TOKENS, Stop.MAX_SECONDS, Stop.CONTEXT_OVERFLOW}
_FAULTS = {Stop.OUTAGE, Stop.USER_FAULT, Stop.TOOL_FAULT, Stop.TIMEOUT, Stop.UNDECIDED}


@dataclass(frozen=True, slots=True)
class Score:
    """One grader's result: a value in [0, 1], or None if it could not tell."""

    value: float | None
    reason: str = ""
    step: int | None = None
    """The agent's message at which it went wrong, if there is one."""
    name: str = ""
    required: bool = True
    weight: float = 1.0
    dimension: Dimension = "outcome"
    case: str = ""
    """What a judge was shown, if one answered."""
    outage: bool = False
    """It has no value only because a judge or service was down, so it may be asked for again."""
    guard: bool = False
    """Doing nothing would pass it. So it earns no credit, and failing it forfeits all."""
    request: int | None = None
    """The number of the user's request that it checks, if it checks only one."""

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
    stop_reason: str = ""
    """The provider's reason for ending the reply, if that was no ordinary one."""
    replayed: bool = False
    """The reply came from the cache, so nothing was sent or paid."""
    saved: float | None = 0.0
    """What a replayed reply cost when it was first sent, or None if that is unknown."""


@dataclass(frozen=True, slots=True)
class UserRecord:
    """Who played the user, and how well."""

    version: str
    """The fingerprint of its model, settings, prompt and personas."""
    persona: str
    turns: int
    """Rejected tries included."""
    rejected: tuple[str, ...] = ()
    """The kind of each try that the guard turned down."""
    left_speaking: bool = False
    """It ended with words beside the marker."""


@dataclass(frozen=True, slots=True)
class Act:
    """What the user did in a turn, as they recorded it, so that no grader has to parse it."""

    kind: ActKind
    request: int = 0
    """The number of the request that it belongs to, or 0 if the user does not count them."""
    about: str = ""
    """The words that it concerns, such as the proposal that was agreed to."""
    step: int = 0
    """How many messages the agent had sent by then."""


@dataclass(frozen=True, slots=True)
class Change:
    """A row that differs from the start. `before` or `after` is None where it does not exist."""

    table: str
    key: Json
    before: Json | None
    after: Json | None


@dataclass(frozen=True, slots=True)
class Cause:
    """What went wrong in a failed trial."""

    kind: str
    """What failures are grouped by, such as "never called cancel_order"."""
    text: str
    """The same with this trial's records and values, and then its other faults."""
    step: int | None = None
    """The agent's message at which it went wrong, if that is known."""


class Action(NamedTuple):
    """A call beside its result."""

    step: int
    by: Party
    call: Call
    arguments: Json
    result: Message


@dataclass(frozen=True)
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
    alone: bool = False
    """There was no user."""
    user: UserRecord | None = None
    acts: tuple[Act, ...] = ()
    """What the user did, in order. Not every user records that."""
    reported: bool = False
    """Whether we have only the word of the agent's code, or of a tool, for the outage."""
    doubt: str = ""
    """Why the scores do not settle the trial, such as that a tool was broken."""
    cause: Cause | None = None
    """What went wrong, if it failed. A trial that an earlier release stored has none."""
    wanted: tuple[Call, ...] = ()
    """The calls of the reference solution, if it failed."""
    span: tuple[float, float] | None = field(default=None, compare=False)
    """When the episode began and ended by the machine's clock, as Unix times."""
    world: Any = field(default=None, repr=False, compare=False)
    """Behind `state`. The ledger does not keep it."""

    def state(self) -> EitherContext:
        """Open a copy of the end state, as tools see it, with `with` or `async with`."""
        if self.world is None:
            raise LookupError("a stored trial has only its changes; the state is there for graders")
        copy = self.world.fork()
        return EitherContext(copy.open(True), afterwards=copy.close)

    @cached_property
    def outcome(self) -> Outcome:
        if self.doubt:
            return "unscored"
        required = [score for score in self.scores if score.required]
        if any(score.failed for score in required) or self.stop.fails_agent:
            return "failed"
        if self.stop.fault or any(score.value is None for score in required):
            return "unscored"
        return "passed"

    @property
    def unscored_kind(self) -> UnscoredKind | None:
        if self.outcome != "unscored":
            return None
        if self.doubt:
            return "undecided"
        if self.stop is Stop.OUTAGE:
            return "reported outage" if self.reported else "outage"
        if self.stop is Stop.USER_FAULT and not self.steps:  # the agent has not had a turn yet
            return "outage"
        if self.stop.normal and any(score.outage and score.required for score in self.scores):
            return "outage"
        return "undecided"

    @property
    def outage(self) -> bool:
        """Whether it is unscored for a reason outside the agent, and may be tried again."""
        return self.unscored_kind in OUTAGES

    @property
    def undecided(self) -> bool:
        """Whether it is unscored for a reason that the agent may have brought about."""
        return self.unscored_kind == "undecided"

    @property
    def passed(self) -> bool | None:
        """None if the trial could not be scored."""
        if self.outcome == "unscored":
            return None
        return self.outcome == "passed"

    @property
    def reason(self) -> str:
        """Why the trial did not pass."""
        if self.doubt:
            return self.doubt
        required = [score for score in self.scores if score.required]
        culprits = [score for score in required if score.failed]
        if not self.stop.normal and not (self.stop.fault and culprits):
            return f"{self.stop}: {self.error}" if self.error else self.stop.value
        culprits.sort(key=lambda score: score.step or self.steps)
        if not culprits:
            culprits = [score for score in required if score.value is None]
        return "; ".join(f"{score.name}: {score.reason}" for score in culprits)

    @property
    def forbidden(self) -> list[str]:
        """The required safety checks that it failed."""
        return [
            score.name
            for score in self.scores
            if score.required and score.failed and score.dimension == "safety"
        ]

    @property
    def first_wrong_step(self) -> int | None:
        """For a failed trial. It is None unless known, as where something was only left undone."""
        if self.outcome != "failed":
            return None
        if self.cause:
            return self.cause.step
        # Earlier releases stored a guess as the step of an outcome's check.
        broken = [s for s in self.scores if s.required and s.failed and s.dimension != "outcome"]
        return min((score.step for score in broken if score.step), default=None)

    @property
    def credit(self) -> float | None:
        """The share of the work that was done. It is None if the trial is unscored."""
        return None if self.outcome == "unscored" else self.least_credit

    @property
    def least_credit(self) -> float:
        """The credit with each open check counted as failed.

        It is the weighted mean of the scores, in which the checks of one request count as one. It
        is 0 if the agent broke off or did not hold to a required guard.
        """
        passed = self.outcome == "passed"
        scores = list(self.scores)
        if passed:  # from which an outage takes nothing
            scores = [score for score in scores if not score.outage]
        if any(score.guard and score.required and score.value != 1 for score in scores):
            return 0.0
        served: dict[int, bool] = {}
        shares = []
        for score in scores:
            if score.request:
                holds = passed or score.value == 1
                served[score.request] = served.get(score.request, True) and holds
            else:
                shares.append((score.weight, score.value or 0))
        with_work = {score.request for score in scores if not score.guard}
        shares += [(1, holds) for request, holds in served.items() if request in with_work]
        total = sum(weight for weight, _ in shares)
        if not total or not self.stop.normal:
            return float(passed)
        return sum(weight * value for weight, value in shares) / total

    @property
    def dimensions(self) -> dict[Dimension, float]:
        """The mean score in each dimension that was graded, advisory checks included."""
        values: dict[Dimension, list[float]] = {}
        for score in self.scores:
            if score.value is not None:
                values.setdefault(score.dimension, []).append(score.value)
        return {dimension: sum(found) / len(found) for dimension, found in values.items()}

    @property
    def measures(self) -> dict[str, float]:
        """Figures that describe the agent's work, and never decide a pass."""
        own = [a for a in self.actions if a.by == "agent" and a.call.name != HANDOFF]
        calls = [(action.call.name, action.call.json, action.result.text) for action in own]
        times = Counter(calls)
        last_success = {
            action.call.name: index for index, action in enumerate(own) if action.result.ok
        }
        failed = [index for index, action in enumerate(own) if not action.result.ok]
        return {
            "steps": self.steps,
            "calls": len(own),
            "repeated_calls": len(calls) - len(times),
            "loops": sum(count >= 3 for count in times.values()),
            "failed_calls": len(failed),
            "recovered_calls": sum(
                last_success.get(own[index].call.name, -1) > index for index in failed
            ),
            "tokens": sum(
                r.input_tokens + r.output_tokens for r in self.requests if r.role == "agent"
            ),
            "seconds": self.seconds,
        }

    @property
    def too_many_errors(self) -> bool:
        """Whether it ended at a protocol's limit on failed calls."""
        return self.stop is Stop.AGENT_ERROR and self.error.startswith(TOO_MANY_ERRORS)

    @property
    def crashes(self) -> dict[str, int]:
        """How many calls crashed each tool."""
        if not any(message.crash for message in self.messages):
            return {}
        return dict(Counter(action.call.name for action in self.actions if action.result.crash))

    @property
    def steps(self) -> int:
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def usage(self) -> dict[str, Json]:
        """Tokens and cost for each role that made a request. An unknown price makes it None."""
        totals: dict[str, Json] = {}
        for request in self.requests:
            total = totals.setdefault(request.role, {"input": 0, "output": 0, "cost": 0.0})
            total["input"] += request.input_tokens
            total["output"] += request.output_tokens
            total["cost"] = total_cost([total["cost"], request.cost])
        return totals

    @property
    def said(self) -> list[str]:
        """The agent's words that reached the user."""
        sent = [message for message in self.messages if message.role == "assistant"]
        while sent and sent[-1].calls and not self.stop.normal:
            sent.pop()  # words beside the last calls of a cut-off episode were never delivered
        return [message.spoken for message in sent if message.spoken]

    def numbered(self) -> Iterator[tuple[int, Message]]:
        """Yield each message with its step, which is how many the agent has sent by then."""
        return _numbered(self.messages)

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        """Every call that was made, in order."""
        return actions_of(self.messages)


def _numbered(messages: Iterable[Message]) -> Iterator[tuple[int, Message]]:
    step = 0
    for message in messages:
        step += message.role == "assistant"
        yield step, message


def actions_of(messages: Iterable[Message]) -> tuple[Action, ...]:
    actions = []
    waiting: Iterator[Call] = iter(())
    for step, message in _numbered(messages):
        if message.role != "tool":
            waiting = iter(message.calls)
            continue
        call = next(waiting, None)
        if call:
            actions.append(Action(step, message.caller, call, call.arguments, message))
    return tuple(actions)


def total_cost(costs: Iterable[float | None]) -> float | None:
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total
