"""Read the body that a server sent with status 200."""

from dataclasses import dataclass

import orjson

from ..errors import ContextOverflow
from ..message import Message
from ..redaction import redact
from .failures import BadResponse
from .wire import Usage, Wire


@dataclass(slots=True)
class Reply:
    """What a server answered. A reply that cannot be used may still have been paid for."""

    outcome: Message | Exception | None = None
    answered_by: str = ""
    usage: Usage | None = None
    stop_reason: str = ""

    def message(self) -> Message:
        """The model's message. If there is none to use, this raises the reason."""
        if isinstance(self.outcome, Exception):
            raise self.outcome
        assert self.outcome is not None
        return self.outcome


def read_reply(wire: Wire, body: bytes) -> Reply:
    """Parse a response's body. This never raises, so that its usage can always be recorded."""
    reply = Reply()
    try:
        response = orjson.loads(body)
        reply.answered_by = str(response.get("model") or "")
        if response.get("usage"):
            reply.usage = wire.usage(response["usage"])
        reply.outcome = wire.reply(response)
    except ContextOverflow as overflow:
        reply.outcome = overflow
    except (AttributeError, LookupError, TypeError, ValueError):
        reply.outcome = BadResponse(redact(body.decode(errors="replace"))[:500])
    return reply
