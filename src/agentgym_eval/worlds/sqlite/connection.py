"""SQLite connections for seeds and tools, with limits and a clock that can be stopped.

One connection serves many episodes in turn. So it records whatever a tool sets on it, which is then
undone before the next call. If something cannot be undone, the connection is thrown away.
"""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any, NoReturn

Pragmas = dict[str, Any]

STORED_PRAGMAS = ("application_id", "user_version")
"""The pragmas that are stored in the database, and so are part of the end state."""
_PRAGMAS = (
    *STORED_PRAGMAS,
    *("analysis_limit", "automatic_index", "busy_timeout", "cache_size", "cell_size_check"),
    *("checkpoint_fullfsync", "count_changes", "empty_result_callbacks", "foreign_keys"),
    *("full_column_names", "fullfsync", "ignore_check_constraints", "journal_mode"),
    *("journal_size_limit", "legacy_alter_table", "locking_mode", "max_page_count"),
    *("read_uncommitted", "recursive_triggers", "reverse_unordered_selects", "secure_delete"),
    *("short_column_names", "synchronous", "threads", "trusted_schema", "wal_autocheckpoint"),
    *("writable_schema", "query_only"),
)
_IRREVERSIBLE_PRAGMAS = {"auto_vacuum", "cache_spill", "default_cache_size", "page_size"}
# Pragmas such as table_info(orders) take an argument, but set nothing.
_QUERY_PRAGMA_PREFIXES = ("table_", "index_", "foreign_key_")
_SCHEMA_ACTIONS = {
    code
    for name, code in vars(sqlite3).items()
    if name.startswith(("SQLITE_CREATE_", "SQLITE_DROP_"))
}
_HAS_AUTOCOMMIT = hasattr(sqlite3.Connection, "autocommit")
OUR_OFF, OUR_ON = "00", "01"
"""Unusual spellings of 0 and 1, by which the authorizer tells our pragmas from a tool's."""


class MemoryConnection(sqlite3.Connection):
    """An in-memory database. It has nothing to save, so it closes when it is garbage collected."""

    def __init__(self) -> None:
        super().__init__(":memory:", check_same_thread=False, cached_statements=512)

    def __del__(self) -> None:
        self.close()


def _irreversible(name: str) -> Any:
    """Wrap a method whose effect cannot be undone, so that calling it taints the connection."""

    def method(self: "ToolConnection", *arguments: Any, **keywords: Any) -> Any:
        self.tainted = True
        return getattr(MemoryConnection, name)(self, *arguments, **keywords)

    return method


class ToolConnection(MemoryConnection):
    """The connection that tools get. It records what they change about the connection itself."""

    __slots__ = ("_authorizer", "_changes_before", "_has_callbacks", "blobs", "seen", "tainted")

    def __init__(self) -> None:
        super().__init__()
        self.tainted = False
        """Whether a tool changed it in a way that cannot be undone, so that it is not reused."""
        self.blobs: list[tuple[str, int]] = []
        """The table and rowid of each blob opened for writing. No trigger reports such writes."""
        self.seen: set[str] = set()
        """Each pragma that has ever been set on it, and "schema" for a CREATE or DROP."""
        self._authorizer: Any = None
        self._changes_before = 0
        self._has_callbacks = False

    create_aggregate = _irreversible("create_aggregate")
    create_collation = _irreversible("create_collation")
    create_function = _irreversible("create_function")
    create_window_function = _irreversible("create_window_function")
    deserialize = _irreversible("deserialize")
    enable_load_extension = _irreversible("enable_load_extension")
    setconfig = _irreversible("setconfig")
    setlimit = _irreversible("setlimit")

    def blobopen(
        self, table: str, column: str, row: int, /, *, readonly: bool = False, name: str = "main"
    ) -> Any:
        blob = super().blobopen(table, column, row, readonly=readonly, name=name)
        if not readonly and name == "main":
            self.blobs.append((table, row))
        return blob

    def set_authorizer(self, authorizer_callback: Any) -> None:
        self._has_callbacks = True
        self.seen |= {"schema", "any pragma"}  # Our authorizer can no longer report these.
        super().set_authorizer(authorizer_callback)

    def set_progress_handler(self, progress_handler: Any, n: int) -> None:
        self._has_callbacks = True
        super().set_progress_handler(progress_handler, n)

    def set_trace_callback(self, trace_callback: Any) -> None:
        self._has_callbacks = True
        super().set_trace_callback(trace_callback)

    @property
    def total_changes(self) -> int:
        return super().total_changes - self._changes_before

    def watch(self) -> None:
        """Start to fill `seen`. It is cheap, as SQLite calls an authorizer only when compiling."""
        seen = self.seen

        @lru_cache(4096)
        def note(action: int, name: str, value: str | None, *where: object) -> int:
            if action in _SCHEMA_ACTIONS:
                seen.add("schema")
            sets_pragma = action == sqlite3.SQLITE_PRAGMA and value not in (None, OUR_OFF, OUR_ON)
            if sets_pragma and not name.lower().startswith(_QUERY_PRAGMA_PREFIXES):
                seen.add(name.lower())
            return sqlite3.SQLITE_OK

        self._authorizer = note
        super().set_authorizer(note)

    def begin_call(self) -> None:
        """Make `total_changes` count from zero, as on a new connection."""
        self._changes_before = super().total_changes

    def end_call(self) -> None:
        """Remove the tool's callbacks and factories, and reset its transaction settings."""
        if self._has_callbacks:
            super().set_authorizer(self._authorizer)
            super().set_progress_handler(None, 0)
            super().set_trace_callback(None)
            self._has_callbacks = False
        self.row_factory = None
        self.text_factory = str
        if _HAS_AUTOCOMMIT:
            setattr(self, "autocommit", -1)  # noqa: B010  # LEGACY_TRANSACTION_CONTROL
        if self.isolation_level is None or self.isolation_level:  # The default is "".
            self.isolation_level = ""  # type: ignore[assignment, unused-ignore]
        if self.__dict__ or not self.seen.isdisjoint(_IRREVERSIBLE_PRAGMAS):
            self.tainted = True

    def pragmas(self) -> Pragmas:
        """Read the current value of each pragma that a tool could set."""
        # This pragma cannot be read, so we test its effect.
        (case_sensitive,) = self.execute("SELECT 'a' NOT LIKE 'A'").fetchone()
        found: Pragmas = {"case_sensitive_like": case_sensitive}
        for name in _PRAGMAS:
            for (value,) in self.execute(f"PRAGMA {name}"):
                found[name] = value
        return found

    def set_pragmas(self, pragmas: Pragmas) -> None:
        if "query_only" in pragmas:  # off first and on last, as it stops some of the others
            self.execute("PRAGMA query_only = 0")
        for name in sorted(pragmas, key=lambda name: name == "query_only"):
            self.execute(f"PRAGMA {name} = {pragmas[name]}").fetchall()

    def stop(self) -> None:
        """From any thread, end the statement that is running and refuse new ones."""
        self.tainted = True
        methods = ["cursor", "execute", "executemany", "executescript"]
        vars(self).update(dict.fromkeys(methods, interrupted))
        with suppress(sqlite3.ProgrammingError):  # the tool has closed it
            self.interrupt()


