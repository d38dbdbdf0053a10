"""Decide whether a plan may continue a stored run, and note what it adds to that run."""

from contextlib import suppress

from .._util.watchdog import Watch
from ..errors import InputError
from ..message import Json
from .plan import TIMEOUT, Execution, Plan
from .regrades import changed_score
from .run import Run
from .spec import MIXED
from .writer import RunWriter


async def continued(run: Run, plan: Plan, options: Execution) -> Run:
    """Return the run as `plan` continues it, or refuse if its trials would not belong together."""
    plan.check_continues(run.id, run.spec)
    new_settings = plan.spec.agent.settings != run.spec.agent.settings
    more_trials = plan.spec.tasks != run.spec.tasks
    has_played = any(not attempt.outage or attempt.awaits_grade for attempt in run.results)

    is_checked = has_played and (more_trials or not run.complete) and not options.get("force")
    if is_checked:
        if new_settings and more_trials:
            raise InputError(
                f"cannot add to {run.id}: the agent's settings changed, which are the values that "
                "it holds and the environment variables that it names; undo that, or start a new "
                "run. If it is still the same agent, resume with --force (force=True)"
            )
        await _check_scores(run, plan, options.get("timeout", TIMEOUT))

    changes: Json = {}
    if more_trials:
        changes["trials"] = plan.trials
    if new_settings and not has_played:  # as when a wrong address was corrected
        changes["settings"] = plan.spec.agent.settings
    elif new_settings and is_checked:
        # Mending an outage often changes a value, so the run goes on, but as an agent of its own.
        changes["settings"] = f"{MIXED} {run.id}"
    if not changes:
        return run
    RunWriter(run).recover()  # which refuses a run that another process is playing
    run.ledger.amend_run(run.id, changes)
    return Run(run.ledger, run.id)


async def _check_scores(run: Run, plan: Plan, timeout: float) -> None:
    """Refuse if a Python grader no longer gives a stored score, as when its data file changed."""
    if plan.suite.bundled:  # whose graders read nothing outside their version
        return
    for attempt in run.results:
        task = plan.suite.task(attempt.task)
        if not any(grader.kind == "python" for grader in task.graders.values()):
            continue
        with suppress(TimeoutError):  # a grader that hangs shows no change
            problem = await Watch(timeout).run(changed_score(run, attempt, task))
            if problem:
                raise InputError(
                    f"cannot resume {run.id}: {problem}. If what it reads has changed, undo that, "
                    "or start a new run. Otherwise resume with --force (force=True)"
                )
