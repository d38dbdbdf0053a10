"""The command that turns a run into fine-tuning data."""

from pathlib import Path

import click
import orjson

from ..core.errors import InputError
from ..core.files import new_file
from ..ledger import Ledger
from ..report import Run
from .common import ledger_option


@click.command()
@click.argument("run", required=False)
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="FILE", help="A new .jsonl file.")
@click.option("--parsed-arguments", is_flag=True, help="Arguments as objects, for Hugging Face's chat templates.")
@click.option("--suite", help="Where the suite is now, if it has moved.")
@ledger_option
def dataset(run: str | None, out: Path, parsed_arguments: bool, suite: str | None, ledger: str) -> None:
    """Write a run's passing trials as chat-format JSON Lines, for fine-tuning."""
    from ..rl import demonstrations

    stored = Run(Ledger(ledger), run)
    examples = demonstrations(stored, suite, parsed_arguments)
    if not stored.passed:
        raise InputError(f"no trial of run {stored.id} passed, so there is nothing to export")
    with new_file(out) as file:
        count = len([file.write(orjson.dumps(example).decode() + "\n") for example in examples])
    click.echo(f"Wrote {count:,} different conversations, from {stored.passed:,} passing trials, to {out}.")
