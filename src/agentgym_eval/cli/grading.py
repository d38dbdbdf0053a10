"""Commands that grade what has already happened."""

import sys
from collections import Counter
from pathlib import Path

import click

from ..core.errors import clip
from ..core.message import to_json
from ..graders import JudgeLike
from ..report import printable
from ..runner import grade_conversations
from ..suites import load_suite
from .common import INCOMPLETE, json_option, judge_option, others_to_stderr


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--suite", required=True, help="The suite that holds the tasks and their world.")
@judge_option
@json_option
def grade(file: Path, suite: str, judge: JudgeLike, as_json: bool) -> None:
    """Replay recorded conversations on fresh worlds and grade them.

    FILE is JSON Lines of {"task": ID, "messages": [Chat Completions messages]}.
    """
    tally, out = Counter(passed=0, failed=0, unscored=0), sys.stdout
    with others_to_stderr():
        for trial in grade_conversations(file, load_suite(suite), judge):
            tally[trial.outcome] += 1
            if as_json:
                calls = [{"name": a.call.name, "ok": a.result.ok, "result": a.result.value} for a in trial.actions]
                line = to_json({"task": trial.task, "passed": trial.passed, "reason": trial.reason, "calls": calls})
            else:
                line = printable(f"{trial.outcome:<8} {trial.task}  {clip(' '.join(trial.reason.split()), 200)}")
            click.echo(line.rstrip(), out)
    click.echo(", ".join(f"{count} {outcome}" for outcome, count in tally.items()), err=as_json)
    if tally["unscored"]:
        sys.exit(INCOMPLETE)
