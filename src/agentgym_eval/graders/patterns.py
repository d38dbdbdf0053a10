"""Describe calls: by tool, by who made them, and by their arguments."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field, JsonValue, field_validator

from ..core.documents import Spec, Text, or_text
from ..core.errors import unknown
from ..core.message import Json, Party, to_json
from ..core.trial import Action


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


_MATCHERS: dict[str, tuple[type | tuple[type, ...], Callable[[Any, Any], bool]]] = {
    "$one_of": (list, lambda options, value: any(matches(option, value) for option in options)),
    "$not": (object, lambda other, value: not matches(other, value)),
    "$regex": (str, lambda pattern, value: isinstance(value, str) and re.search(pattern, value) is not None),
    "$min": ((int, float), lambda low, value: _is_number(value) and value >= low),
    "$max": ((int, float), lambda high, value: _is_number(value) and value <= high),
    "$contains": (object, lambda part, value: isinstance(value, list) and any(matches(part, v) for v in value)),
    "$unordered": (list, lambda items, value: isinstance(value, list) and _bag(items) == _bag(value)),
}


def matches(wanted: Any, value: Any) -> bool:
    """A mapping needs only the keys that it lists. One whose keys start with `$` is a set of conditions."""
    if isinstance(wanted, dict):
        return all(
            _MATCHERS[key][1](part, value)
            if key in _MATCHERS
            else isinstance(value, dict) and matches(part, value.get(key))
            for key, part in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(wanted) == len(value) and all(map(matches, wanted, value))
    return bool(wanted == value)


def _bag(items: list[Any]) -> Counter[object]:
    return Counter(to_json(item) if isinstance(item, dict | list) else item for item in items)


def _check_matchers(wanted: Any) -> None:
    for key, part in wanted.items() if isinstance(wanted, dict) else enumerate(wanted):
        if str(key).startswith("$"):
            if key not in _MATCHERS:
                raise ValueError(unknown("matcher", key, _MATCHERS))
            if not isinstance(part, _MATCHERS[key][0]):
                raise ValueError(f"{key} cannot take {part!r}")
            if key == "$regex":
                compiles(str(part))
        if isinstance(part, dict | list):
            _check_matchers(part)


def compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


class CallPattern(Spec):
    name: Text
    arguments: dict[str, JsonValue] = Field({}, description=f"Values, or conditions: {', '.join(_MATCHERS)}.")
    by: Party | None = Field(None, description="By default, whoever the tool belongs to.")

    @field_validator("arguments")
    @classmethod
    def _check(cls, arguments: Json) -> Json:
        _check_matchers(arguments)
        return arguments

    def fits(self, action: Action) -> bool:
        return (
            action.call.name == self.name
            and self.by in (None, action.by)
            and (not self.arguments or matches(self.arguments, action.arguments))
        )

    def named(self) -> tuple[str, list[str]]:
        return self.name, [key for key in self.arguments if key not in _MATCHERS]

    def __str__(self) -> str:
        return f"{self.name} {to_json(self.arguments)}" if self.arguments else self.name


Pattern = Annotated[CallPattern, *or_text("name")]
