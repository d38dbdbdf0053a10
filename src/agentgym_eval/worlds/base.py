"""What a world is, and how a task gets one."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from .._util.blocking import await_if_needed
from .._util.documents import Document, Location
from ..message import Json
from ..trial import Change

T = TypeVar("T")

UNDECLARED_WRITE = "it changed the state, but is not declared with writes=True"


class World(Protocol):
    """The state that one episode's tools act on."""

    def open(
        self, writes: bool = True
    ) -> AbstractContextManager[Any] | AbstractAsyncContextManager[Any]:
        """Give the state to one tool call. Its changes are kept unless the block raises."""

    def fork(self) -> "World":
        """Return an independent copy."""

    def changes(self, start: Any) -> tuple[Change, ...]:
        """Return the rows in which this world differs from `start`, which it was forked from."""

    def restore(self, changes: tuple[Change, ...]) -> "World | None":
        """Return a fork with these changes made, or None to have the calls replayed instead."""

    def records(self) -> Iterator[Json]:
        """Yield every row of the world."""

    def close(self) -> None:
        """Free what it holds outside the process. The other methods must still work afterwards."""


class QueryResult(NamedTuple):
    """The names of a query's columns, and its rows."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


class SqlCapable(World, Protocol):
    """A world that also takes SQL, which `sql` graders, `own_account` and SQL in `setup` need."""

    def query(
        self, sql: str, parameters: Sequence[Any], limit: int
    ) -> QueryResult | Awaitable[QueryResult]:
        """Run a query that changes nothing, and return at most `limit` rows."""

    def execute(self, script: str) -> Awaitable[None] | None:
        """Run the statements of a task's `setup`, and keep their changes."""


def takes_sql(world: World) -> bool:
    return hasattr(world, "query")


async def run_query(world: Any, sql: str, parameters: Sequence[Any], limit: int) -> QueryResult:
    """Query a world that takes SQL, whether its method is plain or async."""
    result = await await_if_needed(world.query(sql, parameters, limit))
    if not isinstance(result, QueryResult):
        raise TypeError(f"query() must return a QueryResult, not a {type(result).__name__}")
    if result.rows and isinstance(result.rows[0], Mapping):
        raise TypeError("query() must give each row as a sequence of values, not as a mapping")
    return result


class WorldSpec(NamedTuple):
    """What a task says about its world."""

    seed: Path | None
    """The seed file of the task, or else of its suite, or else of its domain."""
    settings: Json
    """The task's `world` field, which is empty if it has none."""
    document: Document
    location: Location

    def validate(self, kind: type[T]) -> T:
        """Return the settings as this type. An error names the task's file and line."""
        if not self.settings:
            return Document(self.document.path, {}).validate(kind)
        return self.document.validate(kind, self.location)


class Start(NamedTuple):
    """The world that a task's episodes are forked from."""

    world: World
    version: str
    """A text that changes whenever anything that the agent can meet in the world does."""
    graders: Sequence[object] = ()
    """Outcome graders that the task gets beside its own, written as in a task file."""
    files: Sequence[Path] = ()
    """The files that it was read from. The suite is loaded again when one of them changes."""


@runtime_checkable
class WorldSource(Protocol):
    """Makes the starting world of each task in a domain."""

    def start(self, spec: WorldSpec) -> Start:
        """Tasks with the same seed and no settings share one result."""


@runtime_checkable
class SessionSource(Protocol):
    """A source whose worlds a tool can also reach through an ORM's sessions."""

    binds_sessions: bool
    """Whether a tool that takes no state may still reach it, through sessions of its own."""

    def session_maker(self, kind: type) -> Callable[[], object] | None:
        """If this is a type of session, return what makes one while a world is open."""
