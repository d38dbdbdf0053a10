"""Start or continue a run."""

import asyncio
from collections.abc import Callable, Iterator
from os import PathLike
from typing import Unpack

from ..agents import AgentLike, play
from ..core.errors import InputError, unknown
from ..core.secrets import remember_environment
from ..core.threads import run_in_background
from ..core.trial import Stop, Trial
from ..episode import Episode
from ..ledger import DEFAULT_LEDGER, Ledger
from ..report import Run
from ..suites import SuiteLike
from ..task import Task
from .plan import Plan, PlanOptions
from .progress import progress

MAX_OUTAGES_IN_A_ROW = 50


class Execution(PlanOptions, total=False):
    """With those of the plan, every option of `evaluate`."""

    ledger: str | PathLike[str] | None
    resume: str | None
    concurrency: int
    timeout: float
    quiet: bool


def evaluate(suite: SuiteLike, agent: AgentLike, **options: Unpack[Execution]) -> Run:
    """Run a suite and return its results. It works in a notebook too; `aevaluate` lists the options."""
    return run_in_background(aevaluate(suite, agent, **options))


async def aevaluate(suite: SuiteLike, agent: AgentLike, **options: Unpack[Execution]) -> Run:
    """Run a suite on the caller's event loop.

    Keyword Args:
        user: A model, `"llm"`, `"scripted"`, a user object, or None.
        persona: A name, several with commas, or a file of personas, in place of the tasks' own.
        judge: A model, several that must agree, or False to leave out the checks that need one.
        trials: For each task. By default the task's own number, or else 1.
        tasks: The ids to run.
        split: The split to run.
        seed: Every trial's seed follows from it.
        budgets: `max_steps`, `max_tokens` or `max_seconds`, in place of the tasks' own.
        ledger: The file to store trials in. None keeps them in memory.
        resume: The id of a run to continue, with the same arguments that started it.
        concurrency: How many trials go at once.
        timeout: Seconds after which a trial that is still going is left unscored.
        quiet: Print neither the plan nor a progress bar.
    """
    for name in options.keys() - Execution.__annotations__.keys():
        raise InputError(unknown("option", name, Execution.__annotations__))
    concurrency, timeout = options.get("concurrency", 16), options.get("timeout", 3600)
    if concurrency < 1 or not timeout > 0:
        raise InputError("concurrency must be at least 1, and timeout above 0")
    plan = Plan.of(suite, agent, options)
    run, pending = await open_run(plan, options.get("ledger", DEFAULT_LEDGER), options.get("resume"))

    with progress(run, options.get("quiet", False)) as advance:

        def store(trial: Trial) -> None:
            run.ledger.add_trial(run.id, trial, plan.record)
            advance(trial)

        await _run_trials(plan, iter(pending), min(concurrency, len(pending)), timeout, store)
    return Run(run.ledger, run.id)


async def open_run(
    plan: Plan, path: str | PathLike[str] | None, resumed: str | None
) -> tuple[Run, list[tuple[Task, int]]]:
    """A new run of `plan`, or the one to resume, and the trials that it still needs."""
    remember_environment()
    await plan.suite.check_references()
    ledger = Ledger(path, create=not resumed)
    run = Run(ledger, resumed or ledger.add_run(plan.record))
    if resumed:
        plan.check_continues(run.id, run.plan)
    done = {(attempt.task, attempt.number) for attempt in run.results if attempt.outcome != "unscored"}
    return run, [(task, number) for task, number in plan.slots() if (task.id, number) not in done]


def resume(run: Run, **options: Unpack[Execution]) -> Run:
    """Continue a stored run from its own record."""
    plan = run.plan
    if run.complete:
        return run
    if "recorded" in plan:
        raise InputError(f"run {run.id} is a recording, so its unscored trials cannot be played again")
    if "regraded" in plan:
        raise InputError(f"run {run.id} is a regrade; resume {plan['regraded']}, and regrade that again")
    if plan["agent"]["spec"] is None or plan["user"]["spec"] is None:
        raise InputError(f"run {run.id} was given Python objects; continue it with evaluate(..., resume={run.id!r})")
    stored: Execution = {
        "user": plan["user"]["spec"],
        "persona": plan["persona"],
        "judge": plan["judge"]["spec"],
        "trials": plan["trials"],
        "tasks": plan["tasks"],
        "seed": plan["seed"],
        "budgets": plan["budgets"],
        "ledger": run.ledger.path,
        "resume": run.id,
    }
    return evaluate(plan["suite"]["source"], plan["agent"]["spec"], **(stored | options))


async def _run_trials(
    plan: Plan,
    pending: Iterator[tuple[Task, int]],
    concurrency: int,
    timeout: float,
    store: Callable[[Trial], None],
) -> None:
    outages = 0

    async def work() -> None:
        nonlocal outages
        for task, number in pending:
            episode = Episode(
                task, plan.user, plan.trial_seed(task, number), plan.budgets, not plan.agent.knows_reference
            )
            trial = await play(plan.agent, episode, timeout, number)
            store(trial)
            model_down = trial.stop is Stop.OUTAGE and any(request.error for request in trial.requests[-1:])
            outages = outages + 1 if model_down else 0
            if outages >= MAX_OUTAGES_IN_A_ROW:  # the rest wait for a resume
                return

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
