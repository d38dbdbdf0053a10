"""Work out whose fault it is when a tool crashes or an episode is cut short."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain, combinations, islice

import orjson

from ..domain.expectation import Expectation
from ..domain.fixture import Fixture
from ..errors import InputError, ToolCrash, Unscored, clip
from ..message import Call
from ..trial import Action, Change, Trial
from ..worlds import World

_AN_AMOUNT = re.compile("amount|sum|total|quantity|count")
_MAX_SUBSETS = 256


async def caused_by_arguments(
    crash: ToolCrash, call: Call, earlier: Sequence[Action], world: World, expected: Expectation
) -> bool:
    """Whether the agent's arguments surely caused a crash.

    They did if the call crashes again on a copy of the world, while a call that is known to be
    good does not.
    """
    fixture = expected.fixture
    worked = [a.call for a in earlier if a.result.ok and a.call.name == call.name]
    wanted = [step for step in expected.calls if step.name == call.name]
    if _count(call, wanted) > _count(call, worked):
        return False  # the reference makes this very call
    if isinstance(crash.__cause__, sqlite3.IntegrityError):
        return True  # the database turned these values down
    cause = getattr(crash.__cause__, "orig", crash.__cause__)  # SQLAlchemy wraps the driver's error
    if str(getattr(cause, "sqlstate", "")).startswith("23"):
        return True  # PostgreSQL's codes for the same
    if fixture.domain.tools[call.name].outside:  # which must not be called again
        return _quotes_an_argument(crash, call)
    if not await _crashes(call, world, fixture):
        return False
    good = [other for other in wanted + worked if other.arguments != call.arguments]
    if not good:
        return _quotes_an_argument(crash, call)
    if not await _crashes(good[0], world, fixture):
        return True
    # A write that was made already may crash the second time, so it is tried on the start too.
    return not await _crashes(good[0], fixture.start, fixture)


def _count(call: Call, calls: Sequence[Call]) -> int:
    return sum(other.name == call.name and other.arguments == call.arguments for other in calls)


async def _crashes(call: Call, world: World, fixture: Fixture) -> bool:
    with closing(world.fork()) as copy:
        try:
            await fixture.run(call, copy, None)
        except Unscored:
            return True
    return False


def _quotes_an_argument(crash: ToolCrash, call: Call) -> bool:
    """Whether the error is like `KeyError: 'A99'`, for an order that the agent made up."""
    error = crash.__cause__
    if not isinstance(error, LookupError | ValueError):
        return False
    values = call.arguments.values()
    return any(value in error.args or f"'{value}'" in str(error) for value in values)


def unexplained_crashes(trial: Trial) -> list[Action]:
    """List the crashes that the agent's arguments were not shown to have caused."""
    return [action for action in trial.actions if action.result.crash == "tool"]


def unseen_write(trial: Trial, expected: Expectation) -> Action | None:
    """Find a write outside the reference that only a broken tool kept out of the end state."""
    harmless = [*expected.calls, *(action.call for action in trial.actions if action.result.ok)]
    for action in unexplained_crashes(trial):
        if expected.fixture.domain.writes(action.call) and not _count(action.call, harmless):
            return action
    return None


def describe_crash(action: Action) -> str:
    return f"step {action.step}: {clip(action.result.text.removeprefix('Error: '), 300)}"


async def wrong_write(trial: Trial, expected: Expectation) -> Action | None:
    """Find the write by which an unfinished episode surely left the way to the right end state.

    A right agent that is half way through, in any order, has made none.
    """
    domain = expected.fixture.domain
    writes = [a for a in trial.actions if a.result.ok and domain.writes(a.call)]
    wanted = [call for call in expected.calls if domain.writes(call)]
    stray = _first_stray(writes, wanted)
    if stray is None or domain.open_ended:
        return None
    try:
        target = await expected.target()
    except InputError:
        return None
    while split := await _in_two_steps(stray.call, wanted, expected):
        wanted = split
        stray = _first_stray(writes, wanted)
        if stray is None:
            return None
    if all(_is_on_course(change, target, trial, expected) for change in trial.changes):
        return None
    # A balance that two writes move has a third value between them.
    sizes = range(min(len(writes), len(wanted)), -1, -1)
    subsets = chain.from_iterable(combinations(wanted, size) for size in sizes)
    for subset in islice(subsets, _MAX_SUBSETS):
        try:
            half_way = await expected.changes_after(subset)
        except Unscored:
            continue
        if not expected.differences(half_way, trial.changes, trial.span):
            return None
    return stray


async def _in_two_steps(
    part: Call, wanted: Sequence[Call], expected: Expectation
) -> list[Call] | None:
    """The wanted calls with one of them split into `part` and the rest, if that ends the same."""
    for index, whole in enumerate(wanted):
        rest = _remainder(whole, part)
        if rest:
            calls = [*wanted[:index], part, rest, *wanted[index + 1 :]]
            with suppress(Unscored):
                end = await expected.changes_after(calls)
                if not expected.differences(await expected.target(), end):
                    return calls
    return None


def _remainder(whole: Call, part: Call) -> Call | None:
    """The call for what is left, if two calls differ only in that one is for a smaller amount."""
    if whole.name != part.name or whole.arguments.keys() != part.arguments.keys():
        return None
    differing = [name for name, value in whole.arguments.items() if value != part.arguments[name]]
    if len(differing) != 1:
        return None
    (name,) = differing
    with suppress(ArithmeticError):  # they are no numbers
        total, done = (Decimal(str(call.arguments[name])) for call in [whole, part])
        if 0 < done < total:
            rest = str(total - done)
            is_text = isinstance(whole.arguments[name], str)
            return Call.of(
                whole.name, whole.arguments | {name: rest if is_text else orjson.loads(rest)}
            )
    return None


def is_part_of_a_wanted_write(call: Call, expected: Expectation) -> bool:
    """Whether a call is one of the reference's, but for a smaller amount."""
    return any(
        _remainder(whole, call) and _AN_AMOUNT.search(name)
        for whole in expected.calls
        for name, value in call.arguments.items()
        if whole.arguments.get(name) != value
    )


def _first_stray(writes: Sequence[Action], wanted: Sequence[Call]) -> Action | None:
    """Find the first write that the reference does not make, or not that often."""
    made = []
    for action in writes:
        made.append(action.call)
        if _count(action.call, made) > _count(action.call, wanted):
            return action
    return None


def _is_on_course(
    change: Change, target: Sequence[Change], trial: Trial, expected: Expectation
) -> bool:
    """Whether each field that the agent changed in this row has its right final value."""
    if not expected.differences((), [change], trial.span):
        return True
    for goal in target:
        if goal.table != change.table or goal.before != change.before:
            continue
        finished = change
        if change.before and change.after and goal.after:
            before = change.before
            touched = {key: new for key, new in change.after.items() if new != before.get(key)}
            finished = replace(change, after=goal.after | touched)
        if not expected.differences([goal], [finished], trial.span):
            return True
    return False
