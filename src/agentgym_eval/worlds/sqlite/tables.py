"""Read, write and watch single rows of any SQLite table."""

import math
import sqlite3
from collections.abc import Iterator
from typing import Any

from ...message import Json

Values = tuple[Any, ...]
Address = tuple[str, Values]
"""A table's name and a row's rowid, or its primary key if it has no rowid."""
Rows = dict[Address, Values | None]
"""The rows that may differ from the seed, with None for a deleted one. Never changed once shared."""

SEQUENCES: Address = ("sqlite_sequence", ())
VIRTUAL: Address = ("sqlite_virtual", ())
"""Stands for any write to a virtual table."""
_INFINITE = {math.inf, -math.inf}
# What the full-text and R-tree modules add to a virtual table's name.
_STORAGE = [
    "data",
    "idx",
    "content",
    "docsize",
    "config",
    "segments",
    "segdir",
    "stat",
    "node",
    "rowid",
    "parent",
]


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Table:
    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        info = connection.execute("SELECT name, pk FROM pragma_table_info(?)", [name]).fetchall()
        self.name = name
        self.columns = [column for column, _ in info]
        self.primary_key = [column for column, rank in sorted(info, key=lambda c: c[1]) if rank]
        self._key_positions = [self.columns.index(column) for column in self.primary_key]
        unique = 'SELECT 1 FROM pragma_index_list(?) WHERE "unique"'
        self.has_unique_index = bool(connection.execute(unique, [name]).fetchall())
        stored = [quote(column) for column in self.columns]
        try:
            connection.execute(f"SELECT _rowid_ FROM {quote(name)} LIMIT 0")
            # The rowid is kept too: it decides the order of a SELECT that asks for none.
            self._locator, stored = ["_rowid_"], [*stored, "_rowid_"]
        except sqlite3.OperationalError:
            self._locator = [quote(column) for column in self.primary_key]
        one_row = f"FROM main.{quote(name)} WHERE {' AND '.join(f'{column} = ?' for column in self._locator)}"
        self._select = f"SELECT {', '.join(stored)} {one_row}"
        self._delete = f"DELETE {one_row}"
        self._insert = f"REPLACE INTO {quote(name)} ({', '.join(stored)}) VALUES ({', '.join('?' * len(stored))})"

    def read(self, connection: sqlite3.Connection, locator: Values) -> Values | None:
        row: Values | None = connection.execute(self._select, locator).fetchone()
        return row

    def count(self, connection: sqlite3.Connection) -> int:
        return int(
            connection.execute(f"SELECT count(*) FROM main.{quote(self.name)}").fetchone()[0]
        )

    def locators(self, connection: sqlite3.Connection) -> set[Values]:
        return set(
            connection.execute(f"SELECT {', '.join(self._locator)} FROM main.{quote(self.name)}")
        )

    def write(self, connection: sqlite3.Connection, locator: Values, row: Values | None) -> None:
        connection.execute(*((self._delete, locator) if row is None else (self._insert, row)))

    def add(self, connection: sqlite3.Connection, record: Json) -> None:
        columns, marks = ", ".join(map(quote, record)), ", ".join("?" * len(record))
        connection.execute(
            f"INSERT INTO {quote(self.name)} ({columns}) VALUES ({marks})", _stored(record)
        )

    def remove(self, connection: sqlite3.Connection, fields: Json) -> None:
        """Delete one row that has these fields, of several that may be equal."""
        where = " AND ".join(f"{quote(column)} IS ?" for column in fields)
        found = connection.execute(
            f"SELECT {', '.join(self._locator)} FROM {quote(self.name)} WHERE {where}",
            _stored(fields),
        )
        for locator in found.fetchall()[:1]:
            self.write(connection, locator, None)

    def records(self, connection: sqlite3.Connection) -> Iterator[Json]:
        return map(
            self.record,
            connection.execute(
                f"SELECT {', '.join(map(quote, self.columns))} FROM {quote(self.name)}"
            ),
        )

    def triggers(self) -> Iterator[tuple[str, str]]:
        """For each kind of write, the SQL that reports the rows it touches."""
        name = "'" + self.name.replace("'", "''") + "'"
        for event, sides in {
            "INSERT": ["NEW"],
            "UPDATE": ["OLD", "NEW"],
            "DELETE": ["OLD"],
        }.items():
            locators = [", ".join(f"{side}.{column}" for column in self._locator) for side in sides]
            yield (
                event,
                "SELECT " + ", ".join(f"agentgym_touch({name}, {locator})" for locator in locators),
            )

    def key(self, row: Values, locator: Values) -> Values:
        """What tells a row from the others. SQLite lets several rows have a NULL primary key."""
        key = tuple([row[position] for position in self._key_positions])
        return key if key and None not in key else (None, *locator)

    def record(self, row: Values) -> Json:
        """A row by column name, in values that JSON can hold."""
        record = dict(zip(self.columns, row, strict=False))
        if bytes in map(type, row):
            record |= {
                column: {"blob": value.hex()}
                for column, value in record.items()
                if type(value) is bytes
            }
        if not _INFINITE.isdisjoint(row):
            record |= {
                column: {"real": str(value)}
                for column, value in zip(record, row, strict=False)
                if value in _INFINITE
            }
        return record


def _stored(record: Json) -> list[Any]:
    return [_unwrapped(value) if isinstance(value, dict) else value for value in record.values()]


def _unwrapped(value: Json) -> bytes | float:
    return bytes.fromhex(value["blob"]) if "blob" in value else float(value["real"])


class Sequences(Table):
    """The AUTOINCREMENT counters. They take no triggers, so the whole table is handled as one row."""

    def read(self, connection: sqlite3.Connection, locator: Values) -> Values:
        return tuple(connection.execute("SELECT name, seq FROM sqlite_sequence"))

    def write(self, connection: sqlite3.Connection, locator: Values, row: Values | None) -> None:
        connection.execute("DELETE FROM sqlite_sequence")
        connection.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", row or ())

    def triggers(self) -> Iterator[tuple[str, str]]:
        return iter(())


class Shadow(Table):
    """Storage behind a virtual table, which caches it and would not notice rows being put back."""

    def triggers(self) -> Iterator[tuple[str, str]]:
        for event, _ in super().triggers():
            yield (
                event,
                f"SELECT agentgym_touch('{VIRTUAL[0]}'); SELECT RAISE(ABORT, 'virtual tables are read-only')",
            )


def find_tables(connection: sqlite3.Connection) -> dict[str, Table]:
    listed = connection.execute(
        "SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"
    ).fetchall()
    virtual = [name for name, page in listed if not page]
    kinds: dict[str, type[Table]] = {
        f"{name}_{suffix}": Shadow for name in virtual for suffix in _STORAGE
    }
    kinds[SEQUENCES[0]] = Sequences
    return {
        name: kinds.get(name, Table)(connection, name)
        for name, page in listed
        if page and (name in kinds or not name.startswith("sqlite_"))
    }
