"""Create and drop databases of our own, on a private server or on one that the user names."""

import atexit
import hashlib
import os
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ...errors import InputError
from .process import ServerProcess
from .tables import identifier

Connection = psycopg.Connection[Any]

_OLDEST_VERSION = 14
_OUR_NAME = re.compile(r"(agentgym_([0-9a-f]{12})[0-9a-f]{8})_[0-9a-f]{8}")

_servers: dict[str | None, "Server"] = {}
_starting = threading.Lock()


@dataclass(frozen=True)
class Database:
    """Where one database is, and how to log in to it."""

    settings: dict[str, str] = field(repr=False)
    """libpq's connection parameters, which include the password."""

    @property
    def name(self) -> str:
        return self.settings["dbname"]

    @property
    def address(self) -> str | tuple[str, int]:
        """What a relay connects to: the path of a socket file, or a host and a port."""
        host, port = self.settings["host"], self.settings["port"]
        if host.startswith("/"):
            return f"{host}/.s.PGSQL.{port}"
        return host, int(port)

    @property
    def url(self) -> str:
        """A `postgresql://` URL that reaches it directly."""
        return self.url_at(self.settings["host"], int(self.settings["port"]))

    def url_at(self, host: str, port: int) -> str:
        """The URL for a client that comes through a relay at this host and port."""
        options = dict(self.settings)
        login = quote(options.pop("user"), safe="")
        if "password" in options:
            login += ":" + quote(options.pop("password"), safe="")
        for name in ("dbname", "host", "hostaddr", "port"):
            options.pop(name, None)
        if host.startswith("/"):
            place = ""
            options |= {"host": host, "port": str(port)}
        elif ":" in host:
            place = f"[{host}]:{port}"
        else:
            place = f"{host}:{port}"
        query = urlencode(options, safe="/", quote_via=quote)
        return f"postgresql://{login}@{place}/{self.name}?{query}".removesuffix("?")

    def connect(self, **options: Any) -> Connection:
        """Connect in autocommit mode, with `$1` for parameters, so that `%` is plain text."""
        return psycopg.connect(
            make_conninfo("", **self.settings),
            autocommit=True,
            cursor_factory=psycopg.RawCursor,
            client_encoding="utf8",
            **options,
        )


