"""The group of commands, and how errors become exit statuses."""

import sys
from typing import Any

import click

from ..core.errors import InputError, describe
from ..report import printable
from . import grading, reading, running
from .common import BAD_INPUT, INCOMPLETE


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {printable(describe(error))}", err=True)
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished trials are stored; continue with: agentgym resume", err=True)
            sys.exit(INCOMPLETE)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="agentgym-eval")
def main() -> None:
    """Find out whether a tool-using agent works, every time.

    Exit status: 0 done, 2 bad input, 3 unscored or missing trials.
    """


for _command in [running.run, running.resume, reading.report, reading.show, grading.grade]:
    main.add_command(_command)
