"""Describe a changed row: by its table, by what happened to it, and by its columns."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import orjson

from ..message import Json, to_json
from ..trial import Change
from ..worlds.diff import rounded, show, with_sorted_keys
from ..worlds.generated.stamps import Period
from .bookkeeping import is_bookkeeping
from .patterns import check_matchers, matches, whole

VERBS = ("update", "insert", "delete")
SAME = "$same"
MAY_CHANGE = "$may_change"

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[-+:.\dZ]*")


def verb_of(change: Change) -> str:
    if change.before is None:
        return "insert"
    if change.after is None:
        return "delete"
    return "update"


def row_of(change: Change) -> Json:
    """The row as it ended, or as it was if it has been deleted."""
    return change.after or change.before or {}


def compared(value: Any) -> Any:
    """A column's value without what is no difference: a float's last digits, or JSON's layout."""
    return rounded(with_sorted_keys(value))


def changed_columns(change: Change, ignore: Collection[str]) -> list[str]:
    """List the columns that differ and are not ignored."""
    before, after = change.before or {}, change.after or {}
    return [
        column
        for column in before | after
        if before.get(column) != after.get(column)
        and compared(before.get(column)) != compared(after.get(column))
        and f"{change.table}.{column}" not in ignore
    ]


def counted_changes(changes: Iterable[Change], ignore: Collection[str]) -> list[Change]:
    """Leave out the rows of ignored tables, and the updates of ignored columns alone."""
    return [
        change
        for change in changes
        if change.table not in ignore
        and (verb_of(change) != "update" or changed_columns(change, ignore))
    ]


@dataclass(frozen=True)
class RowPattern:
    """One entry under `changes`."""

    verb: str
    table: str
    columns: Json
    """The value or the conditions of each listed column, without `$same`."""
    ties: dict[str, str]
    """The name that `$same` gives to the value of a column."""
    may_change: list[str]
    """The unlisted columns that an update may change."""

    @classmethod
    def read(cls, entry: Json) -> "RowPattern":
        """Raises `ValueError` if the entry is malformed."""
        fields = dict(entry)
        verbs = [verb for verb in VERBS if verb in fields]
        if len(verbs) != 1 or not isinstance(fields[verbs[0]], str):
            raise ValueError(
                f"{show(entry)} must name its table after exactly one of update, insert and "
                "delete; write a column of such a name as TABLE.COLUMN"
            )
        verb = verbs[0]
        table = fields.pop(verb)
        may_change = fields.pop(MAY_CHANGE, [])
        if MAY_CHANGE in entry and not (verb == "update" and _is_names(may_change)):
            raise ValueError(f"{MAY_CHANGE} takes a list of columns, and only in an update")
        columns, ties = {}, {}
        for name, wanted in fields.items():
            if name.startswith("$"):
                raise ValueError(f"{name} is no column; only {MAY_CHANGE} may stand beside them")
            column = name.removeprefix(f"{table}.")
            if isinstance(wanted, dict) and SAME in wanted:
                wanted = dict(wanted)
                ties[column] = str(wanted.pop(SAME))
            columns[column] = wanted
        check_matchers(columns)
        return cls(verb, table, columns, ties, may_change)

    @cached_property
    def _wanted(self) -> Json:
        """The pattern of each column that has more than `$same`."""
        return {
            column: whole(_plain(wanted))
            for column, wanted in self.columns.items()
            if wanted != {} or column not in self.ties
        }

    def _holds(self, column: str, value: Any) -> bool:
        return matches(self._wanted.get(column, {}), *_spellings(value))

    def fits(self, change: Change, ignore: Collection[str], times: Sequence[Period]) -> bool:
        if (self.table, self.verb) != (change.table, verb_of(change)):
            return False
        return not self.differences(change, ignore, times)

    def differences(
        self, change: Change, ignore: Collection[str], times: Sequence[Period]
    ) -> list[str]:
        """Say in which columns a row of this table is not as described.

        `times` are when the trial ran. Bookkeeping that holds such a time is free.
        """
        row = row_of(change)
        found = []
        for column, wanted in self.columns.items():
            value = row.get(column)
            if column not in row and column not in (change.before or {}):
                found.append(f"it has no column {column}")
            elif column in self.ties and value is None:
                found.append(f"{column} is null")
            elif not self._holds(column, value):
                found.append(f"{column} is {show(value)}, not {show(wanted)}")
        changed = changed_columns(change, ignore) if verb_of(change) == "update" else []
        listed = {column: row.get(column) for column in changed if column in self.columns}
        for column in changed:
            is_named = column in listed or column in self.may_change
            if not (is_named or is_bookkeeping(column, change, listed, times)):
                found.append(
                    f"{column} also changed, to {show(row.get(column))} "
                    f"(to allow that, add {MAY_CHANGE}: [{column}] to the entry)"
                )
        return found

    def may_come_to_fit(self, change: Change) -> bool:
        """Whether later writes could turn this change into the one that is described."""
        verb = verb_of(change)
        if self.table != change.table:
            return False
        if verb != self.verb and (verb, self.verb) not in _ON_THE_WAY:
            return False
        return all(self._holds(column, key) for column, key in change.key.items())

    def __str__(self) -> str:
        columns = dict(self.columns)
        for column, name in self.ties.items():
            columns[column] = {SAME: name} | columns[column]
        return f"{self.verb} {self.table} {show(columns)}"


