"""One copy of an app with a database and a tap of its own. It plays one trial at a time."""

import asyncio
import http.client
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from .._util.threads import in_thread
from ..errors import InputError, Undecided
from ..graders.rows import counted_changes
from ..message import Json, to_json
from ..sandbox import Folder
from ..tap import Tap
from ..trial import Change
from .databases import PostgresDatabase, SqliteDatabase
from .domain import AppDomain
from .endpoint import send
from .environment import app_environment
from .in_process import Lane
from .process import AppProcess, Site
from .relay import Route

MAX_SETTLING_SECONDS = 30
_POLL_SECONDS = 0.02
_SANDBOX_PORT = 8000


class LiveLane:
    """Make one with `open`. For each trial: `prepare`, talk, `settle`, `wind_down`, read, `reset`.

    Args:
        site: Where the app's process comes from. An app in our own process has none.
    """

    database: PostgresDatabase | SqliteDatabase

    def __init__(self, domain: AppDomain, site: Site | None, tap: Tap) -> None:
        self.tap = tap
        self.process: AppProcess | None = None
        self._domain = domain
        self._app = domain.app
        self._site = site
        self._clone: PostgresDatabase | None = None
        self._scratch: Folder | None = None
        self._writes_as_it_starts = False
        self._is_closing = False
        self._lock = threading.Lock()  # a cancelled step goes on in its thread

    @classmethod
    async def open(cls, domain: AppDomain, site: Site | None) -> "LiveLane":
        return cls(domain, site, await Tap.start(prices=domain.app.prices))

    @property
    def addresses(self) -> Lane:
        tap, url = self.tap, self.database.variables["DATABASE_URL"]
        return Lane(url, f"{tap.keyed_url}/v1", tap.keyed_url, tap.key)

    async def prepare(self, start: Any) -> None:
        """Have the app ready, on this starting world. Raises `InputError` if it does not start."""
        await self._in_turn(self._prepare, start)

    async def settle(self) -> str | None:
        """Wait until there is no model request, open transaction or recent write that counts.

        Returns what the app is still doing, if that never happens.
        """
        seconds, database, ignore = self._app.settle, self.database, self._app.ignore
        began = last_read = time.monotonic()
        rows: tuple[Change, ...] | None = None
        tables: list[str] = []
        while time.monotonic() - began < MAX_SETTLING_SECONDS + 2 * seconds:
            calm = time.monotonic() - max(began, self.tap.last_active)
            is_quiet = calm >= seconds and await in_thread(database.is_quiet, seconds)
            is_due = calm >= seconds and time.monotonic() - last_read >= seconds
            if is_due and not is_quiet and await in_thread(database.is_quiet, 0):
                # Something was written, and only the rows show whether it counts.
                try:
                    earlier, rows = rows, await in_thread(database.changes)
                except Undecided as problem:
                    return str(problem)
                last_read = time.monotonic()
                if earlier is not None:
                    tables = tables_written(earlier, rows, ignore)
                    is_quiet = not tables
            if is_quiet and not self.tap.busy:
                return None
            await asyncio.sleep(max(seconds - calm, _POLL_SECONDS))
        waited = f"{MAX_SETTLING_SECONDS} s after the conversation, the app"
        if tables:
            return (
                f"{waited} was still writing to {', '.join(tables)}; list a log or a heartbeat "
                "under app.ignore"
            )
        return f"{waited} still had a model request or an open transaction"

    async def wind_down(self) -> int | None:
        """Press Ctrl-C, at which many apps finish their work.

        Returns the exit status, or None if the app still runs after `stop_seconds`.
        """
        process = self.process
        assert process
        await in_thread(process.interrupt)
        deadline = time.monotonic() + self._app.stop_seconds
        while process.status() is None and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return process.status()

    async def stop_app(self) -> None:
        """End the app, so that nothing more can be written."""
        if self.process:
            await self._in_turn(self.process.end)

    async def reset(self, keep_app: bool) -> None:
        await self._in_turn(self._reset, keep_app)
        if self.process is None and self._site:
            self.tap.strays.clear()

    async def close(self) -> None:
        self._is_closing = True
        await self._in_turn(self._close)
        await self.tap.close()

    async def _in_turn(self, step: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            with self._lock:
                step(*arguments)

        await in_thread(run)

    def _prepare(self, start: Any) -> None:
        if self._clone and self.process:  # the app was kept from the last trial
            has_ended = self.process.status() is not None
            if has_ended or self._clone.seed is not start.seed or self._clone.was_disturbed():
                self._close()
        if self.process is None:
            self._start(start)
        if self._clone and self._clone.was_disturbed():
            # What its last start wrote is there too, so only a new clone is as the first was.
            self._writes_as_it_starts = True
            self._close()
            self._start(start)
        self.database.begin(start)

    def _start(self, start: Any) -> None:
        site, sqlite = self._site, self._domain.sqlite
        if site:
            self.process = AppProcess(site)
        if sqlite and self.process:
            file = self.process.copy / sqlite
            self.database = SqliteDatabase(start, file, self.process.folder / sqlite)
        elif sqlite:
            self._scratch = Folder("apps")
            file = self._scratch.path / "app.db"
            self.database = SqliteDatabase(start, file, file)
        else:
            self.database = self._clone_of(start)
        if not (site and self.process):
            return
        assert self._app.start
        port = self._app.port or (_SANDBOX_PORT if site.sandboxed else _free_port())
        given = {"PORT": str(port), **self.database.variables, **self.tap.environment()}
        routes = [Route("127.0.0.1", self.tap.port), *self.database.routes, *self._domain.allowed()]
        # Without the trap, the shell would end at Ctrl-C and hide how the app does.
        command = f"trap 'exit $?' INT; {self._app.start}"
        self.process.start(command, app_environment(self._app, given), routes, port)
        self._wait_until_ready(self.process, port)

    def _clone_of(self, start: Any) -> PostgresDatabase:
        if self._clone and self._clone.seed is not start.seed:
            self._drop_clone()
        if self._clone is None:
            site = self._site
            driver = site.files.driver if site else ""
            self._clone = PostgresDatabase(start, bool(site and site.sandboxed), driver)
        return self._clone

    def _wait_until_ready(self, process: AppProcess, port: int) -> None:
        app = self._app
        deadline = time.monotonic() + app.start_seconds
        while not self._is_closing:
            problem = _why_not_ready(process, app.ready, port)
            if problem is None:
                return
            status = process.status(wait=_POLL_SECONDS)
            if status is not None:
                problem = f"the app ended with status {status} before it was ready"
                raise InputError(process.explain(problem, hints=True))
            if time.monotonic() > deadline:
                problem = f"the app was not ready after {app.start_seconds:g} s: {problem}"
                raise InputError(process.explain(problem, hints=True))
        raise InputError("the run was stopped while the app was starting")

    def _reset(self, keep_app: bool) -> None:
        if self._clone is None or self._writes_as_it_starts:
            self._close()
            return
        if not keep_app:
            self._remove_app()
        if not self._clone.reset():
            self._remove_app()

    def _close(self) -> None:
        self._remove_app()
        self._drop_clone()
        self._scratch = None

    def _remove_app(self) -> None:
        process, self.process = self.process, None
        if process:
            process.remove()

    def _drop_clone(self) -> None:
        clone, self._clone = self._clone, None
        if clone:
            clone.close()


def tables_written(
    earlier: Sequence[Change], later: Sequence[Change], ignore: Collection[str]
) -> list[str]:
    """The tables in which two readings of the changes differ, apart from what is ignored."""

    def kept(table: str, row: Json | None) -> Json | None:
        return row and {name: row[name] for name in row if f"{table}.{name}" not in ignore}

    def rows(changes: Sequence[Change]) -> Counter[tuple[str, str]]:
        return Counter(
            (each.table, to_json([kept(each.table, row) for row in [each.before, each.after]]))
            for each in counted_changes(changes, ignore)
        )

    first, second = rows(earlier), rows(later)
    return sorted({table for table, _ in (first - second) + (second - first)})


def _why_not_ready(process: AppProcess, path: str | None, port: int) -> str | None:
    """Some servers listen before their start-up code has run, so only an answer counts."""
    try:
        connection = process.connect()
    except OSError:
        return f"nothing listens on $PORT, which is {port}; if the app has its own, set app.port"
    connection.settimeout(5)
    with suppress(OSError, http.client.HTTPException):
        status = send(connection, "GET", path or "/").status
        if path is None or 200 <= status < 300:
            return None
        return f"GET {path} gives {status}"
    return f"GET {path or '/'} gets no answer; name a path that does as app.ready"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port
