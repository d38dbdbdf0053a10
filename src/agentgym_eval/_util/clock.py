"""The time that tools see: a task's `now`, or else the machine's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime

from ..errors import InputError, clip


@dataclass
class StoppedClock:
    """A clock that always gives the same time, and records whether anything has read it."""

    time: datetime
    was_read: bool = False

    def read(self) -> datetime:
        self.was_read = True
        return self.time


current_clock: ContextVar[StoppedClock | None] = ContextVar("agentgym_clock", default=None)


def now() -> datetime:
    """The `now` of the current task, or else the present time in UTC. It always has a time zone."""
    clock = current_clock.get()
    if clock:
        return clock.read()
    return datetime.now(UTC)


@contextmanager
def stopped_at(time: datetime) -> Iterator[StoppedClock]:
    """Stop the clock for this thread or asyncio task alone."""
    clock = StoppedClock(time)
    token = current_clock.set(clock)
    try:
        yield clock
    finally:
        current_clock.reset(token)


def read_time(text: str) -> datetime:
    """Parse an ISO date or time. With no offset it is in UTC, so that all machines agree."""
    try:
        time = datetime.fromisoformat(text)
        if time.tzinfo is None:
            time = time.replace(tzinfo=UTC)
        time.astimezone(UTC)  # This overflows in the first and last hours of the calendar.
    except (ValueError, OverflowError):
        raise InputError(
            f"{clip(text, 60)!r} is not a time such as 2027-03-14 or 2027-03-14T09:30:00+01:00"
        ) from None
    return time
