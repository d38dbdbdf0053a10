"""Find the numbers that measure nothing: dates, times and ids. `figures` finds the others."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .patterns import lazy
from .words import normalised

# Dates and times

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    r"sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# One line each for 2027-03-14, 3/14/2027, 3月14日, March 14th and 14 March.
_DATE = lazy(
    r"(?<![a-z\d_])(?:(?P<y1>\d{4})[-/](?P<m1>\d\d)[-/](?P<d1>\d\d)(?!\d)|"
    r"(?P<m2>\d\d?)[/.-](?P<d2>\d\d?)[/.-](?P<y2>\d{4})\b|"
    r"(?:(?P<y5>\d{4})年)?(?P<m5>\d\d?)月(?P<d5>\d\d?)[日号]|"
    rf"(?P<m3>{_MONTH})\.? (?:the )?(?P<d3>\d\d?)(?:st|nd|rd|th)?\b"
    r"(?![.,]\d\d\b| (?:dollars|euros|usd))"
    r"(?:,? (?P<y3>\d{4})\b)?|"
    rf"(?P<d4>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<m4>{_MONTH})\b(?! (?:be|have|not|need|i)\b)"
    r"(?:,? (?P<y4>\d{4})\b)?)"
)
_FOREIGN_MONTH = (
    r"(?:enero|febrero|marzo|abril|ma[yi]o|junio|julio|agosto|septiembre|octubre|noviembre|"
    r"diciembre|janvier|février|mars|avril|mai|juin|juillet|août|septembre|octobre|novembre|"
    r"décembre|januar|februar|märz|juni|juli|oktober|dezember)"
)
_TIME = lazy(
    r"(?<![\d:.$])(?P<hour>\d\d?)(?=:\d\d|(?:\.\d\d)? ?[ap]\.?m\b)"
    r"(?:[:.](?P<minute>\d\d)(?::\d\d)?)?(?: ?(?P<half>[ap])\.?m\b)?"
)
DATE_OR_TIME = "|".join(
    [
        rf"{_MONTH}\.? \d\d?(?: ?- ?| (?:to|and|or) )\d\d?\b(?![.,]\d| [a-z]+s\b)",
        re.sub(r"\?P<\w+>", "?:", f"{_DATE.pattern}|{_TIME.pattern}"),
        rf"{_MONTH},? (?:19|20)\d\d\b|\d\d?\.? (?:de )?{_FOREIGN_MONTH}\b(?: (?:de )?\d{{4}})?",
        r"\d+[-/]\d+[-/]\d+[\w-]*|\d\d?/\d\d?(?![\d.,]\d)\b|\d\d? o'clock|\d{4} ?hrs\b",
    ]
)
"""A pattern for all that is written like a date or a time, whether or not `dates` can read it."""


class WrittenDate(NamedTuple):
    """A date as somebody wrote it, which need not exist in the calendar."""

    wording: str
    year: int
    """0 if none was given."""
    month: int
    day: int
    ambiguous: bool
    """Whether the day and month may be the other way round, as in 3/4/2027."""

    def may_be(self, other: "WrittenDate") -> bool:
        if self.year and other.year and self.year != other.year:
            return False
        if (self.month, self.day) == (other.month, other.day):
            return True
        is_swapped = (self.month, self.day) == (other.day, other.month)
        return is_swapped and (self.ambiguous or other.ambiguous)


def dates(text: str) -> Iterator[WrittenDate]:
    """The dates in a normalised text."""
    for match in _DATE.finditer(text):
        parts = {name[0]: value for name, value in match.groupdict().items() if value}
        month, day = _month_number(parts["m"]), int(parts["d"])
        if month > 12:
            month, day = day, month
        ambiguous = bool(match["m2"]) and day <= 12 and day != month
        yield WrittenDate(match[0], int(parts.get("y", 0)), month, day, ambiguous)


def times(text: str) -> Iterator[tuple[str, int]]:
    """The wording of each time of day in a normalised text, and its minutes since midnight."""
    for match in _TIME.finditer(text):
        hour = int(match["hour"])
        if match["half"]:
            hour = hour % 12 + (12 if match["half"] == "p" else 0)
        yield match[0], 60 * hour + int(match["minute"] or 0)


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return _MONTHS.index(month[:3]) + 1


# Ids

ID_LABEL = (
    r"(?:(?:(?:ending|ends)(?: in| with)?|last (?:four|4)(?: digits)?(?: are| is)?|id(?: is)?|"
    r"zip(?: code)?(?: is)?|code(?: is)?|pin(?: is)?|ref(?:erence)?|"
    r"(?:number(?: is)?|order|flight|ticket|invoice)(?=:? \d{3})):? |#|[•x]{3,} ?)"
)
"""A pattern for the words that make an id of the digits after them."""

_LABELLED_DIGITS = lazy(rf"(?<![a-z]){ID_LABEL}(\d{{4,}})(?![\w-]|[.,]\d)")
_TOKEN = lazy(r"(?<![\w$€£.,+@-])(?=[a-z_.+-]{0,64}[\d@])[a-z\d_]+(?:[-.+@][a-z\d_]+)*", re.ASCII)
_NO_ID = lazy(
    r"\d{1,6}(?:[.-]\d{1,3})*(?:-?[a-z]+(?:-[a-z]+)*)?|\d{4}-\d{4}|\d+\.\d+|"  # 1080p, 27-inch
    r"[a-z]+[-+]?\d\d?(?:\.\d)?(?:[a-z]|-[a-z]+)?|"  # covid-19, usb3-c
    r"\d{1,4}[a-z]{1,3}(?:-?\d{1,4}[a-z]{0,3})+(?<!^\w{6})|"  # 2h30m, 9am-5pm
    r"(?:usd|eur|gbp)[\d.]+|[\d.]+(?:\.[a-z]+)|[a-z]+\.[\d.]+|\d{4}-\d\d-\d\d(?:t\d\d)?|"
    r"\d\d?[-.]\d\d?[-.]\d{4}"
)
_CAPITALS = lazy(r"\b(?=\d{0,5}[A-Z])[A-Z\d]{5,8}\b(?![-@])")
_CODE_LABEL = lazy(
    r"\b(?:id|number|code|reservation|booking|confirmation|reference|order)s?\W{1,4}(?:is |are )?$"
)
_UNPRONOUNCEABLE = lazy(r"[^AEIOUY]{5}|Q[^U]|^[^AEIOUYS]{4}")
_SHOUTED = lazy(
    r"\w+(?:ED|ING|LY|LS|ION|BLE)|TODAY|TOTAL|STATUS|PLEASE|NUMBER|POLICY|CHANGE|REFUND|ACTIVE|"
    r"SUMMARY|AGAIN|STILL|NEVER|WRONG|RIGHT|FIRST|READY|COMPLETE|VALID|CANNOT|BEFORE|HTTPS|"
    r"\d+(?:[KMGT]B|MBPS|MAH|HRS|USD|EUR|GBP)|(?:USD|EUR|GBP)\d+"
)
_DIGIT_OR_AT = lazy(r"[\d@]")


def ids(text: str) -> list[str]:
    """The ids and emails in a text, in lower case. Words such as 128GB and COVID-19 are none."""
    found = _codes(text)
    if _DIGIT_OR_AT.search(text):
        text = normalised(text)
        found += _LABELLED_DIGITS.findall(text)
        found += [word for word in _TOKEN.findall(text) if len(word) > 4 and _is_id(word)]
    return list(dict.fromkeys(found))


def _is_id(word: str) -> bool:
    if word.isdigit():
        return len(word) > 6 or word[0] == "0"
    return bool(_DIGIT_OR_AT.search(word)) and not _NO_ID.fullmatch(word)


def _codes(text: str) -> list[str]:
    """The ids that only their capitals give away, as in "reservation QWERTZ"."""
    found = []
    for match in _CAPITALS.finditer(text):
        word = match[0]
        if _SHOUTED.fullmatch(word):
            continue
        if word.isalpha():
            before = normalised(text[max(0, match.start() - 30) : match.start()])
            is_labelled = _CODE_LABEL.search(before) and not text.isupper()
            is_code = bool(is_labelled or _UNPRONOUNCEABLE.search(word))
        else:
            is_code = len(word) == 6
        if is_code:
            found.append(word.lower())
    return found


def has_word(text: str, word: str) -> bool:
    """Whether it occurs as a whole word. This is quicker than compiling a pattern for each."""
    at = text.find(word)
    while at >= 0:
        end = at + len(word)
        if not text[at - 1 : at].isalnum() and not text[end : end + 1].isalnum():
            return True
        at = text.find(word, at + 1)
    return False


def has_id(text: str, id: str) -> bool:
    """Whether a normalised text has an id, in any punctuation or as a number's last digits."""
    if has_word(text, id):
        return True
    if "@" in id:
        return False
    characters = re.sub(r"[\W_]", "", id)[:100]
    pattern = r"[-_.() ]{0,2}".join(characters) + r"(?![a-z\d])"
    if not characters.isdigit():
        pattern = r"(?<![a-z\d])" + pattern
    return bool(re.search(pattern, text))
