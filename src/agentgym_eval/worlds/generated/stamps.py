"""Parse timestamps as tools write them, and compare them by their offset from the clock.

A tool that sets a due date two weeks ahead writes `2027-03-15` on 1 March and `2027-03-16` on
2 March. The texts differ, but `offset` gives 14 days for both, and `same_offset` is true.

Three things make this inexact. We know only the period in which a timestamp was written, not the
moment. It may have been cut to the minute or the day. And it may not say its time zone, so both UTC
and the machine's zone are tried. Times are therefore handled as *wall-clock* times: the seconds
since 1970 that the text would mean if it were in UTC.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

Period = tuple[float, float]
"""The first and last moment of something, as Unix times."""

DAY = 86400


class Stamp(NamedTuple):
    """A timestamp that was found in a text."""

    text: str
    form: str
    """The regular expression of its format."""
    walls: tuple[float, ...]
    """The wall-clock times that it may mean. An ambiguous date such as 01/02/2027 has two."""
    zone: float | None
    """Its offset from UTC in seconds, or None if the text does not say."""

    @property
    def is_time_of_day(self) -> bool:
        return self.form == _TIME_OF_DAY

    @property
    def has_date_and_time(self) -> bool:
        if self.is_time_of_day:
            return False
        return ":" in self.text or self.step != DAY

    @property
    def step(self) -> int:
        """The coarsest unit, in seconds, that it may have been cut to: a day, a minute or 1."""
        if self.walls[0] % DAY == 0 and not self.is_time_of_day:
            return DAY
        if self.walls[0] % 60 == 0:
            return 60
        return 1

    def wall_at(self, moment: float, local: bool) -> float:
        """The wall-clock time of a Unix time, in this timestamp's zone.

        If it names no zone, `local` chooses between the machine's zone and UTC.
        """
        if self.zone is not None:
            return moment + self.zone
        if local:
            return moment + time.localtime(moment).tm_gmtoff
        return moment


_ParsedTime = tuple[tuple[float, ...], float | None]
"""The `walls` and the `zone` of a timestamp."""


def _parse_iso(text: str) -> _ParsedTime:
    parsed = datetime.fromisoformat(text.replace("/", "-"))
    wall = parsed.replace(tzinfo=UTC).timestamp()
    zone = parsed.utcoffset()
    if zone is None:
        return (wall,), None
    return (wall,), zone.total_seconds()


def _parse_compact(text: str) -> _ParsedTime:
    digits = re.sub(r"\D", "", text)
    return _parse_iso(f"{digits[:8]}T{digits[8:14] or '00'}")


def _parse_unix(text: str) -> _ParsedTime:
    # Seconds have ten digits. More mean milliseconds, microseconds or nanoseconds.
    extra_digits = len(text.partition(".")[0]) - 10
    return (float(text) / 10**extra_digits,), 0


def _parse_julian(text: str) -> _ParsedTime:
    return (round((float(text) - 2440587.5) * DAY, 3),), 0


def _parse_with_formats(formats: list[str], text: str) -> _ParsedTime:
    words = re.sub(r"[\s,./-]+", " ", re.sub(rf"^{_WEEKDAY}", "", text))
    words = re.sub(r"([A-Z][a-z]{2})[a-z]+", r"\1", words)
    walls = []
    for format in formats:
        with suppress(ValueError):
            walls.append(datetime.strptime(words, format).replace(tzinfo=UTC).timestamp())
    return tuple(walls), None


def _parse_time_of_day(text: str) -> _ParsedTime:
    hours, minutes, *seconds = map(float, text.rstrip(" APM").split(":"))
    if text.endswith("M"):
        hours %= 12
    if text.endswith("PM"):
        hours += 12
    return (hours * 3600 + minutes * 60 + sum(seconds),), None


_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d"
_TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
_PARSERS: dict[str, Callable[[str], _ParsedTime]] = {
    rf"{_DATE}[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?": _parse_iso,
    _DATE: _parse_iso,
    r"20\d\d[01]\d[0-3]\d[T_-]?[0-2]\d[0-5]\d[0-5]\d(?:\d{3}){0,2}Z?": _parse_compact,
    r"20\d\d[01]\d[0-3]\d": _parse_compact,
    r"[1-3]\d{9}(?:\d{3}){0,3}(?:\.\d+)?": _parse_unix,
    r"24[5-8]\d{4}\.\d+": _parse_julian,
    r"\d\d?[./-]\d\d?[./-]\d{4}": partial(_parse_with_formats, ["%d %m %Y", "%m %d %Y"]),
    rf"{_WEEKDAY}{_MONTH} +\d\d? \d\d:\d\d:\d\d \d{{4}}": partial(
        _parse_with_formats, ["%b %d %H:%M:%S %Y"]
    ),
    rf"{_WEEKDAY}{_MONTH} \d\d?,? \d{{4}}": partial(_parse_with_formats, ["%b %d %Y"]),
    rf"{_WEEKDAY}\d\d?[ -]{_MONTH}[ -]\d{{4}}": partial(_parse_with_formats, ["%d %b %Y"]),
    _TIME_OF_DAY: _parse_time_of_day,
}
# This matches any of the formats, but not inside a longer number or a hex token.
ANY_STAMP = rf"(?<![0-9a-f])(?:{'|'.join(_PARSERS)})(?![0-9A-Za-z])"


def read_stamp(text: str) -> Stamp | None:
    """Parse a text that is one whole timestamp. Returns None for any other text."""
    for form, read in _PARSERS.items():
        if re.fullmatch(form, text):
            with suppress(ValueError):
                walls, zone = read(text)
                if walls:
                    return Stamp(text, form, walls, zone)
    return None


def same_offset(
    first: Stamp, first_made: Period, second: Stamp, second_made: Period, slack: int = 0
) -> bool:
    """Whether two timestamps can have the same offset from the periods in which they were made.

    The offsets may differ by `slack` seconds, since some tools round.
    """
    step = min(first.step, second.step)
    for local in (False, True):
        first_from, first_to = (first.wall_at(moment, local) // step for moment in first_made)
        second_from, second_to = (second.wall_at(moment, local) // step for moment in second_made)
        # The clock moved by between `least` and `most` steps, and so must the timestamp have.
        least = second_from - first_to - slack // step
        most = second_to - first_from + slack // step
        for first_wall in first.walls:
            for second_wall in second.walls:
                beyond = second_wall // step - first_wall // step - least
                if first.is_time_of_day:
                    beyond %= DAY // step
                if 0 <= beyond <= most - least:
                    return True
    return False


def offset(stamp: Stamp, made: Period, local: bool) -> int:
    """The seconds from when a timestamp was made to the time that it names.

    Several numbers fit a period, and the roundest is chosen. `local` says which zone is likelier.
    """
    likely = [_roundest_offset(stamp, wall, made, local) for wall in stamp.walls]
    if stamp.step == DAY:
        return min(likely, key=abs)
    # In the wrong zone, whole days look like some hours more.
    in_other_zone = [_roundest_offset(stamp, wall, made, not local) for wall in stamp.walls]
    for seconds in likely + in_other_zone:
        if seconds % DAY == 0:
            return seconds
    return likely[0]


def _roundest_offset(stamp: Stamp, wall: float, made: Period, local: bool) -> int:
    step = stamp.step
    least = int(wall // step - stamp.wall_at(made[1], local) // step) * step
    most = int(wall // step - stamp.wall_at(made[0], local) // step) * step
    if step == 1:
        least -= 1  # it may have been rounded up
    multiples = [most // unit * unit for unit in (DAY, 3600, 60, 5, 1)]
    seconds = next(multiple for multiple in multiples if multiple >= least)
    if stamp.is_time_of_day:
        return seconds % DAY
    return seconds
