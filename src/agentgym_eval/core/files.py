"""Read the files that people write, tell whether they changed, and write ours so that a full disk loses nothing."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import orjson

from .errors import InputError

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
