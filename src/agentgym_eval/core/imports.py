"""Find the object behind `file.py:name` or `module:name`."""

import importlib
import inspect
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError, describe, unknown
from .files import fingerprint, read_text

_importing = threading.RLock()  # or another thread could find a file half run


def anchor(reference: str, folder: Path) -> str:
    """Make a `file.py:name` reference independent of the working directory."""
    source, _, name = reference.rpartition(":")
    return f"{(folder / source).resolve()}:{name}" if source.endswith(".py") else reference


def import_object(reference: str) -> Any:
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"{reference!r} should look like file.py:name or module:name")
    try:
        with _importing:
            module = _import_file(Path(source).resolve()) if source.endswith(".py") else _import_module(source)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {source}: {describe(error)}") from error
    if not hasattr(module, name):
        raise InputError(f"{source}: {unknown('name', name, (n for n in vars(module) if n[0] != '_'))}")
    return getattr(module, name)


def _import_module(name: str) -> ModuleType:
    with _searching(Path.cwd()):
        return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Run a file once for each content that it has had, under a name that shadows no real module."""
    source = read_text(path)
    name = f"_agentgym_{path.stem}_{fingerprint(str(path), source)}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            with _searching(Path.cwd()), _searching(path.parent):
                exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Let a file import its neighbours and the project in the working directory."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def source_version(*functions: Any) -> str:
    """A version that follows the text of the files that define these functions or objects."""
    files, loose = set(), []
    for function in functions:
        function = inspect.unwrap(getattr(function, "func", function))
        defined = function if inspect.isroutine(function) or inspect.isclass(function) else type(function)
        file = getattr(sys.modules.get(defined.__module__), "__file__", None) or ""
        if file.endswith(".py") and Path(file).is_file():
            files.add(file)
        elif code := getattr(defined, "__code__", None):  # typed into a notebook or a prompt
            loose.append([code.co_code.hex(), [c for c in code.co_consts if isinstance(c, str)]])
    return fingerprint(sorted(read_text(Path(file)) for file in files), loose)
