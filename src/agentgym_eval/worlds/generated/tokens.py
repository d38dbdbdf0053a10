"""Find the values in an end state that come from chance or from the clock.

The same calls are played several times, and every end state is split into *tokens*: its words,
numbers, UUIDs and timestamps. A token of one play that another play lacks is generated:

    first play     {"note": "order-3f9a paid at 09:30:00"}
    second play    {"note": "order-c41d paid at 09:30:01"}

`09:30:00` is lost, but the second play has a timestamp close to it, so it follows the clock.
`order-3f9a` is lost too. Both plays start that word with `order-`, so its random part is `3f9a`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from ...trial import Change
from .stamps import ANY_STAMP, DAY, Period, Stamp, read_stamp

WORD = r"[\w+/=-]+"
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

Place = tuple[str, str]
"""The name of a field, and a token in it."""


@dataclass
class Generated:
    """The tokens that are generated in the end state of one play."""

    made: list[Period]
    """When the play ran: by the machine's clock, and by ours if that was set to another time."""
    ids: dict[Place, str] = field(default_factory=dict)
    """The random part of each token that has one."""
    stamps: set[Place] = field(default_factory=set)
    """The timestamps that move with the clock."""
    doubtful: set[Place] = field(default_factory=set)
    """The timestamps that may either move with the clock or be constant."""
    local: set[Place] = field(default_factory=set)
    """The timestamps that are more likely in the machine's time zone than in UTC."""
    slack: int = 0
    """By how many seconds a doubtful timestamp may miss its offset."""

    def __bool__(self) -> bool:
        return bool(self.ids or self.stamps or self.doubtful)


class Tokens:
    """The tokens of some values, counted both by their text and by the field that holds them."""

    def __init__(self, values: Iterable[object]) -> None:
        self.places = Counter(place for value in values for place in _places(value, ""))
        self.texts: Counter[str] = Counter()
        for (_, text), count in self.places.items():
            self.texts[text] += count
        self.stamps: dict[str, Stamp] = {}
        for text in self.texts:
            stamp = read_stamp(text)
            if stamp:
                self.stamps[text] = stamp

    @classmethod
    def after(cls, changes: Sequence[Change]) -> "Tokens":
        """The tokens of the rows as these changes leave them, and of their tables' names."""
        return cls([change.table, change.after] for change in changes)

    @classmethod
    def before(cls, changes: Sequence[Change]) -> "Tokens":
        """The tokens of the rows as they were before these changes."""
        return cls(change.before for change in changes)

    def stamp_places(self) -> set[Place]:
        return {place for place in self.places if place[1] in self.stamps}

    def lost_in(self, other: "Tokens") -> set[Place]:
        """The places of the tokens that another play does not have.

        A token that only moved to another field is not lost, since a field's name may be generated.
        """
        gone = self.texts - other.texts
        return {place for place in self.places - other.places if place[1] in gone}


def add_random(
    generated: Generated, tokens: Tokens, twins: Sequence[Tokens], seconds_apart: float
) -> None:
    """Add to `generated` the tokens of one play that its `twins` lack.

    Twins are plays of the same calls with our clock at the same time. The machine's clock has run
    on meanwhile, by at most `seconds_apart`.
    """
    constant = set.intersection(*(_constant_affixes(twin, tokens) for twin in twins))
    for twin in twins:
        for place in tokens.lost_in(twin):
            _, token = place
            stamp = tokens.stamps.get(token)
            others = twin.stamps.values()
            if stamp and any(_is_close(stamp, other, seconds_apart) for other in others):
                generated.stamps.add(place)
            elif stamp or re.fullmatch(UUID, token):
                # All of it is random. A UUID may start with a time, which would look constant.
                generated.ids[place] = token
            else:
                random_part = _random_part(token, constant)
                if random_part:
                    generated.ids[place] = random_part


def _is_close(stamp: Stamp, other: Stamp, seconds: float) -> bool:
    limit = seconds + min(stamp.step, other.step)
    apart = [abs(wall - other_wall) for wall in stamp.walls for other_wall in other.walls]
    if stamp.is_time_of_day:
        apart.append(DAY - apart[0])
    return stamp.form == other.form and min(apart) <= limit


def _constant_affixes(twin: Tokens, tokens: Tokens) -> set[tuple[str, str]]:
    """The prefixes and suffixes of the words that only the twin has."""
    own_words = [text for _, text in twin.lost_in(tokens)]
    # A random number that looks like a time is split off as a token, and leaves `order-` behind.
    fragments = [word for word in twin.texts if word[0] in "_+/=-" or word[-1] in "_+/=-"]
    return _affixes(fragments + own_words)


def _affixes(words: Iterable[str]) -> set[tuple[str, str]]:
    """The prefixes and suffixes of these words, such as `("start", "order-")` for `order-3f9a`."""
    found = set()
    for word in words:
        found |= {("start", word[: cut.end()]) for cut in re.finditer(r"[^\W_][_+/=-]", word)}
        found |= {("end", word[cut.start() :]) for cut in re.finditer(r"[_+/=-][^\W_]", word)}
    return found


def _random_part(word: str, constant: set[tuple[str, str]]) -> str:
    """The word without its longest constant prefix and suffix."""
    own = _affixes([word]) & constant
    start = max((len(text) for side, text in own if side == "start"), default=0)
    end = max((len(text) for side, text in own if side == "end"), default=0)
    return word[start : len(word) - end]


def split(value: str | float) -> list[str]:
    """Split a value into pieces of text, of which those at odd indexes are tokens.

    For example, "paid at 09:30" gives `["", "paid", " ", "at", " ", "09:30", ""]`.
    """
    if not isinstance(value, str):
        return ["", repr(value), ""]
    pieces = [""]
    for index, part in enumerate(re.split(f"({UUID}|{ANY_STAMP})", value)):
        is_uuid_or_timestamp = index % 2 == 1
        if is_uuid_or_timestamp:
            pieces += [part, ""]
        else:
            first, *rest = re.split(f"({WORD})", part)
            pieces[-1] += first
            pieces += rest
    return pieces


def parse_nested_json(value: Any) -> Any:
    """Parse a text that holds a JSON object or array. Any other value is returned as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def has_tokens(value: object) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _places(value: Any, name: str) -> Iterator[Place]:
    value = parse_nested_json(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _places(key, "")
            yield from _places(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _places(item, name)
    elif has_tokens(value):
        yield from ((name, token) for token in split(value)[1::2])
