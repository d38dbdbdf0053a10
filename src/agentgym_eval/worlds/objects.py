"""A world whose state is a plain Python object.

To compare two states, `_StateReader` turns the object into JSON data, and `_tables` treats each
top-level field as a table. So `{"orders": {"A7": {"total": 5}}}` has the table `orders`, with the
row `{"_key": "A7", "total": 5}`.
"""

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
from decimal import Decimal
from enum import Enum
from functools import cache
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from .._util.attributes import pickled_parts, stored_attributes
from .._util.clock import stopped_at
from ..message import Json, storable, to_json
from ..trial import Change
from .base import UNDECLARED_WRITE
from .diff import DecimalText

Tables = dict[str, dict[object, Json]]


class ObjectWorld:
    """A world in which each tool call works on a deep copy of the state.

    Forks can therefore share one object that nobody changes. The time of a call grows with the size
    of the state.
    """

    def __init__(self, state: object) -> None:
        self._state = state
        self.now: datetime | None = None
        self._times_closed = 0
        self._classes = _ClassAttributeGuard()
        reader = _StateReader()
        self.tables = _tables(reader.read(state))
        _require_independent_copies(state, reader)
        self._classes.watch(reader.classes)
        self._has_iterator = reader.shows_iterator

    @contextmanager
    def open(self, writes: bool = True) -> Iterator[Any]:
        state = copy.deepcopy(self._state)
        times_closed = self._times_closed
        try:
            with stopped_at(self.now) if self.now else nullcontext():
                yield state
        finally:
            self._classes.check()
        reader = _StateReader()
        tables = _tables(reader.read(state))
        self._classes.watch(reader.classes)
        if tables != self.tables and not writes:
            raise RuntimeError(UNDECLARED_WRITE)
        if times_closed != self._times_closed:
            raise RuntimeError("the episode ended during this call")
        self._state = state
        self.tables = tables

    def fork(self) -> "ObjectWorld":
        return copy.copy(self)

    def changes(self, start: "ObjectWorld") -> tuple[Change, ...]:
        changes = []
        for name in start.tables | self.tables:
            old, new = start.tables.get(name, {}), self.tables.get(name, {})
            for key in old | new:
                if old.get(key) != new.get(key):
                    row_key = {} if key is None else {"_key": key}
                    changes.append(Change(name, row_key, old.get(key), new.get(key)))
            # An empty table has no rows to show that it was added or removed.
            if name not in start.tables and not new:
                changes.append(Change(name, {}, before=None, after={"value": []}))
            elif name not in self.tables and not old:
                changes.append(Change(name, {}, before={"value": []}, after=None))
        return tuple(changes)

    def restore(self, changes: tuple[Change, ...]) -> None:
        return None  # rows do not say which classes they came from

    def records(self) -> Iterator[Json]:
        """The rows as pydantic would serialize them. The world's version is a hash of these."""
        tables = self.tables
        if not self._has_iterator:  # Pydantic would exhaust an iterator.
            with suppress(TypeError, ValueError):
                tables = _tables(_serialized(self._state))
        return (row for rows in tables.values() for row in rows.values())

    def close(self) -> None:
        """Make any call that is still running fail without changing the state."""
        self._times_closed += 1


def _require_independent_copies(state: object, original: "_StateReader") -> None:
    """Raise `TypeError` if a deep copy shares a mutable object with the state."""
    copied = _StateReader()
    copied.read(copy.deepcopy(state))
    shared = original.objects.keys() & copied.objects.keys()
    if shared:
        name = type(original.objects[shared.pop()]).__name__
        raise TypeError(f"copy.deepcopy does not copy its {name}, so all trials would share that")


def _serialized(state: object) -> object:
    plain = to_jsonable_python(state, fallback=vars, bytes_mode="hex")
    if isinstance(plain, dict):
        for name in plain:
            if isinstance(_field(state, name), set | frozenset):
                plain[name] = Unordered(plain[name])
    to_json(plain)  # This raises for a number of more than 64 bits.
    return plain


def _field(state: object, name: str) -> object:
    if isinstance(state, dict):
        return state.get(name)
    return getattr(state, name, None)


def _tables(plain: object) -> Tables:
    """Treat each top-level field as a table. A row has its key or its index in `_key`."""
    fields = plain if isinstance(plain, dict) else {"state": plain}
    tables: Tables = {}
    for name, value in fields.items():
        if isinstance(value, Unordered):
            tables[name] = _rows((member, True) for member in sorted(map(str, value)))
        elif isinstance(value, dict):
            tables[name] = _rows(value.items())
        elif isinstance(value, list):
            tables[name] = _rows(enumerate(value))
        else:
            tables[name] = {None: {"value": value}}
    return tables


def _rows(entries: Iterable[tuple[object, object]]) -> dict[object, Json]:
    rows: dict[object, Json] = {}
    for key, value in entries:
        if isinstance(value, dict):
            rows[key] = {"_key": key} | value
        else:
            rows[key] = {"_key": key, "value": value}
    return rows


_NAMED = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType)
_LIBRARIES = {*sys.stdlib_module_names, "pydantic", "pydantic_core"}


class Unordered(list[Any]):
    """A list that holds the members of a set, so that their order does not count."""


