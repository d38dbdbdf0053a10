"""Commands that compare a judge with people's labels."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import click
import orjson

from .. import calibration
from .._util.blocking import run_inline
from .._util.words import counted, one_line, printable
from ..errors import InputError, Unscored, describe
from ..graders import Judge
from ..message import Json, to_json
from ..models import Model
from ..report.text import with_speaker
from ..runs.run import Run, load_run
from ..suites import load_suite
from ..users.review import review_user
from .common import CHECK_FAILED, INCOMPLETE, PATH, json_option, ledger_option


@click.command()
@click.argument("run", required=False)
@click.option(
    "--sample",
    default=20,
    show_default=True,
    help="Label this many checks besides those that wait for review.",
)
@click.option("--import", "source", type=PATH, help="Read labels from CSV or JSON Lines instead.")
@click.option("--freeze", type=PATH, help="Write all labels so far to a new set for calibrate.")
@ledger_option
def label(
    run: str | None, sample: int, source: Path | None, freeze: Path | None, ledger: str
) -> None:
    """Label a run's judged checks, without seeing the judge's verdicts."""
    stored = load_run(run, ledger)
    if source:
        click.echo(f"Stored {counted(calibration.import_labels(stored, source), 'label')}.")
    if freeze:
        click.echo(
            f"Froze {counted(calibration.freeze(stored.ledger, freeze), 'label')} in {freeze}."
        )
    if not (source or freeze):
        _ask_for_labels(stored, sample)


def _ask_for_labels(stored: Run, sample: int) -> None:
    cases = calibration.to_label(stored, sample)
    done = 0
    for position, case in enumerate(cases, 1):
        lines = [f"\n--- {position} of {len(cases)} ---", *_shown(orjson.loads(case.case))]
        click.echo(printable("\n".join(lines)))
        try:
            answer = click.prompt(
                "[p]ass, [f]ail, [s]kip or [q]uit",
                type=click.Choice("pfsq", case_sensitive=False),
                show_choices=False,
            )
        except click.Abort:
            answer = "q"
        if answer == "q":
            break
        if answer != "s":
            stored.ledger.add_labels([case.labelled(answer == "p")])
            done += 1
    click.echo(f"Stored {counted(done, 'label')}. Freeze them with: agentgym label --freeze FILE")


def _shown(case: Json) -> Iterator[str]:
    for turn in case["conversation"]:
        speaker = "user"
        if turn["from"] != "user":
            speaker = f"{turn['step']} agent"
        yield with_speaker(speaker, turn["text"])
    for name, evidence in case["evidence"].items():
        yield f"Evidence, {name}:"
        if not isinstance(evidence, list):
            evidence = [evidence]
        for item in evidence:
            yield with_speaker("", item if isinstance(item, str) else to_json(item))
    yield f"Rubric: {case['rubric']}"


@click.command()
@click.argument("labels", type=PATH)
@click.option(
    "--judge",
    "models",
    required=True,
    multiple=True,
    metavar="MODEL",
    help="Measure this model. Give it twice to have two models check each other.",
)
@click.option(
    "--max-drop",
    default=0.1,
    show_default=True,
    help="Report drift if kappa or agreement falls by more than this.",
)
@click.option("--accept", is_flag=True, help="Make this result the baseline.")
@json_option
def calibrate(
    labels: Path, models: tuple[str, ...], max_drop: float, accept: bool, as_json: bool
) -> None:
    """Measure a judge against a frozen set of labels, and exit with 1 if it has drifted."""
    result = calibration.calibrate(labels, Judge(*models), max_drop, accept)
    if as_json:
        click.echo(to_json(result))
    else:
        click.echo(printable("\n".join(_described(result))))
    if result["drift"]:
        sys.exit(CHECK_FAILED)


def _described(result: Json) -> Iterator[str]:
    def number(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.2f}"

    yield f"Judge {result['judge']} ({result['judge_version']})"
    for name, figures in [("All rubrics", result["overall"]), *result["rubrics"].items()]:
        kappa = number(figures["kappa"])
        if figures["kappa"] is not None:
            kappa += f" [{figures['low']:.2f}, {figures['high']:.2f}]"
        cases = counted(figures["cases"], "case")
        yield f"\n{name}"
        yield f"  {cases}, agreement {figures['agreement']:.2f}, kappa {kappa}"
        for said, row in figures["confusion"].items():
            judged = ", ".join(f"{verdict} {count}" for verdict, count in row.items())
            yield f"  labelled {said}: judged {judged}"
        verdicts = number(figures["verdict_length_correlation"])
        labels = number(figures["label_length_correlation"])
        yield f"  correlation with length: verdicts {verdicts}, labels {labels}"
    yield ""
    yield from (f"Drift, {line}" for line in result["drift"])
    if result["drift"]:
        return
    if result["baseline"]:
        yield "This is now the baseline."
    else:
        yield "No drift from the baseline."


@click.command()
@click.argument("run", required=False)
@click.option("--judge", required=True, metavar="MODEL", help="Review with this model.")
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="Review this many trials.",
)
@click.option(
    "--seed", type=int, default=0, show_default=True, help="Pick the sample with this seed."
)
@ledger_option
def review(run: str | None, judge: str, sample: int, seed: int, ledger: str) -> None:
    """Have a model look for places where the simulated user contradicted its scenario.

    The review changes no verdict.
    """
    stored = load_run(run, ledger)
    model = Model.of(judge)
    model.endpoint("judge")
    suite = load_suite(stored.spec.suite.source)
    results = [
        attempt
        for attempt in stored.results
        if attempt.figures.user and attempt.outcome != "unscored"
    ]
    if not results:
        raise InputError(f"run {stored.id} has no scored trial with a user")
    chosen = random.Random(seed).sample(results, min(sample, len(results)))
    for task in (suite.task(attempt.task) for attempt in chosen):
        if task.version != stored.spec.task_versions[task.id]:
            raise InputError(
                f"task {task.id} has changed since run {stored.id}, so its scenario may have too"
            )
    flagged = unread = 0
    for attempt in chosen:
        try:
            notes = run_inline(
                review_user(model, suite.task(attempt.task).scenario, stored.ledger.trial(attempt))
            )
            flagged += bool(notes)
        except Unscored as error:
            notes = [f"not reviewed: {describe(error)}"]
            unread += 1
        for note in notes:
            click.echo(
                one_line(f"{attempt.task} trial {attempt.number} ({attempt.outcome}): {note}")
            )
    click.echo(
        f"{model} found problems in {flagged} of {counted(len(chosen) - unread, 'trial')} reviewed."
    )
    if unread:
        sys.exit(INCOMPLETE)
