"""Read the body that a server sent with status 200."""

import json
import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import orjson

from ..errors import ContextOverflow, Unfinished
from ..message import Json, Message, to_json
from ..redaction import redact
from ..trial import Role
from .failures import BadResponse, CutShort, status_in_body
from .wire import CUT, REFUSED, Usage, Wire

_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call")
_ORDINARY = (
    *_CALLED,
    "",
    "stop",
    "end_turn",
    "stop_sequence",
    "eos",
    "eos_token",
    "end",
    "complete",
)
"""Servers have many words for a reply that ended early, so we list those for a whole one."""

T = TypeVar("T")


@dataclass(slots=True)
class Reply(Generic[T]):
    """What a server answered. A reply that cannot be used may still have been paid for."""

    outcome: T | Exception | None = None
    answered_by: str = ""
    usage: Usage | None = None
    stop_reason: str = ""

    def result(self) -> T:
        """The model's message or vectors. If there is none to use, this raises the reason."""
        if isinstance(self.outcome, Exception):
            raise self.outcome
        assert self.outcome is not None
        return self.outcome


def read_reply(wire: Wire, body: bytes, role: Role) -> Reply[Message]:
    """Parse a response's body. This never raises, so that its usage can always be recorded."""
    try:
        return read_response(wire, parse_body(body), role)
    except (RecursionError, ValueError):
        return Reply(BadResponse(redact(body.decode(errors="replace"))[:500]))


def read_response(wire: Wire, response: Any, role: Role) -> Reply[Message]:
    """The same for a body that is already parsed, or was put together from a stream."""
    reply: Reply[Message] = Reply()
    try:
        reply.answered_by = str(response.get("model") or "")
        if response.get("usage"):
            reply.usage = wire.usage(response["usage"])._replace(
                model=reply.answered_by, service_tier=str(response.get("service_tier") or "")
            )
        _raise_error_in(response)
        reason = wire.stop_reason(response)
        if reason not in _ORDINARY:
            reply.stop_reason = reason
        reply.outcome = _whole_message(wire, response, reason)
        # An agent that declines has answered the customer. A user or a judge has not done its job.
        if role != "agent" and wire.refusal(response):
            reply.stop_reason = "refusal"
            raise Unfinished(f"the model refused: {redact(wire.refusal(response))[:500]}")
    except (BadResponse, ContextOverflow, Unfinished) as error:
        reply.outcome = error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        reply.outcome = BadResponse(redact(json.dumps(response, ensure_ascii=False))[:500])
    return reply


def parse_body(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        # A model may write half a character, which orjson refuses. It is not replaced with "?",
        # as that would turn a statement into a question.
        lenient = json.loads(body.decode(errors="replace"))
        text = json.dumps(lenient, ensure_ascii=False)
        return orjson.loads(re.sub(r"[\ud800-\udfff]", "\ufffd", text))


def _raise_error_in(response: Json) -> None:
    """Gateways send their status before the model has answered, and any error in the body."""
    error = response.get("error")
    if not error and response.get("choices"):
        error = response["choices"][0].get("error")
    if error:
        raise BadResponse(redact(to_json(error))[:500], status_in_body(error))


def _whole_message(wire: Wire, response: Json, stop_reason: str) -> Message:
    """The message, unless it would pass for more than the model finished."""
    if stop_reason in REFUSED:
        details = response.get("stop_details")
        why = f": {to_json(details)}" if details else ""
        raise Unfinished(f"the provider refused to give the reply ({stop_reason}){why}")
    if stop_reason == "model_length":  # Mistral's
        raise ContextOverflow("the reply filled the model's context window")
    message = wire.reply(response)
    # A call that was cut gets an error result, from which the model can go on.
    if stop_reason in CUT and not (message.calls and message.calls[-1].malformed):
        raise CutShort(f"the reply was cut at the limit on its tokens ({stop_reason})")
    if stop_reason not in (*_ORDINARY, *CUT):
        raise Unfinished(f"the provider ended the reply early ({stop_reason})")
    # The model may have garbled the call, so it gets no second try.
    if stop_reason in _CALLED and not (message.calls or message.text.strip()):
        raise Unfinished(f"the provider announced a call ({stop_reason}), and sent none")
    return message
