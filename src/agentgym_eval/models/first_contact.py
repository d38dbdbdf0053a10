"""Find a wrong address, key, model or setting at once, and not anew in every trial."""

import asyncio
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar

from .._util.watchdog import off_the_clock
from ..errors import Outage, Undecided, describe
from .failures import has_no_credit, is_caused_by, is_fatal, is_rejection

MAX_SECONDS_ALONE = 30
TRIES_TO_CONNECT = 3
"""How often an address that has never been reached is tried, which takes up to three seconds."""


class FirstContact:
    """What the requests of one run have shown about its models."""

    def __init__(self) -> None:
        self.problem: str | None = None
        """What must be mended before more trials start."""
        self.calls_tools = False
        """Whether the agent's server has returned a tool call as such."""
        self.spoils = False
        """Whether the agent's server has been found to spoil a conversation."""
        self._first_over: dict[str, Future[None]] = {}
        self._answered: set[str] = set()
        self._reached: set[str] = set()
        self._broken: dict[str, str] = {}
        self._lock = threading.Lock()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Apply to the requests that are made in this block, and in the tasks that it starts."""
        token = current_contact.set(self)
        try:
            yield
        finally:
            current_contact.reset(token)

    def has_answered(self, who: str) -> bool:
        return who in self._answered

    async def admit(self, who: str) -> None:
        """Let a model's first request go, and hold its others until that one is over.

        They raise `Outage` without being sent if it has shown that none can succeed.
        """
        with self._lock:
            if who not in self._first_over:
                self._first_over[who] = Future()
                self._first_over[who].set_running_or_notify_cancel()  # so no waiter can cancel it
                return
        if not self._first_over[who].done():
            with off_the_clock():
                over = asyncio.wrap_future(self._first_over[who])
                await asyncio.wait([over], timeout=MAX_SECONDS_ALONE)
            self.release(who)
        if who in self._broken:
            raise Outage(self._broken[who])

    def release(self, who: str) -> None:
        """Let a model's other requests go."""
        with self._lock:
            if not self._first_over[who].done():
                self._first_over[who].set_result(None)

    def answered(self, who: str) -> None:
        self._answered.add(who)
        self.reached(who)

    def reached(self, who: str) -> None:
        """Take a model's address to be right, so that its server may be down for a while."""
        self._reached.add(who)

    def doubts_address(self, who: str, error: Exception) -> bool:
        """Note a failed attempt, and say whether no attempt has yet got a connection."""
        if not _could_not_connect(error):
            self.reached(who)
        return who not in self._reached

    def failed(self, who: str, error: Exception, final: Exception) -> None:
        """Note an error that is not worth retrying. `final` is what the trial is told of it."""
        if who in self._answered:
            # The settings work, so open trials go on. A 403 may be about one request's content.
            is_forbidden = getattr(error, "status_code", 0) == 403
            if has_no_credit(error) or (is_fatal(error) and not is_forbidden):
                self.stop(describe(final))
        elif who not in self._reached:
            self._broken[who] = f"{describe(final)} ({_advice_to_connect(error)})"
            self.stop(self._broken[who])
        elif is_fatal(error) or (is_rejection(error) and isinstance(final, Undecided)):
            self._broken[who] = describe(final)
            self.stop(describe(final))

    def stop(self, problem: str | None) -> None:
        """Have the run start no more trials, if there is a problem. The first one stands."""
        self.problem = self.problem or problem


def _could_not_connect(error: BaseException) -> bool:
    """Whether the name, the port or the certificate failed. Both clients connect with aiohttp."""
    from aiohttp import ClientConnectorError, ConnectionTimeoutError

    return is_caused_by(error, ClientConnectorError, ConnectionTimeoutError)


def _advice_to_connect(error: BaseException) -> str:
    if is_caused_by(error, ssl.SSLCertVerificationError):
        return "check its URL; to trust its certificate, name the issuer's file in SSL_CERT_FILE"
    return "check its URL, and that the server is up"


current_contact: ContextVar[FirstContact | None] = ContextVar("agentgym_contact", default=None)
