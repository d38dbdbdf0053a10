"""Make some calls on a fresh world, and repeat them to learn which effects are generated."""

import re
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

from .._util.clock import stopped_at
from ..errors import ToolError, Unscored
from ..message import Call, Message, to_json
from ..trial import Change
from ..worlds import World
from ..worlds.generated.pairing import counted, differences_ignoring_generated, rebased
from ..worlds.generated.stamps import DAY, Period, Stamp, offset
from ..worlds.generated.tokens import WORD, Generated, Place, Tokens, add_random
from .fixture import Fixture
from .middleware import CallOptions
from .source_hints import draws_lots, machine_clock

# A date further from today than this is not taken for one that a tool worked out from the clock.
_NEAR = 800 * DAY
_MORE_TWINS = 11  # since a value that is drawn from a few may come up again and again
# How far the clock is moved. The later ones are for calls that go another way so far ahead.
_SHIFTS = (37 * DAY + 3661, DAY + 3661, -DAY - 3661, 61)

Steps = list[tuple[Call, tuple[Change, ...]]]


@dataclass(frozen=True)
class Script:
    """Calls to make under a task's conditions."""

    fixture: Fixture
    calls: Sequence[Call]
    strict: bool = False
    """Whether a refusal raises `ToolError`. If not, calls that write nothing are left out."""
    results: Sequence[str] = ()
    """What the calls once returned. The ids in these are exchanged for those of each play."""

    async def play(self, at: float | None = None, steps: Steps | None = None) -> "Play":
        """Make the calls on a fresh world. A crash raises `Unscored`.

        Args:
            at: The Unix time at which our clock is stopped, unless the task sets its own.
            steps: A list to which each call is added, with all that had changed after it.
        """
        with closing(self.fixture.start.fork()) as world:
            return await self.play_on(world, at, steps)

    async def play_on(self, world: World, at: float | None, steps: Steps | None = None) -> "Play":
        began = time.time()
        moment = None
        if at is not None and not self.fixture.now:
            moment = datetime.fromtimestamp(at, UTC)
        with stopped_at(moment) if moment else nullcontext() as clock:
            history = await self._make_calls(world, steps)
        changes = self.fixture.changes(world, history)
        return Play(self, changes, (began, time.time()), at, bool(clock and clock.was_read))

    def counted(self, changes: Sequence[Change]) -> list[Change]:
        """Return the part of these changes that counts when end states are compared."""
        domain = self.fixture.domain
        return counted(domain.comparable(changes), domain.ignore)

    async def _make_calls(self, world: World, steps: Steps | None) -> list[Message]:
        history: list[Message] = []
        options = CallOptions(history=history)
        new_ids: dict[str, str] = {}
        for index, call in enumerate(self.calls):
            if not (self.strict or self.fixture.domain.writes(call)):
                continue
            if new_ids:
                call = _with_ids(call, new_ids)
            history.append(Message("assistant", calls=(call,)))
            try:
                result = await self.fixture.run(call, world, None, options)
            except Unscored as crash:
                raise type(crash)(f"call {index + 1}, {call.name}: {crash}") from None
            if self.strict and not result.ok:
                raise ToolError(f"call {index + 1}, {call.name}: {result.text}")
            history.append(result)
            if steps is not None:
                steps.append((call, self.fixture.changes(world, history)))
            if self.results:
                new_ids = _exchanged(self.results[index], result.text) | new_ids
        return history


def _with_ids(call: Call, new_ids: dict[str, str]) -> Call:
    return replace(call, json=re.sub(WORD, lambda word: new_ids.get(word[0], word[0]), call.json))


def _exchanged(old: str, new: str) -> dict[str, str]:
    """Pair the ids in one result with the ids that stand in their places in another."""
    old_words, new_words = re.findall(WORD, old), re.findall(WORD, new)
    if len(old_words) != len(new_words):
        return {}
    exchanged = {}
    for before, after in zip(old_words, new_words, strict=True):
        is_date = re.fullmatch(r"\d{4}-\d\d-\d\d(T\d\d)?", before)
        if before != after and len(before) >= 4 and not is_date:
            exchanged[before] = after
    return exchanged


