"""The state of one episode."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from ..._util.clock import Clock, current_clock
from ...message import Json
from ...trial import Change
from .connection import STORED_PRAGMAS, Pragmas, interrupted
from .seed import Seed
from .tables import SEQUENCES, Rows, Values
from .workbench import Workbench

UNDECLARED_WRITE = "it changed the state, but is not declared with writes=True"
_PRAGMA_TABLE = "sqlite_pragma"  # which no seed can have


class World(Protocol):
    """What tools act on."""

    def open(self, writes: bool = True) -> AbstractContextManager[Any]:
        """Lend the state to one tool. Its changes are kept unless it raises."""

    def fork(self) -> "World":
        """An independent copy."""

    def changes(self, start: Any) -> tuple[Change, ...]:
        """How this world differs from the one that it was forked from."""

    def restore(self, changes: tuple[Change, ...]) -> "World | None":
        """A fork with these changes made, or None if only replaying the calls can give it."""

    def records(self) -> Iterator[Json]:
        """Everything in the world, row by row."""

    def close(self) -> None:
        """Free what it holds outside the process. `fork` and `changes` still work afterwards."""


class Start(NamedTuple):
    """What a domain with a world of its own makes of the `world` part of a task file."""

    world: World
    version: str
    """Follows from whatever the agent can meet in it."""
    graders: Sequence[object] = ()
    """Outcome graders that the task gets beside its own, written as in a task file."""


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
        clock = Clock(self.now) if self.now else current_clock.get()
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
        """False if `close` has taken it. Only one of them can, so none is interrupted in another episode's hands."""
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
                    key = table.key(row, address[1])
                    found.setdefault((table.name, key), [None, None])[side] = table.record(row)
        changes = tuple(
            Change(
                name,
                {column: record[column] for column in self.seed.tables[name].primary_key},
                old,
                new,
            )
            for (name, _), (old, new) in found.items()
            if old != new and (record := new or old)
        )
        if _stored_differ(self.pragmas, start.pragmas):
            changes += (Change(_PRAGMA_TABLE, {}, _stored(start.pragmas), _stored(self.pragmas)),)
        return changes

    def restore(self, changes: tuple[Change, ...]) -> "SqlWorld":
        bench = self.seed.borrow()
        bench.begin(self.rows, {}, None)
        rows = bench.apply([change for change in changes if change.table != _PRAGMA_TABLE])
        self.seed.give_back(bench)
        pragmas = self.pragmas
        for change in changes:
            if change.table == _PRAGMA_TABLE:
                pragmas = {
                    name: value for name, value in pragmas.items() if name not in STORED_PRAGMAS
                }
                pragmas |= {name: int(value) for name, value in _stored(change.after or {}).items()}
        return SqlWorld(self.seed, rows, pragmas, self.now)

    def records(self) -> Iterator[Json]:
        with self.fork().open() as db:
            for table in self.seed.tables.values():
                yield from table.records(db.conn)

    def close(self) -> None:
        """Interrupt any tool that is at work, from any thread. That call changes nothing, and earlier ones stand."""
        while self._lent:
            with suppress(IndexError):  # the call has just ended
                self._lent.pop().interrupt()

    def __reduce__(self) -> tuple[Any, ...]:
        return SqlWorld, (self.seed, self.rows, self.pragmas, self.now)


def _stored(pragmas: Pragmas) -> Pragmas:
    return {name: pragmas[name] for name in STORED_PRAGMAS if name in pragmas}


def _stored_differ(one: Pragmas, other: Pragmas) -> bool:
    return one != other and _stored(one) != _stored(other)
