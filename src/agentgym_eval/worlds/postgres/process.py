"""Run a PostgreSQL server from this machine's binaries, for as long as this process lives.

A small shell script keeps the server. It waits for the end of a pipe that we hold, which comes
however we die, and then stops the server and removes its folder.
"""

import fcntl
import os
import pwd
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg

from ...errors import InputError

_PREFIX = "agentgym-pg-"
_MARKER = "locked"  # It is written once the folder is locked, so a new folder is never cleared.
_START_SECONDS = 120
_PLACES = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
]
_KEEPER = """
bin=$1 folder=$2 locale=$3
trap 'rm -rf "$folder"' EXIT
"$bin/initdb" -D "$folder/data" -U agentgym --pwfile="$folder/password" -A scram-sha-256 \
    -E UTF8 --locale="$locale" --no-sync </dev/null >/dev/null || exit
"$bin/postgres" -D "$folder/data" -k "$folder" -p 5432 -c listen_addresses= -c timezone=UTC \
    -c fsync=off -c synchronous_commit=off -c full_page_writes=off -c jit=off \
    -c wal_level=minimal -c max_wal_senders=0 -c max_connections=400 \
    -c log_min_messages=fatal </dev/null &
read -r _
# A server that is only just starting ignores the signal.
while kill -QUIT $! 2>/dev/null; do sleep 0.02; done
"""


def find_program(name: str) -> Path:
    """Find one of PostgreSQL's programs on the PATH, or else the newest that is installed."""
    on_path = shutil.which(name)
    if on_path:
        return Path(on_path)
    found = [path for place in _PLACES for path in Path("/").glob(f"{place}/{name}")]
    if not found:
        raise InputError(
            f"PostgreSQL's {name} was not found; install it with `apt-get install postgresql`, "
            "`dnf install postgresql-server` or `brew install postgresql`, or put it on the PATH"
        )
    return max(found, key=lambda path: [int(part) for part in re.findall(r"\d+", str(path))])


class ServerProcess:
    """A running server that listens only on a socket file, in a folder that only we can enter."""

    def __init__(self) -> None:
        binaries = find_program("initdb").resolve().parent
        account = _account()
        _clear_abandoned_folders(account.get("user", os.geteuid()))
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_temporary_folder()))
        self._lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.folder / _MARKER).touch()

        password = secrets.token_hex(16)
        (self.folder / "password").write_text(password)
        if account:
            for path in (self.folder, self.folder / "password"):
                os.chown(path, account["user"], account["group"])
        self.settings = {
            "host": str(self.folder),
            "port": "5432",
            "user": "agentgym",
            "password": password,
            "dbname": "postgres",
        }
        """How its superuser connects."""

        locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        with tempfile.TemporaryFile() as log:
            self._keeper = subprocess.Popen(
                ["/bin/sh", "-c", _KEEPER, "agentgym", binaries, self.folder, locale],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": locale},
                start_new_session=True,  # Ctrl-C is ours to handle.
                **account,
            )
            if not self._wait_until_ready(log.fileno()):
                self.stop()
                log.seek(0)
                said = log.read().decode(errors="replace").strip()
                raise InputError(f"PostgreSQL in {binaries} did not start: {said}")

    def stop(self) -> None:
        with suppress(BrokenPipeError):
            self._keeper.communicate(b"\n")  # A forked child may hold the pipe open.
        os.close(self._lock)

    def _wait_until_ready(self, log: int) -> bool:
        deadline = time.monotonic() + _START_SECONDS
        address = psycopg.conninfo.make_conninfo("", **self.settings).encode()
        while self._keeper.poll() is None and time.monotonic() < deadline:
            if psycopg.pq.PGconn.ping(address) == psycopg.pq.Ping.OK:
                return True
            for line in os.pread(log, 1 << 16, 0).splitlines():
                if b"FATAL" in line and b"starting up" not in line:
                    return False
            time.sleep(0.02)
        return False


def _account() -> dict[str, Any]:
    """Whom the server runs as, in `Popen`'s terms. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _temporary_folder() -> Path:
    """The usual one, unless it is too long for a socket's path or closed to the server's user."""
    folder = Path(tempfile.gettempdir())
    is_open = all(path.stat().st_mode & 0o001 for path in [folder, *folder.parents])
    is_writable = folder.stat().st_mode & 0o002  # or that user could not remove its own folder
    if len(str(folder)) > 60 or (os.geteuid() == 0 and not (is_open and is_writable)):
        return Path("/tmp")
    return folder


def _clear_abandoned_folders(owner: int) -> None:
    """Remove what is left if a keeper was killed too, as when a container is stopped."""
    for marker in _temporary_folder().glob(f"{_PREFIX}*/{_MARKER}"):
        with suppress(OSError):  # It is in use, or has just gone.
            folder = os.open(marker.parent, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(folder).st_uid == owner:
                    shutil.rmtree(marker.parent)
            finally:
                os.close(folder)
