"""A working copy of a seed, which episodes take turns to use.

It keeps showing the last episode's rows until another needs it, and then rewrites only the rows in which
the two differ. Tools get an ordinary connection, on which they may commit and roll back as they like.
"""

import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..._util.clock import Clock
from ...trial import Change
from .connection import (
    OUR_OFF,
    OUR_ON,
    Connection,
    LentConnection,
    Pragmas,
    confine,
    replace_date_functions,
)
from .tables import SEQUENCES, VIRTUAL, Address, Rows, quote

if TYPE_CHECKING:
    from .seed import Seed

__all__ = ["Connection", "Workbench"]

_SCHEMA_CHANGE = "an episode cannot change the schema; create every table in the seed"


class Workbench:
    """With `own_clock`, SQL takes the time from the clock of each call. That slows the date functions."""

    def __init__(self, connection: LentConnection, seed: "Seed", own_clock: bool) -> None:
        from sqlite_utils import Database

        self.db = Database(connection, execute_plugins=False, recursive_triggers=False)
        self.own_clock = own_clock
        self.shown: Rows = {}
        self.pragmas: Pragmas = {}
        """Those that the last call left different from the seed's."""
        self.in_use = False
        self._connection, self._tables = connection, seed.tables
        self._seed: Seed = weakref.proxy(seed)  # so that a seed is freed as soon as it is dropped
        self._touched: dict[Address, None] = {}
        self._clocks: list[Clock] = []
        touched, clocks = (
            self._touched,
            self._clocks,
        )  # SQLite's callbacks must not keep the workbench alive

        def touch(table: str, *locator: Any) -> None:
            touched[table, locator] = None

        def now() -> datetime:
            return clocks[0].read()

        confine(connection)  # what went to another file would outlast the episode
        if own_clock:
            replace_date_functions(connection, Connection(), now)
        connection.create_function("agentgym_touch", -1, touch)
        connection.execute(
            "PRAGMA temp_store = MEMORY"
        )  # a tool that asks for this later would drop our triggers
        connection.execute("CREATE TEMP TABLE agentgym_scratch (unused)")
        # BEFORE, because a trigger of the seed's own could stop ours; only an insert's rowid comes later.
        for table in self._tables.values():
            for event, body in table.triggers():
                name = quote(f"agentgym {event} {table.name}")
                when = "AFTER" if event == "INSERT" else "BEFORE"
                connection.execute(
                    f"CREATE TEMP TRIGGER {name} {when} {event} ON main.{quote(table.name)} BEGIN {body}; END"
                )
        connection.set_pragmas(seed.pragmas)
        self._plain_pragmas, self._plain_db = connection.pragmas(), dict(vars(self.db))
        self._triggers = dict(
            connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
        )
        self._schema, self._temporary = self._schema_version(), self._temporary_objects()
        self._counters = seed.original(SEQUENCES) if SEQUENCES[0] in self._tables else None
        connection.spoiled = False
        connection.watch()

    @property
    def reusable(self) -> bool:
        return not self._connection.spoiled and vars(self.db) == self._plain_db

    def begin(self, rows: Rows, pragmas: Pragmas, clock: Clock | None) -> None:
        """Start a tool's turn."""
        self._clocks[:] = [clock] if clock else []
        self.show(rows)
        self.pragmas = pragmas
        if pragmas:
            self._connection.set_pragmas(pragmas)
        self._connection.begin_call()
        self.in_use = True

    def interrupt(self) -> None:
        """From any thread, stop the SQL of the tool whose turn it is. The workbench is of no use afterwards."""

        def insist() -> None:
            while self.in_use:
                self._connection.stop()
                time.sleep(0.05)

        self._connection.stop()
        if self.in_use:  # SQLite forgets an interrupt that falls between two statements
            threading.Thread(target=insist, daemon=True).start()

    def show(self, rows: Rows) -> None:
        """Make the database equal the seed with `rows` applied."""
        if rows is self.shown:
            return
        writes = {
            address: self._seed.original(address) for address in self.shown if address not in rows
        }
        writes |= {
            address: row for address, row in rows.items() if self.shown.get(address, ()) is not row
        }
        if writes:
            if SEQUENCES[0] in self._tables:  # last, as putting rows back moves the counters
                writes.pop(SEQUENCES, None)
                writes[SEQUENCES] = rows.get(SEQUENCES, self._counters)
            with self._without_side_effects(), self._connection:
                for (table, locator), row in writes.items():
                    self._tables[table].write(self._connection, locator, row)
                # So that last_insert_rowid() tells nothing of another episode.
                self._connection.execute("REPLACE INTO agentgym_scratch (rowid) VALUES (0)")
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
        connection.end_call()
        try:
            if connection.in_transaction:
                connection.commit() if keep else connection.rollback()
        finally:
            if VIRTUAL in self._touched:  # SQLite says only "constraint failed"
                raise RuntimeError(
                    "an episode cannot write to a virtual table, such as a full-text one"
                )
        if connection.seen and connection.seen != {"schema"}:
            plain = self._plain_pragmas
            self.pragmas = {
                name: value for name, value in connection.pragmas().items() if value != plain[name]
            }
        if self.pragmas:
            connection.set_pragmas({name: self._plain_pragmas[name] for name in self.pragmas})
        self._check_schema()
        while connection.blobs:
            name, rowid = connection.blobs.pop()
            self._touched |= {
                (table, (rowid,)): None for table in self._tables if table.lower() == name.lower()
            }
        if self._counters is not None and (self._touched or self._moved_counters()):
            self._touched[SEQUENCES] = None
        if self._touched:
            written = {
                (table, at): self._tables[table].read(connection, at) for table, at in self._touched
            }
            self.shown = self.shown | written
            if connection.seen or not self._plain_pragmas["recursive_triggers"]:
                for table in {table for table, _ in written}:
                    self.shown |= self._displaced(table)
            self._touched.clear()
        return self.shown

    def _moved_counters(self) -> bool:
        return self._tables[SEQUENCES[0]].read(self._connection, ()) != self.shown.get(
            SEQUENCES, self._counters
        )

    def _displaced(self, name: str) -> Rows:
        """The rows that a REPLACE deleted to keep a column unique. Only recursive triggers report those."""
        table = self._tables[name]
        if not table.has_unique_index:
            return {}
        known = {at: row for (other, at), row in self.shown.items() if other == name}
        gained = sum(
            (row is not None) - (self._seed.original((name, at)) is not None)
            for at, row in known.items()
        )
        if table.count(self._connection) == self._seed.count(name) + gained:
            return {}
        gone = (self._seed.locators(name) | known.keys()) - table.locators(self._connection)
        return {(name, at): table.read(self._connection, at) for at in gone}

    def _check_schema(self) -> None:
        if self._schema_version() != self._schema:
            raise RuntimeError(_SCHEMA_CHANGE)
        if self._connection.seen or self._connection.spoiled:
            temporary = self._temporary_objects()
            if not temporary >= self._temporary:
                raise RuntimeError(f"{_SCHEMA_CHANGE}, and leave temp_store as it is")
            if temporary != self._temporary:
                self._connection.spoiled = True

    @contextmanager
    def _without_side_effects(self) -> Iterator[None]:
        """The rows already hold what triggers and cascades did, so those must not run again."""
        execute = self._connection.execute
        enforced = self._plain_pragmas["foreign_keys"]
        if enforced:
            execute(f"PRAGMA foreign_keys = {OUR_OFF}")
        for name in self._triggers:
            execute(f"DROP TRIGGER main.{quote(name)}")
        yield
        for sql in self._triggers.values():
            execute(sql)
        if self._triggers:
            self._schema = self._schema_version()
        if enforced:
            execute(f"PRAGMA foreign_keys = {OUR_ON}")

    def _schema_version(self) -> object:
        return self._connection.execute("PRAGMA schema_version").fetchone()

    def _temporary_objects(self) -> set[object]:
        return set(self._connection.execute("SELECT sql FROM sqlite_temp_master"))
