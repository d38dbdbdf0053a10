"""Find the programs and libraries that an app needs, so that its sandbox can show just those."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from .files import AppFiles

_DESCRIBE = "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix, sys.path]))"
_PRIVATE_ENVIRONMENT_MARKS = ["pipx_metadata.json", "uv-receipt.toml"]


def search_path(files: AppFiles) -> str:
    """Return the app's PATH: its own packages' programs, and then the user's."""
    folders = [environment / "bin" for environment in files.environments()]
    folders += [modules / ".bin" for modules in node_modules(files.folder)]
    is_active = "VIRTUAL_ENV" in os.environ or "CONDA_PREFIX" in os.environ
    is_private = any(Path(sys.prefix, mark).exists() for mark in _PRIVATE_ENVIRONMENT_MARKS)
    if not (is_active or is_private):  # we were run as .venv/bin/agentgym
        folders.append(Path(sys.executable).parent)
    folders += map(Path, os.environ.get("PATH", os.defpath).split(os.pathsep))
    return os.pathsep.join(dict.fromkeys(str(path) for path in folders if path.is_absolute()))


def node_modules(folder: Path) -> list[Path]:
    """The folders in which Node looks for packages, nearest first."""
    found = [parent / "node_modules" for parent in [folder, *folder.parents]]
    return [path for path in found if path.is_dir()]


def installed(command: str, path: str, folder: Path) -> tuple[set[Path], set[Path]]:
    """Return the prefixes that hold this command's programs, and other folders that they read."""
    programs = []
    for word in ["python3", *re.findall(r"[\w./+-]+", command)]:
        found = shutil.which(str(folder / word) if "/" in word else word, path=path)
        if found:
            programs += [Path(found), *_interpreter_of(Path(found))]
    bins = [Path(entry) for entry in path.split(os.pathsep)]
    bins += [spelling.parent for program in programs for spelling in [program, program.resolve()]]

    prefixes = {Path(sys.base_prefix)}
    folders = set(node_modules(folder))
    for entry in filter(os.path.isdir, bins):
        if entry.name == "shims":  # as of pyenv, which keeps its versions beside them
            folders.add(entry.parent)
        elif entry.name in ("bin", "sbin") and entry.parent not in _homes():
            prefixes.add(entry.parent)
        elif entry.name == "bin":
            folders.add(entry)
    folders.update(program.resolve() for program in programs)
    for program in programs:
        if re.fullmatch(r"python[\d.]*", program.name):
            own_prefixes, libraries = _describe(program)
            prefixes.update(own_prefixes)
            folders.update(libraries)
    prefixes |= {prefix.resolve() for prefix in prefixes}
    return prefixes, folders


def _homes() -> list[Path]:
    """Folders whose `bin` stands beside the user's private data."""
    return [Path.home(), Path.home() / ".local"]


def _interpreter_of(program: Path) -> list[Path]:
    try:
        with program.open("rb") as file:
            named = re.match(rb"#! ?(/\S+)", file.read(512))
    except OSError:
        return []
    return [Path(os.fsdecode(named[1]))] if named else []


@cache
def _describe(python: Path) -> tuple[list[Path], list[Path]]:
    """Ask a Python for its prefixes, and for the folders of its installed packages."""
    try:
        done = subprocess.run(
            [python, "-E", "-c", _DESCRIBE], capture_output=True, cwd="/", timeout=60, check=True
        )
        prefix, base, paths = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return [], []  # the app's own log will say what is wrong with it
    sites = [Path(path) for path in paths if path.endswith("-packages") and Path(path).is_dir()]
    return [Path(prefix), Path(base)], sites
