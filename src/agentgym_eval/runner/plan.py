"""What a run will do, settled before anything is spent."""

import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from ..agents import Agent, AgentLike, choose_agent
from ..core.errors import InputError, clip
from ..core.files import fingerprint
from ..core.message import Json
from ..graders import JudgeLike
from ..suites import Suite, SuiteLike, load_suite
from ..task import Budgets, Task
from ..users import User, UserLike, choose_user

MAX_TRIALS = 10_000_000


class PlanOptions(TypedDict, total=False):
    """The options that decide a run's results."""

    user: UserLike
    persona: str | None
    judge: JudgeLike
    trials: int | None
    tasks: Iterable[object] | None
    split: str | None
    seed: int
    budgets: Mapping[str, float] | None


@dataclass(frozen=True)
class Plan:
    suite: Suite
    agent: Agent
    user: User | None
    trials: int | None
    seed: int
    budgets: Budgets | None

    @classmethod
    def of(cls, suite: SuiteLike, agent: AgentLike | Agent, options: PlanOptions) -> "Plan":
        loaded = load_suite(suite).select(options.get("tasks"), options.get("split")).with_judge(options.get("judge"))
        player = choose_agent(agent)
        given = options["user"] if "user" in options else _default_user(loaded, player)
        user = choose_user(given, loaded.pins, options.get("persona"))
        trials = options.get("trials")
        if trials is not None and not (isinstance(trials, int) and 1 <= trials * len(loaded.tasks) <= MAX_TRIALS):
            raise InputError(f"trials must be a whole number from 1, and at most {MAX_TRIALS:,} in all, not {trials!r}")
        return cls(loaded, player, user, trials, options.get("seed", 0), Budgets.of(options.get("budgets")))

    def slots(self) -> list[tuple[Task, int]]:
        """Every trial, in rounds, so that a run that is cut short has covered the suite evenly."""
        slots = [(task, n + 1) for task in self.suite.tasks for n in range(self.trials or task.trials)]
        return sorted(slots, key=lambda slot: slot[1])

    def trial_seed(self, task: Task, number: int) -> int:
        return int(fingerprint(str(self.seed), task.id, number), 16)

    @cached_property
    def record(self) -> Json:
        """The plan as the ledger keeps it."""
        agent, user, suite = self.agent, self.user, self.suite
        prompts = {(task.instructions, task.domain) for task in suite.tasks}
        prompt = sorted(fingerprint(text, [t.schema for t in domain.tools.values()]) for text, domain in prompts)
        return {
            "suite": {"name": suite.name, "source": suite.source},
            "agent": {"name": agent.name, "spec": agent.spec, "knows_reference": agent.knows_reference},
            "user": {"name": user.name, "spec": user.spec} if user else {"name": "none", "spec": "none"},
            "persona": user.casting.spec if user else None,
            "judge": suite.judge_record,
            "trials": self.trials,
            "tasks": {task.id: self.trials or task.trials for task in suite.tasks},
            "task_versions": {task.id: task.version for task in suite.tasks},
            "start_versions": {task.id: task.start_version for task in suite.tasks},
            "seed": self.seed,
            "budgets": self.budgets.model_dump(exclude_unset=True) if self.budgets else {},
            "commit": _commit(),
            "versions": {
                "agent": agent.version,
                "user": user.version if user else "none",
                "prompt": fingerprint(prompt),
                "suite": suite.version,
                "grader": suite.grader_version,
            },
        }

    def check_continues(self, run: str, stored: Json) -> None:
        """Refuse to mix trials of two different setups in one run. A new commit alone changes nothing."""
        now = self.record
        changed = [f"the {part}" for part, version in now["versions"].items() if stored["versions"][part] != version]
        changed += [f"the {part}" for part in ["seed", "budgets"] if stored[part] != now[part]]
        if stored["tasks"] != now["tasks"]:
            changed.append("the tasks or their numbers of trials")
        edited = [
            task for task, version in stored["task_versions"].items() if now["task_versions"].get(task) != version
        ]
        if changed:
            which = f" (task {clip(', '.join(edited), 80)})" if 0 < len(edited) < len(now["tasks"]) else ""
            raise InputError(f"cannot resume {run}: {', '.join(changed)} changed{which}; undo that, or start a new run")


def _default_user(suite: Suite, agent: Agent) -> UserLike:
    """Nothing is spent with a vendor that the caller did not name."""
    if agent.knows_reference:
        return "scripted"
    vendor = agent.model and agent.model.vendor
    if vendor and not isinstance(suite.user, str):
        for model in suite.pins.models:
            if model.vendor == vendor:
                return model
    if suite.user is None:
        raise InputError(
            f"name the user that talks to {agent.name}, with --user (user=) or in suite.yaml: "
            "scripted (free), llm (the suite's pinned model), a model, or none"
        )
    return suite.user if isinstance(suite.user, str) else "llm"


def _commit() -> str | None:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
