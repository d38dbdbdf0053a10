"""Make chosen calls of a tool fail, to see how an agent recovers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field, PositiveInt

from .._util.documents import OneOrMore, Spec, Text
from ..message import Message, storable
from ..trial import actions_of
from .middleware import Handler, Invocation

_ERRORS = {"timeout": "the request timed out", "error": "the service had an internal error"}


class Fault(Spec):
    """A call of the agent's that times out or errs."""

    tool: Text
    call: OneOrMore[PositiveInt] = Field(
        (1,), description="Which of its calls fail. A call that is refused is not counted."
    )
    fail: Literal["timeout", "error"] = "timeout"
    when: Literal["before", "after"] = Field(
        "before", description="Whether it fails before or after its write takes effect."
    )
    message: Text | None = Field(None, description="The error, in place of the usual words.")


@dataclass(frozen=True)
class Faults:
    """The middleware that makes calls fail.

    It keeps no count of its own but reads the conversation, so a fork of an episode needs no copy.

    Args:
        find: Gets a tool's name and the number of its call, and returns the fault if there is one.
    """

    find: Callable[[str, int], Fault | None]

    async def __call__(self, invocation: Invocation, next: Handler) -> Message:
        fault = None
        if invocation.caller == "agent":
            fault = self.find(invocation.call.name, _number_of(invocation))
        if fault is None:
            return await next(invocation)
        error = storable(f"Error: {fault.message or _ERRORS[fault.fail]}")
        if fault.when == "after" and invocation.tool.writes:
            return replace(await next(invocation), fault=error)
        return Message("tool", error, call_id=invocation.call.id, ok=False, fault=error)


def listed(faults: tuple[Fault, ...], tool: str, number: int) -> Fault | None:
    """Find a call's fault among those of a task."""
    return next((fault for fault in faults if fault.tool == tool and number in fault.call), None)


def _number_of(invocation: Invocation) -> int:
    """Refused calls are not counted, or a slip in the first would let the agent off the fault."""
    name = invocation.call.name
    earlier = [a for a in actions_of(invocation.history) if (a.by, a.call.name) == ("agent", name)]
    return 1 + sum(bool(action.result.ok or action.result.fault) for action in earlier)
