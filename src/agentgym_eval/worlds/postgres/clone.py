"""A copy of the seed's database, which an app or a tool writes to and which is then reset."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import psycopg

from ...errors import InputError, Undecided
from ...trial import Change
from ..base import QueryResult
from .journal import BASELINE, Inexact, Journal, SchemaChanged, State
from .server import Database, Server
from .tables import Edit, Table, changes_in, edits_in
from .values import Column

_OTHERS = """
pg_stat_get_activity(NULL) WHERE datid = $1 AND pid <> pg_backend_pid()
    AND backend_type = 'client backend'
"""
_SESSIONS = "SELECT pg_stat_get_db_sessions($1)"
_QUERY_SECONDS = 30


class Template(NamedTuple):
    """A loaded seed, from which clones are made."""

    server: Server
    database: Database
    settings: Sequence[tuple[str, str]]
    """What ALTER DATABASE has set, which a copy does not inherit."""
    tables: dict[str, Table]
    reclone: bool
    """Whether to copy it again at each reset, which keeps the rows' physical order."""


class _Difference(Protocol):
    @property
    def state(self) -> State: ...


class Activity(NamedTuple):
    """What other connections than ours are doing in a clone."""

    connected: bool
    """Whether one is there, or has been since the last reset."""
    in_transaction: bool
    """Whether one is running a statement, or has a transaction open."""
    seconds_since_write: float | None
    """The age of the last committed write since `load`, or None if there was none."""


