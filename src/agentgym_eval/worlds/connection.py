"""The connection that tools are lent. It notes whatever they set on it, so that no other episode meets that."""

import sqlite3
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

Pragmas = dict[str, Any]

STORED_PRAGMAS = ("application_id", "user_version")
"""These belong to the database, and so to the end state. The others belong to the connection."""
_PRAGMAS = (
    *STORED_PRAGMAS,
    *"""analysis_limit automatic_index busy_timeout cache_size cell_size_check checkpoint_fullfsync count_changes
    empty_result_callbacks foreign_keys full_column_names fullfsync ignore_check_constraints journal_mode
    journal_size_limit legacy_alter_table locking_mode max_page_count read_uncommitted recursive_triggers
    reverse_unordered_selects secure_delete short_column_names synchronous threads trusted_schema wal_autocheckpoint
    writable_schema query_only""".split(),  # noqa: SIM905
)
_FOR_GOOD = {"auto_vacuum", "cache_spill", "default_cache_size", "page_size"}
_QUESTIONS = ("table_", "index_", "foreign_key_")
_SCHEMA_ACTIONS = {code for name, code in vars(sqlite3).items() if name.startswith(("SQLITE_CREATE_", "SQLITE_DROP_"))}
_HAS_AUTOCOMMIT = hasattr(sqlite3.Connection, "autocommit")
OUR_OFF, OUR_ON = "00", "01"
"""Values of a pragma that tell our own statements from those of tools."""


class Connection(sqlite3.Connection):
    """An in-memory database, which has nothing to save and so may close when it is dropped."""

    def __init__(self) -> None:
        super().__init__(":memory:", check_same_thread=False, cached_statements=512)

    def __del__(self) -> None:
        self.close()


def _spoiling(name: str) -> Any:
    """A method whose effect cannot be undone."""

    def method(self: "LentConnection", *arguments: Any, **keywords: Any) -> Any:
        self.spoiled = True
        return getattr(Connection, name)(self, *arguments, **keywords)

    return method


class LentConnection(Connection):
    __slots__ = ("_authorizer", "_changes_before", "_hooked", "blobs", "seen", "spoiled")

    def __init__(self) -> None:
        super().__init__()
        self.spoiled = False
        """It can serve no other call."""
        self.blobs: list[tuple[str, int]] = []
        """The table and rowid of each blob that was opened for writing, which no trigger reports."""
        self.seen: set[str] = set()
        """Each pragma that has ever been set on it, and "schema" for a CREATE or DROP."""
        self._authorizer: Any = None
        self._changes_before = 0
        self._hooked = False

    create_aggregate = _spoiling("create_aggregate")
    create_collation = _spoiling("create_collation")
    create_function = _spoiling("create_function")
    create_window_function = _spoiling("create_window_function")
    deserialize = _spoiling("deserialize")
    enable_load_extension = _spoiling("enable_load_extension")
    setconfig = _spoiling("setconfig")
    setlimit = _spoiling("setlimit")

    def blobopen(self, table: str, column: str, row: int, /, *, readonly: bool = False, name: str = "main") -> Any:
        blob = super().blobopen(table, column, row, readonly=readonly, name=name)
        if not readonly and name == "main":
            self.blobs.append((table, row))
        return blob

    def set_authorizer(self, authorizer_callback: Any) -> None:
        self._hooked = True
        self.seen |= {"schema", "any pragma"}  # since ours no longer sees them
        super().set_authorizer(authorizer_callback)

    def set_progress_handler(self, progress_handler: Any, n: int) -> None:
        self._hooked = True
        super().set_progress_handler(progress_handler, n)

    def set_trace_callback(self, trace_callback: Any) -> None:
        self._hooked = True
        super().set_trace_callback(trace_callback)

    @property
    def total_changes(self) -> int:
        return super().total_changes - self._changes_before

    def watch(self) -> None:
        """Fill `seen` from now on. SQLite asks an authorizer only when it compiles a statement, so this is cheap."""
        seen = self.seen

        @lru_cache(4096)
        def note(action: int, name: str, value: str | None, *where: object) -> int:
            if action in _SCHEMA_ACTIONS:
                seen.add("schema")
            sets_pragma = action == sqlite3.SQLITE_PRAGMA and value not in (None, OUR_OFF, OUR_ON)
            if sets_pragma and not name.lower().startswith(_QUESTIONS):
                seen.add(name.lower())
            return sqlite3.SQLITE_OK

        self._authorizer = note
        super().set_authorizer(note)

    def begin_call(self) -> None:
        self._changes_before = super().total_changes

    def end_call(self) -> None:
        """Take off the tool's factories and hooks."""
        if self._hooked:
            super().set_authorizer(self._authorizer)
            super().set_progress_handler(None, 0)
            super().set_trace_callback(None)
            self._hooked = False
        self.row_factory, self.text_factory = None, str
        if _HAS_AUTOCOMMIT:
            setattr(self, "autocommit", -1)  # noqa: B010  # LEGACY_TRANSACTION_CONTROL
        if self.isolation_level is None or self.isolation_level:
            self.isolation_level = ""  # type: ignore[assignment, unused-ignore]
        if self.__dict__ or not self.seen.isdisjoint(_FOR_GOOD):
            self.spoiled = True

    def pragmas(self) -> Pragmas:
        # This one cannot be asked for.
        found: Pragmas = {"case_sensitive_like": self.execute("SELECT 'a' NOT LIKE 'A'").fetchone()[0]}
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
        self.spoiled = True
        vars(self).update(dict.fromkeys(["cursor", "execute", "executemany", "executescript"], interrupted))
        with suppress(sqlite3.ProgrammingError):  # the tool has closed it
            self.interrupt()


def interrupted(*arguments: object, **keywords: object) -> NoReturn:
    raise sqlite3.OperationalError("interrupted")
