"""SQLAlchemy engines whose connections go to the episode of the tool call that opens them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import psycopg
from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from ...errors import InputError
from .bench import Bench, current_bench

_URL = "postgresql+psycopg://"


def new_session(kind: type[Session], factories: Sequence[Any]) -> Session:
    """Make the session that a tool takes, with the app's own settings if it has given them."""
    session = kind(_engine())
    for factory in factories:
        factory = getattr(factory, "session_factory", factory)
        if issubclass(factory.class_, kind):
            session = factory()
            break
    _bench().sessions.append(session)
    return session


def bind(factory: Any) -> None:
    """Point an app's session factory at the episodes, for good, so it reaches nothing real."""
    if isinstance(factory, scoped_session):
        factory.registry = _CallRegistry(factory.session_factory)  # type: ignore[assignment]
        factory = factory.session_factory
    if isinstance(factory, sessionmaker):
        engine: object = _engine()
    elif type(factory).__name__ == "async_sessionmaker":  # Importing that needs greenlet.
        engine = _async_engine()
    else:
        raise InputError(
            "sessions= takes a sessionmaker, async_sessionmaker or scoped_session, "
            f"not a {type(factory).__name__}"
        )
    factory.configure(bind=engine, binds=None)


class _CallRegistry:
    """Scopes a `scoped_session` to one tool call, where a thread would serve many episodes."""

    def __init__(self, factory: Any) -> None:
        self._factory = factory

    def __call__(self) -> Any:
        if not self.has():
            self.set(self._factory())
        return _bench().scoped[self]

    def has(self) -> bool:
        bench = current_bench.get()
        return bench is not None and self in bench.scoped

    def set(self, session: Session) -> None:
        _bench().scoped[self] = session

    def clear(self) -> None:
        if self.has():
            del _bench().scoped[self]


def _bench() -> Bench:
    bench = current_bench.get()
    if bench is None:
        raise RuntimeError("this session is bound to episodes, so it works only in a tool call")
    return bench


@cache
def _engine() -> Engine:
    def connect() -> psycopg.Connection[Any]:
        bench = _bench()
        connection = psycopg.connect(bench.clone.url)
        bench.connections.append(connection)
        return connection

    # The oids of hstore differ between databases, and SQLAlchemy would look them up only once.
    return create_engine(_URL, creator=connect, poolclass=NullPool, use_native_hstore=False)


@cache
def _async_engine() -> object:
    from sqlalchemy.ext.asyncio import create_async_engine

    async def connect() -> psycopg.AsyncConnection[Any]:
        bench = _bench()
        connection = await psycopg.AsyncConnection.connect(bench.clone.url)
        bench.connections.append(connection)
        return connection

    # With no pool, nothing outlives the event loop of one call.
    return create_async_engine(
        _URL, async_creator=connect, poolclass=NullPool, use_native_hstore=False
    )
