"""Commands that grade what has already happened."""

import sys
from pathlib import Path
from typing import Any

import click

from .. import runner
from ..core.message import to_json
from ..core.trial import Trial
from ..graders import JudgeLike
from ..report.words import counted, one_line
from ..suites import load_suite
from .common import (
    INCOMPLETE,
    PATH,
    finish,
    json_option,
    judge_option,
    ledger_option,
    moved_suite_option,
    others_to_stderr,
)


@click.command()
@click.argument("file", type=PATH)
@click.option("--suite", required=True, help="The suite that holds the world, and the tasks unless FILE has its own.")
@judge_option
@ledger_option
@json_option
def grade(file: Path, suite: str, judge: JudgeLike, ledger: str, as_json: bool) -> None:
    """Replay recorded conversations on fresh worlds, grade them, and store them as a run.

    FILE is JSON Lines of {"task": ID, "messages": [Chat Completions messages]}, a tau2-bench result file or
    folder, or a tau-bench result file.
    """
    out, compared = sys.stdout, 0
    differences: list[str] = []

    def each(trial: Trial, recorded: bool | None, difference: str) -> None:
        nonlocal compared
        compared += recorded is not None
        if difference:
            change = f"recorded as {'passed' if recorded else 'failed'}, here {trial.outcome}"
            differences.append(one_line(f"task {trial.task}, trial {trial.number}: {change}: {difference}", 1000))
        if as_json:
            calls = [{"name": a.call.name, "ok": a.result.ok, "result": a.result.value} for a in trial.actions]
            verdict = {"task": trial.task, "trial": trial.number, "passed": trial.passed, "reason": trial.reason}
            click.echo(to_json(verdict | {"recorded": recorded, "difference": difference, "calls": calls}), out)
        elif recorded is None:
            click.echo(f"{trial.outcome:<8} {one_line(f'{trial.task}: {trial.reason}'.removesuffix(': '), 240)}", out)

    with others_to_stderr():
        run = runner.grade_conversations(file, load_suite(suite), judge, ledger, each)
    tally = f"Run {run.id}: {run.passed} passed, {run.failed} failed, {run.unscored} unscored"
    click.echo(tally if as_json else str(run), err=as_json)
    if compared:
        differ = "differs" if len(differences) == 1 else "differ"
        heading = f"\n{len(differences)} of {counted(compared, 'verdict')} {differ} from the recorded ones"
        click.echo("\n  ".join([heading, *differences]), err=as_json)
    if run.unscored:
        sys.exit(INCOMPLETE)


@click.command()
@click.argument("run", required=False)
@moved_suite_option
@judge_option
@ledger_option
@json_option
def regrade(run: str | None, as_json: bool, **options: Any) -> None:
    """Grade a stored run with the suite's present graders, as a new run. No agent is called."""
    with others_to_stderr():
        result = runner.regrade(run, **options)
    finish(result, as_json)
