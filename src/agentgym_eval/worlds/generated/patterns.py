"""Turn an expected value into a pattern with holes, and match other values against it.

`pattern_of` replaces each generated token by a hole, and leaves the rest as it is:

    value      {"id": "order-3f9a", "due": "2027-03-15", "total": 5}
    pattern    {"id": "order-" + IdHole("3f9a"), "due": TimeHole(2027-03-15), "total": 5}

A `TimeHole` takes any timestamp with the same offset from the clock. An `IdHole` takes any new id
of about the same length, but the choice then holds: once `3f9a` has matched `c41d`, it must match
`c41d` everywhere, and no other hole may take that. Such choices are kept in a `Bindings` dict.

A choice can turn out to be wrong later, so matching backtracks. Each step takes the bindings so far
and yields every way to extend them, and `search` runs a list of steps depth first.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from ..diff import rounded
from ..objects import Unordered
from .stamps import DAY, Period, Stamp, offset, read_stamp, same_offset
from .tokens import Generated, has_tokens, parse_nested_json, split

SPARE_TRIES = 5000

NOW = "<now>"

Bindings = dict[object, Any]
"""The choices made so far. There are three kinds of entry:

- `expected id: actual id`
- `("id", actual id): expected id`, which marks that actual id as taken
- `(collection, index): pattern`, which marks an item of an unordered collection as taken
"""
MatchStep = Callable[[Bindings], Iterator[Bindings]]


class IdHole(NamedTuple):
    """The place of a random id in an expected text."""

    text: str


class TimeHole(NamedTuple):
    """The place of a timestamp in an expected text."""

    stamp: Stamp
    may_be_constant: bool
    """Whether the very same text also matches, as it may not come from the clock."""
    local: bool


@dataclass
class TextPattern:
    """A text or a number with holes."""

    parts: list[str | IdHole | TimeHole]
    original: Any

    @cached_property
    def holes(self) -> list[IdHole | TimeHole]:
        return [part for part in self.parts if not isinstance(part, str)]

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """A regular expression with one group for each hole."""
        return re.compile("".join(map(self._expression, self.parts)))

    def _expression(self, part: str | IdHole | TimeHole) -> str:
        if isinstance(part, str):
            return re.escape(part)
        if isinstance(part, TimeHole):
            return f"({part.stamp.form})"
        if not isinstance(self.original, str):
            return "(.+)"
        own_characters = re.escape("".join(sorted(set(part.text))))
        return rf"([\w+/={own_characters}\-]+?)"


@dataclass
class ListPattern:
    """A list with holes."""

    items: list[Any]
    ordered: bool
    from_text: bool = False
    """Whether the list was stored as JSON text."""


@dataclass
class DictPattern:
    """A mapping with holes in its keys or values."""

    entries: list[tuple[Any, Any]]
    from_text: bool = False
    """Whether the mapping was stored as JSON text."""


def has_holes(pattern: object) -> bool:
    return isinstance(pattern, TextPattern | ListPattern | DictPattern)


def pattern_of(value: Any, generated: Generated, name: str = "") -> Any:
    """The pattern for a value in the field `name`, or the value itself if nothing is generated."""
    inner = parse_nested_json(value)
    from_text = inner is not value
    if isinstance(inner, dict):
        entries = [
            (pattern_of(key, generated), pattern_of(item, generated, key))
            for key, item in inner.items()
        ]
        if any(has_holes(key) or has_holes(item) for key, item in entries):
            return DictPattern(entries, from_text)
    elif isinstance(inner, list):
        items = [pattern_of(item, generated, name) for item in inner]
        if any(map(has_holes, items)):
            return ListPattern(items, ordered=not isinstance(inner, Unordered), from_text=from_text)
    elif has_tokens(value):
        parts: list[str | IdHole | TimeHole] = []
        for index, piece in enumerate(split(value)):
            if index % 2 == 1:
                parts += _token_parts(piece, name, generated)
            else:
                parts.append(piece)
        text = TextPattern(parts, value)
        if text.holes:
            return text
    return value


def _token_parts(token: str, name: str, generated: Generated) -> list[str | IdHole | TimeHole]:
    place = name, token
    if place in generated.ids:
        prefix, random, suffix = token.partition(generated.ids[place])
        return [prefix, IdHole(random), suffix]
    if place in generated.stamps or place in generated.doubtful:
        stamp = read_stamp(token)
        assert stamp
        may_be_constant = place not in generated.stamps
        return [TimeHole(stamp, may_be_constant, local=place in generated.local)]
    return [token]


def ids_in(pattern: Any) -> set[str]:
    """The expected ids in a pattern, at any depth."""
    if isinstance(pattern, TextPattern):
        return {hole.text for hole in pattern.holes if isinstance(hole, IdHole)}
    ids = set()
    if isinstance(pattern, ListPattern):
        for item in pattern.items:
            ids |= ids_in(item)
    elif isinstance(pattern, DictPattern):
        for key, item in pattern.entries:
            ids |= ids_in(key) | ids_in(item)
    return ids


def described(
    pattern: Any, made: Period, name_of: Callable[[str], str], sure_only: bool = True
) -> Any:
    """Turn a pattern back into a value, with a label such as `<now +14 d>` for each timestamp.

    Args:
        made: When the timestamps were made.
        name_of: Gives the label for an id.
        sure_only: Whether a timestamp that may be constant keeps its text.
    """
    describe = partial(described, made=made, name_of=name_of, sure_only=sure_only)
    if isinstance(pattern, DictPattern):
        entries = [(describe(key), describe(item)) for key, item in pattern.entries]
        if any(has_holes(key) for key, _ in pattern.entries):  # Two keys may get the same label.
            return sorted(map(list, entries), key=repr)
        return dict(sorted(entries, key=lambda entry: entry[0]))
    if isinstance(pattern, ListPattern):
        items = [describe(item) for item in pattern.items]
        if not pattern.ordered:
            items.sort(key=repr)
        return items
    if not isinstance(pattern, TextPattern):
        return rounded(pattern)
    words = []
    for part in pattern.parts:
        if isinstance(part, str):
            words.append(part)
        elif isinstance(part, IdHole):
            words.append(name_of(part.text))
        elif part.may_be_constant and sure_only:
            words.append(part.stamp.text)
        else:
            words.append(_offset_label(offset(part.stamp, made, part.local)))
    return "".join(words)


def _offset_label(seconds: int) -> str:
    if not seconds:
        return NOW
    for unit, name in [(DAY, "d"), (3600, "h"), (60, "min")]:
        if seconds % unit == 0:
            return f"<now {seconds // unit:+} {name}>"
    return f"<now {seconds:+} s>"


class PatternMatcher:
    """Matches patterns against the values of an actual end state.

    Args:
        generated: What is generated in the expected state.
        made: When the actual values were made.
        old_tokens: The tokens that were there before. An id must be new, so it is none of these.
    """

    def __init__(self, generated: Generated, made: Period, old_tokens: set[str]) -> None:
        self._generated = generated
        self._made = made
        self._old_tokens = old_tokens

    def match(self, pattern: Any, value: Any, bindings: Bindings) -> Iterator[Bindings]:
        """Yield the extended bindings for each way in which the value fits the pattern."""
        if isinstance(pattern, TextPattern):
            found = self._match_text(pattern, value, bindings)
            if found is not None:
                yield found
        elif isinstance(pattern, ListPattern | DictPattern):
            if pattern.from_text != isinstance(value, str):
                return
            if isinstance(pattern, ListPattern):
                steps = self._list_steps(pattern, parse_nested_json(value))
            else:
                steps = self._dict_steps(pattern, parse_nested_json(value))
            if steps is not None:
                yield from search(steps, bindings)
        elif pattern == value or rounded(pattern) == rounded(value):
            yield bindings

    def first_match(self, pattern: Any, value: Any, bindings: Bindings) -> Bindings | None:
        return next(self.match(pattern, value, bindings), None)

    def pick(
        self, pattern: Any, choices: dict[int, Any], collection: object, bindings: Bindings
    ) -> Iterator[Bindings]:
        """Yield each way to match one of the choices that no other pattern has taken.

        `collection` is any key that tells these choices from those of other collections.
        """
        for index, value in choices.items():
            if (collection, index) not in bindings:
                for found in self.match(pattern, value, bindings):
                    yield found | {(collection, index): pattern}

    def _list_steps(self, pattern: ListPattern, value: Any) -> list[MatchStep] | None:
        """One step for each item, or None if the value has the wrong shape."""
        if not isinstance(value, list) or len(value) != len(pattern.items):
            return None
        if pattern.ordered:
            pairs = zip(pattern.items, value, strict=True)
            return [partial(self.match, item, actual) for item, actual in pairs]
        choices = dict(enumerate(value))
        return [partial(self.pick, item, choices, id(pattern)) for item in pattern.items]

    def _dict_steps(self, pattern: DictPattern, value: Any) -> list[MatchStep] | None:
        """One step for each entry, or None if the value has the wrong shape."""
        if not isinstance(value, dict) or len(value) != len(pattern.entries):
            return None
        fixed = {key: item for key, item in pattern.entries if not has_holes(key)}
        if not fixed.keys() <= value.keys():
            return None
        steps: list[MatchStep] = [
            partial(self.match, item, value[key]) for key, item in fixed.items()
        ]
        # An entry whose key has a hole may match any of the remaining entries.
        choices = dict(enumerate([key, item] for key, item in value.items() if key not in fixed))
        for key, item in pattern.entries:
            if has_holes(key):
                entry = ListPattern([key, item], ordered=True)
                steps.append(partial(self.pick, entry, choices, id(pattern)))
        return steps

    def _match_text(self, pattern: TextPattern, value: Any, bindings: Bindings) -> Bindings | None:
        if not has_tokens(value) or isinstance(value, str) != isinstance(pattern.original, str):
            return None
        if value == pattern.original and all(
            isinstance(hole, TimeHole) and hole.may_be_constant for hole in pattern.holes
        ):
            return bindings
        found = pattern.regex.fullmatch(str(value))
        if not found:
            return None
        for hole, text in zip(pattern.holes, found.groups(), strict=True):
            if isinstance(hole, TimeHole):
                if not self._has_right_offset(hole, text):
                    return None
            elif hole.text in bindings:
                if bindings[hole.text] != text:
                    return None
            elif ("id", text) in bindings or not self._may_be_id(hole, text):
                return None
            else:
                bindings = bindings | {hole.text: text, ("id", text): hole.text}
        return bindings

    def _has_right_offset(self, hole: TimeHole, text: str) -> bool:
        if hole.may_be_constant and text == hole.stamp.text:
            return True
        stamp = read_stamp(text)
        if not stamp:
            return False
        slack = self._generated.slack if hole.may_be_constant else 1
        if min(stamp.step, hole.stamp.step) < DAY:
            slack = min(slack, 1)
        return any(
            same_offset(hole.stamp, made, stamp, self._made, slack) for made in self._generated.made
        )

    def _may_be_id(self, hole: IdHole, text: str) -> bool:
        """Whether a text is new, and looks like the expected id."""
        if text in self._old_tokens and text != hole.text:
            return False
        are_numbers = all(re.fullmatch(r"[-+.e\d]+", each) for each in (text, hole.text))
        return are_numbers or abs(len(text) - len(hole.text)) <= 2 + len(hole.text) // 4


def search(steps: Sequence[MatchStep], bindings: Bindings) -> Iterator[Bindings]:
    """Yield each way to take all the steps, depth first.

    It gives up after `SPARE_TRIES` extra tries, as equal rows can be paired in very many ways.
    """
    stack = [iter([bindings])]
    for _ in range(2 * len(steps) + SPARE_TRIES):
        found = next(stack[-1], None)
        if found is None:
            stack.pop()
            if not stack:
                return
        elif len(stack) > len(steps):
            yield found
        else:
            stack.append(steps[len(stack) - 1](found))
