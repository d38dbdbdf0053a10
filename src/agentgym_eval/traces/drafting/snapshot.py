"""A copy of a database as SQL text, without its personal details."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ...core.errors import InputError
from ...worlds import World
from ...worlds.tables import quote
from ...worlds.workbench import Connection
from .personal import Scrubber

MAX_MEGABYTES = 500  # as text it grows, and SQLite runs no script of over 1 GB


class Snapshot:
    def __init__(self, world: World) -> None:
        self._db = Connection()
        with _refusing(), world.fork().open() as db:
            (size,) = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
            if size > MAX_MEGABYTES * 1e6:
                raise InputError(
                    f"the database is past the limit of {MAX_MEGABYTES} MB for a task's own copy; "
                    "give a smaller one with --snapshot"
                )
            db.conn.backup(self._db)
        schema = self._db.execute("SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'").fetchall()
        if virtual := [name for _, name, sql in schema if sql.upper().startswith("CREATE VIRTUAL")]:
            raise InputError(f"the snapshot's virtual table {virtual[0]} cannot be written as SQL; drop it in a copy")
        columns = "SELECT name FROM pragma_table_info(?)"
        self._tables = {t: [c for (c,) in self._db.execute(columns, [t])] for kind, t, _ in schema if kind == "table"}
        self._triggers = {name: sql for kind, name, sql in schema if kind == "trigger"}

    def teach(self, scrubber: Scrubber) -> None:
        for table, columns in self._tables.items():
            for row in self._db.execute(f"SELECT {', '.join(map(quote, columns))} FROM {quote(table)}"):
                if any(isinstance(value, bytes) for value in row):
                    raise InputError(
                        f"the snapshot's table {table} holds blobs, which cannot be searched for personal details; "
                        "empty them in a copy, or use --keep-personal"
                    )
                scrubber.learn(dict(zip(columns, row, strict=True)), table)

    def scrub(self, scrubber: Scrubber) -> None:
        db = self._db
        db.create_function("scrub", 1, scrubber.scrub)
        with _refusing():
            for name in self._triggers:  # which would copy the old values into a log
                db.execute(f"DROP TRIGGER {quote(name)}")
            for table, columns in self._tables.items():
                db.execute(f"UPDATE {quote(table)} SET {', '.join(f'{quote(c)} = scrub({quote(c)})' for c in columns)}")
            for sql in self._triggers.values():
                db.execute(sql)

    def __str__(self) -> str:
        return "\n".join([*self._db.iterdump(), ""])


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"cannot copy the snapshot: {error}") from None
