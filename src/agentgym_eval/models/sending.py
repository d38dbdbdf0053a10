"""The one layer that retries requests, and records each attempt."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import tenacity

from ..message import Message
from ..trial import Request, Role
from . import clients
from .failures import explain, final_error, is_retryable, retry_after
from .replies import Reply, read_reply
from .wire import Endpoint, Usage, Wire

MAX_RETRY_AFTER = 120
_backoff = tenacity.wait_random_exponential(multiplier=1, min=0.25, max=30)


class Destination(Protocol):
    """The parts of a `Model` that sending needs. Its `str` is the name in records and errors."""

    timeout: float
    attempts: int
    extra_headers: dict[str, str]

    @property
    def wire(self) -> Wire: ...
    def endpoint(self, role: Role) -> Endpoint: ...
    def cost(self, usage: Usage) -> float | None: ...


async def send(
    model: Destination, body: bytes, role: Role, record: Callable[[Request], None]
) -> Message:
    """Send a request until it succeeds or is not worth retrying, and record each attempt."""
    endpoint = model.endpoint(role)
    await clients.connect(endpoint)  # first, so that importing a client is not timed as latency
    sender = _Sender(model, endpoint, body, role, record)
    try:
        # The first attempt goes without tenacity, whose bookkeeping is a tenth of a request's cost.
        try:
            return await sender.attempt()
        except Exception as failure:
            return await sender.retry(failure)
    except Exception as error:
        raise final_error(error, f"the {role} model {model}", body) from None


@dataclass(slots=True)
class _Sender:
    """One request, through all its attempts."""

    model: Destination
    endpoint: Endpoint
    body: bytes
    role: Role
    record: Callable[[Request], None]
    waited: float = 0.0
    """Seconds of back-off before the current attempt."""

    async def attempt(self) -> Message:
        started = time.perf_counter()
        reply = Reply()
        error = "cancelled"  # unless a reply or an exception says otherwise
        try:
            body, _ = await self._post()
            reply = read_reply(self.model.wire, body)
            message = reply.message()
            error = ""
            return message
        except Exception as failure:
            error = explain(failure)
            raise
        finally:
            self._record_attempt(time.perf_counter() - started, reply, error)

    async def retry(self, first_failure: Exception) -> Message:
        """Make the remaining attempts, after the first has failed."""
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_should_retry),
            wait=_seconds_to_wait,
            stop=tenacity.stop_after_attempt(self.model.attempts),
            before_sleep=self._note_wait,
            reraise=True,
        ):
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first_failure
                message = await self.attempt()
        return message

    async def _post(self) -> tuple[bytes, Mapping[str, str]]:
        model = self.model
        try:
            async with asyncio.timeout(model.timeout):
                return await clients.post(
                    self.endpoint, model.wire.PATH, self.body, model.extra_headers
                )
        except TimeoutError:
            raise TimeoutError(f"no reply within {model.timeout} s") from None

    def _note_wait(self, state: tenacity.RetryCallState) -> None:
        self.waited = state.upcoming_sleep

    def _record_attempt(self, seconds: float, reply: Reply, error: str) -> None:
        usage = reply.usage
        if usage:
            cost = self.model.cost(usage)
        elif error:
            cost = 0.0
        else:
            cost = None  # there was a reply, but the server did not count its tokens
        tokens = usage or Usage()
        request = Request(
            role=self.role,
            model=str(self.model),
            answered_by=reply.answered_by,
            input_tokens=tokens.input_tokens,
            output_tokens=tokens.output_tokens,
            cache_read_tokens=tokens.cache_read_tokens,
            cache_write_tokens=tokens.cache_write_tokens,
            cost=cost,
            seconds=seconds,
            waited=self.waited,
            error=error,
            stop_reason=reply.stop_reason,
        )
        self.record(request)


def _should_retry(error: BaseException) -> bool:
    return is_retryable(error) and retry_after(error) <= MAX_RETRY_AFTER


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """As long as the server asked for, or else a random back-off that grows with each attempt."""
    error = state.outcome and state.outcome.exception()
    if error:
        return retry_after(error) or _backoff(state)
    return _backoff(state)
