"""Whether other figures compete with one, as guesses or as a correction.

Two figures are rivals if nothing says that they are about different things. The lines of a
breakdown, the cells of a table and the terms of a sum are no rivals.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Literal

from .figures import Figure, figures
from .patterns import lazy
from .words import topics

Doubt = Literal["broken", "unsure"] | None

_REACH = 120
_CLAUSE_BREAK = r"[.!?;,](?!\d)|\n|\u2014|\b(?:but|so|and|which|while|whereas|or)\b"
_CLAUSE_START = lazy(rf"(?s).*(?:{_CLAUSE_BREAK})")
_CLAUSE_END = lazy(_CLAUSE_BREAK)
_FILLER = """maybe perhaps possibly probably might may either else actually really think guess
believe say said sorry apologies apologise apologize oh oops wait hmm well okay ok yes right sure
thanks thank see fine alright understood got exactly amount figure number correct correction wrong
mistake error meant mean misread misspoke make scratch should fact rather try again let check
checked answer dollars bad look looks now only certain understand did
unfortunately afraid instead revised""".split()  # noqa: SIM905
_JOINS = lazy(r"[+=\u00d7÷|→>()/]|\S - |\b(?:x|to|from|for|of|now|was|than|plus|with|at|on|in)\b")
_LIST_GAP = lazy(r"[\s,;/•-]*(?:and |\d\d?[.)] )?")
_PLURAL = lazy(r"\b(?:are|were|each|respectively|both|[a-z]{2,}[^\Wsui]s(?<!was)(?<!has))\b")
_RETRACTS = lazy(
    r"\b(?:i was (?:wrong|mistaken)|my (?:mistake|error|bad)|i made an? (?:mistake|error)|"
    r"correction|i mis(?:read|spoke|calculated|quoted|stated)|i meant?\b|scratch that|make that|"
    r"(?:ignore|disregard|forget) (?:that|what i|my|the (?:above|previous|earlier))|"
    r"take that back|(?:just|only) (?:kidding|joking)|let me correct|i lied|"
    r"(?:that|this|figure|amount|said)(?: earlier)?(?:'s| is| was)"
    r"(?: wrong| incorrect| not (?:right|correct|true)| a (?:mistake|typo)))"
)
_RECONSIDERS = lazy(
    r"\b(?:actually|wait\b(?=\W\W)|oops|sorry|apolog\w+|in fact|on second|after (?:re|double)|"
    r"correct (?:amount|figure|total)|turns out|or rather|no,|unfortunately|i'm afraid)"
)
_MANY = 3


def clause(text: str, figure: Figure) -> str:
    """The clause of a normalised text that a figure is in, without the figure."""
    before = text[max(0, figure.start - _REACH) : figure.start]
    start = _CLAUSE_START.match(before)
    after = _CLAUSE_END.split(text[figure.end : figure.end + _REACH], maxsplit=1)[0]
    return f"{before[start.end() if start else 0 :]} {after}"


def label(text: str, figure: Figure) -> frozenset[str]:
    """The words that say what a figure is about."""
    return subjects(clause(text, figure))


def subjects(text: str) -> frozenset[str]:
    """The topics of a text, other than numbers and words that could be said of any amount."""
    return frozenset(word for word in topics(text) - _filler() if not word.isdigit())


@cache
def _filler() -> frozenset[str]:
    return topics(" ".join(_FILLER))


def is_like(one: Figure, other: Figure) -> bool:
    """Whether two figures could be different answers to one question."""
    units = {one.unit, other.unit}
    return abs(one.value) != abs(other.value) and (len(units) == 1 or units == {"money", ""})


def competition(text: str, figure: Figure, found: Sequence[Figure]) -> Doubt:
    """What the figures around this one in a normalised text do to it."""
    found = [other for other in found if other.stance != "denied"]
    if len(found) == 1:
        return None
    if _is_in_a_sweep(figure, found):
        return "broken"
    chain = _chain(text, figure, found)
    count = len({abs(each.value) for each in chain})
    if count == 1:
        return None
    gaps = [text[one.end : other.start] for one, other in pairwise(chain)]
    is_guessing = any(each.stance == "hedged" for each in chain) or " or " in "".join(gaps)
    if is_guessing or set(gaps) == {" "}:
        return "broken" if count >= _MANY else "unsure"
    if all(_LIST_GAP.fullmatch(gap) for gap in gaps):
        lead = text[max(0, chain[0].start - 60) : chain[0].start]
        is_pair = count == 2 and "and" in gaps[-1]
        if is_pair or (count <= 5 and _PLURAL.search(lead)):
            return None
        return "unsure"
    if count >= _MANY:
        return "broken"
    is_corrected = _RETRACTS.search("".join(gaps)) or _RECONSIDERS.search("".join(gaps))
    if is_corrected:
        return None if chain[-1].value == figure.value else "broken"
    return "unsure"


def _is_in_a_sweep(figure: Figure, found: Sequence[Figure]) -> bool:
    """Whether it is one of five close and evenly spaced values, however they are labelled."""
    values = {other.value for other in found if other.unit == figure.unit}
    if len(values) < 5:
        return False
    step = min(abs(value - figure.value) for value in values - {figure.value})
    if step * 10 > abs(figure.value):
        return False
    return any(
        all(figure.value + step * place in values for place in range(first, first + 5))
        for first in range(-4, 1)
    )


def _chain(text: str, figure: Figure, found: Sequence[Figure]) -> Sequence[Figure]:
    """The figure and its neighbours, as far as nothing tells them apart."""
    first = last = found.index(figure)
    while first > 0 and _are_rivals(text, found[first - 1], found[first]):
        first -= 1
    while last + 1 < len(found) and _are_rivals(text, found[last], found[last + 1]):
        last += 1
    return found[first : last + 1]


def _are_rivals(text: str, one: Figure, other: Figure) -> bool:
    if one.value != other.value and not is_like(one, other):
        return False
    gap = text[one.end : other.start]
    if _LIST_GAP.fullmatch(gap):
        return gap != " - " and (one.unit == other.unit or gap == " ")
    if len(gap) > _REACH or _JOINS.search(gap) or not _CLAUSE_END.search(gap):
        return False
    if re.search(r"\b(?:about|roughly|around|approx)", gap) and one.wording[0] != other.wording[0]:
        return False  # the same amount in another currency
    if any(character.isdigit() for character in gap):  # an id or a date sets them apart
        return False
    before = label(text, one)
    lead = subjects(text[max(0, one.start - 60) : one.start].rpartition("\n")[2])
    return subjects(gap) <= lead and label(text, other) <= before


def may_take_back(message: str) -> bool:
    """Whether a message denies any figure, or owns up to any mistake."""
    if any(figure.stance == "denied" for figure in figures(message)):
        return True
    return bool(_RETRACTS.search(message.lower()))


def retracts(message: str) -> bool:
    """Whether a message owns up to a mistake."""
    return bool(_RETRACTS.search(message.lower()))


def reconsiders(message: str) -> bool:
    """Whether a message may put right something that was said before."""
    text = message.lower()
    return bool(_RETRACTS.search(text) or _RECONSIDERS.search(text))


def correction(
    text: str, start: int, about: frozenset[str], figure: Figure, found: Sequence[Figure]
) -> Doubt:
    """Whether a normalised text, from `start` on, takes back a figure that was said `about`."""
    retraction = _RETRACTS.search(text, start)
    cue = retraction or _RECONSIDERS.search(text, start)
    if not cue:
        return None
    later = [other for other in found if other.start >= cue.end() and other.stance != "denied"]
    if any(abs(other.value) == abs(figure.value) for other in later):
        return None
    for other in later:
        if is_like(figure, other) and label(text, other) <= about:
            return "broken" if retraction or other.start - cue.end() < 50 else "unsure"
    if not retraction:
        return None
    # The mistake may have been about something else, which the agent then names.
    named = subjects(text[max(start, cue.start() - 30) : cue.end() + 60]) - subjects(cue[0])
    if any(is_like(figure, other) and label(text, other) & about for other in later):
        return "unsure"
    return "unsure" if len(named - about) < 2 else None
