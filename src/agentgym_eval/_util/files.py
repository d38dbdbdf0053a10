"""Read users' files, tell whether they changed, and write ours so that a full disk loses none."""

import csv
import hashlib
import io
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import orjson

from ..errors import InputError

MAX_TEXT_BYTES = 1 << 30


def read_text(path: Path) -> str:
    """Read a UTF-8 file. Any failure is raised as an `InputError` that names the file."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than the limit of 1 GiB for a text file")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except InputError:
        raise
    except ValueError as error:  # as from "data\01.md" in YAML's double quotes
        raise InputError(f"cannot read {str(path)!r}: {error}") from None


def write_text(path: Path, text: str) -> None:
    """Write a file in place. Use it for output that can be made again. The path may be a pipe."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def replace_text(path: Path, text: str) -> None:
    """Replace a file atomically, so that the old one stays until the new one is complete."""
    with _writing(path):
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file")
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.new")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """Open a file that must not exist yet. It is deleted again if writing it fails."""
    with _writing(path):
        file = path.open("x", encoding="utf-8", newline="\n")
        try:
            with file:
                yield file
        except BaseException:
            path.unlink()
            raise


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "; name a new file" if isinstance(error, FileExistsError) else ""
        raise InputError(f"cannot write {path}: {error.strerror}{hint}") from None


def file_times(paths: Iterable[Path]) -> tuple[object, ...]:
    """The modification times and sizes of files: a cheap way to see that one has changed."""
    found = []
    for path in paths:
        with suppress(OSError, ValueError):  # whoever reads it will say what is wrong
            status = path.stat()
            found.append((path, status.st_mtime_ns, status.st_size))
    return tuple(found)


def files_named_in(command: str, folder: Path) -> list[Path]:
    """The files in a folder that a shell command names, and on which its result may depend."""
    named = [folder / word.strip("'\"<;") for word in command.split()]
    # Unlike `is_file`, `access` takes a word that is too long for a name.
    files = [path for path in named if os.access(path, os.R_OK) and path.is_file()]
    return [path for path in files if path.is_relative_to(folder)]


def fingerprint(*parts: object) -> str:
    """A short hash of values that JSON can hold. The order of keys does not count."""
    try:
        return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]
    except orjson.JSONEncodeError as error:
        raise InputError(f"a value cannot be stored: {error}") from None


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each value of a JSON Lines file with its line number."""
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        try:
            if line.strip():
                yield number, orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}:{number}: not valid JSON Lines: {error.msg}") from None


def read_csv(path: Path, columns: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row of a CSV file with its line number.

    The header is the first row that has all of these columns, with any of the usual separators.
    """
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t"
        )
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            header = _find_header(rows, columns)
            if not header:
                continue
            for name in header:
                if name and header.count(name) > 1:
                    where = f"{path}:{reader.line_num}"
                    raise InputError(f"{where}: the column {name!r} is there twice")
            for row in rows:
                # Files that were joined repeat the header.
                if any(row) and [cell.lower() for cell in row] != header:
                    yield reader.line_num, dict(zip(header, row, strict=False))
            return
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}") from None
    raise InputError(f"{path} needs a header row with the columns {', '.join(columns)}")


def _find_header(rows: Iterator[list[str]], columns: Collection[str]) -> list[str] | None:
    """Read up to the first row that has these columns, and return it in lower case."""
    for row in rows:
        names = [cell.lower() for cell in row]
        if set(columns) <= set(names):
            return names
    return None
