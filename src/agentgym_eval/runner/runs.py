"""Start or continue a run."""

import sys
from contextlib import closing
from os import PathLike
from typing import Unpack

from ..agents import AgentLike
from ..core.errors import InputError
from ..core.secrets import remember_environment
from ..core.threads import run_in_background
from ..core.trial import Trial
from ..ledger import DEFAULT_LEDGER, Ledger
from ..report import Run
from ..suites import SuiteLike
from ..task import Task
from .options import TIMEOUT, Execution, check_options
from .plan import Plan
from .player import Player
from .progress import progress
from .spending import Spending


def evaluate(suite: SuiteLike, agent: AgentLike, **options: Unpack[Execution]) -> Run:
    """Run a suite and return its results. It works in a notebook too; `aevaluate` lists the options."""
    return run_in_background(aevaluate(suite, agent, **options))


async def aevaluate(suite: SuiteLike, agent: AgentLike, **options: Unpack[Execution]) -> Run:
    """Run a suite on the caller's event loop.

    Keyword Args:
        agent_version: A label for whatever changed in the agent that its files do not show.
        user: A model, `"llm"`, `"scripted"`, a user object, or None.
        persona: A name, several with commas, or a file of personas, in place of the tasks' own.
        judge: A model, several that must agree, or False to leave out the checks that need one.
        trials: For each task. By default the task's own number, or else 1.
        tasks: The ids to run.
        split: The split to run, or several. A hold-out runs only when it is named.
        tier: Only tasks of these tiers.
        tag: Only tasks with any of these tags.
        seed: Every trial's seed follows from it.
        budgets: `max_steps`, `max_tokens` or `max_seconds`, in place of the tasks' own.
        ledger: The file to store trials in. None keeps them in memory.
        resume: The id of a run to continue, with the same arguments that started it.
        concurrency: How many trials go at once, in each worker.
        workers: How many local processes play the trials. With 1, this one does.
        cluster: The address of a Dask scheduler, whose workers play the trials.
        timeout: Seconds after which a trial that is still going is left undecided.
        max_cost: US dollars after which the run stops, to be resumed. A resume keeps it unless given another.
            An agent with its own client must report its requests with `chat.record`.
        quiet: Print neither the plan nor a progress bar.
        on_trial: Called with each trial and its run once the trial is stored, such as a `traces.Exporter`.
    """
    check_options(options, Execution)
    plan = Plan.of(suite, agent, options)
    cap = options.get("max_cost")
    run, pending = await open_run(
        plan, options.get("ledger", DEFAULT_LEDGER), options.get("resume"), cap, options.get("timeout", TIMEOUT)
    )

    spending = Spending(cap or run.plan.get("max_cost"), run.known_costs)
    player = Player(plan, run, options, spending)
    with closing(player), progress(run, options.get("quiet", False)) as advance:

        def finished(trial: Trial) -> None:
            advance(trial)
            if on_trial := options.get("on_trial"):
                on_trial(trial, run)

        await player.play(pending, finished)
    if spending.blind:
        raise InputError(spending.blind)
    result = Run(run.ledger, run.id)
    if player.halted and not result.complete and not options.get("quiet"):
        print(f"Stopped: {player.halted}.", file=sys.stderr)
    return result


async def open_run(
    plan: Plan, path: str | PathLike[str] | None, resumed: str | None, max_cost: float | None, timeout: float
) -> tuple[Run, list[tuple[Task, int]]]:
    """A new run of `plan`, or the one to resume, and the trials that it still needs."""
    remember_environment()
    Spending(max_cost).check_prices(plan)
    await plan.check(timeout)
    ledger = Ledger(path, create=not resumed)
    run = Run(ledger, resumed or ledger.add_run(plan.record | {"max_cost": max_cost}))
    if resumed:
        _check_resumable(run)
        plan.check_continues(run.id, run.plan)
    done = {(attempt.task, attempt.number) for attempt in run.results if not attempt.outage}
    return run, [(task, number) for task, number in plan.slots() if (task.id, number) not in done]


def resume(run: Run, **options: Unpack[Execution]) -> Run:
    """Continue a stored run from its own record."""
    plan = run.plan
    if run.gated or run.scored < run.planned:
        _check_resumable(run)
    if run.complete:
        return run
    if plan["agent"]["spec"] is None or plan["user"]["spec"] is None:
        raise InputError(
            f"run {run.id} was given Python objects, or served over MCP; "
            f"continue it with evaluate(..., resume={run.id!r}), or agentgym mcp ... --resume {run.id}"
        )
    stored: Execution = {
        "agent_version": plan["agent"]["label"],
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


def _check_resumable(run: Run) -> None:
    if run.not_resumable:
        raise InputError(f"run {run.id} {run.not_resumable}")
