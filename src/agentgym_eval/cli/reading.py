"""Commands that read stored runs."""

import click

from ..ledger import Ledger
from ..report import Run, transcript
from .common import finish, json_option, ledger_option


@click.command()
@click.argument("run", required=False)
@ledger_option
@json_option
def report(run: str | None, ledger: str, as_json: bool) -> None:
    """Print the figures of a run (by default the latest)."""
    finish(Run(Ledger(ledger), run), as_json)


@click.command()
@click.argument("run", required=False)
@click.option("--task", metavar="ID")
@click.option("--trial", type=int, metavar="N", help="Which of the task's trials, from 1.")
@click.option("--full", is_flag=True, help="Do not cut long tool results.")
@ledger_option
def show(run: str | None, task: str | None, trial: int | None, full: bool, ledger: str) -> None:
    """Print a trial's transcript, state diff and scores.

    By default, the first trial of the latest run that did not pass.
    """
    click.echo(transcript(Run(Ledger(ledger), run).trial(task, trial), full))
