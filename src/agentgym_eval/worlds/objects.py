"""State that is a plain Python object."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from ..core.clock import stopped_at
from ..core.message import Json, to_json
from ..core.trial import Change
from .plain import ClassAttributes, Reader, Unordered
from .world import UNDECLARED_WRITE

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
            raise TypeError(f"copy.deepcopy does not copy its {name}, so all trials would share that")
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
            changes += [Change(name, {} if k is None else {"_key": k}, old.get(k), new.get(k)) for k in changed]
            if not old and not new and (name in start.tables) != (name in self.tables):
                empty: Json = {"value": []}
                changes.append(Change(name, {}, None, empty) if name in self.tables else Change(name, {}, empty, None))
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
            tables[name] = {k: {"_key": k} | (v if isinstance(v, dict) else {"value": v}) for k, v in entries}
        else:
            tables[name] = {None: {"value": value}}
    return tables