class RowIndex:
    """Finds the few rows that may fit an entry, so that not every row is tried for each."""

    def __init__(self, rows: Sequence[Change]) -> None:
        self._rows = rows
        self._by_column: dict[str, dict[object, set[int]]] = {}

    def candidates(self, pattern: RowPattern) -> list[int]:
        """The positions of the rows that have the rarest of the entry's plain values."""
        holding: list[Collection[int]] = [range(len(self._rows))]
        for column, wanted in pattern.columns.items():
            if not isinstance(wanted, dict | list):
                holding.append(self._positions(column).get(_plain(wanted), ()))
        rarest = min(holding, key=len)
        return sorted(rarest)

    def _positions(self, column: str) -> dict[object, set[int]]:
        if column not in self._by_column:
            positions: dict[object, set[int]] = {}
            for at, row in enumerate(self._rows):
                for spelling in _spellings(row_of(row).get(column)):
                    if isinstance(spelling, Hashable):
                        positions.setdefault(spelling, set()).add(at)
            self._by_column[column] = positions
        return self._by_column[column]


# A row may be updated before it is deleted, or be deleted and then inserted again.
_ON_THE_WAY = [("update", "delete"), ("delete", "update")]


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def tied_value(value: object) -> str:
    """The form in which `$same` compares, since one table may hold as text another's number."""
    return value if isinstance(value, str) else to_json(rounded(value))


def _spellings(value: Any) -> list[Any]:
    """A value in each form in which it may be written.

    A database gives an exact decimal as text, and SQLite keeps JSON as text.
    """
    spellings = [value, _plain(value)]
    if type(value) is int:
        spellings.append(str(value))
    elif isinstance(value, str) and _NUMBER.fullmatch(value):
        whole, _, fraction = value.partition(".")
        spellings.append(rounded(float(value)) if fraction.strip("0") else int(whole))
    elif isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(value)
            spellings += [parsed, _plain(parsed)]
    return spellings


def _plain(value: Any) -> Any:
    """Round the numbers, and write times and JSON in one way."""
    if isinstance(value, dict):
        return {key: item if key == "$regex" else _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return compared(time_in_utc(value))


def time_in_utc(value: Any) -> Any:
    """Write a date and time in one way, and leave all else. A time with no zone is in UTC."""
    if isinstance(value, str) and _TIME.fullmatch(value):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(value)
            return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat()
    return value
