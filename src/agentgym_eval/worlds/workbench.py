"""A working copy of a seed, which episodes take turns to use.

It keeps showing the last episode's rows until another needs it, and then rewrites only the rows in which
the two differ. Tools get an ordinary connection, on which they may commit and roll back as they like.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..core.trial import Change
from .scripts import confine
from .tables import SEQUENCES, Address, Rows, Table, Values, quote


class Connection(sqlite3.Connection):
    """An in-memory database, which has nothing to save and so may close when it is dropped."""

    def __init__(self) -> None:
        super().__init__(":memory:", check_same_thread=False, cached_statements=512)

    def __del__(self) -> None:
        self.close()


class Workbench:
    def __init__(
        self,
        connection: Connection,
        tables: dict[str, Table],
        original: Callable[[Address], Values | None],
        foreign_keys: bool,
    ) -> None:
        from sqlite_utils import Database

        self.db = Database(connection, execute_plugins=False)
        self.shown: Rows = {}
        self._connection, self._tables, self._original = connection, tables, original
        self._touched: dict[Address, None] = {}
        touched = self._touched

        def touch(table: str, *locator: Any) -> None:
            touched[table, locator] = None

        confine(connection)  # what went to another file would outlast the episode
        connection.create_function("agentgym_touch", -1, touch)
        # BEFORE, because a trigger of the seed's own could stop ours; only an insert's rowid comes later.
        for table in tables.values():
            for event, body in table.triggers():
                name = quote(f"agentgym {event} {table.name}")
                when = "AFTER" if event == "INSERT" else "BEFORE"
                connection.execute(
                    f"CREATE TEMP TRIGGER {name} {when} {event} ON main.{quote(table.name)} BEGIN {body}; END"
                )
        connection.execute(f"PRAGMA foreign_keys = {foreign_keys:d}")
        self._triggers = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"))
        self._schema = self._schema_versions()

    def show(self, rows: Rows) -> None:
        """Make the database equal the seed with `rows` applied."""
        if rows is self.shown:
            return
        writes = {address: self._original(address) for address in self.shown if address not in rows}
        writes |= {address: row for address, row in rows.items() if self.shown.get(address, ()) is not row}
        if writes:
            if SEQUENCES[0] in self._tables:  # last, as putting rows back moves the counters
                writes.pop(SEQUENCES, None)
                writes[SEQUENCES] = rows[SEQUENCES] if SEQUENCES in rows else self._original(SEQUENCES)
            with self._without_side_effects(), self._connection:
                for (table, locator), row in writes.items():
                    self._tables[table].write(self._connection, locator, row)
            self._touched.clear()
        self.shown = rows

    def apply(self, changes: Sequence[Change]) -> Rows:
        """Make changes that were read from a ledger, and return the rows that the database then shows."""
        with self._without_side_effects(), self._connection:
            for change in changes:
                if change.before is not None:
                    self._tables[change.table].remove(self._connection, change.key or change.before)
            for change in changes:
                if change.after is not None:
                    self._tables[change.table].add(self._connection, change.after)
        return self.finish(keep=True)

    def finish(self, keep: bool) -> Rows:
        """End a tool's turn, and return the rows that the database now shows."""
        connection = self._connection
        connection.row_factory = None
        if connection.in_transaction:
            connection.commit() if keep else connection.rollback()
        if self._schema_versions() != self._schema:
            raise RuntimeError("an episode cannot change the schema; create every table in the seed")
        if self._touched:
            if SEQUENCES[0] in self._tables:
                self._touched[SEQUENCES] = None
            written = {(table, at): self._tables[table].read(connection, at) for table, at in self._touched}
            self.shown = self.shown | written
            self._touched.clear()
        return self.shown

    @contextmanager
    def _without_side_effects(self) -> Iterator[None]:
        """The rows already hold what triggers and cascades did, so those must not run again."""
        execute = self._connection.execute
        (enforced,) = execute("PRAGMA foreign_keys").fetchone()
        if enforced:
            execute("PRAGMA foreign_keys = 0")
        for name in self._triggers:
            execute(f"DROP TRIGGER main.{quote(name)}")
        yield
        for sql in self._triggers.values():
            execute(sql)
        if self._triggers:
            self._schema = self._schema_versions()
        if enforced:
            execute("PRAGMA foreign_keys = 1")

    def _schema_versions(self) -> object:
        execute = self._connection.execute
        return execute("PRAGMA schema_version").fetchone(), execute("PRAGMA temp.schema_version").fetchone()
