"""An app's folder: which files are the app, and the copy of them in which it runs."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from .._util.files import fingerprint
from ..errors import InputError
from ..sandbox import holds_credentials

MAX_FILES = 20_000
_LARGEST_COPIED = 32 << 20
_LEFT_OUT = re.compile(
    r"\.git|\.hg|\.agentgym|\.hypothesis|\.(pytest|mypy|ruff)_cache|\.tox|\.DS_Store|__pycache__"
)
# What a run, or the user's own use of the app, leaves in its folder.
_OUTPUT = re.compile(
    r"(^|/)baselines?[^/]*(\.json$|/)|(^|/)(report[^/]*\.html|junit[^/]*\.xml)$"
    r"|\.(log|lock\.pid|(db|sqlite3?)([-.][^/]*)?)$"
)
_SOURCE = {".py", ".ini", ".toml"}
_DRIVER = re.compile(rb"\bpostgres(?:ql)?(\+\w+)?://")


class AppFiles:
    """Lists an app's folder once. Credentials and sockets are no part of it.

    Args:
        without: Files that the app is not shown, such as the tasks.
    """

    def __init__(self, folder: Path, without: Collection[Path] = ()) -> None:
        self.folder = folder
        self.folders: list[str] = []
        self.copied: list[str] = []
        self.shared: list[str] = []
        """Installed packages and large files, which every copy only reads."""
        self.withheld: list[str] = []
        """The files that seem to hold credentials."""
        self._without = set(without)
        self._list("")

    @cached_property
    def version(self) -> str:
        """A hash of the app's own files. Installed packages count by their lock files."""
        hashes = {}
        for name in self.copied:
            file = self.folder / name
            if file.is_symlink():
                hashes[ascii(name)] = ascii(file.readlink())
            elif not _OUTPUT.search(name):
                hashes[ascii(name)] = hashlib.sha256(file.read_bytes()).hexdigest()
        for name in self.shared:
            if (self.folder / name).is_file():
                hashes[ascii(name)] = str((self.folder / name).stat().st_size)
        return fingerprint(hashes)

    @cached_property
    def driver(self) -> str:
        """The `+driver` that every PostgreSQL URL in the app's Python has, as SQLAlchemy wants."""
        found: set[bytes] = set()
        for name in self.copied:
            file = self.folder / name
            if (file.suffix in _SOURCE or file.name.startswith(".env")) and file.is_file():
                found.update(_DRIVER.findall(file.read_bytes()))
        return found.pop().decode() if len(found) == 1 else ""

    def environments(self) -> list[Path]:
        """The virtual environments in the folder, outermost first."""
        found = [self.folder / name for name in sorted(self.shared, key=len)]
        return [path for path in found if (path / "pyvenv.cfg").is_file()]

    def copy_to(self, target: Path) -> None:
        for name in self.folders:
            (target / name).mkdir(parents=True, exist_ok=True)
        for name in self.copied:
            try:
                shutil.copy2(self.folder / name, target / name, follow_symlinks=False)
            except FileNotFoundError:
                if not _OUTPUT.search(name):
                    raise

    def _list(self, prefix: str) -> None:
        self.folders.append(prefix)
        for path in sorted((self.folder / prefix).iterdir()):
            name = prefix + path.name
            if _LEFT_OUT.fullmatch(path.name) or path in self._without:
                continue
            if path.name == "node_modules" or _is_environment(path):
                self.shared.append(name)
            elif holds_credentials(self.folder, name):
                self.withheld.append(name)
            elif path.is_symlink():
                self.copied.append(name)
            elif path.is_dir():
                self._list(f"{name}/")
            elif path.is_file() and path.stat().st_size > _LARGEST_COPIED:
                self.shared.append(name)
            elif path.is_file():
                self.copied.append(name)
        if len(self.copied) > MAX_FILES:
            raise InputError(
                f"the app's folder {self.folder} holds more than {MAX_FILES:,} files besides "
                "installed packages; name a smaller one as app.folder"
            )


def _is_environment(path: Path) -> bool:
    marks = [path / "pyvenv.cfg", path / "conda-meta"]
    return any(os.access(mark, os.F_OK) for mark in marks)
