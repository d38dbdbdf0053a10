"""Turn tau2's tasks into the fields of our task files, graded by their own reward basis."""

import inspect
import textwrap
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter

from agentgym_eval import Document

Json = dict[str, Any]
Part = Literal["DB", "ENV_ASSERTION", "ACTION", "COMMUNICATE", "NL_ASSERTION"]


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


class Instructions(Record):
    domain: str | None = None
    reason_for_call: str | None = None
    known_info: str | None = None
    unknown_info: str | None = None
    task_instructions: str | None = None


class UserScenario(Record):
    persona: str | None = None
    instructions: str | Instructions


class Action(Record):
    name: str
    arguments: Json | None = None
    compare_args: list[str] | None = None

    @property
    def compared(self) -> Json:
        """The arguments that a call must have to count as this action."""
        given = self.arguments or {}
        names = given if self.compare_args is None else self.compare_args
        return {name: given[name] for name in names if name in given}


class Function(Record):
    func_name: str
    arguments: Json | None = None


class Assertion(Function):
    assert_value: bool = True


class InitialState(Record):
    initialization_actions: list[Function] | None = None
    initialization_data: Json | None = None
    message_history: list[Any] | None = None


class Criteria(Record):
    actions: list[Action] | None = None
    env_assertions: list[Assertion] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: list[Part] | None = None


class Tau2Task(Record):
    id: str
    user_scenario: UserScenario
    ticket: str | None = None
    user_tools: list[str] | None = None
    initial_state: InitialState | None = None
    evaluation_criteria: Criteria | None = None


def read_tasks(document: Document, at: Sequence[str]) -> list[Json]:
    """Read the list of tasks at a place in a file. One that we would misgrade is refused."""
    tasks = document.validate(TypeAdapter(list[Tau2Task]), at)
    for index, task in enumerate(tasks):
        feature = _unsupported(task)
        if feature:
            raise document.error(
                [*at, index], f"task {task.id} uses {feature}, which is not supported"
            )
    return [convert(task) for task in tasks]


def convert(task: Tau2Task) -> Json:
    criteria = task.evaluation_criteria or Criteria()
    state = task.initial_state or InitialState()
    fields = {
        "id": task.id,
        "user": {
            "goal": _goal(task.user_scenario.instructions),
            "briefing": _briefing(task.user_scenario.instructions),
            "persona": task.user_scenario.persona,
        },
        "ticket": task.ticket,
        "setup": [
            {"name": f.func_name, "arguments": f.arguments or {}}
            for f in state.initialization_actions or []
        ],
        "reference": [
            {"name": a.name, "arguments": a.arguments or {}} for a in criteria.actions or []
        ],
        "skip_failed_reference": True,
        "advisory_rules": True,
        "graders": _graders(criteria),
    }
    return {name: value for name, value in fields.items() if value}


def _unsupported(task: Tau2Task) -> str | None:
    state = task.initial_state or InitialState()
    if any((state.initialization_data or {}).values()):
        return "initial_state.initialization_data"
    if state.message_history:
        return "initial_state.message_history"
    if task.user_tools is not None:
        return "user_tools"
    for assertion in (task.evaluation_criteria or Criteria()).env_assertions or []:
        from ..telecom.assertions import ASSERTIONS  # the only domain that has any

        try:
            inspect.signature(ASSERTIONS[assertion.func_name]).bind(
                "db", **assertion.arguments or {}
            )
        except (KeyError, TypeError):
            return f"the assertion {assertion.func_name}({', '.join(assertion.arguments or {})})"
    return None


def _graders(criteria: Criteria) -> Json:
    basis = ["DB", "COMMUNICATE"] if criteria.reward_basis is None else criteria.reward_basis
    outcome: list[Json] = []
    if criteria.actions is not None or criteria.env_assertions is not None:
        outcome.append({"matches_reference": True, "required": "DB" in basis})
    for check in criteria.env_assertions or []:
        arguments = {
            "assertion": check.func_name,
            "assert_value": check.assert_value,
            **(check.arguments or {}),
        }
        grader = {
            "python": "agentgym_eval.envs.telecom:holds",
            "arguments": arguments,
            "name": check.func_name,
        }
        outcome.append(grader | {"required": "ENV_ASSERTION" in basis})
    if criteria.communicate_info:
        outcome.append(
            {
                "says": criteria.communicate_info,
                "any_mention": True,
                "required": "COMMUNICATE" in basis,
            }
        )
    calls = []
    if "ACTION" in basis:
        calls = [{"name": each.name, "arguments": each.compared} for each in criteria.actions or []]
    rubrics = []
    if "NL_ASSERTION" in basis:
        rubrics = [{"rubric": text} for text in criteria.nl_assertions or []]
    # A rule for each, since in tau2 one call can stand for several actions.
    return {
        "outcome": outcome,
        "trajectory": [{"must_call": [call]} for call in calls],
        "judge": rubrics,
    }


def _briefing(instructions: str | Instructions) -> str:
    """The instructions as tau2 lays them out, with each field indented under its name."""
    if isinstance(instructions, str):
        return _labelled("instructions", instructions)
    parts = []
    for name, text in instructions:
        if name == "domain" and text is not None:
            parts.append(f"Domain: {text}")
        elif text is not None:
            parts.append(_labelled(name, text))
    return _labelled("instructions", "\n".join(parts))


def _labelled(name: str, text: str) -> str:
    return name.replace("_", " ").capitalize() + ":\n" + textwrap.indent(text, "\t")


def _goal(instructions: str | Instructions) -> str:
    if isinstance(instructions, str):
        return instructions
    parts = (text for name, text in instructions if name != "domain" and text and text.strip(". "))
    return "\n".join(parts) or "(The task gives no instructions.)"
