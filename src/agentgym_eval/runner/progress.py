"""What a run shows on standard error while it goes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..core.trial import Trial
from ..report import Run, counted, printable
from ..report.text import cast


@contextmanager
def progress(run: Run, quiet: bool) -> Iterator[Callable[[Trial], None]]:
    if not quiet:
        left = f", {run.planned - run.finished} to go" if run.finished else ""
        plan = f"{counted(run.planned, 'trial')} of {counted(len(run.plan['tasks']), 'task')} planned{left}"
        print(printable(f"Starting {run.id}: {plan}; {cast(run.plan)}"), file=sys.stderr)
    if quiet or not sys.stderr.isatty():
        yield lambda trial: None
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    tally = Counter(passed=run.passed, failed=run.failed, unscored=run.undecided)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        row = bar.add_task("", total=run.planned, completed=run.finished)

        def advance(trial: Trial) -> None:
            tally[trial.outcome] += 1
            bar.update(row, advance=1, description=", ".join(f"{n} {outcome}" for outcome, n in tally.items()))

        yield advance
