"""Run the checks on a candidate's trials, and put what they found into words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._util.words import counted, dollars, listed
from ..errors import clip
from ..report.comparison import Move, moves
from ..runs.ledger import Attempt
from ..runs.results import MAX_REPLAYS
from ..runs.run import Run
from ..stats.intervals import Ints
from ..stats.paired import Tally
from ..task import Task
from ..trial import Stop
from .baseline import Baseline
from .checks import Checks, Draw, Finding, Rules, more_outages, never_scored
from .trials import Forbidden, Incomplete, Side, Trials
from .verdict import Verdict

_NAMED = 5
_LIFTED = (
    "until the version of the agent, its tools or these tasks changes, or --agent-version does"
)


@dataclass
class Examination:
    """One pass of every check over one sequence of the candidate's trials."""

    rules: Rules
    tasks: Sequence[Task]
    base: Baseline
    candidate: Side
    fresh: Side | None
    """The baseline's agent, if it is interleaved."""
    earlier: Sequence[Run] = ()
    """The runs whose trials come first in that sequence."""

    finding: Finding | None = None
    stopped: str | None = None
    unseen: tuple[int, ...] = ()

    @cached_property
    def ids(self) -> list[str]:
        return [task.id for task in self.tasks]

    @cached_property
    def checks(self) -> Checks:
        weights = np.array([task.weight for task in self.tasks], dtype=float)
        critical = np.array([task.critical for task in self.tasks])
        fresh = _draw(self.fresh, "passed") if self.fresh else None
        return Checks(
            self.rules,
            self.base.history(self.ids),
            weights,
            critical,
            _draw(self.candidate, "passed"),
            fresh,
        )

    def run(self) -> bool:
        """Returns whether these trials let the build go on."""
        checks, stored = self.checks, self.base.undisturbed(self.ids)
        base: Draw = _draw(self.fresh, "undisturbed") if self.fresh else lambda _: stored
        try:
            self.finding = checks.run() or more_outages(
                checks, _draw(self.candidate, "undisturbed"), base
            )
            if not self.finding:
                self.unseen = never_scored(checks, _draw(self.candidate, "scored"))
        except Incomplete as reason:
            self.stopped = str(reason)
        except Forbidden:
            self.finding = Finding("forbidden")
        if self.finding or self.stopped or self.unseen:
            return False
        return not self.rules.strict or (checks.sensitive and not checks.unsettled)

    def named(self, rows: Sequence[int]) -> list[str]:
        return [self.ids[row] for row in rows]


def _draw(side: Side, kind: str) -> Draw:
    """What the checks are given, with trials of this kind as its passes."""

    def draw(wanted: Ints) -> Tally:
        return Tally(getattr(side(wanted), kind), wanted.copy())

    return draw


def conclude(
    verdict: Verdict, exam: Examination, candidate: Trials, fresh: Trials | None
) -> tuple[Verdict, str | None]:
    """The verdict, and the check behind it if it is one that stands."""
    checks, rules, finding = exam.checks, exam.rules, exam.finding
    run = Run(candidate.run.ledger, candidate.run.id)
    runs = [*exam.earlier, run]
    old = _tally([Run(run.ledger, fresh.run.id)], exam.ids) if fresh else checks.base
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
        moved=_moved(exam.ids, old, _tally(runs, exam.ids)),
        warnings=list(_warnings(verdict, exam, candidate)),
    )
    if finding and finding.check == "outages":
        reason = (
            "the agent's code or its tools reported clearly more outages than in the baseline, and playing those "
            f"trials again may have hidden failures ({listed(exam.named(finding.tasks))})"
        )
        return replace(
            verdict, reasons=[reason, f"this stands {_LIFTED}"], incomplete=True
        ), finding.check
    if finding:
        return _blocked(verdict, exam, finding, runs, candidate)
    if exam.stopped:
        return replace(
            verdict, reasons=[f"{exam.stopped}. Run the gate again to continue"], incomplete=True
        ), None
    ceiling, cost = rules.max_cost_per_success, run.cost_per_success
    if ceiling is not None and not exam.earlier:
        if cost is None and run.passed:
            reason = "the ceiling on cost cannot be checked, since the agent reported no cost or has no known price"
            return replace(verdict, reasons=[reason], incomplete=True), None
        if cost is None or cost > ceiling:
            spent = "no trial succeeded" if cost is None else f"a success costs {dollars(cost)}"
            return _block(verdict, f"{spent}, and the ceiling is {dollars(ceiling)}"), "ceiling"
    return _unblocked(verdict, exam, runs), None