@dataclass(eq=False)
class Play:
    """What one run of a script changed."""

    script: Script
    changes: tuple[Change, ...]
    span: Period
    at: float | None
    """Where our clock was stopped, if it was."""
    read_clock: bool
    """A tool asked that stopped clock for the time."""
    _twin: "Play | None" = field(default=None, init=False)
    _random: Generated | None = field(default=None, init=False)
    _generated: Generated | None = field(default=None, init=False)

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens.after(self.script.counted(self.changes))

    @cached_property
    def holds_recent_time(self) -> bool:
        """Whether it holds a time of day near today, so that a later play may end otherwise."""
        year = time.gmtime(self.span[0]).tm_year
        text = to_json([change.after for change in self.changes])
        return bool(re.search(rf"(?:{year - 1}|{year}|{year + 1})-\d\d-\d\d[T ]\d\d:", text))

    @property
    def moment(self) -> float:
        return self.span[0] if self.at is None else self.at

    async def twin(self) -> "Play":
        """Return a second play at the same time of our clock, or this one if the calls now fail."""
        if self._twin is None:
            self._twin = await self._again(self.moment) or self
        return self._twin

    async def random(self) -> Generated:
        """Return what differs between plays that follow at once: random ids and fine stamps."""
        if self._random is None:
            self._random = await self._find_random()
        return self._random

    async def generated(self) -> Generated:
        """Return the random ids, and the stamps that follow the clock."""
        if self._generated is None:
            self._generated = await self._find_generated()
        return self._generated

    async def loosely(self, slack: int = 0) -> Generated:
        """Return the random ids, with every stamp free to follow the clock or to stand still."""
        random = await self.random()
        return replace(random, doubtful=self.tokens.stamp_places() - random.stamps, slack=slack)

    def differences(
        self,
        generated: Generated,
        expected: Sequence[Change],
        actual: Sequence[Change],
        span: Period,
    ) -> list[str]:
        """Say how changes made during `span` differ from all or some of this play's."""
        wanted = self.script.counted(expected)
        made = self.script.counted(rebased(actual, expected))
        return differences_ignoring_generated(generated, wanted, made, span)

    async def _find_random(self) -> Generated:
        made = [self.span]
        if self.at is not None:
            made.append((self.at, self.at))
        found = Generated(made)
        twin = await self.twin()
        twins = [twin]
        if twin.changes != self.changes or draws_lots(self.script.fixture.domain):
            twins += [await self._again(self.moment) or twin for _ in range(_MORE_TWINS)]
        if any(each.changes != self.changes for each in twins):
            seconds = time.time() - self.span[0] + 1
            add_random(found, self.tokens, [each.tokens for each in twins], seconds)
        return found

    async def _find_generated(self) -> Generated:
        random = await self.random()
        found = replace(random, stamps=set(random.stamps), doubtful=set(), local=set())
        places = self.tokens.stamp_places() - found.ids.keys()
        twin = await self.twin()
        shifted = await self._shifted() if twin.read_clock else None
        if shifted:
            moved = self.tokens.lost_in(shifted.tokens) & places
            found.doubtful = {place for place in moved if place in shifted.tokens.places}
            found.stamps = (found.stamps | moved) - found.doubtful
            places -= moved
        zone = machine_clock(self.script.fixture.domain)
        if zone or self.script.fixture.start_is_dated:
            self._guess(found, places, local=zone == "local")
        return found

    async def _again(self, at: float) -> "Play | None":
        """Play at this time. None if the calls fail or change fewer rows, which shows nothing."""
        try:
            play = await self.script.play(at)
        except (ToolError, Unscored):
            return None
        return play if len(play.changes) >= len(self.changes) else None

    async def _shifted(self) -> "Play | None":
        for shift in _SHIFTS:
            play = await self._again(self.moment + shift)
            if play:
                return play
        return None

    def _guess(self, found: Generated, places: set[Place], local: bool) -> None:
        """Add the stamps that seem to come from the machine's clock, which no play can show."""
        fixture = self.script.fixture
        before = Tokens.before(self.changes)
        given = list(Tokens(call.arguments for call in self.script.calls).stamps.values())
        anchors = given if fixture.start_is_dated else [*given, *before.stamps.values()]
        start = ""
        for place in places:
            stamp = self.tokens.stamps[place[1]]
            seconds = offset(stamp, self.span, local)
            if place not in found.stamps:
                if not _seems_relative(stamp, seconds, given if seconds == 0 else anchors):
                    continue
                if seconds and not fixture.start_is_dated:
                    start = start or to_json(list(fixture.records()))
                    if stamp.text in start:  # copied from another row
                        continue
            if place in before.places:
                found.doubtful.add(place)
            else:
                found.stamps.add(place)
            if local:
                found.local.add(place)


def _seems_relative(stamp: Stamp, seconds: int, anchors: Sequence[Stamp]) -> bool:
    """Whether a stamp `seconds` away from the clock came from it, and not from an anchor."""
    if stamp.is_time_of_day:
        return seconds == 0 and all(stamp.text != anchor.text for anchor in anchors)
    distances = [abs(stamp.walls[0] - anchor.walls[0]) for anchor in anchors]
    is_near = abs(seconds) <= _NEAR
    if stamp.step == 1:  # it has the very second of the play
        return seconds % 30 == 0 and 0 not in distances and (is_near or seconds % DAY == 0)
    return is_near and all(abs(seconds) < distance for distance in distances)
