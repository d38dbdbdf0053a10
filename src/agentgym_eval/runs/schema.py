"""The tables of a ledger, and the migrations that create them."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    from sqlite_utils import Database


def _create(db: "Database") -> None:
    """`plan` holds a `RunSpec`. A row of `trials` is one attempt, and its `model` is the agent."""
    db.execute("CREATE TABLE runs (id TEXT PRIMARY KEY, started TEXT NOT NULL, plan TEXT NOT NULL)")
    db.execute(
        """CREATE TABLE trials (
            id INTEGER PRIMARY KEY, run TEXT NOT NULL REFERENCES runs, finished TEXT NOT NULL,
            task TEXT NOT NULL, number INTEGER NOT NULL, seed INTEGER NOT NULL,
            outcome TEXT NOT NULL, stop TEXT NOT NULL, reason TEXT NOT NULL, usage TEXT NOT NULL,
            figures TEXT NOT NULL,
            "commit" TEXT, model TEXT NOT NULL, prompt_version TEXT NOT NULL,
            suite_version TEXT NOT NULL, grader_version TEXT NOT NULL, record TEXT NOT NULL
        )"""
    )
    db.execute("CREATE INDEX runs_by_start ON runs (started, id)")
    db.execute("CREATE INDEX trials_by_run ON trials (run, finished)")
    db.execute(
        "CREATE TABLE labels (id INTEGER PRIMARY KEY, added TEXT NOT NULL, record TEXT NOT NULL)"
    )
    for table in ["runs", "trials", "labels"]:
        _append_only(db, table)


def _append_only(db: "Database", table: str) -> None:
    for event in ["UPDATE", "DELETE"]:
        db.execute(
            f"CREATE TRIGGER {table}_no_{event.lower()} BEFORE {event} ON {table} "
            "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
        )


# The schema's versions. Add a step for each change, and never edit one that was released.
_VERSIONS = {"1": _create}


def migrate(db: "Database", path: Path | None, create: bool) -> None:
    """Bring a ledger's tables up to date, and refuse a file that is not a ledger we can read."""
    from sqlite_utils import Migrations

    migrations = Migrations("agentgym")
    for name, step in _VERSIONS.items():
        migrations(name=name)(step)
    with db.atomic():  # one view of the file, which another process may be creating
        applied = {step.name for step in migrations.applied(db)}
        tables = db.table_names()
    if not tables and not create:
        raise InputError(
            f"{path} is empty; if it is a copy of a ledger, it lacks the -wal file beside that"
        )
    if tables and not applied:
        raise InputError(f"{path} is a database, but not a ledger; name another file with --ledger")
    if applied - _VERSIONS.keys():
        raise InputError(f"{path} was written by a newer agentgym-eval; upgrade to open it")
    if _VERSIONS.keys() - applied:
        db.execute("PRAGMA journal_mode = WAL")
        with db.conn:
            db.execute("BEGIN IMMEDIATE")
            migrations.apply(db)
    db.execute("PRAGMA synchronous = NORMAL")