def interrupted(*arguments: object, **keywords: object) -> NoReturn:
    raise sqlite3.OperationalError("interrupted")


MAX_BYTES = 2 * 10**9  # SQLite serializes no more
MAX_SECONDS = 20
"""The CPU time that a script may take. It gets one more second for each megabyte of SQL."""


def confine(connection: sqlite3.Connection) -> None:
    """Stop a database from opening other files, and from filling the memory."""
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # VACUUM INTO attaches too
    (page,) = connection.execute("PRAGMA page_size").fetchone()
    connection.execute(f"PRAGMA max_page_count = {MAX_BYTES // page}")


@contextmanager
def bounded(connection: sqlite3.Connection, sql: str) -> Iterator[None]:
    """Limit the CPU time of running `sql` inside the block, and explain any limit that it hits.

    No timeout of the event loop could stop a running statement.
    """
    seconds = MAX_SECONDS + len(sql) / 1e6
    deadline = time.thread_time() + seconds
    connection.set_progress_handler(lambda: time.thread_time() > deadline, 1000)
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname == "SQLITE_INTERRUPT":
            if time.thread_time() <= deadline:  # the handler swallows Ctrl-C
                raise KeyboardInterrupt from None
            problem = f"the SQL was still running after {seconds:.0f} s, which is the limit"
        elif error.sqlite_errorname == "SQLITE_FULL":
            problem = "the database grew past the limit of 2 GB"
        elif "too many attached" in str(error):
            problem = "the SQL may open no other file, so leave out ATTACH and VACUUM"
        else:
            raise
        raise sqlite3.OperationalError(problem) from None
    finally:
        connection.set_progress_handler(None, 0)


_KEYWORDS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}
# For each of SQLite's date functions, the positions of the arguments that are times.
_TIME_POSITIONS = {
    "date": [0],
    "time": [0],
    "datetime": [0],
    "julianday": [0],
    "unixepoch": [0],
    "strftime": [1],
    "timediff": [0, 1],
}


def mentions_now(sql: str) -> bool:
    """Whether the SQL seems to read the current date or time."""
    pattern = r"'now'|\bcurrent_(date|time)|\b(date|time|datetime|julianday|unixepoch)\(\s*\)"
    return bool(re.search(pattern, sql.lower()))


def replace_date_functions(
    connection: sqlite3.Connection, native: sqlite3.Connection, now: Callable[[], datetime]
) -> None:
    """Make the date functions of `connection` take the current time from `now`.

    They pass the work on to `native`, a connection that keeps SQLite's own functions.
    """

    def now_as_text() -> str:
        return now().astimezone(UTC).isoformat(timespec="milliseconds")

    def call(name: str, *given: Any) -> Any:
        arguments = list(given)
        for position in _TIME_POSITIONS[name]:
            if position == len(arguments):
                arguments.append(now_as_text())
            elif position < len(arguments) and isinstance(arguments[position], str):
                word = arguments[position].lower()
                if word == "now":
                    arguments[position] = now_as_text()
                elif word in ("subsec", "subsecond"):
                    arguments.insert(position, now_as_text())
        marks = ", ".join("?" * len(arguments))
        return native.execute(f"SELECT {name}({marks})", arguments).fetchone()[0]

    for name in _TIME_POSITIONS:
        if _exists(native, name):
            # Only a deterministic function may stand in an index or a generated column.
            connection.create_function(name, -1, partial(call, name), deterministic=True)
    for keyword, name in _KEYWORDS.items():
        connection.create_function(keyword, 0, partial(call, name), deterministic=True)


def _exists(connection: sqlite3.Connection, function: str) -> bool:
    try:
        connection.execute(f"SELECT {function}(NULL, NULL)")
    except sqlite3.OperationalError:  # in an older SQLite
        return False
    return True
