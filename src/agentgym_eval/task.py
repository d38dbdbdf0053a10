"""One test in a domain, with everything in its file resolved."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from .core.documents import Document, Spec
from .core.errors import InputError, ToolError, Unscored
from .core.files import fingerprint
from .core.message import Call, Message
from .core.scenario import Scenario
from .core.trial import Change
from .domain import Domain
from .domain.tool import Owner
from .worlds import World

if TYPE_CHECKING:
    from .graders import Grader, Judge, Rubric

Tier = Literal["smoke", "regression", "capability"]


class Budgets(Spec):
    """Limits on the agent's own work. Reaching one truncates the episode and fails it."""

    max_steps: PositiveInt = Field(default=200, description="Messages that the agent may send.")
    max_tokens: PositiveInt | None = Field(default=None, description="Input and output tokens of its requests.")
    max_seconds: PositiveFloat | None = Field(default=None, description="Its working time, without any waiting.")

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "Budgets | None":
        return Document(Path("budgets"), dict(given)).validate(cls) if given else None

    def override(self, other: "Budgets") -> "Budgets":
        """These budgets, with those that `other` sets in their place."""
        return self.model_copy(update=other.model_dump(exclude_unset=True)) if other.model_fields_set else self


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
    _target: tuple[Change, ...] | None = field(default=None, init=False)

    @property
    def reference(self) -> tuple[Call, ...]:
        """The calls of the solution."""
        return tuple(step for step in self.solution if isinstance(step, Call))

    def writes(self, call: Call) -> bool:
        return call.name in self.domain.tools and self.domain.tools[call.name].writes

    async def run(self, call: Call, world: World, seat: Owner | None, live: bool = False) -> Message:
        """Run a call as this task's episodes do. See `Domain.run`."""
        return await self.domain.run(call, world, seat, live)

    def differences(
        self, expected: Sequence[Change], actual: Sequence[Change], span: tuple[float, float] | None = None
    ) -> list[str]:
        """How two end states differ in what counts. Call `target` first.

        `span` is that of the trial that made `actual`. Without it, both were made just now.
        """
        return self.domain.differences(expected, actual)

    async def target_digest(self) -> str:
        """A hash of the expected end state, which stays the same for as long as that does."""
        return fingerprint(await self.target())

    async def target(self) -> tuple[Change, ...]:
        """The changes that the reference makes. Raises `InputError` if it is broken."""
        if self._target is None:
            try:
                self._target = await self.changes_after(self.reference, strict=not self.skip_failed_reference)
            except (ToolError, Unscored) as error:
                raise InputError(f"task {self.id} is broken: reference {error}") from None
        return self._target

    async def changes_after(self, calls: Iterable[Call], strict: bool = False) -> tuple[Change, ...]:
        """What these calls change. A crash raises `Unscored`, and if `strict`, a refusal raises `ToolError`."""
        with closing(self.start.fork()) as world:
            for position, call in enumerate(calls, 1):
                if not (strict or self.writes(call)):
                    continue
                try:
                    result = await self.run(call, world, None)
                except Unscored as crash:
                    raise type(crash)(f"call {position}, {call.name}: {crash}") from None
                if strict and not result.ok:
                    raise ToolError(f"call {position}, {call.name}: {result.text}")
            return world.changes(self.start)

    def __deepcopy__(self, memo: object) -> "Task":
        return self

    def __repr__(self) -> str:
        return f"Task({self.id!r})"
