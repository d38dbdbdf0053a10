"""The ways to start a sandbox, and which one this machine uses."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from agentgym_eval import InputError
from agentgym_eval.sandbox import Folder, bubblewrap, read_only, scratch_home, why_no_bubblewrap

from .._guest.confine import NOBODY
from .interpreter import Interpreter, interpreter, pytest_files
from .old_python import is_old, pythons_in_image
from .process import Sandbox, SandboxDied
from .repository import WORKSPACE, Repository, git
from .setting import Setting

Role = Literal["shell", "tests"]

NAMES = ("bubblewrap", "podman", "docker", "none")
DEFAULT_IMAGE = f"docker.io/library/python:3.{sys.version_info.minor}"

_GUEST, _KIT = Path(__file__).parents[1] / "_guest", "/opt/agentgym"
_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1]); from _guest.main import main; "
    "del sys.path[0]; main()"
)


@dataclass(frozen=True)
class Backend:
    name: str
    nested: bool = False
    """One sandbox can fork fresh ones, each on an overlay."""

    def start(
        self, role: Role, setting: Setting, base: Folder, mounts: dict[Path, str] | None = None
    ) -> Sandbox:
        """Start a sandbox. It is ready for requests once it has greeted.

        Args:
            mounts: More folders to show read-only, each with its path inside.
        """
        kit = {_GUEST: f"{_KIT}/_guest"}
        kit |= mounts or {}
        libraries = []
        if self.name != "none" and not (setting.python or setting.image):
            kit |= {path: f"{_KIT}/lib/{path.name}" for path in pytest_files()}
            libraries.append(f"{_KIT}/lib")
        if self.nested and role == "tests":
            kit[scratch_home("bases")] = "/bases"
        else:
            kit[base.path] = self.inside(base)
        guest = {
            "role": role,
            "nested": self.nested,
            "isolated": self.name != "none",
            # Outside bubblewrap, the count would be of all the user's processes.
            "counts_processes": self.name == "bubblewrap",
            "limits": setting.limits.model_dump(),
            "base": self.inside(base),
            "root": WORKSPACE,
            "tmp": "/tmp",
            "libraries": libraries,
            "runner": setting.runner,
            "old_python": None,
        }
        if self.name == "bubblewrap":
            return self._bubblewrap(setting, base, kit, guest)
        if self.name == "none":
            return self._bare(setting, guest)
        return self._container(setting, kit, guest)

    def inside(self, base: Folder) -> str:
        return str(base.path) if self.name == "none" else f"/bases/{base.path.name}"

    def _bubblewrap(
        self, setting: Setting, base: Folder, kit: dict[Path, str], guest: dict[str, Any]
    ) -> Sandbox:
        python = _guest_interpreter(setting.python)
        if is_old(setting.python):
            guest["old_python"] = setting.python
        command = [*bubblewrap(), "--chdir", "/"]
        if os.getuid() == 0:  # the guest needs these to become nobody, before it reads a request
            for capability in ["CAP_SETUID", "CAP_SETGID", "CAP_SYS_ADMIN"]:
                command += ["--cap-add", capability]
        if self.nested:
            command += ["--dir", WORKSPACE, "--dir", "/tmp", "--dir", "/scratch"]
        else:
            command += ["--as-pid-1", "--disable-userns"]
            for folder in [WORKSPACE, "/tmp", "/dev/shm"]:
                command += ["--size", str(setting.limits.disk_mb << 20), "--tmpfs", folder]
        packages = packages_in(base.path) if setting.python else frozenset()
        command += _mounts(setting.python, packages)
        for source, target in kit.items():
            command += read_only(source, target)
        command += ["--remount-ro", "/dev", "--remount-ro", "/"]
        guest["under_tmp"] = [
            str(prefix) for prefix in python.prefixes if prefix.is_relative_to("/tmp")
        ]
        guest["under_tmp"] += [target for target in kit.values() if target.startswith("/tmp/")]
        return Sandbox([*command, python.program, *_arguments(_KIT, guest)], {"PATH": _PATH})

    def _container(self, setting: Setting, kit: dict[Path, str], guest: dict[str, Any]) -> Sandbox:
        limits = setting.limits
        python = "python3"
        if setting.python:
            python, guest["old_python"] = pythons_in_image(
                _run(self.name), _image(setting.image), setting.python
            )
        name = f"agentgym-{secrets.token_hex(8)}"
        command = [
            *_run(self.name),
            "--interactive",
            f"--name={name}",
            f"--user={NOBODY}:{NOBODY}",
            "--workdir=/",
        ]
        command += [
            f"--memory={limits.memory_mb + limits.disk_mb}m",
            f"--pids-limit={limits.processes}",
        ]
        command += [f"--shm-size={limits.disk_mb}m"]
        # Podman would fill the workspace from the image, whose history may hold the fix.
        # And runc gives a mount the mode of the folder that it covers, so the user has to own it.
        ours = "notmpcopyup,U" if self.name == "podman" else f"uid={NOBODY},gid={NOBODY}"
        writable = [WORKSPACE, "/tmp"]
        if any(target.startswith("/root/") for target in kit.values()):
            writable.append("/root")  # the image's own is closed to our user
        for folder in writable:
            command += [f"--tmpfs={folder}:rw,exec,mode=1777,size={limits.disk_mb}m,{ours}"]
        command += [f"--volume={source}:{target}:ro" for source, target in kit.items()]
        command += [
            f"--entrypoint={python}",
            _image(setting.image),
            *_arguments(_KIT, guest),
        ]
        return Sandbox(command, None, remove=[self.name, "rm", "--force", name])

    def _bare(self, setting: Setting, guest: dict[str, Any]) -> Sandbox:
        pytest_files()
        work = Folder("work")
        for name in ["root", "tmp"]:
            (work.path / name).mkdir()
            guest[name] = str(work.path / name)
        python = setting.python or sys.executable
        if is_old(setting.python):
            python, guest["old_python"] = sys.executable, python
        command = [python, *_arguments(str(_GUEST.parent), guest)]
        return Sandbox(command, {"PATH": os.environ.get("PATH", _PATH)}, folder=work)


def packages_in(root: Path) -> frozenset[str]:
    """Return the names that a repository can be imported by."""
    names: set[str] = set()
    for folder in [root, root / "src"]:
        for path in [*folder.glob("*/__init__.py"), *folder.glob("*.py")]:
            names.add(path.parent.name if path.stem == "__init__" else path.stem)
    return frozenset(names)


@cache
def _mounts(python: str | None, packages: frozenset[str]) -> list[str]:
    return _guest_interpreter(python).mounts(packages)


def _guest_interpreter(python: str | None) -> Interpreter:
    """The task's Python. If that is too old for the guest, ours runs beside it."""
    theirs = interpreter(python)
    if not is_old(python):
        return theirs
    ours = interpreter(None)
    return replace(theirs, program=ours.program, prefixes=(*theirs.prefixes, *ours.prefixes))