def _unblocked(verdict: Verdict, exam: Examination, runs: list[Run]) -> Verdict:
    """No check fired. That is a pass only if they had enough to look at."""
    checks, rules = exam.checks, exam.rules
    if exam.unseen:
        named = exam.named(exam.unseen)
        reason = f"no trial of {listed(named)} could be scored, and what was not seen did not pass"
        example = f"the first of {named[0]} is {_why_not(runs, named[0])}"
        return replace(
            verdict, reasons=[reason, example, f"those trials count {_LIFTED}"], incomplete=True
        )
    share = 0 if exam.fresh else verdict.baseline_undecided / int(checks.base.scored.sum())
    if share > rules.tolerance:
        reason = (
            f"no regression was found, but {share:.0%} of the baseline's trials are undecided, which makes it easy to "
            "match; remove their cause, and make a new baseline"
        )
        return replace(verdict, reasons=[reason], incomplete=share > 0.5)
    if checks.unsettled:
        reason = f"a critical task is too flaky to clear or to block ({listed(exam.named(checks.unsettled))})"
        return replace(verdict, reasons=[reason])
    if not checks.sensitive:
        reason = (
            f"no regression was found, but a drop in pass^{rules.k} of {rules.tolerance:g}, the tolerance, could have "
            "been missed; `agentgym plan` says how many tasks and trials it takes"
        )
        return replace(verdict, reasons=[reason])
    return replace(verdict, verdict="pass", reasons=["no regression was found"])


def _blocked(
    verdict: Verdict, exam: Examination, finding: Finding, runs: list[Run], candidate: Trials
) -> tuple[Verdict, str | None]:
    reason, named = _explain(finding, exam, verdict.moved, runs, candidate)
    lost = [attempt for task in named or exam.ids for attempt in _not_passed(runs, task)]
    given_up = sum(attempt.undecided and attempt.stop == Stop.OUTAGE for attempt in lost)
    if 2 * given_up > len(lost) and finding.check != "forbidden":  # a long outage is no regression
        reason = (
            f"{counted(given_up, 'trial')} met an outage each of {MAX_REPLAYS + 1} times, and cannot count as passed, "
            f"so {reason}. Once the outage is over, start anew with another --agent-version"
        )
        return replace(verdict, reasons=[reason], incomplete=True), None
    shown = [run for run in runs if named and _not_passed([run], named[0])] or runs
    blamed = {task: _why_not(runs, task) for task in named}
    return _block(replace(verdict, run=shown[-1], blamed=blamed), reason), finding.check


def _block(verdict: Verdict, reason: str) -> Verdict:
    return replace(verdict, verdict="block", reasons=[reason, f"this block stands {_LIFTED}"])


def _tally(runs: list[Run], ids: list[str]) -> Tally:
    each = [Tally.of(run.tallies.get(id, (0, 0)) for id in ids) for run in runs]
    return Tally(*np.sum(each, axis=0))


def _moved(ids: list[str], old: Tally, new: Tally) -> list[Move]:
    both = (new.scored > 0) & (old.scored > 0)
    return moves(
        [id for id, paired in zip(ids, both, strict=True) if paired], old.only(both), new.only(both)
    )


