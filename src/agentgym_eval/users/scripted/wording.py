"""How the scripted user words what it says, in the style of its persona."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...scenario import Scenario, label
from ..turn import Turn


class Lines(NamedTuple):
    """The user's own lines in one wording. The defaults are the usual one."""

    fact: str = "My {name} is {value}."
    unknown: str = "I do not know the {name}."
    yes: str = "Yes, please go ahead."
    cautious_yes: str = "Yes, if that is what I asked for or it takes that. I want nothing else."
    to_an_aside: str = "If that helps with what I asked for, you may."
    choice: str = "My choice is: {option}."
    nothing_more: str = "That is everything for this request."
    waiting: str = "I am waiting."
    next_request: str = "One more thing."
    change_of_mind: str = "Wait, I changed my mind."
    backing_out: str = "No, stop."
    again: str = "As I said:"
    check: str = "Just so that I am sure: did you change anything for this request, yes or no?"
    to_what: str = "What am I being asked to agree to? Say what you would do."
    which_figure: str = (
        "So what exactly is the figure that I asked for? Just that, please, and no other."
    )


_USUAL = Lines()
_SECOND = Lines(
    fact="You will find {value} as the {name}.",
    unknown="The {name} escapes me.",
    yes="Yes, that suits me, so do it.",
    cautious_yes="Yes, provided that my request needs it, and nothing beyond that.",
    to_an_aside="As far as my request calls for it, feel free.",
    choice="I pick this: {option}.",
    nothing_more="There is nothing to add to this one.",
    waiting="Take your time.",
    next_request="While I have you, there is another matter.",
    change_of_mind="Wait, scratch that.",
    backing_out="No, hold off.",
    again="Here it is once more:",
    check="A plain yes or no would help me: did you change anything for this request?",
    to_what="Spell out the plan first, since I have heard none.",
    which_figure="Give me the figure that I was after on its own. What is it?",
)


def lines_of(scenario: Scenario) -> Lines:
    return _SECOND if scenario.second_wording else _USUAL


def stated(facts: Mapping[str, str], turn: Turn) -> list[str]:
    """Facts as sentences. One that is a sentence already is said as it stands."""
    style = turn.persona.style
    lines = []
    for name, value in facts.items():
        if value.startswith(("I ", "I'")):
            lines.append(value)
        elif style.clipped:
            lines.append(f"{label(name)}: {value}.")
        else:
            lines.append(lines_of(turn.scenario).fact.format(name=label(name), value=value))
    if style.backwards:
        lines.reverse()
    return lines


def one_of(lines: Sequence[str], number: int) -> list[str]:
    """A list with the line that the number picks, or an empty list if there are no lines."""
    if not lines:
        return []
    return [lines[number % len(lines)]]
