"""Commands that compare runs, and that help to maintain a suite."""

import sys
from pathlib import Path
from typing import Any

import click

from .._util.files import write_text
from .._util.words import counted, printable
from ..runs.ledger import Ledger
from ..runs.run import Run
from .common import (
    INCOMPLETE,
    OUTPUT,
    address,
    echo_result,
    given,
    json_option,
    ledger_option,
    markdown_option,
    optional_ledger_option,
    others_to_stderr,
    refuse_ledger,
)
from .run import agent_options, execution_options, plan_options, unwinding_on_sigterm
from .scoreboard import echo_table, exit_unless_scored, table_options

_suite_option = click.option(
    "--suite", metavar="NAME", help="Use this suite's runs, if the ledger holds several suites."
)
_k_option = click.option(
    "-k", "--k", type=int, help="Set the k of pass^k.  [default: 4, or the trials if fewer]"
)
_force_option = click.option(
    "--force", is_flag=True, help="Compare the runs even if their user, tasks or graders differ."
)


@click.command()
@click.argument("suite")
@agent_options
@click.option(
    "--baseline",
    required=True,
    metavar="RUN",
    help="Compare with this run, commit, branch or exported baseline file.",
)
@plan_options
@_k_option
@click.option(
    "--fixed",
    is_flag=True,
    help="Play exactly --trials rounds instead of stopping early. This also gives a "
    "bound on the drop.",
)
@click.option(
    "--margin", type=float, help="Block only if pass^k has surely fallen by more than this."
)
@click.option(
    "--tolerance",
    type=float,
    help="Do not pass if a drop this large could have been missed.  [default: 0.15]",
)
@click.option("--min-pass-hat", type=float, help="Block if pass^k is below this.")
@click.option(
    "--max-cost-per-success",
    type=float,
    metavar="DOLLARS",
    help="Block if a passing trial costs more than this.",
)
@click.option(
    "--strict", is_flag=True, help="Also exit with 3 if there were too few trials to decide."
)
@click.option(
    "--interleave",
    metavar="AGENT",
    help="Play this agent, the baseline's, again beside the candidate.",
)
@_force_option
@click.option("--cache", is_flag=True, hidden=True)  # so that the gate can say why it takes none
@click.option(
    "--html",
    type=OUTPUT,
    help="Also write the verdict as an HTML page, with every transcript.",
)
@execution_options
@optional_ledger_option
def gate(
    suite: str,
    agent: str,
    ledger: str | None,
    as_json: bool,
    markdown: Path | None,
    junit: Path | None,
    html: Path | None,
    **options: Any,
) -> None:
    """Decide whether an agent is worse than a baseline, with as few trials as it takes.

    The gate aims for the statistical power of a fixed test with --trials trials of each task.
    By default that is the baseline's number of trials, up to 8.

    The exit status is 1 if the agent is blocked. It is 3 if outages, unscored tasks or
    mismatched versions left the result inconclusive, and otherwise 0.
    """
    from ..gate import gate

    outputs = [file for file in [markdown, junit, html] if file]
    refuse_ledger(ledger, *outputs)
    with others_to_stderr(), unwinding_on_sigterm():
        verdict = gate(suite, agent, ledger=ledger, outputs=outputs, **given(**options))
    echo_result(verdict, as_json)
    if verdict.run and verdict.run.ledger.path and verdict.blamed and not as_json:
        where = f"{address(verdict.run)} --task {next(iter(verdict.blamed))}"
        click.echo(printable(f"\nRead a trial that did not pass with: agentgym show {where}"))
    if markdown:
        write_text(markdown, verdict.markdown())
    if junit:
        write_text(junit, verdict.junit())
    if html:
        verdict.write_html(html)
    sys.exit(verdict.exit_status)


