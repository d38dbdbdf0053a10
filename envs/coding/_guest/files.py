"""The workspace as its difference from the repository.

Each changed file has a record, and a deleted one has None.
"""

from __future__ import annotations

import binascii
import os
import stat
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Record = dict[str, Any]

MAX_FILE = 4 << 20
MAX_TOTAL = 16 << 20
MAX_FILES = 2000
MAX_PATH = 1000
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
    """Read a regular file of modest size. A pipe is refused, since it could block for ever."""
    with open(path, "rb", opener=_without_waiting) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(0, "Not a regular file")
        data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise OSError(0, f"Larger than {MAX_FILE >> 20} MB")
    return data


def write(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb", opener=_without_waiting) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(0, "Not a regular file")
        file.write(data)


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK, 0o644)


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
        self._seen: dict[str, tuple[object, Record | None]] = {}

    def scan(self) -> tuple[dict[str, Record | None], list[str]]:
        """The changes, and the paths that were left out of them for being past the limits."""
        files: dict[str, Record | None] = {}
        written: list[tuple[bool, int, str, os.stat_result]] = []
        for path, status in self._walk("", not self._overlaid):
            if status is None:
                files[path] = None
            else:
                written.append(
                    (not os.path.lexists(f"{self._base}/{path}"), status.st_size, path, status)
                )
        room = MAX_TOTAL
        left_out = []
        cacheable_before = time.time_ns() - _CLOCK_TICK
        before, self._seen = self._seen, {}
        # Edited files and small ones come first, so that a heap of output cannot crowd them out.
        for new, size, path, status in sorted(written):
            if new and (size > room or len(files) >= MAX_FILES):
                left_out.append(path)
                continue
            mark = (status.st_ino, status.st_ctime_ns, size)
            try:
                if path in before and before[path][0] == mark:
                    record = before[path][1]
                else:
                    record = self._change(path, status)
            except OSError:
                left_out.append(path)
                continue
            if record and size > room:
                left_out.append(path)
                continue
            if status.st_ctime_ns < cacheable_before:
                self._seen[path] = mark, record
            if record:
                files[path] = record
                room -= size
        return files, left_out

    def _change(self, path: str, status: os.stat_result) -> Record | None:
        original = f"{self._base}/{path}"
        executable = bool(status.st_mode & 0o100)
        was = os.lstat(original) if os.path.isfile(original) else None
        alike = was and was.st_size == status.st_size and bool(was.st_mode & 0o100) == executable
        if was and alike and status.st_size > MAX_FILE and was.st_mtime_ns == status.st_mtime_ns:
            return None
        data = read(f"{self._layer}/{path}")
        if alike and data == read(original):
            return None
        return record_of(data, executable)

    def _walk(self, folder: str, whole: bool) -> Iterator[tuple[str, os.stat_result | None]]:
        """Each regular file in the layer, and each of the repository's that is gone.

        Links and the like never count.
        """
        here = f"{self._layer}/{folder}"
        try:
            entries = {
                entry.name: entry for entry in os.scandir(here) if _counts(folder, entry.name)
            }
            whole = whole or "user.overlay.opaque" in os.listxattr(here)
            statuses = {name: entry.stat(follow_symlinks=False) for name, entry in entries.items()}
        except (PermissionError, FileNotFoundError, NotADirectoryError):
            return  # it was made unreadable, or is changing under us
        if whole and _is_folder(f"{self._base}/{folder}".rstrip("/")):
            for name in set(os.listdir(f"{self._base}/{folder}")) - entries.keys():
                yield from self._gone(folder, name)
        for name, status in statuses.items():
            is_folder, is_file = stat.S_ISDIR(status.st_mode), stat.S_ISREG(status.st_mode)
            if not (is_folder or is_file) or is_folder != _is_folder(
                f"{self._base}/{folder}{name}"
            ):
                yield from self._gone(folder, name)
            if is_folder:
                yield from self._walk(f"{folder}{name}/", whole)
            elif is_file:
                yield folder + name, status

    def _gone(self, folder: str, name: str) -> Iterator[tuple[str, None]]:
        original = f"{self._base}/{folder}{name}"
        if not _counts(folder, name) or os.path.islink(original):
            return
        if os.path.isdir(original):
            for inner in os.listdir(original):
                yield from self._gone(f"{folder}{name}/", inner)
        elif os.path.isfile(original):
            yield folder + name, None


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _counts(folder: str, name: str) -> bool:
    short = len(folder) + len(name) < MAX_PATH
    return short and name not in LEFTOVERS and not name.endswith(".pyc") and name.isprintable()
