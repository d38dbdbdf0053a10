"""Run one of an app's commands in a fresh copy of its folder, in a sandbox unless told not to."""

import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from site import getuserbase

import orjson

from ..errors import InputError
from ..redaction import redact
from ..sandbox import (
    Folder,
    bubblewrap,
    hidden,
    read_only,
    start_process,
    system_mounts,
    why_no_bubblewrap,
)
from .files import AppFiles
from .relay import Relay, Route, receive_socket
from .toolchain import installed, search_path

GUEST = Path(__file__).with_name("guest.py")
_PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
_ETC = ["ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates"]
_ETC += ["localtime", "timezone", "mime.types", "os-release", "protocols", "services", "fonts"]
_ETC += ["postgresql-common", "java-*", "php", "python3*", "perl"]
_LOG_CHARACTERS = 1200
_LACKS_A_SETTING = re.compile(
    r"KeyError|(?i:\benv\b|\benviron|credential|api.?key|\bnot set\b|\bmust be set\b|"
    r"\b(?:field|is) required\b|\bmissing\b|\bundefined\b|NoneType)"
)


def wants_sandbox() -> bool:
    """Raises `InputError` if there is no sandbox, and the user has not agreed to do without."""
    if os.environ.get("AGENTGYM_SANDBOX") == "none":
        return False
    problem = why_no_bubblewrap()
    if problem:
        raise InputError(
            f"an app runs in a sandbox, and none works here (bubblewrap: {problem}). On Linux, "
            "install bubblewrap. AGENTGYM_SANDBOX=none runs the app as you, with your network, so "
            "that it could reach a real database or service that its code names"
        )
    return True


class Site:
    """What every start of one app shares: its files, its programs, and its sandbox's mounts."""

    def __init__(self, files: AppFiles, commands: str, mounts: Sequence[Path]) -> None:
        self.files = files
        self.sandboxed = wants_sandbox()
        self.path = search_path(files)
        self._commands = commands
        self._mounts = mounts

    @cached_property
    def toolchain(self) -> list[str]:
        """Bubblewrap's arguments for all that the app reads outside its own folder."""
        folder = self.files.folder
        prefixes, others = installed(self._commands, self.path, folder)
        arguments = system_mounts(path for path in prefixes if not path.is_relative_to(folder))
        etc = [path for pattern in _ETC for path in Path("/etc").glob(pattern)]
        for path in sorted({*others, *etc, *self._mounts}):
            if path.exists() and not path.is_relative_to(folder):
                arguments += read_only(path, str(path))
        for mount in self._mounts:
            for path in filter(Path.is_socket, mount.rglob("*")):
                arguments += hidden(path)
        return arguments


