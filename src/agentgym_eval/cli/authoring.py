"""Commands for people who write tasks."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Literal

import click
import orjson

from .. import audit as auditing
from ..core.errors import InputError
from ..core.message import to_json
from ..ledger import DEFAULT_LEDGER, Ledger
from ..report import counted, printable
from ..suites import load_suite
from ..suites.schema import json_schema
from .common import CHECK_FAILED, PATH, json_option, others_to_stderr, selection_options
from .recording import audit_live

_CURABLE = {"does-nothing", "refuses", "hands-over", "dumps-data", "write-dropped", "argument-changed", "write-added"}


@click.command()
@click.argument("folder", default="evals", type=PATH)
def init(folder: Path) -> None:
    """Write a small working project into FOLDER (by default evals)."""
    starter = {file.name: file.read_bytes() for file in (files(__package__) / "starter").iterdir() if file.is_file()}
    if taken := sorted(name for name in starter if (folder / name).exists()):
        raise InputError(f"{folder} already has {', '.join(taken)}; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in starter.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    click.echo(f"Wrote {', '.join(sorted(starter))} to {folder}. Try:")
    click.echo(f"  agentgym run {folder} --agent {folder / 'agent.py'}:agent\n  agentgym audit {folder}")


@click.command()
@click.argument("file", default="task", type=click.Choice(["task", "suite"]))
def schema(file: Literal["task", "suite"]) -> None:
    """Print the JSON Schema of a task file or of suite.yaml."""
    click.echo(orjson.dumps(json_schema(file), option=orjson.OPT_INDENT_2))


@click.command()
@click.argument("suite")
@selection_options
@click.option(
    "--ledger", metavar="FILE", help=f"Also list tasks that no agent has passed.  [default: {DEFAULT_LEDGER}]"
)
@click.option("--live", is_flag=True, help="Instead, hold the recordings against the real read-only services.")
@json_option
def audit(
    suite: str, tasks: list[str] | None, split: str | None, ledger: str | None, live: bool, as_json: bool
) -> None:
    """Find tasks that the reference fails, or that a shortcut or a wrong solution passes."""
    with others_to_stderr():
        chosen = load_suite(suite).select(tasks, split)
    if live:
        audit_live(chosen, as_json)
        return
    with others_to_stderr():
        stored = Ledger(ledger or DEFAULT_LEDGER) if ledger or Path(DEFAULT_LEDGER).exists() else None
        findings = auditing.audit_suite(chosen)
    unpassed = auditing.never_passed(chosen, stored) if stored else {}
    weak = list(dict.fromkeys(finding.task for finding in findings))
    if as_json:
        found = [asdict(finding) for finding in findings]
        click.echo(to_json({"tasks": len(chosen.tasks), "weak": weak, "findings": found, "never_passed": unpassed}))
    else:
        click.echo(printable("\n".join(_audited(findings, unpassed, len(weak), len(chosen.tasks)))))
    if findings:
        sys.exit(CHECK_FAILED)


def _audited(findings: list[auditing.Finding], unpassed: dict[str, int], weak: int, tasks: int) -> Iterator[str]:
    for finding in findings:
        yield f"{finding.task}  {finding.kind}: {finding.reason}"
    for task, trials in unpassed.items():
        yield f"{task}  note: no agent has passed it, in {counted(trials, 'trial')}"
    kinds = Counter(kind for _, kind in {(finding.task, finding.kind) for finding in findings})
    if kinds.keys() & _CURABLE:
        yield "The usual cure: matches_reference, and a must_call of the lookup that the answer rests on."
    tally = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
    yield f"{weak} of {counted(tasks, 'task')} {'is' if 1 in (weak, tasks) else 'are'} weak" + (
        f": {tally}" if tally else ""
    )
