"""The domain of a suite that describes an app: a seed, and the names of the tools that write."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._util.files import files_named_in, fingerprint
from ..domain import Domain
from ..domain.tool import Tool
from ..errors import InputError, ToolError
from ..sandbox import Folder
from ..worlds import Start, WorldSpec
from ..worlds.sources import SqliteSource
from .environment import app_environment, postgres_variables, sqlite_variables, without_models
from .files import AppFiles, mounted_version
from .process import AppProcess, Site
from .relay import Route
from .settings import AppFile

if TYPE_CHECKING:
    from ..worlds.postgres import Database

DATABASE_PORT = 5432
"""Where the database is, as seen from a sandbox."""
_SQLITE_FILE = re.compile(r"\.(db|sqlite3?)$", re.IGNORECASE)
_SEED_FILE = re.compile(r"\S+\.(sql|sql\.gz|dump|tar|db|sqlite3?)", re.IGNORECASE)
_COMMAND_SECONDS = 1800


class AppDomain(Domain):
    """Stands in for the tools that an app keeps to itself.

    Args:
        home: The folder of `suite.yaml`.
        suite_files: The tasks, which the app is not shown.
    """

    is_app = True

    def __init__(self, name: str, app: AppFile, home: Path, suite_files: Sequence[Path]) -> None:
        super().__init__(name, ignore=app.ignore, open_ended=True)
        self.app = app
        self.outside_writes = [tool for tool in app.outside if tool not in app.writes]
        self.folder = home
        self.source = _Source(self)
        self.tools = _AnyTool({tool: _tool(tool, True) for tool in [*app.writes, *app.outside]})
        self.app_folder = (home / app.folder).resolve()
        if not self.app_folder.is_dir():
            raise InputError(f"there is no folder {self.app_folder}")
        self._suite_files = suite_files
        self._mounts = [(home / Path(mount).expanduser()).resolve() for mount in app.mount]
        for mount in self._mounts:
            if not mount.exists():
                raise InputError(
                    f"app.mount names {mount}, which does not exist; "
                    "a mount's path is relative to suite.yaml"
                )

        self.command: str | None = None
        """The command that fills the database, if no file does."""
        if app.database and _names_a_seed(app.database, home):
            self.seed = home / app.database
            if not self.seed.exists():
                raise InputError(f"the database's seed {self.seed} does not exist")
        else:
            self.command = app.database
        self.sqlite = app.sqlite
        """The path of the app's SQLite file in its folder, or None if it uses PostgreSQL."""
        if self.seed and _SQLITE_FILE.search(self.seed.name) and not app.sqlite:
            self.sqlite = self.seed.name
            if self.seed.resolve().is_relative_to(self.app_folder):
                self.sqlite = str(self.seed.resolve().relative_to(self.app_folder))

    def files(self) -> AppFiles:
        """List the app's files as they are now."""
        return AppFiles(self.app_folder, self._not_the_apps())

    def mounted_versions(self) -> list[str | None]:
        return [mounted_version(mount, self._not_the_apps()) for mount in self._mounts]

    def _not_the_apps(self) -> list[Path]:
        without = list(self._suite_files)
        if self.sqlite:  # the user's own data may be there
            without += [self.app_folder / f"{self.sqlite}{end}" for end in ["", "-wal", "-shm"]]
        return without

    def site(self, files: AppFiles) -> Site:
        return Site(files, f"{self.app.start or ''} {self.command or ''}", self._mounts)

    def allowed(self) -> list[Route]:
        addresses = [address.rpartition(":") for address in self.app.allow]
        return [Route(host, int(port)) for host, _, port in addresses]


class _AnyTool(dict[str, Tool]):
    """Lists the tools that write, and takes any other name for a tool that only reads."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Tool:
        return _tool("read", False)


def _tool(name: str, writes: bool) -> Tool:
    return Tool(_runs_in_the_app, name=name, schema={"type": "object"}, writes=writes)


def _runs_in_the_app(db: Any, **arguments: Any) -> None:
    """One of the app's own tools."""
    raise ToolError("only the app can run its tools")


