"""The baseline that the gate compares a candidate with. It is small enough to commit."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, StringConstraints, model_validator

from .._util.documents import Document, Spec
from .._util.files import replace_text
from ..errors import InputError
from ..message import to_json
from ..runs.ledger import Attempt
from ..runs.run import Run
from ..runs.spec import AgentInfo, RoleInfo, RunSpec, SuiteInfo, TaskFacts, Versions
from ..stats.paired import Tally
from .checks import FAILED, NO_TRIAL, PASSED, UNDECIDED
from .history import Pool

MAX_DEPTH = 200
"""How many of a task's newest trials are kept. More would add next to nothing."""
FORMAT = 2
_FACTS = ["asks", "prompt", "grader", "grader_imports", "target", "parts"]


class _Agent(Spec):
    name: str
    version: str
    settings: str
    is_model: bool


class _User(Spec):
    name: str
    version: str


class _Task(Spec):
    results: Annotated[str, StringConstraints(pattern=r"^[PFU]+$", max_length=MAX_DEPTH)]
    """Passed, failed or undecided, newest first."""
    version: str
    asks: str
    prompt: str
    grader: str
    grader_imports: str | None = None
    target: str | None = None
    """Hash of the expected end state. Release 0.1.0 stored neither this nor `grader_imports`."""
    parts: dict[str, str] | None = None
    reported_outages: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """How many trials met an outage, and out of how many. None if no trial did.

    Only outages that the agent's code or a tool reported are counted.
    """

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if self.reported_outages and self.reported_outages[0] > self.reported_outages[1]:
            raise ValueError("more trials met an outage than were played")
        return self

    def facts(self) -> TaskFacts:
        return TaskFacts(
            asks=self.asks,
            prompt=self.prompt,
            grader=self.grader,
            grader_imports=self.grader_imports,
            target=self.target,
            parts=self.parts,
        )


class Baseline(Spec):
    """The results of a run and of earlier ones of its agent, and the versions they hold for."""

    agentgym_baseline: Literal[1, 2]
    suite: str
    run: str
    pooled: tuple[str, ...]
    differing: tuple[str, ...] = ()
    """Earlier runs that are left out, wholly or for some tasks, as their results plainly differ."""
    commit: str | None
    agent: _Agent
    user: _User
    judge: str
    budgets: dict[str, Any]
    unscored_left_out: bool = True
    """Whether any trial is from release 0.1.0, which dropped or replayed unscored trials."""
    tasks: dict[str, _Task]

    @classmethod
    def of(cls, run: Run) -> "Baseline":
        pool = Pool.around(run)
        spec = pool.spec
        agent = {name: getattr(spec.agent, name) for name in ["name", "settings", "is_model"]}
        tasks = {}
        for task, attempts in pool.attempts.items():
            outages = None
            if pool.reported[task]:
                outages = (pool.reported[task], pool.played[task])
            tasks[task] = _Task(
                results="".join(map(_mark, attempts[:MAX_DEPTH])),
                version=spec.task_versions[task],
                reported_outages=outages,
                **{name: getattr(spec.task_facts[task], name) for name in _FACTS},
            )
        return cls(
            agentgym_baseline=2,
            suite=spec.suite.name,
            run=run.id,
            pooled=tuple(pool.runs),
            differing=tuple(pool.differing),
            commit=spec.commit,
            agent=_Agent(version=spec.versions.agent, **agent),
            user=_User(name=spec.user.name, version=spec.versions.user),
            judge=spec.judge.name,
            budgets=spec.budgets,
            unscored_left_out=pool.unscored_left_out,
            tasks=tasks,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Baseline":
        document = Document(Path(path))
        if not isinstance(document.data, dict) or "agentgym_baseline" not in document.data:
            raise InputError(
                f"{path} is not a baseline; write one with `agentgym baseline --out FILE`"
            )
        written = document.data["agentgym_baseline"]
        if isinstance(written, int) and written > FORMAT:
            raise InputError(f"{path} was written by a newer agentgym-eval; upgrade to read it")
        return document.validate(cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        replace_text(Path(path), self.text())

    def text(self) -> str:
        """JSON with a line for each task, which keeps its diffs readable."""
        fields = self.model_dump(exclude={"tasks"}) | {"agentgym_baseline": FORMAT}
        rows = {task: row.model_dump(exclude_none=True) for task, row in self.tasks.items()}
        tasks = ",\n".join(f"    {to_json(task)}: {to_json(row)}" for task, row in rows.items())
        head = "".join(f'  "{name}": {to_json(value)},\n' for name, value in fields.items())
        return f'{{\n{head}  "tasks": {{\n{tasks}\n  }}\n}}\n'

    def run_spec(self, tasks: list[str]) -> RunSpec:
        """Build enough of a run's spec to tell what has changed. Unknown tasks are left out."""
        known = {task: self.tasks[task] for task in tasks if task in self.tasks}
        return RunSpec(
            suite=SuiteInfo(self.suite),
            agent=AgentInfo(
                self.agent.name, is_model=self.agent.is_model, settings=self.agent.settings
            ),
            user=RoleInfo(self.user.name),
            judge=RoleInfo(self.judge),
            versions=Versions(agent=self.agent.version, user=self.user.version),
            commit=self.commit,
            budgets=self.budgets,
            tasks={task: len(row.results) for task, row in known.items()},
            task_versions={task: row.version for task, row in known.items()},
            task_facts={task: row.facts() for task, row in known.items()},
        )

    def history(self, tasks: list[str]) -> NDArray[np.int8]:
        """A row of results for each task, as the checks take them."""
        codes = {"P": PASSED, "F": FAILED, "U": UNDECIDED}
        rows = [[codes[mark] for mark in self.tasks[task].results] for task in tasks]
        width = max(map(len, rows))
        return np.array([row + [NO_TRIAL] * (width - len(row)) for row in rows], dtype=np.int8)

    def undisturbed(self, tasks: list[str]) -> Tally:
        """For each task, how many trials met no reported outage, and out of how many."""
        rows = (self.tasks[task] for task in tasks)
        counts = (row.reported_outages or (0, len(row.results)) for row in rows)
        return Tally.of((played - met, played) for met, played in counts)


def _mark(attempt: Attempt) -> str:
    return {"passed": "P", "failed": "F", "unscored": "U"}[attempt.outcome]
