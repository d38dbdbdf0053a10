"""Read the files that people write, tell whether they changed, and write ours so that a full disk loses nothing."""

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
    """For what can be made again. The path may be a pipe."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def replace_text(path: Path, text: str) -> None:
    """For what must not be lost: the old file stands until the new one is whole."""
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
    """A file that did not exist, and that is gone again unless it was written to its end."""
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
        way = "; name a new file" if isinstance(error, FileExistsError) else ""
        raise InputError(f"cannot write {path}: {error.strerror}{way}") from None


def stamp(paths: Iterable[Path]) -> tuple[object, ...]:
    """A cheap value that changes when one of the files does."""
    found = []
    for path in paths:
        with suppress(OSError, ValueError):  # whoever reads it will say what is wrong
            status = path.stat()
            found.append((path, status.st_mtime_ns, status.st_size))
    return tuple(found)


def fingerprint(*parts: object) -> str:
    """A short version number that follows from content alone."""
    try:
        return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]
    except orjson.JSONEncodeError as error:
        raise InputError(f"a value cannot be stored: {error}") from None


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with its line number."""
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        try:
            if line.strip():
                yield number, orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}:{number}: not valid JSON Lines: {error.msg}") from None


def read_csv(path: Path, columns: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line number. The header is the first row that, with some separator, has these columns."""
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t"
        )
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            headers = ([cell.lower() for cell in row] for row in rows)
            if header := next((names for names in headers if set(columns) <= set(names)), None):
                for name in filter(None, header):
                    if header.count(name) > 1:
                        raise InputError(
                            f"{path}:{reader.line_num}: the column {name!r} is there twice"
                        )
                for row in filter(any, rows):
                    if [cell.lower() for cell in row] != header:  # as in files that were joined
                        yield reader.line_num, dict(zip(header, row, strict=False))
                return
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}") from None
    raise InputError(f"{path} needs a header row with the columns {', '.join(columns)}")
