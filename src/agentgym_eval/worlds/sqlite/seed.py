"""The database that every episode of a task starts from, loaded once per process."""

import hashlib
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ..._util.files import file_times, read_text
from ...errors import InputError
from .connection import MAX_BYTES, MemoryConnection, Pragmas, bounded, confine
from .tables import SeedRows
from .workbench import Workbench

Fill = Callable[[sqlite3.Connection, Path], None]

_DATABASES = {".db", ".sqlite", ".sqlite3"}
# A database's header is not hashed: it holds counters, and the version of SQLite that wrote it.
_HEADER_BYTES = 100

_loaded: WeakValueDictionary[object, "Seed"] = WeakValueDictionary()


class Seed:
    """A read-only database in memory. Get one with `Seed.load`."""

    def __init__(self, path: Path | None, fill: Fill | None, foreign_keys: bool) -> None:
        self.path = path
        self._recipe = (path, fill, foreign_keys)
        connection = MemoryConnection()
        try:
            if path:
                _read(connection, path, fill)
                connection.commit()
            self._rows = SeedRows(connection)
            self.tables = self._rows.tables
            self.original = self._rows.original
            """Reads the row that the seed has at an address."""
            self.select = self._rows.select
            self.pragmas = _default_pragmas(connection, foreign_keys)
            self.version = "empty"
            if path:
                if not self.tables:
                    raise InputError(f"the seed {path} has no tables")
                self.version = _content_version(connection, path)
        except InputError:
            raise
        except (sqlite3.Error, OSError, ValueError, MemoryError) as error:
            reason = str(error) or "out of memory"
            raise InputError(f"cannot load the seed {path}: {reason}") from None
        # The working copies that no tool is using, by whether they have a clock of their own.
        self._idle: dict[bool, list[Workbench]] = {False: [], True: []}

    @classmethod
    def load(cls, path: Path | None, fill: Fill | None = None, foreign_keys: bool = True) -> "Seed":
        """Read a `.sql` or SQLite file, or a file that `fill(connection, path)` turns into tables.

        A seed that is still in use is returned again, as long as its files have not changed.
        """
        if "\0" in str(path):  # as from "data\01.sql" in YAML's double quotes
            raise InputError(f"the seed {str(path)!r} does not exist")
        times = None
        if path:
            path = path.resolve()
            times = file_times(cls.files(path))
        key = (path, times, fill, foreign_keys)
        return _loaded.get(key) or _loaded.setdefault(key, cls(path, fill, foreign_keys))

    @staticmethod
    def files(path: Path) -> list[Path]:
        """All the files that a seed may be read from."""
        if path.suffix.lower() == ".toml":  # `fill` may read a second TOML file.
            return [path, *sorted(path.parent.glob("*.toml"))]
        return [path, Path(f"{path}-wal")]

    def borrow(self, own_clock: bool = False) -> Workbench:
        """Take an idle working copy, or make one. There are only as many as concurrent calls."""
        try:
            return self._idle[own_clock].pop()
        except IndexError:
            return Workbench(self._rows, self.pragmas, own_clock)

    def give_back(self, bench: Workbench) -> None:
        if bench.reusable:
            self._idle[bench.own_clock].append(bench)

    def __deepcopy__(self, memo: object) -> "Seed":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _reload, (*self._recipe, self.version)


def _reload(path: Path | None, fill: Fill | None, foreign_keys: bool, version: str) -> Seed:
    seed = Seed.load(path, fill, foreign_keys)
    if seed.version != version:
        raise InputError(f"the seed {path} has changed since this episode was pickled")
    return seed


def _default_pragmas(connection: sqlite3.Connection, foreign_keys: bool) -> Pragmas:
    """The pragmas that every call starts with."""
    links = "SELECT 1 FROM sqlite_master, pragma_foreign_key_list(name) WHERE type = 'table'"
    enforced = foreign_keys and bool(connection.execute(links).fetchall())
    # Recursive triggers are the quick way to see what a REPLACE deletes. So they are turned on,
    # unless the seed has triggers of its own, which would then behave differently.
    (recursive,) = connection.execute(
        "SELECT recursive_triggers OR 'trigger' NOT IN (SELECT type FROM sqlite_master) "
        "FROM pragma_recursive_triggers"
    ).fetchone()
    return {"foreign_keys": int(enforced), "recursive_triggers": recursive}


def _read(connection: sqlite3.Connection, path: Path, fill: Fill | None) -> None:
    if path.suffix.lower() == ".sql":
        confine(connection)
        script = read_text(path)
        with bounded(connection, script):
            connection.executescript(script)
    elif not path.is_file():
        raise InputError(f"the seed {path} does not exist")
    elif fill and path.suffix.lower() not in _DATABASES:
        fill(connection, path)
    elif path.stat().st_size > MAX_BYTES:
        raise ValueError("it is past the limit of 2 GB")
    else:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as source:
            source.backup(connection)


def _content_version(connection: sqlite3.Connection, path: Path) -> str:
    """Hash a seed: text as it is read, so that line endings do not count, a database by pages."""
    suffix = path.suffix.lower()
    if suffix == ".toml":  # Hash its tables, since `fill` may have read a second file.
        digest = hashlib.sha256("".join(connection.iterdump()).encode())
    elif suffix in {".sql", ".json"}:
        digest = hashlib.sha256(read_text(path).encode())
    elif suffix in _DATABASES and not Path(f"{path}-wal").exists():
        with path.open("rb") as file:  # the same pages as below, without two more copies in memory
            file.seek(_HEADER_BYTES)
            digest = hashlib.file_digest(file, "sha256")
    else:
        digest = hashlib.sha256(memoryview(connection.serialize())[_HEADER_BYTES:])
    return digest.hexdigest()[:12]
