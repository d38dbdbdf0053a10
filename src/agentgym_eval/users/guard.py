"""Check a simulated user's turn before the agent sees it. No model takes part."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..scenario import Want
from ..text.agent_speech import mentions_handover, offers_more_help
from ..text.patterns import lazy
from ..text.user_speech import agent_phrase, asks_for_something, is_farewell, thinks_aloud
from ..text.words import is_english, lowered, plain, sentences, topics
from ..trial import Stop
from .invented import invented_detail
from .turn import Turn

VERSION = 3
"""Raise this whenever an objection could differ. A test notices when that is needed."""
QUOTED_WORDS = 7
"""How many words in a row a user must copy from their notes for it to count as a leak."""

_QUOTATION = lazy(r"(?<!\w)['\"\u201c](.{1,400}?)['\"\u201d](?!\w)")
_SECOND_PERSON = lazy(r"\bYour?\b|\bthe agent\b")
_OWN_NAME = lazy(r"\b(?:You are|You're|Your name is) ([A-Z][a-z]+)\b")
_NEXT_REQUEST = lazy(r", and |\band (?=(?:\w+ ){1,3}(?:the|my|an?|me) )")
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

    phrase = agent_phrase(text) or _own_name_as_another(text, notes)
    if phrase and phrase not in notes.lower():
        return Objection(
            "role", f"{phrase!r} is what the agent would say, and you are the customer"
        )

    detail = invented_detail(text, notes, [message.text for message in turn.history])
    if detail:
        return Objection("invented", f"{detail!r} is in neither your notes nor the conversation")

    # Once the agent has handed the user over, it is the agent who ended things.
    if not ending or (ending is Stop.USER_TRANSFER and _was_handed_over(turn)):
        return None
    want = _unmade_request(text, turn)
    if want:
        return Objection("left_early", f"you are leaving without having asked for this: {want.ask}")
    return None


def _own_name_as_another(text: str, notes: str) -> str | None:
    """The words in which a user greets itself by name, or speaks of what it wants as another's."""
    name = _OWN_NAME.search(notes)
    if not name:
        return None
    greets = rf"\b(?:[Ss]orry|[Aa]polog|[Yy]our)[^.?!]*, {name[1]}[.!]"
    found = re.search(rf"{greets}|\b{name[1]} (?:would|should|wants) (?:now|to)\b", text)
    return found[0].lower() if found else None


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


def _unmade_request(text: str, turn: Turn) -> Want | None:
    """The first request that the user, who leaves with `text`, has surely not made."""
    said = [message.text for message in turn.history if message.role == "assistant"]
    said += [sentence for sentence in sentences(text) if not is_farewell(sentence)]
    requests = turn.scenario.requests
    unmade = [want for want in requests if not _is_made(want, requests, " ".join(said))]
    if not unmade or not all(map(is_english, said)):
        return None
    # A request that shares no words with any of the scenario's may be one in the user's own.
    unknown = [
        part
        for sentence in _unprompted(text, turn)
        if asks_for_something(sentence)
        for part in _NEXT_REQUEST.split(sentence)
        if not any(_is_made(want, requests, part) for want in requests)
    ]
    return unmade[0] if len(unmade) > len(unknown) else None


def _is_made(want: Want, requests: Sequence[Want], said: str) -> bool:
    """Whether the user said one of a request's `mentions`.

    If it has none, it takes a third of the words that set it apart from the other requests.
    """
    if want.mentions:
        return any(topics(phrase) <= topics(said) for phrase in want.mentions)
    others = [topics(other.ask) for other in requests if other is not want]
    own = topics(want.ask).difference(*others) or topics(want.ask)
    return 3 * len(own & topics(said)) >= len(own)


def _unprompted(text: str, turn: Turn) -> Iterator[str]:
    """The user's sentences, other than those that answer a question about a request in hand."""
    is_answer = False
    for message in turn.history[1:]:
        if message.role == "user":
            is_answer = "?" in message.text and not offers_more_help(message.text)
        elif message.role == "assistant" and not is_answer:
            yield from sentences(message.text)
    if not is_answer:
        yield from sentences(text)