class Server:
    """A server on which this process keeps databases. Get one with `Server.at`.

    The names of our databases start with a mark, which is a random number and its checksum, so
    no person's database has such a name. A connection that bears the mark stays open while we
    live. Whoever comes next drops the databases whose mark has no connection.
    """

    def __init__(self, url: str | None) -> None:
        self._pid = os.getpid()
        self._mark = _mark(secrets.token_hex(6))
        self._process = None if url else ServerProcess()
        settings = self._process.settings if self._process else _read_url(url or "")
        try:
            self._presence = Database(settings).connect(application_name=self._mark)
        except psycopg.Error as error:
            raise InputError(f"cannot connect to the PostgreSQL server: {error}") from None
        info = self._presence.info
        found = {"host": info.host, "port": str(info.port), "user": info.user}
        if info.password:
            found["password"] = info.password
        self._home = Database(settings | found | {"dbname": info.dbname})
        try:
            self._check_rights()
            self._presence.execute("SET idle_session_timeout = 0")
            self._drop_abandoned()
        except BaseException:
            self._leave()
            raise
        atexit.register(self.close)

    @classmethod
    def at(cls, url: str | None) -> "Server":
        """The server at this URL, or with None the private one, which starts at first use."""
        with _starting:
            if url not in _servers:
                _servers[url] = cls(url)
            return _servers[url]

    @contextmanager
    def new_template(self) -> Iterator[Database]:
        """Make an empty database for the block to fill. It is dropped if the block fails.

        On the private server its owner is a new role, which is a superuser only meanwhile. So a
        seed may create extensions, and an agent's SQL cannot reach this machine's files.
        """
        settings = self._home.settings | {"dbname": self._new_name()}
        if self._process:
            role, password = settings["dbname"], secrets.token_hex(16)
            settings |= {"user": role, "password": password}
            self._run(f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD '{password}'")
            if self._presence.info.server_version >= 150000:
                self._run(f"GRANT SET ON PARAMETER session_replication_role TO {role}")
        database = Database(settings)
        self.create(database, "template0")
        try:
            yield database
        except BaseException:
            self.drop(database.name)
            raise
        finally:
            if self._process:
                self._run(f"ALTER ROLE {role} NOSUPERUSER")
        self._run(  # A database cannot be copied while anybody is connected to it.
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            f"WHERE datname = '{database.name}' AND usename IS NOT NULL"
        )

    def name_beside(self, template: Database) -> Database:
        """A database with the same owner, which does not exist yet."""
        return Database(template.settings | {"dbname": self._new_name()})

    def create(self, database: Database, template: str) -> None:
        owner = identifier(database.settings["user"])
        self._run(f"CREATE DATABASE {database.name} TEMPLATE {template} OWNER {owner}")

    def drop(self, name: str) -> None:
        self._run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    def connect_to(self, database: Database) -> Connection:
        """Connect with our own rights, which on the private server exceed the owner's."""
        return Database(self._home.settings | {"dbname": database.name}).connect()

    def close(self) -> None:
        """Drop all our databases, or stop the private server."""
        if os.getpid() != self._pid or self._presence.closed:
            return
        if not self._process:
            with suppress(psycopg.Error):  # The next run clears what is left.
                for name, mark in self._our_databases():
                    if mark == self._mark:
                        self.drop(name)
        self._leave()

    def _leave(self) -> None:
        self._presence.close()
        if self._process:
            self._process.stop()

    def _new_name(self) -> str:
        return f"{self._mark}_{secrets.token_hex(4)}"

    def _run(self, statement: str) -> None:
        with self._home.connect() as connection:  # of its own, so any thread or fork may call
            connection.execute(statement)

    def _check_rights(self) -> None:
        connection = self._presence
        version = connection.info.server_version // 10000
        if version < _OLDEST_VERSION:
            raise InputError(f"PostgreSQL {version} is too old; use {_OLDEST_VERSION} or later")
        role = identifier(connection.info.user)
        grants = []
        may_create = "SELECT FROM pg_roles WHERE rolname = user AND (rolcreatedb OR rolsuper)"
        if not connection.execute(may_create).rowcount:
            grants.append(f"ALTER ROLE {role} CREATEDB;")
        try:
            connection.execute("SET session_replication_role = replica")
        except psycopg.errors.InsufficientPrivilege:
            grants.append(f"GRANT SET ON PARAMETER session_replication_role TO {role};")
        if grants:
            raise InputError(
                f"the PostgreSQL role {role} lacks rights; have a superuser run: {' '.join(grants)}"
            )

    def _our_databases(self) -> Iterator[tuple[str, str]]:
        """The name and the mark of each database that any run has made under this role."""
        owned = "SELECT datname FROM pg_database WHERE pg_get_userbyid(datdba) = user"
        for (name,) in self._presence.execute(owned).fetchall():
            match = _OUR_NAME.fullmatch(name)
            if match and match[1] == _mark(match[2]):
                yield name, match[1]

    def _drop_abandoned(self) -> None:
        databases = list(self._our_databases())  # first, as a run connects before it creates
        present = self._presence.execute("SELECT application_name FROM pg_stat_activity")
        living = {name for (name,) in present}
        for name, mark in databases:
            if mark not in living:
                self.drop(name)


def _mark(number: str) -> str:
    return f"agentgym_{number}{hashlib.sha256(number.encode()).hexdigest()[:8]}"


def _read_url(url: str) -> dict[str, str]:
    without_driver = re.sub(r"^postgres(ql)?\+\w+://", "postgresql://", url)
    try:
        settings = {name: str(value) for name, value in conninfo_to_dict(without_driver).items()}
    except psycopg.Error:  # whose message may quote the password
        raise InputError("server must be a URL such as postgresql://user@host:5432") from None
    return {"dbname": "postgres"} | settings
