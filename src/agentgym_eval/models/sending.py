"""The one layer that sends requests to models, and records each attempt."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from ..errors import Outage, describe
from ..message import Message
from ..trial import Request, Role
from . import clients
from .failures import explain, final_error
from .first_contact import TRIES_TO_CONNECT, FirstContact, current_contact
from .limits import limit_of
from .replies import Reply, read_reply
from .retries import Retries
from .wire import Endpoint, Usage, Wire

T = TypeVar("T")
Record = Callable[[Request], None]

_NO_USAGE = Usage()


class Destination(Protocol):
    """The parts of a `Model` that sending needs. Its `str` is the name in records and errors."""

    id: str
    timeout: float
    attempts: int
    extra_headers: dict[str, str]

    @property
    def wire(self) -> Wire: ...
    @property
    def version(self) -> str: ...
    def endpoint(self, role: Role) -> Endpoint: ...
    def cost(self, usage: Usage) -> float | None: ...


async def send(model: Destination, body: bytes, role: Role, record: Record) -> Message:
    """Ask for a message until one comes or it is not worth retrying, and record each attempt."""
    who = f"the {role} model {model}"
    contact = current_contact.get()
    if contact is None:  # outside a run, nobody waits for another or knows which request is first
        contact = FirstContact()
        contact.reached(who)
    sender = await Sender.open(model, model.wire.PATH, body, role, record)
    retries = sender.retries
    turnstile = clients.turnstile(sender.endpoint)
    read = partial(read_reply, model.wire, role=role)
    if not contact.has_answered(who):
        await contact.admit(who)
        await turnstile.pass_through()
    while True:
        try:
            message = await sender.attempt(read)
        except Exception as error:
            failure = error
            is_in_doubt = contact.doubts_address(who, error)
            if not retries.may_retry(error) or (
                is_in_doubt and retries.failures >= TRIES_TO_CONNECT
            ):
                final = final_error(error, who)
                contact.failed(who, error, final)
                raise final from None
        else:
            contact.answered(who)
            break
        finally:
            contact.release(who)
        await retries.back_off(failure)
    await turnstile.pass_through()
    return message


@dataclass(slots=True)
class Sender:
    """One request, through all its attempts."""

    model: Destination
    endpoint: Endpoint
    path: str
    body: bytes
    role: Role
    record: Record
    retries: Retries

    @classmethod
    async def open(
        cls, model: Destination, path: str, body: bytes, role: Role, record: Record
    ) -> "Sender":
        """Make the client now, so that importing it is not timed as latency.

        If that fails, the machine is set up wrongly, and no agent is to blame.
        """
        endpoint = model.endpoint(role)
        try:
            await clients.connect(endpoint)
        except Exception as error:
            problem = (
                f"cannot make a client for the {role} model {model}: {describe(error)} "
                "(check SSL_CERT_FILE and the proxy variables, if they are set)"
            )
            contact = current_contact.get()
            if contact:
                contact.stop(problem)
            raise Outage(problem) from None
        limit = limit_of(endpoint.url or endpoint.cloud_client, endpoint.key)
        return cls(model, endpoint, path, body, role, record, Retries(limit, model.attempts))

    async def attempt(self, read: Callable[[bytes], Reply[T]]) -> T:
        """Send the request once, and return what `read` finds in the response's body."""
        model = self.model
        permit = await self.retries.permit()
        started = time.perf_counter()
        reply: Reply[T] = Reply()
        error = "cancelled"  # unless a reply or an exception says otherwise
        try:
            try:
                async with asyncio.timeout(model.timeout):
                    body, headers = await clients.post(
                        self.endpoint, self.path, self.body, model.extra_headers
                    )
            except TimeoutError:
                raise TimeoutError(f"no reply within {model.timeout} s") from None
            reply = read(body)
            result = reply.result()
            usage = reply.usage or _NO_USAGE
            self.retries.limit.report(permit, 200, headers, usage.input_tokens, usage.output_tokens)
            error = ""
            return result
        except Exception as failure:
            error = explain(failure)
            self.retries.report_failure(permit, failure)
            raise
        finally:
            self.record(self._record_of(reply, time.perf_counter() - started, error))

    def _record_of(self, reply: Reply[T], seconds: float, error: str) -> Request:
        """The record of one attempt, with its cost."""
        usage = reply.usage
        if usage:
            cost = self.model.cost(usage)
        elif error:
            cost = 0.0
        else:
            cost = None  # there was a reply, but the server did not count its tokens
        tokens = usage or _NO_USAGE
        return Request(
            role=self.role,
            model=str(self.model),
            answered_by=reply.answered_by,
            input_tokens=tokens.input_tokens,
            output_tokens=tokens.output_tokens,
            cache_read_tokens=tokens.cache_read_tokens,
            cache_write_tokens=tokens.cache_write_tokens,
            cost=cost,
            seconds=seconds,
            waited=self.retries.waited,
            error=error,
            stop_reason=reply.stop_reason,
        )
