"""The connection that tools are lent. It notes whatever they set on it, so that no other episode meets that."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import suppress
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
_PRAGMA = re.compile(r"pragma\b(?!\s+(?:table_|index_|foreign_key_|(?:temp\.)?schema_version))")
_FOR_GOOD = re.compile(r"auto_vacuum|cache_spill|default_cache_size|page_size|temp_store")
_PLAIN = {"row_factory": None, "text_factory": str, "isolation_level": ""}
if hasattr(sqlite3, "LEGACY_TRANSACTION_CONTROL"):
    _PLAIN = {"autocommit": sqlite3.LEGACY_TRANSACTION_CONTROL} | _PLAIN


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
    __slots__ = ("_changes_before", "_hooked", "_statements", "blobs", "spoiled")

    def __init__(self) -> None:
        super().__init__()
        self.spoiled = False
        """It can serve no other call."""
        self.blobs: list[tuple[str, int]] = []
        """The table and rowid of each blob that was opened for writing, which no trigger reports."""
        self._statements: set[str] = set()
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
        super().set_authorizer(authorizer_callback)

    def set_progress_handler(self, progress_handler: Any, n: int) -> None:
        self._hooked = True
        super().set_progress_handler(progress_handler, n)

    def set_trace_callback(self, trace_callback: Callable[[str], object] | None) -> None:
        statements = self._statements

        def both(sql: str) -> None:
            statements.add(sql)
            if trace_callback:
                trace_callback(sql)

        super().set_trace_callback(both)

    @property
    def total_changes(self) -> int:
        return super().total_changes - self._changes_before

    def begin_call(self) -> None:
        self._changes_before = super().total_changes
        super().set_trace_callback(self._statements.add)

    def end_call(self) -> str:
        """Take off the tool's factories and hooks, and return the SQL that it ran, in lower case."""
        super().set_trace_callback(None)
        if self._hooked:
            super().set_authorizer(None)
            super().set_progress_handler(None, 0)
            self._hooked = False
        for name, value in _PLAIN.items():
            if getattr(self, name) != value:
                setattr(self, name, value)
        if vars(self):
            self.spoiled = True
        sql = "\n".join(self._statements).lower()
        self._statements.clear()
        return sql

    def may_have_set_pragmas(self, sql: str) -> bool:
        if "pragma" not in sql or not _PRAGMA.search(sql):
            return False
        if _FOR_GOOD.search(sql):
            self.spoiled = True
        return True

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
