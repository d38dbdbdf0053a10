"""Replace birth dates with others that give the same age, in whichever way they are written."""

import random
import re
from contextlib import suppress
from datetime import date, timedelta

BIRTH_DATE = "birth date"

_MONTHS = [
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
]
_NAME = rf"(?P<month>{'|'.join([*_MONTHS, 'Sept', *(month[:3] for month in _MONTHS)])})\.?"
_DAY = r"(?P<day>\d\d?)(?P<suffix>st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_NUMERIC_YEAR = r"(?P<year>(?:19|20)?\d\d)"
# Where two layouts fit one text, the earlier is tried first.
_LAYOUTS = [
    re.compile(rf"(?<![^\W_])(?:{layout})(?!\d)", re.IGNORECASE)
    for layout in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_NUMERIC_YEAR}",
        rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_NUMERIC_YEAR}",
        rf"{_NAME} {_DAY},? {_YEAR}",
        rf"{_DAY}(?: of |[ -]){_NAME},?[ -]{_YEAR}",
    )
]
_FIELD = re.compile(r"birth|dob$|^born")
_BORN = r"(?:born|birth\w*|dob|d\.o\.b)\b"
_ANY_LABEL = re.compile(_BORN, re.IGNORECASE)
_LABEL = re.compile(rf"\b{_BORN}[^\d.\n]{{0,25}}\.?\W{{0,3}}$", re.IGNORECASE)


class BirthDates:
    """No two dates share a replacement, and each person is as old today as before."""

    def __init__(self) -> None:
        self.fakes: dict[str, str] = {}
        self._known: dict[date, date] = {}
        self._taken: set[date] = set()
        self._random = random.Random(0)

    def learn(self, text: str, field: str) -> None:
        """`field` is in lower case, without separators."""
        if not (_FIELD.search(field) or _ANY_LABEL.search(text)):
            return
        for start, readings in _dates_in(text).items():
            if _FIELD.search(field) or _LABEL.search(text, max(start - 45, 0), start):
                self._choose([real for real, _ in readings])

    def _choose(self, readings: list[date]) -> None:
        """03/04/1985 has two readings. Its replacement then has two as well, one for each."""
        if any(real in self._known for real in readings):
            return
        real, *others = dict.fromkeys(readings)
        near = [real + timedelta(days) for days in range(-365, 366) if days]
        self._random.shuffle(near)
        if others:
            near = [day for day in near if day.day <= 12 and day.day != day.month]
        alike = [day for day in near if _age(day) == _age(real)]
        fake = next((day for day in [*alike, *near] if day not in self._taken), alike[0])
        self._known[real] = fake
        self._taken.add(fake)
        for other in others:
            self._known[other] = date(fake.year, fake.day, fake.month)
            self._taken.add(self._known[other])

    def replace(self, text: str) -> str:
        dates = _dates_in(text) if self._known else {}
        for start in sorted(dates, reverse=True):
            known = [(real, found) for real, found in dates[start] if real in self._known]
            if known:
                real, found = known[0]
                self.fakes[str(real)] = str(self._known[real])
                text = text[:start] + _written_like(found, self._known[real]) + text[found.end() :]
        return text


def _dates_in(text: str) -> dict[int, list[tuple[date, re.Match[str]]]]:
    """By where it starts, what each date in a text may mean."""
    dates: dict[int, list[tuple[date, re.Match[str]]]] = {}
    done: set[int] = set()
    for layout in _LAYOUTS if re.search(r"\d\d", text) else ():
        for found in layout.finditer(text):
            if found.start() in done:  # it is the end of a date that another layout has read
                continue
            with suppress(ValueError):  # there is no such day
                reading = _read(found), found
                dates.setdefault(found.start(), []).append(reading)
                done.update(range(found.start() + 1, found.end()))
    return dates


def _read(found: re.Match[str]) -> date:
    year = int(found["year"])
    if year < 100:
        year += 2000 if 2000 + year <= date.today().year else 1900
    month = found["month"]
    if month.isdecimal():
        return date(year, int(month), int(found["day"]))
    number = [name[:3] for name in _MONTHS].index(month[:3].title()) + 1
    return date(year, number, int(found["day"]))


def _written_like(found: re.Match[str], day: date) -> str:
    """A date in the layout of the one that was found."""
    is_padded = found["month"].isdecimal() and len(found["month"]) == len(found["day"]) == 2
    width = 2 if is_padded or found["day"].startswith("0") else 1
    parts = {"year": str(day.year)[-len(found["year"]) :], "day": str(day.day).zfill(width)}
    parts["month"] = _MONTHS[day.month - 1]
    if found["month"].isdecimal():
        parts["month"] = str(day.month).zfill(width)
    elif found["month"].title() not in _MONTHS:
        parts["month"] = parts["month"][:3]
    if found.groupdict().get("suffix"):
        endings = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}
        parts["suffix"] = endings.get(day.day, "th")
    text = found.string[: found.end()]
    for name in sorted(parts, key=found.start, reverse=True):
        text = text[: found.start(name)] + parts[name] + text[found.end(name) :]
    return text[found.start() :]


def _age(born: date) -> int:
    today = date.today()
    return today.year - born.year - ((today.month, today.day) < (born.month, born.day))
