"""One test in a domain, with everything in its file resolved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveFloat, PositiveInt, TypeAdapter

from .core.documents import Document, Spec
from .core.errors import InputError, Unscored
from .core.message import Call
from .core.scenario import Scenario
from .core.trial import Change
from .domain import Domain
from .worlds import World

if TYPE_CHECKING:
    from .graders import Grader


class Budgets(Spec):
    """Limits on the agent's own work. Reaching one truncates the episode and fails it."""

    max_steps: PositiveInt = Field(200, description="Messages that the agent may send.")
    max_tokens: PositiveInt | None = Field(None, description="Input and output tokens of its requests.")
    max_seconds: PositiveFloat | None = Field(None, description="Its working time, without any waiting.")

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "Budgets | None":
        return Document(Path("budgets"), dict(given)).validate(TypeAdapter(cls)) if given else None

    def override(self, other: "Budgets") -> "Budgets":
        """These budgets, with those that `other` sets in their place."""
        return self.model_copy(update=other.model_dump(exclude_unset=True)) if other.model_fields_set else self


@dataclass(eq=False, repr=False)
class Task:
    id: str
    domain: Domain
    instructions: str
    start: World
    scenario: Scenario
    reference: tuple[Call, ...]
    """The calls of one right solution."""
    answer: str
    """What that solution tells the user."""
    skip_failed_reference: bool
    graders: dict[str, "Grader"]
    budgets: Budgets
    trials: int
    splits: tuple[str, ...]
    version: str
    """Follows from everything but the graders."""
    _target: tuple[Change, ...] | None = field(default=None, init=False)

    async def target(self) -> tuple[Change, ...]:
        """The changes that the reference makes. Raises `InputError` if it is broken."""
        if self._target is None:
            self._target = await self.changes_after(self.reference, strict=not self.skip_failed_reference)
        return self._target

    async def changes_after(self, calls: tuple[Call, ...], strict: bool = False) -> tuple[Change, ...]:
        world = self.start.fork()
        for position, call in enumerate(calls, 1):
            tool = self.domain.tools.get(call.name)
            if strict or (tool and tool.writes):
                try:
                    result = await self.domain.run(call, world, None)
                    problem = result.text if strict and not result.ok else None
                except Unscored as crash:
                    problem = str(crash)
                if problem:
                    raise InputError(f"task {self.id} is broken: reference call {position}, {call.name}: {problem}")
        return world.changes(self.start)

    def __deepcopy__(self, memo: object) -> "Task":
        return self

    def __repr__(self) -> str:
        return f"Task({self.id!r})"
