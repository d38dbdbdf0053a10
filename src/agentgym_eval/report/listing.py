"""A ledger's runs, a line for each."""

from itertools import islice

from ..core.message import Json
from ..ledger import Ledger
from .layout import aligned
from .run import Run
from .words import one_line, short_commit

_COUNTS = ["planned", "scored", "passed"]


def newest(ledger: Ledger, limit: int) -> list[Json]:
    """The newest first. No other run's plan or trials are read."""
    return [_entry(Run(ledger, id)) for id, _ in islice(ledger.newest_runs(), limit)]


def table(entries: list[Json]) -> str:
    header = ["run", "kind", "suite", "agent", *_COUNTS]
    rows = [[*(one_line(str(entry[name]), 40) for name in header), short_commit(entry["commit"])] for entry in entries]
    return "\n".join(aligned([[*header, "commit"], *rows]))


def _entry(run: Run) -> Json:
    return {
        "run": run.id,
        "kind": run.kind,
        **{part: run.plan[part]["name"] for part in ["suite", "agent", "user"]},
        **{name: getattr(run, name) for name in [*_COUNTS, "failed", "unscored", "missing"]},
        "commit": run.plan["commit"],
    }
