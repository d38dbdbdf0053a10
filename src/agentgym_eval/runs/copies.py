"""Tell a whole copy of an SQLite file from one that lacks its write-ahead log.

SQLite commits to a log beside the file, and only now and then checkpoints, which moves the log into
the file. So while we write, the file itself carries a mark, which is taken off once it holds
everything. A marked file is whole only with its log. Another SQLite program may checkpoint and
leave the mark, so an empty "-open" file beside the original shows that it is no copy.
"""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

WAIT_SECONDS = 10


class WritingMark:
    """The mark on one file, kept as its `user_version`. Several processes may set and clear it."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._log = Path(f"{path.resolve()}-wal")
        self._open_file = Path(f"{path.resolve()}-open")
        self.ours = False
        """Whether this object has set the mark since it last cleared it."""

    def is_set(self) -> bool:
        return bool(self._connection.execute("PRAGMA user_version").fetchone()[0])

    def lacks_its_log(self) -> bool:
        if not self.is_set() or self._open_file.exists():
            return False
        return not (self._log.exists() and self._log.stat().st_size)

    def set(self) -> None:
        """Set the mark. Call it with each write, since another process may have cleared it."""
        if self.ours and self.is_set():
            return
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            self._open_file.touch()
            self._connection.execute("PRAGMA user_version = 1")
        self._checkpoint(WAIT_SECONDS)
        self.ours = True

    def clear(self) -> None:
        """Make the file whole by itself. If that cannot be done now, the mark stays and says so."""
        self.ours = False
        with suppress(sqlite3.Error, OSError):
            self._checkpoint(1)  # first, so that a kill in the middle of it leaves the mark on
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                self._connection.execute("PRAGMA user_version = 0")
                self._open_file.unlink(missing_ok=True)
            self._checkpoint(1)

    def _checkpoint(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while True:
            busy, pages, moved = self._connection.execute(
                "PRAGMA wal_checkpoint(PASSIVE)"
            ).fetchone()
            if not busy and moved == pages:
                return
            if time.monotonic() > deadline:
                raise sqlite3.OperationalError(
                    "another program keeps a query open on it; close that program"
                )
            time.sleep(0.005)
