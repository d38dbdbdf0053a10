"""Options and output that several commands share."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from ..core.message import to_json
from ..ledger import DEFAULT_LEDGER
from ..report import Run

F = TypeVar("F", bound=Callable[..., Any])

BAD_INPUT, INCOMPLETE = 2, 3

ledger_option = click.option("--ledger", default=DEFAULT_LEDGER, show_default=True, metavar="FILE")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
judge_option = click.option("--no-judge", is_flag=True, help="Leave out the checks that need a judge.")


def given(**options: Any) -> Any:
    """The options that were set, so that the rest keep the SDK's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def others_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Keep what agents and tools print out of our own output."""
    return contextlib.redirect_stdout(sys.stderr)


def finish(run: Run, as_json: bool) -> None:
    """Print a run, and exit with 3 if it is incomplete."""
    click.echo(to_json(run.to_json()) if as_json else str(run))
    where = run.id if str(run.ledger.path) == DEFAULT_LEDGER else f"{run.id} --ledger {run.ledger.path}"
    if run.failed and not as_json:
        click.echo(f"\nRead a failed trial with: agentgym show {where}")
    if not run.complete:
        click.echo(f"The run is incomplete. Continue it with: agentgym resume {where}", err=True)
        sys.exit(INCOMPLETE)