class _StateReader:
    """Turns one object into JSON data, and collects the classes and mutable objects inside it."""

    def __init__(self) -> None:
        self.classes: set[type] = set()
        self.objects: dict[int, object] = {}
        self.shows_iterator = False
        """Whether there is an iterator outside the attributes that pydantic keeps private."""
        self._inside: set[int] = set()  # The ids of the objects being read, to detect cycles.

    def read(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return storable(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**64 else str(value)
        if kind is float:
            # JSON has no NaN, and NaN is not equal to itself.
            return value if math.isfinite(value) else str(value)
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
            if isinstance(value, dict):
                entries |= self._attributes(value)
            return entries
        if isinstance(value, set | frozenset):
            return Unordered(sorted(map(self.read, value), key=repr))
        if isinstance(value, list | tuple | deque):
            items = [self.read(item) for item in value]
            attributes = self._attributes(value)
            if attributes:
                return {"items": items} | attributes
            return items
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
        if isinstance(value, Decimal) and value.is_finite():
            return DecimalText(value)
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
            with suppress(TypeError, ValueError):  # a date, a UUID, a path and the like
                return self.read(to_jsonable_python(value, bytes_mode="hex"))
        kind: type = type(value)
        if _is_python_class(kind):
            return self._instance(value)
        # Its state is held in C, as that of `random.Random` is.
        parts = pickled_parts(value)
        return self._attributes(value) | {"_state": _hashed(self.read(parts))}

    def _model(self, model: BaseModel) -> Json:
        fields = type(model).model_fields
        plain = {}
        for name, value in self._instance(model).items():
            if name in fields:
                name = fields[name].serialization_alias or name
            plain[name] = value
        for name, computed in type(model).model_computed_fields.items():
            plain[computed.alias or name] = self.read(getattr(model, name))
        for name, value in (model.__pydantic_extra__ or {}).items():
            plain[name] = self.read(value)
        shown = self.shows_iterator
        for name, value in (model.__pydantic_private__ or {}).items():
            plain[name] = self.read(value)
        self.shows_iterator = shown
        return plain

    def _instance(self, value: object) -> Json:
        plain = self._attributes(value)
        kind: type = type(value)
        if not plain or _has_lookalike(kind):
            plain["_class"] = kind.__name__
        if plain.keys() != {"_class"} and not _is_frozen(kind):
            self.objects[id(value)] = value
        return plain

    def _attributes(self, value: object) -> Json:
        kind: type = type(value)
        if kind.__module__ == "builtins":
            return {}
        self.classes.add(kind)
        found = stored_attributes(value)
        found.pop("__orig_class__", None)  # `Box[int]()` sets this.
        return {name: self.read(item) for name, item in found.items()}

    def _key(self, key: object) -> str:
        if type(key) is str:
            return storable(key)
        if type(key) is int:
            return str(key)
        try:
            return str(next(iter(to_jsonable_python({key: None}, bytes_mode="hex"))))
        except (TypeError, ValueError):
            return str(self.read(key))


class _ClassAttributeGuard:
    """Detects changes to class attributes, which no copy includes and all trials would share."""

    def __init__(self) -> None:
        # For each class and attribute: a copy of the value, and the value as JSON data.
        self._saved: dict[type, dict[str, tuple[Any, Any]]] = {}

    def watch(self, classes: Iterable[type]) -> None:
        """Save the attributes of these classes and their bases, unless that is already done."""
        for kind in classes:
            for base in kind.__mro__:
                if base not in self._saved and not _is_library_class(base):
                    self._saved[base] = _save_class_attributes(base)

    def check(self) -> None:
        """If a tool has changed a class attribute, put it back and raise."""
        changed = []
        for kind, saved in list(self._saved.items()):
            for name, (value, plain) in saved.items():
                if _StateReader().read(vars(kind).get(name)) != plain:
                    setattr(kind, name, copy.deepcopy(value))
                    changed.append(f"{kind.__name__}.{name}")
        if changed:
            raise RuntimeError(
                f"it changed the class attribute {changed[0]}, which all trials share; "
                "set it on the instance instead"
            )


def _save_class_attributes(kind: type) -> dict[str, tuple[Any, Any]]:
    saved = {}
    for name, value in list(vars(kind).items()):
        is_internal = name.startswith(("__", "_abc_")) or name == "model_config"
        if is_internal or callable(value) or hasattr(value, "__get__"):
            continue
        # What cannot be read or copied, such as a lock or a client, is not state.
        with suppress(TypeError, ValueError, RecursionError):
            plain = _StateReader().read(value)
            saved[name] = copy.deepcopy(value), plain
    return saved


def _name_of(value: Any) -> str:
    """The name of a function, class or module. Raises if a closure holds mutable state."""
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
    options = getattr(kind, "__dataclass_params__", None)
    return dataclasses.is_dataclass(kind) and bool(options and options.frozen)


@cache
def _is_python_class(kind: type) -> bool:
    """Whether attributes are all that its instances hold, because no base is written in C."""
    if kind.__name__ == "SimpleNamespace":
        return True
    for base in kind.__mro__[:-1]:
        has_c_constructor = isinstance(vars(base).get("__new__"), BuiltinFunctionType)
        if has_c_constructor or base.__module__ == "builtins":
            return False
    return True


@cache
def _has_lookalike(kind: type) -> bool:
    """Whether another class of its module has the same fields. Its rows must then name it."""
    if _is_library_class(kind):
        return False
    module = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    others = [other for other in module.values() if isinstance(other, type) and other is not kind]
    return any(
        other.__module__ == kind.__module__ and _fields(other) == _fields(kind) and _fields(kind)
        for other in others
    )


def _fields(kind: type) -> set[str]:
    if issubclass(kind, BaseModel):
        return set(kind.model_fields)
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind)}
    if isinstance(kind.__init__, FunctionType):
        return set(inspect.signature(kind).parameters)
    return set()
