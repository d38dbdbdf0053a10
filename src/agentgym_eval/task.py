"""One test in a domain."""

import os
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt

from ._util.documents import Document, Location, Spec
from ._util.imports import callers_folder
from .domain import Domain
from .domain.expectation import Expectation
from .domain.faults import Fault
from .domain.fixture import Fixture
from .graders import Context, Grader, Judge, Rubric, by_section, grade
from .message import Call, Json, Party
from .protocol import Protocol
from .scenario import Scenario
from .trial import Trial
from .worlds import World

Tier = Literal["smoke", "regression", "capability"]


class Budgets(Spec):
    """Limits on the agent's own work. An agent that is cut off by one fails."""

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
        if not given:
            return None
        return Document(Path("budgets"), dict(given)).validate(cls)

    def override(self, other: "Budgets") -> "Budgets":
        """Return these budgets, with those that `other` sets in their place."""
        if not other.model_fields_set:
            return self
        return self.model_copy(update=other.model_dump(exclude_unset=True))


class Definition(NamedTuple):
    """A task's fields as they were written, and where, so that an error can name the place."""

    document: Document
    folder: Path
    """Where its relative paths start."""
    location: Location = ()


class Task:
    """One test in a domain: what the user wants, one right solution, and the graders.

    A task that you make holds only its `definition`, which is what you gave it. A `Suite` makes a
    resolved copy, with names, files and defaults filled in. Only that copy has the other
    attributes. In a large generated suite, it fills them in when they are first used.

    Args:
        id: The task's name, which is unique in its suite.
        fields: Any field of a task file, such as `user`, `reference` or `graders`. Here `graders`
            may also be one list, and a grader may be a function of the trial.
    """

    id: str
    definition: Definition | None = None
    """What a new task was given. The copy in a suite has none."""
    domain: Domain
    instructions: str
    """The policy that the agent is given."""
    solo_instructions: str
    """The policy for an episode with no user."""
    scenario: Scenario
    ticket: str | None
    """The opening message for an episode with no user."""
    solution: tuple[Call | str, ...]
    """The calls and words of the reference solution."""
    answer: str
    """The last words of the reference solution."""
    fixture: Fixture
    """The starting world and the clock."""
    expected: Expectation
    """The end state that the reference solution leaves."""
    faults: tuple[Fault, ...]
    """The agent's calls that are made to fail."""
    skip_failed_reference: bool
    """Whether the reference's calls may be refused, as in tau2's tasks."""
    graders: dict[str, Grader]
    """The checks that code decides, by name."""
    rubrics: dict[str, Rubric]
    """The checks that a judge decides, by name."""
    judge: Judge | None = None
    protocol: Protocol | None
    """How a conversation with a user is held, if not in our own way."""
    budgets: Budgets
    trials: int
    tier: Tier
    splits: tuple[str, ...]
    tags: tuple[str, ...]
    critical: bool
    weight: float
    template: str | None = None
    """If `for_each` made it, the id as written. Tasks that share one count as related."""
    seed_version: str
    """A hash of the seed."""
    start_version: str
    """A hash of the seed and the setup. Regrading is refused if it changes."""
    version: str
    """A hash of all that the agent and the user meet, and of the reference, but not the graders."""
    parts: Mapping[str, str] = {}
    """A hash of each setting that a comparison names by itself. Defaults are left out."""

    _verdict_only = False

    def __init__(self, id: str, **fields: Any) -> None:
        self.id = str(id)
        fields = as_file_fields(fields) | {"id": self.id}
        if callable(fields.get("graders")) or isinstance(fields.get("graders"), str):
            fields["graders"] = [fields["graders"]]
        if isinstance(fields.get("graders"), list | tuple):
            fields["graders"] = by_section(fields["graders"])
        label = f"task {self.id}".replace(os.sep, " ")
        self.definition = Definition(Document(Path(label), fields), callers_folder())

    @classmethod
    def with_attributes(cls, **attributes: Any) -> "Task":
        """Make a task that has exactly these attributes. Suites use it."""
        task = object.__new__(cls)
        vars(task).update(attributes)
        return task

    def resolve_later(self, resolve: Callable[[], "Task"]) -> None:
        """Have the attributes that are still missing filled in when one is first asked for."""
        vars(self)["_resolve"] = resolve

    def with_judge(self, judge: Judge | None) -> "Task":
        """Return this task with another judge."""
        if judge is self.judge:
            return self
        return self.with_attributes(**vars(self) | {"judge": judge})

    def for_verdicts(self) -> "Task":
        """Return this task for when a failed trial's other scores and its cause are not read."""
        return self.with_attributes(**vars(self) | {"_verdict_only": True})

    @property
    def start(self) -> World:
        """The world that each episode is forked from."""
        return self.fixture.start

    @property
    def reference(self) -> tuple[Call, ...]:
        """The calls of the reference solution."""
        return self.expected.calls

    @property
    def context(self) -> Context:
        """What graders may know of the task."""
        return Context(self.domain, self.instructions, self.graders, self.expected)

    @property
    def checks(self) -> dict[str, Grader]:
        """Every check that gives a score. Rubrics do so only if there is a judge."""
        if self.judge:
            return {**self.graders, **self.rubrics}
        return self.graders

    def schemas(self, party: Party | None) -> list[Json]:
        """Return one party's tools as it is shown them, or with None those of an agent alone."""
        schemas = [tool.schema for tool in self.domain.tools_of(party)]
        if schemas and party and self.protocol:
            return self.protocol.listed(schemas)
        return schemas

    async def grade(self, trial: Trial) -> Trial:
        """Return the trial with the scores that it lacks."""
        return await grade(
            trial, self.context, self.rubrics, self.judge, self.protocol, self._verdict_only
        )

    def _resolve_now(self) -> None:
        resolve = vars(self).get("_resolve")
        if resolve:
            # In this order, a second thread at worst resolves it again.
            vars(self).update(vars(resolve()))
            vars(self).pop("_resolve", None)

    def _missing_attribute(self, name: str) -> Any:
        if not name.startswith("__"):
            self._resolve_now()
        if name in vars(self):
            return vars(self)[name]
        hint = "; only its copy in a Suite is resolved" if self.definition else ""
        raise AttributeError(f"this Task has no attribute {name!r}{hint}")

    def __getstate__(self) -> Json:
        self._resolve_now()
        return vars(self)

    def __deepcopy__(self, memo: object) -> "Task":
        return self

    def __repr__(self) -> str:
        return f"Task({self.id!r})"


# Set from outside, so that type checkers still report a misspelt attribute.
setattr(Task, "__getattr__", Task._missing_attribute)  # noqa: B010


def as_file_fields(fields: Mapping[str, Any]) -> Json:
    """Return keyword arguments as a file would hold them, with paths and dates as text."""
    converted = dict(fields)
    for name, value in fields.items():
        if isinstance(value, os.PathLike):
            converted[name] = os.fspath(value)
        elif isinstance(value, date):
            converted[name] = value.isoformat()
    return converted
