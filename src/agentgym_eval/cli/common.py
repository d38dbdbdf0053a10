"""Options and output that several commands share."""

import contextlib
import errno
import functools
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

PATH, _OUTPUT = click.Path(path_type=Path), click.Path(dir_okay=False, path_type=Path)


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
ledger_option = ledger_at(default=DEFAULT_LEDGER)
optional_ledger_option = ledger_at(
    default=DEFAULT_LEDGER, metavar="FILE|none", callback=_file_or_none
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
markdown_option = click.option(
    "--markdown", type=_OUTPUT, help="Also write a summary for a pull request."
)
junit_option = click.option("--junit", type=_OUTPUT, help="Also write JUnit XML.")
moved_suite_option = click.option("--suite", help="Where the suite is now, if it has moved.")


def judge_option(command: F) -> F:
    """Add --judge and --no-judge, which the command gets as one `judge`."""

    @click.option(
        "--judge", multiple=True, metavar="MODEL", help="Give it twice for a cross-check."
    )
    @click.option("--no-judge", is_flag=True, help="Leave out the checks that need a judge.")
    @functools.wraps(command)
    def combined(judge: tuple[str, ...], no_judge: bool, **options: Any) -> Any:
        if judge and no_judge:
            raise click.UsageError("give --judge or --no-judge, not both")
        return command(judge=False if no_judge else judge or None, **options)

    return cast(F, combined)


def budget_options(command: F) -> F:
    """Add an option for each budget, which the command gets as one `budgets`."""

    @click.option("--max-steps", type=int, help="The agent's budget of messages.")
    @click.option("--max-tokens", type=int, help="The agent's budget of tokens.")
    @click.option("--max-seconds", type=float, help="The agent's budget of working time.")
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
    def split_ids(context: object, option: object, ids: str | None) -> list[str] | None:
        return None if ids is None else [id.strip() for id in ids.split(",") if id.strip()]

    command = click.option("--split", help="Only this split. A hold-out runs only when named.")(
        command
    )
    return click.option("--tasks", metavar="ID,ID", callback=split_ids, help="Only these tasks.")(
        command
    )


@contextlib.contextmanager
def exit_statuses() -> Iterator[None]:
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
        way = f" Finished trials are stored; continue with: {command}" if command else ""
        click.echo(f"\nInterrupted.{way}", err=True)
        sys.exit(INCOMPLETE)


def offer_resume(run: str | None, ledger: str | None) -> None:
    """Have Ctrl-C name the command that continues this run. None is the ledger's latest."""
    if ledger is not None:
        click.get_current_context().meta[_RESUME] = (
            f"agentgym resume {_address(run or '', ledger)}".rstrip()
        )


def given(**options: Any) -> Any:
    """The options that were set, so that the rest keep the SDK's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def others_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Keep what agents and tools print out of our own output."""
    return contextlib.redirect_stdout(sys.stderr)


def echo_result(result: Any, as_json: bool, err: bool = False) -> None:
    """Print anything that has `to_json` and a text of its own."""
    click.echo(to_json(result.to_json()) if as_json else str(result), err=err)


def address(run: Run) -> str:
    """The arguments by which another command finds this run."""
    return _address(run.id, str(run.ledger.path))


def _address(run: str, ledger: str) -> str:
    return run if Path(ledger) == Path(DEFAULT_LEDGER) else f"{run} --ledger {ledger}".lstrip()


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
        why = (
            f"The run {run.not_resumable}."
            if run.not_resumable
            else "A resume does not play those again."
        )
        click.echo(f"Left undecided: {counted(run.undecided, 'trial')}. {why}", err=True)
        sys.exit(INCOMPLETE)


def exit_incomplete(run: Run, way_on: str) -> NoReturn:
    if run.ledger.path is None:
        way_on = "It was kept in no ledger, so it cannot be continued."
    elif run.not_resumable:
        way_on = f"It {run.not_resumable}."
    click.echo(f"The run is incomplete. {way_on}", err=True)
    sys.exit(INCOMPLETE)
