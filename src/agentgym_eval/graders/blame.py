"""Whose doing it is when a tool crashes or an episode is cut short."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, combinations, islice

from ..errors import InputError, ToolCrash, Unscored, clip
from ..message import Call
from ..task import Task
from ..trial import Action, Change, Trial
from ..worlds import World

_MAX_SUBSETS = 256


async def caused_by_arguments(
    crash: ToolCrash, call: Call, earlier: Sequence[Action], world: World, task: Task
) -> bool:
    """Whether the agent's arguments surely caused a crash.

    They did if the call crashes again on a copy of the world, while a call that is known to be good does not.
    """
    tool = task.domain.tools[call.name]
    worked = [
        action.call for action in earlier if action.result.ok and action.call.name == call.name
    ]
    wanted = [step for step in task.reference if step.name == call.name]
    if _count(call, wanted) > _count(call, worked):
        return False  # the reference makes this very call
    if isinstance(crash.__cause__, sqlite3.IntegrityError):
        return True  # the database turned these values down
    if tool.outside:  # which must not be called again
        return _quotes_an_argument(crash, call)
    if not await _crashes(call, world, task):
        return False
    good = [other for other in wanted + worked if other.arguments != call.arguments]
    if not good:
        return _quotes_an_argument(crash, call)
    # A write that was made already may crash the second time, so it is tried on the start too.
    return not await _crashes(good[0], world, task) or not await _crashes(good[0], task.start, task)


def _count(call: Call, calls: Sequence[Call]) -> int:
    return sum(other.name == call.name and other.arguments == call.arguments for other in calls)


async def _crashes(call: Call, world: World, task: Task) -> bool:
    with closing(world.fork()) as copy:
        try:
            await task.run(call, copy, None)
        except Unscored:
            return True
    return False


def _quotes_an_argument(crash: ToolCrash, call: Call) -> bool:
    """As in `KeyError: 'A99'`, for an order that the agent made up."""
    error = crash.__cause__
    if not isinstance(error, LookupError | ValueError):
        return False
    return any(
        value in error.args or f"'{value}'" in str(error) for value in call.arguments.values()
    )


def unexplained_crashes(trial: Trial) -> list[Action]:
    return [action for action in trial.actions if action.result.crash == "tool"]


def unseen_write(trial: Trial, task: Task) -> Action | None:
    """A write that the reference does not make, and that only a broken tool kept out of the end state."""
    harmless = [*task.reference, *(action.call for action in trial.actions if action.result.ok)]
    for action in unexplained_crashes(trial):
        if task.writes(action.call) and not _count(action.call, harmless):
            return action
    return None


def describe_crash(action: Action) -> str:
    return f"step {action.step}: {clip(action.result.text.removeprefix('Error: '), 300)}"


async def wrong_write(trial: Trial, task: Task) -> Action | None:
    """The write by which an unfinished episode had surely left the way to the reference's end state.

    A right agent that is half way through, in any order, has made none.
    """
    writes = [action for action in trial.actions if action.result.ok and task.writes(action.call)]
    made = [action.call for action in writes]
    wanted = [call for call in task.reference if task.writes(call)]
    stray = [
        a
        for index, a in enumerate(writes)
        if _count(a.call, made[: index + 1]) > _count(a.call, wanted)
    ]
    if not stray or task.domain.open_ended:
        return None
    try:
        target = await task.target()
    except InputError:
        return None
    if all(_on_course(change, target, trial, task) for change in trial.changes):
        return None
    # A balance that two writes move has a third value between them.
    sizes = range(min(len(made), len(wanted)), -1, -1)
    for subset in islice(
        chain.from_iterable(combinations(wanted, size) for size in sizes), _MAX_SUBSETS
    ):
        try:
            if not task.differences(await task.changes_after(subset), trial.changes, trial.span):
                return None
        except Unscored:
            continue
    return stray[0]


def _on_course(change: Change, target: Sequence[Change], trial: Trial, task: Task) -> bool:
    """Whether each field that the agent changed in this row has the value that it should end with."""
    if not task.differences((), [change], trial.span):
        return True
    for goal in target:
        if goal.table != change.table or goal.before != change.before:
            continue
        finished = change
        if change.before and change.after and goal.after:
            touched = {
                name: value
                for name, value in change.after.items()
                if value != change.before.get(name)
            }
            finished = replace(change, after=goal.after | touched)
        if not task.differences([goal], [finished], trial.span):
            return True
    return False
