"""Hash the values that an agent function holds, in the same way in every process."""

import inspect
import io
import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path, PurePath
from secrets import token_hex
from types import CodeType, FunctionType
from typing import Any

from pydantic import BaseModel

from ..redaction import is_secret_name
from .attributes import pickled_parts, stored_attributes
from .files import fingerprint
from .versions import home_of, is_sdk_module

MAX_DEPTH = 60

# Objects of these modules belong to the running process. What they hold is not a setting.
_RUNTIME_MODULES = {
    *("_thread", "threading", "asyncio", "_asyncio", "concurrent", "multiprocessing"),
    *("subprocess", "queue", "_queue", "logging", "loguru", "structlog", "opentelemetry"),
    *("tempfile", "socket", "ssl", "_contextvars", "weakref", "random", "_abc", "_pytest"),
}


class Describer:
    """Hashes a value by following its closures, attributes and containers.

    A value that cannot be read gets a random hash, so that it equals no other.
    """

    def __init__(self) -> None:
        self.homes: set[Path] = set()
        """The project's files that define the values described so far."""
        # Each value and its hash, by id. Keeping the value alive stops another from reusing its id.
        self._seen: dict[int, tuple[object, str]] = {}
        self._homes_by_type: dict[type, Path | None] = {}

    def describe(self, value: Any, depth: int = 0, in_library: bool = False) -> str:
        """Return a text that changes when the value does.

        `in_library` says that the value was found inside an object of a library.
        """
        if value is None or isinstance(value, str | bytes | int | float):
            return ascii(value)
        if _is_model(value):
            return str(value.version)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # This ends the recursion in a cycle.
            self._seen[id(value)] = value, self._hash(value, depth, in_library)
        return self._seen[id(value)][1]

    def _hash(self, value: Any, depth: int, in_library: bool) -> str:
        home = self._home(value)
        if home:
            self.homes.add(home)
        own = home is not None or _is_defined_in_no_file(value)
        parts = None
        if depth < MAX_DEPTH:
            with suppress(Exception):  # Looking at an object may run anybody's code.
                parts = _parts(value, own)
        if parts is None:
            # The unreadable insides of a library's object, such as a client, are not settings.
            parts = [] if in_library else [token_hex()]
        if own:
            in_library = False
        elif not in_library:
            in_library = hasattr(type(value), "close") or bool(_attributes(value))
        described = [self.describe(part, depth + 1, in_library) for part in parts]
        if isinstance(value, set | frozenset):
            described.sort()
        return fingerprint(type(value).__qualname__, described)

    def _home(self, value: Any) -> Path | None:
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return home_of(value)
        if type(value) not in self._homes_by_type:
            self._homes_by_type[type(value)] = home_of(value)
        return self._homes_by_type[type(value)]


def _is_model(value: object) -> bool:
    """Whether this is one of the SDK's models, whose `version` covers all that decides a reply.

    A user's own class does not count, since its `version` may mean anything.
    """
    return any(
        "version" in vars(base) and "complete" in vars(base) and is_sdk_module(base.__module__)
        for base in type(value).__mro__
    )


def _is_defined_in_no_file(value: Any) -> bool:
    """Whether it was defined in a notebook, at a prompt or by `exec`."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        value = type(value)
    return value.__module__ == "__main__" or value.__module__ not in sys.modules


def _parts(value: Any, own: bool) -> list[Any]:
    """The values that a value is made of. `own` says that the user's project defines it."""
    if _is_runtime_object(value):
        return []
    if isinstance(value, PurePath):
        if value.is_relative_to(Path.cwd()):  # That folder differs between checkouts.
            value = value.relative_to(Path.cwd())
        return [str(value)]
    if isinstance(value, Mapping):
        return _mapping_parts(value, own)
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        return _function_parts(value, own)
    if inspect.iscode(value):
        return [value.co_code, value.co_consts, value.co_names]
    if inspect.isgenerator(value):
        return [value.gi_code, value.gi_frame and value.gi_frame.f_locals]
    if inspect.ismodule(value):
        if own:
            return [Path(value.__file__ or "").stem]
        return [value.__name__]
    if inspect.isclass(value):
        if own:
            return [value.__qualname__, _class_members(value)]
        return [value.__qualname__, value.__module__]
    if inspect.isbuiltin(value):
        return [value.__qualname__, value.__self__]
    if own or is_dataclass(value) or isinstance(value, BaseModel):
        return [type(value), _attributes(value)]
    return _library_parts(value)


