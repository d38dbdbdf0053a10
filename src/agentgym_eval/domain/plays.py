"""Make some calls on a fresh world, and make them again to learn which of their effects are generated."""

import inspect
import re
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

from .._util.clock import stopped_at
from ..errors import ToolError, Unscored
from ..message import Call, to_json
from ..trial import Change
from ..worlds import World
from ..worlds.generated.pairing import counted, differences_beside, rebased
from ..worlds.generated.stamps import DAY, Span, Stamp, offset
from ..worlds.generated.tokens import WORD, Generated, Place, Tokens, add_random
from .domain import Domain

NEAR = 800 * DAY
"""A date further from today than this is not taken for one that a tool worked out from the machine's clock."""
_MORE_TWINS = 11  # since a value that is drawn from a few may come up again and again
_SHIFTS = (
    37 * DAY + 3661,
    DAY + 3661,
    -DAY - 3661,
    61,
)  # the later ones for calls that go another way so far ahead


@dataclass(frozen=True)
class Script:
    """Calls, and the world that they start from."""

    domain: Domain
    start: World
    now: datetime | None
    """The task's own, which no play shifts."""
    dated_start: bool
    """The start holds dates that were worked out from the day on which the task was loaded."""
    calls: Sequence[Call]
    strict: bool = False
    """A refusal raises `ToolError`. Otherwise calls that write nothing are left out."""
    results: Sequence[str] = ()
    """What the calls once returned, by which the ids of that time are exchanged for those of each play."""

    async def play(self, at: float | None = None) -> "Play":
        """Make the calls, with our clock at the Unix time `at` if one is given. A crash raises `Unscored`."""
        with closing(self.start.fork()) as world:
            return await self.play_on(world, at)

    async def play_on(self, world: World, at: float | None) -> "Play":
        began = time.time()
        moment = self.now
        if moment is None and at is not None:
            moment = datetime.fromtimestamp(at, UTC)
        with stopped_at(moment) if moment else nullcontext() as clock:
            await self._make_calls(world)
        read_clock = bool(clock and clock.was_read and not self.now)
        return Play(self, world.changes(self.start), (began, time.time()), at, read_clock)

    async def _make_calls(self, world: World) -> None:
        new_ids: dict[str, str] = {}
        for index, call in enumerate(self.calls):
            writes = call.name in self.domain.tools and self.domain.tools[call.name].writes
            if not (self.strict or writes):
                continue
            if new_ids:
                call = replace(
                    call, json=re.sub(WORD, lambda word: new_ids.get(word[0], word[0]), call.json)
                )
            try:
                result = await self.domain.run(call, world, None)
            except Unscored as crash:
                raise type(crash)(f"call {index + 1}, {call.name}: {crash}") from None
            if self.strict and not result.ok:
                raise ToolError(f"call {index + 1}, {call.name}: {result.text}")
            if self.results:
                new_ids.update(_exchanged(self.results[index], result.text) | new_ids)

    def counted(self, changes: Sequence[Change]) -> list[Change]:
        return counted(
            self.domain.canonical(changes) if self.domain.canonical else changes, self.domain.ignore
        )


def _exchanged(old: str, new: str) -> dict[str, str]:
    """The ids in one result, each with the id that stands in its place in another."""
    old_words, new_words = re.findall(WORD, old), re.findall(WORD, new)
    if len(old_words) != len(new_words):
        return {}
    pairs = zip(old_words, new_words, strict=True)
    return {
        a: b
        for a, b in pairs
        if a != b and len(a) >= 4 and not re.fullmatch(r"\d{4}-\d\d-\d\d(T\d\d)?", a)
    }


