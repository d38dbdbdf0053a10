"""Have a model check the simulated user of a stored run."""

import random
import sys

import click

from ..core.blocking import run_inline
from ..core.errors import InputError, Unscored, describe
from ..models import Model
from ..report import load_run
from ..report.words import counted, one_line
from ..suites import load_suite
from ..users.review import review_user
from .common import INCOMPLETE, ledger_option


@click.command()
@click.argument("run", required=False)
@click.option("--judge", required=True, metavar="MODEL")
@click.option("--sample", type=click.IntRange(1), default=20, show_default=True, help="How many trials to read.")
@click.option("--seed", type=int, default=0, show_default=True)
@ledger_option
def review(run: str | None, judge: str, sample: int, seed: int, ledger: str) -> None:
    """Have a model look for places where the user contradicted its scenario. No verdict changes."""
    stored, model = load_run(run, ledger), Model.of(judge)
    model.endpoint("judge")
    suite = load_suite(stored.plan["suite"]["source"])
    results = [attempt for attempt in stored.results if attempt.figures["user"] and attempt.outcome != "unscored"]
    if not results:
        raise InputError(f"run {stored.id} has no scored trial with a user")
    chosen = random.Random(seed).sample(results, min(sample, len(results)))
    for task in (suite.task(attempt.task) for attempt in chosen):
        if task.version != stored.plan["task_versions"][task.id]:
            raise InputError(f"task {task.id} has changed since run {stored.id}, so its scenario may have too")
    flagged = unread = 0
    for attempt in chosen:
        try:
            notes = run_inline(review_user(model, suite.task(attempt.task).scenario, stored.ledger.trial(attempt)))
            flagged += bool(notes)
        except Unscored as error:
            notes, unread = [f"not reviewed: {describe(error)}"], unread + 1
        for note in notes:
            click.echo(one_line(f"{attempt.task} trial {attempt.number} ({attempt.outcome}): {note}"))
    click.echo(f"{model} found problems in {flagged} of {counted(len(chosen) - unread, 'trial')} reviewed.")
    if unread:
        sys.exit(INCOMPLETE)
