"""Run the checks on a candidate's trials, and put what they found into words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._util.words import counted, dollars, listed
from ..errors import clip
from ..report.comparison import Move, moves
from ..runs.failures import cause_of
from ..runs.ledger import Attempt
from ..runs.results import MAX_REPLAYS
from ..runs.run import Run
from ..stats.intervals import Ints
from ..stats.paired import Tally
from ..task import Task
from ..trial import Stop
from .baseline import Baseline
from .checks import Alarm, Checks, Criteria, Draw, more_outages, never_scored
from .trials import Forbidden, Incomplete, Side, Trials
from .verdict import Verdict

_NAMED = 5
_STANDS = (
    "stands until the version of the agent or a task changes (see --agent-version), or a changed "
    "project does plainly better"
)
_LIFTED = (
    "until the version of the agent, its tools or these tasks changes, or --agent-version does"
)


@dataclass
class Examination:
    """One pass of every check over one sequence of the candidate's trials."""

    rules: Criteria
    tasks: Sequence[Task]
    base: Baseline
    candidate: Side
    fresh: Side | None
    """The baseline's agent, if it is interleaved."""
    earlier: Sequence[Run] = ()
    """The runs whose trials come first in that sequence."""

    finding: Alarm | None = None
    stopped: str | None = None
    unseen: tuple[int, ...] = ()

    @cached_property
    def ids(self) -> list[str]:
        return [task.id for task in self.tasks]

    @cached_property
    def checks(self) -> Checks:
        weights = np.array([task.weight for task in self.tasks], dtype=float)
        critical = np.array([task.critical for task in self.tasks])
        fresh = None
        if self.fresh:
            fresh = _draw(self.fresh, "passed")
        return Checks(
            rules=self.rules,
            history=self.base.history(self.ids),
            weights=weights,
            critical=critical,
            draw=_draw(self.candidate, "passed"),
            draw_fresh=fresh,
            templates=[task.template for task in self.tasks],
        )

    def run(self) -> bool:
        """Returns whether these trials let the build go on."""
        checks = self.checks
        try:
            self.finding = checks.run() or more_outages(
                checks, _draw(self.candidate, "undisturbed"), self._undisturbed_baseline()
            )
            if not self.finding:
                self.unseen = never_scored(checks, _draw(self.candidate, "scored"))
        except Incomplete as reason:
            self.stopped = str(reason)
        except Forbidden:
            self.finding = Alarm("forbidden")
        if self.finding or self.stopped or self.unseen:
            return False
        return not self.rules.strict or (checks.sensitive and not checks.too_flaky)

    def _undisturbed_baseline(self) -> Draw:
        if self.fresh:
            return _draw(self.fresh, "undisturbed")
        stored = self.base.undisturbed(self.ids)
        return lambda _: stored

    def named(self, rows: Sequence[int]) -> list[str]:
        return [self.ids[row] for row in rows]


def _draw(side: Side, kind: str) -> Draw:
    """Adapt a side for the checks, counting the trials of this kind as its passes."""

    def draw(wanted: Ints) -> Tally:
        return Tally(getattr(side(wanted), kind), wanted.copy())

    return draw


def conclude(
    verdict: Verdict, exam: Examination, candidate: Trials, fresh: Trials | None
) -> tuple[Verdict, str | None]:
    """Return the verdict and, if it is to stand for later gates, the check behind it."""
    checks, rules, finding = exam.checks, exam.rules, exam.finding
    run = Run(candidate.run.ledger, candidate.run.id)
    runs = [*exam.earlier, run]
    old = checks.base
    played = candidate.played
    if fresh:
        old = _tally([Run(run.ledger, fresh.run.id)], exam.ids)
        played += fresh.played
    verdict = replace(
        verdict,
        run=run,
        trials=played,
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
            "the agent's code or its tools reported clearly more outages than in the baseline, "
            "and playing those trials again may have hidden failures "
            f"({listed(exam.named(finding.tasks))})"
        )
        verdict = replace(verdict, reasons=[reason, f"this {_STANDS}"], incomplete=True)
        return verdict, finding.check
    if finding:
        return _blocked(verdict, exam, finding, runs, candidate)
    if exam.stopped:
        reason = f"{exam.stopped}. Run the gate again to continue"
        return replace(verdict, reasons=[reason], incomplete=True), None
    ceiling = rules.max_cost_per_success
    cost = run.cost_per_success
    if ceiling is not None and not exam.earlier:
        if cost is None and run.passed:
            reason = (
                "the ceiling on cost cannot be checked, since the agent reported no cost or has "
                "no known price"
            )
            return replace(verdict, reasons=[reason], incomplete=True), None
        if cost is None or cost > ceiling:
            spent = "no trial succeeded" if cost is None else f"a success costs {dollars(cost)}"
            return _block(verdict, f"{spent}, and the ceiling is {dollars(ceiling)}"), "ceiling"
    return _unblocked(verdict, exam, runs), None


