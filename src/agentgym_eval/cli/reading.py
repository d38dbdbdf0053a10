"""Commands that read stored runs."""

from pathlib import Path

import click

from ..core.message import to_json
from ..ledger import Ledger
from ..report import listing, load_run, transcript
from .common import finish, json_option, junit_option, ledger_option, markdown_option


@click.command()
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=10, show_default=True, help="How many runs.")
@ledger_option
@json_option
def runs(limit: int, ledger: str, as_json: bool) -> None:
    """List the ledger's runs, the newest first."""
    found = listing.newest(Ledger(ledger), limit)
    click.echo(to_json({"runs": found}) if as_json else listing.table(found))


@click.command()
@click.argument("run", required=False)
@ledger_option
@json_option
@markdown_option
@junit_option
@click.option("--html", metavar="FILE", help="Also write one page with the charts and every transcript.")
@click.option("--against", metavar="RUN", help="With --html: a run, commit or branch to set beside it.")
@click.option("--force", is_flag=True, help="With --against: even if the runs are not comparable.")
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

        write_html(found, html, against=find_baseline(found, against) if against else None, force=force)
        click.echo(f"Wrote {html}", err=True)
    finish(found, as_json, **files)


@click.command()
@click.argument("run", required=False)
@click.option("--task", metavar="ID")
@click.option("--trial", type=int, metavar="N", help="Which of the task's trials, from 1.")
@click.option("--full", is_flag=True, help="Do not cut long tool results.")
@ledger_option
def show(run: str | None, task: str | None, trial: int | None, full: bool, ledger: str) -> None:
    """Print a trial's transcript, state diff and scores.

    By default, the latest run's first failed trial, or else its first unscored one.
    """
    click.echo(transcript(load_run(run, ledger).trial(task, trial), full))
