"""The world in which an app's trial ended."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ..errors import Undecided
from ..message import Json
from ..trial import Change
from ..worlds import QueryResult


class ObservedWorld:
    """A starting world and the changes that a lane saw.

    The end state is rebuilt from them only if a grader looks at it, just as it is in a regrade.
    """

    def __init__(self, start: Any, changes: tuple[Change, ...]) -> None:
        self._start = start
        self._changes = changes

    @cached_property
    def _rebuilt(self) -> Any:
        world = self._start.restore(self._changes)
        if world is None:
            raise Undecided("the trial changed rows that the app made as it started; seed them")
        return world

    def changes(self, start: Any) -> tuple[Change, ...]:
        return self._changes

    def open(self, writes: bool = True) -> Any:
        return self._rebuilt.open(writes)

    def fork(self) -> Any:
        return self._rebuilt.fork()

    def restore(self, changes: tuple[Change, ...]) -> Any:
        return self._rebuilt.restore(changes)

    def records(self) -> Iterator[Json]:
        yield from self._rebuilt.records()

    def query(self, sql: str, parameters: Any, limit: int) -> QueryResult:
        result: QueryResult = self._rebuilt.query(sql, parameters, limit)
        return result

    def close(self) -> None:
        pass
