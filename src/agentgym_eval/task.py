"""One test in a domain, with everything in its file resolved."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from ._util.blocking import run_inline
from ._util.clock import stopped_at
from ._util.documents import Document, Spec
from .domain import Domain
from .domain.plays import Play, Script, machine_clock
from .domain.tool import Owner
from .errors import InputError, ToolError, Undecided, Unscored
from .message import Call, Message
from .scenario import Scenario
from .trial import Change, Trial
from .worlds import World
from .worlds.generated.pairing import digest
from .worlds.generated.stamps import DAY, Span
from .worlds.generated.tokens import Generated, Tokens

if TYPE_CHECKING:
    from .graders import Grader, Judge, Rubric

Tier = Literal["smoke", "regression", "capability"]

_FRESH = 900  # seconds for which a play of the reference stands. Every time zone's midnight is a multiple of it
_JUST_NOW = 10
_KEPT_PLAYS = 64
_PLAIN_ID = re.compile(r"[0-9a-f-]{8,}|[0-9A-F-]{8,}|-?[0-9]{5,}")
_HASHED = re.compile(r"hash|digest|passw|pwd|salt|crypt|cipher|signature", re.IGNORECASE)


class Budgets(Spec):
    """Limits on the agent's own work. Reaching one truncates the episode and fails it."""

    max_steps: PositiveInt = Field(
        default=200, le=10**18, description="Messages that the agent may send."
    )
    max_tokens: PositiveInt | None = Field(
        default=None, le=10**18, description="Input and output tokens of its requests."
    )
    max_seconds: PositiveFloat | None = Field(
        default=None, description="Its working time, without any waiting."
    )

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "Budgets | None":
        return Document(Path("budgets"), dict(given)).validate(cls) if given else None

    def override(self, other: "Budgets") -> "Budgets":
        """These budgets, with those that `other` sets in their place."""
        return (
            self.model_copy(update=other.model_dump(exclude_unset=True))
            if other.model_fields_set
            else self
        )


