"""Read, write and watch single rows of any SQLite table."""

import math
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from ...message import Json
from ..base import QueryResult

Values = tuple[Any, ...]
Address = tuple[str, Values]
"""A table's name and a row's rowid, or its primary key if it has no rowid."""
Rows = dict[Address, Values | None]
"""The rows that may differ from the seed, with None if deleted. Forks share it: never mutate it."""

SEQUENCES: Address = ("sqlite_sequence", ())
"""The address of all the AUTOINCREMENT counters together."""
VIRTUAL: Address = ("sqlite_virtual", ())
"""The address that is reported for any write to a virtual table."""
_RECENT_ROWS = 64
_INFINITE = {math.inf, -math.inf}
# What the full-text and R-tree modules add to a virtual table's name, to name its shadow tables.
_SHADOW_SUFFIXES = (
    *("data", "idx", "content", "docsize", "config", "segments", "segdir", "stat"),
    *("node", "rowid", "parent"),
)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class SqlTable:
    """The SQL for the rows of one table. Each method takes the connection to run it on.

    A row is found by its *locator*: its rowid, or its primary key if the table has no rowid.
    """

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        info = connection.execute("SELECT name, pk FROM pragma_table_info(?)", [name]).fetchall()
        self.name = name
        self.columns = [column for column, _ in info]
        key_ranks = {column: rank for column, rank in info if rank}
        self.primary_key = sorted(key_ranks, key=lambda column: key_ranks[column])
        self._key_positions = [self.columns.index(column) for column in self.primary_key]
        unique = 'SELECT 1 FROM pragma_index_list(?) WHERE "unique"'
        self.has_unique_index = bool(connection.execute(unique, [name]).fetchall())

        self._table = f"main.{quote(name)}"
        stored = [quote(column) for column in self.columns]
        if _has_rowid(connection, name):
            self._locator = ["_rowid_"]
            stored.append("_rowid_")  # It decides the order of a SELECT that asks for none.
        else:
            self._locator = [quote(column) for column in self.primary_key]
        columns = ", ".join(stored)
        marks = ", ".join("?" * len(stored))
        where = " AND ".join(f"{column} = ?" for column in self._locator)
        self._select = f"SELECT {columns} FROM {self._table} WHERE {where}"
        self._delete = f"DELETE FROM {self._table} WHERE {where}"
        self._insert = f"REPLACE INTO {quote(name)} ({columns}) VALUES ({marks})"

    def read(self, connection: sqlite3.Connection, locator: Values) -> Values | None:
        row: Values | None = connection.execute(self._select, locator).fetchone()
        return row

    def count(self, connection: sqlite3.Connection) -> int:
        return int(connection.execute(f"SELECT count(*) FROM {self._table}").fetchone()[0])

    def locators(self, connection: sqlite3.Connection) -> set[Values]:
        return set(connection.execute(f"SELECT {', '.join(self._locator)} FROM {self._table}"))

    def write(self, connection: sqlite3.Connection, locator: Values, row: Values | None) -> None:
        """Insert or replace a row, or delete it if `row` is None."""
        if row is None:
            connection.execute(self._delete, locator)
        else:
            connection.execute(self._insert, row)

    def add(self, connection: sqlite3.Connection, record: Json) -> None:
        columns = ", ".join(map(quote, record))
        marks = ", ".join("?" * len(record))
        insert = f"INSERT INTO {quote(self.name)} ({columns}) VALUES ({marks})"
        connection.execute(insert, _sql_values(record))

    def remove(self, connection: sqlite3.Connection, fields: Json) -> None:
        """Delete one row that has these fields, even if several do."""
        where = " AND ".join(f"{quote(column)} IS ?" for column in fields)
        select = f"SELECT {', '.join(self._locator)} FROM {quote(self.name)} WHERE {where}"
        locators = connection.execute(select, _sql_values(fields)).fetchall()
        if locators:
            self.write(connection, locators[0], None)

    def records(self, connection: sqlite3.Connection) -> Iterator[Json]:
        columns = ", ".join(map(quote, self.columns))
        return map(self.record, connection.execute(f"SELECT {columns} FROM {quote(self.name)}"))

    def records_not_in(self, connection: sqlite3.Connection, own: str, other: str) -> list[Json]:
        """The rows that one attached database has, and another does not have at that locator."""
        columns = [quote(column) for column in self.columns]
        same = [f"b.{column} = a.{column}" for column in self._locator]
        same += [f"b.{column} IS a.{column} COLLATE BINARY" for column in columns]
        query = (
            f"SELECT {', '.join(columns)} FROM {own}.{quote(self.name)} a WHERE NOT EXISTS "
            f"(SELECT 1 FROM {other}.{quote(self.name)} b WHERE {_all_of(same)})"
        )
        return [self.record(row) for row in connection.execute(query)]

    def triggers(self) -> Iterator[tuple[str, str]]:
        """For each kind of write, the body of a trigger that reports the rows it touches."""
        name = "'" + self.name.replace("'", "''") + "'"
        old = ", ".join(f"OLD.{column}" for column in self._locator)
        new = ", ".join(f"NEW.{column}" for column in self._locator)
        yield "INSERT", f"SELECT agentgym_touch({name}, {new})"
        yield "UPDATE", f"SELECT agentgym_touch({name}, {old}), agentgym_touch({name}, {new})"
        yield "DELETE", f"SELECT agentgym_touch({name}, {old})"

    def key(self, row: Values, locator: Values) -> Values:
        """A row's primary key, or its locator if it has none. SQLite allows many NULL keys."""
        key = tuple([row[position] for position in self._key_positions])
        if key and None not in key:
            return key
        return (None, *locator)

    def record(self, row: Values) -> Json:
        """A row by column name. Blobs and infinities are wrapped, so that JSON can hold them."""
        record = dict(zip(self.columns, row, strict=False))
        if bytes in map(type, row) or not _INFINITE.isdisjoint(row):
            return {column: _to_json_value(value) for column, value in record.items()}
        return record


