"""What a run will do, settled before anything is spent."""

import subprocess
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from os import PathLike
from typing import TypedDict

from .._util.blocking import run_inline
from .._util.files import fingerprint
from .._util.watchdog import Watch
from ..agents import Agent, AgentLike, choose_agent
from ..domain import Domain
from ..episode import Episode
from ..errors import InputError, clip, unknown
from ..graders import JudgeLike
from ..suites import Suite, SuiteLike, load_suite
from ..suites.suite import Names
from ..task import Budgets, Task
from ..trial import Trial
from ..users import User, UserLike, choose_user
from .run import Run
from .spec import AgentInfo, RoleInfo, RunSpec, SuiteInfo, TaskFacts, Versions, trial_seed

MAX_TRIALS = 10_000_000


class PlanOptions(TypedDict, total=False):
    """The options that decide a run's results."""

    agent_version: str | None
    user: UserLike
    persona: str | None
    judge: JudgeLike
    trials: int | None
    tasks: Iterable[object] | None
    split: Names
    tier: Names
    tag: Names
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
    agent_version: str | None = None

    @classmethod
    def of(cls, suite: SuiteLike, agent: AgentLike | Agent, options: PlanOptions) -> "Plan":
        filters = (
            options.get("tasks"),
            options.get("split"),
            options.get("tier"),
            options.get("tag"),
        )
        loaded = load_suite(suite).select(*filters).with_judge(options.get("judge"))
        player = choose_agent(agent)
        if label := options.get("agent_version"):
            player = replace(player, version=f"{label}+{player.version}")
        given = options["user"] if "user" in options else _default_user(loaded, player)
        user = choose_user(given, loaded.pins, options.get("persona"))
        trials = options.get("trials")
        if trials is not None and not (
            isinstance(trials, int) and 1 <= trials * len(loaded.tasks) <= MAX_TRIALS
        ):
            raise InputError(
                f"trials must be a whole number from 1, and at most {MAX_TRIALS:,} in all, not {trials!r}"
            )
        return cls(
            loaded,
            player,
            user,
            trials,
            options.get("seed", 0),
            Budgets.of(options.get("budgets")),
            label,
        )

    async def check(self, timeout: float) -> None:
        """Refuse a broken task before anything is spent, also one whose reference never ends."""
        for task in self.suite.tasks:
            try:
                await Watch(timeout).run(self.suite.check_task(task))
            except TimeoutError:
                problem = (
                    f"task {task.id} is broken: its reference was still going after {timeout:g} s"
                )
                raise InputError(problem) from None

    def slots(self) -> list[tuple[Task, int]]:
        """Every trial, in rounds, so that a run that is cut short has covered the suite evenly."""
        slots = [
            (task, n + 1) for task in self.suite.tasks for n in range(self.trials or task.trials)
        ]
        return sorted(slots, key=lambda slot: slot[1])

    def trial_seed(self, task: Task, number: int) -> int:
        return trial_seed(self.seed, task.id, number)

    def episode(self, task: Task, number: int) -> Episode:
        live = not self.agent.knows_reference
        return Episode(task, self.user, self.trial_seed(task, number), self.budgets, live)

    @cached_property
    def spec(self) -> RunSpec:
        """The description of this plan that the ledger keeps."""
        agent, user, suite = self.agent, self.user, self.suite
        prompt = cache(_prompt_version)
        facts = {
            task.id: _facts(task, prompt(task.instructions, task.domain), suite)
            for task in suite.tasks
        }
        user_info = RoleInfo("none", "none")
        if user:
            user_info = RoleInfo(user.name, user.spec)
        budgets = {}
        if self.budgets:
            budgets = self.budgets.model_dump(exclude_unset=True)
        return RunSpec(
            suite=SuiteInfo(suite.name, suite.source),
            agent=AgentInfo(
                name=agent.name,
                spec=agent.spec,
                knows_reference=agent.knows_reference,
                is_model=agent.model is not None,
                settings=agent.settings,
                label=self.agent_version,
            ),
            user=user_info,
            persona=user.casting.spec if user else None,
            judge=RoleInfo(**suite.judge_record),
            trials=self.trials,
            tasks={task.id: self.trials or task.trials for task in suite.tasks},
            task_versions={task.id: task.version for task in suite.tasks},
            start_versions={task.id: task.start_version for task in suite.tasks},
            task_facts=facts,
            seed=self.seed,
            budgets=budgets,
            commit=git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"),
            versions=Versions(
                agent=agent.version,
                user=user.version if user else "none",
                prompt=fingerprint(sorted({fact.prompt or "" for fact in facts.values()})),
                suite=suite.version,
                grader=suite.grader_version,
            ),
        )

    def check_continues(self, run: str, stored: RunSpec) -> None:
        """Refuse to mix trials of two different setups in one run. A new commit alone changes nothing."""
        now = self.spec
        changed = [
            f"the {part}"
            for part, before, after in zip(
                Versions._fields, stored.versions, now.versions, strict=True
            )
            if before != after
        ]
        if stored.seed != now.seed:
            changed.append("the seed")
        if stored.budgets != now.budgets:
            changed.append("the budgets")
        if stored.tasks != now.tasks:
            changed.append("the tasks or their numbers of trials")
        edited = [
            task
            for task, version in stored.task_versions.items()
            if now.task_versions.get(task) != version
        ]
        if changed:
            which = (
                f" (task {clip(', '.join(edited), 80)})" if 0 < len(edited) < len(now.tasks) else ""
            )
            raise InputError(
                f"cannot resume {run}: {', '.join(changed)} changed{which}; undo that, or start a new run"
            )


