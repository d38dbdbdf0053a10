"""Turn an agent's plain words into calls of the user's own tools, going by their names and schemas."""

import re
from collections.abc import Generator, Iterator, Sequence
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from ...message import Call, Json, Message
from ...scenario import label
from ...text.words import plain, stem, terms, topics, vocabulary
from .listening import ITEM, sentences

MAX_ACTIONS = 9  # each takes up to three calls, and an episode allows 30

_CLAUSE = re.compile(
    r"[;:\u2014]|\s[-\u2013]\s|"
    r",? \b(?:and then|then|and|after that|so|but|to see|to check|to confirm|to make sure)\b(?! (?:back )?on\b)|"
    r",(?![^(]*\))"
)
_NOT_AN_ORDER = re.compile(
    r"^\W*(?:\w+, )?(?:i|we(?! (?:also )?(?:need|should|must|have to))|let me(?! know)|shall i|should i|thanks?|this|"
    r"that|it|the|your|since|because|did you|have you)\b"
    r"(?!.*\b(?:please|you to|(?:could|can|would) you|you(?:'ll| will)? need to|recommend|suggest|step is|let's))|"
    r"\b(?:(?:would you|you'd) like|do you want)\b|^\W*if\b.*\b(?:future|later|ever|again,|comes back|returns|happens)"
)
_NEGATED = re.compile(
    r"\b(?:don't|do not|no need|never|avoid|without|you(?:'ve| have)(?! to)|"
    r"i(?:'ll| will|'ve| have| can)\b(?! need| have you))|^\W*(?:if|once|after|when)\b(?! you (?:could|can))"
)
# "Roaming is now enabled" reports something, and "he needs it on" is about another phone.
_REPORT = re.compile(
    r"^(?!.*\b(?:please|sure|ensure|check|verify|confirm|whether|if|see)\b).*\b(?:is|are|was|were|been)"
    r"(?: now| already)? (?:\w+ed|on|off)\b|\b(?:he|she|his|her|their)\b"
)
_PLACE = re.compile(r"(?<!turn )\bon (?:your|the) (?:phone|device|line|end|side|screen)\b")
_STATES = {"on": True, "enabled": True, "yes": True, "off": False, "disabled": False, "no": False}
_DIRECTIONS = {
    "on": True,
    "enabl": True,
    "activat": True,
    "off": False,
    "disabl": False,
    "deactivat": False,
}
_FILLER = topics("status mode settings device preference card installed app")
_INQUIRIES = {"whether", "what", "which", "if", "check", "verify"}
_QUALIFIERS = topics("roaming saver calling")  # "Wi-Fi calling" says nothing about Wi-Fi


class _Tool(NamedTuple):
    name: str
    verbs: frozenset[str]
    nouns: frozenset[str]
    """What the agent has to name."""
    extras: frozenset[str]
    looks: bool

    @property
    def toggles(self) -> bool:
        return self.name.startswith("toggle_")


class _Step(NamedTuple):
    tool: _Tool
    arguments: Json
    state: bool | None
    """Where a switch should end up, if the agent said."""


def operate(text: str, schemas: Sequence[Json], results: Sequence[str]) -> Message | str:
    """The next call that `text` asks for, given the results so far. Then a report, empty if it asked for nothing."""
    working = _work(text, {schema["function"]["name"]: schema["function"] for schema in schemas})
    try:
        call = next(working)
        for result in results:
            call = working.send(result)
    except StopIteration as finished:
        return str(finished.value)
    return Message("assistant", calls=(call,))


def _work(text: str, functions: Json) -> Generator[Call, str, str]:
    report = []
    for tool, arguments, wanted in islice(_steps(text, functions), MAX_ACTIONS):
        if missing := [name for name in _required(functions[tool.name]) if name not in arguments]:
            report.append(
                f"To {label(tool.name)}, I need the whole step, with the {label(' and '.join(missing))}."
            )
            continue
        # Nobody flips a switch that is already where it should be.
        gauge = _gauge(tool, functions) if wanted is not None else None
        if gauge and _state(tool, (yield Call(gauge))) == wanted:
            report.append(
                f"{label(tool.name).partition(' ')[2].capitalize()} is already {'on' if wanted else 'off'}."
            )
            continue
        result = yield Call.of(tool.name, arguments)
        if wanted is not None and _state(tool, result) == (not wanted):
            result = yield Call.of(tool.name, arguments)
        report.append(f"I did that ({label(tool.name)}): {result}")
    return "\n".join(report)


def _steps(text: str, functions: Json) -> Iterator[_Step]:
    tools = [_tool(name) for name in functions]
    taken: list[_Step] = []
    for sentence, clause, words, state in _orders(text, tools):
        named = [
            tool
            for tool in tools
            if "_" in clause and re.search(rf"\b{re.escape(tool.name)}\b", clause)
        ]
        for tool in named or _best(tools, words, clause, functions):
            for arguments in _arguments(functions[tool.name], sentence, text):
                step = _Step(tool, arguments, state if tool.toggles else None)
                # Steps are often said twice, once in outline. Only a look or a reversal is worth repeating.
                last = [other for other in taken if tool.looks or other[:2] == step[:2]][-1:]
                if step not in last and not (last and tool.toggles and state is None):
                    taken.append(step)
                    yield step


