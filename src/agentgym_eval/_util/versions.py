"""Versions of tools, graders, users and agents.

A version is a hash of the file that defines the code, and of the project's files that it imports.
"The project" means the user's own files: not the standard library, installed packages or this SDK.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .files import fingerprint, read_text
from .neighbours import find_neighbour, find_usual, folders_of, is_library
from .syntax import parse_python

_SDK = __name__.partition(".")[0]


class Version(NamedTuple):
    """A version has two hashes, because stored baselines hold only the first."""

    own: str
    """Hash of the text of the files that define the code."""
    imported: str
    """Hash of the project's other files that those import, at any depth, or "" for none."""
    files: frozenset[Path]
    """The project's files that the two hashes cover."""


def version_of(*code: Any, beside: Iterable[Path] = ()) -> Version:
    """The version of these functions or objects. The files in `beside` count as imported."""
    defining: dict[str, Path | None] = {}
    without_file = []
    for each in map(innermost, code):
        file = _file(each)
        if file in defining:
            continue
        if file.endswith(".py") and Path(file).is_file():
            defining[file] = home_of(each)
            continue
        body = getattr(_definition(each), "__code__", None)
        if body:  # It was typed into a notebook or at a prompt.
            texts = [constant for constant in body.co_consts if isinstance(constant, str)]
            without_file.append([body.co_code.hex(), texts])
    own = fingerprint(sorted(read_text(Path(file)) for file in defining), without_file)

    homes = {home for home in defining.values() if home}
    extra = {file for file in map(_in_project, beside) if file}
    files = with_imports(homes | extra)
    imported = ""
    if files - homes:
        imported = fingerprint(contents(files - homes))
    return Version(own, imported, frozenset(files))


def innermost(function: Any) -> Any:
    """The function inside any `partial` and decorators."""
    return inspect.unwrap(getattr(function, "func", function))


def home_of(value: Any) -> Path | None:
    """The project's file that defines a module, a function, a class, or an object's class."""
    if inspect.ismodule(value):
        module = value.__name__
    else:
        module = getattr(_definition(value), "__module__", "")
    if is_sdk_module(module):
        return None
    return _in_project(_file(value))


def is_sdk_module(name: object) -> bool:
    return str(name).partition(".")[0] == _SDK


def contents(files: Iterable[Path]) -> list[str]:
    """A hash of each file, without its path and line endings, which differ between checkouts."""
    return sorted(
        fingerprint(file.read_text(encoding="utf-8-sig", errors="backslashreplace"))
        for file in files
    )


def with_imports(start: set[Path]) -> set[Path]:
    """These files and the project's files that they import, at any depth and inside functions."""
    found = set(start)
    waiting = [(file, folders_of(file)) for file in sorted(start)]
    while waiting:
        file, folders = waiting.pop()
        for imported in _direct_imports(file, folders):
            if imported not in found:
                found.add(imported)
                waiting.append((imported, folders_of(imported) or folders))
    return found


def _direct_imports(file: Path, folders: list[Path]) -> Iterator[Path]:
    places: dict[str, Path | None] = {}
    for level, name in sorted(parse(file).imports):
        top, *rest = name.split(".")
        place: Path | None
        if level:
            place = file.parents[min(level, len(file.parents)) - 1].joinpath(top)
        else:
            if top not in places:
                places[top] = _find(top, file, folders)
            place = places[top]
        if place:
            imported = _module_file(place, rest)
            if imported:
                yield imported


def _definition(value: Any) -> Any:
    """The value itself if it is a function or a class, and otherwise its class."""
    if inspect.isroutine(value) or inspect.isclass(value):
        return value
    return type(value)


def _file(value: Any) -> str:
    if not inspect.ismodule(value):
        value = sys.modules.get(getattr(_definition(value), "__module__", None) or "")
    return getattr(value, "__file__", None) or ""


def _in_project(file: str | Path) -> Path | None:
    if not str(file).endswith(".py"):
        return None
    path = Path(file).resolve()
    if path.is_file() and not is_library(path):
        return path
    return None


def _find(name: str, importer: Path, folders: list[Path]) -> Path | None:
    """The project's file or package that a top-level name stands for."""
    if name == _SDK:
        return None
    place = (
        find_neighbour(name, folders)
        or find_usual(name)
        or find_neighbour(name, [importer.parent, Path.cwd()])
    )
    if place and not is_library(place):
        return place
    return None


def _module_file(place: Path, inside: list[str]) -> Path | None:
    """The project's file for the submodule named by `inside`, in the file or package at `place`."""
    if place.is_file() and place.suffix == ".py":
        return None if inside else _in_project(place)
    stem = place.joinpath(*inside)
    return _in_project(stem / "__init__.py") or _in_project(f"{stem}.py")


class ParsedModule(NamedTuple):
    imports: set[tuple[int, str]]
    """For each import, the number of leading dots and the rest of the name."""
    words: set[str]
    """The strings that could name a file or a variable."""


def parse(module: Path) -> ParsedModule:
    """Find a module's imports and short strings, without running it."""
    try:
        return _parse_source(read_text(module))
    except (InputError, SyntaxError, ValueError):  # if it is ever imported, that fails and says why
        return ParsedModule(set(), set())


@lru_cache(maxsize=1024)
def _parse_source(source: str) -> ParsedModule:
    parsed = ParsedModule(set(), set())
    for node in ast.walk(parse_python(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parsed.imports.update(_imported(node))
        elif isinstance(node, ast.Call):
            parsed.imports.update(_imported_by_call(node))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            parsed.words.update(re.findall(r"\A[\w./ -]{1,80}\Z", node.value))
    return parsed


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[int, str]]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield from _with_parents(0, alias.name)
        elif node.module:
            yield from _with_parents(node.level, f"{node.module}.{alias.name}")
        else:
            yield from _with_parents(node.level, alias.name)


def _imported_by_call(node: ast.Call) -> Iterator[tuple[int, str]]:
    """The modules that a call such as `importlib.import_module("pricing")` imports."""
    called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
    if called not in ("import_module", "__import__") or not node.args:
        return
    name = getattr(node.args[0], "value", None)
    if isinstance(name, str) and re.fullmatch(r"\.*\w[\w.]*", name):
        without_dots = name.lstrip(".")
        yield from _with_parents(len(name) - len(without_dots), without_dots)


def _with_parents(level: int, name: str) -> Iterator[tuple[int, str]]:
    """A module and the packages above it, since importing `a.b` also runs `a`."""
    parts = name.split(".")
    for end in range(0 if level else 1, len(parts) + 1):
        yield level, ".".join(parts[:end])
