"""Build, with uv, a virtual environment that has the packages of a commit's time.

A mined folder keeps each one's exact versions in `environments/NAME.txt`, from which the
environment itself, in `.venvs/NAME`, can be made again anywhere.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from datetime import date
from functools import cache
from pathlib import Path

from filelock import FileLock

from agentgym_eval import InputError

OLDEST_PYTHON = 8  # the sandbox's own code needs 3.8
_EARLIEST = date(2020, 1, 1)  # older packages seldom work on that
_SECONDS = 900
# A build runs other people's code, so it gets no keys but those for the package index.
_PASSED_ON = re.compile(r"UV_.*|SSL_CERT_.*|XDG_.*|.*_PROXY|PATH|HOME|TMPDIR", re.IGNORECASE)


class BuildFailed(InputError):
    """uv could not do it, which may be the network's fault and not the commit's."""


def cutoff(day: date) -> date:
    """Return the day whose packages a commit gets. It is the same for half a year."""
    if day.month <= 6:
        return max(_EARLIEST, date(day.year, 7, 1))
    return max(_EARLIEST, date(day.year + 1, 1, 1))


def python_for(day: date) -> str:
    """Return the newest installed version, such as 3.11, that was out before that day's year.

    Failing that, it is the oldest installed.
    """
    installed = sorted(_pythons())
    if not installed:
        raise InputError(f"uv finds no Python 3.{OLDEST_PYTHON} or later")
    known_then = [minor for minor in installed if 2011 + minor < day.year]  # 3.8 came out in 2019
    return f"3.{max(known_then, default=installed[0])}"


def program_of(version: str) -> str:
    program = _pythons().get(int(version.removeprefix("3.")))
    if not program:
        raise InputError(f"Python {version} is needed; install it: uv python install {version}")
    return program


@cache
def _pythons() -> dict[int, str]:
    """Return the installed CPythons by their minor version, including pyenv's."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [os.environ.get("PATH", os.defpath), *map(str, sorted(pyenv.glob("versions/*/bin")))]
    listed = uv(
        "python", "list", "--only-installed", "--output-format=json", PATH=os.pathsep.join(folders)
    )
    found: dict[int, str] = {}
    for python in json.loads(listed):
        version = re.fullmatch(r"cpython-3\.(\d+)\.\d+-.*", python["key"])
        if version and int(version[1]) >= OLDEST_PYTHON:
            found.setdefault(int(version[1]), python["path"])
    return found


def environment(folder: Path, day: date, requirements: Sequence[str], project: str) -> Path:
    """Return a Python that has these requirements as of that day, but never the project itself."""
    version, until = python_for(day), cutoff(day)
    wanted = "\n".join(sorted(set(requirements)))
    digest = hashlib.sha256(f"{version}\n{wanted}".encode()).hexdigest()[:8]
    pins = folder / "environments" / f"{until}-{digest}.txt"
    with _lock(pins):
        if not pins.exists():
            resolved = uv(
                *["pip", "compile", "-", "--no-header", "--no-annotate"],
                f"--python={program_of(version)}",
                f"--exclude-newer={until}",
                f"--no-emit-package={project}",
                given=wanted,
            )
            pins.parent.mkdir(exist_ok=True)
            pins.write_text(f"# Python {version}, packages until {until}\n{resolved}")
    return build(pins)


def build(pins: Path) -> Path:
    """Return the Python for a file of exact versions, making it unless it is there and whole."""
    venv = _venv(pins)
    python, finished = venv / "bin" / "python", venv / "finished"
    with _lock(pins):
        text = pins.read_text(encoding="utf-8-sig", errors="replace")
        mark = os.fsencode(venv) + f"\n{text}".encode()  # with its place, as a copy would not work
        if python.exists() and finished.exists() and finished.read_bytes() == mark:
            return python
        heading = re.match(r"# Python (3\.\d+), packages until ([\d-]+) *\n", text)
        if not heading:
            raise InputError(f"{pins} does not start with the line that names its Python")
        program = program_of(heading[1])
        shutil.rmtree(venv, ignore_errors=True)
        uv("venv", "--no-project", f"--python={program}", str(venv))
        uv(
            *["pip", "install", "--no-deps", "--compile-bytecode", f"--requirements={pins}"],
            f"--python={python}",
            f"--exclude-newer={heading[2]}",  # for the tools that build a source package
        )
        finished.write_bytes(mark)
    return python


def _venv(pins: Path) -> Path:
    return pins.parents[1] / ".venvs" / pins.stem


def _lock(pins: Path) -> FileLock:
    home = _venv(pins).parent
    home.mkdir(exist_ok=True)
    (home / ".gitignore").write_text("*\n")
    return FileLock(home / f"{pins.stem}.lock")


def uv(*arguments: str, given: str = "", **variables: str) -> str:
    """Run uv and return what it prints. It never downloads a Python."""
    try:
        from uv import find_uv_bin
    except ImportError:
        raise InputError("mining needs uv: install the extra agentgym-eval[coding]") from None
    passed_on = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    try:
        done = subprocess.run(
            [find_uv_bin(), "--color=never", *arguments],
            input=given,
            capture_output=True,
            text=True,
            errors="replace",
            cwd="/",  # away from any project's settings
            env=passed_on | variables | {"UV_PYTHON_DOWNLOADS": "never"},
            timeout=_SECONDS,
            umask=0o022,  # root's sandboxes read the files as nobody
        )
    except subprocess.TimeoutExpired:
        raise BuildFailed(f"uv {arguments[0]} took more than {_SECONDS} s") from None
    if done.returncode:
        said = re.sub(r"\w+://\S+", "<address>", " ".join(done.stderr.split()))
        raise BuildFailed(f"uv {arguments[0]}: {said[-500:]}")
    return done.stdout
