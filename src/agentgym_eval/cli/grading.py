"""Commands that grade conversations which have already been played."""

import sys
from pathlib import Path
from typing import Any

import click

from .._util.words import counted, one_line
from ..graders import JudgeLike
from ..message import Json, to_json
from ..runs import regrades
from ..runs.recorded import grade_conversations
from ..suites import load_suite
from ..trial import Trial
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
@click.option(
    "--suite",
    required=True,
    help="Take the world from this suite, and the tasks too unless FILE has its own.",
)
@judge_option
@ledger_option
@json_option
def grade(file: Path, suite: str, judge: JudgeLike, ledger: str, as_json: bool) -> None:
    """Replay recorded conversations on fresh worlds, grade them, and store them as a run.

    FILE is JSON Lines of {"task": ID, "messages": [Chat Completions messages]}, a tau2-bench
    result file or folder, or a tau-bench result file.
    """
    out = sys.stdout  # taken before it is redirected
    compared = 0
    differences: list[str] = []

    def each(trial: Trial, recorded: bool | None, difference: str) -> None:
        nonlocal compared
        compared += recorded is not None
        if difference:
            change = f"recorded as {'passed' if recorded else 'failed'}, here {trial.outcome}"
            differences.append(
                one_line(f"task {trial.task}, trial {trial.number}: {change}: {difference}", 1000)
            )
        if as_json:
            click.echo(to_json(_graded_json(trial, recorded, difference)), out)
        elif recorded is None:
            summary = f"{trial.task}: {trial.reason}".removesuffix(": ")
            click.echo(f"{trial.outcome:<8} {one_line(summary, 240)}", out)

    with others_to_stderr():
        run = grade_conversations(file, load_suite(suite), judge, ledger, each)
    if as_json:
        tally = f"{run.passed} passed, {run.failed} failed, {run.unscored} unscored"
        click.echo(f"Run {run.id}: {tally}", err=True)
    else:
        click.echo(str(run))
    if compared:
        differ = "differs" if len(differences) == 1 else "differ"
        verdicts = counted(compared, "verdict")
        heading = f"\n{len(differences)} of {verdicts} {differ} from the recorded ones"
        click.echo("\n  ".join([heading, *differences]), err=as_json)
    if run.unscored:
        sys.exit(INCOMPLETE)


def _graded_json(trial: Trial, recorded: bool | None, difference: str) -> Json:
    return {
        "task": trial.task,
        "trial": trial.number,
        "passed": trial.passed,
        "reason": trial.reason,
        "recorded": recorded,
        "difference": difference,
        "calls": [
            {"name": action.call.name, "ok": action.result.ok, "result": action.result.value}
            for action in trial.actions
        ],
    }


@click.command()
@click.argument("run", required=False)
@moved_suite_option
@judge_option
@ledger_option
@json_option
def regrade(run: str | None, as_json: bool, **options: Any) -> None:
    """Grade a stored run with the suite's present graders, as a new run. No agent is called."""
    with others_to_stderr():
        result = regrades.regrade(run, **options)
    finish(result, as_json)