class Clone:
    """A database of one lane's own. Its methods block, and any thread may call them.

    For each trial: start the app, `watch`, `load`, play, read `changes`, stop the app, `reset`.
    The name, and so the URL, stays the same for the clone's life.
    """

    def __init__(self, template: Template) -> None:
        self._template = template
        self._lock = threading.RLock()
        self.database = template.server.name_beside(template.database)
        self.url = self.database.url
        """A `postgresql://` URL that reaches it directly. It holds a password."""
        self.address = self.database.address
        """What a relay connects to: the path of a socket file, or a host and a port."""
        self._journal: Journal | None = None
        self._create()

    def url_at(self, host: str, port: int) -> str:
        """The URL for an app that comes through a relay at this host and port."""
        return self.database.url_at(host, port)

    def watch(self) -> None:
        """Start to log writes, once the app has migrated. A reset returns to this point.

        It does nothing if the clone is being watched, so call it after each start of the app.
        """
        with self._lock:
            self._watched()

    def load(self, world: _Difference) -> None:
        """Put in what a task's starting world adds to the seed. `changes` counts from here."""
        edits = edits_in(world.state.rows, self._template.tables)
        with self._lock:
            try:
                self._watched().edit(edits, world.state.sequences)
            except (LookupError, psycopg.IntegrityError, psycopg.DataError) as error:
                raise InputError(
                    f"the task's setup does not fit the database that the app started on: {error}"
                ) from None

    def changes(self) -> tuple[Change, ...]:
        """The net change that has been committed since `load`.

        Raises `SchemaChanged`, which is a kind of `Undecided`, if more than rows has changed.
        """
        with self._lock:
            if self._journal is None:
                raise RuntimeError("the clone is not being watched; call watch() first")
            try:
                return changes_in(self._journal.pending(), self._journal.tables)
            except psycopg.Error as error:
                raise Undecided(f"the database's changes cannot be read: {error}") from error

    def activity(self) -> Activity:
        with self._lock:
            [(others, busy, sessions)] = self._connection.execute(
                f"SELECT count(*), count(xact_start), ({_SESSIONS}) FROM {_OTHERS}", [self._oid]
            ).fetchall()
            age = None
            if self._journal:
                [(age,)] = self._connection.execute(
                    "SELECT extract(epoch FROM clock_timestamp() - max(at))::float8 "
                    "FROM _agentgym.log"
                ).fetchall()
            connected = others > 0 or sessions > self._sessions or age is not None
            return Activity(connected, busy > 0, age)

    def query(self, sql: str, parameters: Sequence[Any], limit: int) -> QueryResult:
        """Run one query that changes nothing, with values as a `Change` has them."""
        with self._lock, self._connection.transaction(force_rollback=True):
            self._connection.execute(
                f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '{_QUERY_SECONDS}s'"
            )
            # A prepared statement cannot hold a second one, which might follow a COMMIT.
            cursor = self._connection.execute(sql, parameters, prepare=True)
            if cursor.description is None:
                raise ValueError("the SQL must be a query")
            return _result(cursor, limit)

    def reset(self) -> bool:
        """Return to the point of `watch`, and end any transaction that is still open.

        Returns False if the database had to be copied again instead. It then holds the bare seed,
        has lost its connections and is not being watched, so the app must start again.
        """
        with self._lock:
            if self._journal and not self._template.reclone:
                with suppress(psycopg.Error, SchemaChanged, Inexact):
                    self._end_transactions()
                    self._journal.catch_up()
                    self._journal.move_to(BASELINE)
                    return True
            self._create_again()
            return False

    def close(self) -> None:
        """Drop the database. It may be called twice."""
        with suppress(psycopg.OperationalError):  # The server has gone, or the next run clears it.
            self._template.server.drop(self.database.name)
        self.disconnect()

    # The rest serves the worlds, whose tools borrow a clone for one call at a time.

    def disconnect(self) -> None:
        with self._lock:
            self._connection.close()

    def become(self, state: State) -> None:
        """Hold exactly this difference from the seed."""
        with self._lock:
            journal = self._watched()
            if not self._template.reclone or journal.is_untouched:
                with suppress(psycopg.Error, Inexact):
                    journal.move_to(state)
                    return
            self._create_again()
            self._watched().move_to(state)

    def state(self) -> State:
        with self._lock:
            return self._watched().catch_up()

    def edit(self, edits: Iterable[Edit]) -> State:
        with self._lock:
            return self._watched().edit(edits, {})

    def rows(self, table: Table) -> list[str]:
        with self._lock:
            return table.rows(self._connection)

    def _watched(self) -> Journal:
        if self._journal is None:
            self._journal = Journal(self._connection)
        return self._journal

    def _create(self) -> None:
        server = self._template.server
        server.create(self.database, self._template.database.name)
        if self._template.settings:
            self._copy_settings()
        self._connection = server.connect_to(self.database)
        own = "SELECT oid FROM pg_database WHERE datname = current_database()"
        [(self._oid,)] = self._connection.execute(own).fetchall()
        self._sessions = 2 if self._template.settings else 1  # which are ours

    def _copy_settings(self) -> None:
        with self._template.server.connect_to(self.database) as connection:
            for name, value in self._template.settings:
                connection.execute("SELECT set_config($1, $2, false)", [name, value])
                connection.execute(f"ALTER DATABASE {self.database.name} SET {name} FROM CURRENT")

    def _create_again(self) -> None:
        self._journal = None
        self._connection.close()
        self._template.server.drop(self.database.name)
        self._create()

    def _end_transactions(self) -> None:
        """A transaction that committed after the reset would reach the next trial."""
        [(self._sessions, _)] = self._connection.execute(
            f"SELECT ({_SESSIONS}), count(pg_terminate_backend(pid, 10000)) "
            f"FROM {_OTHERS} AND xact_start IS NOT NULL",
            [self._oid],
        ).fetchall()


def _result(cursor: psycopg.Cursor[Any], limit: int) -> QueryResult:
    columns = []
    for described in cursor.description or ():
        kind = cursor.adapters.types.get(described.type_code)
        if kind:
            is_array = described.type_code == kind.array_oid
            columns.append(Column(described.name, kind.name, is_array, False))
        else:
            columns.append(Column(described.name, "text", False, False))
    found = cursor.pgresult
    assert found is not None
    rows = []
    for row in range(min(limit, found.ntuples)):
        values = []
        for place, column in enumerate(columns):
            raw = found.get_value(row, place)
            text = None if raw is None else bytes(raw).decode()
            value = column.to_value(text)
            if column.type == "numeric" and not column.is_array and isinstance(value, str):
                value = float(value)  # as from avg(), which has many digits
            values.append(value)
        rows.append(tuple(values))
    return QueryResult([column.name for column in columns], rows)