@dataclass(eq=False)
class Play:
    script: Script
    changes: tuple[Change, ...]
    span: Span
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
        """It has a time of day near today, so that a play some minutes later may well end otherwise."""
        year = time.gmtime(self.span[0]).tm_year
        text = to_json([change.after for change in self.changes])
        return bool(re.search(rf"(?:{year - 1}|{year}|{year + 1})-\d\d-\d\d[T ]\d\d:", text))

    @property
    def moment(self) -> float:
        return self.span[0] if self.at is None else self.at

    async def twin(self) -> "Play":
        """A second play at the same time of our clock. If the calls now fail, there is nothing to learn."""
        if self._twin is None:
            self._twin = await self._again(self.moment) or self
        return self._twin

    async def random(self) -> Generated:
        """What differs between plays that follow each other at once: random ids, and stamps finer than a second."""
        if self._random is None:
            made = [self.span] if self.at is None else [self.span, (self.at, self.at)]
            found, twin = Generated(made), await self.twin()
            twins = [twin]
            if twin.changes != self.changes or draws_lots(self.script.domain):
                twins += [await self._again(self.moment) or twin for _ in range(_MORE_TWINS)]
            if any(each.changes != self.changes for each in twins):
                add_random(
                    found,
                    self.tokens,
                    [each.tokens for each in twins],
                    time.time() - self.span[0] + 1,
                )
            self._random = found
        return self._random

    async def generated(self) -> Generated:
        """The random ids, and the stamps that follow the clock."""
        if self._generated is None:
            random = await self.random()
            found = replace(random, stamps=set(random.stamps), doubtful=set(), local=set())
            shifted = await self._shifted() if (await self.twin()).read_clock else None
            moved = (
                self.tokens.lost_in(shifted.tokens) & self.tokens.stamp_places()
                if shifted
                else set()
            )
            moved -= found.ids.keys()
            if shifted:
                found.doubtful = {place for place in moved if place in shifted.tokens.places}
                found.stamps = (found.stamps | moved) - found.doubtful
            zone = machine_clock(self.script.domain)
            if zone or self.script.dated_start:
                self._guess(
                    found, self.tokens.stamp_places() - moved - found.ids.keys(), zone == "local"
                )
            self._generated = found
        return self._generated

    async def loosely(self, slack: int = 0) -> Generated:
        """The random ids, with every stamp free either to follow the clock or to stand still."""
        random = await self.random()
        return replace(random, doubtful=self.tokens.stamp_places() - random.stamps, slack=slack)

    def differences(
        self, generated: Generated, expected: Sequence[Change], actual: Sequence[Change], span: Span
    ) -> list[str]:
        """How changes that were made during `span` differ from `expected`, which are all or some of this play's."""
        wanted = self.script.counted(expected)
        return differences_beside(
            generated, wanted, self.script.counted(rebased(actual, expected)), span
        )

    async def _again(self, at: float) -> "Play | None":
        try:
            return await self.script.play(at)
        except (ToolError, Unscored):
            return None

    async def _shifted(self) -> "Play | None":
        for shift in _SHIFTS:
            play = await self._again(self.moment + shift)
            if play and len(play.changes) >= len(self.changes):
                return play
        return None

    def _guess(self, found: Generated, places: set[Place], local: bool) -> None:
        """Add the stamps that seem to come from the machine's clock. Plays on one day cannot show that."""
        before = Tokens.before(self.changes)
        given = list(Tokens(call.arguments for call in self.script.calls).stamps.values())
        anchors = given if self.script.dated_start else [*given, *before.stamps.values()]
        start = None
        for place in places:
            stamp = self.tokens.stamps[place[1]]
            seconds = offset(stamp, self.span, local)
            if place not in found.stamps:
                if not _seems_relative(stamp, seconds, given if seconds == 0 else anchors):
                    continue
                if seconds and not self.script.dated_start:
                    start = start or to_json(list(self.script.start.records()))
                    if stamp.text in start:  # copied from another row
                        continue
            (found.doubtful if place in before.places else found.stamps).add(place)
            if local:
                found.local.add(place)


def _seems_relative(stamp: Stamp, seconds: int, anchors: Sequence[Stamp]) -> bool:
    """Whether a stamp that lies `seconds` from the clock came from that, rather than from one of the `anchors`."""
    if stamp.is_time_of_day:
        return seconds == 0 and all(stamp.text != anchor.text for anchor in anchors)
    distances = [abs(stamp.walls[0] - anchor.walls[0]) for anchor in anchors]
    if stamp.step == 1:  # it has the very second of the play
        return (
            seconds % 30 == 0
            and 0 not in distances
            and (abs(seconds) <= NEAR or seconds % DAY == 0)
        )
    return abs(seconds) <= NEAR and all(abs(seconds) < distance for distance in distances)


MachineClock = Literal["local", "utc"] | None

_LOCAL = (
    r"\.today\b|(?<!\bag)(?<!agentgym_eval)\.now\b(?!\([^)])|\b(localtime|ctime|time\.strftime)\b"
)
_ANY = (
    r"(?<!\bag)(?<!agentgym_eval)\.now\b|\b(utcnow|gmtime|time_ns|time\.time)\b|(?<!\.)\btime\(\)"
)

_CHANCE = r"\b(random|choice|randint|randbelow|perf_counter|monotonic)\b"

_drawing: WeakKeyDictionary[Domain, bool] = WeakKeyDictionary()
_found: WeakKeyDictionary[Domain, MachineClock] = WeakKeyDictionary()


def machine_clock(domain: Domain) -> MachineClock:
    """The zone in which the domain's code seems to read that clock, if it does. It is a hint, and can miss."""
    if domain not in _found:
        source = "\n".join(_sources(domain))
        if re.search(_LOCAL, source):
            _found[domain] = "local"
        else:
            _found[domain] = "utc" if re.search(_ANY, source) else None
    return _found[domain]


def draws_lots(domain: Domain) -> bool:
    """Whether the domain's code seems to draw random values, or to time itself."""
    if domain not in _drawing:
        _drawing[domain] = any(re.search(_CHANCE, source) for source in _sources(domain))
    return _drawing[domain]


def _sources(domain: Domain) -> Iterator[str]:
    """The files of the tools, and those of the same project that they import."""
    libraries = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    waiting = [_globals(tool.stand_in or tool.function) for tool in domain.tools.values()]
    seen = set()
    while waiting:
        names = waiting.pop()
        file = names.get("__file__")
        if (
            not file
            or file in seen
            or names.get("__name__", "").partition(".")[0] == "agentgym_eval"
        ):
            continue
        seen.add(file)
        path = Path(file)
        homes = [library for library in libraries if path.is_relative_to(library)]
        if not homes or (
            path.is_relative_to(domain.folder) and domain.folder.is_relative_to(homes[-1])
        ):
            with suppress(OSError, UnicodeDecodeError):
                yield path.read_text(encoding="utf-8")
            waiting += map(_globals, list(names.values()))


def _globals(value: object) -> dict[str, Any]:
    if inspect.ismodule(value):
        return vars(value)
    if inspect.isfunction(value) or inspect.ismethod(value):
        return dict(getattr(inspect.unwrap(value), "__globals__", {}))
    kind = value if isinstance(value, type) else type(value)
    return dict(getattr(sys.modules.get(kind.__module__), "__dict__", {}))