def _all_of(conditions: list[str]) -> str:
    """Join them by halves, since SQLite refuses a chain of over 1,000."""
    if len(conditions) == 1:
        return conditions[0]
    half = len(conditions) // 2
    return f"({_all_of(conditions[:half])} AND {_all_of(conditions[half:])})"


def _has_rowid(connection: sqlite3.Connection, table: str) -> bool:
    try:
        connection.execute(f"SELECT _rowid_ FROM {quote(table)} LIMIT 0")
    except sqlite3.OperationalError:
        return False
    return True


def _to_json_value(value: object) -> object:
    if type(value) is bytes:
        return {"blob": value.hex()}
    if value in _INFINITE:
        return {"real": str(value)}
    return value


def _sql_values(record: Json) -> list[object]:
    return [_from_json_value(value) for value in record.values()]


def _from_json_value(value: object) -> object:
    if not isinstance(value, dict):
        return value
    if "blob" in value:
        return bytes.fromhex(value["blob"])
    return float(value["real"])


class SequenceTable(SqlTable):
    """The AUTOINCREMENT counters. They allow no triggers, so the table is handled as one row."""

    def read(self, connection: sqlite3.Connection, locator: Values) -> Values:
        return tuple(connection.execute("SELECT name, seq FROM sqlite_sequence"))

    def write(self, connection: sqlite3.Connection, locator: Values, row: Values | None) -> None:
        connection.execute("DELETE FROM sqlite_sequence")
        connection.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", row or ())

    def triggers(self) -> Iterator[tuple[str, str]]:
        return iter(())


class ShadowTable(SqlTable):
    """A table in which a virtual table stores its data.

    Writes are refused, since the virtual table caches it and would not notice rows being restored.
    """

    def triggers(self) -> Iterator[tuple[str, str]]:
        report = f"SELECT agentgym_touch('{VIRTUAL[0]}')"
        refuse = "SELECT RAISE(ABORT, 'virtual tables are read-only')"
        for event in ("INSERT", "UPDATE", "DELETE"):
            yield event, f"{report}; {refuse}"


def find_tables(connection: sqlite3.Connection) -> dict[str, SqlTable]:
    """The tables that hold a database's state, by name."""
    query = "SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"
    root_pages = dict(connection.execute(query))
    shadows: set[str] = set()
    for name, root_page in root_pages.items():
        if not root_page:  # It is a virtual table.
            shadows.update(f"{name}_{suffix}" for suffix in _SHADOW_SUFFIXES)

    tables: dict[str, SqlTable] = {}
    for name, root_page in root_pages.items():
        if not root_page:
            continue
        if name == SEQUENCES[0]:
            tables[name] = SequenceTable(connection, name)
        elif name in shadows:
            tables[name] = ShadowTable(connection, name)
        elif not name.startswith("sqlite_"):
            tables[name] = SqlTable(connection, name)
    return tables


class SeedRows:
    """Reads the unchanged rows of a seed, from any thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.tables = find_tables(connection)
        self._connection = connection
        self._lock = threading.Lock()
        self._recent: Rows = {}

    def original(self, address: Address) -> Values | None:
        """A row is kept for a while, as it is read to list a change and again to undo it."""
        with self._lock:
            if address not in self._recent:
                if len(self._recent) >= _RECENT_ROWS:
                    self._recent.clear()
                self._recent[address] = self.tables[address[0]].read(self._connection, address[1])
            return self._recent[address]

    def select(self, sql: str, parameters: Sequence[Any], limit: int) -> QueryResult:
        """Run a statement that starts with SELECT, and so cannot change the seed."""
        with self._lock, closing(self._connection.execute(sql, parameters)) as cursor:
            columns = [column[0] for column in cursor.description]
            return QueryResult(columns, cursor.fetchmany(limit))

    def count(self, table: str) -> int:
        with self._lock:
            return self.tables[table].count(self._connection)

    def locators(self, table: str) -> set[Values]:
        with self._lock:
            return self.tables[table].locators(self._connection)

    def copy_to(self, target: sqlite3.Connection) -> None:
        with self._lock:
            self._connection.backup(target)
