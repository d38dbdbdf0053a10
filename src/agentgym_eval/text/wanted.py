"""Pick out the figure that a user asked for from what an agent said, without knowing its value."""

from collections.abc import Iterable

from .figures import Figure, figures
from .numbers import ids
from .patterns import lazy
from .sums import written_sums
from .words import normalised

_RECAP = lazy(r"(?i)\bto recap\b")
_ASIDE = lazy(r"\([^()]*\)")
_ASKS_FOR_ID = lazy(r"(?i)\b(?:tracking|reference|confirmation) number\b")
_ASKS_HOW_MANY = lazy(r"(?i)\bhow many\b")


def _before_a_recap(message: str) -> str:
    return _RECAP.split(message)[0] if "recap" in message.lower() else message


def count_said(messages: Iterable[str], request: str) -> int:
    """How many different figures the messages hold, each of which might be taken for the answer."""
    said: set[object] = set()
    wants_an_id = _ASKS_FOR_ID.search(request)
    for message in messages:
        text = _before_a_recap(message)
        if wants_an_id:
            said.update(id for id in ids(text) if id.isdigit())
        else:
            said.update(abs(figure.value) for figure in figures(text))
    return len(said)


def answers_in(reply: str, request: str) -> list[str]:
    """The different figures that a reply gives as its answer, leaving out asides and workings."""
    whole = _before_a_recap(reply)
    if _ASKS_FOR_ID.search(request):
        return list(filter(str.isdigit, ids(whole)))
    for text in [_ASIDE.sub("", whole), whole]:
        found = _of_the_right_unit(figures(text), request)
        if any(figure.stance == "hedged" for figure in found):
            return []
        sums = [
            written for written in written_sums(normalised(text), figures(text)) if written.is_right
        ]
        terms = [term for written in sums for term in written.terms]
        stated = [figure for figure in found if figure.stance == "stated" and figure not in terms]
        if stated:
            return list({abs(figure.value): figure.wording for figure in stated}.values())
    return []


def _of_the_right_unit(found: list[Figure], request: str) -> list[Figure]:
    if _ASKS_HOW_MANY.search(request):
        return [figure for figure in found if figure.unit in ("", "gb", "mb")]
    money = [figure for figure in found if figure.unit == "money"]
    return money or [figure for figure in found if not figure.unit]
