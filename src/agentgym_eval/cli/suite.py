"""Commands for people who write tasks."""

import inspect
import sys
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import click
import orjson

from .._util.imports import anchor
from .._util.words import counted, printable
from ..domain import load_domain, recording
from ..errors import InputError
from ..runs import runner
from ..suites import load_suite
from ..suites.schema import json_schema
from .common import (
    INCOMPLETE,
    PATH,
    given,
    others_to_stderr,
    selection_options,
)


@click.command()
@click.argument("folder", default="evals", type=PATH)
def init(folder: Path) -> None:
    """Write a small working project into FOLDER (by default evals)."""
    starter = {
        file.name: file.read_bytes()
        for file in (files(__package__) / "starter").iterdir()
        if file.is_file()
    }
    taken = sorted(name for name in starter if (folder / name).exists())
    if taken:
        raise InputError(f"{folder} already has {', '.join(taken)}; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in starter.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    click.echo(f"Wrote {', '.join(sorted(starter))} to {folder}. Try:")
    click.echo(
        f"  agentgym run {folder} --agent {folder / 'agent.py'}:agent\n  agentgym audit {folder}"
    )


@click.command()
@click.argument("file", default="task", type=click.Choice(["task", "suite"]))
def schema(file: Literal["task", "suite"]) -> None:
    """Print the JSON Schema of a task file or of suite.yaml."""
    click.echo(orjson.dumps(json_schema(file), option=orjson.OPT_INDENT_2))


@click.command()
@click.argument("domain")
@click.option(
    "--count",
    type=click.IntRange(1, 1_000_000),
    default=100,
    show_default=True,
    help="Generate this many tasks.",
)
@click.option(
    "--seed", type=int, default=0, show_default=True, help="The same seed gives the same tasks."
)
@click.option(
    "--out",
    type=PATH,
    metavar="FOLDER",
    help="Write the tasks to this folder.  [default: DOMAIN-SEED]",
)
@click.option(
    "--from",
    "source",
    metavar="PATH",
    help="Make the tasks from this data, if the domain's generator takes any.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="Pass an option to the domain's generator.",
)
def generate(
    domain: str, count: int, seed: int, out: Path | None, source: str | None, settings: list[str]
) -> None:
    """Write a suite of new tasks for a domain into a new folder."""
    chosen = load_domain(domain)
    if not chosen.generate:
        raise InputError(f"the domain {chosen.name} has no generator")
    write = chosen.generator()
    if hasattr(write, "write_suite"):
        write = partial(write.write_suite, domain=anchor(domain, Path.cwd()))
    options = given(source=source)
    for setting in settings:
        name, _, value = setting.partition("=")
        options[name] = value
    # The first three parameters are the folder, the count and the seed.
    accepted = list(inspect.signature(write).parameters)[3:]
    for name in options:
        if name not in accepted or name == "domain":
            shown = "--from" if name == "source" else name
            raise InputError(f"the generator of {chosen.name} does not take {shown}")
    folder = out or Path(f"{chosen.name}-{seed}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name another folder with --out")
        written = write(folder, count, seed, **options)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    click.echo(
        printable(
            f"Wrote {counted(written, 'task')} to {folder}. "
            f"Check them with: agentgym audit {folder}"
        )
    )


@click.command()
@click.argument("suite")
@click.option(
    "--agent", default="reference", show_default=True, help="Record the calls of this agent."
)
@click.option("--user", help="Simulate the user with this, as in `agentgym run`.")
@selection_options
@click.option(
    "--writes", is_flag=True, help="Also really call the recorded tools that change something."
)
def record(suite: str, agent: str, writes: bool, **options: Any) -> None:
    """Play a suite, and keep the real services' replies to the calls that have no recording."""
    with others_to_stderr(), recording(writes):
        loaded = load_suite(suite)
        files = {
            file: len(file.replies())
            for task in loaded.tasks
            for file in task.domain.recordings.values()
        }
        if not files:
            raise InputError(f"suite {loaded.name} has no tool that is marked recorded=True")
        run = runner.evaluate(
            loaded, agent, judge=False, ledger=None, quiet=True, **given(**options)
        )
    for file, before in files.items():
        total = len(file.replies())
        click.echo(printable(f"{file.path}: {total - before} new, {total} in all"))
    reasons = [attempt.reason for attempt in run.results if attempt.outcome == "unscored"]
    for reason in dict.fromkeys(reasons):
        click.echo(printable(f"Not finished: {reason}"), err=True)
    if run.scored < run.planned:
        sys.exit(INCOMPLETE)
