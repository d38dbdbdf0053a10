"""The command that has a domain write new tasks."""

import inspect
from pathlib import Path

import click

from ..core.errors import InputError
from ..core.imports import anchor, import_object
from ..domain import load_domain
from ..report import counted, printable
from .common import PATH, given


@click.command()
@click.argument("domain")
@click.option("--count", type=click.IntRange(1, 1_000_000), default=100, show_default=True, help="How many tasks.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same tasks.")
@click.option("--out", type=PATH, metavar="FOLDER", help="[default: DOMAIN-SEED]")
@click.option("--from", "source", metavar="PATH", help="What to make them from, for a domain that takes it.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="An option of the domain's own.")
def generate(domain: str, count: int, seed: int, out: Path | None, source: str | None, settings: list[str]) -> None:
    """Write a suite of new tasks for a domain into a new folder."""
    chosen = load_domain(domain)
    if not chosen.generate:
        raise InputError(f"the domain {chosen.name} has no generator")
    write = import_object(anchor(chosen.generate, chosen.folder))
    options = given(source=source) | {name: value for name, _, value in (text.partition("=") for text in settings)}
    accepted = list(inspect.signature(write).parameters)[3:]  # after the folder, the count and the seed
    for name in options.keys() - accepted:
        raise InputError(f"the generator of {chosen.name} does not take {'--from' if name == 'source' else name}")
    folder = out or Path(f"{chosen.name}-{seed}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name another folder with --out")
        written = write(folder, count, seed, **options)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    click.echo(printable(f"Wrote {counted(written, 'task')} to {folder}. Check them with: agentgym audit {folder}"))
