"""Find the data files that a function names, without running it.

Only the code that the function reaches counts. Its module may also name a policy, a prompt or a
baseline, and those change without changing what the function does.
"""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..redaction import is_secret_name
from .files import fingerprint, read_text
from .syntax import parse_python
from .versions import contents, home_of, innermost

_MAX_BYTES = 16_000_000
_READS = re.compile(r"open|read.*|load.*|r?glob|iterdir|listdir|walk")
_LOOKS_OUTSIDE = re.compile(r"environ|getenv|connect|exists|is_file|isfile")
_EVERYBODYS_VARIABLES = re.compile(r"HOME|PATH|PWD|TMPDIR|TE?MP|USERPROFILE|VIRTUAL_ENV|XDG_\w+")
_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?\d*[sd]")
_TABLE_READERS = ("read_csv", "read_excel", "read_json", "read_parquet", "loadtxt")
_NO_DATA = (".py", ".pyc", ".log")


class DataFiles:
    """The files that a function names, or is given by name, and does not write.

    A name may be in its code, in a value that it holds, or in an environment variable.

    Args:
        modules: The project's files that its code may be in.
    """

    def __init__(self, function: Any, modules: Collection[Path]) -> None:
        reach = _Reach(modules)
        reach.follow_function(innermost(function))
        self._modules = modules
        self._written = reach.written
        self._reads = any(map(_READS.fullmatch, reach.names - {"loads"}))
        self.opened = len(reach.opened)
        """How many different paths its code opens for reading."""
        self.looks_outside = self._reads or any(map(_LOOKS_OUTSIDE.fullmatch, reach.names))
        """Whether it may read a file, a variable or a database."""
        texts = reach.texts - reach.written
        self._own = texts | self._names_in(_held_by(function))
        if reach.names & {"environ", "getenv"}:
            self._own |= _values_of(texts)
        if self._reads:
            # A folder may be anything, such as that of temporary files, so only files count.
            self._own |= set(
                filter(os.path.isfile, self._names_in(_globals(function, reach.names)))
            )
        homes = {module.parent for module in modules}
        self._bases = {Path.cwd(), *homes, *(home.parent for home in homes)}
        self._places: dict[tuple[Path, str], list[Path]] = {}  # many tasks share a grader

    def given(self, arguments: Mapping[str, object]) -> frozenset[Path]:
        """The files of a call with these arguments."""
        found, folders = self.named(arguments)
        named = [*found, *self._modules]
        for folder in folders:
            if not any(file.is_relative_to(folder) for file in named):
                # Their names are worked out, as from a task's id.
                found.update(_files_in(folder))
        return frozenset(file for file in found if file.suffix not in _NO_DATA)

    def named(self, arguments: Mapping[str, object]) -> tuple[set[Path], set[Path]]:
        """The files that it names, and the folders that it names and may read from."""
        names = self._own | self._names_in(arguments)
        folders = set(filter(Path.is_dir, self._find(self._bases, names)))
        files = set(filter(Path.is_file, self._find(self._bases | folders, names)))
        # If it reads nothing, a word only happens to be a folder's name.
        return files, folders if self._reads else set()

    def named_in(self, file: Path) -> set[Path]:
        """The files that a text names, as a template does what it includes."""
        text = file.read_text(encoding="utf-8", errors="replace")
        names = {word.rstrip(".") for word in re.findall(r"[\w./-]+", text)} - self._written
        names = {name for name in names if re.search(r"\.[a-z]\w*\Z", name)}
        bases = {file.parent, file.parent.parent, *self._bases}
        return set(filter(Path.is_file, self._find(bases, names)))

    def _names_in(self, variables: Mapping[str, object]) -> set[str]:
        values = [value for name, value in variables.items() if name not in self._written]
        return set(_paths_in(values)) - self._written

    def _find(self, bases: set[Path], names: set[str]) -> Iterator[Path]:
        for key in product(bases, names):
            if key not in self._places:
                self._places[key] = _places(*key)
            yield from self._places[key]


