"""The command that turns a run into fine-tuning data."""

from pathlib import Path

import click

from ..core.errors import InputError
from ..core.files import new_file
from ..core.message import to_json
from ..report import counted, load_run
from .common import PATH, ledger_option, moved_suite_option


@click.command()
@click.argument("run", required=False)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="A new .jsonl file.")
@click.option("--parsed-arguments", is_flag=True, help="Arguments as objects, for Hugging Face's chat templates.")
@moved_suite_option
@ledger_option
def dataset(run: str | None, out: Path, parsed_arguments: bool, suite: str | None, ledger: str) -> None:
    """Write a run's passing trials as chat-format JSON Lines, for fine-tuning."""
    from ..rl import demonstrations

    stored = load_run(run, ledger)
    examples = demonstrations(stored, suite, parsed_arguments)
    if not stored.passed:
        raise InputError(f"no trial of run {stored.id} passed, so there is nothing to export")
    count = 0
    with new_file(out) as file:
        for example in examples:
            file.write(to_json(example) + "\n")
            count += 1
    written, passed = counted(count, "different conversation"), counted(stored.passed, "passing trial")
    click.echo(f"Wrote {written}, from {passed}, to {out}.")
