"""Run several agents on several suites, one run after another, under one spending cap."""

import sys
from collections.abc import Iterable, Sequence
from typing import Unpack

from .._util.threads import run_in_background
from .._util.words import counted, printable
from ..agents import AgentLike
from ..errors import InputError
from ..redaction import remember_environment
from ..suites import SuiteLike
from .ledger import DEFAULT_LEDGER
from .plan import TIMEOUT, Execution, Plan, check_options
from .run import Run, load_run
from .runner import carry_out, check_workers
from .spending import Spending


def evaluate_all(
    suites: Sequence[SuiteLike], agents: Sequence[AgentLike], **options: Unpack[Execution]
) -> list[Run]:
    """Run each agent on each suite, and return the runs, suite by suite.

    It takes the options of `evaluate`. `max_cost` holds for all the runs together, and those that
    it kept from starting are not returned. `resume` is the ids of the runs so far, with commas.
    """
    return run_in_background(aevaluate_all(suites, agents, **options))


async def aevaluate_all(
    suites: Sequence[SuiteLike], agents: Sequence[AgentLike], **options: Unpack[Execution]
) -> list[Run]:
    """Do the same as `evaluate_all`, on the caller's event loop."""
    check_options(options, Execution)
    plans = await _checked_plans(suites, agents, options)
    runs = _resumed(plans, options)
    cap = options.get("max_cost")
    if cap is None and runs:
        cap = runs[0].spec.max_cost  # the first run began with the whole cap

    for index, plan in enumerate(plans):
        own: Execution = {**options, "resume": None}
        already_spent = 0.0
        if index < len(runs):
            own["resume"] = runs[index].id
            already_spent = sum(runs[index].known_costs)
        if cap is not None:
            spending = _spending(float(cap), plans, runs)
            if spending.exhausted or spending.left <= 0:
                if not options.get("quiet"):
                    why = spending.exhausted or "the cap is reached (--max-cost)"
                    waiting = counted(len(plans) - len(runs), "run")
                    print(printable(f"{waiting} not started: {why}."), file=sys.stderr)
                break
            own["max_cost"] = spending.left + already_spent
        runs[index : index + 1] = [await carry_out(plan, own)]
    return runs


async def _checked_plans(
    suites: Sequence[SuiteLike], agents: Sequence[AgentLike], options: Execution
) -> list[Plan]:
    """Plan every run, so that a mistake in the last is found before the first is paid for."""
    for name, given in [("suites", suites), ("agents", agents)]:
        if not isinstance(given, list | tuple) or not given:
            raise InputError(f"{name} must be a list of one or more, not {given!r}")
    tasks = options.get("tasks")
    if isinstance(tasks, Iterable) and not isinstance(tasks, str):
        options = {**options, "tasks": list(tasks)}  # an iterator would serve only one plan

    remember_environment()
    plans = []
    for suite in suites:
        rivals = [Plan.of(suite, agent, options) for agent in agents]
        for plan in rivals:
            check_workers(plan, options)
            Spending(options.get("max_cost")).check_prices(plan)
            await plan.check(options.get("timeout", TIMEOUT))
        if len({plan.spec.versions.user for plan in rivals}) > 1:
            users = ", ".join(f"{plan.spec.user.name} for {plan.agent.name}" for plan in rivals)
            raise InputError(
                f"on {rivals[0].suite.name} the agents would get different users ({users}), so "
                "their scores could not be compared; name one for all with --user (user=)"
            )
        plans += rivals
    return plans


def _resumed(plans: list[Plan], options: Execution) -> list[Run]:
    """The stored runs that the first of the plans continue."""
    ids = options.get("resume")
    if not ids:
        return []
    ledger = options.get("ledger", DEFAULT_LEDGER)
    if ledger is None:
        raise InputError("runs can be resumed only from a ledger")
    runs = [load_run(id.strip(), ledger) for id in ids.split(",")]
    if len(runs) > len(plans):
        raise InputError(f"cannot resume {len(runs)} runs with {len(plans)} planned")
    for plan, run in zip(plans, runs, strict=False):
        plan.check_continues(run.id, run.spec)
    return runs


def _spending(cap: float, plans: list[Plan], runs: list[Run]) -> Spending:
    """What all the runs so far have spent."""
    spending = Spending(cap, [cost for run in runs for cost in run.known_costs])
    for plan, run in zip(plans, runs, strict=False):
        spending.recall(plan.agent, run.attempts)
    return spending
