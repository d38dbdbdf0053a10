"""The split `train`: a fresh task for every number, on worlds that no stored suite uses."""

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .._util.documents import Document
from ..domain import Domain
from ..errors import InputError, clip
from ..task import Definition, Task
from ..worlds import Start
from ..worlds.sources import SqliteSource
from ..worlds.sqlite.seed import Seed
from ..worlds.sqlite.world import SqlWorld
from .builder import SuiteBuilder

DIFFICULTIES = (1, 2, 3, 4)
WORLDS = 4
SAMPLE = 100
"""How many fresh tasks are drawn for whatever needs a list, such as a run or an audit."""

Difficulty = int | Iterable[int]


def read_difficulty(given: Difficulty) -> tuple[int, ...]:
    levels = tuple(given) if isinstance(given, Iterable) else (given,)
    if not levels or any(isinstance(level, bool) or level not in DIFFICULTIES for level in levels):
        raise InputError(
            f"a difficulty is 1, 2, 3 or 4, or a list of those, not {clip(repr(given), 60)}"
        )
    return tuple(map(int, levels))


class Training:
    """Draws tasks from a domain's `Generator`.

    A task's number holds its world, its seed and its difficulty, so its id alone brings it back.
    """

    def __init__(self, domain: Domain, builder: SuiteBuilder) -> None:
        self._domain = domain
        self._builder = builder
        self._seeds: dict[int, Seed] = {}

    def is_possible(self) -> bool:
        """Whether the domain can make training tasks. Asking imports its generator."""
        return self._domain.training_worlds() is not None

    def draw(self, draw: int, difficulties: tuple[int, ...]) -> Task:
        seed, choice = divmod(draw, len(difficulties))
        return self._task(seed * len(DIFFICULTIES) + DIFFICULTIES.index(difficulties[choice]))

    def named(self, id: str) -> Task | None:
        found = re.fullmatch(rf"{re.escape(self._domain.name)}-train-(0|[1-9][0-9]{{0,19}})", id)
        if found and self.is_possible():
            return self._task(int(found[1]))
        return None

    def _task(self, number: int) -> Task:
        seed, level = divmod(number, len(DIFFICULTIES))
        id = f"{self._domain.name}-train-{number}"
        fields = _world(self._domain, seed % WORLDS).task(seed, DIFFICULTIES[level])
        document = Document(Path(id), fields | {"id": id, "split": "train"})
        database = self._seed(seed % WORLDS)
        start = Start(SqlWorld(database), database.version)
        return self._builder.build(Definition(document, self._domain.folder), start)

    def _seed(self, number: int) -> Seed:
        source = self._domain.source
        if not isinstance(source, SqliteSource):
            raise InputError(
                f"training tasks need a SQLite world, and {self._domain.name} has none"
            )
        if number not in self._seeds:
            # A seed needs a file, and this one is never read.
            fill = _Fill(self._domain, number)
            self._seeds[number] = Seed.load(Path(__file__), fill, source.foreign_keys)
        return self._seeds[number]


@dataclass(frozen=True)
class _Fill:
    """Unlike a closure it pickles, so another process can make the same world."""

    domain: Domain
    number: int

    def __call__(self, connection: sqlite3.Connection, path: Path) -> None:
        _world(self.domain, self.number).fill(connection)


@cache
def _world(domain: Domain, number: int) -> Any:
    make = domain.training_worlds()
    assert make, "only a domain that can make training tasks is asked for one"
    return make(number)
