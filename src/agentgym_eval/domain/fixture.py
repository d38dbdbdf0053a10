"""The conditions under which a task's calls run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from .._util.clock import stopped_at
from ..message import Call, Json, Message
from ..trial import Change
from ..worlds import World
from ..worlds.generated.stamps import Period
from .domain import PLAIN_CALL, Domain
from .middleware import CallOptions
from .recorded_replies import RecordedReplies
from .tool import Owner


@dataclass(frozen=True)
class Fixture:
    """A domain with one task's starting world, clock and recorded replies."""

    domain: Domain
    start: World
    now: datetime | None = None
    """The time that tools see, if the task sets one."""
    start_is_dated: bool = False
    """Whether the task's setup read the real time, so that the start holds today's dates."""
    recorded: RecordedReplies | None = None

    async def run(
        self, call: Call, world: World, seat: Owner | None, options: CallOptions = PLAIN_CALL
    ) -> Message:
        """Run a call on `world`, with the task's clock and recorded replies. See `Domain.run`."""
        if self.recorded:
            options = options._replace(middleware=(*options.middleware, self.recorded.answer))
        if self.now is None:
            return await self.domain.run(call, world, seat, options)
        with stopped_at(self.now):
            return await self.domain.run(call, world, seat, options)

    def changes(self, world: World, history: Sequence[Message]) -> tuple[Change, ...]:
        """Return what a conversation has changed. A write with a recorded reply counts too."""
        changes = tuple(world.changes(self.start))
        if self.recorded:
            changes += self.recorded.writes(history)
        return changes

    def times(self, span: Period | None) -> list[Period]:
        """Return what tools took for the present during a span: that, and the task's `now`."""
        times = [span] if span else []
        if self.now:
            times.append((self.now.timestamp(), self.now.timestamp()))
        return times

    def records(self) -> Iterator[Json]:
        """Yield every row that an agent could come to see at the start."""
        yield from self.start.records()
        if self.recorded:
            yield from self.recorded.records()
