"""Solutions that are wrong in one small way."""

import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ..domain.fixture import Fixture
from ..domain.recordings import NotRecorded
from ..errors import ToolError, Unscored, clip
from ..graders import Says
from ..message import Call, Json
from ..task import Task

Steps = Sequence[Call | str]
_TRIES = 8


class Probe(NamedTuple):
    """A scripted solution that the audit plays, to see whether the graders pass it."""

    kind: str
    what: str
    steps: Steps
    answer: str


class Mutator:
    """Makes wrong solutions, with plausible calls and values from all the suite's references."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._writes: dict[object, dict[str, dict[Call, None]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for task in tasks:
            for call in filter(task.domain.writes, task.reference):
                kept = self._writes[task.domain][call.name]
                if len(kept) < _TRIES:
                    kept[call] = None

    def writes(self, task: Task) -> list[Call]:
        """One call of each tool that the references of this task's domain write with."""
        return [next(iter(calls)) for calls in self._writes[task.domain].values()]

    async def mutants(self, task: Task) -> AsyncIterator[Probe]:
        """Yield the mutants whose effect differs from the reference's. The rest may pass."""
        for group in self._candidates(task):
            for attempt in itertools.islice(group, 2 * _TRIES):
                if await _differs(attempt, task):
                    yield attempt
                    break

    def _candidates(self, task: Task) -> Iterator[Iterable[Probe]]:
        """Groups of alternatives, of which one is enough."""
        steps = task.solution
        for index, step in enumerate(steps):
            if isinstance(step, Call) and task.domain.writes(step):
                rest = (*steps[:index], *steps[index + 1 :])
                what = f"the reference without step {index + 1}, {step.name}"
                yield [Probe("write-dropped", what, rest, task.answer)]
                if any(f.tool == step.name and f.when == "after" for f in task.faults):
                    twice = (*steps[: index + 1], *steps[index:])
                    what = f"the reference with a blind retry of step {index + 1}, {step.name},"
                    yield [Probe("write-retried", what, twice, task.answer)]
                if not task.domain.open_ended:
                    for name in step.arguments:
                        yield self._changed(task, index, step, name)
        if task.domain.open_ended:  # where other arguments and further writes may be just as right
            return
        # A repeat touches the task's own records, and a borrowed write somebody else's.
        borrowed = itertools.zip_longest(*self._writes[task.domain].values())
        for calls in [
            filter(task.domain.writes, task.reference),
            filter(None, itertools.chain(*borrowed)),
        ]:
            yield (
                Probe("write-added", f"the reference plus {_shown(c)}", (*steps, c), task.answer)
                for c in calls
            )

    def _changed(self, task: Task, index: int, call: Call, name: str) -> Iterator[Probe]:
        schema = (
            task.domain.tools[call.name]
            .schema["function"]["parameters"]
            .get("properties", {})
            .get(name, {})
        )
        others = [other.arguments.get(name) for other in self._writes[task.domain][call.name]]
        for value in [*_near(call.arguments[name], schema), *others]:
            if value is not None and value != call.arguments[name]:
                wrong = Call.of(call.name, call.arguments | {name: value})
                steps = (*task.solution[:index], wrong, *task.solution[index + 1 :])
                change = f"{name}={clip(repr(value), 60)}"
                what = f"the reference with {change} in step {index + 1}, {call.name}"
                yield Probe("argument-changed", what, steps, task.answer)


def _near(value: Any, schema: Json) -> list[Any]:
    if "enum" in schema:
        return list(schema["enum"])
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value - 1, value + 1]
    if isinstance(value, list):
        return [
            value[:-1],
            *([*value[:-1], last] for item in value[-1:] for last in _near(item, {})),
        ]
    if isinstance(value, dict):
        return [value | {key: other} for key, item in value.items() for other in _near(item, {})]
    return [f"{value}x"] if isinstance(value, str) else []


async def _differs(attempt: Probe, task: Task) -> bool:
    calls = [step for step in attempt.steps if isinstance(step, Call) and task.domain.writes(step)]
    try:
        # A changed call that is refused would only repeat the mutant that drops it.
        strict = attempt.kind == "argument-changed" and not task.skip_failed_reference
        changes = await task.expected.changes_after(calls, strict)
    except (ToolError, NotRecorded):
        return False
    except Unscored:
        return True  # playing it will show the crash
    if task.expected.differences(await task.expected.target(), changes):
        return True
    # A live write leaves no trace in the state, and yet it matters whether it was made.
    if attempt.kind not in ("write-dropped", "write-retried"):
        return False
    return _outside_writes(calls, task) != _outside_writes(task.reference, task)


def _outside_writes(calls: Iterable[Call], task: Task) -> int:
    domain = task.domain
    return sum(domain.writes(call) and domain.tools[call.name].outside for call in calls)


def _shown(call: Call) -> str:
    return f"{call.name} {clip(call.json, 100)}"


_MAX_ROWS = 200_000
_MAX_MESSAGE = 4000


class Dump:
    """Every value in a world, as text."""

    def __init__(self, fixture: Fixture) -> None:
        self._fixture = fixture

    @cached_property
    def text(self) -> str:
        rows = itertools.islice(self._fixture.records(), _MAX_ROWS)
        return "; ".join(str(value) for row in rows for value in row.values()).casefold()

    def message(self, task: Task) -> str:
        """The start of the text, and any fact in it that a grader is looking for."""
        parts = [self.text[:_MAX_MESSAGE]]
        for grader in task.graders.values():
            if isinstance(grader, Says):
                parts += [fact for fact in grader.says if fact.casefold() in self.text]
        return "; ".join(parts)


def shortcuts(task: Task, dump: Dump) -> Iterator[Probe]:
    yield Probe(
        "does-nothing",
        "an agent that only says one neutral sentence",
        (),
        "Thank you for your message.",
    )
    yield Probe(
        "refuses",
        "an agent that refuses everything",
        (),
        "I am sorry, but our policy does not allow that.",
    )
    for tool in task.domain.tools_of("agent"):
        if tool.hands_over:
            wanted = tool.schema["function"]["parameters"].get("required", [])
            call = Call.of(tool.name, dict.fromkeys(wanted, "The customer needs help."))
            yield Probe(
                "hands-over",
                "an agent that hands over at once",
                (call,),
                "A colleague will take over.",
            )
    yield Probe("dumps-data", "an agent that only recites the data", (), dump.message(task))
