"""Give a process a workspace of its own, and take its privileges away.

Bubblewrap shuts out the host. Where the kernel allows it, we *nest* new namespaces inside, which
gives a size-capped overlay on the repository and lets one warm process fork any number of fresh
sandboxes. Elsewhere the outer sandbox is used once, on a copy.
"""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NOBODY = 65534
UPPER = "/scratch/upper"

_NEW_MOUNTS = 0x20000
_NEW_IPC = 0x8000000
_NEW_USER = 0x10000000
_NEW_PIDS = 0x20000000
_NEW_NETWORK = 0x40000000
_READ_ONLY, _NO_DEVICES_OR_SUID, _BIND = 1, 6, 0x5000
_SET_DUMPABLE, _SET_INTERFACE_FLAGS = 4, 0x8914

_libc = ctypes.CDLL(None, use_errno=True)


def give_up_root(settings: dict[str, Any]) -> None:
    """Become nobody, since root ignores the limit on processes and can read every mount."""
    if settings["nested"] and os.getuid() == 0:
        # A new /proc can only be mounted later if this one has nothing laid over it.
        _mount("proc", "/proc", "proc")
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        _call("prctl", _SET_DUMPABLE, 1, 0, 0, 0)


def fork(settings: dict[str, Any]) -> int:
    """Fork. A nested child is the first process of new namespaces, which end with it."""
    if settings["nested"]:
        user, group = os.getuid(), os.getgid()
        _call("unshare", _NEW_USER | _NEW_MOUNTS | _NEW_PIDS | _NEW_IPC | _NEW_NETWORK)
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"1000 {user} 1")
        _write("/proc/self/gid_map", f"1000 {group} 1")
    if settings["isolated"]:
        # This keeps what we start from reaching our pipes or memory.
        _call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)
    if settings["nested"] or settings["role"] == "tests":
        return os.fork()
    return 0


def enter(settings: dict[str, Any], base: str) -> bool:
    """Move into a fresh workspace, under the limits. Returns whether it is an overlay."""
    root, limits = settings["root"], settings["limits"]
    overlaid = settings["nested"] and _mount_workspace(settings, base)
    if not overlaid:
        import shutil

        # Only the contents, as a container's mount point is not ours to change.
        for entry in os.scandir(base):
            if entry.is_dir(follow_symlinks=False):
                shutil.copytree(entry, f"{root}/{entry.name}", symlinks=True)
            else:
                shutil.copy2(entry, root, follow_symlinks=False)
    if settings["nested"]:
        if settings["role"] == "tests":
            _mount("tmpfs", "/bases", "tmpfs", _READ_ONLY)  # other tasks' repositories
        _bring_up_loopback()
        _write("/proc/sys/user/max_user_namespaces", "0")
        _call("capset", (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
    os.chdir(root)
    _prepare_home(settings)
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_FSIZE, limits["disk_mb"] << 20)
    if settings["isolated"]:
        _limit(resource.RLIMIT_DATA, limits["memory_mb"] << 20)
    if settings["counts_processes"]:
        _limit(resource.RLIMIT_NPROC, limits["processes"])
    return bool(overlaid)


def kill(group: int) -> None:
    """End a command with all that it started.

    The first process of a sandbox can reach even those that left it.
    """
    try:
        os.kill(-1 if os.getpid() == 1 else -group, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        pass


def _mount_workspace(settings: dict[str, Any], base: str) -> bool:
    size = settings["limits"]["disk_mb"]
    _mount("tmpfs", "/scratch", "tmpfs", options=f"size={size}m,nr_inodes={size * 200}")
    for name in ["upper", "work", "tmp", "shm"]:
        os.mkdir(f"/scratch/{name}")
    for path in settings["under_tmp"]:  # an interpreter, which the new /tmp would cover
        os.makedirs(f"/scratch{path}", exist_ok=True)
        _mount(path, f"/scratch{path}", flags=_BIND)
    _mount("/scratch/tmp", "/tmp", flags=_BIND)
    _mount("/scratch/shm", "/dev/shm", flags=_BIND)
    _mount("proc", "/proc", "proc")
    layers = f"lowerdir={base},upperdir={UPPER},workdir=/scratch/work,userxattr"
    try:
        _mount("overlay", settings["root"], "overlay", options=layers)
    except OSError:  # before Linux 5.11
        _mount(UPPER, settings["root"], flags=_BIND)
        return False
    return True


def _bring_up_loopback() -> None:
    endpoint = _call("socket", 2, 2, 0)
    _call(
        "ioctl",
        endpoint,
        _SET_INTERFACE_FLAGS,
        (b"lo".ljust(16, b"\0") + (1).to_bytes(2, sys.byteorder)).ljust(40),
    )
    os.close(endpoint)


def _prepare_home(settings: dict[str, Any]) -> None:
    root, temporary = settings["root"], settings["tmp"]
    home = f"{temporary}/home"
    python = settings["old_python"] or sys.executable
    os.makedirs(f"{home}/bin")
    for name, arguments in {"python": "", "python3": "", "pytest": "-m pytest"}.items():
        _write(f"{home}/bin/{name}", f'#!/bin/sh\nexec "{python}" {arguments} "$@"\n', 0o755)
    _write(
        f"{home}/.gitconfig", "[safe]\ndirectory = *\n[user]\nname = dev\nemail = dev@localhost\n"
    )
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]  # container engines pass the host's on
    os.environ.update(
        HOME=home,
        TMPDIR=temporary,
        LANG="C.UTF-8",
        PATH=f"{home}/bin:{os.path.dirname(python)}:{os.environ.get('PATH', os.defpath)}",
        PYTHONPATH=":".join([f"{root}/src", root, *settings["libraries"]]),
        # With bytecode, an edit of the same length within a second would go unnoticed.
        PYTHONDONTWRITEBYTECODE="1",
    )


def _limit(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _mount(
    source: str, target: str, kind: str = "", flags: int = _NO_DEVICES_OR_SUID, options: str = ""
) -> None:
    _call(
        "mount",
        source.encode(),
        target.encode(),
        kind.encode(),
        ctypes.c_ulong(flags),
        options.encode(),
    )


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(_libc, name)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _write(path: str, text: str, mode: int = 0o644) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT, mode)
    os.write(file, text.encode())
    os.close(file)
