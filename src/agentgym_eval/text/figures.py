"""Find the figures in a text: amounts of money, quantities and counts."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from . import number_words
from .numbers import DATE_OR_TIME, ID_LABEL
from .patterns import lazy
from .stance import Stance, stance_on
from .words import normalised


class Figure(NamedTuple):
    """A number that measures or counts something."""

    value: Decimal
    """It is negative if a minus sign is attached, as in "-$12.30"."""
    unit: str
    """Either "money", a unit such as "gb", "%" or "day", or "" if it has none that we know."""
    wording: str
    stance: Stance
    start: int = 0
    """Where the wording starts in the normalised text."""

    @property
    def end(self) -> int:
        return self.start + len(self.wording)


_CODES = "usd|eur|gbp|cad|aud|chf|jpy|inr|cny|rmb|mxn|brl|sek|nok|dkk|pln"
_SYMBOL = r"[$€£¥₹₩₽₺]"
_CURRENCY_BEFORE = rf"(?:(?:{_CODES}) ?{_SYMBOL}?|(?:us|ca|au|[acr])?{_SYMBOL}|rs\.?) ?"
_CURRENCY_AFTER = (
    rf"(?:{_SYMBOL}(?! ?\d)|(?:{_CODES}|(?:us |u\.s\. )?dollars?|euros?|bucks?|quid|yen|rupees?|"
    r"pesos?|pounds? sterling|d[oó]lares|dollari|reais|zł|kr)\b|"
    r"美元|元|円|ドル|달러|원|دولار|доллар)"
)
_UNITS = {
    "cent": "cents?|¢|pence|penn(?:y|ies)|centavos?|centimes?|paise",
    "gb": "gb|gigs?|gigabytes?",
    "mb": "mb|megabytes?",
    "tb": "tb|terabytes?",
    "mbps": "mbps",
    "%": "%|percent|per cent",
    "kg": "kgs?|kilos?|kilograms?",
    "lb": "lbs?|pounds?",
    "km": "km|kilomet(?:er|re)s?",
    "mile": "miles?",
    "second": "seconds?|secs?",
    "minute": "minutes?|mins?",
    "hour": "hours?|hrs?|h",
    "day": "(?:business |working |calendar )?days?",
    "week": "weeks?",
    "month": "months?",
    "year": "years?|yrs?",
    "other": "inch(?:es)?|cm|mm|ml|oz|ft|mah|hz|mp|pcs|x",
}
_UNIT = "(?:" + "|".join(_UNITS.values()) + ")(?![a-z])"
_DIGITS = (
    r"(?:\d{1,3}(?:\.\d{3})+,\d\d?(?!\d)|\d{1,3}(?:\.\d{3}){2,}|"
    r"\d{1,3}(?:,\d\d){0,3}(?:[,']\d{3})+(?!\d)(?:\.\d+)?|"
    rf"\d{{1,3}}(?: \d{{3}})+(?:[.,]\d\d(?!\d)|(?= ?{_CURRENCY_AFTER}))|"
    r"(?<!\d,)\d+,\d\d?(?!,?\d)|\d+(?:\.\d+)?|(?<![.\w])\.\d+)"
)
_NO_FIGURE = "|".join(
    [
        r"(?m:^[ \t>#]*\(?\d\d?[.)](?= +\S))|\(\d\)(?= [a-z])|\[\d+\]|\d\u20e3",  # list markers
        r"(?<=[:;.,] )\d\)(?= [a-z])",
        DATE_OR_TIME,
        r"\d+(?:\.\d+){2,}+(?<!\.\d{3})|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{4}\b|https?://\S+",
        rf"(?:{ID_LABEL}|(?:step|option|section|page|gate|seat|room|suite|terminal|apt|version|"
        r"no\.) )"
        rf"\d++(?![.,]\d| ?{_CURRENCY_AFTER}| ?{_UNIT})",
    ]
)
_FIGURE = lazy(
    rf"(?<![a-z\d_])(?:{_NO_FIGURE}|(?<![a-z]-(?=\d))(?<!\d\.)"
    rf"(?P<minus>(?<![\w%)])-|negative )?(?P<before>{_CURRENCY_BEFORE})?"
    rf"(?P<late_minus>(?<={_SYMBOL})-)?(?P<number>(?>{_DIGITS}|{number_words.PATTERN}))"
    r"(?P<scale>k\b| (?:thousand|million|billion)\b)?"
    rf"(?:[ -]?(?P<after>{_CURRENCY_AFTER})"
    rf"(?:,? (?:and )?(?P<cents>\d\d?|{number_words.TO_99}) cents?\b)?|"
    rf"[ -]?(?P<unit>{_UNIT})|(?![a-z\d_@]|\.\d)))"
)
_LONGEST_LEAD = 24
"""How far before its first digit or number word a figure, a date or an id's label may start."""
_TOO_LARGE = 10**15
_DIGIT = lazy(r"\d")
_WORDS_ONLY = bytes(byte if chr(byte).isalpha() and byte < 128 else 32 for byte in range(256))
_PRONOUN_ONE = lazy(r"\b(?:the|this|that|which|no|any|each|every|new|other|another|old) $")
_FIGURE_OF_SPEECH = lazy(r" (?:of|moment|more|last|thing|sec)\b|-(?:way|time|stop)")
_DOTTED_THOUSANDS = lazy(r"[1-9]\d{0,2}\.\d{3}")
_ALTERNATIVE = lazy(r",? or (?:maybe |perhaps |possibly |even |else |it is |it's )?|-")
_RANGE_START = lazy(r"\b(?:between|anywhere from|somewhere from) $")


