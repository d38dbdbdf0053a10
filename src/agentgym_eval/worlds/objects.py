"""State that is a plain Python object."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from ..core.message import Json
from ..core.trial import Change
from .world import UNDECLARED_WRITE


class ObjectWorld:
    """Each call works on a copy, so forks share an object that nobody changes. A call costs its size."""

    def __init__(self, state: object) -> None:
        self._state = state
        self.tables = _tables(state)

    @contextmanager
    def open(self, writes: bool = True) -> Iterator[Any]:
        state = copy.deepcopy(self._state)
        yield state
        tables = _tables(state)
        if tables != self.tables and not writes:
            raise RuntimeError(UNDECLARED_WRITE)
        self._state, self.tables = state, tables

    def fork(self) -> "ObjectWorld":
        return copy.copy(self)

    def changes(self, start: "ObjectWorld") -> tuple[Change, ...]:
        changes = []
        for name in start.tables | self.tables:
            old, new = start.tables.get(name, {}), self.tables.get(name, {})
            changed = (key for key in old | new if old.get(key) != new.get(key))
            changes += [Change(name, {} if k is None else {"_key": k}, old.get(k), new.get(k)) for k in changed]
        return tuple(changes)

    def restore(self, changes: tuple[Change, ...]) -> None:
        return None  # rows do not say which classes they came from

    def records(self) -> Iterator[Json]:
        return (row for rows in self.tables.values() for row in rows.values())

    def close(self) -> None:
        pass


def _tables(state: object) -> dict[str, dict[object, Json]]:
    """See each top-level field as a table, and its entries as rows with their key or index in `_key`."""
    plain = to_jsonable_python(state, fallback=vars, bytes_mode="hex")
    tables: dict[str, dict[object, Json]] = {}
    for name, value in (plain if isinstance(plain, dict) else {"state": plain}).items():
        original = state.get(name) if isinstance(state, dict) else getattr(state, name, None)
        if isinstance(original, set | frozenset):
            value = dict.fromkeys(sorted(map(str, value)), True)
        if isinstance(value, dict | list):
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            tables[name] = {k: {"_key": k} | (v if isinstance(v, dict) else {"value": v}) for k, v in entries}
        else:
            tables[name] = {None: {"value": value}}
    return tables
