"""Put what the checks found into words, and settle the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..core.errors import clip
from ..report import Run
from ..report.comparison import Move, moves
from ..report.words import dollars, listed
from ..stats.paired import Tally
from ..task import Task
from .checks import Checks, Finding
from .trials import Trials
from .verdict import Verdict

_NAMED = 5


def conclude(
    verdict: Verdict,
    tasks: Sequence[Task],
    checks: Checks,
    finding: Finding | None,
    stopped: str | None,
    candidate: Trials,
    fresh: Trials | None,
) -> Verdict:
    ids, rules = [task.id for task in tasks], checks.rules
    run = Run(candidate.run.ledger, candidate.run.id)
    new = _tally(run, ids)
    old = _tally(Run(run.ledger, fresh.run.id), ids) if fresh else checks.base
    both = (new.scored > 0) & (old.scored > 0)
    moved = moves([id for id, paired in zip(ids, both, strict=True) if paired], old.only(both), new.only(both))
    verdict = replace(
        verdict,
        run=run,
        trials=candidate.played + (fresh.played if fresh else 0),
        rounds=checks.rounds,
        k=rules.k,
        p=checks.p,
        drop=checks.drop,
        ruled_out=checks.ruled_out,
        detectable_drop=checks.detectable,
        moved=moved,
        left_out=verdict.left_out + [id for id in ids if run.plan["tasks"][id] and not run.counts[id][1]],
        warnings=list(_warnings(verdict, tasks, checks, candidate)),
        strict=rules.strict,
    )
    if finding:
        reason, named = _explain(finding, tasks, checks, moved, candidate)
        return replace(verdict, verdict="block", reasons=[reason], blamed={id: _failure(run, id) for id in named})
    if stopped:
        return replace(verdict, reasons=[f"{stopped}. Run the gate again to continue"], incomplete=True)
    if (ceiling := rules.max_cost_per_success) is not None:
        cost = run.cost_per_success
        if cost is None and run.passed:
            reason = "the ceiling on cost cannot be checked, since the agent reported no cost or has no known price"
            return replace(verdict, reasons=[reason], incomplete=True)
        if cost is None or cost > ceiling:
            spent = "no trial succeeded" if cost is None else f"a success costs {dollars(cost)}"
            return replace(verdict, verdict="block", reasons=[f"{spent}, and the ceiling is {dollars(ceiling)}"])
    if undecided := list(dict.fromkeys(ids[row] for row in checks.undecided)):
        outage = any(run.counts[id][1] < run.plan["tasks"][id] for id in undecided)
        why = "too few trials could be scored" if outage else "a critical task is too flaky to clear or to block"
        return replace(verdict, reasons=[f"{why} ({listed(undecided)})"], incomplete=outage)
    if not checks.sensitive:
        reason = (
            f"no regression was found, but a drop in pass^{rules.k} of {rules.tolerance:g}, the tolerance, could have "
            "been missed; `agentgym plan` says how many tasks and trials it takes"
        )
        return replace(verdict, reasons=[reason])
    return replace(verdict, verdict="pass", reasons=["no regression was found"])


def _tally(run: Run, ids: list[str]) -> Tally:
    return Tally.of(run.counts[id] for id in ids)


def _explain(
    finding: Finding, tasks: Sequence[Task], checks: Checks, moved: list[Move], candidate: Trials
) -> tuple[str, list[str]]:
    """The reason for a block, and the tasks to look at."""
    named, rules = [tasks[row].id for row in finding.tasks], checks.rules
    match finding.check:
        case "forbidden":
            named = [task.id for task in tasks if task.critical and task.id in candidate.forbidden]
            return f"a forbidden action in {_critical(named)} ({candidate.forbidden[named[0]]})", named
        case "critical":
            return f"too many failures in {_critical(named)}", named
        case "collapse":
            return f"what passed in the baseline now fails every time: {listed(named)}", named
        case "floor":
            return f"pass^{rules.k} is {checks.pass_hat:.3f}, below the floor of {rules.min_pass_hat:g}", []
    fell = sorted((move for move in moved if move.change < 0), key=lambda move: move.p)
    clear = [move for move in fell if move.p <= 0.05]
    named = [move.task for move in clear or fell[:_NAMED]]
    if rules.margin:
        return f"pass^{rules.k} fell by more than the margin of {rules.margin:g}, most in {listed(named)}", named
    return f"the suite does worse than in the baseline (p = {checks.p:.2g}), most in {listed(named)}", named


def _critical(tasks: list[str]) -> str:
    return listed(tasks, "critical task")


def _failure(run: Run, task: str) -> str:
    failed = [attempt for attempt in run.finished_by_task[task] if attempt.outcome == "failed"]
    worst = max(failed, key=lambda attempt: bool(attempt.figures["forbidden"]), default=None)
    return clip(worst.reason, 300) if worst else ""


def _warnings(verdict: Verdict, tasks: Sequence[Task], checks: Checks, candidate: Trials) -> Iterator[str]:
    yield from (f"forced: the {change} changed" for change in verdict.changed if not change.comparable)
    shaky = checks.critical & (checks.base.passed < 0.95 * checks.base.scored)
    if named := [task.id for task, flaky in zip(tasks, shaky, strict=True) if flaky]:
        yield f"the baseline passes under 95% of the time, so clean builds may be blocked, in {_critical(named)}"
    if named := [task.id for task in tasks if task.id in candidate.forbidden and not task.critical]:
        yield f"a forbidden action in {listed(named)}; one is enough to block only in a critical task"
    if not checks.can_see_a_collapse:
        yield "the baseline has too few passes of any task to show that one task broke; run it with 8 trials or more"
