"""Find the figures in a text: amounts of money, quantities and counts."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from . import number_words
from .numbers import DATE
from .patterns import lazy
from .stance import Stance, stance_on
from .words import normalised


class Figure(NamedTuple):
    """A number that measures or counts something."""

    value: Decimal
    """It is negative if a minus sign is attached, as in "-$12.30"."""
    unit: str
    """ "money", a unit such as "gb", "%" or "day", or "" if it has none that we know."""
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
    r"pesos?|pounds? sterling|d[oó]lares|dollari|reais|zł|kr)\b|美元|元|円|ドル|달러|원|دولار|доллар|руб)"
)
_UNITS = {
    "cent": "cents?|¢|pence",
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
    r"\d{1,3}(?:,\d\d)*(?:[,']\d{3})+(?!\d)(?:\.\d+)?|"
    rf"\d{{1,3}}(?: \d{{3}})+(?:[.,]\d\d(?!\d)|(?= ?{_CURRENCY_AFTER}))|"
    r"(?<!\d,)\d+,\d\d?(?!,?\d)|\d+(?:\.\d+)?|(?<![.\w])\.\d+)"
)
_NO_FIGURE = "|".join(
    [
        r"(?m:^[ \t>#]*\(?\d\d?[.)](?= +\S))|\(\d\)(?= [a-z])|\[\d+\]|\d\u20e3",  # list markers
        DATE,
        r"\d+[-/]\d+[-/]\d+[\w-]*|\d+(?:\.\d+){2,}(?<!\.\d{3})|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{4}\b|24/7",
        r"\d\d?:\d\d(?::\d\d)?|\d\d?(?:\.\d\d)? ?(?:[ap]\.?m\b|o'clock)|\d{4} ?hrs\b",
        r"(?:#|[•x]{3,} ?|no\. ?)\d[\w-]*|https?://\S+",
        r"(?:(?:ending|ends)(?: in| with)?|last (?:four|4)(?: digits)?(?: are| is)?|id(?: is)?|"
        r"number(?: is)?(?=:? \d{3})|zip(?: code)?|code|step|option|gate|seat|room|suite|terminal|"
        r"apt|version|(?:order|flight|item|ticket|line|invoice|account|card)(?= \d{3})):? "
        rf"\d++(?![.,]\d| ?{_CURRENCY_AFTER}| ?{_UNIT})",
    ]
)
_EDGE = r"(?<![a-z\d_])"


def _pattern(number: str) -> re.Pattern[str]:
    return lazy(
        rf"{_EDGE}(?:{_NO_FIGURE}|(?<![a-z]-(?=\d))(?<!\d\.)"
        rf"(?P<minus>(?<![\w%)])-|minus |negative )?(?P<before>{_CURRENCY_BEFORE})?"
        rf"(?P<late_minus>(?<={_SYMBOL})-)?(?P<number>(?>{number}))"
        rf"(?P<scale>k\b| (?:thousand|million|billion)\b)?"
        rf"(?:[ -]?(?P<after>{_CURRENCY_AFTER})(?:,? (?:and )?(?P<cents>\d\d?|[a-z-]+(?: [a-z]+)?) cents?\b)?|"
        rf"[ -]?(?P<unit>{_UNIT})|(?![a-z\d_@]|\.\d)))"
    )


_FIGURE = _pattern(rf"{_DIGITS}|{number_words.PATTERN}")
_PRONOUN_ONE = lazy(r"\b(?:the|this|that|which|no|any|each|every|new|other|another|old) $")
_ALTERNATIVE = lazy(r",? or (?:maybe |perhaps |possibly |even |else |it is |it's )?")
_RANGE = lazy(r" ?- ?")
_SIDE_BY_SIDE = lazy(r"[ ,/?]+")


@lru_cache(maxsize=512)
def _figures(text: str) -> tuple[Figure, ...]:
    text = normalised(text)
    return tuple(_with_guesses_hedged(list(_scan(text)), text))


def figures(text: str) -> list[Figure]:
    """The figures in a text, in order. Dates, times, ids and list markers are never figures."""
    return list(_figures(text))


def _scan(text: str) -> Iterator[Figure]:
    for match in _FIGURE.finditer(text):
        number = match["number"]
        if not number:
            continue
        unit = _unit(match)
        if not unit and _is_no_quantity(number, text[max(0, match.start() - 9) : match.start()]):
            continue
        value = _value(number)
        if match["scale"]:
            value *= number_words.SCALES.get(match["scale"].strip(), 1000)
        if match["cents"]:
            value += _value(match["cents"]) / 100
        if unit == "cent":
            value, unit = value / 100, "money"
        if match["minus"] or match["late_minus"]:
            value = -value
        yield Figure(value, unit, match[0], stance_on(text, *match.span()), match.start())


def _is_no_quantity(number: str, before: str) -> bool:
    """Whether a bare number is an id, or the "one" of "which one"."""
    if number == "one":
        return bool(_PRONOUN_ONE.search(before))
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
    """Mark the figures of "$12 or $54", "$50-$60" and "$50 $51 $52" as hedged."""
    guesses = set()
    for at, (one, other) in enumerate(pairwise(found)):
        between = text[one.end : other.start]
        if one.value != other.value and (
            _ALTERNATIVE.fullmatch(between) or _RANGE.fullmatch(between)
        ):
            guesses |= {at, at + 1}
    for at in guesses:
        if found[at].stance == "stated":
            found[at] = found[at]._replace(stance="hedged")
    return found
