"""The formats of a task file and of `suite.yaml`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveInt, model_validator

from ..core.documents import Spec
from ..core.scenario import Scenario
from ..graders import Graders
from ..graders.outcome import OneOrMore, Text
from ..task import Budgets


class ReferenceCall(Spec):
    name: Text
    arguments: dict[str, JsonValue] = {}


class Defaults(Spec):
    """What `suite.yaml` may set for all of its tasks."""

    domain: Text | None = Field(None, description="An installed domain's name, file.py:name or module:name.")
    seed: Text | None = Field(None, description="A .sql or SQLite file, in place of the domain's.")
    policy: Text | None = Field(None, description="A file of instructions, in place of the domain's.")
    budgets: Budgets = Budgets.model_construct()
    trials: PositiveInt | None = None
    skip_failed_reference: bool | None = Field(None, description="A reference call may fail, as in tau2.")


class TaskFile(Defaults):
    id: Text
    user: Annotated[Scenario, BeforeValidator(lambda v: {"goal": v} if isinstance(v, str) else v)]
    reference: tuple[ReferenceCall, ...] = Field((), description="The calls of one right solution.")
    answer: Text | None = Field(None, description="What it tells the user. By default, the facts under `says`.")
    graders: Graders
    split: OneOrMore[Text] = ()

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not self.skip_failed_reference and not any(g.required for g in self.graders.named().values()):
            raise ValueError(f"task {self.id} has no required grader, so it could never fail")
        return self


class SuiteFile(Defaults):
    name: Text | None = None
    version: Text | None = None
    user: OneOrMore[str | dict[str, Any]] = Field((), description="scripted, none, or the pinned models.")
    split: Text | None = Field(None, description="The split that runs unless another is asked for.")
