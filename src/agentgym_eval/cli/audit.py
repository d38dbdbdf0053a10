"""The command that tests a suite's tasks."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from .. import audit as auditing
from .._util.words import counted, one_line, printable
from ..audit import check_recordings
from ..errors import clip
from ..message import to_json
from ..runs.ledger import DEFAULT_LEDGER, Ledger
from ..suites import Suite, load_suite
from .common import (
    CHECK_FAILED,
    INCOMPLETE,
    json_option,
    others_to_stderr,
    selection_options,
)

_LISTED = 10
_FIXED_BY_USUAL_CURE = {
    "does-nothing",
    "refuses",
    "hands-over",
    "dumps-data",
    "write-dropped",
    "argument-changed",
    "write-added",
}


@click.command()
@click.argument("suite")
@selection_options
@click.option(
    "--ledger",
    metavar="FILE",
    help=f"List the tasks that no agent in this ledger has passed.  [default: {DEFAULT_LEDGER}]",
)
@click.option(
    "--live",
    is_flag=True,
    help="Instead of auditing tasks, compare the recordings with the real read-only services.",
)
@click.option("--strict", is_flag=True, help="A task that a bad habit passes counts as weak too.")
@json_option
def audit(
    suite: str,
    tasks: list[str] | None,
    split: str | None,
    ledger: str | None,
    live: bool,
    strict: bool,
    as_json: bool,
) -> None:
    """Find tasks that the reference fails, or that a shortcut or a wrong solution passes."""
    with others_to_stderr():
        chosen = load_suite(suite).select(tasks, split)
    if live:
        _audit_live(chosen, as_json)
        return
    with others_to_stderr():
        stored = None
        if ledger or Path(DEFAULT_LEDGER).exists():
            stored = Ledger(ledger or DEFAULT_LEDGER)
        findings = auditing.audit_suite(chosen)
        coverage = auditing.suite_coverage(chosen)
    unpassed: dict[str, int] = {}
    if stored:
        unpassed = auditing.never_passed(chosen, stored)
    weak = list(dict.fromkeys(found.task for found in findings if strict or not found.is_habit))
    if as_json:
        result = {
            "tasks": len(chosen.tasks),
            "weak": weak,
            "findings": [asdict(finding) for finding in findings],
            "never_passed": unpassed,
            "untouched": coverage.untouched if coverage else None,
        }
        click.echo(to_json(result))
    else:
        *lines, summary = _audited(findings, unpassed, len(weak), len(chosen.tasks))
        click.echo(printable("\n".join([*lines, *_covered(coverage), summary])))
    if weak:
        sys.exit(CHECK_FAILED)


def _covered(coverage: auditing.Coverage | None) -> Iterator[str]:
    if coverage is None:
        return
    for kind, names in coverage.untouched.items():
        if names:
            total = counted(len(getattr(coverage, kind)), kind.removesuffix("s"))
            yield f"Note: no task touches {len(names)} of {total}:"
            yield from (f"  {one_line(name, 150)}" for name in names[:_LISTED])
        if len(names) > _LISTED:
            yield f"  and {len(names) - _LISTED} more, which --json lists"


def _audited(
    findings: list[auditing.Finding], unpassed: dict[str, int], weak: int, tasks: int
) -> Iterator[str]:
    for finding in findings:
        yield f"{finding.task}  {finding.kind}: {finding.reason}"
    for task, trials in unpassed.items():
        yield f"{task}  note: no agent has passed it, in {counted(trials, 'trial')}"
    kinds = Counter(kind for _, kind in {(finding.task, finding.kind) for finding in findings})
    if kinds.keys() & _FIXED_BY_USUAL_CURE:
        yield (
            "The usual cure: matches_reference, "
            "and a must_call of the lookup that the answer rests on."
        )
    verb = "is" if 1 in (weak, tasks) else "are"
    summary = f"{weak} of {counted(tasks, 'task')} {verb} weak"
    if kinds:
        summary += ": " if weak else ", but bad habits pass: "
        summary += ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
    yield summary


def _audit_live(suite: Suite, as_json: bool) -> None:
    with others_to_stderr():
        checks = check_recordings(suite)
    tally = Counter(check.status for check in checks)
    lines = [
        f"{c.tool} {clip(c.arguments, 100)}  {c.status}: {c.detail}"
        for c in checks
        if c.status != "same"
    ]
    statuses = ", ".join(f"{count} {status}" for status, count in sorted(tally.items()))
    lines.append(f"{counted(len(checks), 'recorded call')}: {statuses}")
    if as_json:
        click.echo(to_json({"live": [asdict(check) for check in checks]}))
    else:
        click.echo(printable("\n".join(lines)))
    if tally["changed"]:
        sys.exit(CHECK_FAILED)
    if tally["unreachable"] or not tally["same"]:
        sys.exit(INCOMPLETE)
