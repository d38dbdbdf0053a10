"""Find an id, an amount or a date that has no source."""

import re
from collections.abc import Iterator, Sequence

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?|oct(?:ober)?|"
    r"nov(?:ember)?|dec(?:ember)?)"
)
_DATE = re.compile(
    r"\b(?:(?P<y1>\d{4})-(?P<m1>\d\d)-(?P<d1>\d\d)(?!\d)|(?P<m2>\d\d?)/(?P<d2>\d\d?)/(?P<y2>\d{4})\b|"
    rf"(?P<m3>{_MONTH})\.? (?P<d3>\d\d?)(?:st|nd|rd|th)?\b(?:,? (?P<y3>\d{{4}})\b)?|"
    rf"(?P<d4>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<m4>{_MONTH})\b(?! (?:be|have|not|need|i)\b)(?:,? (?P<y4>\d{{4}})\b)?)"
)
_FIGURE = r"\d{1,15}(?:,\d{3}){0,4}(?:\.\d+)?"
_AMOUNT = re.compile(rf"[$€£] ?({_FIGURE})|\b({_FIGURE}) ?(?:dollars|usd|euros?|pounds|bucks)\b")
_NUMBER = re.compile(rf"(?<![\w.]){_FIGURE}")
_TOKEN = re.compile(r"\w+(?:[-.+@]\w+)*")
_MEASURE = re.compile(
    r"\d+(?:\.\d+)?-?(?:[a-z]{1,2}|mbps|mah|[a-z]{3,}(?:-[a-z]+)*)|\d{1,3}(?:[-.]\d{1,3})?|(?:19|20)\d\d"
)
_CODE = re.compile(
    r"(?i:\b(?:id|number|code|reservation|booking|confirmation|order)s?\b)\W+(?:(?:is|are)\W+)?([A-Z]{5,8})\b|"
    r"\b(\d[A-Z]{5}|\d\d[A-Z]{4})\b"
)
_ADJACENT = re.compile(r"\b(?:next day|following day|one day|day (?:after|before|earlier|later))\b")
_DIGIT_OR_AT = re.compile(r"[\d@]")


def invented(text: str, sources: Sequence[str]) -> str | None:
    codes = [] if text.isupper() else [named or mixed for named, mixed in _CODE.findall(text)]
    if not codes and not _DIGIT_OR_AT.search(text):
        return None
    known, lowered = "\n".join(sources).lower(), text.lower()
    for match in _DATE.finditer(lowered):
        if not _has(known, match[0]) and not _has_date(known, match, lowered):
            return match[0]
    lowered = _DATE.sub(" ", lowered)
    for match in _AMOUNT.finditer(lowered):
        if not _has(known, match[0]) and _value(match[1] or match[2]) not in map(_value, _NUMBER.findall(known)):
            return match[0]
    for token in [*map(str.lower, codes), *_ids(_AMOUNT.sub(" ", lowered))]:
        if not _has(known, token) and not _respelt(known, token):
            return token
    return None


def _ids(text: str) -> Iterator[str]:
    """Emails, and words of four or more characters with a digit that are no measure, time or year."""
    for token in _TOKEN.findall(text):
        if len(token) >= 4 and _DIGIT_OR_AT.search(token) and not _MEASURE.fullmatch(token):
            yield token


def _has(known: str, part: str) -> bool:
    """As a whole word. A pattern for each part would cost more to compile than this does to run."""
    at = known.find(part)
    while at >= 0:
        end = at + len(part)
        if not known[at - 1 : at].isalnum() and not known[end : end + 1].isalnum():
            return True
        at = known.find(part, at + 1)
    return False


def _respelt(known: str, token: str) -> bool:
    """The same with other punctuation, or the last digits of a longer number."""
    characters = re.sub(r"[\W_]", "", token)[:100]
    start = "" if characters.isdigit() else r"(?<![^\W_])"
    return bool(re.search(start + r"[-_.() ]{0,2}".join(characters) + r"(?![^\W_])", known)) and "@" not in token


def _has_date(known: str, match: re.Match[str], text: str) -> bool:
    year, month, day = _date(match)
    slack = 1 if _ADJACENT.search(text) else 0
    for other_year, *other in map(_date, _DATE.finditer(known)):
        same_day = (other[0] == month and abs(other[1] - day) <= slack) or (match["m2"] and other == [day, month])
        if same_day and (not year or not other_year or year == other_year):
            return True
    # "The 24th" may have come without its month.
    return not year and any(_has(known, f"the {day}{suffix}") for suffix in ["st", "nd", "rd", "th"])


def _date(match: re.Match[str]) -> tuple[int, int, int]:
    parts = {name[0]: value for name, value in match.groupdict().items() if value}
    month = int(parts["m"]) if parts["m"].isdigit() else _MONTHS.index(parts["m"][:3]) + 1
    return int(parts.get("y", 0)), month, int(parts["d"])


def _value(figure: str) -> float:
    return float(figure.replace(",", ""))