def version_of_data(files: Collection[Path]) -> str:
    """A hash of the files' names and contents. A large file counts by its size."""
    parts: list[tuple[str, object]] = []
    for file in filter(Path.is_file, files):
        size = file.stat().st_size
        parts.append((ascii(file.name), size if size > _MAX_BYTES else contents([file])))
    return fingerprint(sorted(map(fingerprint, parts)))


def _places(base: Path, name: str) -> list[Path]:
    """What exists under a name. One such as `rates_*.csv` is a pattern."""
    place = base / name
    if not (re.match(r"\w", Path(name).name) and name.isprintable() and len(name.encode()) < 250):
        return []  # such as prose, "/", "*.json" or ".env"
    with suppress(OSError, ValueError):  # it is no path after all
        if "*" in name and not Path(name).is_absolute():
            return [found.resolve() for found in base.glob(name)]
        if place.exists():
            return [place.resolve()]
    return []


def _files_in(folder: Path) -> Iterator[Path]:
    """All files but hidden ones, at any depth."""
    for place in folder.rglob("*"):
        if place.is_file() and "/." not in f"/{place.relative_to(folder).as_posix()}":
            yield place


def _held_by(function: Any) -> dict[str, object]:
    """The values in a `partial`, an object or a closure, by name."""
    inner = innermost(function)
    held = {"": getattr(function, "args", ()), **getattr(function, "keywords", {})}
    held |= getattr(getattr(inner, "__self__", inner), "__dict__", {})
    if getattr(inner, "__closure__", None):
        for name, cell in zip(inner.__code__.co_freevars, inner.__closure__, strict=True):
            with suppress(ValueError):  # it is empty
                held[name] = cell.cell_contents
    # A list that it holds may be one that it fills.
    return {name: value for name, value in held.items() if not isinstance(value, list | dict)}


def _values_of(variables: set[str]) -> set[str]:
    """The values of those of these environment variables that may name the project's data."""
    return {
        value
        for name, value in os.environ.items()
        if name in variables and not (_EVERYBODYS_VARIABLES.fullmatch(name) or is_secret_name(name))
    }


def _globals(function: Any, names: set[str]) -> dict[str, object]:
    """The global values that it uses, also those inside the project's modules and objects.

    They hold the paths that were worked out at import.
    """
    used = _among(getattr(innermost(function), "__globals__", {}), names)
    for value in list(used.values()):
        if home_of(value):
            used |= _among(getattr(value, "__dict__", {}), names)
    return {name: value for name, value in used.items() if isinstance(value, str | os.PathLike)}


def _among(variables: Mapping[str, object], names: set[str]) -> dict[str, object]:
    return {name: value for name, value in variables.items() if name in names}


def _paths_in(value: object, depth: int = 4) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield str(value)
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item, depth - 1)


class _Reach:
    """Follows names from one function to the statements that give them their values."""

    def __init__(self, modules: Collection[Path]) -> None:
        self.names: set[str] = set()
        self.texts: set[str] = set()
        self.written: set[str] = set()
        """The texts and variables that name a file which is written."""
        self.opened: set[str] = set()
        """The code of each path that is opened for reading."""
        self._outlines: dict[Path, _Outline] = {}
        self._sources: dict[str, list[ast.AST]] = defaultdict(list)
        for module in modules:
            with suppress(InputError, SyntaxError, ValueError):  # importing it would say why
                self._outlines[module] = _outline(read_text(module))
        for outline in self._outlines.values():
            for name, statement in outline.sources:
                self._sources[name].append(statement)

    def follow_function(self, function: Any) -> None:
        home = home_of(function)
        if home not in self._outlines:
            return
        waiting: list[ast.AST] = []
        owner = getattr(function, "__self__", function)
        if home_of(type(owner)):
            waiting += self._sources[type(owner).__name__]
        line = getattr(getattr(function, "__code__", None), "co_firstlineno", None)
        waiting += [node for first, node in self._outlines[home].functions if first == line]
        while waiting:
            statement = waiting.pop()
            for node in ast.walk(statement):
                waiting += self._visit(node, statement)

    def _visit(self, node: ast.AST, statement: ast.AST) -> list[ast.AST]:
        """Note what a node of a statement says, and return the statements that it newly reaches."""
        self.texts.update(_text_of(node))
        path, writes = _opened_by(node)
        if path and writes:
            variable = ast.unparse(path).removeprefix("self.")
            self.written.add(variable)
            for part in [path, *self._sources[variable], *_assignments(variable, statement)]:
                self.written.update(text for inner in ast.walk(part) for text in _text_of(inner))
        elif path:
            self.opened.add(ast.unparse(path))
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                if name not in self.names:
                    self.names.add(name)
                    return self._sources[name]
        return []


