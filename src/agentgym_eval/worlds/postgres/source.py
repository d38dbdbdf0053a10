"""What `Domain(world=...)` is given for PostgreSQL."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..._util.imports import callers_folder
from ...errors import InputError
from ..base import Start, WorldSpec
from .clone import Clone
from .seed import Migrate, Recipe, Seed
from .world import PostgresWorld


class Postgres:
    """A PostgreSQL database for each episode, as in `Domain(world=Postgres("seed.sql"))`.

    Nothing starts or connects until a task needs it.

    Args:
        seed: A `.sql` file or any output of `pg_dump`. The `seed` of a task, suite or domain
            takes its place.
        migrate: A shell command that fills the database at `$DATABASE_URL`, or a function that
            gets the database and uses its `url`. It runs before the seed is loaded.
        server: The URL of a server to use, in place of a private one. Only databases of our own
            are created and dropped there.
        sessions: The app's SQLAlchemy `sessionmaker`, or a list of them. From now on its sessions
            go to the episode of the running tool call.
        reclone: Whether to reset by copying the seed again. That is slow, but keeps the order of
            rows in queries that ask for none.
        folder: Where relative paths start and the command runs. By default it is the folder of
            the file that makes this object.
    """

    def __init__(
        self,
        seed: str | Path | None = None,
        *,
        migrate: Migrate | None = None,
        server: str | None = None,
        sessions: Any = None,
        reclone: bool = False,
        folder: str | Path | None = None,
    ) -> None:
        home = Path(folder or callers_folder()).resolve()
        path = None if seed is None else (home / seed).resolve()
        self._recipe = Recipe(path, migrate, home, server or None, reclone)
        if sessions is None:
            sessions = []
        self._factories = list(sessions) if isinstance(sessions, list | tuple) else [sessions]
        self.binds_sessions = bool(self._factories)
        for factory in self._factories:
            from .orm import bind  # which imports SQLAlchemy

            bind(factory)

    def start(self, spec: WorldSpec) -> Start:
        if spec.settings:
            problem = "a PostgreSQL world takes seed and setup instead"
            raise spec.document.error(spec.location, problem)
        recipe = self._recipe
        if spec.seed:
            recipe = recipe._replace(path=spec.seed.resolve())
        seed = Seed.load(recipe)
        return Start(PostgresWorld(seed), seed.version, files=recipe.files())

    def world(self) -> PostgresWorld:
        """The world that holds the bare seed."""
        return PostgresWorld(Seed.load(self._recipe))

    def clone(self) -> Clone:
        """Copy the seed for a lane. If a task has a seed of its own, use its world's `clone`."""
        return self.world().clone()

    def session_maker(self, kind: type) -> Callable[[], object] | None:
        bases = {base.__name__ for base in kind.__mro__ if base.__module__.startswith("sqlalchemy")}
        if "AsyncSession" in bases:
            raise InputError(
                "a tool cannot take an AsyncSession; give the app's async_sessionmaker as "
                "sessions=, and open the session inside the tool"
            )
        if "Session" not in bases:
            return None
        from .orm import new_session

        return partial(new_session, kind, self._factories)

    def __getstate__(self) -> dict[str, Any]:
        if self.binds_sessions:  # The app's module would be imported there with its real database.
            raise InputError(
                "a domain with sessions= cannot be sent to another process as an object; "
                "name it or its suite as file.py:name"
            )
        return vars(self)
