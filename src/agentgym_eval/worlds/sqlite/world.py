"""The state of one episode."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import datetime
from typing import Any

from ..._util.clock import StoppedClock, current_clock
from ...message import Json
from ...trial import Change
from ..base import UNDECLARED_WRITE, QueryResult
from .connection import STORED_PRAGMAS, Pragmas, bounded, interrupted
from .seed import Seed
from .tables import SEQUENCES, Rows, Values
from .workbench import Workbench

_PRAGMA_TABLE = "sqlite_pragma"  # which no seed can have


class SqlWorld:
    """A seed database and the rows in which an episode differs from it."""

    __slots__ = ("_lent", "now", "pragmas", "rows", "seed")

    def __init__(
        self,
        seed: Seed,
        rows: Rows | None = None,
        pragmas: Pragmas | None = None,
        now: datetime | None = None,
    ) -> None:
        self.seed, self.now = seed, now
        self.rows = {} if rows is None else rows
        self.pragmas = pragmas or {}
        self._lent: list[Workbench] = []

    @contextmanager
    def open(self, writes: bool = True) -> Iterator[Any]:
        # A workbench that cannot finish is in an unknown state, and is not given back.
        clock = StoppedClock(self.now) if self.now else current_clock.get()
        bench = self.seed.borrow(own_clock=clock is not None)
        bench.begin(self.rows, self.pragmas, clock)
        self._lent.append(bench)
        token = current_clock.set(clock) if self.now else None
        try:
            yield bench.db
        except Exception:
            if self._take_back(bench):
                bench.finish(keep=False)
                self.seed.give_back(bench)
            raise
        except BaseException:  # cancelled, and the tool may still be at work on another thread
            self._take_back(bench)
            bench.interrupt()
            raise
        finally:
            if token:
                current_clock.reset(token)
        if not self._take_back(bench):
            interrupted()
        rows, pragmas = bench.finish(keep=True), bench.pragmas
        self.seed.give_back(bench)
        if not writes and (rows is not self.rows or _stored_differ(pragmas, self.pragmas)):
            raise RuntimeError(UNDECLARED_WRITE)
        self.rows, self.pragmas = rows, pragmas

    def _take_back(self, bench: Workbench) -> bool:
        """Return False if `close` has taken the workbench first.

        Only one of the two can take it, so it is never interrupted in another episode's hands.
        """
        bench.in_use = False
        try:
            self._lent.remove(bench)
        except ValueError:
            return False
        return True

    def fork(self) -> "SqlWorld":
        return SqlWorld(self.seed, self.rows, self.pragmas, self.now)

    def changes(self, start: "SqlWorld") -> tuple[Change, ...]:
        # By primary key, as a row that was deleted and inserted again has a new rowid.
        found: dict[tuple[str, Values], list[Json | None]] = {}
        for address, after in self.rows.items():
            before = start.rows[address] if address in start.rows else self.seed.original(address)
            if before == after or address == SEQUENCES:
                continue
            table = self.seed.tables[address[0]]
            for side, row in enumerate([before, after]):
                if row is not None:
                    values = table.key(row, address[1])
                    found.setdefault((table.name, values), [None, None])[side] = table.record(row)
        changes = []
        for (name, _), (old, new) in found.items():
            record = new or old
            if record and old != new:
                key = {column: record[column] for column in self.seed.tables[name].primary_key}
                changes.append(Change(name, key, old, new))
        if _stored_differ(self.pragmas, start.pragmas):
            changes.append(Change(_PRAGMA_TABLE, {}, _stored(start.pragmas), _stored(self.pragmas)))
        return tuple(changes)

    def restore(self, changes: tuple[Change, ...]) -> "SqlWorld":
        bench = self.seed.borrow()
        bench.begin(self.rows, {}, None)
        rows = bench.apply([change for change in changes if change.table != _PRAGMA_TABLE])
        self.seed.give_back(bench)
        pragmas = dict(self.pragmas)
        for change in changes:
            if change.table == _PRAGMA_TABLE:
                for name in STORED_PRAGMAS:
                    pragmas.pop(name, None)
                pragmas |= {name: int(value) for name, value in _stored(change.after or {}).items()}
        return SqlWorld(self.seed, rows, pragmas, self.now)

    def query(self, sql: str, parameters: Sequence[Any], limit: int) -> QueryResult:
        with closing(self.fork()) as copy, copy.open() as db:
            # A query with parameters looks up one row, and is run too often to pay for a bound.
            bound = nullcontext() if parameters else bounded(db.conn, sql)
            with bound:
                cursor = db.execute(sql, parameters)
                if cursor.description is None:
                    raise ValueError("the SQL must be a query")
                columns = [column[0] for column in cursor.description]
                return QueryResult(columns, cursor.fetchmany(limit))

    def execute(self, script: str) -> None:
        with self.open() as db, bounded(db.conn, script):
            db.executescript(script)

    def records(self) -> Iterator[Json]:
        with self.fork().open() as db:
            for table in self.seed.tables.values():
                yield from table.records(db.conn)

    def close(self) -> None:
        """Interrupt any tool that is at work, from any thread. That call changes nothing."""
        while self._lent:
            with suppress(IndexError):  # the call has just ended
                self._lent.pop().interrupt()

    def __reduce__(self) -> tuple[Any, ...]:
        return SqlWorld, (self.seed, self.rows, self.pragmas, self.now)


def _stored(pragmas: Pragmas) -> Pragmas:
    return {name: pragmas[name] for name in STORED_PRAGMAS if name in pragmas}


def _stored_differ(one: Pragmas, other: Pragmas) -> bool:
    return one != other and _stored(one) != _stored(other)
