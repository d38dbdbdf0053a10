"""Refuse a task that cannot tell a right agent from a wrong one, as its writes leave no trace."""

import time
from contextlib import closing
from weakref import WeakSet

from ..domain.middleware import CallOptions
from ..domain.tool import Tool
from ..errors import InputError
from ..graders import Grader
from ..graders.base import Prohibition
from ..graders.calls import MaxCalls, MustCall, NeverCall
from ..graders.changes import Changes
from ..message import Call, Message
from ..task import Task
from ..trial import Stop, Trial
from ..worlds.generated.stamps import DAY

_checked = WeakSet[Task]()  # thousands of environments may share a task


async def check_writes_are_seen(task: Task) -> None:
    """Raises `InputError`. The task's reference is known to work."""
    if task in _checked:
        return
    writes = [call for call in task.reference if task.domain.writes(call)]
    await _check_live_stand_ins(task, writes)
    # A judge is shown the calls.
    judged = task.judge and any(rubric.required for rubric in task.rubrics.values())
    if not judged and not await _changes_anything(task, writes):
        if writes:
            await _check_idle_agent_fails(task, writes)
        else:
            _check_forbidden_writes(task)
    _checked.add(task)


def _required(task: Task) -> list[Grader]:
    return [grader for grader in task.graders.values() if grader.required]


async def _changes_anything(task: Task, writes: list[Call]) -> bool:
    """Whether the state differs in what counts, at the end or on the way there."""
    expected = task.expected
    if expected.differences(await expected.target(), ()):
        return True
    for end in range(1, len(writes)):
        if expected.differences(await expected.changes_after(writes[:end]), ()):
            return True
    return False


async def _check_live_stand_ins(task: Task, writes: list[Call]) -> None:
    """A stand-in writes the state for the reference, but an agent gets the real function."""
    tools = [task.domain.tools[call.name] for call in writes]
    names = sorted({tool.name for tool in tools if tool.takes_state and not tool.live_takes_state})
    if not names:
        return
    expected = task.expected
    without = await expected.changes_after([call for call in writes if call.name not in names])
    target = await expected.target()
    ignore = task.domain.ignore
    times = task.fixture.times((time.time() - DAY, time.time()))  # the reference has been played
    for grader in _required(task):
        if isinstance(grader, Changes):
            met = not grader.compare(target, ignore, times).failed
            needs_stand_in = met and grader.compare(without, ignore, times).failed
        else:
            compares = grader.kind == "matches_reference"
            needs_stand_in = compares and bool(expected.differences(target, without))
        if needs_stand_in:
            raise InputError(
                f"task {task.id}: no agent could meet {grader.kind}, since only the stand-in of "
                f"the live tool {names[0]} writes the state; ignore what the stand-in writes, and "
                "grade the call with must_call"
            )


async def _check_idle_agent_fails(task: Task, writes: list[Call]) -> None:
    trial = await _without_writes(task)
    for grader in _required(task):
        if isinstance(grader, Prohibition):
            continue  # an agent that does nothing breaks none
        try:
            score = await grader.score(trial, task.context)
            # That one has no score where a call leaves no trace, which is what we refuse here.
            if score.failed or (score.value is None and grader.kind != "matches_reference"):
                return
        except (Exception, SystemExit):  # which is no pass
            return
    tool = task.domain.tools[writes[0].name]
    raise InputError(
        f"task {task.id} would pass an agent that never calls {tool.name}, since "
        f"{_why_unseen(tool)}; add `must_call: {tool.name}` under graders.trajectory, or let the "
        "call change state that is compared"
    )


async def _without_writes(task: Task) -> Trial:
    """Make the trial of an agent that reads and says all the right things, but writes nothing."""
    messages = [Message("user", task.ticket or task.scenario.brief)]
    with closing(task.start.fork()) as world:
        for step in task.solution:
            if isinstance(step, str):
                messages.append(Message("assistant", step))
            elif not task.domain.writes(step):
                messages.append(Message("assistant", calls=(step,)))
                options = CallOptions(history=messages)
                messages.append(await task.fixture.run(step, world, None, options))
    messages.append(Message("assistant", task.answer))
    return Trial(task.id, 0, Stop.AGENT_STOP, tuple(messages), (), alone=True, world=world)


def _check_forbidden_writes(task: Task) -> None:
    """Where nothing should change, a check of the state cannot catch a write outside it."""
    required = _required(task)
    kinds = {grader.kind for grader in required}
    if any(isinstance(grader, Changes) and grader.changes for grader in required):
        return  # it expects a change, and has no reference to say by which calls
    checks_state = not kinds.isdisjoint(["matches_reference", "sql", "changes"])
    if not checks_state or "python" in kinds or task.fixture.recorded:
        return
    watched = set()
    for grader in required:
        if isinstance(grader, MaxCalls) and grader.max_calls == 0:
            return
        if isinstance(grader, NeverCall | MaxCalls | MustCall):
            watched |= {name for name, _ in grader.tools()}
    for tool in task.domain.tools_of("agent"):
        if tool.writes and not tool.live_takes_state and tool.name not in watched:
            raise InputError(
                f"task {task.id} expects no change, but would pass an agent that calls "
                f"{tool.name}, since {_why_unseen(tool)}; add `never_call: {tool.name}` under "
                f"graders.trajectory, or allow it with `max_calls: {{{tool.name}: N}}`, or declare "
                "the tool writes=False if it changes nothing"
            )


def _why_unseen(tool: Tool) -> str:
    if tool.live_takes_state:
        return "that call changes nothing in the state, or only what is ignored"
    if tool.live or tool.recorded:
        return f"a {'live' if tool.live else 'recorded'} tool leaves no trace in the state"
    return "its stand-in does not take the state"
