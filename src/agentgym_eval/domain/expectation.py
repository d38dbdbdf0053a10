"""The end state that a task's reference solution leaves, and how a trial differs from it."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from .._util.blocking import run_inline
from ..errors import InputError, ToolError, Undecided, Unscored
from ..message import Call, Json
from ..trial import Change, Trial
from ..worlds import World
from ..worlds.generated.pairing import digest
from ..worlds.generated.stamps import DAY, Period
from .fixture import Fixture
from .hidden_arguments import check_for_hidden_arguments
from .plays import Play, Script
from .source_hints import machine_clock

# A play of the reference is reused within a quarter of an hour, since midnight ends one everywhere.
_QUARTER_HOUR = 900
_JUST_NOW_SECONDS = 10
_KEPT_PLAYS = 64


class Expectation:
    """Plays a task's reference calls, and compares other end states with theirs.

    Most comparisons are a plain diff. Only when timestamps or random ids could overturn that is
    the reference played again, to learn which values are generated.

    Args:
        may_fail: Whether the reference's calls may be refused, as in tau2's tasks.
    """

    def __init__(self, task: str, fixture: Fixture, calls: Sequence[Call], may_fail: bool) -> None:
        self.fixture = fixture
        self.calls = tuple(calls)
        self.holds_if_idle: dict[str, bool] = {}
        """For the Python graders that have been tried, whether doing nothing meets each."""
        self._task = task
        self._domain = fixture.domain
        self._may_fail = may_fail
        self._target: Play | None = None
        self._recent: tuple[Play, ...] = ()  # lets `differences` find the play behind a change

    async def target(self) -> tuple[Change, ...]:
        """Return the changes that the reference makes. Raises `InputError` if it is broken."""
        return (await self._target_play()).changes

    def __getstate__(self) -> dict[str, object]:
        """Other trials' replays stay behind, so that a pickled env is as small as ever."""
        return vars(self) | {"_recent": ()}

    async def changes_after(
        self, calls: Iterable[Call], strict: bool = False
    ) -> tuple[Change, ...]:
        """Return what these calls change.

        A crash raises `Unscored`. If `strict`, a refusal raises `ToolError`.
        """
        play = await Script(self.fixture, tuple(calls), strict).play()
        self._remember(play)
        return play.changes

    def forget_plays(self) -> None:
        """Free what `changes_after` kept, once none of its results will be compared again."""
        self._recent = ()

    async def digest(self) -> str:
        """Return a hash of the expected end state that ignores ids and the time, or "" if none."""
        if self._domain.open_ended:
            return ""
        try:
            target = await self._target_play()
        except InputError:
            if self._may_fail:
                return ""
            raise
        return digest(await target.generated(), target.script.counted(target.changes))

    def differences(
        self, expected: Sequence[Change], actual: Sequence[Change], span: Period | None = None
    ) -> list[str]:
        """Say how two end states differ.

        Args:
            expected: All or part of what `target` or `changes_after` returned.
            span: When `actual` was made. By default, just now.
        """
        plain = self._domain.differences(expected, actual)
        play = self._play_behind(expected)
        if play is None or not self._may_mislead(plain, play, actual, span):
            return plain
        generated = run_inline(play.generated())
        return play.differences(generated, expected, actual, span or self._span_of(actual))

    async def compare(self, trial: Trial) -> list[str]:
        """Say how a trial's end state differs from the reference's.

        Raises `Undecided` if the clock or chance hides the answer.
        """
        target = await self._target_play()
        found = self._domain.differences(target.changes, trial.changes)
        if not self._may_mislead(found, target, trial.changes, trial.span or _any_time()):
            return found
        generated = await target.generated()
        if generated.ids and self._made_the_references_writes(trial):
            return []  # which are right whatever the tools drew
        span = trial.span or _just_now()
        found = target.differences(generated, target.changes, trial.changes, span)
        if await self._depends_on_the_clock(target, trial, found):
            found = await self._compare_at_one_time(trial, found)
        if generated.ids and not found:
            await check_for_hidden_arguments(target, self._script_of(trial), trial.changes)
        return found

    async def end_state(self, trial: Trial) -> World:
        """Rebuild the world in which a stored trial ended.

        Raises `Unscored` if its calls have to be replayed, and now lead to another state.
        """
        if not self.fixture.recorded:
            restored = self.fixture.start.restore(trial.changes)
            if restored is not None:
                return restored
        problem = ""
        for moment in _moments(trial):
            with closing(self.fixture.start.fork()) as world:
                try:
                    replayed = await self._script_of(trial).play_on(world, moment)
                    drift = await self._drift(replayed, trial)
                except ToolError as refusal:
                    drift = [str(refusal)]
            if not drift:
                return world
            problem = drift[0]
        if self._domain.layers:
            problem += " (the domain's middleware may have acted only on the live calls)"
        raise Unscored(f"replaying the calls no longer gives the stored end state: {problem}")

    async def _depends_on_the_clock(self, target: Play, trial: Trial, found: list[str]) -> bool:
        twin = await target.twin()
        if twin.read_clock or machine_clock(self._domain) or self.fixture.start_is_dated:
            return True
        if not found:
            return False
        # If only timestamps differ, a tool has probably read the clock unnoticed.
        any_timestamps = await target.loosely(DAY)
        span = trial.span or _any_time()
        return not target.differences(any_timestamps, target.changes, trial.changes, span)

    async def _compare_at_one_time(self, trial: Trial, found: list[str]) -> list[str]:
        """Play the trial's calls and the reference back to back, so that both see the same time.

        `found` are the differences by a comparison that had to guess which dates follow the clock.
        """
        reference = (await self._target_play()).script
        found_now: list[str] = []
        for moment in _moments(trial):
            try:
                right, replayed = await _back_to_back(reference, self._script_of(trial), moment)
            except (ToolError, Unscored):
                continue
            # Only the machine's clock has run on between the two.
            generated = replace(await right.loosely(), made=[right.span])
            found_now = right.differences(generated, right.changes, replayed.changes, replayed.span)
            if await self._drift(replayed, trial):
                continue
            if not found_now:
                return []
            return found or found_now
        if self._made_the_references_writes(trial) or not (found or found_now):
            return []
        if found and found_now:
            return found
        raise Undecided(
            "the tools do not do now what they did in this trial, so it cannot be compared "
            f"({(found or found_now)[0]}); set `now`, and have them read the time with ag.now()"
        )

    def _made_the_references_writes(self, trial: Trial) -> bool:
        made = [action.call for action in trial.actions if action.result.ok]
        return self._writes_among(made) == self._writes_among(self.calls)

    def _writes_among(self, calls: Iterable[Call]) -> list[tuple[str, Json]]:
        return [(call.name, call.arguments) for call in calls if self._domain.writes(call)]

    async def _drift(self, replayed: Play, trial: Trial) -> list[str]:
        """Say how a trial's changes differ from what its calls do now, apart from ids and times."""
        if not self._domain.differences(replayed.changes, trial.changes):
            return []
        generated = await replayed.loosely(DAY)  # we do not know in which zone a tool's day ends
        span = trial.span or _any_time()
        return replayed.differences(generated, replayed.changes, trial.changes, span)

    def _may_mislead(
        self, plain: list[str], play: Play, actual: Sequence[Change], span: Period | None
    ) -> bool:
        """Whether generated values or the clock could overturn the result of a plain diff."""
        if self._domain.open_ended:
            return False
        if span and not _quarter_hour(span[0]) == _quarter_hour(span[1]) == _quarter_hour(
            play.span[0]
        ):
            return True
        if plain:
            return not all(change in play.changes for change in actual)
        return bool(actual) and play.holds_recent_time

    async def _target_play(self) -> Play:
        if self._target and _quarter_hour(self._target.span[0]) == _quarter_hour(time.time()):
            return self._target
        try:
            play = await Script(self.fixture, self.calls, strict=not self._may_fail).play()
        except (ToolError, Unscored) as error:
            hint = await self._hint(error)
            raise InputError(f"task {self._task} is broken: reference {error}{hint}") from None
        if self._target:
            self._remember(self._target)
        self._target = play
        return play

    async def _hint(self, error: Exception) -> str:
        """Explain a failed call of the reference, if an earlier call makes random ids."""
        failed = re.match(r"call (\d+)", str(error))
        if not failed or self._domain.open_ended:
            return ""
        with suppress(ToolError, Unscored):
            earlier = await Script(self.fixture, self.calls[: int(failed[1]) - 1]).play()
            if (await earlier.random()).ids:
                return (
                    ". An earlier call makes an id that is new each time, and a reference cannot "
                    "name such an id; have the tool number its rows, or make that row with a "
                    "fixed id in `setup`"
                )
        return ""

    def _script_of(self, trial: Trial) -> Script:
        """Return a trial's writes, with the reads from which it may have learnt a new id."""
        actions = []
        for action in trial.actions:
            tool = self._domain.tools.get(action.call.name)
            if tool is None or not action.result.ok:
                continue
            if tool.writes or (tool.takes_state and not tool.outside):
                actions.append(action)
        while actions and not self._domain.writes(actions[-1].call):
            actions.pop()
        calls = [action.call for action in actions]
        results = [action.result.text for action in actions]
        return Script(self.fixture, calls, strict=True, results=results)

    def _remember(self, play: Play) -> None:
        self._recent = (play, *self._recent[: _KEPT_PLAYS - 1])

    def _play_behind(self, changes: Sequence[Change]) -> Play | None:
        """Find the play that these changes came from, or else fall back on the target."""
        plays = [self._target, *self._recent] if self._target else self._recent
        for play in plays:
            if _came_from(play, changes):
                return play
        for play in plays:
            if all(change in play.changes for change in changes):
                return play
        return self._target

    def _span_of(self, changes: Sequence[Change]) -> Period:
        play = self._play_behind(changes)
        if play and _came_from(play, changes):
            return play.span
        return _just_now()


def _came_from(play: Play, changes: Sequence[Change]) -> bool:
    return bool(changes) and any(change is changes[0] for change in play.changes)


def _quarter_hour(moment: float) -> float:
    return moment // _QUARTER_HOUR


def _just_now() -> Period:
    return time.time() - _JUST_NOW_SECONDS, time.time()


def _any_time() -> Period:
    return 0, time.time()


def _moments(trial: Trial) -> list[float]:
    """Return the times at which to replay a trial, since midnight may have fallen within it."""
    if trial.span is None:
        return [time.time()]
    began, ended = trial.span
    return [ended, began]


async def _back_to_back(one: Script, other: Script, moment: float) -> tuple[Play, Play]:
    """Play both, if possible with no tick of the machine's clock between them."""
    for _ in range(3):
        first = await one.play(moment)
        second = await other.play(moment)
        if first.span[0] // 0.5 == second.span[1] // 0.5:  # a tool may round to the second
            break
    return first, second
