"""A user that needs no model. It works out where it stands from its own earlier words, so it keeps no state."""

from collections.abc import Mapping, Sequence

from ...message import Message
from ...scenario import Rule, Scenario, Want, label
from ..personas import Style
from ..turn import STOP, Turn

VERSION = 1
"""Raised whenever a reply could differ, which a test notices."""


async def scripted_user(turn: Turn) -> str | Message:
    said = [
        message.text
        for message in turn.history
        if message.role == "assistant" and not message.calls
    ]
    if turn.scenario.script and (line := _from_script(turn, said)) is not None:
        return line
    if not said:
        return _opening(turn)
    from .answers import answer  # its patterns would slow the first reset

    return answer(turn, said)


def wants(scenario: Scenario) -> Sequence[Want]:
    return scenario.requests or [Want.model_construct(ask=scenario.goal.strip(), facts={})]


def stated(facts: Mapping[str, str], style: Style) -> list[str]:
    """Facts as sentences. One that is a sentence already is said as it stands."""
    form = "{}: {}." if style.clipped else "My {} is {}."
    lines = [
        v if v.startswith(("I ", "I'")) else form.format(label(name), v)
        for name, v in facts.items()
    ]
    return lines[::-1] if style.backwards else lines


def one_of(lines: Sequence[str], number: int) -> list[str]:
    return [lines[number % len(lines)]] if lines else []


def _opening(turn: Turn) -> str:
    scenario, style = turn.scenario, turn.persona.style
    request = [scenario.goal.strip(), *(want.ask for want in scenario.requests[:1])]
    facts = stated(scenario.volunteers, style)
    lines = [
        *one_of(style.openers, turn.seed),
        *(facts + request if style.backwards else request + facts),
    ]
    return " ".join(filter(None, lines))


def _from_script(turn: Turn, said: list[str]) -> str | None:
    """The first rule that applies, or else the next fixed turn. None if a script of rules alone has no answer."""
    script = turn.scenario.script
    if (
        said
        and turn.history[-1].role == "user"
        and (rules := [rule for rule in script if isinstance(rule, Rule)])
    ):
        from ...text.words import plain

        heard = plain(turn.history[-1].text)
        for rule in rules:
            if said.count(rule.say) < rule.times and any(
                plain(phrase) in heard for phrase in rule.when
            ):
                return rule.say
    if not (fixed := [line for line in script if isinstance(line, str)]):
        return None
    by_rule = {rule.say for rule in script if isinstance(rule, Rule)}
    position = 0
    for text in said:
        if position < len(fixed) and (text not in by_rule or text == fixed[position].strip()):
            position += 1
    return fixed[position] if position < len(fixed) else STOP