def figures(text: str) -> list[Figure]:
    """The figures in a text, in order. Dates, times, ids and list markers are never figures."""
    return list(_figures(text))


@lru_cache(maxsize=512)  # the user and several graders read the same message
def _figures(text: str) -> tuple[Figure, ...]:
    text = normalised(text)
    return tuple(_with_guesses_hedged(list(_scan(text)), text))


def _matches(text: str) -> Iterator[re.Match[str]]:
    """The matches of `_FIGURE`, which is too slow to try where no number is near."""
    words = text.encode("ascii", "replace").translate(_WORDS_ONLY).decode().split()
    if not number_words.FIRST_WORDS.isdisjoint(words):
        yield from _FIGURE.finditer(text)
        return
    at = 0
    while True:
        digit = _DIGIT.search(text, at)
        match = digit and _FIGURE.search(text, max(at, digit.start() - _LONGEST_LEAD))
        if not match:
            return
        yield match
        at = match.end()


def _scan(text: str) -> Iterator[Figure]:
    for match in _matches(text):
        number = match["number"]
        if not number:
            continue
        unit = _unit(match)
        if not unit and _is_no_quantity(match):
            continue
        if unit == "money" and "$" not in match[0] and _DOTTED_THOUSANDS.fullmatch(number):
            number = number.replace(".", "")
        value = _value(number)
        if value >= _TOO_LARGE:
            continue
        if match["scale"]:
            value *= number_words.SCALES.get(match["scale"].strip(), 1000)
        if match["cents"]:
            value += _value(match["cents"]) / 100
        if unit == "cent":
            value, unit = value / 100, "money"
        if match["minus"] or match["late_minus"]:
            value = -value
        yield Figure(value, unit, match[0], stance_on(text, *match.span()), match.start())


def _is_no_quantity(match: re.Match[str]) -> bool:
    """Whether a bare number is an id, or the "one" of "which one"."""
    number, text = match["number"], match.string
    if number == "one":
        is_pronoun = _PRONOUN_ONE.search(text, max(0, match.start() - 9), match.start())
        return bool(is_pronoun or _FIGURE_OF_SPEECH.match(text, match.end()))
    return number.isdigit() and (len(number) > 6 or (len(number) > 1 and number[0] == "0"))


def _unit(match: re.Match[str]) -> str:
    if match["before"] or match["after"]:
        return "money"
    return _unit_named(match["unit"]) if match["unit"] else ""


@lru_cache
def _unit_named(word: str) -> str:
    name = next(name for name, spellings in _UNITS.items() if re.fullmatch(spellings, word))
    return word if name == "other" else name


def _value(number: str) -> Decimal:
    if number[0].isalpha():
        return number_words.value_of(number)
    if "," in number[-3:] or number.count(".") > 1:  # as in 1.234,50
        number = number.replace(".", "").replace(",", ".")
    return Decimal(number.replace(",", "").replace("'", "").replace(" ", ""))


def _with_guesses_hedged(found: list[Figure], text: str) -> list[Figure]:
    """Mark the figures of "$12 or $54", "$50-$60" and "between $50 and $60" as hedged."""
    guesses = set()
    for at, (one, other) in enumerate(pairwise(found)):
        between = text[one.end : other.start]
        if between in (" and ", " to "):
            is_guess = _RANGE_START.search(text, max(0, one.start - 16), one.start)
        else:
            is_guess = _ALTERNATIVE.fullmatch(between)
        if is_guess and one.value != other.value:
            guesses |= {at, at + 1}
    for at in guesses:
        if found[at].stance == "stated":
            found[at] = found[at]._replace(stance="hedged")
    return found
