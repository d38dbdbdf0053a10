"""`agentgym coding`: tasks from real repositories, and SWE-bench's files."""

import hashlib
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import orjson

from agentgym_eval import Chat, InputError, Model, Run, evaluate, load_run, load_suite

from .making import swebench
from .making.commits import task_from_commit
from .making.writing import write_tasks
from .patches import calls_that_apply
from .sandbox.interpreter import pytest_files

_PATH = click.Path(path_type=Path)
_DEFAULT_LEDGER = ".agentgym/ledger.db"
_INCOMPLETE = 3
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def counted(count: int, noun: str) -> str:
    """Write a count as in "1 task" and "1,200 tasks"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def _echo(text: str) -> None:
    """Print text from a file or a repository, escaping what a terminal would obey."""
    click.echo(_CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text))


def _require_ledger(context: object, option: object, ledger: str) -> str:
    if ledger.lower() == "none":
        raise click.BadParameter(
            f"this command cannot do without a ledger; a file of that name is ./{ledger}"
        )
    return ledger


ledger_option = click.option(
    "--ledger", default=_DEFAULT_LEDGER, show_default=True, metavar="FILE", callback=_require_ledger
)


def _task_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of the commands that write a task file."""
    out = click.option("--out", type=_PATH, required=True, metavar="FILE", help="A new .yaml file.")
    python = click.option(
        "--python", metavar="PATH", help="A Python with pytest and the dependencies."
    )
    image = click.option("--image", help="A container image to run in.")
    return out(python(image(command)))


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
    help="Such as -pno:django. Installed plugins load by themselves.",
)
@_task_options
def from_commit(repo: Path, commit: str, out: Path, **how: Any) -> None:
    """Turn a commit that fixed something into a task, finding its two lists of tests by running
    them."""
    task = task_from_commit(repo, commit, **how)
    write_tasks(out, [task])
    to_fix = len(task["world"]["fail_to_pass"])
    to_keep = len(task["world"].get("pass_to_pass", []))
    _echo(f"Wrote {task['id']} to {out}: {counted(to_fix, 'test')} to fix, {to_keep} to keep")


@coding.command()
@click.argument("repo", type=_PATH)
@click.option(
    "--count", type=click.IntRange(1), required=True, help="How many tasks the folder should hold."
)
@click.option(
    "--out", type=_PATH, required=True, metavar="FOLDER", help="A new folder, or one to continue."
)
@click.option("--writer", metavar="MODEL", help="Rewrites each commit's message as an issue.")
@click.option(
    "--jobs", type=click.IntRange(1), help="Commits to try at once. By default, one for each core."
)
def mine(repo: Path, count: int, out: Path, writer: str | None, jobs: int | None) -> None:
    """Turn a repository's history into verified tasks, split by date into train and test. It
    builds each commit's package as you, as pip would."""
    pytest_files()  # says which extra to install, before the import fails for want of it
    from .making import mining

    def tell(entry: mining.Entry) -> None:
        if entry.task:
            _echo(f"Made {entry.task}, of {entry.time[:10]}")

    model = Model.of(writer) if writer else None
    log = mining.mine(repo, count, out, model, jobs or os.cpu_count() or 1, tell)
    reasons = Counter(entry.reason for entry in log if not entry.task)
    made = len(log) - reasons.total()
    _echo(f"{out} has {counted(made, 'task')} from {counted(len(log), 'commit')}")
    if reasons:
        _echo(f"Rejected, with details in {out / mining.LOG}:")
    for reason, times in reasons.most_common():
        _echo(f"{times:7,}  {reason}")
    if not made:
        raise InputError(f"no commit of {repo} makes a task")
    if made < count:
        _echo(f"That is fewer than {count:,}, as the history has no more commits")


@coding.command()
@click.argument("folder", type=_PATH)
def rebuild(folder: Path) -> None:
    """Install a mined folder's environments again, as after moving it to another machine."""
    from .making import environments

    files = sorted(folder.resolve().glob("environments/*.txt"))
    if not files:
        raise InputError(f"{folder} is not a mined folder: it has no environments/*.txt")
    for pins in files:
        environments.build(pins)
    _echo(f"{counted(len(files), 'environment')} ready in {folder}")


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
    if not instances:
        raise InputError(f"{file} has no instance that starts with {only}")
    tasks = []
    left_out: dict[str, list[str]] = {}
    for instance in instances:
        obstacle = instance.obstacle()
        if obstacle:
            left_out.setdefault(obstacle, []).append(instance.instance_id)
        else:
            tasks.append(swebench.task_of(instance, repo, image, python))
    for obstacle, ids in left_out.items():
        _echo(f"Left out {len(ids)} {obstacle}: {', '.join(ids)}")
    if not tasks:
        raise InputError(f"{file} has no instance that can be run here")
    write_tasks(out, tasks)
    _echo(f"Wrote {counted(len(tasks), 'task')} to {out}")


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
    predictions = list(swebench.predictions_of(stored, load_suite(stored.spec.suite.source), trial))
    if not predictions:
        raise InputError(f"run {stored.id} has no scored trial number {trial}")
    out.write(
        "".join(f"{prediction.model_dump_json(ensure_ascii=True)}\n" for prediction in predictions)
    )
    click.echo(
        f"Exported {len(predictions)} of {counted(len(stored.spec.tasks), 'task')}", err=True
    )


@coding.command()
@click.argument("file", type=_PATH)
@click.option("--suite", required=True, help="The suite that holds the tasks.")
@ledger_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def grade(file: Path, suite: str, ledger: str, as_json: bool) -> None:
    """Grade SWE-bench predictions, and store them as a run. A task without one fails, as on the
    leaderboard."""
    loaded = load_suite(suite)
    predictions = swebench.read_rows(file, swebench.Prediction)
    patches = {
        loaded.task(prediction.instance_id).id: prediction.model_patch for prediction in predictions
    }
    patches_hash = hashlib.sha256(repr(sorted(patches.items())).encode()).hexdigest()[:12]

    # Defaults are part of an agent's identity, so other patches make another agent.
    async def agent(chat: Chat, version: str = patches_hash) -> str:
        patch = patches.get(chat.task)
        if not patch:
            return "There is no patch."
        for call in calls_that_apply(patch):
            await chat.call(**call)
        return "That is the patch."

    # A run names its agent after the function.
    agent.__qualname__ = predictions[0].model_name_or_path or file.stem
    missing = sum(task.id not in patches for task in loaded.tasks)
    if missing:
        click.echo(
            f"{missing} of {len(loaded.tasks)} tasks have no prediction, and count as failed",
            err=True,
        )
    _finish(evaluate(loaded, agent, user=None, trials=1, ledger=ledger), ledger, as_json)


def _finish(run: Run, ledger: str, as_json: bool) -> None:
    """Print a run as `agentgym run` does, and exit with 3 unless every trial was scored."""
    address = run.id
    if Path(ledger) != Path(_DEFAULT_LEDGER):
        address += f" --ledger {Path(ledger)}"
    if as_json:
        click.echo(orjson.dumps(run.to_json(), option=orjson.OPT_SERIALIZE_NUMPY).decode())
    else:
        click.echo(str(run))
        if run.failed:
            click.echo(f"\nRead a failed trial with: agentgym show {address}")
    if not run.complete:
        click.echo(f"The run is incomplete. Continue it with: agentgym resume {address}", err=True)
        sys.exit(_INCOMPLETE)
    if run.undecided:
        trials = counted(run.undecided, "trial")
        click.echo(f"Left undecided: {trials}. A resume does not play those again.", err=True)
        sys.exit(_INCOMPLETE)
