"""The bank's tables. Episodes share the starting rows, and each holds only those that it wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from agentgym_eval import Change, ToolError

Json = dict[str, Any]
Table = dict[str, Json]
Tables = dict[str, Table]

UNLOCKED = "unlocked_tools"
"""A table of our own, which is not compared."""


class Bank:
    """A world of free-form rows by key. No row or table is changed in place, so forks share them.

    Args:
        graded_reads: The hidden reads that the task's reference makes. Only these are logged.
    """

    def __init__(self, start: Tables, graded_reads: frozenset[str], library: Any) -> None:
        self._start = start
        self._written: Tables = {}
        self.graded_reads = graded_reads
        self.library = library

    def table(self, name: str) -> Table:
        if name in self._written:
            return self._start.get(name, {}) | self._written[name]
        return self._start.get(name, {})

    def find(self, table: str, key: str) -> Json | None:
        if key in self._written.get(table, ()):
            return self._written[table][key]
        return self._start.get(table, {}).get(key)

    def row(self, table: str, key: str) -> Json:
        found = self.find(table, key)
        if found is None:
            raise ToolError(f"{table} has no record {key!r}")
        return found

    def where(self, table: str, field: str, value: str) -> Table:
        return {key: row for key, row in self.table(table).items() if row.get(field) == value}

    def put(self, table: str, key: str, row: Json) -> None:
        self._written = self._written | {table: self._written.get(table, {}) | {key: row}}

    def add(self, table: str, key: str, row: Json) -> None:
        if not self.add_once(table, key, row):
            raise ToolError(f"{table} already has this record")

    def add_once(self, table: str, key: str, row: Json) -> bool:
        """Add a row unless its key is taken, and return whether it was added."""
        is_new = self.find(table, key) is None
        if is_new:
            self.put(table, key, row)
        return is_new

    def update(self, table: str, key: str, /, **fields: Any) -> None:
        self.put(table, key, self.row(table, key) | fields)

    @contextmanager
    def open(self, writes: bool = True) -> Iterator["Bank"]:
        before = self._written
        try:
            yield self
        except BaseException:
            self._written = before
            raise

    def fork(self) -> "Bank":
        return copy(self)

    def changes(self, start: "Bank") -> tuple[Change, ...]:
        found = []
        for table, rows in sorted(self._written.items()):
            for key in sorted(rows):
                before = start.find(table, key)
                if before != rows[key]:
                    found.append(Change(table, {"key": key}, before, rows[key]))
        return tuple(found)

    def restore(self, changes: tuple[Change, ...]) -> "Bank":
        bank = self.fork()
        for change in changes:
            assert change.after is not None, "no tool deletes"
            bank.put(change.table, change.key["key"], change.after)
        return bank

    def records(self) -> Iterator[Json]:
        for name in self._start | self._written:
            yield from self.table(name).values()

    def close(self) -> None:
        pass


def merged(old: Json, new: Json) -> Json:
    """Merge objects at every depth, with new keys last. What is not touched is shared."""
    result = dict(old)
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            value = merged(old[key], value)
        result[key] = value
    return result
