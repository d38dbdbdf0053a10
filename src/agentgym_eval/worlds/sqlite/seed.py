"""The database that every episode of a task starts from, loaded once per process."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ..._util.files import read_text, stamp
from ...errors import InputError
from .connection import MAX_BYTES, Connection, LentConnection, bounded, confine
from .tables import Address, Values, find_tables
from .workbench import Workbench

Fill = Callable[[sqlite3.Connection, Path], None]

_DATABASES = {".db", ".sqlite", ".sqlite3"}
_HEADER_BYTES = 100  # of a database: counters, and the version of the library that last wrote it

_loaded: WeakValueDictionary[object, "Seed"] = WeakValueDictionary()


class Seed:
    """A read-only database in memory. Get one with `Seed.load`."""

    def __init__(self, path: Path | None, fill: Fill | None, foreign_keys: bool) -> None:
        self.path = path
        self._recipe = (path, fill, foreign_keys)
        self._pristine = Connection()
        try:
            if path:
                _read(self._pristine, path, fill)
                self._pristine.commit()
            self.tables = find_tables(self._pristine)
            linked = (
                "SELECT 1 FROM sqlite_master, pragma_foreign_key_list(name) WHERE type = 'table'"
            )
            # Where no trigger can tell, they are recursive, which is the quick way to see what a REPLACE deletes.
            recursive = (
                "SELECT recursive_triggers OR 'trigger' NOT IN (SELECT type FROM sqlite_master)"
            )
            self.pragmas = {
                "foreign_keys": int(
                    foreign_keys and bool(self._pristine.execute(linked).fetchall())
                ),
                "recursive_triggers": self._pristine.execute(
                    f"{recursive} FROM pragma_recursive_triggers"
                ).fetchone()[0],
            }
            if path and not self.tables:
                raise InputError(f"the seed {path} has no tables")
            self.version = _content_version(self._pristine, path) if path else "empty"
        except InputError:
            raise
        except (sqlite3.Error, OSError, ValueError, MemoryError) as error:
            raise InputError(
                f"cannot load the seed {path}: {str(error) or 'out of memory'}"
            ) from None
        self._lock = threading.Lock()
        self._idle: dict[bool, list[Workbench]] = {
            False: [],
            True: [],
        }  # by whether they have a clock of their own

    @classmethod
    def load(cls, path: Path | None, fill: Fill | None = None, foreign_keys: bool = True) -> "Seed":
        """Read a `.sql` or SQLite file, or any file that `fill(connection, path)` turns into tables."""
        if "\0" in str(path):  # as from "data\01.sql" in YAML's double quotes
            raise InputError(f"the seed {str(path)!r} does not exist")
        path = path and path.resolve()
        key = (path and (path, stamp(cls.files(path))), fill, foreign_keys)
        return _loaded.get(key) or _loaded.setdefault(key, cls(path, fill, foreign_keys))

    @staticmethod
    def files(path: Path) -> list[Path]:
        """All that a seed may be read from: a database has a log, and `fill` may draw on a second TOML file."""
        beside = (
            sorted(path.parent.glob("*.toml"))
            if path.suffix.lower() == ".toml"
            else [Path(f"{path}-wal")]
        )
        return [path, *beside]

    def original(self, address: Address) -> Values | None:
        with self._lock:
            return self.tables[address[0]].read(self._pristine, address[1])

    def count(self, table: str) -> int:
        with self._lock:
            return self.tables[table].count(self._pristine)

    def locators(self, table: str) -> set[Values]:
        with self._lock:
            return self.tables[table].locators(self._pristine)

    def borrow(self, own_clock: bool = False) -> Workbench:
        """A working copy. There are only as many as tools that run at the same moment."""
        try:
            return self._idle[own_clock].pop()
        except IndexError:
            with self._lock:
                self._pristine.backup(copy := LentConnection())
            return Workbench(copy, self, own_clock)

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


def _read(connection: sqlite3.Connection, path: Path, fill: Fill | None) -> None:
    if path.suffix.lower() == ".sql":
        confine(connection)
        with bounded(connection, script := read_text(path)):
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
    """Text is hashed as read, so that line endings do not count, and a database by its pages."""
    suffix = path.suffix.lower()
    if suffix == ".toml":  # by its tables, since `fill` may draw on a second file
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
