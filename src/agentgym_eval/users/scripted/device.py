"""Turn an agent's instructions into calls of the user's own tools, by their names and schemas."""

import re
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from ...message import Call, Json, Message
from ...scenario import label
from ...text.instructions import (
    after_lead_in,
    clauses,
    describes,
    gives_instructions,
    heads_a_recap,
    is_instruction,
    is_order,
    is_tentative,
    reports_a_step,
)
from ...text.reports import claims
from ...text.words import LIST_ITEM, sentences, stem, terms, topics
from .tools import ToolName, arguments_named, required, split_name, state_in, tool_that_shows
from .vocabulary import vocabulary

MAX_ACTIONS = 9  # each takes up to three calls, and an episode allows 30

_DIRECTIONS = {
    "on": True,
    "enabl": True,
    "activat": True,
    "off": False,
    "disabl": False,
    "deactivat": False,
}
"""The stems that say which way a switch should go."""
_INQUIRIES = {"whether", "what", "which", "if", "check", "verify"}
_OPENING_VERBS = {
    "take",
    "tak",
    "turn",
    "switch",
    "mak",
    "ensur",
    "tap",
    "press",
    "pop",
    "us",
    "use",
}
_PRONOUNS = {"it", "they", "them", "both"}


class _Instruction(NamedTuple):
    """A clause that may ask the user to do something."""

    sentence: str
    clause: str
    words: set[str]
    """Its terms, and those that it implies from earlier clauses."""
    state: bool | None
    """Whether a switch should end up on, if the agent said."""


class _DeviceStep(NamedTuple):
    tool: ToolName
    arguments: Json
    state: bool | None
    is_certain: bool = True
    """False if the agent made it depend on something, or only mentioned it."""


def operate(text: str, schemas: Sequence[Json], results: Sequence[str]) -> Message | str:
    """The next call that `text` asks for, given the results of the calls so far.

    After the last call this returns a report to the agent, which is empty if nothing was asked.
    """
    functions = {schema["function"]["name"]: schema["function"] for schema in schemas}
    calls = _calls(text, functions)
    try:
        call = next(calls)
        for result in results:
            call = calls.send(result)
    except StopIteration as finished:
        return str(finished.value)
    return Message("assistant", calls=(call,))


def _calls(text: str, functions: Json) -> Generator[Call, str, str]:
    """Yield each call, receive its result, and finally return the report."""
    report = []
    not_followed: list[str] = []
    for count, step in enumerate(_steps(text, functions, not_followed)):
        tool, arguments, wanted, is_certain = step
        action = label(tool.name)
        if count == MAX_ACTIONS:
            report.append(f"I stopped before the next step ({action}). That is too much at once.")
            break
        if not is_certain:
            report.append(f"I have not done this yet: {action}. Tell me plainly if I should.")
            continue
        missing = [name for name in required(functions[tool.name]) if name not in arguments]
        if missing:
            names = label(" and ".join(missing))
            report.append(f"To {action}, I need the whole step, with the {names}.")
            continue

        # Nobody flips a switch that is already where it should be.
        if wanted is not None:
            reader = tool_that_shows(tool, functions)
            if reader:
                shown = yield Call(reader)
                if state_in(shown, tool) == wanted:
                    switch = action.partition(" ")[2].capitalize()
                    report.append(f"{switch} is already {'on' if wanted else 'off'}.")
                    continue

        result = yield Call.of(tool.name, arguments)
        if wanted is not None and state_in(result, tool) == (not wanted):
            result = yield Call.of(tool.name, arguments)
        report.append(f"I did that ({action}): {result}")
    if report:
        report += [f'I did not follow "{clause.strip(" .?")}".' for clause in not_followed]
    return "\n".join(report)


def _steps(text: str, functions: Json, not_followed: list[str]) -> Iterator[_DeviceStep]:
    """Yield the steps that a text asks for. Orders that fit no tool go into `not_followed`."""
    tools = [split_name(name) for name in functions]
    taken: list[_DeviceStep] = []
    for instruction in _instructions(text, tools):
        named = _tools_spelt_out(instruction.clause, tools)
        fitting = named or _best_tool(instruction, tools, functions)
        if not fitting and is_order(instruction.clause):
            not_followed.append(instruction.clause)
        is_firm = not is_tentative(instruction.clause, instruction.sentence)
        for tool in fitting:
            is_ordered = bool(named) or tool.only_reads or _is_ordered(tool, instruction)
            if not (named or tool.only_reads) and _is_described(tool, instruction):
                continue
            if not is_ordered and (claims(text) or reports_a_step(instruction.clause)):
                continue
            # A switch can be looked at first, so moving it to a named position needs no condition.
            is_safe = tool.only_reads or (tool.toggles and instruction.state is not None)
            is_certain = is_ordered and (is_firm or is_safe)
            state = instruction.state if tool.toggles else None
            for arguments in arguments_named(functions[tool.name], instruction.sentence, text):
                step = _DeviceStep(tool, arguments, state, is_certain)
                if not _is_repeat(step, taken):
                    taken.append(step)
                    yield step


