"""Tell a timestamp that only records a write from one that is a change in its own right."""

import re
from collections.abc import Sequence

from ..message import Json
from ..trial import Change
from ..worlds.generated.stamps import Period, read_stamp

_SLACK = 120
"""Seconds by which a time may miss the trial, as it may be cut short or come from another clock."""
_FILLERS = {"at", "on", "date", "time", "datetime", "timestamp", "ts", "utc", "ms", "last", "is"}
_ANY_WRITE = {"updat", "modifi", "modific", "chang", "edit", "mtim"}


def is_bookkeeping(column: str, change: Change, listed: Json, times: Sequence[Period]) -> bool:
    """Whether an update only noted in this column when it was made.

    Args:
        listed: The new value of each column that changed and that the entry lists.
        times: When the trial ran.
    """
    if not _is_the_present((change.after or {}).get(column), times):
        return False
    stems = _stems(column)
    if stems & _ANY_WRITE:  # as in updated_at, or in status_changed_at
        subject = stems - _ANY_WRITE
        return not subject or any(subject <= _stems(name) for name in listed)
    had_a_time = (change.before or {}).get(column) is not None
    if not stems or (had_a_time and not any(word.endswith("ed") for word in _words(column))):
        return False  # which may have been a plan, such as start_time
    # As cancelled_at goes with the status "cancelled", or with a true is_cancelled.
    events = [name if value == 1 else value for name, value in listed.items()]
    return any(isinstance(event, str) and stems == _stems(event) for event in events)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", name)]


def _stems(name: str) -> set[str]:
    """The telling words of a name, such that cancelled, canceled and cancellation are one."""
    words = set(_words(name)) - _FILLERS
    return {re.sub(r"(.)\1$", r"\1", re.sub(r"(ed|ation|ion|e)$", "", word)) for word in words}


def _is_the_present(value: object, times: Sequence[Period]) -> bool:
    # PostgreSQL leaves the minutes out of a zone.
    stamp = read_stamp(re.sub(r"(:[\d.]+[+-]\d\d)$", r"\1:00", str(value)))
    if stamp is None or not stamp.has_date_and_time:
        return False
    return any(
        stamp.wall_at(began - _SLACK, local)
        <= stamp.walls[0]
        <= stamp.wall_at(ended + _SLACK, local)
        for began, ended in times
        for local in (False, True)
    )
