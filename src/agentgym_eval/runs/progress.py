"""Lines of progress for a log, where a bar cannot be drawn."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .._util.words import counted, dollars
from .run import Run

SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress_lines(run: Run) -> Iterator[None]:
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
