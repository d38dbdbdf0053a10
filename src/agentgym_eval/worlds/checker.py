"""Check a world of your own against what episodes and graders rely on."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import orjson

from .._util.blocking import await_if_needed, run_inline
from .._util.contexts import EitherContext
from ..errors import InputError, describe
from ..message import to_json
from ..trial import Change
from .base import World, run_query, takes_sql

_METHODS = ["open", "fork", "changes", "restore", "records", "close"]


class _FailedCall(Exception):
    """Stands for a tool that raises after it has written."""


def check_world(world: World, write: Callable[[Any], object]) -> None:
    """Check a world, and raise `InputError` with the first rule that it breaks.

    Args:
        world: A starting world. Only its forks are written to.
        write: A plain or async function that gets the state, as a tool does, and changes it.
            It must make the same change every time.
    """
    check_methods(world, _METHODS)
    with ExitStack() as forks:
        _WorldChecker(world, write, forks).run()


def check_methods(world: Any, names: Sequence[str] = ("open", "fork", "changes", "close")) -> None:
    """The part of `check_world` that needs no write. Every starting world has to pass it."""
    kind = type(world).__name__
    missing = [name for name in names if not callable(getattr(world, name, None))]
    if missing:
        raise InputError(f"{kind} lacks the methods {', '.join(missing)}")
    for name in _METHODS:
        if inspect.iscoroutinefunction(getattr(world, name, None)):
            raise InputError(
                f"{kind}.{name} cannot be async; a world may wait only inside the context manager "
                "that open() returns, and in query() and execute()"
            )
    fork = world.fork()
    if fork is None or fork is world:
        raise InputError(f"{kind}.fork must return a new world, or all episodes would share one")
    with closing(fork):
        if not isinstance(fork.changes(world), Iterable):
            raise InputError(f"{kind}.changes must return a tuple, which is empty for no change")


class _WorldChecker:
    def __init__(self, start: World, write: Callable[[Any], object], forks: ExitStack) -> None:
        self._start = start
        self._write_to = write
        self._forks = forks

    def run(self) -> None:
        start = self._start
        with self._rule("records() must yield dicts that JSON can hold"):
            original = _rows(start)
        with self._rule("a fork that nothing has written to must have no changes"):
            untouched = self._fork(start)
            _require(not self._changes(untouched))
        with self._rule("a write must show in changes(), as a tuple of ag.Change"):
            written = self._written()
            changes = self._changes(written)
            _require(len(changes) > 0)
            _require(all(isinstance(change, Change) for change in changes))
        with self._rule("a write must not reach the world that was forked, nor its other forks"):
            _require(_rows(start) == original and _rows(untouched) == original)
        with self._rule("a write must show in records()"):
            _require(_rows(written) != original)
        with self._rule("changes must hold only values that JSON can hold"):
            stored = tuple(Change(**fields) for fields in orjson.loads(to_json(changes)))
            _require(stored == changes)
        with self._rule("the same write must give the same changes"):
            _require(self._changes(self._written()) == changes)
        with self._rule("a fork must keep the changes that were made before it"):
            _require(self._changes(self._fork(written)) == changes)
        with self._rule("a call that raises must change nothing, and its error must come through"):
            self._check_failed_call()
        with self._rule("restore() must give a world with those changes, or None"):
            self._check_restore(stored)
        with self._rule("close() may be called twice, and the other methods must work after it"):
            written.close()
            written.close()
            _require(self._changes(self._fork(written)) == self._changes(written) == changes)
        with self._rule("after open(writes=False), a write must raise an error and not be kept"):
            self._check_undeclared_write()
        if takes_sql(start):
            with self._rule("query() must give the columns and the rows of SELECT 1"):
                columns, rows = run_inline(run_query(self._fork(start), "SELECT 1", (), 5))
                _require(len(columns) == 1 and [list(row) for row in rows] == [[1]])

    def _changes(self, world: World) -> tuple[Change, ...]:
        return tuple(world.changes(self._start))

    def _check_undeclared_write(self) -> None:
        world = self._fork(self._start)
        try:
            self._write(world, writes=False)
        except Exception:
            _require(not self._changes(world))
        else:
            _require(False)

    def _check_failed_call(self) -> None:
        world = self._fork(self._start)
        with suppress(_FailedCall):
            self._write(world, then_fail=True)
            _require(False)
        _require(not self._changes(world))

    def _check_restore(self, changes: tuple[Change, ...]) -> None:
        restored = self._start.restore(changes)
        if restored is not None:
            self._forks.enter_context(closing(restored))
            _require(restored is not self._start and self._changes(restored) == changes)

    def _fork(self, world: World) -> World:
        return self._forks.enter_context(closing(world.fork()))

    def _written(self) -> World:
        world = self._fork(self._start)
        self._write(world)
        return world

    def _write(self, world: World, then_fail: bool = False, writes: bool = True) -> None:
        from .._util.threads import run_in_background  # which imports asyncio

        async def call() -> None:
            async with EitherContext(world.open(writes)) as state:
                await await_if_needed(self._write_to(state))
                if then_fail:
                    raise _FailedCall

        # As one piece of work, so that the world is entered and left on the same event loop.
        run_in_background(call())

    @contextmanager
    def _rule(self, rule: str) -> Iterator[None]:
        problem = f"{type(self._start).__name__} breaks a rule: {rule}"
        try:
            yield
        except _BrokenRule:
            raise InputError(problem) from None
        except Exception as error:
            raise InputError(f"{problem} ({describe(error)})") from error


class _BrokenRule(Exception):
    """The condition of the rule that is being checked does not hold."""


def _require(condition: bool) -> None:
    if not condition:
        raise _BrokenRule


def _rows(world: World) -> list[str]:
    return sorted(json.dumps(dict(row), sort_keys=True) for row in world.records())
