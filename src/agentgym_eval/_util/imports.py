"""Find the object behind `file.py:name` or `module:name`."""

import sys
from pathlib import Path
from typing import Any

from ..errors import InputError, describe, unknown
from .files import read_text
from .neighbours import import_file, import_module


def callers_folder() -> Path:
    """Return the folder of the file that called the function that calls this one."""
    return Path(sys._getframe(2).f_globals.get("__file__", "notebook")).resolve().parent


def anchor(reference: str, folder: Path) -> str:
    """Make a `file.py:name` reference independent of the working directory."""
    source, _, name = reference.rpartition(":")
    if not source.endswith(".py"):
        return reference
    return f"{(folder / source).resolve()}:{name}"


def import_object(reference: str) -> Any:
    """Import the object that a reference names. Any failure is raised as an `InputError`."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"{reference!r} should look like file.py:name or module:name")
    try:
        if source.endswith(".py"):
            path = Path(source).resolve()
            read_text(path)  # This raises a clear error if the file cannot be read.
            module = import_file(path)
        else:
            module = import_module(source)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {source}: {describe(error)}") from error
    if not hasattr(module, name):
        public = [each for each in vars(module) if not each.startswith("_")]
        raise InputError(f"{source}: {unknown('name', name, public)}")
    return getattr(module, name)
