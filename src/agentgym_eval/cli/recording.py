"""Commands that reach the real services behind recorded tools."""

import sys
from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from .. import runner
from ..audit import check_recordings
from ..core.errors import InputError, clip
from ..core.message import to_json
from ..domain import recording
from ..report import counted, printable
from ..suites import Suite, load_suite
from .common import CHECK_FAILED, INCOMPLETE, given, others_to_stderr, selection_options


@click.command()
@click.argument("suite")
@click.option("--agent", default="reference", show_default=True, help="Whose calls to record.")
@click.option("--user", help="As for run.")
@selection_options
@click.option("--writes", is_flag=True, help="Also really call the recorded tools that change something.")
def record(suite: str, agent: str, writes: bool, **options: Any) -> None:
    """Play a suite, and keep the real services' replies to the calls that have no recording."""
    with others_to_stderr(), recording(writes):
        loaded = load_suite(suite)
        files = {file: len(file.replies()) for task in loaded.tasks for file in task.domain.recordings.values()}
        if not files:
            raise InputError(f"suite {loaded.name} has no tool that is marked recorded=True")
        run = runner.evaluate(loaded, agent, judge=False, ledger=None, quiet=True, **given(**options))
    for file, before in files.items():
        click.echo(printable(f"{file.path}: {len(file.replies()) - before} new, {len(file.replies())} in all"))
    for reason in dict.fromkeys(attempt.reason for attempt in run.results if attempt.outcome == "unscored"):
        click.echo(printable(f"Not finished: {reason}"), err=True)
    if run.scored < run.planned:
        sys.exit(INCOMPLETE)


def audit_live(suite: Suite, as_json: bool) -> None:
    with others_to_stderr():
        checks = check_recordings(suite)
    tally = Counter(check.status for check in checks)
    lines = [f"{c.tool} {clip(c.arguments, 100)}  {c.status}: {c.detail}" for c in checks if c.status != "same"]
    statuses = ", ".join(f"{count} {status}" for status, count in sorted(tally.items()))
    lines.append(f"{counted(len(checks), 'recorded call')}: {statuses}")
    click.echo(to_json({"live": [asdict(check) for check in checks]}) if as_json else printable("\n".join(lines)))
    if tally["changed"] or tally["unreachable"] or not tally["same"]:
        sys.exit(CHECK_FAILED if tally["changed"] else INCOMPLETE)
