"""The state of one episode."""

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from datetime import datetime
from typing import Any

from ..._util.clock import StoppedClock, current_clock
from ...message import Json
from ...trial import Change
from ..base import UNDECLARED_WRITE, QueryResult
from .connection import STORED_PRAGMAS, Pragmas, bounded, interrupted
from .seed import Seed
from .tables import SEQUENCES, Rows, Values, quote
from .workbench import Workbench

_PRAGMA_TABLE = "sqlite_pragma"  # which no seed can have
# A primary key that has no index of its own is the rowid.
_REUSES_NUMBERS = (
    "SELECT 1 FROM sqlite_master t WHERE name = ? AND sql NOT LIKE '%AUTOINCREMENT%' "
    "AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk')"
)


class SqlWorld:
    """A seed database and the rows in which an episode differs from it."""

    __slots__ = ("lent", "now", "pragmas", "rows", "seed")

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
        self.lent: list[Workbench] = []
        """The workbenches that its tools are using."""

    def open(self, writes: bool = True) -> "_Opened":
        return _Opened(self, writes)

    def take_back(self, bench: Workbench) -> bool:
        """Return False if `close` has taken the workbench first.

        Only one of the two can take it, so it is never interrupted in another episode's hands.
        """
        bench.in_use = False
        try:
            self.lent.remove(bench)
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

    def may_be_replaced(self, update: Change, changes: Sequence[Change]) -> bool:
        """Whether what looks like an update of this world may be a delete and then an insert.

        Without AUTOINCREMENT, a new row is numbered after the highest that is left.
        """
        (column, number), *more = update.key.items()
        if more or type(number) is not int:
            return False
        if update.table not in self.seed.tables:  # an app made it as it started
            return True
        if not self.query(_REUSES_NUMBERS, [update.table], 1).rows:
            return False
        gone = {row.key[column] for row in changes if row.table == update.table and row.before}
        later = f"SELECT {quote(column)} FROM {quote(update.table)} WHERE {quote(column)} > ?"
        return all(row[0] in gone for row in self.query(later, [number], len(gone) + 1).rows)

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
        if parameters and self._is_the_seed() and sql[:7].upper() == "SELECT ":
            return self.seed.select(sql, parameters, limit)
        with closing(self.fork()) as copy, copy.open() as db:
            # A query with parameters looks up one row, and is run too often to pay for a bound.
            bound = nullcontext() if parameters else bounded(db.conn, sql)
            with bound:
                cursor = db.execute(sql, parameters)
                if cursor.description is None:
                    raise ValueError("the SQL must be a query")
                columns = [column[0] for column in cursor.description]
                return QueryResult(columns, cursor.fetchmany(limit))

    def _is_the_seed(self) -> bool:
        """Whether a query gives here what it gives on the seed, which then needs no workbench."""
        return not (self.rows or self.pragmas or self.now or current_clock.get())

    def execute(self, script: str) -> None:
        with self.open() as db, bounded(db.conn, script):
            db.executescript(script)

    def records(self) -> Iterator[Json]:
        with self.fork().open() as db:
            for table in self.seed.tables.values():
                yield from table.records(db.conn)

    def close(self) -> None:
        """Interrupt any tool that is at work, from any thread. That call changes nothing."""
        while self.lent:
            with suppress(IndexError):  # the call has just ended
                self.lent.pop().interrupt()

    def __reduce__(self) -> tuple[Any, ...]:
        return SqlWorld, (self.seed, self.rows, self.pragmas, self.now)


class _Opened:
    """Lends a workbench to one tool call. A generator would be plainer, but slows every call."""

    __slots__ = ("_bench", "_token", "_world", "_writes")

    def __init__(self, world: SqlWorld, writes: bool) -> None:
        self._world = world
        self._writes = writes

    def __enter__(self) -> Any:
        world = self._world
        clock = StoppedClock(world.now) if world.now else current_clock.get()
        self._bench = bench = world.seed.borrow(own_clock=clock is not None)
        bench.begin(world.rows, world.pragmas, clock)
        world.lent.append(bench)
        self._token = current_clock.set(clock) if world.now else None
        return bench.db

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        # A workbench that cannot finish is in an unknown state, and is not given back.
        world, bench = self._world, self._bench
        if self._token:
            current_clock.reset(self._token)
        is_ours = world.take_back(bench)
        if error is None:
            if not is_ours:
                interrupted()
            self._keep_changes()
        elif not issubclass(error, Exception):  # cancelled, and the tool may still be at work
            bench.interrupt()
        elif is_ours:
            bench.finish(keep=False)
            world.seed.give_back(bench)

    def _keep_changes(self) -> None:
        world, bench = self._world, self._bench
        rows, pragmas = bench.finish(keep=True), bench.pragmas
        world.seed.give_back(bench)
        if not self._writes and (rows is not world.rows or _stored_differ(pragmas, world.pragmas)):
            raise RuntimeError(UNDECLARED_WRITE)
        world.rows, world.pragmas = rows, pragmas


def _stored(pragmas: Pragmas) -> Pragmas:
    return {name: pragmas[name] for name in STORED_PRAGMAS if name in pragmas}


def _stored_differ(one: Pragmas, other: Pragmas) -> bool:
    return one != other and _stored(one) != _stored(other)
