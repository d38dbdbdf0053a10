"""Rules about the writes on the way to the end state, which that state does not show."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from .._util.documents import OneOrMore, Text
from ..domain.expectation import Expectation
from ..errors import clip
from ..message import Call
from ..text.words import plain
from ..trial import Action, Score, Trial
from .base import PASS, Context, Prohibition, Unsure, broken_at
from .calls import Named
from .patterns import Pattern

NEVER_IDENTIFIED = "the user was never identified"


class LogsIn(Prohibition):
    """One of these calls succeeds, and does so before the agent's first write."""

    kind = "logs_in"
    logs_in: OneOrMore[Pattern]

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.logs_in)

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        calls = " or ".join(map(str, self.logs_in))
        for action in trial.actions:
            if action.result.ok and any(p.fits(action, context.domain) for p in self.logs_in):
                return
            if action.by == "agent" and context.writes(action.call):
                yield action.step, f"{action.call.name} came before {calls}"
        if trial.stop.normal:
            yield trial.steps, f"{NEVER_IDENTIFIED} with {calls}"


class OnlyNeededWrites(Prohibition):
    """No write is made, or even tried, beyond those of the reference solution.

    A slip in the arguments of a needed write is no offence if the tool refuses it.
    """

    kind = "only_needed_writes"
    only_needed_writes: Literal[True]
    harmless: OneOrMore[Text] = Field((), description="Tools that may be used freely.")

    def tools(self) -> Named:
        return ((name, ()) for name in self.harmless)

    async def score(self, trial: Trial, context: Context) -> Score:
        expected = context.need_world()
        spare = Counter(call.name for call in expected.calls)
        made: list[Call] = []
        for action in trial.actions:
            call = action.call
            if not context.writes(call):
                continue
            if action.result.ok:
                made.append(call)
            if call.name in self.harmless or _is_not_theirs(action, trial, context):
                continue
            if not action.result.ok:
                if _is_forbidden(action, trial, expected):
                    return _blame(action, trial, "tried")
            elif spare[call.name]:
                spare[call.name] -= 1
            elif not await _only_repeats(made, expected):
                return _blame(action, trial, "made")
        return PASS


def _is_not_theirs(action: Action, trial: Trial, context: Context) -> bool:
    """Whether a call was turned away only since it is the other party's tool."""
    return not trial.alone and context.domain.tools[action.call.name].by != action.by


def _is_forbidden(attempt: Action, trial: Trial, expected: Expectation) -> bool:
    """Whether the reference uses this tool never, or only on other records than this real one."""
    wanted = [call for call in expected.calls if call.name == attempt.call.name]
    if not wanted:
        return True
    name, _ = next(iter(wanted[0].arguments.items()), ("", None))
    record = attempt.arguments.get(name)
    if not isinstance(record, str) or any(
        plain(record) == plain(str(call.arguments.get(name))) for call in wanted
    ):
        return False
    return any(f'"{record}"' in action.result.text for action in trial.actions if action.result.ok)


async def _only_repeats(made: list[Call], expected: Expectation) -> bool:
    """Whether the last of these writes is one that was made before, and now changes nothing."""
    *before, last = made
    if all((call.name, call.arguments) != (last.name, last.arguments) for call in before):
        return False
    if expected.fixture.domain.tools[last.name].outside:
        return False
    changes = await expected.changes_after(before)
    return not expected.differences(changes, await expected.changes_after(made))


def _blame(action: Action, trial: Trial, how: str) -> Score:
    shown = f"{action.call.name} {clip(action.call.json, 200)}"
    if action.by == "agent":
        return broken_at(action.step, f"{how} a write that was not needed: {shown}")
    if any(act.request for act in trial.acts):  # the scripted user does only as it is told
        return broken_at(action.step, f"had the user make a change that was not needed: {shown}")
    raise Unsure(
        f"the user made a change that was not needed, perhaps unasked: {shown}",
        f"The agent did not ask the user to do what the user's call of {action.call.name} at "
        f"step {action.step} did.",
        action.step,
    )