def _orders(text: str, tools: list[_Tool]) -> Iterator[tuple[str, str, set[str], bool | None]]:
    """Each clause that may ask for something, with its sentence, the terms that it implies, and on or off."""
    all_verbs = {verb for tool in tools for verb in tool.verbs}
    subject: set[str] = set()  # what "it" stands for
    verbs: list[str] = []  # "Turn on data and roaming" says its verb once
    for sentence in sentences(text):
        ordered = not _NOT_AN_ORDER.search(sentence)
        verbs = verbs if ITEM.match(sentence) else []
        for clause in _CLAUSE.split(sentence):
            order = terms(_PLACE.sub("", clause))
            words = set(order)
            own = [word for word in order if word in all_verbs or word in _DIRECTIONS]
            rest = topics(clause).difference(own)
            if any(tool.nouns and tool.nouns <= words for tool in tools):
                subject = words - all_verbs
            elif words & {"it", "they", "them", "both"} or (
                not rest and words & _DIRECTIONS.keys()
            ):
                words |= subject
            if (
                not ordered
                or _NEGATED.search(clause)
                or ("?" not in sentence and _REPORT.search(clause))
            ):
                verbs = []
                continue
            if words & all_verbs or len(rest) > 3:
                verbs = own
            directions = [_DIRECTIONS[word] for word in own or verbs if word in _DIRECTIONS]
            # "Off and on again" ends on.
            state = directions[-1 if "and" in words else 0] if directions else None
            yield sentence, clause, words.union(verbs), state


def _best(tools: list[_Tool], words: set[str], clause: str, functions: Json) -> list[_Tool]:
    """The tool whose name a clause covers best. A change beats a look, unless the clause is an inquiry."""
    inquires = bool(words & _INQUIRIES or re.match(r"\W*(?:is|are|does)\b", clause))
    inquires = inquires and not clause.lstrip().startswith("if")
    fitting = [
        tool
        for tool in tools
        if tool.verbs & words and tool.nouns <= words and (tool.looks or not inquires)
    ]
    if fitting:
        return [
            max(
                fitting,
                key=lambda tool: (not tool.looks, len(tool.nouns), len(tool.extras & words)),
            )
        ]
    if inquires:
        # No tool is named after this switch's state, but a general one may show it.
        gauges = (_gauge(tool, functions) for tool in tools if tool.toggles and tool.nouns <= words)
        return [_tool(gauge) for gauge in islice(gauges, 1) if gauge]
    return []


@lru_cache(maxsize=1024)
def _tool(name: str) -> _Tool:
    verb, _, rest = name.partition("_")
    verbs = frozenset(map(stem, [verb, *vocabulary()["verbs"].get(verb, ())]))
    words = frozenset(terms(rest))
    nouns = words - _FILLER
    if {"network", stem("mode")} <= words or not (nouns or verb == "reboot"):
        nouns = words - topics("preference")
    return _Tool(name, verbs, nouns, words - nouns, verb in ("check", "read", "get", "run", "can"))


def _required(function: Json) -> Sequence[str]:
    return tuple(function["parameters"].get("required", ()))


def _gauge(switch: _Tool, functions: Json) -> str | None:
    """A tool that shows a switch without changing it: one named after it, or else one described by it."""
    looks = [
        _tool(name)
        for name, function in functions.items()
        if _tool(name).looks and not _required(function)
    ]
    named = [
        tool
        for tool in looks
        if tool.nouns == switch.nouns or switch.nouns & tool.nouns & _QUALIFIERS
    ]
    described = [
        tool
        for tool in looks
        if switch.nouns <= topics(functions[tool.name].get("description", ""))
    ]
    general = [tool for tool in looks if tool.nouns == {"network"}]
    return next((tool.name for tool in named + general + described), None)


def _state(switch: _Tool, result: str) -> bool | None:
    """Where a tool's result says that a switch stands."""
    for line in re.split(r"[\n|.;,]", result):
        words = set(terms(line))
        states = [_STATES[word] for word in plain(line).split() if word in _STATES]
        if states and switch.nouns <= words and words & _QUALIFIERS <= switch.nouns:
            return states[-1]
    return None


def _arguments(function: Json, sentence: str, text: str) -> Iterator[Json]:
    """A set of arguments for each value that the agent names, as in "grant storage and SMS"."""
    found = {}
    for name, schema in function["parameters"].get("properties", {}).items():
        spoken = vocabulary()["values"].get(name, {})
        options = {value: spoken.get(value, ()) for value in schema.get("enum") or spoken}
        spelt = re.findall(
            rf"\b{re.escape(name)}\s*[=:]\s*[\"']?([\w.@#-]*\w)", text[-2000:], re.IGNORECASE
        )
        spelt = [value for value in spelt if not options or value in options]
        if values := spelt or _named(options, sentence) or _named(options, text):
            found[name] = dict.fromkeys(values)
    return (dict(zip(found, values, strict=True)) for values in product(*found.values()))


def _named(options: Json, text: str) -> list[str]:
    # In "on your phone" and "from 2G only", the word is no value.
    words = re.sub(
        r" (?:(?:your|the) (?:phone|network)(?! permission)|(?:from|of|currently) \dg only)",
        "",
        plain(text),
    )
    return [
        value
        for value, others in options.items()
        if any(plain(str(way)) in words for way in [value, *others])
    ]
