"""Build bubblewrap's command line, and find out whether it works on this machine."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

# Not all of /usr, since projects are often kept in /usr/src.
_PARTS = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg"]
_SYSTEM = ["/etc/alternatives", "/etc/ld.so.cache"]


def bubblewrap(user: int = 1000) -> list[str]:
    """Return the start of a command that has no files, privileges or network, and dies with us.

    Add mounts to it, then the program, and run it with `start_process`.

    Args:
        user: The id that the program has. Root stays root, without its capabilities.
    """
    command = [shutil.which("bwrap") or "bwrap", "--die-with-parent", "--new-session"]
    command += ["--cap-drop", "ALL"]
    command += [f"--unshare-{space}" for space in ["pid", "net", "ipc", "uts", "cgroup-try"]]
    command += ["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
    if os.getuid() != 0:
        command += ["--unshare-user", "--uid", str(user), "--gid", str(user)]
    return command


def system_mounts(prefixes: Iterable[Path] = ()) -> list[str]:
    """Return the arguments that show the system's programs, and those under these prefixes."""
    arguments = []
    for path in map(Path, [f"/{part}" for part in _PARTS] + _SYSTEM):
        if path.is_symlink() and path.parent == Path("/"):
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += read_only(path, str(path))
    for prefix in sorted({Path("/usr"), Path("/usr/local"), *prefixes} - {Path("/")}):
        for part in _PARTS:
            if (prefix / part).exists():
                arguments += read_only(prefix / part, str(prefix / part))
    return arguments


def read_only(source: Path, target: str) -> list[str]:
    """Return the arguments for a read-only mount.

    The folders on the way are made first, since bubblewrap would make them private to root.
    """
    return ["--dir", str(Path(target).parent), "--ro-bind", str(source), target]


def hidden(path: Path) -> list[str]:
    """Return the arguments that cover a file or folder which an earlier mount shows."""
    if path.is_dir():
        return ["--tmpfs", str(path), "--remount-ro", str(path)]
    if path.exists():
        return ["--ro-bind", "/dev/null", str(path)]
    return []


def why_no_bubblewrap() -> str | None:
    """Say why bubblewrap cannot be used here, or return None if it can.

    It is tried out, since systems restrict it in many ways.
    """
    if not shutil.which("bwrap"):
        return "not installed"
    return _complaint((*bubblewrap(), *system_mounts(), "/bin/sh", "-c", ":"))


@cache
def _complaint(command: tuple[str, ...]) -> str | None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode:
        return done.stderr.strip()[-400:] or f"it ended with status {done.returncode}"
    return None