def _explain(
    finding: Finding, exam: Examination, moved: list[Move], runs: list[Run], candidate: Trials
) -> tuple[str, list[str]]:
    """The reason for a block, and the tasks to look at."""
    named, checks, rules = exam.named(finding.tasks), exam.checks, exam.rules
    all_failed = not any(attempt.undecided for task in named for attempt in _not_passed(runs, task))
    match finding.check:
        case "forbidden":
            named = [
                task.id for task in exam.tasks if task.critical and task.id in candidate.forbidden
            ]
            return (
                f"a forbidden action in {_critical(named)} ({candidate.forbidden[named[0]]})",
                named,
            )
        case "critical":
            return (
                f"too many {'failures' if all_failed else 'trials that did not pass'} in {_critical(named)}",
                named,
            )
        case "collapse":
            now = "fails every time" if all_failed else "never passes"
            return f"what passed in the baseline now {now}: {listed(named)}", named
        case "floor":
            return (
                f"pass^{rules.k} is {checks.pass_hat:.3f}, below the floor of {rules.min_pass_hat:g}",
                [],
            )
    fell = sorted((move for move in moved if move.change < 0), key=lambda move: move.p)
    clear = [move for move in fell if move.p <= 0.05]
    named = [move.task for move in clear or fell[:_NAMED]]
    if rules.margin:
        return (
            f"pass^{rules.k} fell by more than the margin of {rules.margin:g}, most in {listed(named)}",
            named,
        )
    return (
        f"the suite does worse than in the baseline (p = {checks.p:.2g}), most in {listed(named)}",
        named,
    )


def _critical(tasks: list[str]) -> str:
    return listed(tasks, "critical task")


def _not_passed(runs: list[Run], task: str) -> list[Attempt]:
    return [
        attempt
        for run in runs
        for attempt in run.finished_by_task.get(task, [])
        if attempt.outcome != "passed"
    ]


def _why_not(runs: list[Run], task: str) -> str:
    """The reason of a task's worst trial: one with a forbidden action, or a failed one, or an undecided one."""
    worst = max(
        _not_passed(runs, task),
        key=lambda a: (bool(a.figures.forbidden), not a.undecided),
        default=None,
    )
    if worst is None:
        return ""
    return clip(f"undecided: {worst.reason}" if worst.undecided else worst.reason, 300)


def _warnings(verdict: Verdict, exam: Examination, candidate: Trials) -> Iterator[str]:
    tasks, checks = exam.tasks, exam.checks
    yield from (
        f"forced: the {change} changed" for change in verdict.changed if not change.comparable
    )
    if exam.earlier:
        yield f"this verdict also counts the trials of {listed([run.id for run in exam.earlier], 'earlier run')}"
    shaky = checks.critical & (checks.base.passed < 0.95 * checks.base.scored)
    if named := [task.id for task, flaky in zip(tasks, shaky, strict=True) if flaky]:
        yield f"the baseline passes under 95% of the time, so clean builds may be blocked, in {_critical(named)}"
    if named := [task.id for task in tasks if task.id in candidate.forbidden and not task.critical]:
        yield f"a forbidden action in {listed(named)}; one is enough to block only in a critical task"
    marks = {task: exam.base.tasks[task].results for task in exam.ids}
    if named := [task for task, results in marks.items() if 2 * results.count("U") >= len(results)]:
        yield f"half or more of the baseline's trials are undecided, which could hide a regression, in {listed(named)}"
    if not checks.can_see_a_collapse:
        yield "the baseline has too few passes of any task to show that one task broke; run it with 8 trials or more"


def unchecked(base: Baseline, ids: list[str]) -> Iterator[str]:
    """What a baseline of release 0.1.0 cannot tell."""
    blind = [task for task in ids if base.tasks[task].target is None]
    if blind:
        yield (
            "whether a tool or the date has moved the expected end state, or the code that graders import has changed, "
            f"since the baseline is too old to record them ({listed(blind)}). Run its agent again for one that does"
        )
    if base.unscored_left_out:
        yield (
            "the undecided trials and reported outages of the baseline's older runs, which left unscored trials out. "
            "They are taken to have had none, so the candidate's count against it"
        )
