"""The `agentgym` command. It stands outside the SDK, so that its help loads none of it."""

import codecs
import gc
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

# For each section of the help, its commands and the modules of `agentgym_eval.cli` that hold them.
_SECTIONS = {
    "Run an agent": {"run": "run", "resume": "run", "mcp": "run", "play": "play"},
    "Read results": {
        "runs": "results",
        "report": "results",
        "failures": "results",
        "show": "results",
        "compare": "gate",
        "health": "gate",
    },
    "Gate a change": {"gate": "gate", "baseline": "gate", "plan": "gate", "merge": "gate"},
    "Write tasks": {
        "init": "suite",
        "generate": "suite",
        "audit": "audit",
        "approve": "approve",
        "record": "suite",
        "schema": "suite",
    },
    "Grade again": {"regrade": "grading", "grade": "grading"},
    "Check judge and user": {"label": "judge", "calibrate": "judge", "review": "judge"},
    "Watch production": {"monitor": "production", "task": "production", "export": "production"},
    "Train": {"dataset": "results"},
}
_MODULES = {name: module for commands in _SECTIONS.values() for name, module in commands.items()}


def _plugin_commands() -> Any:
    """The entry points by which other packages add commands."""
    from importlib.metadata import entry_points

    return entry_points(group="agentgym.commands")


def _restart_if_arguments_are_garbled() -> None:
    """Restart in UTF-8 mode if the locale is ASCII and an argument is not.

    Only in that mode can Python use such an argument both as text and as a file name.
    """
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv[1:]).isascii():
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _prepare_streams() -> None:
    """Prevent encoding errors in any locale, and write files and pipes in UTF-8, as JSON needs."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    stdin = sys.stdin
    if isinstance(stdin, io.TextIOWrapper) and codecs.lookup(stdin.encoding).name == "ascii":
        stdin.reconfigure(encoding="utf-8", errors="replace")


def _refuse_repeated_options(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Refuse an option that takes one value and is given twice. Click would keep only the last."""
    inner = click.Context(command, ctx, command.name, resilient_parsing=True)
    _, rest, given = command.make_parser(inner).parse_args(list(args))
    for option in given:
        if (
            not isinstance(option, click.Option)
            or option.multiple
            or option.is_flag
            or option.count
        ):
            continue
        if given.count(option) > 1:
            name = max(option.opts, key=len)
            raise click.UsageError(f"{name} takes one value, and was given more than once", inner)
    if isinstance(command, click.Group) and rest:
        subcommand = command.get_command(inner, rest[0])
        if subcommand:
            _refuse_repeated_options(subcommand, inner, rest[1:])


class _Commands(click.Group):
    """The SDK's commands and those that packages add. Each is imported only when it is used."""

    _is_command_line = False

    def main(self, *arguments: Any, **options: Any) -> Any:
        self._is_command_line = not arguments and options.get("args") is None
        if self._is_command_line:
            _restart_if_arguments_are_garbled()
        _prepare_streams()
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULES, *sorted(_plugin_commands().names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name in _MODULES:
            return getattr(import_module(f"agentgym_eval.cli.{_MODULES[cmd_name]}"), cmd_name)
        if cmd_name in _plugin_commands().names:
            return _plugin_commands()[cmd_name].load()
        raise click.NoSuchCommand(cmd_name, possibilities=self.list_commands(ctx), ctx=ctx)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:  # as it is while a shell completes a word
            _refuse_repeated_options(command, ctx, rest)
        if self._is_command_line:
            gc.freeze()  # what has been imported stays, and is slow to collect at exit
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {**_SECTIONS, "For one domain": sorted(_plugin_commands().names)}
        with formatter.section("Commands, each with its own --help"):
            formatter.write_dl(
                [(title, ", ".join(names)) for title, names in sections.items() if names]
            )

    def invoke(self, ctx: click.Context) -> Any:
        # At the default threshold, garbage collection takes a fifth of a command's time. This
        # process is ours, so we may change it.
        gc.set_threshold(50_000)
        sys.path.append(str(Path.cwd()))  # for imports inside an agent's functions
        from agentgym_eval.cli.common import exit_statuses

        with exit_statuses():
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 a check failed, 2 bad input, 3 incomplete.",
)
@click.version_option(package_name="agentgym-eval")
def main() -> None:
    """Find out whether a tool-using agent works, every time.

    Try: agentgym run retail --agent flaky:0.1 --trials 8
    """
