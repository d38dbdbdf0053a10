"""The group of commands, and how errors become exit statuses."""

import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click

from ..core.errors import InputError, Unscored, describe
from ..report import printable
from . import (
    authoring,
    datasets,
    gating,
    generating,
    grading,
    judging,
    playing,
    reading,
    recording,
    reviewing,
    running,
    serving,
    tracing,
)
from .common import BAD_INPUT, INCOMPLETE


class _Commands(click.Group):
    """Ours, and those that packages list under `agentgym.commands`, which are imported only when named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group="agentgym.commands").names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((entry.load() for entry in entry_points(group="agentgym.commands", name=cmd_name)), None)

    def invoke(self, ctx: click.Context) -> Any:
        sys.path.append(str(Path.cwd()))  # for imports inside an agent's functions; this process is ours
        try:
            return super().invoke(ctx)
        except (InputError, Unscored) as error:
            click.echo(f"Error: {printable(describe(error))}", err=True)
            sys.exit(BAD_INPUT if isinstance(error, InputError) else INCOMPLETE)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished trials are stored; continue with: agentgym resume", err=True)
            sys.exit(INCOMPLETE)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="agentgym-eval")
def main() -> None:
    """Find out whether a tool-using agent works, every time.

    Exit status: 0 done, 1 a check failed, 2 bad input, 3 unscored or missing trials.
    """


for _module in [
    authoring,
    datasets,
    gating,
    generating,
    grading,
    judging,
    playing,
    reading,
    recording,
    reviewing,
    running,
    serving,
    tracing,
]:
    for _name, _command in vars(_module).items():
        if isinstance(_command, click.Command) and not _name.startswith("_"):  # which belongs to a group
            main.add_command(_command)
