"""Commands that run trials."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import runner
from ..ledger import Ledger
from ..report import Run
from .common import (
    F,
    budget_options,
    finish,
    given,
    json_option,
    judge_option,
    junit_option,
    ledger_option,
    markdown_option,
    others_to_stderr,
    selection_options,
)


def plan_options(command: F) -> F:
    options: list[Callable[[F], F]] = [
        click.option("--agent-version", metavar="TEXT", help="Marks a change in the agent that its files do not show."),
        click.option("--user", help="A MODEL, llm (the suite's pinned model), scripted or none."),
        click.option("--persona", metavar="NAME,NAME|FILE", help="[default: the task's own, or the seed picks one]"),
        judge_option,
        click.option("--trials", type=int, help="For each task.  [default: the task's own, or 1]"),
        selection_options,
        click.option("--tier", metavar="NAME,NAME", help="Only smoke, regression or capability tasks."),
        click.option("--tag", metavar="NAME,NAME", help="Only tasks with any of these tags."),
        click.option("--seed", type=click.IntRange(0, 2**63 - 1), help="[default: 0]"),
        budget_options,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def execution_options(command: F) -> F:
    for option in [
        json_option,
        junit_option,
        markdown_option,
        ledger_option,
        click.option("--max-cost", type=float, metavar="DOLLARS", help="Stop, resumably, once the run has cost this."),
        click.option("--timeout", type=float, help="Seconds until a hung trial is left unscored.  [default: 3600]"),
        click.option("--cluster", metavar="ADDRESS", help="Play the trials on this Dask scheduler's workers."),
        click.option("--workers", type=int, help="Local processes that play the trials.  [default: 1]"),
        click.option("--concurrency", type=int, help="Trials at once, in each worker.  [default: 16]"),
    ]:
        command = option(command)
    return command


@click.command()
@click.argument("suite")
@click.option("--agent", required=True, help="A MODEL, file.py:name, module:name, reference or flaky:RATE.")
@plan_options
@execution_options
def run(suite: str, agent: str, as_json: bool, markdown: Path | None, junit: Path | None, **options: Any) -> None:
    """Run an agent on a suite.

    SUITE is a bundled name, a task file, a folder of them, or a tau2-bench domain folder.
    A MODEL is openai/ID, anthropic/ID, ID@URL, or '{id: MODEL, setting: value}'.
    """
    with others_to_stderr():
        result = runner.evaluate(suite, agent, **given(**options))
    finish(result, as_json, markdown, junit)


@click.command()
@click.argument("run", required=False)
@execution_options
def resume(
    run: str | None, ledger: str, as_json: bool, markdown: Path | None, junit: Path | None, **options: Any
) -> None:
    """Run the missing and unscored trials of a run (by default the latest)."""
    with others_to_stderr():
        result = runner.resume(Run(Ledger(ledger), run), **given(**options))
    finish(result, as_json, markdown, junit)


@click.command()
@click.argument("run", required=False)
@click.option("--suite", help="Where the suite is now, if it has moved.")
@judge_option
@ledger_option
@json_option
def regrade(run: str | None, as_json: bool, **options: Any) -> None:
    """Grade a stored run with the suite's present graders, as a new run. No agent is called."""
    with others_to_stderr():
        result = runner.regrade(run, **options)
    finish(result, as_json)
