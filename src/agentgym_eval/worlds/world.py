"""The state of one episode."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

from ..core.message import Json
from ..core.trial import Change
from .seed import Seed
from .tables import SEQUENCES, Rows, Values

UNDECLARED_WRITE = "it changed the state, but is not declared with writes=True"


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

    __slots__ = ("rows", "seed")

    def __init__(self, seed: Seed, rows: Rows | None = None) -> None:
        self.seed = seed
        self.rows = {} if rows is None else rows

    @contextmanager
    def open(self, writes: bool = True) -> Iterator[Any]:
        # A workbench that cannot finish is in an unknown state, and is not given back.
        bench = self.seed.borrow(self.rows)
        try:
            yield bench.db
        except Exception:
            bench.finish(keep=False)
            self.seed.give_back(bench)
            raise
        rows = bench.finish(keep=True)
        self.seed.give_back(bench)
        if rows is not self.rows and not writes:
            raise RuntimeError(UNDECLARED_WRITE)
        self.rows = rows

    def fork(self) -> "SqlWorld":
        return SqlWorld(self.seed, self.rows)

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
        return tuple(
            Change(name, {column: record[column] for column in self.seed.tables[name].primary_key}, old, new)
            for (name, _), (old, new) in found.items()
            if old != new and (record := new or old)
        )

    def restore(self, changes: tuple[Change, ...]) -> "SqlWorld":
        bench = self.seed.borrow(self.rows)
        rows = bench.apply(changes)
        self.seed.give_back(bench)
        return SqlWorld(self.seed, rows)

    def records(self) -> Iterator[Json]:
        with self.fork().open() as db:
            for table in self.seed.tables.values():
                yield from table.records(db.conn)

    def close(self) -> None:
        pass
