"""The world sources that `Domain(seed=...)`, `state=` and a function as `world=` stand for."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from .._util.documents import Document, Location
from .._util.files import fingerprint
from ..errors import InputError, describe, unknown
from .base import Start, WorldSpec
from .objects import ObjectWorld
from .sqlite.links import Link, links_to_ignored
from .sqlite.seed import Fill, Seed
from .sqlite.world import SqlWorld


@dataclass(frozen=True)
class SqliteSource:
    """A SQLite database that is read from the seed file."""

    domain: str
    fill: Fill | None
    foreign_keys: bool
    ignore: Collection[str]
    links: set[Link] = field(default_factory=set, compare=False)
    """The foreign keys to ignored columns, in the seeds that have been read."""

    def start(self, spec: WorldSpec) -> Start:
        _reject_settings(spec, self.domain)
        seed = Seed.load(spec.seed, self.fill, self.foreign_keys)
        names = list(seed.tables)
        for table in seed.tables.values():
            names += [f"{table.name}.{column}" for column in table.columns]
        for name in sorted(self.ignore):
            if name not in names:
                raise InputError(f"the domain ignores an {unknown('table or column', name, names)}")
        if self.ignore:
            self.links.update(links_to_ignored(seed, self.ignore))
        files = Seed.files(spec.seed) if spec.seed else []
        return Start(SqlWorld(seed), seed.version, files=files)


@dataclass(frozen=True)
class ObjectSource:
    """A Python object that a function makes, from the seed file if there is one."""

    domain: str
    make: Callable[..., object]

    def start(self, spec: WorldSpec) -> Start:
        _reject_settings(spec, self.domain)
        seeds = [spec.seed] if spec.seed else []
        try:
            world = ObjectWorld(self.make(*seeds))
        except Exception as error:
            problem = f"cannot make the state of the domain {self.domain}: {describe(error)}"
            raise InputError(problem) from error
        files = Seed.files(spec.seed) if spec.seed else []
        return Start(world, fingerprint(list(world.records())), files=files)


@dataclass(frozen=True)
class ReaderSource:
    """A function that reads each task's `world` field."""

    domain: str
    read: Callable[[Document, Location], Start]

    def start(self, spec: WorldSpec) -> Start:
        if not spec.settings:
            raise InputError(f"'world' is missing, which a {self.domain} task needs")
        return self.read(spec.document, spec.location)


def _reject_settings(spec: WorldSpec, domain: str) -> None:
    if spec.settings:
        problem = f"the domain {domain} takes seed and setup instead"
        raise spec.document.error(spec.location, problem)
