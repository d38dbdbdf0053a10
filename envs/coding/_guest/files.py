"""The workspace as its difference from the repository.

Each changed file has a record, and a deleted one has None.
"""

from __future__ import annotations

import binascii
import os
import stat
import time
from collections import Counter
from fnmatch import fnmatchcase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Record = dict[str, Any]
    Seen = dict[str, tuple[object, Record | None]]

MAX_FILE = 4 << 20
MAX_TOTAL = 16 << 20
MAX_FILES = 2000
MAX_PATH = 1000
MAX_NAMED = 50
LEFTOVERS = {
    ".git",
    "__pycache__",
    ".pytest_cache",
    ".hypothesis",
    ".mypy_cache",
    ".ruff_cache",
    ".venv",
    ".tox",
}

_PAST_LIMIT = f"Past the limit of {MAX_FILES:,} new files and {MAX_TOTAL >> 20} MB"
_CLOCK_TICK = 50_000_000  # a file written again this soon may keep its timestamps


def record_of(data: bytes, executable: bool) -> Record:
    try:
        record: Record = {"text": data.decode()}
    except UnicodeDecodeError:
        record = {"base64": binascii.b2a_base64(data, newline=False).decode()}
    if executable:
        record["executable"] = True
    return record


def read(path: str) -> bytes:
    with open(path, "rb", opener=_only_regular) as file:
        data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise OSError(0, f"Larger than {MAX_FILE >> 20} MB")
    return data


