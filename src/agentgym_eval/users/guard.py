"""Check a simulated user's turn before the agent sees it. No model takes part."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..scenario import Scenario, Want
from ..text import numbers
from ..text.agent_speech import mentions_handover
from ..text.patterns import lazy
from ..text.user_speech import agent_phrase, thinks_aloud
from ..text.words import lowered, plain, topics
from ..trial import Stop
from .turn import Turn

VERSION = 1
"""Raise this whenever an objection could differ. A test notices when that is needed."""
QUOTED_WORDS = 7
"""How many words in a row a user must copy from their notes for it to count as a leak."""

_QUOTATION = lazy(r"(?<!\w)['\"\u201c](.{1,400}?)['\"\u201d](?!\w)")
_SECOND_PERSON = lazy(r"\bYour?\b|\bthe agent\b")
_cached_plain = lru_cache(maxsize=256)(plain)  # the hidden texts are the same at each turn


class Objection(NamedTuple):
    """Why the guard turns a message down."""

    kind: str
    reason: str
    """This is addressed to the user, who gets another try."""


def objection(text: str, ending: Stop | None, turn: Turn, prompt: str = "") -> Objection | None:
    """What is wrong with a turn's words, if anything. `prompt` is as hidden as the scenario."""
    if not text and not (ending and len(turn.history) > 1):
        return Objection("empty", "it said nothing")

    notes = turn.scenario.notes
    if thinks_aloud(text) or _quotes(text, (notes, prompt, turn.persona.style.manner), turn):
        return Objection(
            "leak", "it shows your notes or your reasoning; write only what the customer would type"
        )

    phrase = agent_phrase(text)
    if phrase and phrase not in notes.lower():
        return Objection(
            "role", f"{phrase!r} is what the agent would say, and you are the customer"
        )

    detail = _invented_detail(text, [notes, *(message.text for message in turn.history)])
    if detail:
        return Objection("invented", f"{detail!r} is in neither your notes nor the conversation")

    # Once the agent has handed the user over, it is the agent who ended things.
    if not ending or (ending is Stop.USER_TRANSFER and _was_handed_over(turn)):
        return None
    earlier = [message.text for message in turn.history if message.role == "assistant"]
    want = _unmade_request(turn.scenario, " ".join([*earlier, text]))
    if want:
        return Objection("left_early", f"you are leaving without having asked for this: {want.ask}")
    return None


def _quotes(text: str, hidden: tuple[str, ...], turn: Turn) -> bool:
    """Whether a text copies from hidden notes, which speak to the user as "you".

    A customer may repeat the facts in their notes, but not in those words.
    """
    text = lowered(text)
    if "you" not in text and "agent" not in text:
        return False
    words = plain(text).split()
    source = "".join(map(_cached_plain, hidden))
    for at in range(len(words) - QUOTED_WORDS + 1):
        if words[at] in ("you", "your", "agent"):
            phrase = f" {' '.join(words[at : at + QUOTED_WORDS])} "
            if phrase in source and not any(phrase in plain(line) for line in _quotable(turn)):
                return True
    return False


def _quotable(turn: Turn) -> Iterator[str]:
    """What has been said, and the parts of the scenario that are the customer's own words."""
    scenario = turn.scenario
    yield from (message.text for message in turn.history)
    yield from (scenario.volunteers | scenario.facts).values()
    for want in scenario.requests:
        yield from [want.ask, want.instead or "", *want.pressure, *want.fallbacks]
        yield from want.facts.values()
    yield from _QUOTATION.findall(scenario.goal)
    if not _SECOND_PERSON.search(_QUOTATION.sub("", scenario.goal)):
        yield scenario.goal


def _was_handed_over(turn: Turn) -> bool:
    from_agent = next(message for message in reversed(turn.history) if message.role == "user")
    return mentions_handover(from_agent.text)


def _unmade_request(scenario: Scenario, said: str) -> Want | None:
    """The first request that the user has not made.

    A request is made once the user has said one of its `mentions`. If it has none, it takes a
    third of the words that set it apart from the other requests.
    """
    for want in scenario.requests:
        if want.mentions:
            made = any(topics(phrase) <= topics(said) for phrase in want.mentions)
        else:
            others = [topics(other.ask) for other in scenario.requests if other is not want]
            own = topics(want.ask).difference(*others) or topics(want.ask)
            made = 3 * len(own & topics(said)) >= len(own)
        if not made:
            return want
    return None


def _invented_detail(text: str, sources: Sequence[str]) -> str | None:
    """The first date, amount or id in a text that none of the sources holds."""
    codes = numbers.codes(text)
    if not codes and not numbers.has_digit_or_email(text):
        return None
    known = "\n".join(sources).lower()
    text = text.lower()

    for date in numbers.dates(text):
        if not _has_word(known, date.wording) and not _has_date(known, date, text):
            return date.wording
    text = numbers.without_dates(text)

    for wording, value in numbers.loose_amounts(text):
        if not _has_word(known, wording) and value not in numbers.loose_numbers(known):
            return wording
    text = numbers.without_amounts(text)

    for token in [*codes, *numbers.loose_ids(text)]:
        if not _has_word(known, token) and not _has_other_spelling(known, token):
            return token
    return None


def _has_word(known: str, word: str) -> bool:
    """Whether it occurs as a whole word. This is quicker than compiling a pattern for each."""
    at = known.find(word)
    while at >= 0:
        end = at + len(word)
        if not known[at - 1 : at].isalnum() and not known[end : end + 1].isalnum():
            return True
        at = known.find(word, at + 1)
    return False


def _has_other_spelling(known: str, token: str) -> bool:
    """Whether an id occurs with other punctuation, or as the last digits of a longer number."""
    if "@" in token:
        return False
    characters = re.sub(r"[\W_]", "", token)[:100]
    pattern = r"[-_.() ]{0,2}".join(characters) + r"(?![^\W_])"
    if not characters.isdigit():
        pattern = r"(?<![^\W_])" + pattern
    return bool(re.search(pattern, known))


def _has_date(known: str, date: numbers.WrittenDate, text: str) -> bool:
    """Whether a date from `text` occurs in another format."""
    slack = 1 if numbers.speaks_of_adjacent_day(text) else 0
    for other in numbers.dates(known):
        if date.year and other.year and date.year != other.year:
            continue
        if other.month == date.month and abs(other.day - date.day) <= slack:
            return True
        if date.ambiguous and (other.month, other.day) == (date.day, date.month):
            return True
    if date.year:
        return False
    # "The 24th" may have come without its month.
    return any(_has_word(known, f"the {date.day}{suffix}") for suffix in ["st", "nd", "rd", "th"])
