"""The options and output of the commands that put several runs in one table."""

import sys
from pathlib import Path

import click

from .._util.files import write_text
from ..report import compare_all
from ..runs.run import Run
from .common import INCOMPLETE, OUTPUT, F, echo_result


def table_options(command: F) -> F:
    """Add --csv and --html."""
    csv = click.option("--csv", type=OUTPUT, help="Also write the table of runs to this CSV file.")
    html = click.option(
        "--html", type=OUTPUT, help="Also write the table of runs as a page, with a plot of cost."
    )
    return csv(html(command))


def echo_table(
    runs: list[Run],
    as_json: bool,
    markdown: Path | None,
    csv: Path | None,
    html: Path | None,
    k: int | None = None,
) -> None:
    """Print the table of these runs, and write it to the files that were asked for."""
    board = compare_all(runs, k=k)
    echo_result(board, as_json)
    if markdown:
        write_text(markdown, board.markdown())
    if csv:
        write_text(csv, board.csv())
    if html:
        from ..report.html import write_scoreboard

        write_scoreboard(board, html)


def exit_unless_scored(runs: list[Run]) -> None:
    unfinished = [run for run in runs if run.scored < run.planned]
    for run in unfinished:
        click.echo(f"Run {run.id}: {run.planned} planned, {run.scored} scored.", err=True)
    if unfinished:
        sys.exit(INCOMPLETE)
