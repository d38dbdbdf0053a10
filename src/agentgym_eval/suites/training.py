"""The split `train`: a fresh task for every number, on worlds that no stored suite uses."""

import re
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .._util.documents import Document, Location
from .._util.imports import anchor, import_object
from ..domain import Domain
from ..errors import InputError, clip
from ..task import Task
from ..worlds import Seed, SqlWorld, Start

DIFFICULTIES = (1, 2, 3, 4)
WORLDS = 4
SAMPLE = 100
"""How many of its tasks the stream shows to whatever needs a list, such as a run or an audit."""

Difficulty = int | Iterable[int]


def read_difficulty(given: Difficulty) -> tuple[int, ...]:
    levels = tuple(given) if isinstance(given, Iterable) else (given,)
    if not levels or any(isinstance(level, bool) or level not in DIFFICULTIES for level in levels):
        raise InputError(
            f"a difficulty is 1, 2, 3 or 4, or a list of those, not {clip(repr(given), 60)}"
        )
    return tuple(map(int, levels))


class Training:
    """A task's number holds its world, its seed and its difficulty, so the id alone brings the task back."""

    def __init__(self, domain: Domain, build: Callable[[Document, Location, Start], Task]) -> None:
        self._domain, self._build = domain, build
        self._seed = cache(self._load)

    def draw(self, draw: int, difficulties: tuple[int, ...]) -> Task:
        seed, choice = divmod(draw, len(difficulties))
        return self._task(seed * len(DIFFICULTIES) + DIFFICULTIES.index(difficulties[choice]))

    def named(self, id: str) -> Task | None:
        found = re.fullmatch(rf"{re.escape(self._domain.name)}-train-(0|[1-9][0-9]{{0,19}})", id)
        return self._task(int(found[1])) if found else None

    def _task(self, number: int) -> Task:
        seed, level = divmod(number, len(DIFFICULTIES))
        id, world = f"{self._domain.name}-train-{number}", self._seed(seed % WORLDS)
        fields = _world(self._domain, seed % WORLDS).task(seed, DIFFICULTIES[level])
        return self._build(
            Document(Path(id), fields | {"id": id, "split": "train"}),
            (),
            Start(SqlWorld(world), world.version),
        )

    def _load(self, number: int) -> Seed:
        # A seed needs a file, and this one is never read.
        return Seed.load(Path(__file__), _Fill(self._domain, number), self._domain.foreign_keys)


@dataclass(frozen=True)
class _Fill:
    """Unlike a closure it pickles, so another process can make the same world."""

    domain: Domain
    number: int

    def __call__(self, connection: sqlite3.Connection, path: Path) -> None:
        _world(self.domain, self.number).fill(connection)


@cache
def _world(domain: Domain, number: int) -> Any:
    return import_object(anchor(domain.training or "", domain.folder))(number)
