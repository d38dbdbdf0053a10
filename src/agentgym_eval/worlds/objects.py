"""State that is a plain Python object."""

import copy
import dataclasses
import hashlib
import inspect
import logging
import math
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from enum import Enum
from functools import cache, cached_property
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from .._util.clock import stopped_at
from ..message import Json, storable, to_json
from ..trial import Change
from .base import UNDECLARED_WRITE

Tables = dict[str, dict[object, Json]]


class ObjectWorld:
    """Each call works on a copy, so forks share an object that nobody changes. A call costs its size."""

    def __init__(self, state: object) -> None:
        self._state = state
        self.now: datetime | None = None
        self._closings = 0
        self._classes = ClassAttributes()
        original, copied = Reader(), Reader()
        self.tables = _tables(original.read(state))
        twin = copy.deepcopy(state)
        copied.read(twin)
        for shared in original.objects.keys() & copied.objects.keys():
            name = type(original.objects[shared]).__name__
            raise TypeError(
                f"copy.deepcopy does not copy its {name}, so all trials would share that"
            )
        self._classes.watch(original.classes)
        self._has_iterator = original.shows_iterator

    @contextmanager
    def open(self, writes: bool = True) -> Iterator[Any]:
        state, closings = copy.deepcopy(self._state), self._closings
        try:
            with stopped_at(self.now) if self.now else nullcontext():
                yield state
        finally:
            self._classes.check()
        reader = Reader()
        tables = _tables(reader.read(state))
        self._classes.watch(reader.classes)
        if tables != self.tables and not writes:
            raise RuntimeError(UNDECLARED_WRITE)
        if closings != self._closings:
            raise RuntimeError("the episode ended during this call")
        self._state, self.tables = state, tables

    def fork(self) -> "ObjectWorld":
        return copy.copy(self)

    def changes(self, start: "ObjectWorld") -> tuple[Change, ...]:
        changes = []
        for name in start.tables | self.tables:
            old, new = start.tables.get(name, {}), self.tables.get(name, {})
            changed = (key for key in old | new if old.get(key) != new.get(key))
            changes += [
                Change(name, {} if k is None else {"_key": k}, old.get(k), new.get(k))
                for k in changed
            ]
            if not old and not new and (name in start.tables) != (name in self.tables):
                empty: Json = {"value": []}
                changes.append(
                    Change(name, {}, None, empty)
                    if name in self.tables
                    else Change(name, {}, empty, None)
                )
        return tuple(changes)

    def restore(self, changes: tuple[Change, ...]) -> None:
        return None  # rows do not say which classes they came from

    def records(self) -> Iterator[Json]:
        """The rows as pydantic would publish them, from which the version follows."""
        tables = self.tables
        if not self._has_iterator:  # which pydantic would run to its end
            with suppress(TypeError, ValueError):
                tables = _tables(_published(self._state))
        return (row for rows in tables.values() for row in rows.values())

    def close(self) -> None:
        """A call that is under way will change nothing."""
        self._closings += 1


def _published(state: object) -> object:
    plain = to_jsonable_python(state, fallback=vars, bytes_mode="hex")
    for name in plain if isinstance(plain, dict) else ():
        original = state.get(name) if isinstance(state, dict) else getattr(state, name, None)
        if isinstance(original, set | frozenset):
            plain[name] = Unordered(plain[name])
    to_json(plain)  # which refuses a number of more than 64 bits
    return plain


def _tables(plain: object) -> Tables:
    """See each top-level field as a table, and its entries as rows with their key or index in `_key`."""
    tables: Tables = {}
    for name, value in (plain if isinstance(plain, dict) else {"state": plain}).items():
        if isinstance(value, Unordered):
            value = dict.fromkeys(sorted(map(str, value)), True)
        if isinstance(value, dict | list):
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            tables[name] = {
                k: {"_key": k} | (v if isinstance(v, dict) else {"value": v}) for k, v in entries
            }
        else:
            tables[name] = {None: {"value": value}}
    return tables


