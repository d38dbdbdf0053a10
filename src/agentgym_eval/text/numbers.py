"""Find numbers, amounts of money, dates and ids in a text.

Amounts and ids each have a strict reader and a loose one. A grader that misreads fails an agent,
so graders use the strict ones. The guard only has a user try again, so it uses the loose ones.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from .patterns import lazy

# Numbers

_CURRENCY = "[$€£]"
_WHOLE = r"(?:\d{1,3}(?:,\d{3})+|\d+)"
_DIGITS = rf"{_WHOLE}(?:\.\d+)?"
# This allows a comma after any number of digits, and stops after 15 of them.
_LOOSE_DIGITS = r"\d{1,15}(?:,\d{3}){0,4}(?:\.\d+)?"

# Dates and times come first, so that their parts are not taken for numbers.
_NUMBER = lazy(
    r"\d+[-/]\d+[-/]\d+|\d+:\d\d(?::\d\d)?|"
    rf"(?<!\w)(?<!\d\.)(?P<minus>[-\u2212]{_CURRENCY}?)?(?P<digits>(?>{_DIGITS}))(?!\w|\.\d)"
)
_LOOSE_NUMBER = lazy(rf"(?<![\w.]){_LOOSE_DIGITS}")
_NUMERIC_FACT = lazy(rf"(-?){_CURRENCY}?((?!0\d){_DIGITS})")


def numbers(text: str) -> set[Decimal]:
    """Every number in a text. One after a dash counts with both signs, as that may be a bullet."""
    found = set()
    for match in _NUMBER.finditer(text):
        if match["digits"]:
            value = _value(match["digits"])
            found.add(value)
            if match["minus"]:
                found.add(value.copy_negate())
    return found


def loose_numbers(text: str) -> Iterator[float]:
    """Every number that starts a word, even if a unit follows or it is part of a date."""
    return (float(digits.replace(",", "")) for digits in _LOOSE_NUMBER.findall(text))


def mentions(text: str, fact: str) -> bool:
    """Whether a text states a fact: a number by its value, and anything else as whole words."""
    numeric = _NUMERIC_FACT.fullmatch(fact.strip())
    if numeric:
        return _value(numeric[1] + numeric[2]) in numbers(text)
    whole_words = rf"(?<!\w){re.escape(_comparable(fact))}(?!\w)"
    return re.search(whole_words, _comparable(text)) is not None


def _value(digits: str) -> Decimal:
    return Decimal(digits.replace(",", ""))


def _comparable(text: str) -> str:
    text = text.casefold().replace(",", "").replace("*", "").replace("\u2019", "'")
    return " ".join(text.split())


# Amounts

_AMOUNT = lazy(
    rf"{_CURRENCY} ?({_DIGITS})|(?<![\w.,])({_DIGITS}) ?(?:dollars|euros|usd|eur)\b"
    rf"|(?<![\w.,])({_WHOLE}\.\d\d)(?![\w%]|\.\d)"
)
_LOOSE_AMOUNT = lazy(
    rf"{_CURRENCY} ?({_LOOSE_DIGITS})|\b({_LOOSE_DIGITS}) ?(?:dollars|usd|euros?|pounds|bucks)\b"
)


def amounts(text: str) -> list[Decimal]:
    """The numbers in a lower-case text that have a currency, or exactly two decimals."""
    return [_value("".join(groups)) for groups in _AMOUNT.findall(text)]


def loose_amounts(text: str) -> Iterator[tuple[str, float]]:
    """The wording and value of each amount in a lower-case text. "Pounds" may be a weight."""
    for match in _LOOSE_AMOUNT.finditer(text):
        digits = match[1] or match[2]
        yield match[0], float(digits.replace(",", ""))


def without_amounts(text: str) -> str:
    """The text without what `loose_amounts` finds."""
    return _LOOSE_AMOUNT.sub(" ", text)


# Dates

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    r"sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# One line each for 2027-03-14, 3/14/2027, March 14th and 14 March. A year may follow the last two.
_DATE = lazy(
    r"\b(?:(?P<y1>\d{4})-(?P<m1>\d\d)-(?P<d1>\d\d)(?!\d)|"
    r"(?P<m2>\d\d?)/(?P<d2>\d\d?)/(?P<y2>\d{4})\b|"
    rf"(?P<m3>{_MONTH})\.? (?P<d3>\d\d?)(?:st|nd|rd|th)?\b(?:,? (?P<y3>\d{{4}})\b)?|"
    rf"(?P<d4>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<m4>{_MONTH})\b(?! (?:be|have|not|need|i)\b)"
    r"(?:,? (?P<y4>\d{4})\b)?)"
)
_ADJACENT_DAY = lazy(r"\b(?:next day|following day|one day|day (?:after|before|earlier|later))\b")


class WrittenDate(NamedTuple):
    """A date as somebody wrote it, which need not exist in the calendar."""

    wording: str
    year: int
    """0 if none was given."""
    month: int
    day: int
    ambiguous: bool
    """Whether the day and month may be the other way round, as in 3/4/2027."""


def dates(text: str) -> Iterator[WrittenDate]:
    """The dates in a lower-case text."""
    for match in _DATE.finditer(text):
        parts = {name[0]: value for name, value in match.groupdict().items() if value}
        yield WrittenDate(
            wording=match[0],
            year=int(parts.get("y", 0)),
            month=_month_number(parts["m"]),
            day=int(parts["d"]),
            ambiguous=bool(match["m2"]),
        )


def without_dates(text: str) -> str:
    return _DATE.sub(" ", text)


def speaks_of_adjacent_day(text: str) -> bool:
    """Whether a lower-case text has words such as "the next day" or "the day before"."""
    return bool(_ADJACENT_DAY.search(text))


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return _MONTHS.index(month[:3]) + 1


# Ids

_ID = lazy(r"(?<![\w.,$€£])(?:\d{6,}(?![\w]|\.\d)|(?=[a-z_]*\d)(?!\d+[a-z]{0,6}\b)\w{5,})")
_TOKEN = lazy(r"\w+(?:[-.+@]\w+)*")
_DIGIT_OR_AT = lazy(r"[\d@]")
_MEASURE = lazy(
    r"\d+(?:\.\d+)?-?(?:[a-z]{1,2}|mbps|mah|[a-z]{3,}(?:-[a-z]+)*)|\d{1,3}(?:[-.]\d{1,3})?|"
    r"(?:19|20)\d\d"
)
_CODE = lazy(
    r"(?i:\b(?:id|number|code|reservation|booking|confirmation|order)s?\b)\W+(?:(?:is|are)\W+)?"
    r"([A-Z]{5,8})\b|\b(\d[A-Z]{5}|\d\d[A-Z]{4})\b"
)


def ids(text: str) -> list[str]:
    """The long numbers in a lower-case text, and the words that mix letters with digits.

    A quantity with its unit, such as 128gb, is no id.
    """
    return _ID.findall(text)


def loose_ids(text: str) -> Iterator[str]:
    """The emails in a lower-case text, and the words of four or more characters with a digit.

    Measures, times and years are left out.
    """
    for token in _TOKEN.findall(text):
        if len(token) >= 4 and _DIGIT_OR_AT.search(token) and not _MEASURE.fullmatch(token):
            yield token


def codes(text: str) -> list[str]:
    """The ids that only their capitals give away, as in "reservation QWERTZ", in lower case."""
    if text.isupper():
        return []
    return [(named or mixed).lower() for named, mixed in _CODE.findall(text)]


def has_digit_or_email(text: str) -> bool:
    """A quick test. A text that fails it has no number, amount, date or id, except `codes`."""
    return bool(_DIGIT_OR_AT.search(text))


DATE = re.sub(r"\?P<\w+>", "?:", _DATE.pattern)
