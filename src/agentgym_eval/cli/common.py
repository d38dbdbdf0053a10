"""Options and output that several commands share."""

import contextlib
import errno
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import click

from .._util.files import write_text
from .._util.words import counted, printable
from ..errors import InputError, Unscored, describe
from ..message import to_json
from ..report.ci import run_junit, run_markdown
from ..runs.ledger import DEFAULT_LEDGER
from ..runs.run import Run

F = TypeVar("F", bound=Callable[..., Any])

CHECK_FAILED, BAD_INPUT, INCOMPLETE = 1, 2, 3
_RESUME = "agentgym.resume"

PATH = click.Path(path_type=Path)


class _Output(click.Path):
    """A file that a command writes, in place of any that is there."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(os.fsdecode(super().convert(value, param, ctx)))
        with contextlib.suppress(OSError):  # writing it will say what is wrong
            if path.is_file() and _is_a_database(path):
                self.fail(
                    f"{path} is the ledger or another database; name another file", param, ctx
                )
        return path


def _is_a_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


OUTPUT = _Output(dir_okay=False)


def refuse_ledger(ledger: str | None, *files: Path | None) -> None:
    """For a command that may make its ledger, which `OUTPUT` then cannot know."""
    for file in files:
        if file and ledger and file.resolve() == Path(ledger).resolve():
            raise InputError(f"{file} is the ledger; name another file for the report")


def _file_or_none(context: object, option: object, ledger: str) -> str | None:
    return None if ledger.lower() == "none" else ledger


def _file(context: object, option: object, ledger: str) -> str:
    if ledger.lower() == "none":
        raise click.BadParameter(
            f"this command cannot do without a ledger; a file of that name is ./{ledger}"
        )
    return ledger


# For commands that need a file, and for those whose run may live in memory alone.
ledger_at = functools.partial(
    click.option, "--ledger", show_default=True, metavar="FILE", callback=_file
)
ledger_option = ledger_at(default=DEFAULT_LEDGER, help="The SQLite file that stores the runs.")
optional_ledger_option = ledger_at(
    default=DEFAULT_LEDGER,
    metavar="FILE|none",
    callback=_file_or_none,
    help="The SQLite file that stores the runs. Give none to store nothing.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
markdown_option = click.option(
    "--markdown",
    type=OUTPUT,
    help="Also write a Markdown summary, for a pull request, to this file.",
)
junit_option = click.option(
    "--junit", type=OUTPUT, help="Also write a JUnit XML report to this file."
)
moved_suite_option = click.option(
    "--suite", help="Load the suite from here, if it has moved since the run."
)


def judge_option(command: F) -> F:
    """Add --judge and --no-judge, which the command gets as one `judge`."""

    @click.option(
        "--judge",
        multiple=True,
        metavar="MODEL",
        help="Grade the judged checks with this model. Give it twice to have two models "
        "check each other.",
    )
    @click.option("--no-judge", is_flag=True, help="Leave out the checks that need a judge.")
    @functools.wraps(command)
    def combined(judge: tuple[str, ...], no_judge: bool, **options: Any) -> Any:
        if judge and no_judge:
            raise click.UsageError("give --judge or --no-judge, not both")
        if no_judge:
            return command(judge=False, **options)
        return command(judge=judge or None, **options)

    return cast(F, combined)


def budget_options(command: F) -> F:
    """Add an option for each budget, which the command gets as one `budgets`."""

    @click.option("--max-steps", type=int, help="Limit the agent to this many messages in a trial.")
    @click.option("--max-tokens", type=int, help="Limit the agent to this many tokens in a trial.")
    @click.option(
        "--max-seconds",
        metavar="SECONDS",
        type=float,
        help="Limit the agent to this much working time in a trial.",
    )
    @functools.wraps(command)
    def combined(
        max_steps: int | None, max_tokens: int | None, max_seconds: float | None, **options: Any
    ) -> Any:
        return command(
            budgets=given(max_steps=max_steps, max_tokens=max_tokens, max_seconds=max_seconds),
            **options,
        )

    return cast(F, combined)


def selection_options(command: F) -> F:
    """Add --tasks and --split."""

    def split_ids(context: object, option: object, ids: str | None) -> list[str] | None:
        if ids is None:
            return None
        return [id.strip() for id in ids.split(",") if id.strip()]

    tasks = click.option(
        "--tasks", metavar="ID,ID", callback=split_ids, help="Use only these tasks."
    )
    split = click.option(
        "--split", help="Use only this split. A hold-out split is used only when you name it."
    )
    return tasks(split(command))


@contextlib.contextmanager
def exit_statuses() -> Iterator[None]:
    """Turn expected errors and Ctrl-C into a short message and an exit status."""
    try:
        yield
    except (InputError, Unscored) as error:
        click.echo(f"Error: {printable(describe(error))}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else INCOMPLETE)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        click.echo(
            f"Error: cannot write {error.filename or 'the output'}: {error.strerror}", err=True
        )
        sys.stdout = None  # or Python would try again as it exits, and change the status
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        command = click.get_current_context().meta.get(_RESUME)
        message = "\nInterrupted."
        if command:
            message += f" Finished trials are stored; continue with: {command}"
        click.echo(message, err=True)
        sys.exit(INCOMPLETE)


def offer_resume(run: str | None, ledger: str | None) -> None:
    """Have Ctrl-C name the command that continues this run. A `run` of None means the latest."""
    if ledger is not None:
        command = f"agentgym resume {_address(run or '', ledger)}".rstrip()
        offer_command(click.get_current_context(), command)


def offer_command(context: click.Context, command: str) -> None:
    """Have Ctrl-C name this as the way to continue."""
    context.meta[_RESUME] = command


def given(**options: Any) -> Any:
    """The options that were set, so that the rest keep the SDK's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def others_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Keep what agents and tools print out of our own output."""
    return contextlib.redirect_stdout(sys.stderr)


def echo_result(result: Any, as_json: bool, err: bool = False) -> None:
    """Print anything that has `to_json` and a text of its own."""
    if as_json:
        click.echo(to_json(result.to_json()), err=err)
    else:
        click.echo(str(result), err=err)


def address(run: Run) -> str:
    """The arguments by which another command finds this run."""
    return _address(run.id, str(run.ledger.path))


def _address(run: str, ledger: str) -> str:
    if Path(ledger) == Path(DEFAULT_LEDGER):
        return run
    return f"{run} --ledger {ledger}".lstrip()


def finish(
    run: Run, as_json: bool, markdown: Path | None = None, junit: Path | None = None
) -> None:
    """Print a run, and exit with 3 unless every trial was scored."""
    echo_result(run, as_json)
    if markdown:
        write_text(markdown, run_markdown(run))
    if junit:
        write_text(junit, run_junit(run))
    if run.failed and run.ledger.path and not as_json:
        click.echo(f"\nRead a failed trial with: agentgym show {address(run)}")
    if not run.complete:
        exit_incomplete(run, f"Continue it with: agentgym resume {address(run)}")
    if run.undecided:
        why = "A resume does not play those again."
        if run.not_resumable:
            why = f"The run {run.not_resumable}."
        click.echo(f"Left undecided: {counted(run.undecided, 'trial')}. {why}", err=True)
        sys.exit(INCOMPLETE)


def exit_incomplete(run: Run, advice: str) -> NoReturn:
    if run.ledger.path is None:
        advice = "It was kept in no ledger, so it cannot be continued."
    elif run.not_resumable:
        advice = f"It {run.not_resumable}."
    click.echo(f"The run is incomplete. {advice}", err=True)
    sys.exit(INCOMPLETE)
