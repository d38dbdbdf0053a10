"""The command that drafts `changes` graders from a run."""

import sys
from pathlib import Path

import click

from .._util.files import new_file
from .._util.words import one_line
from ..audit.approval import Draft, draft_changes
from ..errors import reject_unknown
from ..runs.run import load_run
from ..suites import load_suite
from ..traces.drafts import as_yaml
from .common import CHECK_FAILED, PATH, ledger_option, moved_suite_option, others_to_stderr


@click.command()
@click.argument("run", required=False)
@click.option("--task", "tasks", metavar="ID", multiple=True, help="Draft only for this task.")
@click.option(
    "--trial",
    "numbers",
    type=int,
    metavar="N",
    multiple=True,
    help="Use only the trials of these numbers, if they passed.",
)
@click.option("--output", type=PATH, help="Write to this file, which must not exist yet.")
@moved_suite_option
@ledger_option
def approve(
    run: str | None,
    tasks: tuple[str, ...],
    numbers: tuple[int, ...],
    output: Path | None,
    suite: str | None,
    ledger: str,
) -> None:
    """Draft each task's `changes` from what its passed trials share (by default in the latest run).

    It prints YAML for you to review and copy into your tasks. It exits with 1 if a task has too
    few passed trials, or if they changed different rows.
    """
    found = load_run(run, ledger)
    reject_unknown("task", tasks, found.spec.tasks)
    with others_to_stderr():
        loaded = load_suite(suite or found.spec.suite.source)
    drafts = {}
    for task in tasks or found.spec.tasks:
        good = [
            found.ledger.trial(attempt)
            for attempt in found.finished_by_task[task]
            if attempt.outcome == "passed" and (not numbers or attempt.number in numbers)
        ]
        drafts[task] = draft_changes(good, loaded.task(task).domain.ignore)

    text = "\n".join(_as_text(task, draft) for task, draft in drafts.items())
    if output:
        with new_file(output) as file:
            file.write(text)
        click.echo(f"Wrote {output}", err=True)
    else:
        click.echo(text, nl=False)
    lacking = [task for task, draft in drafts.items() if draft.entries is None]
    if lacking:
        click.echo(
            f"No draft for {one_line(', '.join(lacking), 200)}. Run more trials with --trials, "
            "or read them with `agentgym show` and choose the right ones with --trial.",
            err=True,
        )
        sys.exit(CHECK_FAILED)


def _as_text(task: str, draft: Draft) -> str:
    text = "".join(f"# {one_line(f'{task}: {note}', 500)}\n" for note in draft.notes)
    if draft.entries is not None:
        text += as_yaml([{"id": task, "graders": {"outcome": [{"changes": draft.entries}]}}])
    return text
