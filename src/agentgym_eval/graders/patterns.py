"""Describe calls: by tool, by who made them, and by their arguments."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, JsonValue, field_validator

from .._util.documents import Spec, Text, or_text
from ..domain import Domain
from ..domain.tool import Tool
from ..errors import unknown
from ..message import Json, Party, to_json
from ..trial import Action


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


_MATCHERS: dict[str, type | tuple[type, ...]] = {
    "$one_of": list,
    "$not": object,
    "$regex": str,
    "$min": (int, float),
    "$max": (int, float),
    "$contains": object,
    "$unordered": list,
}
"""The type of value that each matcher takes."""

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "$regex": lambda pattern, value: (
        isinstance(value, str) and re.search(pattern, value) is not None
    ),
    "$min": lambda low, value: _is_number(value) and value >= low,
    "$max": lambda high, value: _is_number(value) and value <= high,
    "$contains": lambda part, value: (
        any(matches(part, item) for item in value)
        if isinstance(value, list)
        else isinstance(value, dict) and isinstance(part, dict) and matches(part, value)
    ),
    "$keys": lambda keys, value: isinstance(value, dict) and value.keys() == keys,  # see `whole`
    "$unordered": lambda items, value: isinstance(value, list) and _bag(items) == _bag(value),
}


def matches(wanted: Any, *spellings: Any) -> bool:
    """Whether a value fits, given as the tool received it and perhaps also as it was sent.

    A mapping needs only the keys that it lists. Keys that start with `$` are conditions.
    """
    if isinstance(wanted, dict):
        return all(_meets(key, part, spellings) for key, part in wanted.items())
    if isinstance(wanted, list):
        lists = [
            value for value in spellings if isinstance(value, list) and len(value) == len(wanted)
        ]
        return bool(lists) and all(map(matches, wanted, *lists))
    return wanted in spellings


def whole(wanted: Any) -> Any:
    """The pattern in which a mapping allows no other keys, except under `$contains` and `$not`."""
    if isinstance(wanted, list):
        return [whole(item) for item in wanted]
    if not isinstance(wanted, dict):
        return wanted
    keys = wanted.keys() - _MATCHERS
    exact = {
        key: whole(part) if key in keys or key == "$one_of" or part == {} else part
        for key, part in wanted.items()
    }
    return exact | {"$keys": keys} if keys or not wanted else exact


def _meets(key: str, part: Any, spellings: tuple[Any, ...]) -> bool:
    if key == "$not":
        return not matches(part, *spellings)
    if key == "$one_of":
        return any(matches(option, *spellings) for option in part)
    if key in _TESTS:
        return any(_TESTS[key](part, value) for value in spellings)
    mappings = [value for value in spellings if isinstance(value, dict)]
    values = [mapping[key] for mapping in mappings if key in mapping]
    return bool(mappings) and matches(part, *(values or [None]))


def paired(fitting: list[list[int]]) -> dict[int, int]:
    """Give as many patterns as possible an item of their own, and return each item's pattern.

    It is a bipartite matching, so a loose pattern does not take the item that a tight one needs.

    Args:
        fitting: For each pattern, the positions of the items that fit it.
    """
    taken_by: dict[int, int] = {}

    def assign(index: int, tried: set[int]) -> bool:
        # Free items come first, or many like patterns would recurse once for each.
        for at in sorted(fitting[index], key=lambda at: at in taken_by):
            if at not in tried:
                tried.add(at)
                if at not in taken_by or assign(taken_by[at], tried):
                    taken_by[at] = index
                    return True
        return False

    for index in range(len(fitting)):
        assign(index, set())
    return taken_by


def received(action: Action, domain: Domain, names: Iterable[str]) -> Json:
    """A call's arguments as its tool received them.

    A production trace may call a tool that the domain lacks. Those are returned as sent.
    """
    tool = domain.tools.get(action.call.name)
    if tool is None or action.call.malformed is not None:
        return action.arguments
    return tool.received(action.arguments, names)


def _converted(wanted: Any, tool: Tool, argument: str | None = None) -> Any:
    """Convert a pattern's values as the tool converts its arguments, so the two can be compared."""
    if isinstance(wanted, dict):
        converted = dict(wanted)
        for key, part in wanted.items():
            if key == "$not":
                converted[key] = _converted(part, tool, argument)
            elif key == "$one_of":
                converted[key] = [_converted(option, tool, argument) for option in part]
            elif argument is None and key not in _MATCHERS:
                converted[key] = _converted(part, tool, key)
            elif argument and key == "$unordered":
                converted[key] = _converted(part, tool, argument)
        return converted
    if argument is None or (
        isinstance(wanted, list) and any(isinstance(item, dict | list) for item in wanted)
    ):
        return wanted
    return tool.received({argument: wanted}, [argument])[argument]


def _bag(items: list[Any]) -> Counter[object]:
    return Counter(to_json(item) if isinstance(item, dict | list) else item for item in items)


def check_matchers(wanted: Any) -> None:
    parts = wanted.items() if isinstance(wanted, dict) else enumerate(wanted)
    for key, part in parts:
        if str(key).startswith("$"):
            if key not in _MATCHERS:
                raise ValueError(unknown("matcher", key, _MATCHERS))
            if not isinstance(part, _MATCHERS[key]):
                raise ValueError(f"{key} cannot take {part!r}")
            if key == "$regex":
                compiles(str(part))
        if isinstance(part, dict | list):
            check_matchers(part)


def compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


class CallPattern(Spec):
    name: Text
    arguments: dict[str, JsonValue] = Field(
        {}, description=f"Values, or conditions: {', '.join(_MATCHERS)}."
    )
    by: Party | None = Field(None, description="By default, whoever the tool belongs to.")

    @field_validator("arguments")
    @classmethod
    def _check(cls, arguments: Json) -> Json:
        check_matchers(arguments)
        return arguments

    def fits(self, action: Action, domain: Domain) -> bool:
        if action.call.name != self.name or self.by not in (None, action.by):
            return False
        if self.arguments.items() <= action.arguments.items():  # as sent, which spares converting
            return True
        tool = domain.tools.get(self.name)
        if tool is None:
            return matches(self.arguments, action.arguments)
        names = self.arguments.keys()
        if not names.isdisjoint(_MATCHERS):
            names = tool.schema["function"]["parameters"].get("properties", {}).keys()
        return matches(self.wanted_of(tool), received(action, domain, names), action.arguments)

    def wanted_of(self, tool: Tool) -> Json:
        """The arguments as this tool would receive them."""
        if tool not in self._wanted:
            self._wanted[tool] = _converted(self.arguments, tool)
        return self._wanted[tool]

    @cached_property
    def _wanted(self) -> dict[Tool, Json]:
        return {}

    def named(self) -> tuple[str, list[str]]:
        return self.name, [key for key in self.arguments if key not in _MATCHERS]

    def __str__(self) -> str:
        if not self.arguments:
            return self.name
        return f"{self.name} {to_json(self.arguments)}"


Pattern = Annotated[CallPattern, *or_text("name")]