class AppProcess:
    """One run of a command. Whatever it starts or writes ends with it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._scratch = Folder("apps")
        self.copy = self._scratch.path / "app"
        """Where we find the app's copy of its folder."""
        self.folder = site.files.folder if site.sandboxed else self.copy
        """Where the app finds it."""
        self._log = self._scratch.path / "log"
        self._log_end: int | None = None
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._line: socket.socket | None = None
        self._relay: Relay | None = None
        for name in ["tmp", "home", "etc"]:
            (self._scratch.path / name).mkdir()
        site.files.copy_to(self.copy)
        for name in site.files.withheld:
            if Path(name).name.startswith(".env"):  # some apps refuse to start without one
                (self.copy / name).touch()

    def start(
        self, command: str, variables: Mapping[str, str], routes: Sequence[Route], port: int = 0
    ) -> None:
        """Start the command, which may reach `routes`, and which we reach on `port`."""
        site = self._site
        arguments = [str(_PYTHON), "-I", "-S", "-c", GUEST.read_text()]
        home, temporary = self._scratch.path / "home", self._scratch.path / "tmp"
        listen = []
        if site.sandboxed:
            addresses = _addresses(routes)
            listen = [(addresses[route.host], route.port) for route in routes]
            arguments = [*self._sandbox(routes, addresses), *arguments]
            home, temporary = Path("/home/sandbox"), Path("/tmp")
        else:
            for name in site.files.shared:
                (self.copy / name).symlink_to(site.files.folder / name)
        basics = {"PATH": site.path, "HOME": str(home), "TMPDIR": str(temporary)}
        basics |= {"LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1", "NO_COLOR": "1"}
        # Packages are found where the user has them, and none can be installed.
        basics |= {"PYTHONUSERBASE": getuserbase(), "UV_NO_SYNC": "1"}
        order = {
            "command": command,
            "folder": str(self.folder),
            "environment": basics | dict(variables),
            "listen": listen,
            "port": port,
        }
        self._line, theirs = socket.socketpair()
        self._line.settimeout(60)
        with theirs, self._log.open("ab") as log:
            self._process = start_process(arguments, stdin=theirs, stdout=log, stderr=log, env={})
        with suppress(OSError):  # it has ended already, as `status` will show
            self._line.sendall(orjson.dumps(order, option=orjson.OPT_APPEND_NEWLINE))
            if listen:
                self._relay = Relay({receive_socket(self._line): route for route in routes})

    def connect(self) -> socket.socket:
        """Open a connection to the app's port. Raises `OSError` if nothing listens there."""
        assert self._line
        with self._lock:
            self._line.sendall(b"?")
            return receive_socket(self._line)

    def status(self, wait: float = 0) -> int | None:
        """Return the command's exit status, or None if it still runs after `wait` seconds."""
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(wait)
        return None

    def interrupt(self) -> None:
        """Press Ctrl-C. What the command prints about that is no part of `explain`."""
        assert self._line
        self._log_end = self._log.stat().st_size
        with self._lock, suppress(OSError):  # it has ended already
            self._line.sendall(b"!")

    def explain(self, problem: str, hints: bool = False) -> str:
        """Return the problem with the end of the app's log, which usually holds the cause."""
        try:
            with self._log.open("rb") as log:
                end = self._log.stat().st_size if self._log_end is None else self._log_end
                start = log.seek(max(0, end - 8 * _LOG_CHARACTERS))
                text = redact(log.read(end - start).decode(errors="replace")).strip()
        except OSError:
            return problem
        if hints:
            problem += f". It ran in a copy of {self._site.files.folder} (app.folder)"
            withheld = ", ".join(self._site.files.withheld[:5])
            if withheld and _LACKS_A_SETTING.search(text):
                problem += f" without {withheld}, so give its settings under app.env"
        if not text:
            return f"{problem}. Its log is empty"
        if len(text) > _LOG_CHARACTERS:
            tail = text[-_LOG_CHARACTERS:]
            text = tail.partition("\n")[2] or tail
        return f"{problem}. Its log ends:\n{text}"

    def end(self) -> None:
        """End the command and all that it started. Its files stay until `remove`."""
        if self._line:
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_RDWR)
            self._line.close()
        if self._process and self.status(wait=10) is None:
            self._process.kill()
            self._process.wait()
        if self._relay:
            self._relay.close()

    def remove(self) -> None:
        self.end()
        self._scratch.remove()

    def _sandbox(self, routes: Sequence[Route], addresses: dict[str, str]) -> list[str]:
        scratch, files = self._scratch.path, self._site.files
        if any(route.port < 1024 for route in routes):
            command = [*bubblewrap(user=0), "--cap-add", "CAP_NET_BIND_SERVICE"]
            user = 0
        else:
            user = os.getuid()
            command = bubblewrap(user)
        command.append("--as-pid-1")  # so that once it has ended, every process inside has
        command += ["--bind", str(scratch / "tmp"), "/tmp"]
        command += ["--bind", str(scratch / "home"), "/home/sandbox", *self._site.toolchain]
        hosts = ["127.0.0.1 localhost sandbox"]
        hosts += [f"{address} {host}" for host, address in addresses.items()]
        own_etc = {
            "hosts": "\n".join(hosts),
            "passwd": f"app:x:{user}:{user}::/home/sandbox:/bin/sh",
        }
        for name, text in own_etc.items():
            (scratch / "etc" / name).write_text(f"{text}\n")
            command += read_only(scratch / "etc" / name, f"/etc/{name}")
        command += ["--bind", str(self.copy), str(files.folder)]
        for name in files.shared:
            command += read_only(files.folder / name, str(files.folder / name))
        return [*command, "--chdir", "/"]


def _addresses(routes: Sequence[Route]) -> dict[str, str]:
    """Give each host a loopback address inside the sandbox, so that two may use the same port."""
    addresses = {}
    for number, route in enumerate(routes, 1):
        if route.host == "localhost":
            addresses[route.host] = "127.0.0.1"
        elif route.host.replace(".", "").isdecimal():
            addresses[route.host] = route.host
        else:
            addresses[route.host] = f"127.0.1.{number}"
    return addresses
