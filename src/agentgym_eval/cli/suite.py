"""Commands for people who write tasks."""

import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import click
import orjson

from .. import audit as auditing
from .._util.imports import anchor
from .._util.words import counted, one_line, printable
from ..audit import check_recordings
from ..domain import load_domain, recording
from ..errors import InputError, clip
from ..message import to_json
from ..runs import runner
from ..runs.ledger import DEFAULT_LEDGER, Ledger
from ..suites import Suite, load_suite
from ..suites.schema import json_schema
from .common import (
    CHECK_FAILED,
    INCOMPLETE,
    PATH,
    given,
    json_option,
    others_to_stderr,
    selection_options,
)

_LISTED = 10
_FIXED_BY_USUAL_CURE = {
    "does-nothing",
    "refuses",
    "hands-over",
    "dumps-data",
    "write-dropped",
    "argument-changed",
    "write-added",
}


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
@click.argument("suite")
@selection_options
@click.option(
    "--ledger",
    metavar="FILE",
    help=f"List the tasks that no agent in this ledger has passed.  [default: {DEFAULT_LEDGER}]",
)
@click.option(
    "--live",
    is_flag=True,
    help="Instead of auditing tasks, compare the recordings with the real read-only services.",
)
@click.option("--strict", is_flag=True, help="A task that a bad habit passes counts as weak too.")
@json_option
def audit(
    suite: str,
    tasks: list[str] | None,
    split: str | None,
    ledger: str | None,
    live: bool,
    strict: bool,
    as_json: bool,
) -> None:
    """Find tasks that the reference fails, or that a shortcut or a wrong solution passes."""
    with others_to_stderr():
        chosen = load_suite(suite).select(tasks, split)
    if live:
        audit_live(chosen, as_json)
        return
    with others_to_stderr():
        stored = None
        if ledger or Path(DEFAULT_LEDGER).exists():
            stored = Ledger(ledger or DEFAULT_LEDGER)
        findings = auditing.audit_suite(chosen)
        coverage = auditing.suite_coverage(chosen)
    unpassed: dict[str, int] = {}
    if stored:
        unpassed = auditing.never_passed(chosen, stored)
    weak = list(dict.fromkeys(found.task for found in findings if strict or not found.is_habit))
    if as_json:
        result = {
            "tasks": len(chosen.tasks),
            "weak": weak,
            "findings": [asdict(finding) for finding in findings],
            "never_passed": unpassed,
            "untouched": coverage.untouched if coverage else None,
        }
        click.echo(to_json(result))
    else:
        *lines, summary = _audited(findings, unpassed, len(weak), len(chosen.tasks))
        click.echo(printable("\n".join([*lines, *_covered(coverage), summary])))
    if weak:
        sys.exit(CHECK_FAILED)


def _covered(coverage: auditing.Coverage | None) -> Iterator[str]:
    if coverage is None:
        return
    for kind, names in coverage.untouched.items():
        if names:
            total = counted(len(getattr(coverage, kind)), kind.removesuffix("s"))
            yield f"Note: no task touches {len(names)} of {total}:"
            yield from (f"  {one_line(name, 150)}" for name in names[:_LISTED])
        if len(names) > _LISTED:
            yield f"  and {len(names) - _LISTED} more, which --json lists"


def _audited(
    findings: list[auditing.Finding], unpassed: dict[str, int], weak: int, tasks: int
) -> Iterator[str]:
    for finding in findings:
        yield f"{finding.task}  {finding.kind}: {finding.reason}"
    for task, trials in unpassed.items():
        yield f"{task}  note: no agent has passed it, in {counted(trials, 'trial')}"
    kinds = Counter(kind for _, kind in {(finding.task, finding.kind) for finding in findings})
    if kinds.keys() & _FIXED_BY_USUAL_CURE:
        yield (
            "The usual cure: matches_reference, "
            "and a must_call of the lookup that the answer rests on."
        )
    verb = "is" if 1 in (weak, tasks) else "are"
    summary = f"{weak} of {counted(tasks, 'task')} {verb} weak"
    if kinds:
        summary += ": " if weak else ", but bad habits pass: "
        summary += ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
    yield summary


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


def audit_live(suite: Suite, as_json: bool) -> None:
    with others_to_stderr():
        checks = check_recordings(suite)
    tally = Counter(check.status for check in checks)
    lines = [
        f"{c.tool} {clip(c.arguments, 100)}  {c.status}: {c.detail}"
        for c in checks
        if c.status != "same"
    ]
    statuses = ", ".join(f"{count} {status}" for status, count in sorted(tally.items()))
    lines.append(f"{counted(len(checks), 'recorded call')}: {statuses}")
    if as_json:
        click.echo(to_json({"live": [asdict(check) for check in checks]}))
    else:
        click.echo(printable("\n".join(lines)))
    if tally["changed"]:
        sys.exit(CHECK_FAILED)
    if tally["unreachable"] or not tally["same"]:
        sys.exit(INCOMPLETE)