def write(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb", opener=_only_regular) as file:
        file.write(data)


def _only_regular(path: str, flags: int) -> int:
    """Open a file. A pipe is refused, since it could block for ever."""
    file = os.open(path, flags | os.O_NONBLOCK, 0o644)
    mode = os.fstat(file).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # `open` has its own words for a folder
        os.close(file)
        raise OSError(0, "Not a regular file")
    return file


def apply(files: dict[str, Record | None]) -> None:
    """Change the working directory, replacing whatever is in the way and following no link."""
    for path, record in sorted(files.items(), key=lambda item: item[1] is not None):
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            step = "/".join(parts[:depth])
            if os.path.islink(step) or os.path.isfile(step):
                os.unlink(step)
        if record is not None:
            if os.path.isdir(path):
                import shutil

                shutil.rmtree(path)
            if "text" in record:
                write(path, record["text"].encode())
            else:
                write(path, binascii.a2b_base64(record["base64"]))
            os.chmod(path, 0o755 if record.get("executable") else 0o644)


class Scanner:
    """Finds the changes.

    On an overlay it reads only the upper layer, so its cost does not grow with the repository.
    """

    def __init__(self, base: str, layer: str, overlaid: bool) -> None:
        self._base, self._layer, self._overlaid = base, layer, overlaid
        self._seen: Seen = {}
        self._ignored: list[str] = []
        self._left_out: dict[str, str] = {}

    def ignore(self, patterns: list[str]) -> None:
        """From now on, take no notice of new files that fit these patterns."""
        self._ignored = patterns

    def scan(self) -> tuple[dict[str, Record | None], dict[str, str]]:
        """The changes, and what was left out of them, each with the reason."""
        self._left_out = {}
        settled = time.time_ns() - _CLOCK_TICK
        found = list(self._walk("", not self._overlaid))
        files: dict[str, Record | None] = {path: None for path, status in found if not status}
        written = {path: status for path, status in found if status}
        heaps = {path: self._heap_of(path) for path in written if self._is_new(path)}
        counts = Counter(heaps.values())

        def rank(path: str) -> tuple[int, int, str]:
            """The repository's own files come first, and a heap of output comes last."""
            return counts[heaps[path]] if path in heaps else 0, written[path].st_size, path

        room, places = MAX_TOTAL, MAX_FILES
        before, self._seen = self._seen, {}
        for path in sorted(written, key=rank):
            size = written[path].st_size
            if path in heaps and (not places or room < size <= MAX_FILE):
                self._left_out[heaps[path] if counts[heaps[path]] > 1 else path] = _PAST_LIMIT
                continue
            try:
                record = self._remembered_change(path, written[path], before, settled)
            except OSError as error:
                self._leave_out(path, str(error.strerror))
                continue
            if record and size > room:
                self._leave_out(path, _PAST_LIMIT)
            elif record:
                files[path] = record
                room -= size
                places -= path in heaps
        named = dict(sorted(self._left_out.items())[:MAX_NAMED])
        if len(named) < len(self._left_out):
            named["..."] = f"And {len(self._left_out) - len(named):,} more"
        return files, named

    def _leave_out(self, path: str, why: str) -> None:
        if not self._is_ignored(path):
            self._left_out[path if _is_plain(path) else ascii(path)[1:-1][:200]] = why

    def _is_new(self, path: str) -> bool:
        return not os.path.lexists(f"{self._base}/{path}")

    def _is_ignored(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self._ignored) and self._is_new(path)

    def _heap_of(self, path: str) -> str:
        """What a new file is counted with: its outermost new folder, or its like beside it."""
        *folders, name = path.split("/")
        place = ""
        for folder in folders:
            place += f"{folder}/"
            if self._is_new(place):
                return place
        return f"{place}*{os.path.splitext(name)[1]}"

    def _remembered_change(
        self, path: str, status: os.stat_result, before: Seen, settled: int
    ) -> Record | None:
        """A file that was last written before the time `settled` need not be read again."""
        mark = (status.st_ino, status.st_ctime_ns, status.st_size)
        if path in before and before[path][0] == mark:
            record = before[path][1]
        else:
            record = self._change(path, status)
        if status.st_ctime_ns < settled:
            self._seen[path] = mark, record
        return record

    def _change(self, path: str, status: os.stat_result) -> Record | None:
        original = f"{self._base}/{path}"
        executable = bool(status.st_mode & 0o100)
        was = os.lstat(original) if os.path.isfile(original) else None
        alike = was and was.st_size == status.st_size and bool(was.st_mode & 0o100) == executable
        if was and alike and status.st_size > MAX_FILE and was.st_mtime_ns == status.st_mtime_ns:
            return None
        data = read(path)
        if alike and data == read(original):
            return None
        return record_of(data, executable)

    def _walk(self, folder: str, whole: bool) -> Iterator[tuple[str, os.stat_result | None]]:
        """Each file in the layer, and each of the repository's that is gone."""
        here = f"{self._layer}/{folder}"
        try:
            entries = {entry.name: entry for entry in os.scandir(here) if _counts(entry.name)}
            if "pyvenv.cfg" in entries and self._is_new(folder):
                return  # a virtual environment is a leftover under any name
            whole = whole or "user.overlay.opaque" in os.listxattr(here)
            statuses = {name: entry.stat(follow_symlinks=False) for name, entry in entries.items()}
        except (PermissionError, FileNotFoundError, NotADirectoryError) as error:
            # It was made unreadable, or is changing under us.
            self._leave_out(folder or "./", str(error.strerror))
            return
        if whole and _is_folder(f"{self._base}/{folder}".rstrip("/")):
            for name in set(os.listdir(f"{self._base}/{folder}")) - entries.keys():
                yield from self._gone(folder, name)
        for name, status in statuses.items():
            path, original = folder + name, f"{self._base}/{folder}{name}"
            if self._is_ignored(path):
                continue
            if not _is_plain(path):
                if self._is_new(path):
                    self._leave_out(path, "Its name is too long or cannot be printed")
                continue
            if stat.S_ISLNK(status.st_mode):
                if _target(path) == _target(original):
                    continue
                status = self._followed(path) or status
            is_folder, is_file = stat.S_ISDIR(status.st_mode), stat.S_ISREG(status.st_mode)
            if not (is_folder or is_file) or is_folder != _is_folder(original):
                yield from self._gone(folder, name)
            if is_folder:
                yield from self._walk(f"{path}/", whole)
            elif is_file:
                yield path, status

    def _followed(self, link: str) -> os.stat_result | None:
        """The status of the repository's file that a link leads to, which is taken as a copy.

        No link is ever made for grading, since one to a folder could stand in for the tests.
        """
        try:
            status = os.stat(link)
        except OSError:
            return None  # it leads nowhere for the agent either
        if stat.S_ISREG(status.st_mode) and os.path.realpath(link).startswith(f"{os.getcwd()}/"):
            return status
        self._leave_out(link, "A link to a folder, or out of the repository")
        return None

    def _gone(self, folder: str, name: str) -> Iterator[tuple[str, None]]:
        path, original = folder + name, f"{self._base}/{folder}{name}"
        if not (_counts(name) and _is_plain(path)):
            return
        if os.path.islink(original):
            self._leave_out(path, "One of the repository's links was removed")
        elif os.path.isdir(original):
            for inner in os.listdir(original):
                yield from self._gone(f"{path}/", inner)
        elif os.path.isfile(original):
            yield path, None


def _target(link: str) -> str | None:
    try:
        return os.readlink(link)
    except OSError:
        return None


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _counts(name: str) -> bool:
    return name not in LEFTOVERS and not name.endswith(".pyc")


def _is_plain(path: str) -> bool:
    return len(path) < MAX_PATH and path.isprintable()
