"""The options of a run, and the plan that is made from them before anything is spent."""

import subprocess
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache, cached_property
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from .._util.blocking import run_inline
from .._util.files import fingerprint
from .._util.imports import anchor
from .._util.watchdog import Watch
from ..agents import Agent, AgentLike, choose_agent, run_trial
from ..agents.agent import as_app
from ..domain import Domain
from ..episode import Episode
from ..errors import InputError, clip, reject_unknown
from ..graders import JudgeLike
from ..models.billing import payer
from ..models.cache import Store, TrialCache, caching
from ..suites import Suite, SuiteLike, load_suite
from ..suites.loader import load_app_suite
from ..suites.suite import Names
from ..task import Budgets, Task
from ..trial import Request, Stop, Trial
from ..users import User, UserLike, choose_user
from .ledger import DEFAULT_LEDGER
from .run import Run, load_run
from .spec import (
    AgentInfo,
    ProtocolInfo,
    RoleInfo,
    RunSpec,
    SuiteInfo,
    TaskFacts,
    Versions,
    trial_seed,
)

MAX_TRIALS = 10_000_000
MAX_WORKERS = 512
TIMEOUT = 3600
DEFAULT_CACHE = ".agentgym/cache"


class PlanOptions(TypedDict, total=False):
    """The options that decide a run's results."""

    agent_version: str | None
    user: UserLike
    persona: str | None
    judge: JudgeLike
    trials: int | None
    tasks: Iterable[object] | None
    failed_in: str | None
    split: Names
    tier: Names
    tag: Names
    seed: int
    budgets: Mapping[str, float] | None
    cache: bool | str | PathLike[str] | None


class Execution(PlanOptions, total=False):
    """Every option of `evaluate`: those of the plan, and those that say how to carry it out."""

    ledger: str | PathLike[str] | None
    resume: str | None
    force: bool
    concurrency: int
    workers: int
    cluster: str | None
    timeout: float
    max_cost: float | None
    quiet: bool
    on_trial: Callable[[Trial, Run], object] | None


def check_options(options: Execution, known: type) -> None:
    """Refuse a value that is out of range, or an option that the TypedDict `known` lacks."""
    reject_unknown("option", options, known.__annotations__)
    concurrency = options.get("concurrency", 1)
    if not isinstance(concurrency, Integral) or concurrency < 1:
        raise InputError(f"concurrency must be at least 1, and a whole number, not {concurrency!r}")
    timeout = options.get("timeout", 1)
    if not _is_positive(timeout):
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    both_given = "workers" in options and options.get("cluster")
    if both_given or options.get("workers", 1) not in range(1, MAX_WORKERS + 1):
        raise InputError(f"give either a cluster, or workers from 1 to {MAX_WORKERS}")
    cap = options.get("max_cost")
    if cap is not None and not _is_positive(cap):
        raise InputError(f"the spending cap must be above 0 dollars, not {cap!r}")


def _is_positive(value: object) -> bool:
    return isinstance(value, Real | Decimal) and float(value) > 0


