"""The database that every episode of a task starts from, loaded once per process."""

import atexit
import hashlib
import os
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..._util.files import file_times, files_named_in, fingerprint
from ...errors import InputError
from ...redaction import redact
from .bench import Bench
from .clone import Clone, Template
from .journal import State, read_schema
from .script import ScriptError, read_script, run_script
from .server import Connection, Database, Server
from .tables import Table, find_tables

Migrate = str | Callable[[Database], object]

_SETTINGS = """
SELECT split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1)
FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) setting
WHERE datname = current_database() AND setrole = 0
"""
_VARIABLES = {
    "PGHOST": "host",
    "PGPORT": "port",
    "PGUSER": "user",
    "PGPASSWORD": "password",
    "PGDATABASE": "dbname",
}

_loaded: dict[object, "Seed"] = {}
_loading = threading.Lock()


class Recipe(NamedTuple):
    """All that it takes to make a seed. See `Postgres`."""

    path: Path | None
    migrate: Migrate | None
    folder: Path
    server: str | None
    reclone: bool

    def files(self) -> list[Path]:
        """The seed file, and any file that the command names."""
        files = []
        if self.path:
            files += sorted(self.path.iterdir()) if self.path.is_dir() else [self.path]
        if isinstance(self.migrate, str):
            files += files_named_in(self.migrate, self.folder)
        return files


class Seed:
    """A template database, and the copies of it that tools borrow. Get one with `Seed.load`."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        script = read_script(recipe.path) if recipe.path else b""
        server = Server.at(recipe.server)
        with server.new_template() as database:
            _fill(database, recipe, script)
            with server.connect_to(database) as connection:
                self.tables = find_tables(connection)
                if not self.tables and (recipe.path or recipe.migrate):
                    raise _no_tables(recipe)
                settings = connection.execute(_SETTINGS).fetchall()
                self.version = hashlib.sha256(script).hexdigest()[:12]
                if recipe.migrate:
                    self.version = fingerprint(
                        self.version, _migrated_version(connection, recipe, self.tables)
                    )
                connection.execute("ANALYZE")
        self.template = Template(server, database, settings, self.tables, recipe.reclone)
        # By process, since a forked child must not use its parent's connections.
        self._idle: dict[int, list[Bench]] = {}
        atexit.register(self._disconnect)

    @classmethod
    def load(cls, recipe: Recipe) -> "Seed":
        """The same seed is returned again, as long as its files have not changed."""
        key = (recipe, file_times(recipe.files()))
        with _loading:
            if key not in _loaded:
                _loaded[key] = cls(recipe)
            return _loaded[key]

    def borrow(self, state: State) -> Bench:
        """Take an idle copy, or make one. There are only as many as concurrent calls."""
        try:
            bench = self._idle.setdefault(os.getpid(), []).pop()
        except IndexError:
            bench = Bench(Clone(self.template))
        try:
            bench.clone.become(state)
        except BaseException:
            bench.close()
            raise
        return bench

    def give_back(self, bench: Bench) -> None:
        self._idle[os.getpid()].append(bench)

    def _disconnect(self) -> None:
        for bench in self._idle.pop(os.getpid(), []):
            bench.disconnect()

    def __deepcopy__(self, memo: object) -> "Seed":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _reload, (self._recipe, self.version)


def _reload(recipe: Recipe, version: str) -> Seed:
    seed = Seed.load(recipe)
    if seed.version != version:
        raise InputError("the database's seed has changed since this episode was pickled")
    return seed


def _fill(database: Database, recipe: Recipe, script: bytes) -> None:
    if isinstance(recipe.migrate, str):
        _run_command(recipe.migrate, recipe.folder, database)
    elif recipe.migrate:
        recipe.migrate(database)
    with database.connect() as connection:
        try:
            run_script(connection, script)
        except ScriptError as error:
            raise InputError(f"cannot load the seed {recipe.path}: {error}") from None


def _run_command(command: str, folder: Path, database: Database) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    environment["DATABASE_URL"] = database.url
    for variable, setting in _VARIABLES.items():
        environment[variable] = database.settings.get(setting, "")
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        said = done.stdout.decode(errors="replace").replace(database.url, "$DATABASE_URL")
        if environment["PGPASSWORD"]:
            said = said.replace(environment["PGPASSWORD"], "$PGPASSWORD")
        problem = f"the command {command!r} ended with status {done.returncode}: {said[-2000:]}"
        raise InputError(redact(problem.strip()))


def _no_tables(recipe: Recipe) -> InputError:
    if recipe.migrate:
        return InputError(
            "the migration made no tables in the database that it was given; "
            "make it use DATABASE_URL, and check that no .env file overrides that"
        )
    return InputError(f"the seed {recipe.path} has no tables")


def _migrated_version(connection: Connection, recipe: Recipe, tables: dict[str, Table]) -> str:
    """Rows are only counted, since a migration gives them new ids and times at each run."""
    counts = [connection.execute(f"SELECT count(*) FROM {table}").fetchall() for table in tables]
    named = recipe._replace(path=None).files()
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in named]
    return fingerprint(read_schema(connection), counts, contents)