def _arguments(kit: str, guest: dict[str, Any]) -> list[str]:
    flags = ["-I", "-B"]
    if guest["role"] == "shell":
        flags.append("-S")
    return [*flags, "-c", _BOOT, kit, json.dumps(guest)]


def _run(engine: str) -> list[str]:
    runtime = os.environ.get("AGENTGYM_SANDBOX_RUNTIME")
    command = [
        engine,
        "run",
        "--rm",
        "--pull=never",
        "--network=none",
        "--read-only",
        "--log-driver=none",
    ]
    command += [
        "--cap-drop=ALL",
        "--security-opt=no-new-privileges",
        "--security-opt=label=disable",
    ]
    if engine == "podman":
        command.append("--read-only-tmpfs=false")
    if runtime:
        command.append(f"--runtime={runtime}")
    return command


def _image(image: str | None) -> str:
    return image or os.environ.get("AGENTGYM_SANDBOX_IMAGE") or DEFAULT_IMAGE


def copy_from_image(image: str, target: Path) -> None:
    """Copy an image's own checkout, with whatever was built in it, but without its history."""
    command = [
        *_run(choose(image, None).name),
        "--entrypoint=tar",
        image,
        "-cC",
        WORKSPACE,
        "--exclude=.git",
        ".",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        unpacked = subprocess.run(
            ["tar", "-xof", "-", "-C", target], stdin=process.stdout, capture_output=True
        )
    if process.returncode or unpacked.returncode:
        raise InputError(
            f"cannot read {WORKSPACE} from the image {image}; does it have that folder, and tar?"
        )


def choose(image: str | None, python: str | None) -> Backend:
    """Return the backend to use. If none works, raise an `InputError` that says what to install."""
    return _choose(os.environ.get("AGENTGYM_SANDBOX", ""), _image(image), bool(image), bool(python))


@cache
def _choose(named: str, image: str, needs_image: bool, own_python: bool) -> Backend:
    if named and named not in NAMES:
        raise InputError(f"AGENTGYM_SANDBOX is {named!r}; choose from: {', '.join(NAMES)}")
    git(Path("/"), "--version")
    if not (needs_image or own_python):
        pytest_files()
    problems = []
    for name in [named] if named else NAMES[:-1]:
        if needs_image and name in ("bubblewrap", "none"):
            problems.append(f"{name}: it cannot run the task's image")
        elif name != "none" and not shutil.which("bwrap" if name == "bubblewrap" else name):
            problems.append(f"{name}: not installed")
        elif name in ("podman", "docker") and own_python and not needs_image:
            problems.append(f"{name}: it cannot run the task's Python, which is on the host")
        else:
            try:
                return _working(name, image)
            except (SandboxDied, subprocess.TimeoutExpired) as problem:
                problems.append(f"{name}: {problem}")
    raise InputError(
        f"no sandbox works here ({'; '.join(problems)}). On Linux install bubblewrap; elsewhere, "
        f"or for a task's image, install podman or Docker and pull {image}. "
        "AGENTGYM_SANDBOX=none runs the agent's commands as you, with no isolation at all"
    )


def _working(name: str, image: str) -> Backend:
    """Return the backend after trying it out, since systems restrict bubblewrap in many ways."""
    if name == "bubblewrap":
        try:
            return _tried(Backend(name, nested=True))
        except SandboxDied:
            problem = why_no_bubblewrap()
            if problem:
                raise SandboxDied(problem) from None
            if os.getuid() == 0:  # root can only be confined by nesting
                raise
            return _tried(Backend(name))
    if name != "none":
        found = subprocess.run(
            [name, "image", "inspect", image], capture_output=True, text=True, timeout=60
        )
        if found.returncode:
            raise SandboxDied(found.stderr.strip()[-300:])
    return Backend(name)


def _tried(backend: Backend) -> Backend:
    empty = Folder("bases")
    sandbox = backend.start("shell", Setting(Repository(empty.path, "")), empty)
    sandbox.greet()
    sandbox.close()
    return backend
