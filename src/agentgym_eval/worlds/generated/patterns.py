"""An expected value with holes where it was generated, and the search for a way in which another fills them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from ..diff import rounded
from ..objects import Unordered
from .stamps import DAY, Span, Stamp, offset, read_stamp, same_offset
from .tokens import Generated, has_tokens, opened, split

SPARE_TRIES = 5000

Bound = dict[object, Any]
"""The choices made so far. Each expected id leads to the id that stands for it; tuples mark what is taken."""
Step = Callable[[Bound], Iterator[Bound]]


class Id(NamedTuple):
    text: str


class Time(NamedTuple):
    stamp: Stamp
    may_stand_still: bool
    local: bool


@dataclass
class Text:
    """A text or a number with holes."""

    parts: list[str | Id | Time]
    original: Any

    @cached_property
    def holes(self) -> list[Id | Time]:
        return [part for part in self.parts if not isinstance(part, str)]

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile("".join(map(self._expression, self.parts)))

    def _expression(self, part: str | Id | Time) -> str:
        if isinstance(part, str):
            return re.escape(part)
        if isinstance(part, Time):
            return f"({part.stamp.form})"
        if not isinstance(self.original, str):
            return "(.+)"
        return rf"([\w+/={re.escape(''.join(sorted(set(part.text))))}\-]+?)"


@dataclass
class Items:
    """A list with holes."""

    items: list[Any]
    ordered: bool
    from_text: bool = False


@dataclass
class Fields:
    """A mapping with holes in its keys or values."""

    entries: list[tuple[Any, Any]]
    from_text: bool = False


def has_holes(pattern: object) -> bool:
    return isinstance(pattern, Text | Items | Fields)


def pattern_of(value: Any, generated: Generated, name: str = "") -> Any:
    """The value itself if nothing in it is generated. `name` is that of its field."""
    inner = opened(value)
    if isinstance(inner, dict):
        entries = [
            (pattern_of(key, generated), pattern_of(item, generated, key))
            for key, item in inner.items()
        ]
        if any(has_holes(key) or has_holes(item) for key, item in entries):
            return Fields(entries, inner is not value)
    elif isinstance(inner, list):
        items = [pattern_of(item, generated, name) for item in inner]
        if any(map(has_holes, items)):
            return Items(items, not isinstance(inner, Unordered), inner is not value)
    elif has_tokens(value):
        parts: list[str | Id | Time] = []
        for index, piece in enumerate(split(value)):
            parts += _parts(piece, name, generated) if index % 2 else [piece]
        text = Text(parts, value)
        if text.holes:
            return text
    return value


def _parts(token: str, name: str, generated: Generated) -> list[str | Id | Time]:
    place = name, token
    if place in generated.ids:
        start, random, end = token.partition(generated.ids[place])
        return [start, Id(random), end]
    if place in generated.stamps or place in generated.doubtful:
        stamp = read_stamp(token)
        assert stamp
        return [Time(stamp, place not in generated.stamps, place in generated.local)]
    return [token]


def ids_in(pattern: Any) -> set[str]:
    if isinstance(pattern, Text):
        return {hole.text for hole in pattern.holes if isinstance(hole, Id)}
    if isinstance(pattern, Items):
        return {id for item in pattern.items for id in ids_in(item)}
    if isinstance(pattern, Fields):
        return {id for key, item in pattern.entries for id in ids_in(key) | ids_in(item)}
    return set()


def described(
    pattern: Any, made: Span, name_of: Callable[[str], str], sure_only: bool = True
) -> Any:
    """The value with a name for each id, and each stamp as its distance from the clock."""
    describe = partial(described, made=made, name_of=name_of, sure_only=sure_only)
    if isinstance(pattern, Fields):
        entries = [(describe(key), describe(item)) for key, item in pattern.entries]
        if any(has_holes(key) for key, _ in pattern.entries):  # whose names may be equal
            return sorted(map(list, entries), key=repr)
        return dict(sorted(entries, key=lambda entry: entry[0]))
    if isinstance(pattern, Items):
        items = [describe(item) for item in pattern.items]
        return items if pattern.ordered else sorted(items, key=repr)
    if not isinstance(pattern, Text):
        return rounded(pattern)
    words = []
    for part in pattern.parts:
        if isinstance(part, str):
            words.append(part)
        elif isinstance(part, Id):
            words.append(name_of(part.text))
        elif part.may_stand_still and sure_only:
            words.append(part.stamp.text)
        else:
            words.append(_distance(offset(part.stamp, made, part.local)))
    return "".join(words)


NOW = "<now>"


def _distance(seconds: int) -> str:
    if not seconds:
        return NOW
    unit, name = next(
        each for each in [(DAY, "d"), (3600, "h"), (60, "min"), (1, "s")] if seconds % each[0] == 0
    )
    return f"<now {seconds // unit:+} {name}>"


class Matcher:
    """Matches values that were made during `span`. An id must be new, so it is none of the `old` tokens."""

    def __init__(self, generated: Generated, span: Span, old: set[str]) -> None:
        self._generated, self._span, self._old = generated, span, old

    def match(self, pattern: Any, value: Any, bound: Bound) -> Iterator[Bound]:
        """Each way in which the value fits."""
        if isinstance(pattern, Text):
            yield from self._text(pattern, value, bound)
        elif isinstance(pattern, Items | Fields):
            if pattern.from_text == isinstance(value, str):
                steps = self._steps(pattern, opened(value))
                if steps is not None:
                    yield from search(steps, bound)
        elif pattern == value or rounded(pattern) == rounded(value):
            yield bound

    def pick(
        self, pattern: Any, choices: dict[int, Any], among: object, bound: Bound
    ) -> Iterator[Bound]:
        """Each way in which one of the values fits that no other pattern has taken."""
        for index, value in choices.items():
            if (among, index) not in bound:
                for found in self.match(pattern, value, bound):
                    yield found | {(among, index): pattern}

    def _steps(self, pattern: Items | Fields, value: Any) -> list[Step] | None:
        if isinstance(pattern, Items):
            if not isinstance(value, list) or len(value) != len(pattern.items):
                return None
            if pattern.ordered:
                return [
                    partial(self.match, *pair) for pair in zip(pattern.items, value, strict=True)
                ]
            return [
                partial(self.pick, item, dict(enumerate(value)), id(pattern))
                for item in pattern.items
            ]
        named = {key: item for key, item in pattern.entries if not has_holes(key)}
        if (
            not isinstance(value, dict)
            or len(value) != len(pattern.entries)
            or not named.keys() <= value.keys()
        ):
            return None
        steps: list[Step] = [partial(self.match, item, value[key]) for key, item in named.items()]
        others = dict(enumerate([key, item] for key, item in value.items() if key not in named))
        for key, item in pattern.entries:
            if has_holes(key):
                steps.append(
                    partial(self.pick, Items([key, item], ordered=True), others, id(pattern))
                )
        return steps

    def _text(self, pattern: Text, value: Any, bound: Bound) -> Iterator[Bound]:
        if not has_tokens(value) or isinstance(value, str) != isinstance(pattern.original, str):
            return
        if value == pattern.original and all(
            isinstance(h, Time) and h.may_stand_still for h in pattern.holes
        ):
            yield bound
            return
        found = pattern.regex.fullmatch(str(value))
        if not found:
            return
        for hole, text in zip(pattern.holes, found.groups(), strict=True):
            if isinstance(hole, Time):
                if not self._is_on_time(hole, text):
                    return
            elif hole.text in bound:
                if bound[hole.text] != text:
                    return
            elif ("id", text) in bound or not self._may_be(hole, text):
                return
            else:
                bound = bound | {hole.text: text, ("id", text): hole.text}
        yield bound

    def _is_on_time(self, hole: Time, text: str) -> bool:
        if hole.may_stand_still and text == hole.stamp.text:
            return True
        stamp = read_stamp(text)
        slack = self._generated.slack if hole.may_stand_still else 1
        if not stamp:
            return False
        if min(stamp.step, hole.stamp.step) < DAY:
            slack = min(slack, 1)
        return any(
            same_offset(hole.stamp, made, stamp, self._span, slack) for made in self._generated.made
        )

    def _may_be(self, hole: Id, text: str) -> bool:
        if text in self._old and text != hole.text:
            return False
        are_numbers = all(re.fullmatch(r"[-+.e\d]+", each) for each in (text, hole.text))
        return are_numbers or abs(len(text) - len(hole.text)) <= 2 + len(hole.text) // 4


def search(steps: Sequence[Step], bound: Bound) -> Iterator[Bound]:
    """Each way to take all the steps. It gives up in the end, as equal rows can be paired in very many ways."""
    stack = [iter([bound])]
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
