"""Find the values in an end state that come from chance or the clock, by comparing plays of the same calls."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from ...trial import Change
from .stamps import ANY_STAMP, DAY, Span, Stamp, read_stamp

WORD = r"[\w+/=-]+"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

Place = tuple[str, str]
"""The name of a field, and a token in it."""


@dataclass
class Generated:
    """What is generated in the end state of one play."""

    made: list[Span]
    """When its stamps were made: by the machine's clock, and by ours if that was set to another time."""
    ids: dict[Place, str] = field(default_factory=dict)
    """The random part of each word that has one."""
    stamps: set[Place] = field(default_factory=set)
    """Those that move with the clock."""
    doubtful: set[Place] = field(default_factory=set)
    """Those that may move or stand still."""
    local: set[Place] = field(default_factory=set)
    """Those that are more likely in the machine's time zone than in UTC."""
    slack: int = 0
    """By how many seconds a doubtful stamp may miss its offset."""

    def __bool__(self) -> bool:
        return bool(self.ids or self.stamps or self.doubtful)


class Tokens:
    """The words, numbers and stamps of some values, counted by the field that they stand in."""

    def __init__(self, values: Iterable[object]) -> None:
        self.places = Counter(place for value in values for place in _places(value, ""))
        self.texts: Counter[str] = Counter()
        for (_, text), count in self.places.items():
            self.texts[text] += count
        self.stamps = {text: stamp for text in self.texts if (stamp := read_stamp(text))}

    @classmethod
    def after(cls, changes: Sequence[Change]) -> "Tokens":
        return cls([change.table, change.after] for change in changes)

    @classmethod
    def before(cls, changes: Sequence[Change]) -> "Tokens":
        return cls(change.before for change in changes)

    def stamp_places(self) -> set[Place]:
        return {place for place in self.places if place[1] in self.stamps}

    def lost_in(self, other: "Tokens") -> set[Place]:
        """Those that another play does not have. The field alone cannot tell, since its name may be generated."""
        gone = self.texts - other.texts
        return {place for place in self.places - other.places if place[1] in gone}


def add_random(
    generated: Generated, tokens: Tokens, twins: Sequence[Tokens], seconds_apart: float
) -> None:
    """Add whatever differs in plays at the same time of our clock. The machine's clock has run on meanwhile."""
    shared = set.intersection(*(_constant_parts(twin, tokens) for twin in twins))
    for twin in twins:
        for place in tokens.lost_in(twin):
            stamp = tokens.stamps.get(place[1])
            if stamp and any(
                _is_close(stamp, other, seconds_apart) for other in twin.stamps.values()
            ):
                generated.stamps.add(place)
            elif stamp or re.fullmatch(
                _UUID, place[1]
            ):  # whose start may be a time, and so look constant
                generated.ids[place] = place[1]
            elif _random_part(place[1], shared):
                generated.ids[place] = _random_part(place[1], shared)


def _is_close(stamp: Stamp, other: Stamp, seconds: float) -> bool:
    limit = seconds + min(stamp.step, other.step)
    apart = [abs(wall - other_wall) for wall in stamp.walls for other_wall in other.walls]
    if stamp.is_time_of_day:
        apart.append(DAY - apart[0])
    return stamp.form == other.form and min(apart) <= limit


def _constant_parts(twin: Tokens, tokens: Tokens) -> set[tuple[str, str]]:
    # A random number that looks like a time is a token by itself, and leaves the start of its word as another.
    stumps = [word for word in twin.texts if word[0] in "_+/=-" or word[-1] in "_+/=-"]
    return _affixes([*stumps, *(text for _, text in twin.lost_in(tokens))])


def _affixes(words: Iterable[str]) -> set[tuple[str, str]]:
    """The ways to cut a start or an end off these words, such as the `order-` of `order-3f9a`."""
    found = set()
    for word in words:
        found |= {("start", word[: cut.end()]) for cut in re.finditer(r"[^\W_][_+/=-]", word)}
        found |= {("end", word[cut.start() :]) for cut in re.finditer(r"[_+/=-][^\W_]", word)}
    return found


def _random_part(word: str, constant: set[tuple[str, str]]) -> str:
    own = _affixes([word]) & constant
    start = max((len(text) for side, text in own if side == "start"), default=0)
    end = max((len(text) for side, text in own if side == "end"), default=0)
    return word[start : len(word) - end]


def split(value: str | float) -> list[str]:
    """A value as text in pieces, of which every second one is a token."""
    if not isinstance(value, str):
        return ["", repr(value), ""]
    pieces = [""]
    for index, part in enumerate(re.split(f"({_UUID}|{ANY_STAMP})", value)):
        first, *rest = ["", part, ""] if index % 2 else re.split(f"({WORD})", part)
        pieces[-1] += first
        pieces += rest
    return pieces


def opened(value: Any) -> Any:
    """The object or array that a text holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def has_tokens(value: object) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _places(value: Any, name: str) -> Iterator[Place]:
    value = opened(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _places(key, "")
            yield from _places(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _places(item, name)
    elif has_tokens(value):
        yield from ((name, token) for token in split(value)[1::2])
