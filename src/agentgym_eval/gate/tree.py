"""Tell whether the working tree is as it was when an earlier gate stopped."""

import hashlib
import inspect
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from .._util.files import fingerprint
from ..runs.plan import Plan, git

MAX_FILES = 50_000
MAX_BYTES_READ = 1 << 28
_CACHES = {
    ".git",
    ".agentgym",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
}


def project_folders(plan: Plan, agent: object) -> list[Path]:
    """The repository, or else the working directory, and the folders of the suite and the agent."""
    folders = [
        Path(git("rev-parse", "--show-toplevel") or "."),
        *_agent_folders(agent, plan.agent.spec),
    ]
    if plan.suite.app:
        folders += [plan.suite.app.folder, plan.suite.app.app_folder]
    # A suite that was built in Python has no source. The folder of "file.py:name" is its parent.
    elif plan.suite.source and not plan.suite.bundled:
        source = Path(plan.suite.source)
        folders.append(source if source.is_dir() else source.parent)
    return folders


def tree_version(folders: list[Path], ledger: Path, outputs: Iterable[str]) -> str | None:
    """Hash every file in these folders, tracked by git or not. None if some cannot be read.

    Caches, the ledger, `outputs` and the files that this process prints to are left out. A virtual
    environment counts by the names and versions of its packages.
    """
    ledger = ledger.resolve()
    skipped = {str(Path(file).resolve()) for file in outputs} | {str(ledger)}
    beside_ledger = (f"{ledger}-", f"{ledger}.")
    printed_to = _printed_to()
    visited: set[str] = set()
    every = (file for folder in folders for file in _files(str(folder), visited))
    try:
        found = list(islice(every, MAX_FILES + 1))
        if len(found) > MAX_FILES:
            return None
        files = [
            (path, status)
            for path, status in found
            if path not in skipped
            and not path.startswith(beside_ledger)
            and (status.st_dev, status.st_ino) not in printed_to
        ]
        return fingerprint(sorted(_versions(files)))
    except OSError:
        return None


def _files(folder: str, visited: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each file's path and status. Links are followed, and no folder is entered twice."""
    folder = os.path.realpath(folder)
    if folder in visited:
        return
    visited.add(folder)
    if Path(folder, "pyvenv.cfg").exists():
        for pattern in ["lib/*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"]:
            yield from ((str(package), package.stat()) for package in Path(folder).glob(pattern))
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name not in _CACHES]
    for entry in entries:
        if entry.is_dir():
            yield from _files(entry.path, visited)
        elif entry.is_file():
            yield entry.path, entry.stat()


def _versions(files: list[tuple[str, os.stat_result]]) -> Iterator[str]:
    """Describe each file by a hash of its contents, since a fresh checkout has new timestamps.

    The largest files of a large tree are described by size and timestamp instead.
    """
    read = 0
    for path, status in sorted(files, key=lambda file: (file[1].st_size, file[0])):
        if stat.S_ISDIR(status.st_mode):
            yield ascii(path)
            continue
        read += status.st_size
        if read > MAX_BYTES_READ:
            yield ascii((path, status.st_size, status.st_mtime_ns))
            continue
        with Path(path).open("rb") as file:
            yield ascii((path, hashlib.file_digest(file, "sha256").hexdigest()))


def _printed_to() -> set[tuple[int, int]]:
    """The device and inode of standard output and error, as after `> gate.log`."""
    found = set()
    for descriptor in [1, 2]:
        with suppress(OSError):
            status = os.fstat(descriptor)
            found.add((status.st_dev, status.st_ino))
    return found


def _agent_folders(agent: object, spec: object) -> list[Path]:
    """The folder of the agent's file or outermost package. A model has none."""
    agent = getattr(agent, "connect", agent)  # an App's
    if callable(agent):
        name = getattr(inspect.unwrap(getattr(agent, "func", agent)), "__module__", None) or ""
    elif isinstance(spec, str):
        name = spec.rpartition(":")[0]
        if name.endswith(".py"):
            return [Path(name).parent]
    else:
        return []
    module = sys.modules.get(name.partition(".")[0])
    if hasattr(module, "__path__"):
        return [Path(folder) for folder in getattr(module, "__path__", [])]
    file = getattr(module, "__file__", None)
    return [Path(file).parent] if file else []
