"""The formats of a task file and of `suite.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, TypeAdapter

from .._util.documents import OneOrMore, Spec, Text, or_text
from ..apps.settings import AppFile
from ..domain.arguments import Untitled
from ..domain.faults import Fault
from ..domain.recorded_replies import RecordedCall
from ..graders import Graders
from ..message import Json
from ..protocol import Protocol
from ..scenario import Scenario
from ..task import Budgets, Tier


class ToolCall(Spec):
    name: Text
    arguments: dict[str, JsonValue] = {}


class Say(Spec):
    say: Text


class Defaults(Spec):
    """What `suite.yaml` may set for all of its tasks."""

    domain: Text | None = Field(
        None, description="An installed domain's name, file.py:name or module:name."
    )
    seed: Text | None = Field(None, description="A .sql or SQLite file, in place of the domain's.")
    policy: Text | None = Field(
        None, description="Instructions, or a .md or .txt file, in place of the domain's."
    )
    policy_refs: OneOrMore[Text] = Field(
        (), description="Which of the domain's policy documents apply."
    )
    solo_policy: Text | None = Field(
        None, description="In place of the policy when there is no user."
    )
    now: Text | None = Field(
        None, description="The time that tools see, such as 2027-03-14T09:30. By default in UTC."
    )
    budgets: Budgets = Field(default_factory=Budgets)
    trials: PositiveInt = Field(1, description="How often a run plays it, unless told otherwise.")
    tier: Tier = Field("regression", description="A group that a run can select.")
    advisory_rules: bool = Field(
        False, description="The domain's rules are shown, but do not decide the pass."
    )
    skip_failed_reference: bool = Field(
        False, description="As in tau2: reference calls may fail, and no check holds."
    )


class TaskFile(Defaults):
    id: Text
    for_each: Text | None = Field(
        None, description="A query. Each row gives a task, with its values in place of {{column}}."
    )
    user: Annotated[Scenario, *or_text("goal")]
    ticket: Text | None = Field(None, description="The opening message when there is no user.")
    setup: OneOrMore[Text | ToolCall] = Field(
        (), description="SQL or calls that prepare the world."
    )
    recorded: tuple[RecordedCall, ...] = Field(
        (), description="Calls with their replies, given in place of the tools'."
    )
    faults: tuple[Fault, ...] = Field((), description="Calls of the agent's that time out or err.")
    world: dict[str, JsonValue] = Field(
        {}, description="For a domain with a world of its own, which sets the fields."
    )
    reference: tuple[ToolCall | Say, ...] = Field(
        (), description="The steps of one right solution."
    )
    answer: Text | None = Field(
        None, description="Its last words. By default, the facts under `says`."
    )
    graders: Graders = Field(default_factory=Graders)
    split: OneOrMore[Text] = Field((), description="The splits that it belongs to.")
    tags: tuple[Text, ...] = Field((), description="Labels for selecting tasks, and for reports.")
    critical: bool = Field(False, description="The gate checks it on its own.")
    weight: PositiveFloat = Field(1, description="Its share of the suite's rates.")


ModelField = OneOrMore[str | dict[str, Any]]


class KnowledgeFile(Spec):
    folder: Text = Field(description="A folder of Markdown, text and JSON articles.")
    tools: OneOrMore[Literal["bm25", "grep", "dense", "read", "shell"]] = Field(
        ("bm25", "grep", "read"), description="How the agent may search."
    )
    k: PositiveInt = Field(5, description="The most articles that a search returns.")
    embeddings: str | dict[str, Any] | None = Field(None, description="The model for `dense`.")


class SuiteFile(Defaults):
    name: Text | None = None
    version: Text | None = None
    app: AppFile | None = Field(None, description="An app to test, in place of a domain.")
    knowledge: Annotated[KnowledgeFile, *or_text("folder")] | None = Field(
        None, description="Articles that the agent gets tools to search."
    )
    generated: bool = Field(
        False, description="A program wrote the tasks, so each is checked only when it is used."
    )
    user: ModelField = Field((), description="scripted, none, or the pinned models.")
    user_prompt: Text | None = Field(
        None, description="A bundled prompt's name, such as v1, or a file."
    )
    judge: ModelField = Field((), description="The pinned judge, or several that must agree.")
    protocol: Protocol | None = Field(
        None, description="Another benchmark's prompts and rules. A tau2 folder has tau2's."
    )
    split: Text | None = Field(None, description="The split that runs unless another is asked for.")


class _AsWritten(Untitled):
    def str_schema(self, schema: Any) -> Json:
        # A number is taken as its text.
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])


def json_schema(file: Literal["task", "suite"]) -> Json:
    adapter: TypeAdapter[Any] = TypeAdapter(
        TaskFile | list[TaskFile] if file == "task" else SuiteFile
    )
    return {"$schema": _AsWritten.schema_dialect} | adapter.json_schema(schema_generator=_AsWritten)
