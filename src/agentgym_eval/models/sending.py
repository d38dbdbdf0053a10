"""The one layer that retries requests, and records each attempt."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from .._util.watchdog import off_the_clock
from ..message import Message
from ..trial import Request, Role
from . import clients
from .failures import explain, final_error, is_rate_limit, is_retryable, retry_after
from .first_contact import TRIES_TO_CONNECT, FirstContact, current_contact
from .limits import MAX_RETRY_AFTER, RateLimit, limit_of
from .pace import MAX_PAUSE, PATIENCE
from .replies import Reply, read_reply
from .wire import Endpoint, Usage, Wire

MIN_REFUSALS = 10
"""While an endpoint serves others, a request is given up only after this many 429s."""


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
    who = f"the {role} model {model}"
    contact = current_contact.get()
    if contact is None:  # outside a run, nobody waits for another or knows which request is first
        contact = FirstContact()
        contact.reached(who)
    retries = Retries(limit_of(endpoint.url or endpoint.cloud_client, endpoint.key), model.attempts)
    sender = _Sender(model, endpoint, retries, body, role, record)
    await contact.admit(who)
    while True:
        try:
            message = await sender.attempt()
        except Exception as error:
            failure = error
            is_in_doubt = contact.doubts_address(who, error)
            if not retries.may_retry(error) or (
                is_in_doubt and retries.failures >= TRIES_TO_CONNECT
            ):
                final = final_error(error, who, body)
                contact.failed(who, error, final)
                raise final from None
        else:
            contact.answered(who)
            return message
        finally:
            contact.release(who)
        await retries.back_off(failure)


@dataclass(slots=True)
class Retries:
    """Whether and when one request is sent again."""

    limit: RateLimit
    attempts: int
    waited: float = 0.0
    """Seconds of back-off and of waiting for the rate limit, before the current attempt."""
    failures: int = 0
    refusals: int = 0
    """Its 429s, which use up no attempts."""
    first_refused: float = 0.0

    def may_retry(self, error: Exception) -> bool:
        """Count a failed attempt, and say whether another is to follow."""
        if not is_retryable(error) or retry_after(error) > MAX_RETRY_AFTER:
            return False
        if not is_rate_limit(error):
            self.failures += 1
            return self.failures < self.attempts
        if not self.refusals:
            self.first_refused = time.monotonic()
        self.refusals += 1
        is_overdue = time.monotonic() - self.first_refused > PATIENCE
        return not (self.limit.is_down or (is_overdue and self.refusals >= MIN_REFUSALS))

    async def back_off(self, error: Exception) -> None:
        """Wait as long as the server asked, or else a random time that grows with each attempt."""
        if is_rate_limit(error):
            # The limit spaces requests out. This keeps one that is always refused from leading it.
            self.waited = max(retry_after(error), _jitter(self.refusals - 2))
            with off_the_clock():
                await asyncio.sleep(self.waited)
        else:
            self.waited = retry_after(error) or _jitter(self.failures)
            await asyncio.sleep(self.waited)


@dataclass(slots=True)
class _Sender:
    """One request, through all its attempts."""

    model: Destination
    endpoint: Endpoint
    retries: Retries
    body: bytes
    role: Role
    record: Callable[[Request], None]

    async def attempt(self) -> Message:
        permit = await self.retries.limit.acquire()
        self.retries.waited += permit.waited
        started = time.perf_counter()
        reply = Reply()
        error = "cancelled"  # unless a reply or an exception says otherwise
        try:
            body, headers = await self._post()
            reply = read_reply(self.model.wire, body, self.role)
            message = reply.message()
            usage = reply.usage or Usage()
            self.retries.limit.report(permit, 200, headers, usage.input_tokens, usage.output_tokens)
            error = ""
            return message
        except Exception as failure:
            error = explain(failure)
            if is_rate_limit(failure) and retry_after(failure) <= MAX_RETRY_AFTER:
                response = getattr(failure, "response", None)
                self.retries.limit.report(permit, 429, getattr(response, "headers", {}))
            raise
        finally:
            seconds = time.perf_counter() - started
            self.record(
                attempt_of(self.model, self.role, reply, seconds, self.retries.waited, error)
            )

    async def _post(self) -> tuple[bytes, Mapping[str, str]]:
        model = self.model
        try:
            async with asyncio.timeout(model.timeout):
                return await clients.post(
                    self.endpoint, model.wire.PATH, self.body, model.extra_headers
                )
        except TimeoutError:
            raise TimeoutError(f"no reply within {model.timeout} s") from None


def attempt_of(
    model: Destination, role: Role, reply: Reply, seconds: float, waited: float, error: str
) -> Request:
    """The record of one attempt, with its cost."""
    usage = reply.usage
    if usage:
        cost = model.cost(usage)
    elif error:
        cost = 0.0
    else:
        cost = None  # there was a reply, but the server did not count its tokens
    tokens = usage or Usage()
    return Request(
        role=role,
        model=str(model),
        answered_by=reply.answered_by,
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        cache_read_tokens=tokens.cache_read_tokens,
        cache_write_tokens=tokens.cache_write_tokens,
        cost=cost,
        seconds=seconds,
        waited=waited,
        error=error,
        stop_reason=reply.stop_reason,
    )


_random = random.SystemRandom()  # which leaves the program's own seeded generator alone


def _jitter(tries: int) -> float:
    return _random.uniform(0.25, min(2.0 ** min(tries - 1, 10), MAX_PAUSE))
