"""Whether a date or a time that was told gives way to another. `rivals` does this for figures."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from .numbers import dates, times
from .patterns import lazy
from .rivals import Doubt, reconsiders, retracts, subjects
from .stance import stance_on

_REACH = 160
_SENTENCE_END = lazy(r"[.!?]\s|\n")
_CLAUSE_END = lazy(r"[.!?;,\n]|\b(?:but|so|and|which|while)\b")
_PAST = lazy(r"\b(?:was|were|used to|old|original\w*|previous\w*|from|instead of)\b[^,;.]*$")
_PRESENT = lazy(r"\b(?:now|new|(?:changed|moved|extended|postponed) to)\b")
_MOVED_FROM = lazy(r"\b(?:chang|mov|extend|renew|push|postpon|reschedul)\w+ (?:\w+ ){0,4}from $")
_ASKS_FOR_THE_OLD = lazy(r"\b(?:old|original\w*|previous\w*|used to|(?:when|what) (?:was|did))\b")
_OF_ANY_MOMENT = "new due date time day been has changed moved extended postponed until that's"


@lru_cache(maxsize=1024)
def is_moment(fact: str) -> bool:
    """Whether a normalised fact is a date or a time, and nothing more."""
    return any(day.wording == fact for day in dates(fact)) or fact in dict(times(fact))


def replaced(
    text: str, start: int, end: int, fact: str, asked: str, owed: Collection[str]
) -> Doubt:
    """Whether the rest of a normalised text puts another date or time in the place of this one.

    It does not if it names something new on the way, as in "and your other loan is due May 3".
    """
    rest = text[end:]
    other = next(_rivals(rest, fact, owed), None)
    if other is None:
        return None
    gap = rest[: other[0]]
    lead = _SENTENCE_END.split(text[max(0, start - _REACH) : start])[-1]
    tail = _CLAUSE_END.split(rest[other[1] :], maxsplit=1)[0]
    # What follows the first date in its own clause says what that one is about.
    own_tail = _CLAUSE_END.split(gap, maxsplit=1)[0]
    about = subjects(f"{lead} {own_tail} {_OF_ANY_MOMENT}")
    way = gap[len(own_tail) :]
    is_same_subject = subjects(f"{way} {tail}") <= about and not any(map(str.isdigit, gap))
    if retracts(gap):
        return "broken" if is_same_subject else "unsure"
    if not is_same_subject or _PAST.search(way) or _ASKS_FOR_THE_OLD.search(asked.lower()):
        return None
    if reconsiders(gap) or (gap == " to " and _MOVED_FROM.search(lead)):
        return "broken"
    if _PRESENT.search(gap):
        return "broken" if _PAST.search(lead) else "unsure"
    is_said_again = subjects(way) and not subjects(own_tail) and _SENTENCE_END.search(gap)
    return "unsure" if is_said_again else None


def _rivals(text: str, fact: str, owed: Collection[str]) -> Iterator[tuple[int, int]]:
    """Where a text states another date or time than the fact, and than the others owed."""
    facts = " ; ".join([fact, *owed]).lower()
    owed_days = list(dates(facts))
    owed_times = [minutes % 720 for _, minutes in times(facts)]
    if any(dates(fact)):
        others = [day.wording for day in dates(text) if not any(map(day.may_be, owed_days))]
    else:
        others = [wording for wording, minutes in times(text) if minutes % 720 not in owed_times]
    for wording in others:
        start = text.find(wording)
        if stance_on(text, start, start + len(wording)) != "denied":
            yield start, start + len(wording)