@dataclass(frozen=True)
class Plan:
    """The loaded suite, agent and user of a run. `spec` describes them for the ledger."""

    suite: Suite
    agent: Agent
    user: User | None
    trials: int | None
    seed: int
    budgets: Budgets | None
    agent_version: str | None = None
    cache: Store | None = None
    failed_in: str | None = None
    prepaid: list[Request] = field(default_factory=list, compare=False)
    """The requests that `check` made for the references' searches, until a trial bears them."""

    @classmethod
    def of(cls, suite: SuiteLike, agent: AgentLike | Agent, options: PlanOptions) -> "Plan":
        """Load what the arguments of `evaluate` name, and select the tasks."""
        loaded, player = _suite_and_agent(suite, agent)
        selected = loaded.select(
            options.get("tasks"), options.get("split"), options.get("tier"), options.get("tag")
        )
        earlier = _earlier_run(options)
        if earlier:
            selected = _failed_tasks(loaded, selected, earlier, options)
        selected = selected.with_judge(options.get("judge"))

        label = options.get("agent_version")
        if label:
            player = replace(player, version=f"{label}+{player.version}")

        if "user" in options:
            wanted_user = options["user"]
        else:
            wanted_user = _default_user(selected, player)
        user = choose_user(wanted_user, selected.pins, options.get("persona"))

        trials = options.get("trials")
        _check_trials(trials, len(selected.tasks))
        return cls(
            suite=selected,
            agent=player,
            user=user,
            trials=trials,
            seed=options.get("seed", 0),
            budgets=Budgets.of(options.get("budgets")),
            agent_version=label,
            cache=_choose_cache(options.get("cache")),
            failed_in=earlier.id if earlier else None,
        )

    async def check(self, timeout: float) -> None:
        """Refuse a broken task before anything is spent, also one whose reference never ends."""
        if self.agent.check:
            self.agent.check(self.suite, self.user)
        if self.cache:
            self.cache.create()
        for task in self.suite.tasks:
            paying = payer.set(self.prepaid.append)
            try:
                await Watch(timeout).run(self._check_task(task))
            except TimeoutError:
                raise InputError(
                    f"task {task.id} is broken: its reference was still going after {timeout:g} s"
                ) from None
            finally:
                payer.reset(paying)

    async def _check_task(self, task: Task) -> None:
        await self.suite.check_task(task)
        if not task.domain.open_ended:
            # `spec` needs even an unchecked reference, so it is played here, under the time limit.
            with suppress(InputError):
                await task.expected.target()

    def slots(self) -> list[tuple[Task, int]]:
        """List the task and number of every trial.

        They come in rounds, so that a run that is cut short has covered the suite evenly.
        """
        slots = []
        for task in self.suite.tasks:
            count = self.trials or task.trials
            slots += [(task, number) for number in range(1, count + 1)]
        return sorted(slots, key=lambda slot: slot[1])

    def trial_seed(self, task: Task, number: int) -> int:
        return trial_seed(self.seed, task.id, number)

    def episode(self, task: Task, number: int) -> Episode:
        """Make the episode in which one trial is played."""
        under_test = not self.agent.knows_reference
        return Episode(task, self.user, self.trial_seed(task, number), self.budgets, under_test)

    def trial_cache(self, task: Task, number: int) -> TrialCache | None:
        """The replies of one trial. Another seed or label of the agent asks for new ones."""
        if self.cache is None:
            return None
        return TrialCache(self.cache, [task.id, number, str(self.seed), self.agent_version])

    async def play(self, episode: Episode, timeout: float, number: int) -> Trial:
        """Play and grade a trial, through the cache if there is one."""
        trial_cache = self.trial_cache(episode.task, number)
        with caching(trial_cache):
            trial = await run_trial(self.agent, episode, timeout, number, trial_cache)
        if trial_cache and trial.stop is Stop.USER_FAULT and trial.outage:
            trial_cache.forget()  # or the user would break down in the same way at every try
        return trial

    @cached_property
    def spec(self) -> RunSpec:
        """What the ledger keeps of this plan. Making it asks git, and hashes each end state."""
        agent, user, suite = self.agent, self.user, self.suite
        prompt = cache(_prompt_version)
        facts = {
            task.id: _facts(task, prompt(task.instructions, task.domain), suite, bool(user))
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
            cache=str(self.cache.folder) if self.cache else None,
            failed_in=self.failed_in,
            protocol=self._protocol_info(),
            commit=git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"),
            versions=Versions(
                agent=agent.version,
                user=user.version if user else "none",
                prompt=fingerprint(sorted({fact.prompt or "" for fact in facts.values()})),
                suite=suite.version,
                grader=suite.grader_version,
            ),
        )

    def _protocol_info(self) -> ProtocolInfo | None:
        """The suite's protocol, and how this run's own choices depart from it."""
        protocol = next((task.protocol for task in self.suite.tasks if task.protocol), None)
        if protocol is None:
            return None
        if self.user is None:
            return ProtocolInfo(protocol.name, ["with no user, none of it applies"])
        found = []
        if self.agent.model is None:
            found.append("the agent is not a bare model")
        if self.user.spec == "scripted" and any(t.scenario.briefing for t in self.suite.tasks):
            found.append(
                "the scripted user reads its whole private scenario aloud, so the score says "
                f"little and is no {protocol.name} score (give --user a model)"
            )
        elif self.user.model is None:
            found.append("the user is not a model")
        if self.user.casting.chosen:
            found.append("the personas were chosen")
        if self.budgets:
            found.append("the budgets were changed")
        if self.suite.judge is False:
            found.append("judged checks are left out")
        for role, model in [("agent", self.agent.model), ("user", self.user.model)]:
            if model and "temperature" in model.settings:
                if model.settings["temperature"] != protocol.temperature:
                    found.append(f"the {role} has its own temperature")
            elif model and protocol.temperature is not None and not model.takes_temperature:
                found.append(f"the {role}'s model takes no temperature")
        found += protocol.differences
        return ProtocolInfo(protocol.name, found, protocol.version, protocol.guard)

    def check_continues(self, run: str, stored: RunSpec) -> None:
        """Refuse to resume a run whose setup has changed, other than by commit or more trials."""
        now = self.spec
        changed = []
        for part in Versions._fields:
            if getattr(stored.versions, part) != getattr(now.versions, part):
                changed.append(f"the {part}")
        if stored.seed != now.seed:
            changed.append("the seed")
        if stored.budgets != now.budgets:
            changed.append("the budgets")
        same_tasks = stored.tasks.keys() == now.tasks.keys()
        if not same_tasks or (stored.tasks != now.tasks and self.trials is None):
            changed.append("the tasks or their numbers of trials")
        if not changed:
            most = max(stored.tasks.values())
            if self.trials and self.trials < most:
                raise InputError(
                    f"cannot resume {run} with fewer trials: it has {most} for a task, and "
                    "--trials (trials=) is how many each task should have in all"
                )
            return

        problem = f"{', '.join(changed)} changed"
        edited = [
            task
            for task, version in stored.task_versions.items()
            if now.task_versions.get(task) != version
        ]
        if 0 < len(edited) < len(now.tasks):
            problem += f" (task {clip(', '.join(edited), 80)})"
        raise InputError(f"cannot resume {run}: {problem}; undo that, or start a new run")


