"""`agentgym coding`: tasks from real repositories, and SWE-bench's files."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from agentgym_eval import Chat, InputError, Task, evaluate, load_run, load_suite
from agentgym_eval._util.words import counted, printable
from agentgym_eval.agents import Agent
from agentgym_eval.cli.common import finish, json_option, ledger_option

from .making import swebench
from .making.commits import task_from_commit
from .making.writing import write_tasks
from .patches import calls_that_apply

_PATH = click.Path(path_type=Path)


def _task_options(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--image", help="A container image to run in.")(command)
    command = click.option(
        "--python", metavar="PATH", help="A Python with pytest and the dependencies."
    )(command)
    return click.option(
        "--out", type=_PATH, required=True, metavar="FILE", help="A new .yaml file."
    )(command)


@click.group()
def coding() -> None:
    """Make coding tasks from real repositories, and read or write SWE-bench's files."""


@coding.command("from-commit")
@click.argument("repo", type=_PATH)
@click.argument("commit")
@click.option(
    "--issue",
    metavar="TEXT",
    help="In place of the commit's message, which often gives the fix away.",
)
@click.option(
    "--pytest-option",
    "options",
    multiple=True,
    metavar="OPTION",
    help="Such as -ppytest_asyncio.plugin.",
)
@_task_options
def from_commit(repo: Path, commit: str, out: Path, **how: Any) -> None:
    """Turn a commit that fixed something into a task, finding its two lists of tests by running them."""
    task = task_from_commit(repo, commit, **how)
    write_tasks(out, [task])
    fix, keep = len(task["world"]["fail_to_pass"]), len(task["world"].get("pass_to_pass", []))
    click.echo(
        printable(f"Wrote {task['id']} to {out}: {counted(fix, 'test')} to fix, {keep} to keep")
    )


@coding.command("import")
@click.argument("file", type=_PATH)
@click.option("--repo", type=_PATH, help="A local clone that has the instances' commits.")
@click.option(
    "--only", metavar="PREFIX", default="", help="Only the instances whose id starts with this."
)
@_task_options
def import_(
    file: Path, repo: Path | None, only: str, image: str | None, python: str | None, out: Path
) -> None:
    """Turn SWE-bench instances into tasks. In --image, {instance_id} stands for each one's id."""
    instances = [
        row
        for row in swebench.read_rows(file, swebench.Instance)
        if row.instance_id.startswith(only)
    ]
    tasks = [
        swebench.task_of(instance, repo, image, python)
        for instance in instances
        if instance.uses_pytest
    ]
    if not tasks:
        raise InputError(
            f"{file} has no instance that is tested with pytest"
            + (only and f" and starts with {only}")
        )
    write_tasks(out, tasks)
    click.echo(printable(f"Wrote {counted(len(tasks), 'task')} to {out}"))
    if others := [instance.instance_id for instance in instances if not instance.uses_pytest]:
        click.echo(
            printable(f"Left out {len(others)} whose tests are not pytest's, such as {others[0]}")
        )


@coding.command()
@click.argument("run", required=False)
@click.option(
    "--trial",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Which trial of each task.",
)
@click.option("--out", type=click.File("w", "utf-8", atomic=True), default="-", metavar="FILE")
@ledger_option
def export(run: str | None, trial: int, out: Any, ledger: str) -> None:
    """Write the patches of a run (by default the latest) as SWE-bench predictions."""
    stored = load_run(run, ledger)
    predictions = list(
        swebench.predictions_of(stored, load_suite(stored.plan["suite"]["source"]), trial)
    )
    if not predictions:
        raise InputError(f"run {stored.id} has no scored trial number {trial}")
    out.write(
        "".join(f"{prediction.model_dump_json(ensure_ascii=True)}\n" for prediction in predictions)
    )
    click.echo(
        f"Exported {len(predictions)} of {counted(len(stored.plan['tasks']), 'task')}", err=True
    )


@coding.command()
@click.argument("file", type=_PATH)
@click.option("--suite", required=True, help="The suite that holds the tasks.")
@ledger_option
@json_option
def grade(file: Path, suite: str, ledger: str, as_json: bool) -> None:
    """Grade SWE-bench predictions, and store them as a run. A task without one fails, as on the leaderboard."""
    loaded, predictions = load_suite(suite), swebench.read_rows(file, swebench.Prediction)
    patches = {
        loaded.task(prediction.instance_id).id: prediction.model_patch for prediction in predictions
    }

    async def apply(chat: Chat, task: Task) -> str:
        for call in calls_that_apply(patch) if (patch := patches.get(task.id)) else ():
            await chat.call(**call)
        return "That is the patch." if patch else "There is no patch."

    version = hashlib.sha256(repr(sorted(patches.items())).encode()).hexdigest()[:12]
    agent: Any = Agent(apply, predictions[0].model_name_or_path or file.stem, None, version)
    if missing := sum(task.id not in patches for task in loaded.tasks):
        click.echo(
            f"{missing} of {len(loaded.tasks)} tasks have no prediction, and count as failed",
            err=True,
        )
    finish(evaluate(loaded, agent, user=None, trials=1, ledger=ledger), as_json)
