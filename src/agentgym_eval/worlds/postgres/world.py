"""The state of one episode."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

import psycopg

from ...message import Json
from ...trial import Change
from ..base import UNDECLARED_WRITE, QueryResult
from .bench import Bench, current_bench
from .clone import Clone
from .journal import BASELINE, State
from .script import run_script
from .seed import Seed
from .server import Connection
from .tables import Edit, changes_in, combined

_PLACEHOLDER = re.compile(r"""'[^']*'|"[^"]*"|\?(\d*)""")


class PostgresWorld:
    """A seed database and the rows in which an episode differs from it."""

    __slots__ = ("_lent", "seed", "state")

    def __init__(self, seed: Seed, state: State = BASELINE) -> None:
        self.seed, self.state = seed, state
        self._lent: list[Bench] = []

    def clone(self) -> Clone:
        """Copy the seed for a lane. `Clone.load` puts in any world that has this `seed`."""
        return Clone(self.seed.template)

    @contextmanager
    def open(self, writes: bool = True) -> Iterator[Connection]:
        bench = self.seed.borrow(self.state)
        self._lent.append(bench)
        token = current_bench.set(bench)
        try:
            yield bench.begin()
            bench.commit()
        except Exception:
            with suppress(Exception):  # The call's own error says more.
                self._take_back(bench)
            raise
        except BaseException:  # cancelled, and the tool may still be at work on another thread
            with suppress(ValueError):
                self._lent.remove(bench)
            bench.close()
            raise
        finally:
            with suppress(ValueError):  # It was entered in another context.
                current_bench.reset(token)
        state = self._take_back(bench)
        if writes:
            self.state = state
        elif state.rows != self.state.rows:
            raise RuntimeError(UNDECLARED_WRITE)

    def _take_back(self, bench: Bench) -> State:
        """Only one of this and `close` can take it, so it is never dropped in other hands."""
        try:
            self._lent.remove(bench)
        except ValueError:
            raise RuntimeError("the episode ended while the call was running") from None
        try:
            state = bench.finish()
        except BaseException:
            bench.close()
            raise
        self.seed.give_back(bench)
        return state

    @contextmanager
    def _borrowed(self) -> Iterator[Clone]:
        """A clone in this state, for work of our own that leaves it whole even if it fails."""
        bench = self.seed.borrow(self.state)
        try:
            yield bench.clone
        finally:
            self.seed.give_back(bench)

    def fork(self) -> "PostgresWorld":
        return PostgresWorld(self.seed, self.state)

    def changes(self, start: "PostgresWorld") -> tuple[Change, ...]:
        return changes_in(combined(self.state.rows, start.state.rows, -1), self.seed.tables)

    def restore(self, changes: tuple[Change, ...]) -> "PostgresWorld | None":
        """Tables and columns that the seed lacks are left out. An app makes such as it starts."""
        tables = {each.name: each for each in self.seed.tables.values() if not each.is_partition}
        edits = []
        for change in changes:
            table = tables.get(change.table)
            if table:
                before = None if change.before is None else table.fields_of(change.before)
                after = None if change.after is None else table.fields_of(change.after)
                edits.append(Edit(table, before, after))
        if not edits:
            return self.fork()
        with self._borrowed() as clone:
            try:
                return PostgresWorld(self.seed, clone.edit(edits))
            except (LookupError, psycopg.IntegrityError, psycopg.DataError):
                return None  # The changes were made to other rows than this seed has.

    def query(self, sql: str, parameters: Sequence[Any], limit: int) -> QueryResult:
        if any("\0" in str(value) for value in parameters):
            return QueryResult([], [])  # No row can hold that.
        if parameters:
            sql = _numbered(sql)
        with self._borrowed() as clone:
            try:
                return clone.query(sql, parameters, limit)
            except psycopg.Error as error:
                if parameters and "parameter $" in (error.diag.context or ""):
                    return QueryResult([], [])  # An id of the wrong type names no row.
                raise ValueError(str(error)) from None

    def execute(self, script: str) -> None:
        with self.open() as connection:
            connection.autocommit = True
            run_script(connection, script.encode())

    def records(self) -> Iterator[Json]:
        for table in self.seed.tables.values():
            with self._borrowed() as clone:
                rows = clone.rows(table)
            for row in sorted(rows):
                yield table.record(table.fields(row))

    def close(self) -> None:
        """Interrupt any tool that is at work, from any thread. That call changes nothing."""
        while self._lent:
            with suppress(IndexError):  # the call has just ended
                self._lent.pop().close()

    def __reduce__(self) -> tuple[Any, ...]:
        return PostgresWorld, (self.seed, self.state)


def _numbered(sql: str) -> str:
    """Rules mark their parameters with `?`, in every world."""
    numbers = count(1)

    def rewrite(mark: re.Match[str]) -> str:
        if mark[1] is None:  # It is quoted.
            return mark[0]
        return f"${mark[1] or next(numbers)}"

    return _PLACEHOLDER.sub(rewrite, sql)
