"""Read the files that people write, and tell whether they changed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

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


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def stamp(paths: Iterable[Path]) -> tuple[object, ...]:
    """A cheap value that changes when one of the files does."""
    return tuple((path, s.st_mtime_ns, s.st_size) for path in paths if path.exists() and (s := path.stat()))


def fingerprint(*parts: object) -> str:
    """A short version number that follows from content alone."""
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]
