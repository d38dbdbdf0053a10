"""Commands that read stored runs."""

from pathlib import Path

import click

from .._util.blocking import run_inline
from .._util.files import new_file
from .._util.words import counted
from ..errors import InputError
from ..graders import Judge
from ..message import to_json
from ..report import text as listing
from ..report import transcript
from ..report.failures import failures_text, reasons_why
from ..runs.failures import failure_groups
from ..runs.ledger import Ledger
from ..runs.run import load_run
from .common import (
    PATH,
    finish,
    json_option,
    junit_option,
    ledger_option,
    markdown_option,
    moved_suite_option,
)


@click.command()
@click.option(
    "--limit",
    type=click.IntRange(1, 1_000_000),
    default=10,
    show_default=True,
    help="List at most this many runs.",
)
@ledger_option
@json_option
def runs(limit: int, ledger: str, as_json: bool) -> None:
    """List the ledger's runs, the newest first."""
    found = listing.newest(Ledger(ledger), limit)
    if as_json:
        click.echo(to_json({"runs": found}))
    else:
        click.echo(listing.table(found))


@click.command()
@click.argument("run", required=False)
@ledger_option
@json_option
@markdown_option
@junit_option
@click.option(
    "--html", metavar="FILE", help="Also write an HTML page with the charts and every transcript."
)
@click.option(
    "--against", metavar="RUN", help="Compare with this run, commit or branch in the --html page."
)
@click.option("--force", is_flag=True, help="Use --against even if the runs are not comparable.")
def report(
    run: str | None,
    ledger: str,
    as_json: bool,
    html: str | None,
    against: str | None,
    force: bool,
    **files: Path | None,
) -> None:
    """Print the figures of a run (by default the latest)."""
    if (against and html is None) or (force and not against):
        raise click.UsageError("--against needs --html, and --force needs --against")
    found = load_run(run, ledger)
    if html is not None:
        from ..gate.history import find_baseline
        from ..report.html import write_html

        baseline = None
        if against:
            baseline = find_baseline(found, against)
        write_html(found, html, against=baseline, force=force)
        click.echo(f"Wrote {html}", err=True)
    finish(found, as_json, **files)


@click.command()
@click.argument("run", required=False)
@click.option("--task", metavar="ID", help="Show a trial of this task.")
@click.option(
    "--trial", type=int, metavar="N", help="Show this trial of the task, counting from 1."
)
@click.option("--full", is_flag=True, help="Do not cut long tool results.")
@ledger_option
def show(run: str | None, task: str | None, trial: int | None, full: bool, ledger: str) -> None:
    """Print a trial's transcript, state diff and scores.

    By default it shows the latest run's first failed trial, or else its first unscored one.
    """
    click.echo(transcript(load_run(run, ledger).trial(task, trial), full))


@click.command()
@click.argument("run", required=False)
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="Print, and ask the judge about, at most this many causes. JSON holds them all.",
)
@click.option("--judge", metavar="MODEL", help="Have this model add a sentence on why.")
@ledger_option
@json_option
def failures(run: str | None, limit: int, judge: str | None, ledger: str, as_json: bool) -> None:
    """Group the failed trials of a run (by default the latest) by what went wrong."""
    found = load_run(run, ledger)
    groups = failure_groups(found)
    why = {}
    if judge:
        why = run_inline(reasons_why(found, groups[:limit], Judge(judge)))
    if as_json:
        listed = [group.to_json() | {"why": why.get(group.cause)} for group in groups]
        counts = {"failed": found.failed, "unscored": found.unscored}
        selected = {"failed_in": found.spec.failed_in}
        click.echo(to_json({"run": found.id, **counts, **selected, "groups": listed}))
    else:
        click.echo(failures_text(found, groups, limit, why))


@click.command()
@click.argument("run", required=False)
@click.option(
    "--out", type=PATH, required=True, metavar="FILE", help="Write to this new .jsonl file."
)
@click.option(
    "--parsed-arguments",
    is_flag=True,
    help="Write tool arguments as objects, which Hugging Face's chat templates need.",
)
@moved_suite_option
@ledger_option
def dataset(
    run: str | None, out: Path, parsed_arguments: bool, suite: str | None, ledger: str
) -> None:
    """Write a run's passing trials as chat-format JSON Lines, for fine-tuning."""
    from ..rl import demonstrations

    stored = load_run(run, ledger)
    examples = demonstrations(stored, suite, parsed_arguments)
    if not stored.passed:
        raise InputError(f"no trial of run {stored.id} passed, so there is nothing to export")
    count = 0
    with new_file(out) as file:
        for example in examples:
            file.write(to_json(example) + "\n")
            count += 1
    written = counted(count, "different conversation")
    passed = counted(stored.passed, "passing trial")
    click.echo(f"Wrote {written}, from {passed}, to {out}.")
