"""The time that tools see: a task's `now`, or else the machine's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime

from ..errors import InputError, clip


@dataclass
class Clock:
    """A clock that stands still, and knows whether anything has asked it for the time."""

    time: datetime
    was_read: bool = False

    def read(self) -> datetime:
        self.was_read = True
        return self.time


current_clock: ContextVar[Clock | None] = ContextVar("agentgym_clock", default=None)


def now() -> datetime:
    """The `now` of the task that is being played, or else the present time in UTC. It always has a time zone."""
    clock = current_clock.get()
    return clock.read() if clock else datetime.now(UTC)


@contextmanager
def stopped_at(time: datetime) -> Iterator[Clock]:
    """Stop the clock for this thread or asyncio task alone."""
    clock = Clock(time)
    token = current_clock.set(clock)
    try:
        yield clock
    finally:
        current_clock.reset(token)


def read_time(text: str) -> datetime:
    """A date or time in ISO form. Without an offset it is in UTC, so that it means the same on every machine."""
    try:
        time = datetime.fromisoformat(text)
        if time.tzinfo is None:
            time = time.replace(tzinfo=UTC)
        time.astimezone(UTC)  # which the first and last hours of the calendar cannot do
    except (ValueError, OverflowError):
        raise InputError(
            f"{clip(text, 60)!r} is not a time such as 2027-03-14 or 2027-03-14T09:30:00+01:00"
        ) from None
    return time
