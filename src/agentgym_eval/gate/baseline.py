"""What the gate compares a candidate with, small enough to commit."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import StringConstraints

from ..core.documents import Document, Spec
from ..core.errors import InputError
from ..core.files import replace_text
from ..core.message import Json, to_json
from ..report import Run
from .history import Pool

MAX_DEPTH = 200
"""The newest trials of a task that are kept. More would add next to nothing."""
_FACTS = ["asks", "prompt", "grader"]


class _Agent(Spec):
    name: str
    version: str
    settings: str
    is_model: bool


class _User(Spec):
    name: str
    version: str


class _Task(Spec):
    results: Annotated[str, StringConstraints(pattern=r"^[PF]+$", max_length=MAX_DEPTH)]
    """Passed or failed, newest first."""
    version: str
    asks: str
    prompt: str
    grader: str


class Baseline(Spec):
    """The results of every full run of one unchanged agent, and the versions that they hold for."""

    agentgym_baseline: Literal[1]
    suite: str
    run: str
    pooled: tuple[str, ...]
    commit: str | None
    agent: _Agent
    user: _User
    judge: str
    budgets: dict[str, Any]
    tasks: dict[str, _Task]

    @classmethod
    def of(cls, run: Run) -> "Baseline":
        pool = Pool.around(run)
        plan = pool.plan
        agent = {name: plan["agent"][name] for name in ["name", "settings", "is_model"]}
        tasks = {
            task: _Task(
                results="".join("P" if attempt.outcome == "passed" else "F" for attempt in attempts[:MAX_DEPTH]),
                version=plan["task_versions"][task],
                **{name: plan["task_facts"][task][name] for name in _FACTS},
            )
            for task, attempts in pool.attempts.items()
        }
        return cls(
            agentgym_baseline=1,
            suite=plan["suite"]["name"],
            run=run.id,
            pooled=tuple(pool.runs),
            commit=plan["commit"],
            agent=_Agent(version=plan["versions"]["agent"], **agent),
            user=_User(name=plan["user"]["name"], version=plan["versions"]["user"]),
            judge=plan["judge"]["name"],
            budgets=plan["budgets"],
            tasks=tasks,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Baseline":
        document = Document(Path(path))
        if not isinstance(document.data, dict) or "agentgym_baseline" not in document.data:
            raise InputError(f"{path} is not a baseline; write one with `agentgym baseline --out FILE`")
        return document.validate(cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        replace_text(Path(path), self.text())

    def text(self) -> str:
        """JSON with a line for each task, which keeps its diffs readable."""
        fields = self.model_dump()
        tasks = ",\n".join(f"    {to_json(task)}: {to_json(row)}" for task, row in fields.pop("tasks").items())
        head = "".join(f'  "{name}": {to_json(value)},\n' for name, value in fields.items())
        return f'{{\n{head}  "tasks": {{\n{tasks}\n  }}\n}}\n'

    def plan(self, tasks: list[str]) -> Json:
        """As much of a run's plan as it takes to tell what has changed, for those of these tasks that it has."""
        known = {task: self.tasks[task] for task in tasks if task in self.tasks}
        return {
            "commit": self.commit,
            "agent": self.agent.model_dump(),
            "user": self.user.model_dump(),
            "judge": {"name": self.judge},
            "budgets": self.budgets,
            "versions": {"agent": self.agent.version, "user": self.user.version},
            "tasks": {task: len(row.results) for task, row in known.items()},
            "task_versions": {task: row.version for task, row in known.items()},
            "task_facts": {task: row.model_dump() for task, row in known.items()},
        }

    def history(self, tasks: list[str]) -> NDArray[np.int8]:
        """A row for each task: 1 passed, 0 failed, and -1 past its end."""
        rows = [[int(mark == "P") for mark in self.tasks[task].results] for task in tasks]
        width = max(map(len, rows))
        return np.array([row + [-1] * (width - len(row)) for row in rows], dtype=np.int8)