def _unblocked(verdict: Verdict, exam: Examination, runs: list[Run]) -> Verdict:
    """The verdict when no check fired. It is a pass only if the checks had enough data."""
    checks, rules = exam.checks, exam.rules
    if exam.unseen:
        named = exam.named(exam.unseen)
        reason = f"no trial of {listed(named)} could be scored, and what was not seen did not pass"
        example = f"the first of {named[0]} is {_why_not(runs, named[0])}"
        return replace(
            verdict, reasons=[reason, example, f"those trials count {_LIFTED}"], incomplete=True
        )
    share = 0.0
    if not exam.fresh:
        share = verdict.baseline_undecided / int(checks.base.scored.sum())
    if share > rules.tolerance:
        reason = (
            f"no regression was found, but {share:.0%} of the baseline's trials are undecided, "
            "which makes it easy to match; remove their cause, and make a new baseline"
        )
        return replace(verdict, reasons=[reason], incomplete=share > 0.5)
    if checks.too_flaky:
        reason = (
            "a critical task is too flaky to clear or to block "
            f"({listed(exam.named(checks.too_flaky))})"
        )
        return replace(verdict, reasons=[reason])
    if not checks.sensitive:
        reason = (
            f"no regression was found, but a drop in pass^{rules.k} of {rules.tolerance:g}, the "
            "tolerance, could have been missed; `agentgym plan` says how many tasks and trials "
            "it takes"
        )
        return replace(verdict, reasons=[reason])
    return replace(verdict, verdict="pass", reasons=["no regression was found"])


def _blocked(
    verdict: Verdict, exam: Examination, finding: Alarm, runs: list[Run], candidate: Trials
) -> tuple[Verdict, str | None]:
    reason, named = _explain(finding, exam, verdict.moved, runs, candidate)
    lost = [attempt for task in named or exam.ids for attempt in _not_passed(runs, task)]
    given_up = sum(attempt.undecided and attempt.stop == Stop.OUTAGE for attempt in lost)
    if 2 * given_up > len(lost) and finding.check != "forbidden":  # a long outage is no regression
        reason = (
            f"{counted(given_up, 'trial')} met an outage each of {MAX_REPLAYS + 1} times, and "
            f"cannot count as passed, so {reason}. Once the outage is over, start anew with "
            "another --agent-version"
        )
        return replace(verdict, reasons=[reason], incomplete=True), None
    shown = [run for run in runs if named and _not_passed([run], named[0])] or runs
    blamed = {task: _why_not(runs, task) for task in named}
    return _block(replace(verdict, run=shown[-1], blamed=blamed), reason), finding.check


def _block(verdict: Verdict, reason: str) -> Verdict:
    return replace(verdict, verdict="block", reasons=[reason, f"this block {_STANDS}"])


def _tally(runs: list[Run], ids: list[str]) -> Tally:
    each = [Tally.of(run.tallies.get(id, (0, 0)) for id in ids) for run in runs]
    return Tally(*np.sum(each, axis=0))


def _moved(ids: list[str], old: Tally, new: Tally) -> list[Move]:
    both = (new.scored > 0) & (old.scored > 0)
    return moves(
        [id for id, paired in zip(ids, both, strict=True) if paired], old.only(both), new.only(both)
    )


