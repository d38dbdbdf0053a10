"""Import a tau2-bench domain folder as a suite: its database, policy, tasks, splits and reward basis."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter

from agentgym_eval import Document, InputError

Json = dict[str, Any]
Part = Literal["DB", "ENV_ASSERTION", "ACTION", "COMMUNICATE", "NL_ASSERTION"]


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Instructions(_Record):
    reason_for_call: str | None = None
    known_info: str | None = None
    unknown_info: str | None = None
    task_instructions: str | None = None


class UserScenario(_Record):
    persona: str | None = None
    instructions: str | Instructions


class Action(_Record):
    name: str
    arguments: Json | None = None


class Criteria(_Record):
    actions: list[Action] | None = None
    env_assertions: list[Json] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: list[Part] | None = None


class Tau2Task(_Record):
    id: str
    user_scenario: UserScenario
    initial_state: Json | None = None
    evaluation_criteria: Criteria | None = None


def load(folder: Path) -> Json | None:
    """The folder in our own suite format, or None if it is not a tau2 domain."""
    if not (folder / "tasks.json").is_file() or not any(folder.glob("db.*")):
        return None
    if not (folder / "db.json").is_file():
        raise InputError(f"{folder} has no db.json; of tau2's domains, only retail is supported")
    document = Document(folder / "tasks.json")
    tasks = document.validate(TypeAdapter(list[Tau2Task]))
    splits: dict[str, set[str]] = {}
    if (folder / "split_tasks.json").exists():
        adapter = TypeAdapter(dict[str, set[str]], config=_Record.model_config)
        splits = Document(folder / "split_tasks.json").validate(adapter)
    for index, task in enumerate(tasks):
        if feature := _unsupported(task):
            raise document.error([index], f"task {task.id} uses {feature}, which is not supported")
    return {
        "name": "tau2-retail",
        "domain": "retail",
        "advisory_rules": True,
        "seed": str(folder / "db.json"),
        "policy": str(folder / "policy.md"),
        "split": "base" if "base" in splits else None,
        "tasks": [_convert(task, [name for name, ids in splits.items() if task.id in ids]) for task in tasks],
    }


def _unsupported(task: Tau2Task) -> str | None:
    criteria = task.evaluation_criteria or Criteria()
    used = {f"initial_state.{name}": value for name, value in (task.initial_state or {}).items()}
    used["env_assertions"] = criteria.env_assertions
    used["the reward basis ACTION"] = "ACTION" in (criteria.reward_basis or [])
    return next((name for name, value in used.items() if value), None)


def _convert(task: Tau2Task, splits: list[str]) -> Json:
    criteria = task.evaluation_criteria or Criteria()
    basis = ["DB", "COMMUNICATE"] if criteria.reward_basis is None else criteria.reward_basis
    outcome: list[Json] = []
    if criteria.actions is not None or criteria.env_assertions is not None:
        outcome.append({"matches_reference": True, "required": "DB" in basis})
    if criteria.communicate_info:
        outcome.append({"says": criteria.communicate_info, "max_numbers": None, "required": "COMMUNICATE" in basis})
    rubrics = [{"rubric": text} for text in criteria.nl_assertions or [] if "NL_ASSERTION" in basis]
    return {
        "id": task.id,
        "user": {"goal": _goal(task.user_scenario.instructions), "persona": task.user_scenario.persona},
        "reference": [{"name": a.name, "arguments": a.arguments or {}} for a in criteria.actions or []],
        "skip_failed_reference": True,
        "graders": {"outcome": outcome, "judge": rubrics},
    } | ({"split": splits} if splits else {})


def _goal(instructions: str | Instructions) -> str:
    if isinstance(instructions, str):
        return instructions
    parts = (text for _, text in instructions if text and text.strip(". "))
    return "\n".join(parts) or "(The task gives no instructions.)"