class _Outline(NamedTuple):
    sources: list[tuple[str, ast.stmt]]
    """Each global name, with a statement that gives it a value."""
    functions: list[tuple[int, ast.AST]]
    """Each function, after the number of its first line."""


@lru_cache(maxsize=64)
def _outline(source: str) -> _Outline:
    tree = parse_python(source)
    sources = [(name, statement) for statement in tree.body for name in _set_by(statement)]
    functions: list[tuple[int, ast.AST]] = [
        ([*getattr(node, "decorator_list", ()), node][0].lineno, node)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    ]
    return _Outline(sources, functions)


def _set_by(statement: ast.stmt) -> Iterator[str]:
    """The global names that a top-level statement defines or fills."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield statement.name
        for node in ast.walk(statement):
            if isinstance(node, ast.Global):
                yield from node.names
        return
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.alias(asname=str(name)):
                yield name
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                yield name
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method))):
                if method in ("update", "append", "extend", "add"):
                    yield name


def _assignments(variable: str, statement: ast.AST) -> Iterator[ast.AST]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Assign) and variable in map(ast.unparse, node.targets):
            yield node.value


def _text_of(node: ast.AST) -> list[str]:
    """A string, with `*` for each part that is worked out."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return [_joined(parts)]
        case ast.BinOp(op=ast.Add()):
            pattern = _joined([node])
        case ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str(text))):
            pattern = _FIELD.sub("*", text)
        case ast.Attribute(attr="format", value=ast.Constant(value=str(text))):
            pattern = _FIELD.sub("*", text)
        case _:
            return []
    # Most such texts are prose, which must not match a file by its first letters.
    return [pattern] if re.search(r"\.\w+\Z", pattern) else []


def _joined(parts: list[ast.expr]) -> str:
    text = ""
    for part in parts:
        if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add):
            text += _joined([part.left, part.right])
        else:
            text += (_text_of(part) or ["*"])[0]
    return re.sub(r"(?<=[^*/])\*\*+|\*\*+(?=[^*/])", "*", text)


def _opened_by(node: ast.AST) -> tuple[ast.expr | None, bool]:
    """The path, if a node is a call that opens one, and whether it writes there."""
    match node:
        case ast.Call(func=ast.Attribute(value=path, attr="write_text" | "write_bytes")):
            return path, True
        case ast.Call(func=ast.Attribute(value=path, attr="read_text" | "read_bytes")):
            return path, False
        case ast.Call(func=ast.Attribute(attr=name), args=[path, *_]) if name in _TABLE_READERS:
            return path, False
        case ast.Call(func=ast.Attribute(value=path, attr="open"), args=modes):
            pass
        case ast.Call(func=ast.Name(id="open"), args=[path, *modes]):
            pass
        case _:
            return None, False
    modes = [*modes[:1], *(keyword.value for keyword in node.keywords if keyword.arg == "mode")]
    return path, any(re.fullmatch("[wax][bt+]*", text) for mode in modes for text in _text_of(mode))
