"""What a gate decided, for people, programs and CI."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Literal

from .._util.words import counted, dollars, listed
from ..message import Json
from ..report.changes import Difference
from ..report.ci import JUnitCase, junit
from ..report.comparison import Move, changed_line, moved_table
from ..report.layout import Block, as_markdown, as_text
from ..runs.failures import count_causes
from ..runs.run import Run

_COUNTS = ["planned", "scored", "unscored", "passed", "failed", "undecided", "outages", "replays"]


@dataclass(frozen=True)
class Verdict:
    """What a gate decided and why: pass, block or inconclusive.

    It is truthy if the build may go on. Print it, or call `markdown`, `junit` or `to_json`.
    """

    verdict: Literal["pass", "block", "inconclusive"]
    reasons: list[str]
    suite: str
    baseline: str
    changed: list[Difference]
    incomplete: bool = False
    """Whether it is inconclusive for a reason other than a lack of power.

    Such reasons are outages, a spending cap, unscored tasks and mismatched versions.
    """
    strict: bool = False
    run: Run | None = None
    """The run of this gate, or of the gate whose verdict stands. None if nothing was compared."""
    trials: int = 0
    """How many trials this call played."""
    pooled: int = 0
    """How many runs the baseline holds."""
    differing: list[str] = field(default_factory=list)
    """Earlier runs that the baseline leaves out where their results plainly differ."""
    baseline_undecided: int = 0
    """How many of the baseline's trials of these tasks are undecided."""
    rounds: int = 0
    k: int | None = None
    p: float | None = None
    drop: float | None = None
    ruled_out: float | None = None
    """Drops in pass^k above this are ruled out. Only a full-size test sets this and `drop`."""
    detectable_drop: float | None = None
    """The fall in pass^k that is caught four times in five. None if none is."""
    blamed: dict[str, str] = field(default_factory=dict)
    """The tasks behind a block, each with the reason for a trial that did not pass."""
    moved: list[Move] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What the baseline is too old to tell."""

    @property
    def exit_status(self) -> int:
        if self.verdict == "inconclusive":
            return 3 if self.incomplete or self.strict else 0
        return int(self.verdict == "block")

    def __bool__(self) -> bool:
        """Whether the build may go on, so that `assert gate(...)` means what it says."""
        return self.exit_status == 0

    def to_json(self) -> Json:
        run = self.run
        return vars(self) | {
            "run": run and run.id,
            **{name: getattr(run, name, 0) for name in _COUNTS},
            "reported_outages": sum(run.reported_outages.values()) if run else 0,
            **{name: getattr(run, name, None) for name in ["cost", "cost_per_success"]},
            **{
                name: [asdict(item) for item in getattr(self, name)]
                for name in ["changed", "moved"]
            },
        }

    def markdown(self) -> str:
        return as_markdown(self._page())

    def write_html(self, path: str | PathLike[str]) -> None:
        """Write the verdict as an HTML page, above the report of the gate's run."""
        from ..report.html.page import write_gate_html

        write_gate_html(self.run, path, self.verdict, self._page())

    def junit(self) -> str:
        """Return JUnit XML with one test case for the verdict and one for each task.

        A task fails only if one of its trials failed and a block names it.
        """
        problem: Literal["failure", "error", "skipped"] | None = None
        if self.verdict == "block":
            problem = "failure"
        elif self.verdict != "pass":
            problem = "error" if self.exit_status else "skipped"
        cases = [JUnitCase("gate", problem, "; ".join(self.reasons), str(self))]
        if self.run:
            cases += [self._case(self.run, task) for task in self.run.counts]
        return junit(self.suite, cases)

    def _case(self, run: Run, task: str) -> JUnitCase:
        passed, scored = run.counts[task]
        finished = run.tallies[task][1]
        message = f"{passed} of {counted(finished, 'trial')} passed"
        if finished > scored:
            message += f", {finished - scored} undecided"
        if task in self.blamed:
            return JUnitCase(
                task, "failure" if passed < scored else "error", message, self.blamed[task]
            )
        if not finished:
            return JUnitCase(task, "skipped", "no trial was scored")
        return JUnitCase(task, "skipped" if finished > scored else None, message)

    def __str__(self) -> str:
        return as_text(self._page())

    def __repr__(self) -> str:
        return f"<Verdict {self.verdict}: {'; '.join(self.reasons)}>"

    def _page(self) -> Iterator[Block]:
        yield f"{self.verdict.upper()}: {self.suite} against {self.baseline}"
        yield [f"{reason[0].upper()}{reason[1:]}." for reason in self.reasons]
        yield [f"{task}: {reason}" for task, reason in list(self.blamed.items())[:5]]
        if self.run and self.verdict == "block":
            causes = count_causes(self.run.results).most_common(3)
            yield [f"Cause of {counted(count, 'failure')}: {cause}." for cause, count in causes]
        yield [changed_line(self.changed), *self._figures()]
        # Only falls are shown, since most flaky tasks seem to rise after so few rounds.
        fell = [move for move in self.moved if move.change < 0]
        if fell:
            yield moved_table(fell)
        yield [f"Warning: {warning}." for warning in self.warnings]
        yield [f"Not checked: {what}." for what in self.unchecked]

    def _figures(self) -> Iterator[str]:
        run = self.run
        if run is None:
            yield "No trial was played, so no drop could have been detected."
            return
        yield (
            f"Run {run.id}: {run.planned} planned, {run.scored} scored ({run.passed} passed), "
            f"{run.unscored} unscored; {self.trials} played now. Runs in the baseline: "
            f"{self.pooled}."
        )
        if self.differing:
            yield (
                "Left out of the baseline where the results plainly differ: "
                f"{listed(self.differing, 'earlier run')}."
            )
        if run.undecided or self.baseline_undecided:
            yield (
                f"Undecided, and counted as not passed: {counted(run.undecided, 'trial')} of the "
                f"candidate and {self.baseline_undecided} of the baseline."
            )
        if run.replays or run.outages:
            yield (
                f"Played again after an outage: {counted(run.replays, 'time')}. Outages that "
                f"remain: {run.outages}."
            )
        if self.left_out:
            yield f"Left out of both sides: {listed(self.left_out)}."
        if self.p is not None:
            yield f"Paired test after round {self.rounds}: p = {self.p:.2g}."
        if self.drop is not None:
            yield (
                f"Change in pass^{self.k}: {0 - self.drop:+.3f}. Drops above {self.ruled_out:.3f} "
                "are ruled out."
            )
        size = "none, with so few passes"
        if self.detectable_drop is not None:
            size = f"{self.detectable_drop:.2f}"
        yield f"Smallest drop in pass^{self.k} that it could detect (four times in five): {size}."
        if run.tokens["input"]:
            yield (
                f"Cost: {dollars(run.cost)}. Agent's cost per success: "
                f"{dollars(run.cost_per_success)}."
            )
