"""Commands that export trials as traces, check production traces and make tasks of them."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._util.files import new_file
from .._util.words import counted, printable
from ..errors import InputError, unknown
from ..message import to_json
from ..runs.ledger import DEFAULT_LEDGER
from ..runs.run import Run, load_run
from ..suites import load_suite
from .common import (
    INCOMPLETE,
    PATH,
    json_option,
    ledger_at,
    ledger_option,
    moved_suite_option,
    others_to_stderr,
)

if TYPE_CHECKING:
    from ..traces import Draft, Traces

_rules_option = click.option(
    "--rules",
    type=PATH,
    help="Read more rules and rubrics from this file, written like a task's graders.",
)


@click.command()
@click.argument("run", required=False)
@click.option("--out", required=True, type=PATH, help="Write to this new file.")
@click.option(
    "--format",
    "form",
    default="otlp",
    show_default=True,
    metavar="NAME",
    help="Write otlp (OpenTelemetry spans) or tau2 (a tau2-bench result file, with all content).",
)
@moved_suite_option
@click.option("--content", is_flag=True, help="Include messages, arguments, results and reasons.")
@ledger_option
def export(
    run: str | None, out: Path, form: str, suite: str | None, content: bool, ledger: str
) -> None:
    """Write a run (by default the latest) as OpenTelemetry spans, or as another tool's results."""
    if form != "otlp":
        _export_results(load_run(run, ledger), form, suite, out)
        return
    if suite:
        raise click.UsageError("--format otlp needs no --suite")

    from .. import traces

    count = traces.export(load_run(run, ledger), out, content=content)
    ending = "." if content else ", without content; --content adds it."
    click.echo(f"Wrote {counted(count, 'trial')} to {out}{ending}")


def _export_results(run: Run, form: str, suite: str | None, out: Path) -> None:
    from importlib.metadata import entry_points

    exporters = entry_points(group="agentgym.exporters")
    if form not in exporters.names:
        raise InputError(unknown("format", form, ["otlp", *exporters.names]))
    source = suite or run.spec.suite.source
    if not source:
        raise InputError(f"run {run.id} names no file of its suite; give one with --suite")
    results = exporters[form].load()(run, load_suite(source))
    with new_file(out) as file:
        file.write(to_json(results) + "\n")
    click.echo(f"Wrote {counted(len(run.results), 'trial')} to {out}, marked as a custom run.")
    if run.undecided:
        click.echo(f"Undecided, and written as not passed: {counted(run.undecided, 'trial')}.")


@click.command()
@click.argument("files", nargs=-1, type=PATH)
@click.option(
    "--suite", help="Apply the rules of this suite's domain, and show its runs beside production."
)
@_rules_option
@click.option(
    "--judge",
    multiple=True,
    metavar="MODEL",
    help="Judge the sample and the flagged conversations with this model.",
)
@click.option(
    "--sample",
    default=0.1,
    show_default=True,
    help="Judge this share of the conversations, from 0 to 1.",
)
@ledger_at(default=".agentgym/production.db", help="The SQLite file that stores the results.")
@click.option(
    "--offline",
    metavar="FILE",
    help=f"Read the suite's runs from this ledger.  [default: {DEFAULT_LEDGER}]",
)
@json_option
def monitor(
    files: tuple[Path, ...],
    suite: str | None,
    rules: Path | None,
    offline: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Check production conversations, and print the figures of all that were checked so far.

    FILES are OTLP JSON or chat logs, or folders of them. With none, only the figures are printed.
    """
    from .. import traces
    from ..traces.trends import lines

    read = run = None
    if files:
        with others_to_stderr():
            checks = traces.Rules(suite, rules)
            read = traces.Traces(*files)
            run = traces.monitor(read, checks, **options)
    found = traces.trend(options["ledger"], offline)
    if as_json:
        this_time = {
            "run": run and run.id,
            "new": run.planned if run else 0,
            "read": read and asdict(read.intake),
        }
        click.echo(to_json(this_time | found))
    else:
        shown = list(lines(found, options["ledger"]))
        if read:
            shown = [*_intake(read, run), *shown]
        click.echo(printable("\n".join(shown)))
    if read and (read.intake.unreadable or read.intake.gaps or found["judge_errors"]):
        sys.exit(INCOMPLETE)


def _intake(read: "Traces", run: Run | None) -> Iterator[str]:
    intake = read.intake
    notes = (
        f"{intake.repeated} repeated, {intake.orphans} missing their parent, "
        f"{intake.unreadable} unreadable"
    )
    new = run.planned if run else 0
    found = f"{counted(intake.conversations, 'conversation')}, {new} new"
    records = "record" if intake.spans == 1 else "records"
    yield f"Read {counted(intake.spans, 'span')} or {records} ({notes}): {found}."
    yield from (f"  {problem}" for problem in intake.problems)
    if intake.unreadable > len(intake.problems):
        yield f"  and {intake.unreadable - len(intake.problems)} more"
    yield ""


@click.group()
def task() -> None:
    """Make task files."""


@task.command("from-trace")
@click.argument("source", type=PATH)
@click.option("--suite", required=True, help="Write the task for this suite's domain.")
@_rules_option
@click.option(
    "--id", help="Use the conversation with this id or, in a ledger, a failed trial of this task."
)
@click.option("--run", help="If SOURCE is a ledger, use this run.  [default: the latest]")
@click.option(
    "--trial", type=int, metavar="N", help="If SOURCE is a ledger, use this trial of the task."
)
@click.option(
    "--snapshot",
    type=PATH,
    help="Start from this .sqlite or .sql copy of the database as it was before the conversation.",
)
@click.option(
    "--out",
    type=PATH,
    help="Write the task to this file.  [default: incident-HASH.yaml in the suite's folder]",
)
@click.option("--keep-personal", is_flag=True, help="Do not replace personal details.")
def _from_trace(
    source: Path,
    suite: str,
    rules: Path | None,
    out: Path | None,
    id: str | None,
    run: str | None,
    trial: int | None,
    **options: Any,
) -> None:
    """Write a task from a conversation or a failed trial.

    SOURCE is a file or folder of traces, or a ledger. By default the task is made from the first
    conversation in it that went wrong.
    """
    from ..traces import Rules
    from ..traces.drafts import draft_task, find

    with others_to_stderr():
        checks = Rules(suite, rules)
        conversation = find(source, checks, id, run, trial)
        draft = draft_task(conversation, checks, out, **options)
    click.echo(printable("\n".join(_drafted(draft, conversation.id, options["keep_personal"]))))


def _drafted(draft: "Draft", source: str, kept: bool) -> Iterator[str]:
    yield f"Wrote the task {draft.id} to {' and '.join(map(str, draft.files))}, from {source}."
    if kept:
        yield "Personal details were kept."
    else:
        replaced = ", ".join(counted(count, kind) for kind, count in draft.replaced.items())
        yield f"Replaced {replaced}."
    if draft.differing:
        calls = ", ".join(draft.differing)
        yield f"Warning: on this starting state, these calls give other results: {calls}."
    yield {
        "failed": f"The conversation fails it: {draft.replay.reason}",
        "passed": "The conversation passes it without a judge. Add a grader for what went wrong.",
        "unscored": f"The conversation cannot be scored on it: {draft.replay.reason}",
    }[draft.replay.outcome]
    yield "Read the file, and confirm its graders."
