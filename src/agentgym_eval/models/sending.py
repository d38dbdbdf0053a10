"""The one layer that retries requests, and records each attempt."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import orjson
import tenacity

from ..errors import ContextOverflow, Outage, Undecided
from ..message import Message
from ..redaction import redact
from ..trial import Request, Role
from . import clients
from .failures import BadResponse, explain, is_overflow, is_passing, is_rejection, retry_after
from .wire import Endpoint, Usage

if TYPE_CHECKING:
    from .model import Model

MAX_RETRY_AFTER = 120
_backoff = tenacity.wait_random_exponential(multiplier=1, min=0.25, max=30)


async def send(
    model: "Model", body: bytes, role: Role, record: Callable[[Request], None]
) -> Message:
    endpoint = model.endpoint(role)
    await clients.connect(endpoint)  # importing a client is not the model's latency
    waits = [0.0]

    async def attempt() -> Message:
        started, usage, answered_by, error = time.perf_counter(), None, "", "cancelled"
        try:
            raw = await _post(model, endpoint, body)
            try:
                response = orjson.loads(raw)
                answered_by = str(response.get("model") or "")
                usage = model.wire.usage(response["usage"]) if response.get("usage") else None
                message, error = model.wire.reply(response), ""
            except (AttributeError, LookupError, TypeError, ValueError):
                raise BadResponse(redact(raw.decode(errors="replace"))[:500]) from None
            return message
        except Exception as failure:
            error = explain(failure)
            raise
        finally:
            seconds = time.perf_counter() - started
            cost = model.cost(usage) if usage else 0.0 if error else None
            record(
                Request(
                    role,
                    str(model),
                    answered_by,
                    *(usage or Usage()),
                    cost,
                    seconds,
                    waits[-1],
                    error,
                )
            )

    try:
        try:
            return (
                await attempt()
            )  # on its own, as tenacity's bookkeeping is a tenth of a request's cost
        except Exception as failure:
            return await _retry(attempt, failure, model.attempts, waits)
    except Exception as error:
        kind: type[Exception] = Outage
        if is_overflow(error):
            kind = ContextOverflow
        elif is_rejection(error):  # what the agent wrote is in the request, and may be the reason
            kind = Undecided
        lost = getattr(error, "status_code", 0) == 404
        hint = (
            " (check the model's id and its URL: OpenAI's formats need /v1 at the end)"
            if lost
            else ""
        )
        raise kind(f"the {role} model {model} failed: {explain(error)}{hint}") from None


async def _retry(
    attempt: Callable[[], Awaitable[Message]], first: Exception, limit: int, waits: list[float]
) -> Message:
    """Go on after a first failure, adding each back-off to `waits`."""
    async for turn in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(
            lambda error: is_passing(error) and retry_after(error) <= MAX_RETRY_AFTER
        ),
        wait=_wait,
        stop=tenacity.stop_after_attempt(limit),
        before_sleep=lambda state: waits.append(state.upcoming_sleep),
        reraise=True,
    ):
        with turn:
            if turn.retry_state.attempt_number == 1:
                raise first
            message = await attempt()
    return message


async def _post(model: "Model", endpoint: Endpoint, body: bytes) -> bytes:
    try:
        async with asyncio.timeout(model.timeout):
            return await clients.post(endpoint, model.wire.PATH, body, model.extra_headers)
    except TimeoutError:
        raise TimeoutError(f"no reply within {model.timeout} s") from None


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return (retry_after(error) if error else 0) or _backoff(state)
