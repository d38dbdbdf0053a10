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

# For each job, its commands and the modules of `agentgym_eval.cli` that hold them.
_JOBS = {
    "Run an agent": {"run": "run", "resume": "run", "mcp": "run", "play": "play"},
    "Read results": {
        "runs": "results",
        "report": "results",
        "show": "results",
        "compare": "gate",
        "health": "gate",
    },
    "Gate a change": {"gate": "gate", "baseline": "gate", "plan": "gate", "merge": "gate"},
    "Write tasks": {
        "init": "suite",
        "generate": "suite",
        "audit": "suite",
        "record": "suite",
        "schema": "suite",
    },
    "Grade again": {"regrade": "results", "grade": "results"},
    "Check judge and user": {"label": "judge", "calibrate": "judge", "review": "judge"},
    "Watch production": {"monitor": "production", "task": "production", "export": "production"},
    "Train": {"dataset": "results"},
}
_MODULES = {name: module for commands in _JOBS.values() for name, module in commands.items()}


def _added() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="agentgym.commands")


def _restart_if_arguments_are_garbled() -> None:
    """Under an ASCII locale, Python can take other letters for both text and file names only in its UTF-8 mode."""
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv[1:]).isascii():
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _prepare_streams() -> None:
    """Whatever the locale, no character may end a command, and files and pipes get UTF-8, as JSON must be."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    if (
        isinstance(sys.stdin, io.TextIOWrapper)
        and codecs.lookup(sys.stdin.encoding).name == "ascii"
    ):
        sys.stdin.reconfigure(encoding="utf-8", errors="replace")


class _Commands(click.Group):
    """Ours, and those that packages add. Each is imported only when it is named."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        if not arguments and options.get("args") is None:
            _restart_if_arguments_are_garbled()
        _prepare_streams()
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULES, *sorted(_added().names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name in _MODULES:
            return getattr(import_module(f"agentgym_eval.cli.{_MODULES[cmd_name]}"), cmd_name)
        if cmd_name in _added().names:
            return _added()[cmd_name].load()
        raise click.NoSuchCommand(cmd_name, possibilities=self.list_commands(ctx), ctx=ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        jobs = {**_JOBS, "For one domain": sorted(_added().names)}
        with formatter.section("Commands, each with its own --help"):
            formatter.write_dl([(job, ", ".join(names)) for job, names in jobs.items() if names])

    def invoke(self, ctx: click.Context) -> Any:
        # This process is ours. At the default threshold, a fifth of a command's time goes to looking for garbage.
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
