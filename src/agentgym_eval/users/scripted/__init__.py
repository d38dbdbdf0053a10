"""A user that needs no model.

It keeps no state: at each turn it works out where it stands from its own earlier words and acts.
"""

from ...message import Message
from ...scenario import Rule
from ...text.words import plain
from ..turn import STOP, Reply, Turn
from .answers import answer
from .progress import Progress, spoken_goal
from .wording import one_of, stated

VERSION = 3
"""Raise this whenever a reply could differ. A test notices when that is needed."""


async def scripted_user(turn: Turn) -> Reply:
    said = [
        message.text
        for message in turn.history
        if message.role == "assistant" and not message.calls
    ]
    if turn.scenario.script:
        line = _from_rules(turn, said) or _next_fixed_turn(turn, said)
        if line is not None:
            return Reply(Message("assistant", line))  # only its author knows what it does
    if not said:
        progress = Progress(turn, said)
        progress.note("asked", progress.want.ask)
        return progress.reply(_opening(turn))
    return answer(turn, said)


def _opening(turn: Turn) -> str:
    scenario = turn.scenario
    style = turn.persona.style
    request = [spoken_goal(scenario)]
    if scenario.requests:
        request.append(scenario.requests[0].ask)
    facts = stated(scenario.volunteers, turn)
    lines = one_of(style.openers, turn.seed)
    if style.backwards:
        lines += facts + request
    else:
        lines += request + facts
    return " ".join(filter(None, lines))


def _from_rules(turn: Turn, said: list[str]) -> str | None:
    """The words of the script's first rule that applies to the agent's last message."""
    rules = [rule for rule in turn.scenario.script if isinstance(rule, Rule)]
    if not rules or not said or turn.history[-1].role != "user":
        return None
    heard = plain(turn.history[-1].text)
    for rule in rules:
        used_up = said.count(rule.say) >= rule.times
        if not used_up and any(plain(phrase) in heard for phrase in rule.when):
            return rule.say
    return None


def _next_fixed_turn(turn: Turn, said: list[str]) -> str | None:
    """The script's next fixed turn, or the end marker after the last. None if it has only rules."""
    script = turn.scenario.script
    fixed = [line for line in script if isinstance(line, str)]
    if not fixed:
        return None
    by_rule = {rule.say for rule in script if isinstance(rule, Rule)}
    position = 0
    for text in said:
        if text not in by_rule or text == fixed[position].strip():
            position += 1
            if position == len(fixed):
                return STOP
    return fixed[position]