@dataclass(eq=False, repr=False)
class Task:
    id: str
    domain: Domain
    instructions: str
    solo_instructions: str
    start: World
    scenario: Scenario
    ticket: str | None
    solution: tuple[Call | str, ...]
    """The calls and words of one right solution."""
    answer: str
    """Its last words."""
    skip_failed_reference: bool
    graders: dict[str, "Grader"]
    rubrics: dict[str, "Rubric"]
    budgets: Budgets
    trials: int
    tier: Tier
    splits: tuple[str, ...]
    tags: tuple[str, ...]
    critical: bool
    weight: float
    seed_version: str
    start_version: str
    """Follows from the seed and the setup."""
    version: str
    """Follows from what the agent and the user meet, and from the reference; not from the graders."""
    judge: "Judge | None" = None
    now: datetime | None = None
    """The time that its tools see, if it sets one."""
    dated_start: bool = False
    """Its setup read the real time."""
    _target: Play | None = field(default=None, init=False)
    _plays: tuple[Play, ...] = field(default=(), init=False)
    """The latest ones, so that `differences` can tell which calls made the changes that it is given."""

    @property
    def reference(self) -> tuple[Call, ...]:
        """The calls of the solution."""
        return tuple(step for step in self.solution if isinstance(step, Call))

    def writes(self, call: Call) -> bool:
        return call.name in self.domain.tools and self.domain.tools[call.name].writes

    async def run(
        self, call: Call, world: World, seat: Owner | None, live: bool = False, aside: bool = False
    ) -> Message:
        """Run a call as this task's episodes do. See `Domain.run`."""
        if self.now is None:
            return await self.domain.run(call, world, seat, live, aside)
        with stopped_at(self.now):
            return await self.domain.run(call, world, seat, live, aside)

    async def target(self) -> tuple[Change, ...]:
        """The changes that the reference makes. Raises `InputError` if it is broken."""
        return (await self._target_play()).changes

    async def changes_after(
        self, calls: Iterable[Call], strict: bool = False
    ) -> tuple[Change, ...]:
        """What these calls change. A crash raises `Unscored`, and if `strict`, a refusal raises `ToolError`."""
        return self._kept(await self._script(calls, strict).play()).changes

    async def target_digest(self) -> str:
        """A hash of the expected end state, whatever ids and time it was made with. Empty if there is none."""
        if self.domain.open_ended:
            return ""
        try:
            target = await self._target_play()
        except InputError:
            if self.skip_failed_reference:
                return ""
            raise
        return digest(await target.generated(), target.script.counted(target.changes))

    def differences(
        self, expected: Sequence[Change], actual: Sequence[Change], span: Span | None = None
    ) -> list[str]:
        """How two end states differ in what counts. `expected` is all or part of `target` or of `changes_after`.

        `span` is that of the trial that made `actual`. Without it, that was made just now.
        """
        plain = self.domain.differences(expected, actual)
        play = self._maker(expected)
        if play is None or not self._may_mislead(plain, play, actual, span):
            return plain
        generated = run_inline(play.generated())
        return play.differences(generated, expected, actual, span or self._when(actual))

    async def compare(self, trial: Trial) -> list[str]:
        """How a trial's end state differs from the reference's. Raises `Undecided` if the clock hides the answer."""
        target = await self._target_play()
        found = self.domain.differences(target.changes, trial.changes)
        if not self._may_mislead(found, target, trial.changes, trial.span or _ever()):
            return found
        generated = await target.generated()
        if generated.ids and self._made_the_references_writes(trial):
            return []  # whatever the tools drew
        found = target.differences(
            generated, target.changes, trial.changes, trial.span or _just_now()
        )
        if not found:
            self._check_hidden_input(generated, trial)
        if not ((await target.twin()).read_clock or machine_clock(self.domain) or self.dated_start):
            # Even so, a tool may have read the clock unnoticed, if only stamps differ.
            loosely = await target.loosely(DAY)
            if not found or target.differences(
                loosely, target.changes, trial.changes, trial.span or _ever()
            ):
                return found
        return await self._compare_at_one_time(trial, found)

    async def replay(self, trial: Trial) -> World:
        """The end state of a stored trial, from its calls. Raises `Unscored` if they now lead to another."""
        problem = ""
        for moment in _moments(trial):
            world = self.start.fork()
            try:
                drift = await self._drift(
                    await self._script_of(trial).play_on(world, moment), trial
                )
            except ToolError as refusal:
                drift = [str(refusal)]
            finally:
                world.close()
            if not drift:
                return world
            problem = drift[0]
        raise Unscored(f"replaying the calls no longer gives the stored end state: {problem}")

    async def _compare_at_one_time(self, trial: Trial, found: list[str]) -> list[str]:
        """Play the trial's calls and the reference side by side, so that both see the same time on every clock.

        `found` are the differences from the target, in which it was a guess which dates follow the clock.
        """
        reference, own = (await self._target_play()).script, self._script_of(trial)
        now: list[str] = []
        for moment in _moments(trial):
            try:
                right, replayed = await _side_by_side(reference, own, moment)
            except (ToolError, Unscored):
                continue
            generated = replace(
                await right.loosely(), made=[right.span]
            )  # only the machine's clock has run on
            now = right.differences(generated, right.changes, replayed.changes, replayed.span)
            if not await self._drift(replayed, trial):
                return (found or now) if now else []
        writes = [
            [(c.name, c.arguments) for c in script.calls if self.writes(c)]
            for script in (reference, own)
        ]
        if writes[0] == writes[1] or not (found or now):
            return []
        if found and now:
            return found
        raise Undecided(
            f"the tools do not do now what they did in this trial, so it cannot be compared ({(found or now)[0]}); "
            "set `now`, and have them read the time with ag.now()"
        )

    def _made_the_references_writes(self, trial: Trial) -> bool:
        made = [a.call for a in trial.actions if a.result.ok and self.writes(a.call)]
        wanted = [call for call in self.reference if self.writes(call)]
        return [(c.name, c.arguments) for c in made] == [(c.name, c.arguments) for c in wanted]

    def _check_hidden_input(self, generated: Generated, trial: Trial) -> None:
        """A value that mixes chance with an argument, as a salted hash does, looks random whatever went into it."""
        mixed = sorted(
            name for (name, _), text in generated.ids.items() if _may_hide_input(name, text)
        )
        if not mixed:
            return
        known = (
            Tokens(call.arguments for call in self.reference).texts
            + Tokens.after(trial.changes).texts
        )
        for action in trial.actions:
            if action.result.ok and self.writes(action.call):
                unseen = [text for text in Tokens([action.arguments]).texts if text not in known]
                unseen = [text for text in unseen if text not in action.arguments]
                if unseen:
                    raise Undecided(
                        f"{mixed[0] or 'a value'} is new each time, so it cannot show whether {unseen[0]} was right "
                        f"for {action.call.name}; ignore that field, and check it with a python grader or must_call"
                    )

    async def _drift(self, replayed: Play, trial: Trial) -> list[str]:
        """How a trial's stored changes differ from what its calls do now, other than in ids and times."""
        if not self.domain.differences(replayed.changes, trial.changes):
            return []
        generated = await replayed.loosely(DAY)  # we do not know in which zone a tool's day ends
        return replayed.differences(
            generated, replayed.changes, trial.changes, trial.span or _ever()
        )

    def _may_mislead(
        self, plain: list[str], play: Play, actual: Sequence[Change], span: Span | None
    ) -> bool:
        """Whether generated values or the clock could overturn a plain comparison. Finding out takes more plays."""
        if self.domain.open_ended:
            return False
        if span and not span[0] // _FRESH == span[1] // _FRESH == play.span[0] // _FRESH:
            return True
        if plain:
            return not all(change in play.changes for change in actual)
        return bool(actual) and play.holds_recent_time

    async def _target_play(self) -> Play:
        if self._target is None or self._target.span[0] // _FRESH != time.time() // _FRESH:
            try:
                play = await self._script(
                    self.reference, strict=not self.skip_failed_reference
                ).play()
            except (ToolError, Unscored) as error:
                raise InputError(
                    f"task {self.id} is broken: reference {error}{await self._hint(error)}"
                ) from None
            if self._target:
                self._kept(self._target)
            self._target = play
        return self._target

    async def _hint(self, error: Exception) -> str:
        """Why a call of the reference may have failed, if an earlier one makes random ids."""
        failed = int(str(error).split()[1].rstrip(",")) if str(error).startswith("call ") else 0
        with suppress(ToolError, Unscored):
            if failed > 1 and not self.domain.open_ended:
                earlier = await self._script(self.reference[: failed - 1]).play()
                if (await earlier.random()).ids:
                    return (
                        ". An earlier call makes an id that is new each time, and a reference cannot name such an id; "
                        "have the tool number its rows, or make that row with a fixed id in `setup`"
                    )
        return ""

    def _script(
        self, calls: Iterable[Call], strict: bool = False, results: Sequence[str] = ()
    ) -> Script:
        return Script(
            self.domain, self.start, self.now, self.dated_start, tuple(calls), strict, results
        )

    def _script_of(self, trial: Trial) -> Script:
        """A trial's writes, and the reads of the state from which it may have learnt a new id."""
        actions = []
        for action in trial.actions:
            tool = self.domain.tools.get(action.call.name)
            if (
                tool
                and action.result.ok
                and (tool.writes or (tool.takes_state and not tool.outside))
            ):
                actions.append(action)
        while actions and not self.writes(actions[-1].call):
            actions.pop()
        return self._script(
            [each.call for each in actions], True, [each.result.text for each in actions]
        )

    def _kept(self, play: Play) -> Play:
        self._plays = (play, *self._plays[: _KEPT_PLAYS - 1])
        return play

    def _maker(self, changes: Sequence[Change]) -> Play | None:
        """The play that these changes came from."""
        plays = [self._target, *self._plays] if self._target else self._plays
        for play in plays:
            if changes and any(change is changes[0] for change in play.changes):
                return play
        return next(
            (play for play in plays if all(change in play.changes for change in changes)),
            self._target,
        )

    def _when(self, changes: Sequence[Change]) -> Span:
        play = self._maker(changes)
        if play and changes and any(change is changes[0] for change in play.changes):
            return play.span
        return _just_now()

    def __deepcopy__(self, memo: object) -> "Task":
        return self

    def __repr__(self) -> str:
        return f"Task({self.id!r})"


def _may_hide_input(field: str, text: str) -> bool:
    return bool(_HASHED.search(field)) or not _PLAIN_ID.fullmatch(text)


def _just_now() -> Span:
    return time.time() - _JUST_NOW, time.time()


def _ever() -> Span:
    return 0, time.time()


def _moments(trial: Trial) -> list[float]:
    """The times at which to replay a trial. Midnight may have fallen between its calls and its end."""
    return [trial.span[1], trial.span[0]] if trial.span else [time.time()]


async def _side_by_side(one: Script, other: Script, moment: float) -> tuple[Play, Play]:
    """A play of each, if possible with no tick of the machine's clock between them."""
    for _ in range(3):
        first, second = await one.play(moment), await other.play(moment)
        if first.span[0] // 0.5 == second.span[1] // 0.5:  # a tool may round to the second
            break
    return first, second