_NAMED = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType)
_LIBRARIES = {*sys.stdlib_module_names, "pydantic", "pydantic_core"}
_PYDANTIC_SLOTS = {"__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__"}


class Unordered(list[Any]):
    """The members of a set."""


class Reader:
    """Reads one object. It notes the classes and the mutable objects that it meets on the way."""

    def __init__(self) -> None:
        self.classes: set[type] = set()
        self.objects: dict[int, object] = {}
        self.shows_iterator = False
        """There is an iterator outside the attributes that pydantic keeps private."""
        self._inside: set[int] = set()

    def read(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return storable(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**64 else str(value)
        if kind is float:
            return (
                value if math.isfinite(value) else str(value)
            )  # JSON has no NaN, and NaN is not equal to itself
        if id(value) in self._inside:
            return f"<the {kind.__name__} that holds this>"
        self._inside.add(id(value))
        plain = self._composite(value)
        self._inside.remove(id(value))
        return plain

    def _composite(self, value: Any) -> Any:
        if isinstance(value, dict | list | set | deque):
            self.objects[id(value)] = value
        if isinstance(value, Mapping):
            entries = {self._key(key): self.read(item) for key, item in value.items()}
            return entries | self._attributes(value) if isinstance(value, dict) else entries
        if isinstance(value, set | frozenset):
            return Unordered(sorted(map(self.read, value), key=repr))
        if isinstance(value, list | tuple | deque):
            items, attributes = [self.read(item) for item in value], self._attributes(value)
            return {"items": items} | attributes if attributes else items
        if isinstance(value, RootModel) and not value.__pydantic_private__:
            return self.read(value.root)
        if isinstance(value, BaseModel):
            return self._model(value)
        if dataclasses.is_dataclass(type(value)):
            return self._instance(value)
        return self._other(value)

    def _other(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return self.read(value.value)
        if isinstance(value, _NAMED):
            return _name_of(value)
        if isinstance(value, logging.Logger):
            return value.name
        if hasattr(value, "get_secret_value"):
            return f"secret:{_hashed(self.read(value.get_secret_value()))}"
        if hasattr(value, "tolist"):  # an array
            return self.read(value.tolist())
        if isinstance(value, Iterator):
            self.shows_iterator = True
            if type(value).__name__ == "count":
                return repr(value)
        else:
            with suppress(TypeError, ValueError):  # a date, a Decimal, a UUID, a path and the like
                return self.read(to_jsonable_python(value, bytes_mode="hex"))
        kind: type = type(value)
        if _is_python_class(kind):
            return self._instance(value)
        # Its state is out of Python's sight, as that of `random.Random` is, but a copy has to be made from something.
        recipe = [
            list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)
        ]
        return self._attributes(value) | {"_state": _hashed(self.read(recipe))}

    def _model(self, model: BaseModel) -> Json:
        fields = type(model).model_fields
        plain = {}
        for name, value in self._instance(model).items():
            alias = fields[name].serialization_alias if name in fields else None
            plain[alias or name] = value
        for name, computed in type(model).model_computed_fields.items():
            plain[computed.alias or name] = self.read(getattr(model, name))
        plain |= {
            name: self.read(value) for name, value in (model.__pydantic_extra__ or {}).items()
        }
        shown = self.shows_iterator
        plain |= {
            name: self.read(value) for name, value in (model.__pydantic_private__ or {}).items()
        }
        self.shows_iterator = shown
        return plain

    def _instance(self, value: object) -> Json:
        plain = self._attributes(value)
        kind: type = type(value)
        if not plain or _has_twin(kind):
            plain["_class"] = kind.__name__
        if plain.keys() != {"_class"} and not _is_frozen(kind):
            self.objects[id(value)] = value
        return plain

    def _attributes(self, value: object) -> Json:
        kind: type = type(value)
        if kind.__module__ == "builtins":
            return {}
        self.classes.add(kind)
        slots, caches = _layout(kind)
        found = {name: getattr(value, name) for name in slots if hasattr(value, name)}
        found |= getattr(value, "__dict__", {})
        return {name: self.read(item) for name, item in found.items() if name not in caches}

    def _key(self, key: object) -> str:
        if type(key) is str:
            return storable(key)
        if type(key) is int:
            return str(key)
        try:
            return str(next(iter(to_jsonable_python({key: None}, bytes_mode="hex"))))
        except (TypeError, ValueError):
            return str(self.read(key))


class ClassAttributes:
    """Guards the attributes of a state's classes. No copy includes them, so all trials would share a change."""

    def __init__(self) -> None:
        self._saved: dict[type, dict[str, tuple[Any, Any]]] = {}  # each value, and how it reads

    def watch(self, classes: Iterable[type]) -> None:
        for base in {base for kind in classes for base in kind.__mro__}:
            if base not in self._saved and not _is_library_class(base):
                saved = {}
                for name, value in _class_attributes(base).items():
                    with suppress(
                        TypeError, ValueError, RecursionError
                    ):  # a lock or a client, which is not state
                        plain = Reader().read(value)
                        saved[name] = copy.deepcopy(value), plain
                self._saved[base] = saved

    def check(self) -> None:
        """Put back what a tool has changed, and raise if it has."""
        changed = []
        for kind, saved in list(self._saved.items()):
            for name, (value, plain) in saved.items():
                if Reader().read(vars(kind).get(name)) != plain:
                    setattr(kind, name, copy.deepcopy(value))
                    changed.append(f"{kind.__name__}.{name}")
        if changed:
            raise RuntimeError(
                f"it changed the class attribute {changed[0]}, which all trials share; set it on the instance instead"
            )


def _class_attributes(kind: type) -> Json:
    return {
        name: value
        for name, value in vars(kind).items()
        if not (name.startswith(("__", "_abc_")) or name == "model_config")
        and not (callable(value) or hasattr(value, "__get__"))
    }


def _name_of(value: Any) -> str:
    if isinstance(value, FunctionType):
        for name, captured in inspect.getclosurevars(value).nonlocals.items():
            if isinstance(captured, dict | list | set):
                raise TypeError(
                    f"its function {value.__name__} holds {name}, which all trials would share"
                )
    return str(getattr(value, "__qualname__", value.__name__))


def _hashed(plain: object) -> str:
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:16]


def _is_library_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES


def _is_frozen(kind: Any) -> bool:
    if issubclass(kind, BaseModel):
        return bool(kind.model_config.get("frozen"))
    return dataclasses.is_dataclass(kind) and bool(getattr(kind, "__dataclass_params__").frozen)  # noqa: B009


@cache
def _is_python_class(kind: type) -> bool:
    """Whether attributes are all that its instances hold. A base written in C has a `__new__` of its own."""
    return kind.__name__ == "SimpleNamespace" or not any(
        isinstance(vars(base).get("__new__"), BuiltinFunctionType) or base.__module__ == "builtins"
        for base in kind.__mro__[:-1]
    )


@cache
def _layout(kind: type) -> tuple[list[str], set[str]]:
    """A class's slots, and its cached properties, which fill up when they are only read."""
    members = {name: member for base in kind.__mro__ for name, member in vars(base).items()}
    own = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    slots = [
        name
        for each in own
        for name, member in each.items()
        if isinstance(member, MemberDescriptorType)
    ]
    caches = {name for name, member in members.items() if isinstance(member, cached_property)}
    return [name for name in slots if name not in _PYDANTIC_SLOTS], caches | {"__orig_class__"}


@cache
def _has_twin(kind: type) -> bool:
    """Whether another class of its module has the same fields, so that only the class tells their objects apart."""
    if _is_library_class(kind):
        return False
    module = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    others = [other for other in module.values() if isinstance(other, type) and other is not kind]
    return any(
        other.__module__ == kind.__module__ and _fields(other) == _fields(kind) != set()
        for other in others
    )


def _fields(kind: type) -> set[str]:
    if issubclass(kind, BaseModel):
        return set(kind.model_fields)
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind)}
    return (
        set(inspect.signature(kind).parameters)
        if isinstance(kind.__init__, FunctionType)
        else set()
    )