def _is_ordered(tool: ToolName, instruction: _Instruction) -> bool:
    """Whether a clause opens with the tool's verb, as "Reset it" does and "APN reset" does not."""
    if reports_a_step(instruction.clause):
        return False
    words = terms(after_lead_in(instruction.clause))
    if tool.verbs.isdisjoint(words):
        return True  # it shares the verb of an earlier clause
    return words[0] in tool.verbs or words[0] in _OPENING_VERBS


def _is_described(tool: ToolName, instruction: _Instruction) -> bool:
    """Whether the tool's verb only tells what will be so. "Turn on what you need" is an order."""
    words = instruction.clause.split()
    for count in range(1, len(words) + 1):
        if tool.verbs & topics(" ".join(words[:count])):
            return describes(" ".join(words[:count]), instruction.clause)
    return False


def _is_repeat(step: _DeviceStep, taken: list[_DeviceStep]) -> bool:
    """Whether a step was taken already. Agents often say one twice, first in outline.

    It is worth reading again after another step, and worth flipping a switch back.
    """
    if step.tool.only_reads:
        earlier = taken
    else:
        earlier = [old for old in taken if (old.tool, old.arguments) == (step.tool, step.arguments)]
    if not earlier:
        return False
    return step == earlier[-1] or (step.tool.toggles and step.state is None)


def _instructions(text: str, tools: list[ToolName]) -> Iterator[_Instruction]:
    all_verbs = {verb for tool in tools for verb in tool.verbs}
    place = vocabulary().place
    subject: set[str] = set()  # what "it" stands for
    verbs: list[str] = []  # "Turn on this and that" says its verb only once
    in_recap = False
    for sentence in sentences(text):
        if not LIST_ITEM.match(sentence):
            verbs = []
            in_recap = heads_a_recap(sentence)
        instructs = gives_instructions(sentence) and not in_recap
        for clause in clauses(sentence):
            in_order = terms(place.sub("", clause))
            words = set(in_order)
            if "grant" in words:  # nothing else is granted
                words.add(stem("permission"))
            own_verbs = [word for word in in_order if word in all_verbs or word in _DIRECTIONS]
            rest = topics(clause).difference(own_verbs)
            if any(tool.nouns and tool.nouns <= words for tool in tools):
                subject = words - all_verbs
            elif words & _PRONOUNS or (not rest and words & _DIRECTIONS.keys()):
                words |= subject

            if not instructs or not is_instruction(clause, sentence):
                verbs = []
                continue
            if words & all_verbs or len(rest) > 3:
                verbs = own_verbs
            state = _wanted_state(own_verbs or verbs, words)
            yield _Instruction(sentence, clause, words.union(verbs), state)


def _wanted_state(verbs: list[str], words: set[str]) -> bool | None:
    directions = [_DIRECTIONS[verb] for verb in verbs if verb in _DIRECTIONS]
    if not directions:
        return None
    if "and" in words:  # "off and on again" ends on
        return directions[-1]
    return directions[0]


def _tools_spelt_out(clause: str, tools: list[ToolName]) -> list[ToolName]:
    if "_" not in clause:
        return []
    return [tool for tool in tools if re.search(rf"\b{re.escape(tool.name)}\b", clause)]


def _best_tool(instruction: _Instruction, tools: list[ToolName], functions: Json) -> list[ToolName]:
    """A list with the tool whose name an instruction covers best, if there is one.

    A tool that changes something beats one that reads, unless the instruction is an inquiry.
    """
    words = instruction.words
    inquires = _is_inquiry(instruction)
    fitting = [tool for tool in tools if tool.verbs & words and tool.nouns <= words]
    if inquires:
        fitting = [tool for tool in fitting if tool.only_reads]

    def fit(tool: ToolName) -> tuple[bool, int, int]:
        return not tool.only_reads, len(tool.nouns), len(tool.extras & words)

    if fitting:
        return [max(fitting, key=fit)]
    if inquires:
        # No tool is named after this switch's state, but a general one may show it.
        for tool in tools:
            if tool.toggles and tool.nouns <= words:
                reader = tool_that_shows(tool, functions)
                return [split_name(reader)] if reader else []
    return []


def _is_inquiry(instruction: _Instruction) -> bool:
    clause = instruction.clause
    if clause.lstrip().startswith("if"):
        return False
    if re.search(r"\b(?:on or off|off or on)\b", instruction.sentence):
        return True
    return bool(instruction.words & _INQUIRIES or re.match(r"\W*(?:is|are|does)\b", clause))