def _is_runtime_object(value: Any) -> bool:
    module = str(type(value).__module__)
    if module.partition(".")[0] in _RUNTIME_MODULES or module.startswith("numpy.random"):
        return True
    return isinstance(value, itertools.count | io.IOBase) or value is os.environ


def _is_secret(name: object) -> bool:
    return is_secret_name(str(name)) or str(name).lower() in ("authorization", "auth", "cookies")


def _mapping_parts(mapping: Mapping[Any, Any], own: bool) -> list[Any]:
    parts = []
    for key, item in mapping.items():
        if not _is_secret(key):
            parts += [key, item]
    if own:
        parts.append(_attributes(mapping))
    return parts


def _function_parts(function: FunctionType, own: bool) -> list[Any]:
    code = function.__code__
    closure = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not yet assigned.
            closure[name] = cell.cell_contents
    parts = [function.__qualname__, getattr(function, "__wrapped__", None), closure]
    parts += [function.__defaults__, function.__kwdefaults__]
    if not own:
        return parts

    names = sorted(name for name in set(_names(code)) if not name.startswith("__"))
    used_globals = _select(function.__globals__, names)
    # These are values such as `config.MODEL`, which the program may have set after the import.
    module_attributes = [
        _select(vars(item), names)
        for item in (closure | used_globals).values()
        if inspect.ismodule(item) and home_of(item)
    ]
    # The text of a project's file is hashed elsewhere, so the line is enough to tell the function.
    body: object = code.co_firstlineno if home_of(function) else code
    if code.co_name == "<lambda>":  # Several may share a line.
        body = body, max((line or 0, column or 0) for _, line, _, column in code.co_positions())
    return [*parts, body, used_globals, module_attributes]


def _select(namespace: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code names, also in inner functions and comprehensions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _class_members(kind: type) -> list[object]:
    members: dict[str, object] = {}
    for name, member in vars(kind).items():
        if isinstance(member, staticmethod | classmethod):
            members[name] = member.__func__
        elif inspect.isfunction(member) or (
            not name.startswith("_") and not hasattr(type(member), "__get__")
        ):
            members[name] = member
    return [members, kind.__bases__]


def _attributes(value: Any) -> dict[str, Any]:
    found = stored_attributes(value)
    if isinstance(value, BaseModel):
        for name in ("__pydantic_extra__", "__pydantic_private__"):
            with suppress(AttributeError):
                found[name] = object.__getattribute__(value, name)
    return found


def _library_parts(value: Any) -> list[Any]:
    """The constructor arguments and the public attributes of a library's object.

    For a client only the arguments count, because its other attributes change as it is used.
    """
    kind = type(value)
    stored = _attributes(value)
    arguments = {}
    with suppress(TypeError, ValueError):  # The class has no signature.
        for name in inspect.signature(kind).parameters:
            if name in stored:
                arguments[name] = stored[name]
            elif f"_{name}" in stored:
                arguments[name] = stored[f"_{name}"]
    is_client = any(hasattr(kind, name) for name in ("close", "aclose", "__enter__", "__aenter__"))
    if is_client:
        return [arguments]
    if stored:
        public = {name: item for name, item in stored.items() if not name.startswith("_")}
        return [(arguments | public) or stored]
    if kind.__module__ == "re":
        return [value.pattern, value.flags]
    return pickled_parts(value)  # This covers a Decimal, a date or an array.