@click.command()
@click.argument("before")
@click.argument("after", required=False)
@click.argument("more", nargs=-1)
@_suite_option
@_k_option
@_force_option
@click.option("--table", is_flag=True, help="Print the table of runs, even for only one or two.")
@markdown_option
@table_options
@ledger_option
@json_option
def compare(
    before: str,
    after: str | None,
    more: tuple[str, ...],
    suite: str | None,
    table: bool,
    markdown: Path | None,
    csv: Path | None,
    html: Path | None,
    ledger: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare two runs task by task, or more in one table of pass^k and cost.

    BEFORE and AFTER are each a run, commit or branch. By default AFTER is the latest run.
    A table holds only the runs that you name.
    """
    from ..gate import compare
    from ..gate.history import find_baseline

    if more or table or csv or html:
        if options["force"]:
            raise click.UsageError("a table takes no --force; it sets apart runs that differ")
        runs = [_find(ledger, name, suite) for name in [before, after, *more] if name is not None]
        echo_table(runs, as_json, markdown, csv, html, options["k"])
        exit_unless_scored(runs)
        return

    new = _find(ledger, after, suite)
    old = find_baseline(new, before)
    found = compare(old, new, **options)
    echo_result(found, as_json)
    if markdown:
        write_text(markdown, found.markdown())
    for run in [old, new]:
        if not run.complete:
            click.echo(
                f"Run {run.id} is incomplete: {run.planned} planned, {run.scored} scored.", err=True
            )
    sys.exit(0 if old.complete and new.complete else INCOMPLETE)


@click.command()
@click.argument("run", required=False)
@_suite_option
@click.option(
    "--out",
    type=OUTPUT,
    help="Write the baseline to this file.  [default: standard output]",
)
@ledger_option
def baseline(run: str | None, suite: str | None, out: Path | None, ledger: str) -> None:
    """Export a baseline as a small file to commit.

    RUN is a run, commit or branch. By default it is the latest run.
    """
    from ..gate import Baseline

    found = Baseline.of(_find(ledger, run, suite))
    if out is None:
        click.echo(found.text(), nl=False)
        return
    found.save(out)
    tasks = counted(len(found.tasks), "task")
    trials = counted(sum(len(task.results) for task in found.tasks.values()), "trial")
    click.echo(f"Wrote {out}: {trials} of {tasks}, from {', '.join(found.pooled)}")


@click.command()
@click.argument("others", nargs=-1, required=True, metavar="FILE...")
@ledger_option
def merge(others: tuple[str, ...], ledger: str) -> None:
    """Copy the runs and trials of other ledgers into this one, skipping those it has."""
    sources = [Ledger(other) for other in others]
    target = Ledger(ledger, create=True)
    for source in sources:
        runs, trials = target.merge(source)
        click.echo(f"{source.path}: {counted(runs, 'new run')}, {counted(trials, 'new trial')}")


@click.command()
@click.argument("run", required=False)
@_suite_option
@ledger_option
@json_option
def health(run: str | None, suite: str | None, ledger: str, as_json: bool) -> None:
    """Show whether a suite still tells agents apart.

    It reports saturation, the tasks that are ready to graduate to the regression tier, the gap
    to the hold-out split, and where the variance comes from.
    """
    from ..gate import health

    echo_result(health(_find(ledger, run, suite)), as_json)


@click.command()
@click.argument("run", required=False)
@_suite_option
@click.option(
    "--drop", type=float, help="Plan for a gate that detects this drop in pass^k.  [default: 0.1]"
)
@click.option(
    "--precision",
    type=float,
    help="Plan for a confidence interval of plus or minus this much.  [default: 0.05]",
)
@click.option("-k", "--k", type=int, help="Set the k of pass^k.  [default: 4]")
@ledger_option
@json_option
def plan(run: str | None, suite: str | None, ledger: str, as_json: bool, **options: Any) -> None:
    """Estimate from a pilot run how many tasks and trials you need, and what they cost."""
    from ..gate import size_suite

    echo_result(size_suite(_find(ledger, run, suite), **given(**options)), as_json)


def _find(ledger: str, run: str | None, suite: str | None) -> Run:
    from ..gate.history import find_run

    return find_run(Ledger(ledger), run, suite)
