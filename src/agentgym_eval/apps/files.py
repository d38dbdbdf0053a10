"""An app's folder: which files are the app, and the copy of them in which it runs."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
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
# What a run, the user's tools or their own use of the app leave in its folder.
_OUTPUT = re.compile(
    r"(^|/)baselines?[^/]*(\.json$|/)|(^|/)(report[^/]*\.html|junit[^/]*\.xml)$"
    r"|\.(log|lock\.pid|(db|sqlite3?)([-.][^/]*)?|sw[op]|tsbuildinfo|eslintcache)$|~$"
    r"|(^|/)(\.coverage(\.[^/]*)?|coverage\.xml|lcov\.info|nohup\.out)$"
    r"|(^|/)(htmlcov|\.nyc_output|test-results|playwright-report|\.idea|\.vscode)/"
    r"|(^|/)coverage/(lcov-report/|tmp/|coverage-\w+\.json$|clover\.xml$)"
)
# A report may have any name, and may have come through a pipe, so it is known by what it holds.
_MAY_BE_A_REPORT = re.compile(r"(\.(md|markdown|txt|(std)?(out|err)|jsonl?|xml|html?|csv))?")
_REPORT = re.compile(
    rb"\b20\d{6}-\d{6}-[0-9a-f]{4}\b"  # a run's id
    rb"|\A(### )?(PASS|BLOCK|INCONCLUSIVE): .* against "
    rb'|\A\{\s*"verdict": ?"(pass|block|inconclusive)"'
    rb"|\A(<\?xml[^>]*>\s*)?<testsuites?\b"
    rb'|(?m:^[\d,]+ of [\d,]+ tasks? (is|are) weak)|\A\{"tasks":\d+,"weak":'  # an audit
    rb"|, full runs pooled: \d"  # a suite's health
    rb"|\A(### )?\d+ runs compared\n|<title>Reliability and cost<"
    rb"|\A\Z"  # the shell has just made it, for this command to print to
)
_REPORT_HEAD = 1 << 16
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
        names = [*self.copied, *(name for name in self.shared if (self.folder / name).is_file())]
        hashes = {ascii(name): _file_version(self.folder, name) for name in names}
        return fingerprint({name: found for name, found in hashes.items() if found})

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
            if not (path.is_symlink() or os.access(path, os.R_OK)):
                continue
            if _is_installed(path):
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


def mounted_version(mount: Path, without: Collection[Path]) -> str | None:
    """A hash of a file or folder that the app reads. None if it is no part of the app."""
    if mount.is_file() and not holds_credentials(mount.parent, mount.name):
        return _file_version(mount.parent, mount.name)
    if mount.is_dir() and not _is_installed(mount):
        with suppress(InputError):  # so many files are a toolchain or a store of packages
            return AppFiles(mount, without).version
    return None


def _file_version(folder: Path, name: str) -> str | None:
    """None for output, which would make a new candidate of an app that has been blocked."""
    file = folder / name
    if file.is_symlink():
        return ascii(file.readlink())
    if _OUTPUT.search(name):
        return None
    size = file.stat().st_size
    with file.open("rb") as opened:
        if _MAY_BE_A_REPORT.fullmatch(file.suffix) and _REPORT.search(opened.read(_REPORT_HEAD)):
            return None
        if size > _LARGEST_COPIED:
            return str(size)
        opened.seek(0)
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _is_installed(path: Path) -> bool:
    marks = [path / "pyvenv.cfg", path / "conda-meta"]
    return path.name == "node_modules" or any(os.access(mark, os.F_OK) for mark in marks)
