"""Dates and times as tools write them, and whether two of them lie equally far from when they were written."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

Span = tuple[float, float]
"""The first and last moment of something, as Unix times."""

DAY = 86400


class Stamp(NamedTuple):
    text: str
    form: str
    """The regular expression of its format."""
    walls: tuple[float, ...]
    """What a clock on the wall shows, in seconds since 1970. There are two readings of 01/02/2027."""
    zone: float | None
    """Seconds ahead of UTC, if it says."""

    @property
    def is_time_of_day(self) -> bool:
        return self.form == _TIME_OF_DAY

    @property
    def step(self) -> int:
        """The coarsest unit that it may have been cut to."""
        if self.walls[0] % DAY == 0 and not self.is_time_of_day:
            return DAY
        return 60 if self.walls[0] % 60 == 0 else 1

    def wall_at(self, moment: float, local: bool) -> float:
        """What the clock that wrote this showed at a moment, taking it for local or for UTC if it does not say."""
        if self.zone is not None:
            return moment + self.zone
        return moment + time.localtime(moment).tm_gmtoff if local else moment


_Reading = tuple[tuple[float, ...], float | None]


def _iso(text: str) -> _Reading:
    read = datetime.fromisoformat(text.replace("/", "-"))
    zone = read.utcoffset()
    return (read.replace(tzinfo=UTC).timestamp(),), None if zone is None else zone.total_seconds()


def _compact(text: str) -> _Reading:
    digits = re.sub(r"\D", "", text)
    return _iso(f"{digits[:8]}T{digits[8:14] or '00'}")


def _unix(text: str) -> _Reading:
    return (float(text) / 10 ** (len(text.partition(".")[0]) - 10),), 0


def _julian(text: str) -> _Reading:
    return (round((float(text) - 2440587.5) * DAY, 3),), 0


def _written(formats: list[str], text: str) -> _Reading:
    words = re.sub(r"[\s,./-]+", " ", re.sub(rf"^{_WEEKDAY}", "", text))
    words = re.sub(r"([A-Z][a-z]{2})[a-z]+", r"\1", words)
    walls = []
    for format in formats:
        with suppress(ValueError):
            walls.append(datetime.strptime(words, format).replace(tzinfo=UTC).timestamp())
    return tuple(walls), None


def _time_of_day(text: str) -> _Reading:
    hours, minutes, *seconds = map(float, text.rstrip(" APM").split(":"))
    if text.endswith("M"):
        hours = hours % 12 + 12 * text.endswith("PM")
    return (hours * 3600 + minutes * 60 + sum(seconds),), None


_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d"
_TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
_FORMS: dict[str, Callable[[str], _Reading]] = {
    rf"{_DATE}[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?": _iso,
    _DATE: _iso,
    r"20\d\d[01]\d[0-3]\d[T_-]?[0-2]\d[0-5]\d[0-5]\d(?:\d{3}){0,2}Z?": _compact,
    r"20\d\d[01]\d[0-3]\d": _compact,
    r"[1-3]\d{9}(?:\d{3}){0,3}(?:\.\d+)?": _unix,
    r"24[5-8]\d{4}\.\d+": _julian,
    r"\d\d?[./-]\d\d?[./-]\d{4}": partial(_written, ["%d %m %Y", "%m %d %Y"]),
    rf"{_WEEKDAY}{_MONTH} +\d\d? \d\d:\d\d:\d\d \d{{4}}": partial(_written, ["%b %d %H:%M:%S %Y"]),
    rf"{_WEEKDAY}{_MONTH} \d\d?,? \d{{4}}": partial(_written, ["%b %d %Y"]),
    rf"{_WEEKDAY}\d\d?[ -]{_MONTH}[ -]\d{{4}}": partial(_written, ["%d %b %Y"]),
    _TIME_OF_DAY: _time_of_day,
}
# Not as part of a longer number or a hex token.
ANY_STAMP = rf"(?<![0-9a-f])(?:{'|'.join(_FORMS)})(?![0-9A-Za-z])"


def read_stamp(text: str) -> Stamp | None:
    for form, read in _FORMS.items():
        if re.fullmatch(form, text):
            with suppress(ValueError):
                walls, zone = read(text)
                if walls:
                    return Stamp(text, form, walls, zone)
    return None


def same_offset(
    first: Stamp, first_made: Span, second: Stamp, second_made: Span, slack: int = 0
) -> bool:
    """Whether the two can be the same distance from the clock, as today + 14 is on any two days.

    They may be `slack` seconds further apart, since some tools round.
    """
    step = min(first.step, second.step)
    for local in (False, True):
        first_from, first_to = (first.wall_at(moment, local) // step for moment in first_made)
        second_from, second_to = (second.wall_at(moment, local) // step for moment in second_made)
        least, most = second_from - first_to - slack // step, second_to - first_from + slack // step
        for first_wall in first.walls:
            for second_wall in second.walls:
                beyond = second_wall // step - first_wall // step - least
                if first.is_time_of_day:
                    beyond %= DAY // step
                if 0 <= beyond <= most - least:
                    return True
    return False


def offset(stamp: Stamp, made: Span, local: bool) -> int:
    """How many seconds after its making a stamp lies: the roundest number that fits."""
    found = [
        _roundest(stamp, wall, made, each) for each in (local, not local) for wall in stamp.walls
    ]
    if stamp.step == DAY:
        return min(found[: len(stamp.walls)], key=abs)
    # In the wrong zone, whole days look like some hours more.
    return next((seconds for seconds in found if seconds % DAY == 0), found[0])


def _roundest(stamp: Stamp, wall: float, made: Span, local: bool) -> int:
    step = stamp.step
    least = int(wall // step - stamp.wall_at(made[1], local) // step) * step
    most = int(wall // step - stamp.wall_at(made[0], local) // step) * step
    if step == 1:
        least -= 1  # it may have been rounded up
    seconds = next(
        most // unit * unit for unit in (DAY, 3600, 60, 5, 1) if most // unit * unit >= least
    )
    return seconds % DAY if stamp.is_time_of_day else seconds
