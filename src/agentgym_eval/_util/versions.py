"""The version of a tool, grader, user or agent, which follows its file and the project's modules that it imports."""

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

_SDK = __name__.partition(".")[0]


class Version(NamedTuple):
    """In two parts, since stored baselines hold the first alone."""

    own: str
    """Follows from the text of the files that define the code."""
    imported: str
    """Follows from the project's other files that those import, at any depth. Empty if there are none."""
    files: frozenset[Path]
    """The project's files behind both."""


def version_of(*code: Any, beside: Iterable[Path] = ()) -> Version:
    """The version of these functions or objects. The files `beside` them count as if they were imported."""
    defining: dict[str, Path | None] = {}
    loose = []
    for each in map(innermost, code):
        file = _file(each)
        if file.endswith(".py") and (file in defining or Path(file).is_file()):
            if file not in defining:
                defining[file] = home_of(each)
        elif body := getattr(
            _definition(each), "__code__", None
        ):  # typed into a notebook or a prompt
            loose.append([body.co_code.hex(), [c for c in body.co_consts if isinstance(c, str)]])
    own = fingerprint(sorted(read_text(Path(file)) for file in defining), loose)
    homes = {home for home in defining.values() if home}
    files = with_imports(homes.union(filter(None, map(_in_project, beside))))
    return Version(
        own, fingerprint(contents(files - homes)) if files - homes else "", frozenset(files)
    )


def innermost(function: Any) -> Any:
    """A function without its partial and its decorators."""
    return inspect.unwrap(getattr(function, "func", function))


def home_of(value: Any) -> Path | None:
    """The project's file that defines a module, a function, a class, or an object's class."""
    module = (
        value.__name__
        if inspect.ismodule(value)
        else getattr(_definition(value), "__module__", None)
    )
    return None if str(module).partition(".")[0] == _SDK else _in_project(_file(value))


def contents(files: Iterable[Path]) -> list[str]:
    """A hash of each file, without its path and line endings, which differ between checkouts."""
    return sorted(
        fingerprint(file.read_text(encoding="utf-8-sig", errors="backslashreplace"))
        for file in files
    )


def with_imports(start: set[Path]) -> set[Path]:
    """These files and those of the project that they import, inside functions too."""
    found = set(start)
    waiting = [(file, folders_of(file)) for file in sorted(start)]
    while waiting:
        file, folders = waiting.pop()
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
            imported = _module_file(place, rest) if place else None
            if imported and imported not in found:
                found.add(imported)
                waiting.append((imported, folders_of(imported) or folders))
    return found


def _definition(value: Any) -> Any:
    return value if inspect.isroutine(value) or inspect.isclass(value) else type(value)


def _file(value: Any) -> str:
    if not inspect.ismodule(value):
        value = sys.modules.get(getattr(_definition(value), "__module__", None) or "")
    return getattr(value, "__file__", None) or ""


def _in_project(file: str | Path) -> Path | None:
    if not str(file).endswith(".py"):
        return None
    path = Path(file).resolve()
    return path if path.is_file() and not is_library(path) else None


def _find(name: str, importer: Path, folders: list[Path]) -> Path | None:
    """The project's file or package that a top-level name stands for."""
    if name == _SDK:
        return None
    place = (
        find_neighbour(name, folders)
        or find_usual(name)
        or find_neighbour(name, [importer.parent, Path.cwd()])
    )
    return place if place and not is_library(place) else None


def _module_file(place: Path, inside: list[str]) -> Path | None:
    if place.is_file() and place.suffix == ".py":
        return None if inside else _in_project(place)
    stem = place.joinpath(*inside)
    return _in_project(stem / "__init__.py") or _in_project(f"{stem}.py")


class Parsed(NamedTuple):
    imports: set[tuple[int, str]]
    """How many dots each name starts with, and the rest of it."""
    words: set[str]
    """The strings that could name a file or a variable."""


def parse(module: Path) -> Parsed:
    try:
        return _parse_source(read_text(module))
    except (InputError, SyntaxError, ValueError):  # if it is ever imported, that fails and says why
        return Parsed(set(), set())


@lru_cache(maxsize=1024)
def _parse_source(source: str) -> Parsed:
    parsed = Parsed(set(), set())
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parsed.imports.update(_imported(node))
        elif isinstance(node, ast.Call):
            parsed.imports.update(_imported_by_call(node))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            parsed.words.update(re.findall(r"\A[\w./ -]{1,80}\Z", node.value))
    return parsed


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[int, str]]:
    level, package = (node.level, node.module) if isinstance(node, ast.ImportFrom) else (0, None)
    for alias in node.names:
        yield from _with_parents(level, f"{package}.{alias.name}" if package else alias.name)


def _imported_by_call(node: ast.Call) -> Iterator[tuple[int, str]]:
    """As in `importlib.import_module("pricing")`."""
    called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
    name = getattr(node.args[0], "value", None) if node.args else None
    if (
        called in ("import_module", "__import__")
        and isinstance(name, str)
        and re.fullmatch(r"\.*\w[\w.]*", name)
    ):
        yield from _with_parents(len(name) - len(name.lstrip(".")), name.lstrip("."))


def _with_parents(level: int, name: str) -> Iterator[tuple[int, str]]:
    parts = name.split(".")
    for end in range(0 if level else 1, len(parts) + 1):
        yield level, ".".join(parts[:end])