def _suite_and_agent(given: SuiteLike, agent: AgentLike | Agent) -> tuple[Suite, Agent]:
    """Load both together, since an app and its suite each describe a part of the other."""
    app = as_app(agent)
    suite = load_app_suite(given, app) if app else load_suite(given)
    if suite.app is None:
        if agent == "app":
            raise InputError(f"--agent app needs an `app` block in the suite.yaml of {suite.name}")
        return suite, choose_agent(agent)
    from ..agents.app import in_process_agent, served_agent  # which import aiohttp

    if app is None and agent != "app":
        raise InputError(f"the suite {suite.name} has no tools but its app's; give --agent app")
    if app is None:
        return suite, served_agent(suite.app)
    if isinstance(agent, str):
        return suite, in_process_agent(app, suite.app, Path(agent).name, anchor(agent, Path.cwd()))
    return suite, in_process_agent(app, suite.app, getattr(app.connect, "__name__", "app"), None)


def _earlier_run(options: Mapping[str, Any]) -> Run | None:
    """The run that `failed_in` names."""
    if options.get("failed_in") is None:
        return None
    ledger = options.get("ledger", DEFAULT_LEDGER)
    if ledger is None:
        raise InputError("--failed-in (failed_in=) needs the ledger that holds that run")
    return load_run(options["failed_in"], ledger)


def _failed_tasks(whole: Suite, selected: Suite, earlier: Run, options: PlanOptions) -> Suite:
    """Select the tasks with a failed trial in an earlier run, and within any other filters."""
    if earlier.spec.suite.name != whole.name:
        raise InputError(
            f"run {earlier.id} is of suite {earlier.spec.suite.name}, not {whole.name}"
        )
    failed = [task for task, (passed, scored) in earlier.counts.items() if passed < scored]
    if not failed:
        raise InputError(f"no trial of run {earlier.id} failed, so there is nothing to play again")
    if any(options.get(name) is not None for name in ["tasks", "split", "tier", "tag"]):
        allowed = {task.id for task in selected.tasks}
        failed = [task for task in failed if task in allowed]
    return whole.select(failed)


def _choose_cache(given: object) -> Store | None:
    if given is None or given is False:
        return None
    if given is True:
        given = DEFAULT_CACHE
    if not given or not isinstance(given, str | PathLike):
        raise InputError(f"cache must be True, False or a folder, not {given!r}")
    return Store(Path(given).absolute())  # a worker may have another working directory


def _check_trials(trials: int | None, tasks: int) -> None:
    if trials is None:
        return
    if not isinstance(trials, int) or not 1 <= trials * tasks <= MAX_TRIALS:
        raise InputError(
            f"trials must be a whole number from 1, and at most {MAX_TRIALS:,} in all, "
            f"not {trials!r}"
        )


def _prompt_version(policy: str, domain: Domain) -> str:
    if domain.is_app:  # whose tools only stand for the names in `writes` and `outside`
        return fingerprint(policy)
    return fingerprint(policy, [tool.schema for tool in domain.tools.values()])


def _facts(task: Task, prompt: str, suite: Suite, has_user: bool) -> TaskFacts:
    scenario = task.scenario.model_dump(exclude_defaults=True)
    reference = [[call.name, call.json] for call in task.reference]
    asks = [scenario, task.ticket, reference, task.start_version, task.budgets.model_dump()]
    if task.protocol and has_user:
        asks += [task.protocol.version, task.scenario.briefing]
    if task.faults:  # so that they also show against a baseline that has no `parts`
        asks.append(task.parts["faults"])
    return TaskFacts(
        asks=fingerprint(*asks),
        prompt=prompt,
        grader=suite.grader_versions[task.id],
        grader_imports=suite.grader_imports[task.id],
        target=_target_digest(task),
        tier=task.tier,
        tags=task.tags,
        splits=task.splits,
        critical=task.critical,
        weight=task.weight,
        template=task.template,
        parts=task.parts,
    )


def _target_digest(task: Task) -> str:
    """Hash the end state that the task's reference leaves."""
    if task.domain.open_ended:  # its reference is only an example, and may take long to play
        return ""
    try:
        return run_inline(task.expected.digest())
    except InputError:  # whether that stops the run is for `check` to say
        return "broken"


def _default_user(suite: Suite, agent: Agent) -> UserLike:
    """Choose a user when none is given, without spending at a vendor that nobody named."""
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
    if isinstance(suite.user, str):
        return suite.user
    return "llm"


def git(*arguments: str) -> str | None:
    """Run git in the working directory and return its output, or None if it fails."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.strip()
