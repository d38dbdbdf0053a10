"""A working copy of a seed, which episodes take turns to use.

An episode's state is only the rows in which it differs from the seed. For a tool call, `begin`
writes those rows into the copy. Temporary triggers record which rows the tool touches, and `finish`
reads them back. The copy keeps an episode's rows until another episode needs it, and then rewrites
only the rows in which the two differ.

Tools get an ordinary connection, on which they may commit and roll back as they like.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from ..._util.clock import StoppedClock
from ...trial import Change
from .connection import (
    OUR_OFF,
    OUR_ON,
    MemoryConnection,
    Pragmas,
    ToolConnection,
    confine,
    replace_date_functions,
)
from .tables import SEQUENCES, VIRTUAL, Address, Rows, SeedRows, quote

_SCHEMA_CHANGE = "an episode cannot change the schema; create every table in the seed"


class Workbench:
    """A copy of a seed that serves one tool call at a time.

    With `own_clock`, SQL takes the time from each call's clock, which slows the date functions.
    """

    def __init__(self, seed: SeedRows, pragmas: Pragmas, own_clock: bool) -> None:
        from sqlite_utils import Database

        connection = ToolConnection()
        seed.copy_to(connection)
        self.db = Database(connection, execute_plugins=False, recursive_triggers=False)
        self.own_clock = own_clock
        self.shown: Rows = {}
        """The rows in which the database now differs from the seed."""
        self.pragmas: Pragmas = {}
        """The pragmas that the last call left different from the seed's."""
        self.in_use = False
        self._connection = connection
        self._seed = seed
        self._tables = seed.tables
        self._touched: dict[Address, None] = {}  # An ordered set, which our triggers fill.
        self._clocks: list[StoppedClock] = []  # The clock of the current call, if it has one.

        confine(connection)  # A write to another file would outlast the episode.
        self._create_functions()
        self._create_triggers()
        connection.set_pragmas(pragmas)

        # How things stand before any tool has run, to compare with after each call.
        self._default_pragmas = connection.pragmas()
        self._db_attributes = dict(vars(self.db))
        self._seed_triggers = dict(
            connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
        )
        self._schema = self._schema_version()
        self._temporary = self._temporary_objects()
        self._counters = None
        if SEQUENCES[0] in self._tables:
            self._counters = seed.original(SEQUENCES)
        connection.tainted = False
        connection.watch()

    def _create_functions(self) -> None:
        # The callbacks must not refer to `self`, or SQLite would keep the workbench alive.
        touched = self._touched
        clocks = self._clocks

        def touch(table: str, *locator: Any) -> None:
            touched[table, locator] = None

        def now() -> datetime:
            return clocks[0].read()

        if self.own_clock:
            replace_date_functions(self._connection, MemoryConnection(), now)
        self._connection.create_function("agentgym_touch", -1, touch)

    def _create_triggers(self) -> None:
        execute = self._connection.execute
        # If a tool were the first to set this pragma, SQLite would drop our triggers.
        execute("PRAGMA temp_store = MEMORY")
        execute("CREATE TEMP TABLE agentgym_scratch (unused)")
        for table in self._tables.values():
            for event, body in table.triggers():
                name = quote(f"agentgym {event} {table.name}")
                # A trigger of the seed's could stop ours from running afterwards. But the rowid of
                # an inserted row is not known before.
                when = "AFTER" if event == "INSERT" else "BEFORE"
                execute(
                    f"CREATE TEMP TRIGGER {name} {when} {event} ON main.{quote(table.name)} "
                    f"BEGIN {body}; END"
                )

    @property
    def reusable(self) -> bool:
        return not self._connection.tainted and vars(self.db) == self._db_attributes

    def begin(self, rows: Rows, pragmas: Pragmas, clock: StoppedClock | None) -> None:
        """Prepare the database for a tool call in an episode that has these rows and pragmas."""
        self._clocks[:] = [clock] if clock else []
        self.show(rows)
        self.pragmas = pragmas
        if pragmas:
            self._connection.set_pragmas(pragmas)
        self._connection.begin_call()
        self.in_use = True

    def interrupt(self) -> None:
        """Stop the running tool's SQL, from any thread. The workbench cannot be used afterwards."""

        def keep_stopping() -> None:
            while self.in_use:
                self._connection.stop()
                time.sleep(0.05)

        self._connection.stop()
        if self.in_use:  # SQLite forgets an interrupt that falls between two statements
            threading.Thread(target=keep_stopping, daemon=True).start()

    def show(self, rows: Rows) -> None:
        """Make the database equal the seed with `rows` applied."""
        if rows is self.shown:
            return
        writes: Rows = {}
        for address in self.shown:
            if address not in rows:
                writes[address] = self._seed.original(address)
        for address, row in rows.items():
            if address not in self.shown or self.shown[address] is not row:
                writes[address] = row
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
        """Make changes that were read from a ledger. Returns the rows that differ from the seed."""
        with self._without_side_effects(), self._connection:
            for change in changes:
                if change.before is not None:
                    self._tables[change.table].remove(self._connection, change.key or change.before)
            for change in changes:
                if change.after is not None:
                    self._tables[change.table].add(self._connection, change.after)
        return self.finish(keep=True)

    def finish(self, keep: bool) -> Rows:
        """End a tool call, and return the rows that now differ from the seed.

        `keep` says whether to commit or to roll back a transaction that the tool left open.
        """
        connection = self._connection
        connection.end_call()
        try:
            if connection.in_transaction:
                if keep:
                    connection.commit()
                else:
                    connection.rollback()
        finally:
            if VIRTUAL in self._touched:  # SQLite says only "constraint failed"
                raise RuntimeError(
                    "an episode cannot write to a virtual table, such as a full-text one"
                )
        if connection.seen or self.pragmas:
            self._reset_pragmas()
        self._check_schema()
        while connection.blobs:
            self._touch_blob(*connection.blobs.pop())
        if self._counters is not None and (self._touched or self._moved_counters()):
            self._touched[SEQUENCES] = None
        if self._touched:
            self._read_touched_rows()
        return self.shown

    def _reset_pragmas(self) -> None:
        """Note in `pragmas` those that differ from the defaults, and set them back."""
        connection = self._connection
        defaults = self._default_pragmas
        if connection.seen and connection.seen != {"schema"}:
            current = connection.pragmas()
            self.pragmas = {name: now for name, now in current.items() if now != defaults[name]}
        if self.pragmas:
            connection.set_pragmas({name: defaults[name] for name in self.pragmas})

    def _touch_blob(self, name: str, rowid: int) -> None:
        for table in self._tables:
            if table.lower() == name.lower():
                self._touched[table, (rowid,)] = None

    def _read_touched_rows(self) -> None:
        shown = dict(self.shown)  # Episodes still hold the old dict.
        for table, locator in self._touched:
            shown[table, locator] = self._tables[table].read(self._connection, locator)
        self.shown = shown
        if self._connection.seen or not self._default_pragmas["recursive_triggers"]:
            for table in {table for table, _ in self._touched}:
                shown.update(self._deleted_by_replace(table))
        self._touched.clear()

    def _moved_counters(self) -> bool:
        counters = self._tables[SEQUENCES[0]].read(self._connection, ())
        return counters != self.shown.get(SEQUENCES, self._counters)

    def _deleted_by_replace(self, name: str) -> Rows:
        """Find the rows that a REPLACE deleted to keep a column unique.

        Only recursive triggers report those. Without them, a row count that is too low shows it.
        """
        table = self._tables[name]
        if not table.has_unique_index:
            return {}
        known = {locator: row for (other, locator), row in self.shown.items() if other == name}
        expected_count = self._seed.count(name)
        for locator, row in known.items():
            if row is not None:
                expected_count += 1
            if self._seed.original((name, locator)) is not None:
                expected_count -= 1
        if table.count(self._connection) == expected_count:
            return {}
        gone = (self._seed.locators(name) | known.keys()) - table.locators(self._connection)
        return {(name, locator): table.read(self._connection, locator) for locator in gone}

    def _check_schema(self) -> None:
        if self._schema_version() != self._schema:
            raise RuntimeError(_SCHEMA_CHANGE)
        if self._connection.seen or self._connection.tainted:
            temporary = self._temporary_objects()
            if not temporary >= self._temporary:
                raise RuntimeError(f"{_SCHEMA_CHANGE}, and leave temp_store as it is")
            if temporary != self._temporary:
                self._connection.tainted = True

    @contextmanager
    def _without_side_effects(self) -> Iterator[None]:
        """Turn off the seed's triggers and cascades, as the rows already hold what those did."""
        execute = self._connection.execute
        enforced = self._default_pragmas["foreign_keys"]
        if enforced:
            execute(f"PRAGMA foreign_keys = {OUR_OFF}")
        for name in self._seed_triggers:
            execute(f"DROP TRIGGER main.{quote(name)}")
        yield
        for sql in self._seed_triggers.values():
            execute(sql)
        if self._seed_triggers:
            self._schema = self._schema_version()
        if enforced:
            execute(f"PRAGMA foreign_keys = {OUR_ON}")

    def _schema_version(self) -> object:
        return self._connection.execute("PRAGMA schema_version").fetchone()

    def _temporary_objects(self) -> set[object]:
        return set(self._connection.execute("SELECT sql FROM sqlite_temp_master"))
