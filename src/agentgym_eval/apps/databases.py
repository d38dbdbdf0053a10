"""A lane's database, in PostgreSQL or in a SQLite file. Every method blocks."""

import os
import socket
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ..errors import Undecided
from ..message import Json, to_json
from ..sandbox import Folder
from ..trial import Change
from ..worlds.sqlite.tables import SequenceTable, ShadowTable, SqlTable, find_tables
from .domain import DATABASE_PORT
from .environment import postgres_variables, sqlite_variables
from .relay import Relay, Route

if TYPE_CHECKING:
    from ..worlds.postgres import PostgresWorld


class PostgresDatabase:
    """A clone of a seed, which serves one trial after another."""

    def __init__(self, start: "PostgresWorld", sandboxed: bool, driver: str) -> None:
        self.seed = start.seed
        self._clone = start.clone()
        self._is_watched = False
        self._relay = None
        port = DATABASE_PORT
        if not sandboxed:  # not every client can use the server's socket file
            listener = socket.create_server(("127.0.0.1", 0))
            port = listener.getsockname()[1]
            self._relay = Relay({listener: Route("127.0.0.1", port, self._clone.address)})
        self.routes = [Route("127.0.0.1", port, self._clone.address)]
        self.variables = postgres_variables(self._clone.url_at("127.0.0.1", port), driver)

    def was_disturbed(self) -> bool:
        """Whether anything has changed since the last reset."""
        try:
            return self._is_watched and bool(self._clone.changes())
        except Undecided:
            return True

    def begin(self, start: Any) -> None:
        """Count changes from here, now that the app is ready and has migrated."""
        self._clone.watch()
        self._is_watched = True
        self._clone.load(start)

    def changes(self) -> tuple[Change, ...]:
        return self._clone.changes()

    def is_quiet(self, seconds: float) -> bool:
        activity = self._clone.activity()
        age = activity.seconds_since_write
        return not activity.in_transaction and (age is None or age >= seconds)

    def was_used(self) -> bool:
        return self._clone.activity().connected

    def reset(self) -> bool:
        """Undo the trial. Returns False if that cut the app's connections."""
        self._is_watched = self._clone.reset()
        return self._is_watched

    def close(self) -> None:
        if self._relay:
            self._relay.close()
        self._clone.close()


class SqliteDatabase:
    """A file that holds a task's starting world, for one trial.

    Args:
        seen_at: The path by which the app finds the file.
    """

    def __init__(self, start: Any, file: Path, seen_at: Path) -> None:
        self.routes: list[Route] = []
        self.variables = sqlite_variables(seen_at)
        self._file = file
        self._scratch = Folder("databases")
        self._earlier = self._scratch.path / "earlier.db"  # the file as the trial began
        self._schema: dict[str, object] = {}
        self._was_used = False
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(start.fork()) as world, world.open() as db:
            image = db.conn.serialize() if start.seed.tables else b""
        file.write_bytes(image)
        self._forget_reads()

    def begin(self, start: Any) -> None:
        with self._reading() as connection, closing(sqlite3.connect(self._earlier)) as copy:
            self._schema = _schema(_tables(connection))
            copy.execute("PRAGMA synchronous = OFF")
            connection.backup(copy)

    def changes(self) -> tuple[Change, ...]:
        with self._reading() as connection:
            tables = _tables(connection)
            if _schema(tables) != self._schema:
                raise Undecided("the app changed the database's schema during the trial")
            connection.execute("ATTACH ? AS earlier", [f"{self._earlier.as_uri()}?immutable=1"])
            return tuple(change for table in tables for change in _changes_in(table, connection))

    def is_quiet(self, seconds: float) -> bool:
        written = [0.0]
        for end in ["", "-wal"]:
            with suppress(FileNotFoundError):
                written.append(Path(f"{self._file}{end}").stat().st_mtime)
        in_transaction = Path(f"{self._file}-journal")
        with suppress(FileNotFoundError), in_transaction.open("rb") as journal:
            if any(journal.read(28)):  # a finished journal may be kept, empty or zeroed
                return False
        return time.time() - max(written) >= seconds

    def was_used(self) -> bool:
        """Whether anyone but us has read or written the file, going by its times."""
        with suppress(FileNotFoundError):
            status = self._file.stat()
            self._was_used |= bool(status.st_atime or status.st_mtime)
        return self._was_used

    def _forget_reads(self) -> None:
        with suppress(FileNotFoundError):
            if not self._was_used:
                os.utime(self._file, (0, 0))

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """Open the app's file, in a transaction so that all is read as of one moment."""
        self.was_used()
        if self._file.resolve() != self._file.parent.resolve() / self._file.name:
            raise Undecided("the app replaced its database with a link")
        try:
            address = f"{self._file.as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, uri=True, timeout=10)) as connection:
                connection.execute("BEGIN")
                yield connection
        except sqlite3.Error as error:
            raise Undecided(f"the database's changes cannot be read: {error}") from None
        finally:
            self._forget_reads()


def _tables(connection: sqlite3.Connection) -> list[SqlTable]:
    tables = find_tables(connection).values()
    return [table for table in tables if not isinstance(table, SequenceTable | ShadowTable)]


def _schema(tables: list[SqlTable]) -> dict[str, object]:
    return {table.name: (table.columns, table.primary_key) for table in tables}


def _changes_in(table: SqlTable, connection: sqlite3.Connection) -> Iterator[Change]:
    """SQLite finds the few rows that differ. One that has only a new rowid has not changed."""
    before = Counter(map(to_json, table.records_not_in(connection, "earlier", "main")))
    after = Counter(map(to_json, table.records_not_in(connection, "main", "earlier")))

    def key_of(row: Json) -> Json:
        return {column: row[column] for column in table.primary_key}

    replaced: dict[str, list[Json]] = {}
    for row in map(orjson.loads, (before - after).elements()):
        replaced.setdefault(to_json(key_of(row)), []).append(row)
    for row in map(orjson.loads, (after - before).elements()):
        key = key_of(row)
        earlier = replaced.get(to_json(key)) if key else None
        yield Change(table.name, key, earlier.pop() if earlier else None, row)
    for rows in replaced.values():
        yield from (Change(table.name, key_of(row), row, None) for row in rows)
