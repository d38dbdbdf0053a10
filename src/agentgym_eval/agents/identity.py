"""What makes an agent function the one it is: its source, the prompts beside it, and its settings.

Trials of one identity are pooled and continued, so it is better to tell two equal agents apart than to miss a change.
"""

import ast
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..core.errors import InputError
from ..core.files import fingerprint, read_text
from ..core.imports import source_version
from ..core.secrets import is_secret_name
from ..models import Model

# Agents also name files that they write, and those are mostly .txt and .json, so these count only by their names.
_PROMPT_FILE = re.compile(
    r"\.(md|j2|jinja2?|prompt|ya?ml|toml)$|(prompt|instruction|system|policy|config|setting)[^/]*/?[^/]*\.(txt|json)$",
    re.IGNORECASE,
)
_LOCK_FILES = ["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements.txt"]
_NOT_THE_PROJECT = [Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent.parent]


class Identity(NamedTuple):
    version: str
    """Follows from files. A run is resumed only while it stays the same."""
    settings: str
    """Follows from the values at hand: the environment, closures and attributes. These may differ on a resume."""


def identify(function: Any) -> Identity:
    homes: set[Path] = set()
    values = _describe(function, homes, {})
    inner = inspect.unwrap(getattr(function, "func", function))
    modules = _modules({home for home in [_home(inner)] if home})
    files = modules.union(*map(_prompts, modules))
    version = fingerprint(source_version(function), getattr(inner, "__qualname__", ""), _contents(files))

    reached = _modules(homes | modules)
    named = {word for module in reached for word in _parse(module).words if word.isupper() and word in os.environ}
    environment = {name: os.environ[name] for name in named if not is_secret_name(name)}
    others = reached.union(*map(_prompts, reached), filter(Path.is_file, map(Path, _LOCK_FILES))) - files
    return Identity(version, fingerprint(values, environment, _contents(others)))


def _contents(files: set[Path]) -> list[str]:
    """Without their paths and line endings, which differ between checkouts."""
    return sorted(fingerprint(file.read_text(encoding="utf-8-sig", errors="backslashreplace")) for file in files)


def _home(value: Any) -> Path | None:
    """The project's file that defines a function, a class, or an object's class."""
    defined = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
    return _local(getattr(sys.modules.get(defined.__module__ or ""), "__file__", None))


def _local(file: str | Path | None) -> Path | None:
    path = Path(file or "").resolve()
    installed = {"site-packages", "dist-packages"} & set(path.parts) or any(map(path.is_relative_to, _NOT_THE_PROJECT))
    return path if path.suffix == ".py" and path.is_file() and not installed else None


def _modules(start: set[Path]) -> set[Path]:
    """These files and those of the project that they import, inside functions too."""
    found, waiting = set(start), list(start)
    while waiting:
        file = waiting.pop()
        for level, name in _parse(file).imports:
            if (imported := _find(file, level, name)) and imported not in found:
                found.add(imported)
                waiting.append(imported)
    return found


def _find(importer: Path, level: int, name: str) -> Path | None:
    if not level and name in sys.modules:
        return _local(getattr(sys.modules[name], "__file__", None))
    package = sys.modules.get(name.partition(".")[0])
    if not level and (file := getattr(package, "__file__", None)) and not _local(file):
        return None  # a name from inside a library, for which the whole path need not be searched
    folders = importer.parents[level - 1 : level] if level else [importer.parent, Path.cwd(), *map(Path, sys.path)]
    stems = (folder.joinpath(*name.split(".")) for folder in folders)
    files = (found for stem in stems for found in [stem / "__init__.py", Path(f"{stem}.py")])
    return _local(next(filter(Path.is_file, files), None))


def _prompts(module: Path) -> set[Path]:
    """The prompt and settings files that a module names, alone or by their folder."""
    words, found = _parse(module).words, set()
    for base in {module.parent, module.parent.parent, Path.cwd()}:
        folders = [base / word for word in words if word.strip("./") and word[0] != "/" and (base / word).is_dir()]
        found |= {folder / word for folder in [base, *folders] for word in words if _PROMPT_FILE.search(word)}
        found |= {file for folder in folders if "prompt" in folder.name.lower() for file in folder.rglob("*.*")}
    return {file.resolve() for file in found if file.is_file() and file.suffix != ".pyc"}


class _Parsed(NamedTuple):
    imports: set[tuple[int, str]]
    """How many dots each name starts with, and the rest of it."""
    words: set[str]
    """The strings that could name a file or a variable."""


def _parse(module: Path) -> _Parsed:
    try:
        return _parse_source(read_text(module))
    except (InputError, SyntaxError):  # if the agent does import it, that trial fails and says why
        return _Parsed(set(), set())


@lru_cache(maxsize=1024)
def _parse_source(source: str) -> _Parsed:
    parsed = _Parsed(set(), set())
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parsed.imports.update(_imported(node))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            parsed.words.update(re.findall(r"\A[\w./ -]{1,80}\Z", node.value))
    return parsed


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[int, str]]:
    level, package = (node.level, node.module) if isinstance(node, ast.ImportFrom) else (0, None)
    for alias in node.names:
        parts = [*(package.split(".") if package else []), *alias.name.split(".")]
        yield from ((level, ".".join(parts[:end])) for end in range(0 if level else 1, len(parts) + 1))


def _describe(value: Any, homes: set[Path], seen: dict[int, object], depth: int = 0) -> object:
    """A value as plain data, following the project's own functions and objects. Their files are added to `homes`."""
    if value is None or isinstance(value, str | int | float):
        return ascii(value)
    if isinstance(value, Model):
        return value.version
    if id(value) in seen or depth > 12:
        return None
    seen[id(value)] = value  # kept alive, so that no other value gets its id
    homes.update(filter(None, [home := _home(value)]))
    parts: list[Any] = []
    if isinstance(value, dict):
        parts = [part for key, item in value.items() if not is_secret_name(str(key)) for part in (key, item)]
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, set | frozenset):
        parts = sorted(item for item in value if isinstance(item, str))
    elif isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif inspect.isfunction(value):
        parts = [value.__qualname__, getattr(value, "__wrapped__", None)]
        if home or value.__module__ == "__main__":
            code = value.__code__
            parts += [value.__defaults__, value.__kwdefaults__, code.co_firstlineno if home else code.co_code.hex()]
            with suppress(ValueError):  # a variable that is not yet assigned
                used = inspect.getclosurevars(value)
                parts += [dict(sorted(names.items())) for names in [used.nonlocals, used.globals]]
    elif not inspect.isclass(value) and (
        home or is_dataclass(value) or isinstance(value, BaseModel) or type(value).__module__ == "__main__"
    ):
        parts = [type(value).__qualname__, getattr(value, "__dict__", None)]
    return [_describe(part, homes, seen, depth + 1) for part in parts]