def _explain(
    finding: Alarm, exam: Examination, moved: list[Move], runs: list[Run], candidate: Trials
) -> tuple[str, list[str]]:
    """The reason for a block, and the tasks to look at."""
    named, checks, rules = exam.named(finding.tasks), exam.checks, exam.rules
    all_failed = not any(attempt.undecided for task in named for attempt in _not_passed(runs, task))
    match finding.check:
        case "forbidden":
            named = [
                task.id for task in exam.tasks if task.critical and task.id in candidate.forbidden
            ]
            action = candidate.forbidden[named[0]]
            return f"a forbidden action in {_critical(named)} ({action})", named
        case "critical":
            what = "failures" if all_failed else "trials that did not pass"
            return f"too many {what} in {_critical(named)}", named
        case "collapse":
            now = "fails every time" if all_failed else "never passes"
            return f"what passed in the baseline now {now}: {listed(named)}", named
        case "floor":
            return (
                f"pass^{rules.k} is {checks.pass_hat:.3f}, below the floor of "
                f"{rules.min_pass_hat:g}",
                [],
            )
    fell = sorted((move for move in moved if move.change < 0), key=lambda move: move.p)
    clear = [move for move in fell if move.p <= 0.05]
    named = [move.task for move in clear or fell[:_NAMED]]
    if rules.margin:
        reason = f"pass^{rules.k} fell by more than the margin of {rules.margin:g}"
    else:
        reason = f"the suite does worse than in the baseline (p = {checks.p:.2g})"
    return f"{reason}, most in {listed(named)}", named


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
    """The reason of a task's worst trial. Forbidden is worst, then failed, then undecided."""
    worst = max(
        _not_passed(runs, task),
        key=lambda a: (bool(a.figures.forbidden), not a.undecided),
        default=None,
    )
    if worst is None:
        return ""
    if worst.undecided:
        return clip(f"undecided: {worst.reason}", 300)
    if worst.outcome == "failed":
        return clip(cause_of(worst).text, 300)
    return clip(worst.reason, 300)


def _warnings(verdict: Verdict, exam: Examination, candidate: Trials) -> Iterator[str]:
    tasks, checks = exam.tasks, exam.checks
    yield from (
        f"forced: the {change} changed" for change in verdict.changed if not change.comparable
    )
    if exam.earlier:
        yield (
            "this verdict also counts the trials of "
            f"{listed([run.id for run in exam.earlier], 'earlier run')}"
        )
    shaky = checks.critical & (checks.base.passed < 0.95 * checks.base.scored)
    named = [task.id for task, flaky in zip(tasks, shaky, strict=True) if flaky]
    if named:
        yield (
            "the baseline passes under 95% of the time, so clean builds may be blocked, in "
            f"{_critical(named)}"
        )
    named = [task.id for task in tasks if task.id in candidate.forbidden and not task.critical]
    if named:
        yield (
            f"a forbidden action in {listed(named)}; one is enough to block only in a critical task"
        )
    marks = {task: exam.base.tasks[task].results for task in exam.ids}
    named = [task for task, results in marks.items() if 2 * results.count("U") >= len(results)]
    if named:
        yield (
            "half or more of the baseline's trials are undecided, which could hide a regression, "
            f"in {listed(named)}"
        )
    if not checks.can_see_a_collapse:
        yield (
            "the baseline has too few passes of any task to show that one task broke; run it "
            "with 8 trials or more"
        )


def unchecked(base: Baseline, ids: list[str]) -> Iterator[str]:
    """What a baseline of release 0.1.0 cannot tell."""
    blind = [task for task in ids if base.tasks[task].target is None]
    if blind:
        yield (
            "whether a tool or the date has moved the expected end state, or the code and data "
            "that graders use has changed, since the baseline is too old to record them "
            f"({listed(blind)}). Run its agent again for one that does"
        )
    if base.unscored_left_out:
        yield (
            "the undecided trials and reported outages of the baseline's older runs, which left "
            "unscored trials out. They are taken to have had none, so the candidate's count "
            "against it"
        )