def _names_a_seed(text: str, folder: Path) -> bool:
    path = folder / text
    if os.access(path, os.F_OK):
        is_program = path.is_file() and os.access(path, os.X_OK)
        return not is_program or bool(_SEED_FILE.fullmatch(path.name))
    return bool(_SEED_FILE.fullmatch(text))


@dataclass(frozen=True)
class _Source:
    """Makes the starting world from the seed file or the command, in either kind of database."""

    domain: AppDomain

    def start(self, spec: WorldSpec) -> Start:
        domain = self.domain
        if domain.sqlite:
            start = self._sqlite(spec)
        else:
            start = self._postgres(spec)
        scripts = files_named_in(domain.command or "", domain.app_folder)
        contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in scripts]
        version = fingerprint(start.version, contents)
        return Start(start.world, version, files=[*start.files, *scripts])

    def _postgres(self, spec: WorldSpec) -> Start:
        from ..worlds.postgres import Postgres

        domain, app = self.domain, self.domain.app
        migrate: Any = domain.command
        if domain.command and app.start:
            migrate = self._migrate
        server = app.server and os.path.expandvars(app.server)
        if server and server.startswith("$"):
            raise InputError(f"app.server names {app.server}, which is not set")
        source = Postgres(
            migrate=migrate, server=server, reclone=app.reclone, folder=domain.app_folder
        )
        return source.start(spec)

    def _migrate(self, database: "Database") -> None:
        """A migration reads the same `.env` as its app does, so it gets the same sandbox."""
        site = self.domain.site(self.domain.files())
        url = database.url
        if site.sandboxed:
            url = database.url_at("127.0.0.1", DATABASE_PORT)
        route = Route("127.0.0.1", DATABASE_PORT, database.address)
        driver = "" if re.search(r"\bpsql\b", self.domain.command or "") else site.files.driver
        process = AppProcess(site)
        try:
            self._run(process, postgres_variables(url, driver), [route])
        finally:
            process.remove()

    def _sqlite(self, spec: WorldSpec) -> Start:
        domain = self.domain
        source = SqliteSource(domain.name, None, False, ())
        if not domain.command:
            return source.start(spec)
        if spec.seed:
            raise InputError("a SQLite database comes from a command or from a seed, not both")
        assert domain.sqlite
        process = AppProcess(domain.site(domain.files()))
        kept = Folder("seeds")
        try:
            made = process.copy / domain.sqlite
            made.parent.mkdir(parents=True, exist_ok=True)
            self._run(process, sqlite_variables(process.folder / domain.sqlite), [])
            if not made.is_file():
                raise InputError(process.explain(f"app.database made no file {domain.sqlite}"))
            for file in made.parent.glob(f"{made.name}*"):
                shutil.copy(file, kept.path / file.name.replace(made.name, "seed.db", 1))
        finally:
            process.remove()
        world: Any = source.start(spec._replace(seed=kept.path / "seed.db")).world
        # Rows are only counted, since a migration gives them new ids and times at each run.
        columns = {name: table.columns for name, table in world.seed.tables.items()}
        return Start(world, fingerprint(columns, sum(1 for _ in world.records())))

    def _run(self, process: AppProcess, database: dict[str, str], routes: list[Route]) -> None:
        domain = self.domain
        assert domain.command
        # A migration often imports the app, whose clients want keys. They lead nowhere here.
        variables = app_environment(domain.app, without_models() | database)
        process.start(domain.command, variables, [*routes, *domain.allowed()])
        status = process.status(wait=_COMMAND_SECONDS)
        if status is None:
            raise InputError(process.explain(f"app.database still ran after {_COMMAND_SECONDS} s"))
        if status:
            raise InputError(process.explain(f"app.database ended with status {status}"))