def _prompt_version(policy: str, domain: Domain) -> str:
    return fingerprint(policy, [tool.schema for tool in domain.tools.values()])


def _facts(task: Task, prompt: str, suite: Suite) -> TaskFacts:
    scenario = task.scenario.model_dump(exclude_defaults=True)
    reference = [[call.name, call.json] for call in task.reference]
    return TaskFacts(
        asks=fingerprint(
            scenario, task.ticket, reference, task.start_version, task.budgets.model_dump()
        ),
        prompt=prompt,
        grader=suite.grader_versions[task.id],
        grader_imports=suite.grader_imports[task.id],
        target=_target_digest(task),
        tier=task.tier,
        tags=task.tags,
        splits=task.splits,
        critical=task.critical,
        weight=task.weight,
    )


def _target_digest(task: Task) -> str:
    if task.domain.open_ended:  # its reference is only an example, and may take long to play
        return ""
    try:
        return run_inline(task.expected.digest())
    except InputError:  # whether that stops the run is for `check_references` to say
        return "broken"


def _default_user(suite: Suite, agent: Agent) -> UserLike:
    """Nothing is spent with a vendor that the caller did not name."""
    if agent.knows_reference:
        return suite.free_user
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


def git(*arguments: str) -> str | None:
    """What git says in the working directory, or None if it fails."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=10, check=True
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


MAX_WORKERS = 512
TIMEOUT = 3600


class Execution(PlanOptions, total=False):
    """With those of the plan, every option of `evaluate`."""

    ledger: str | PathLike[str] | None
    resume: str | None
    concurrency: int
    workers: int
    cluster: str | None
    timeout: float
    max_cost: float | None
    quiet: bool
    on_trial: Callable[[Trial, Run], object] | None


def check_options(options: Execution, known: type) -> None:
    for name in options.keys() - known.__annotations__.keys():
        raise InputError(unknown("option", name, known.__annotations__))
    if options.get("concurrency", 1) < 1 or not options.get("timeout", 1) > 0:
        raise InputError("concurrency must be at least 1, and timeout above 0")
    if options.get("workers", 1) not in range(1, MAX_WORKERS + 1) or (
        "workers" in options and options.get("cluster")
    ):
        raise InputError(f"give either a cluster, or workers from 1 to {MAX_WORKERS}")
    if (cap := options.get("max_cost")) is not None and not cap > 0:
        raise InputError(f"the spending cap must be above 0 dollars, not {cap}")
