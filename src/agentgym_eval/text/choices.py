"""Read a choice that an agent offers, and which of its options a user's words pick."""

from typing import NamedTuple

from .agent_speech import listen
from .changes import names_a_change
from .figures import figures
from .go_ahead import is_of_the_past, without_or_not
from .patterns import lazy
from .words import LIST_ITEM, sentences, topics

_OR = lazy(r",? or ")
_WHICH = lazy(r"\b(?:which|prefer|choose|pick)\b")
_ARTICLE_AS_ONE = lazy(r"\b(?:an?|another)(?= (?:hour|day|week|month|year)\b)")
_FILLER = lazy(r" (?:more|extra|further|additional)\b")
_ASIDE = lazy(r"\([^()]*\)")
_NO_WISH = lazy(r"\b(?:not|never|stays?|tell me|let me know|how (?:much|many))\b|n't")
_MONEY_MOVES = lazy(r"\b(?:refund|charg|total|difference|back\b|fee\b|comes? to|costs?\b)")
_VAGUE = frozenset(["account", "end", "original"])
"""Terms of an option that a user who wants it may well leave out."""


class Choice(NamedTuple):
    """The option that was picked, and those that were not."""

    chosen: str
    marks: frozenset[str]
    """The terms or numbers that only the chosen option has."""
    other_marks: frozenset[str]
    is_measure: bool
    """Whether the options are quantities to be had, as in "One week or two?"."""
    is_priced: bool
    """Whether the message also says what would be done, and for how much."""


def read_choice(message: str, wishes: str) -> Choice | None:
    """The one option in an agent's message that a user's request or reply names."""
    options = _options(message)
    if len(options) < 2:
        return None
    wanted = " ".join(line for line in sentences(wishes) if not _NO_WISH.search(line))
    is_measure = all(len(quantities(option)) == 1 for option in options)
    if is_measure:
        units = {unit for option in options for _, unit in quantities(option)} | {""}
        said = {value for value, unit in quantities(wanted) if unit in units}
        terms = [frozenset(value for value, _ in quantities(option)) for option in options]
    else:
        said = set(topics(wanted))
        terms = [topics(_ASIDE.sub("", option)) for option in options]
    shared = frozenset.intersection(*terms)
    marks = [each - shared for each in terms]
    named = [at for at, each in enumerate(marks) if each & said]
    if len(named) != 1:
        return None
    (at,) = named
    if not {mark for mark in marks[at] if not mark.isdigit()} <= said | _VAGUE:
        return None
    others = frozenset.union(*marks) - marks[at]
    if all(map(is_of_the_past, listen(message).question.splitlines())):
        return Choice(options[at], marks[at], others, is_measure=False, is_priced=False)
    return Choice(options[at], marks[at], others, is_measure, _is_priced(message, options))


def _options(message: str) -> list[str]:
    question = listen(message).question
    if not question:
        return []
    lines = [line for line in question.splitlines() if "?" in line and " or " in line]
    if not lines and _WHICH.search(question):
        items = [line for line in sentences(message) if LIST_ITEM.match(line)]
        if items:
            return [LIST_ITEM.sub("", item, count=1).strip(" .") for item in items]
        lines = [line for line in sentences(message) if " or " in line]
    if len(lines) != 1 or without_or_not(lines[0]) != lines[0]:
        return []
    first, *rest = (part.strip(" .?") for part in _OR.split(lines[0]))
    return [_without_lead_in(first, rest[0]), *rest]


def _without_lead_in(first: str, second: str) -> str:
    """The end of "would you like it on PayPal" that says as much as the next option does."""
    words = first.split()
    for start in reversed(range(len(words))):
        end = " ".join(words[start:])
        if quantities(second):
            is_whole = bool(quantities(end))
        else:
            is_whole = len(topics(end)) >= len(topics(second))
        if is_whole:
            return end
        if words[start] in ("to", "on", "with", "for") and topics(end) and not quantities(second):
            return end
    return first


def quantities(text: str) -> list[tuple[str, str]]:
    """The numbers that are no money, each with its unit."""
    found = figures(_ARTICLE_AS_ONE.sub("1", _FILLER.sub("", text)))
    return [(f"{f.value.normalize():f}", f.unit) for f in found if f.unit != "money"]


def _is_priced(message: str, options: list[str]) -> bool:
    """A price inside an option, as of an item, does not say what the whole comes to."""
    text = listen(message).text
    for option in options:
        text = text.replace(option, "")
    priced = [line for line in text.splitlines() if any(f.unit == "money" for f in figures(line))]
    return names_a_change(text) and any(map(_MONEY_MOVES.search, priced))
