"""What the scripted user can tell of its own tools from their names, schemas and results."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from ...message import Json
from ...text.instructions import (
    without_what_is_fine,
)
from ...text.words import plain, stem, terms, topics
from .vocabulary import vocabulary

_STATES = {"on": True, "enabled": True, "yes": True, "off": False, "disabled": False, "no": False}
_READING_VERBS = {"check", "read", "get", "run", "can"}


class ToolName(NamedTuple):
    """A tool's name, split into the terms by which an agent may ask for it."""

    name: str
    verbs: frozenset[str]
    nouns: frozenset[str]
    """The terms that the agent has to say."""
    extras: frozenset[str]
    """The terms that the agent may leave out."""
    only_reads: bool

    @property
    def toggles(self) -> bool:
        return self.name.startswith("toggle_")


@lru_cache(maxsize=1024)
def split_name(name: str) -> ToolName:
    known = vocabulary()
    verb, _, rest = name.partition("_")
    words = frozenset(terms(rest))
    nouns = words - known.filler
    only_filler = not nouns and verb not in known.bare_verbs
    if only_filler or any(compound <= words for compound in known.compounds):
        nouns = words - known.never_needed
    return ToolName(
        name=name,
        verbs=frozenset(map(stem, [verb, *known.verbs.get(verb, ())])),
        nouns=nouns,
        extras=words - nouns,
        only_reads=verb in _READING_VERBS,
    )


def required(function: Json) -> Sequence[str]:
    return tuple(function["parameters"].get("required", ()))


def tool_that_shows(switch: ToolName, functions: Json) -> str | None:
    """The name of a tool that shows a switch without changing it.

    That is one named after the switch, or else the overview, or else one described by it.
    """
    known = vocabulary()
    tools = map(split_name, functions)
    readers = [tool for tool in tools if tool.only_reads and not required(functions[tool.name])]
    for tool in readers:
        if tool.nouns == switch.nouns or switch.nouns & tool.nouns & known.qualifiers:
            return tool.name
    for tool in readers:
        if tool.nouns == known.overview:
            return tool.name
    for tool in readers:
        if switch.nouns <= topics(functions[tool.name].get("description", "")):
            return tool.name
    return None


def state_in(result: str, switch: ToolName) -> bool | None:
    """Whether a tool's result says that a switch is on. None if it does not say."""
    qualifiers = vocabulary().qualifiers
    for line in re.split(r"[\n|.;,]", result):
        words = set(terms(line))
        states = [_STATES[word] for word in plain(line).split() if word in _STATES]
        if states and switch.nouns <= words and words & qualifiers <= switch.nouns:
            return states[-1]
    return None


def arguments_named(function: Json, sentence: str, text: str) -> Iterator[Json]:
    """One set of arguments for each value that the agent names, as in "grant this and that"."""
    found = {}
    for name, schema in function["parameters"].get("properties", {}).items():
        known = vocabulary().values.get(name, {})
        options = {value: known.get(value, ()) for value in schema.get("enum") or known}
        assignment = rf"\b{re.escape(name)}\s*[=:]\s*[\"']?([\w.@#-]*\w)"
        assigned = re.findall(assignment, text[-2000:], re.IGNORECASE)
        if options:
            assigned = [value for value in assigned if value in options]
        values = assigned or _values_named(options, without_what_is_fine(sentence))
        # The rest of the message may also name what is in order already.
        if not values and len(_values_named(options, text)) == 1:
            values = _values_named(options, text)
        if values:
            found[name] = dict.fromkeys(values)
    return (dict(zip(found, values, strict=True)) for values in product(*found.values()))


def _values_named(options: Json, text: str) -> list[str]:
    """The options that a text names, by their value or by one of the other ways to say it."""
    words = vocabulary().not_values.sub("", plain(text))
    return [
        value
        for value, others in options.items()
        if any(plain(str(way)) in words for way in [value, *others])
    ]
