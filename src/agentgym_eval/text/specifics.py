"""Find the specifics of a message by their shape, or as values that some data hold.

The words around a specific never decide whether it is found. They say only where it stands.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from .figures import Figure, figures
from .numbers import dates, ids, times
from .patterns import lazy
from .words import LIST_ITEM, MAX_READ, lowered, normalised, sentences

Shape = Literal["date", "time", "id", "street", "postcode", "means", "brand", ""]

_TOKEN = lazy(r"[^\W\d_]+|\d+(?:\.\d+)?")
_BRANDS = {"visa": "visa", "mastercard": "master ?card", "amex": "amex|american express"}
_MEANS = {
    "gift card": "gift[ _]?card",
    "credit card": "|".join(["(?:credit|debit)[ _]?card", *_BRANDS.values()]),
    "paypal": "paypal",
    "certificate": "certificate|voucher",
    "store credit": "(?:store|travel)[ _]credit",
    "bank transfer": "(?:bank|wire)[ _](?:transfer|account)",
}
"""Every domain has these as options, though a user's records show only those that they hold."""
_A_MEANS = lazy(
    rf"(?<![a-z])(?:{'|'.join(f'({wording})' for wording in _MEANS.values())})s?(?![a-z])"
)
_A_BRAND = lazy(rf"\b(?:{'|'.join(f'({wording})' for wording in _BRANDS.values())})\b")
_STREET = lazy(r"(?<![\w$.,:#-])\d{1,5}(?: [A-Z][a-z]+){2,3}\b")
_POSTCODE = lazy(r"(?<![\w$.,#-])(?:\d{5}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})\b(?![.,]\d)")
_NUMBER = lazy(r"\d[\d.]*")
_FULL_NAME = lazy(
    r"(?:\b(?:for|to|and) |[:,] |\(|(?m:^) *(?:\d\.|-) )"
    r"([A-Z][a-z]+ [A-Z][a-z]+)\b(?!:| \(?[A-Z]{3}\b| [A-Z])"
)
_LABEL = lazy(r"\w+: $")
_NEXT_WORDS = lazy(r"(?: (?!(?:for|on|to|of|and|per)\b)[a-z]+){1,3}")
_CLAUSE_BREAK = lazy(
    r";|,? (?=but |while |instead of |rather than |so )|, (?=and |then |not |which |bringing )"
)
_LONGEST_VALUE = 6


class Specific(NamedTuple):
    key: str
    """The same for every way of writing the value."""
    shape: Shape
    start: int
    end: int


class Clause(NamedTuple):
    """A part of a message, in lower case."""

    text: str
    cased: str
    """The same with its capitals."""
    lead: str
    """What comes before it in its sentence."""
    sentence: str
    headings: tuple[str, ...]
    """The lines under which it is listed, from the nearest outwards."""


def clauses(message: str) -> Iterator[Clause]:
    """Split a message, keeping each line of a list with the lines that introduce it."""
    above: list[tuple[int, str]] = []
    for marked in message[-MAX_READ:].splitlines():
        line = marked.replace("*", "").replace("`", "")
        low = lowered(line)
        if not low.strip():
            continue
        if len(low) != len(line):
            line = low
        depth = _depth(marked)
        above = [(level, text) for level, text in above if level < depth]
        headings = tuple(text for _, text in reversed(above))
        for sentence in sentences(low):
            at = low.find(sentence)
            for text in _CLAUSE_BREAK.split(sentence):
                start = low.find(text, at)
                cased = line[start : start + len(text)]
                yield Clause(text, cased, low[at:start], sentence, headings)
        above.append((depth, sentences(low)[-1]))


def _depth(line: str) -> int:
    """How deep in a list a line is. A bullet comes under a number, and both under prose."""
    text = line.lstrip()
    indent = len(line) - len(text)
    if text.startswith(("- ", "* ", "• ", "|")):
        return indent + 2
    return indent + bool(LIST_ITEM.match(text.replace("*", "")))


def shaped(cased: str) -> list[Specific]:
    """The specifics that their shape gives away, in a clause or in a field's value."""
    text = cased.lower()
    found = [*_one_of(_MEANS, _A_MEANS, "means", text), *_one_of(_BRANDS, _A_BRAND, "brand", text)]
    written: list[tuple[str, Shape, str]] = [(key_of(id), "id", id) for id in ids(cased)]
    if _NUMBER.search(text):
        days = (day for day in dates(text) if not day.ambiguous)
        written += [(f"{day.month}/{day.day}", "date", day.wording) for day in days]
        for wording, minutes in times(text):
            # "2:30" may be in the afternoon.
            written.append((f"{minutes // 60 % 12}:{minutes % 60}", "time", wording))
        written += [(key_of(each), "street", each.lower()) for each in _STREET.findall(cased)]
        written += [(key_of(each), "postcode", each.lower()) for each in _POSTCODE.findall(cased)]
    for key, shape, wording in written:
        start = max(0, text.find(wording))
        found.append(Specific(key, shape, start, start + len(wording)))
    return found


def names(cased: str) -> list[str]:
    """What looks like a person's full name."""
    return _FULL_NAME.findall(cased)


def counts(text: str, noun: str) -> Iterator[Figure]:
    """The figures that count a thing, as in "3 checked bags" and "Bags: 3" for "baggage"."""
    text = normalised(text)
    for figure in figures(text):
        label = _LABEL.search(text, 0, figure.start)
        after = _NEXT_WORDS.match(text, figure.end)
        words = key_of(f"{label[0] if label else ''} {after[0] if after else ''}").split()
        words = [figure.unit] if figure.unit else words
        if any(len(word) > 2 and noun.startswith(word) for word in words):
            yield figure


def _one_of(
    options: Collection[str], pattern: re.Pattern[str], shape: Shape, text: str
) -> Iterator[Specific]:
    for match in pattern.finditer(text):
        yield Specific(list(options)[(match.lastindex or 1) - 1], shape, *match.span())


@lru_cache(maxsize=4096)
def key_of(value: str) -> str:
    """A value's words and numbers, so that "8GB" is "8 gb" and "Lamps" is "lamp"."""
    return " ".join(map(_singular, _TOKEN.findall(value.lower())))


@lru_cache(maxsize=4096)
def masked(key: str) -> str:
    """A key without its numbers, which "Suite 824" and "Suite 842" share."""
    return _NUMBER.sub("#", key)


def _singular(word: str) -> str:
    return word.removesuffix("s") if len(word) > 3 else word


class Vocabulary:
    """Finds values in a text by their keys, and by their keys with other numbers."""

    def __init__(self, keys: Collection[str]) -> None:
        self._keys = keys
        self._starts = {key.partition(" ")[0] for key in keys}

    def find(self, text: str) -> Iterator[Specific]:
        """The values in a text in lower case. Of two that overlap, the longer counts."""
        tokens = list(_TOKEN.finditer(text))
        words = [_singular(token[0]) for token in tokens]
        end = 0
        for at, word in enumerate(words):
            if at < end or not (word in self._starts or word[0].isdigit()):
                continue
            for stop in range(min(at + _LONGEST_VALUE, len(words)), at, -1):
                key = " ".join(words[at:stop])
                if key in self._keys or masked(key) in self._keys:
                    yield Specific(key, "", tokens[at].start(), tokens[stop - 1].end())
                    end = stop
                    break
