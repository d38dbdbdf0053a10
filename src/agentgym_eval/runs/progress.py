"""Show how far a run has come: as a bar in a terminal, and as lines in a log."""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._util.words import counted, dollars, printable
from ..trial import Trial
from .run import Run
from .summary import participants

SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(run: Run, quiet: bool) -> Iterator[Callable[[Trial], None]]:
    """Print the plan, and yield a callback that advances the progress bar by one trial."""
    if quiet:
        yield lambda trial: None
        return
    print(_starting_line(run), file=sys.stderr)
    if sys.stderr.isatty():
        with _bar(run) as advance:
            yield advance
    else:
        with _lines(run):
            yield lambda trial: None


def _starting_line(run: Run) -> str:
    plan = f"{counted(run.planned, 'trial')} of {counted(len(run.spec.tasks), 'task')} planned"
    if run.finished:
        plan += f", {run.planned - run.finished} to go"
    return printable(f"Starting {run.id}: {plan}; {participants(run.spec)}")


@contextmanager
def _bar(run: Run) -> Iterator[Callable[[Trial], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    tally = Counter(passed=run.passed, failed=run.failed, unscored=run.undecided)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        row = bar.add_task("", total=run.planned, completed=run.finished)

        def advance(trial: Trial) -> None:
            tally[trial.outcome] += 1
            bar.update(
                row,
                advance=1,
                description=", ".join(f"{n} {outcome}" for outcome, n in tally.items()),
            )

        yield advance


@contextmanager
def _lines(run: Run) -> Iterator[None]:
    """Print a line now and then during the block, which must run on an event loop.

    It goes by the clock and not by trials, since CI systems stop a job that is silent for long.
    """

    async def keep_printing() -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LINES)
            print(_line(Run(run.ledger, run.id)), file=sys.stderr, flush=True)

    printing = asyncio.create_task(keep_printing())
    try:
        yield
    finally:
        printing.cancel()


def _line(run: Run) -> str:
    return (
        f"  {len(run.results):,} of {counted(run.planned, 'trial')}: {run.passed:,} passed, "
        f"{run.failed:,} failed, {run.unscored:,} unscored; cost so far: {dollars(run.cost)}"
    )
