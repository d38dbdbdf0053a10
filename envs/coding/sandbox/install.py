"""The parts of the host that a sandbox shows to a command-line agent."""

from collections.abc import Sequence
from pathlib import Path

from agentgym_eval import InputError, ToolError
from agentgym_eval.sandbox import scratch_home

from .backends import choose, packages_in
from .interpreter import interpreter
from .setting import Setting

_PACKAGES = "lib*/python3*/*-packages"
# Many projects have these, and some publish them by mistake.
_COMMON_NAMES = {"benchmarks", "conftest", "doc", "docs", "examples", "scripts", "setup"}
_COMMON_NAMES |= {"test", "testing", "tests", "tools"}


def install_mounts(install: Sequence[Path], setting: Setting) -> dict[Path, str]:
    """Return the folders to show, each with its path inside the sandbox.

    A virtual environment brings the Python that it was made from, without that one's packages.
    """
    backend = choose(setting.image, setting.python)
    if backend.name == "none":
        raise InputError(
            "a command-line agent needs a sandbox, and with AGENTGYM_SANDBOX=none it would have "
            "your files, your keys and your network"
        )
    _refuse_copies(install, setting)
    shown = {Path("/"), Path("/usr"), Path("/usr/local"), *install}
    if backend.name == "bubblewrap":
        shown.update(interpreter(setting.python).prefixes)
    mounts = {folder: str(folder) for folder in install}
    for folder in install:
        for prefix in sorted(_base_prefixes(folder) - shown):
            mounts |= {prefix / part: str(prefix / part) for part in ["bin", "lib"]}
            for packages in prefix.glob("lib/python3*/*-packages"):
                mounts[scratch_home(f"empty-{len(mounts)}")] = str(packages)
    return mounts


def _base_prefixes(folder: Path) -> set[Path]:
    """Where a virtual environment's Python is installed, in each spelling that its link uses."""
    python = folder / "bin" / "python"
    if not ((folder / "pyvenv.cfg").is_file() and python.is_symlink() and python.exists()):
        return set()
    prefix = python.resolve().parent.parent
    while python.is_symlink() and python.is_relative_to(folder):
        python = python.parent / python.readlink()
    spellings = {prefix, python.parent.parent}
    return {each for each in spellings if each.resolve() == prefix}


def _package_folders(folder: Path) -> list[Path]:
    found = [*folder.glob(_PACKAGES), *folder.glob(f"*/{_PACKAGES}")]
    if any(folder.glob("*.dist-info")):  # as `pip install --target` leaves it
        found.append(folder)
    return found + [vendored for packages in found for vendored in packages.glob("*/_vendor")]


def _refuse_copies(install: Sequence[Path], setting: Setting) -> None:
    """Another copy of the project may hold the fix. We cannot hide it, as the agent may need it."""
    repository = setting.repository
    base = repository.checkout()
    names = packages_in(base.path) - _COMMON_NAMES
    for folder in install:
        copies = []
        if repository.path and repository.path.is_relative_to(folder):
            copies.append(repository.path)
        for packages in _package_folders(folder):
            copies += [
                path for path in packages.iterdir() if path.name.removesuffix(".py") in names
            ]
        if copies:
            raise ToolError(
                f"the agent's install holds {copies[0]}, a copy of this task's project in which "
                "the fix could be looked up"
            )
