"""Describe the values that an agent function holds, the same way in every process."""

import inspect
import io
import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, partial
from pathlib import Path, PurePath
from secrets import token_hex
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any

from pydantic import BaseModel

from ..models import Model
from ..redaction import is_secret_name
from .files import fingerprint
from .versions import home_of

MAX_DEPTH = 60

# Objects of these modules are the machinery of a running process, and what they hold is no setting.
_MACHINERY = {
    *(
        "_thread",
        "threading",
        "asyncio",
        "_asyncio",
        "concurrent",
        "multiprocessing",
        "subprocess",
        "queue",
        "_queue",
    ),
    *(
        "logging",
        "loguru",
        "structlog",
        "opentelemetry",
        "tempfile",
        "socket",
        "ssl",
        "_contextvars",
        "weakref",
    ),
    *("random", "_abc", "_pytest"),
}


class Describer:
    """Follows closures, attributes and containers. A value that cannot be read is like no other."""

    def __init__(self) -> None:
        self.homes: set[Path] = set()
        """The project's files that define what it has met."""
        self._seen: dict[
            int, tuple[object, str]
        ] = {}  # each value is kept alive, so that no other gets its id
        self._homes_by_type: dict[type, Path | None] = {}

    def describe(self, value: Any, depth: int = 0, in_library: bool = False) -> str:
        if value is None or isinstance(value, str | bytes | int | float):
            return ascii(value)
        if isinstance(value, Model):
            return value.version
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        self._seen[id(value)] = value, "itself"
        home = self._home(value)
        self.homes.update([home] if home else [])
        own = home is not None or _is_typed_in(value)
        try:
            parts = _parts(value, own) if depth < MAX_DEPTH else None
        except Exception:  # anybody's code may run when an object is looked at
            parts = None
        if parts is None:
            # The unreadable insides of a library's object, such as a client's, are not the agent's settings.
            parts = [] if in_library else [token_hex()]
        in_library = not own and (
            in_library or hasattr(type(value), "close") or bool(_attributes(value))
        )
        described = [self.describe(part, depth + 1, in_library) for part in parts]
        if isinstance(value, set | frozenset):
            described.sort()
        self._seen[id(value)] = value, fingerprint(type(value).__qualname__, described)
        return self._seen[id(value)][1]

    def _home(self, value: Any) -> Path | None:
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return home_of(value)
        if type(value) not in self._homes_by_type:
            self._homes_by_type[type(value)] = home_of(value)
        return self._homes_by_type[type(value)]


def _is_typed_in(value: Any) -> bool:
    """Whether it was defined in a notebook, at a prompt or by `exec`, and so in no file."""
    defined = value if inspect.isfunction(value) or inspect.isclass(value) else type(value)
    return defined.__module__ == "__main__" or defined.__module__ not in sys.modules


def _parts(value: Any, own: bool) -> list[Any] | None:
    """What a value is made of, or None if that cannot be told. `own` is for what the project defines."""
    if _is_machinery(value):
        return []
    if isinstance(value, PurePath):
        inside = value.is_relative_to(Path.cwd())  # which differs between checkouts
        return [str(value.relative_to(Path.cwd()) if inside else value)]
    if isinstance(value, Mapping):
        entries = [
            part for key, item in value.items() if not _is_secret(key) for part in (key, item)
        ]
        return [*entries, _attributes(value)] if own else entries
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
        return [Path(value.__file__ or "").stem if own else value.__name__]
    if inspect.isclass(value):
        return [value.__qualname__, _class_members(value) if own else value.__module__]
    if inspect.isbuiltin(value):
        return [value.__qualname__, value.__self__]
    if own or is_dataclass(value) or isinstance(value, BaseModel):
        return [type(value), _attributes(value)]
    return _library_parts(value)


def _is_machinery(value: Any) -> bool:
    module = str(type(value).__module__)
    if module.partition(".")[0] in _MACHINERY or module.startswith("numpy.random"):
        return True
    return isinstance(value, itertools.count | io.IOBase) or value is os.environ


def _is_secret(name: object) -> bool:
    return is_secret_name(str(name)) or str(name).lower() in ("authorization", "auth", "cookies")


def _function_parts(function: FunctionType, own: bool) -> list[Any]:
    code, held = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not yet assigned
            held[name] = cell.cell_contents
    parts = [function.__qualname__, getattr(function, "__wrapped__", None), held]
    parts += [function.__defaults__, function.__kwdefaults__]
    if not own:
        return parts
    names = sorted(name for name in set(_names(code)) if not name.startswith("__"))
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    # As in `config.MODEL`, which the program may have set since that module was run.
    modules = [
        vars(item) for item in (held | used).values() if inspect.ismodule(item) and home_of(item)
    ]
    read = [{name: module[name] for name in names if name in module} for module in modules]
    return [*parts, code.co_firstlineno if home_of(function) else code, used, read]


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code names, in its inner functions and comprehensions too."""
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
    """What an object stores, in slots too, without what it only remembers having worked out."""
    kind, found = type(value), {}
    with suppress(AttributeError, TypeError):
        found = dict(object.__getattribute__(value, "__dict__"))
    for base in kind.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, MemberDescriptorType) and name != "__pydantic_fields_set__":
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return {
        name: item
        for name, item in found.items()
        if not isinstance(getattr(kind, name, None), cached_property)
    }


def _library_parts(value: Any) -> list[Any] | None:
    """A library's object is what it was made with and what it shows. A client is only the first, as the rest moves."""
    kind, stored = type(value), _attributes(value)
    is_client = any(hasattr(kind, name) for name in ("close", "aclose", "__enter__", "__aenter__"))
    settings = {}
    with suppress(TypeError, ValueError):  # it has no signature
        for name in inspect.signature(kind).parameters:
            if name in stored or f"_{name}" in stored:
                settings[name] = stored.get(name, stored.get(f"_{name}"))
    if is_client:
        return [settings]
    if stored:
        return [
            settings | {name: item for name, item in stored.items() if not name.startswith("_")}
            or stored
        ]
    if kind.__module__ == "re":
        return [value.pattern, value.flags]
    recipe = value.__reduce_ex__(4)  # as pickle would make it again: a Decimal, a date, an array
    return (
        [recipe]
        if isinstance(recipe, str)
        else [list(p) if isinstance(p, Iterator) else p for p in recipe]
    )
