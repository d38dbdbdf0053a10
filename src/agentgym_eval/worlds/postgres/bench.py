"""A clone in the hands of one tool call, with the connections that the call makes to it."""

from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import psycopg

from .clone import Clone
from .journal import State
from .server import Connection

current_bench: ContextVar["Bench | None"] = ContextVar("current_bench", default=None)


class Bench:
    """A tool has a real connection and may commit. What it wrote is read from the log after it."""

    def __init__(self, clone: Clone) -> None:
        self.clone = clone
        self.sessions: list[Any] = []
        """The SQLAlchemy sessions that were handed to this call, and are committed with it."""
        self.scoped: dict[object, Any] = {}
        """The call's session of each `scoped_session`. It is the app's to commit."""
        self.connections: list[psycopg.BaseConnection[Any]] = []
        """Those that the call's sessions have opened."""
        self._kept: Connection | None = None

    def begin(self) -> Connection:
        """Return a connection with no trace of any earlier call."""
        if self._kept is not None:
            with suppress(psycopg.Error):  # A tool closed it, or the database was copied again.
                self._kept.autocommit = True
                self._kept.execute("DISCARD ALL")
                _restore_defaults(self._kept)
                return self._kept
            self._kept.close()
        self._kept = psycopg.connect(self.clone.url, prepare_threshold=None)
        return self._kept

    def commit(self) -> None:
        """Commit what the call left open. That may fail, as with a deferred constraint."""
        for session in self.sessions:
            session.commit()
        if self._kept is not None and not self._kept.closed:
            self._kept.commit()

    def finish(self) -> State:
        """Roll back what is still open, and return the state that the call has left."""
        while self.sessions:
            self.sessions.pop().close()
        while self.scoped:
            self.scoped.popitem()[1].close()
        self._close_connections()
        if self._kept is not None and not self._kept.closed:
            self._kept.rollback()
        return self.clone.state()

    def close(self) -> None:
        """Drop the database, from any thread. A statement that is running there fails."""
        self.clone.close()
        self.disconnect()

    def disconnect(self) -> None:
        self.clone.disconnect()
        self._close_connections()
        if self._kept is not None:
            with self._kept.lock:  # which a running statement holds
                self._kept.close()

    def _close_connections(self) -> None:
        while self.connections:
            connection = self.connections.pop()
            if isinstance(connection, psycopg.Connection):
                with connection.lock:
                    connection.close()
            else:
                connection.pgconn.finish()  # Its event loop may have gone.


def _restore_defaults(connection: Connection) -> None:
    connection.autocommit = False
    connection.isolation_level = None
    connection.read_only = None
    connection.row_factory = psycopg.rows.tuple_row
    connection.cursor_factory = psycopg.Cursor
