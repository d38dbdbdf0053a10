"""The append-only SQLite file in which runs and trials are kept."""

import os
import sqlite3
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any

import orjson
from pydantic import TypeAdapter

from ..errors import InputError, unknown
from ..message import Json, to_json
from ..redaction import redact, redact_json
from ..trial import Trial
from .attempts import Attempt, CutOff, Figures
from .copies import WritingMark
from .schema import migrate
from .spec import RunSpec

__all__ = ["DEFAULT_LEDGER", "Attempt", "Ledger", "dump_trial", "load_trial"]

DEFAULT_LEDGER = ".agentgym/ledger.db"


class Ledger:
    """The SQLite file of runs, trials and labels. With None for a path, it is kept in memory.

    Each trial is committed as it ends, so a killed run loses only those in flight.
    """

    def __init__(self, path: str | PathLike[str] | None, create: bool = False) -> None:
        from sqlite_utils import Database

        self.path = None if path is None else Path(path)
        if self.path and not create and not self.path.is_file():
            raise InputError(
                f"there is no ledger at {self.path}; start a run, or name one with --ledger"
            )
        self._lock = threading.RLock()
        with self._access():
            if self.path and not self.path.parent.exists():
                _make_folder(self.path.parent)
            connection = sqlite3.connect(
                _address(self.path), timeout=60, check_same_thread=False, uri=True
            )
            self._mark = WritingMark(connection, self.path) if self.path else None
            weakref.finalize(self, _close, connection, self._mark, self._lock, os.getpid())
            if self._mark and self._mark.lacks_its_log():
                raise InputError(
                    f"{self.path} may lack trials: it was copied while a run wrote to it or after "
                    "a kill, without the -wal file beside it. Run `agentgym runs` on the original, "
                    "and copy that again. If the original is gone, accept what is left with: "
                    f"sqlite3 {self.path} 'PRAGMA user_version = 0'"
                )
            self._db = Database(connection, execute_plugins=False)
            migrate(self._db, self.path, create=create or not self.path)
            self.checkpoint()  # in case its last writer was killed

    def add_run(self, spec: RunSpec) -> str:
        """Store a new run and return its id. Only `RunWriter` calls this and `add_trial`."""
        now = datetime.now(UTC)
        while True:  # two runs of the same second may draw the same digits
            run = f"{now:%Y%m%d-%H%M%S}-{token_hex(2)}"
            if not self._query("SELECT id FROM runs WHERE id = ?", run):
                break
        plan = redact_json(to_json(spec.to_json()))
        self._insert("runs", {"id": run, "started": now.isoformat(), "plan": plan})
        return run

    def amend_run(self, run: str, changes: Json) -> None:
        """Note changes for `RunSpec.amended`. They are a label, since a run's row never changes."""
        self.add_labels([{"amends": run, **changes}])

    def add_trial(
        self, run: str, trial: Trial, spec: RunSpec, cut_off: CutOff | None = None
    ) -> Attempt:
        """Store a trial, together with the commit and the versions in `spec`."""
        reason = redact(trial.reason)
        usage = trial.usage
        figures = Figures.of(trial, cut_off)
        row = {
            "run": run,
            "finished": datetime.now(UTC).isoformat(),
            "task": trial.task,
            "number": trial.number,
            "seed": trial.seed,
            "outcome": trial.outcome,
            "stop": trial.stop.value,
            "reason": reason,
            "usage": to_json(usage),
            "figures": figures.dump(),
            "record": dump_trial(trial),
            "prompt_version": spec.versions.prompt,
            "suite_version": spec.versions.suite,
            "grader_version": spec.versions.grader,
            "commit": spec.commit,
            "model": spec.agent.name,
        }
        return Attempt(
            id=self._insert("trials", row),
            task=trial.task,
            number=trial.number,
            outcome=trial.outcome,
            stop=trial.stop.value,
            reason=reason,
            usage=usage,
            figures=figures,
        )

    def find_run(self, run: str | None = None) -> tuple[str, RunSpec]:
        """The id and spec of a run, given the start or end of its id. None is the latest."""
        latest = [id for (id,) in self._query("SELECT id FROM runs ORDER BY started DESC LIMIT 20")]
        if not latest:
            raise InputError(f"the ledger {self.path} holds no runs")
        matches = latest[:1]
        if run:
            matches = self.matching(run)
        if not matches:
            raise InputError(unknown("run", run, latest))
        if len(matches) > 1:
            raise InputError(f"{len(matches)} runs match {run!r}")
        return matches[0], self._spec(matches[0])

    def matching(self, part: str) -> list[str]:
        """The ids of the runs that start or end with `part`. An exact match comes alone."""
        found = self._query("SELECT id FROM runs WHERE id = ?", part)
        if not found:
            sql = "SELECT id FROM runs WHERE ? IN (substr(id, 1, ?), substr(id, ?))"
            found = self._query(sql, part, len(part), -len(part))
        return [id for (id,) in found]

    def attempts(self, run: str) -> list[Attempt]:
        """Every attempt of a run, oldest first."""
        rows = self._query(
            f"SELECT {', '.join(Attempt._fields)} FROM trials WHERE run = ? ORDER BY id", run
        )
        return [
            Attempt._make((*row[:-2], orjson.loads(row[-2]), Figures.parse(row[-1])))
            for row in rows
        ]

    def newest_attempt(self, run: str) -> int:
        """The id of the attempt that was stored last, or 0."""
        return self._query("SELECT max(id) FROM trials WHERE run = ?", run)[0][0] or 0

    def trial(self, attempt: Attempt) -> Trial:
        """Read an attempt's whole trial, with its transcript."""
        ((record,),) = self._query("SELECT record FROM trials WHERE id = ?", attempt.id)
        trial = load_trial(record)
        if attempt.awaits_grade and attempt.figures.unscored is None:
            # Release 0.1.0 did not mark the scores that met an outage.
            scores = [
                replace(score, outage=score.reason.startswith("the judge model "))
                for score in trial.scores
            ]
            return replace(trial, scores=tuple(scores))
        return trial

    def add_labels(self, labels: Iterable[Json]) -> None:
        """Store the labels in one transaction."""
        with self._writing(), self._db.atomic():
            for label in labels:
                self._insert(
                    "labels",
                    {"added": datetime.now(UTC).isoformat(), "record": redact_json(to_json(label))},
                )

    def labels(self) -> list[Json]:
        return [
            orjson.loads(record)
            for (record,) in self._query("SELECT record FROM labels ORDER BY id")
        ]

    def runs(self) -> list[tuple[str, RunSpec]]:
        """Every run's id and spec, oldest first."""
        amendments = self._amendments()
        return [
            (id, _read_spec(stored, amendments[id]))
            for id, stored in self._query("SELECT id, plan FROM runs ORDER BY started")
        ]

    def newest_runs(self, before: str | None = None) -> Iterator[tuple[str, RunSpec]]:
        """Yield the id and spec of each run, or of those before one run, newest first."""
        earlier = "? IS NULL OR started < (SELECT started FROM runs WHERE id = ?)"
        for (id,) in self._query(
            f"SELECT id FROM runs WHERE {earlier} ORDER BY started DESC", before, before
        ):
            yield id, self._spec(id)

    def _spec(self, run: str) -> RunSpec:
        ((stored,),) = self._query("SELECT plan FROM runs WHERE id = ?", run)
        return _read_spec(stored, self._amendments()[run])

    def _amendments(self) -> defaultdict[str, list[Json]]:
        """By run, what resumes have changed, oldest first."""
        found = defaultdict[str, list[Json]](list)
        sql = "SELECT record FROM labels WHERE record LIKE ? ORDER BY added"
        for (record,) in self._query(sql, '{"amends":%'):
            changes = orjson.loads(record)
            found[changes["amends"]].append(changes)
        return found

    def merge(self, other: "Ledger") -> tuple[int, int]:
        """Copy in what another ledger has and this one lacks, in one transaction.

        Returns how many runs and how many trials were copied.
        """
        if self.path and other.path and self.path.samefile(other.path):
            return 0, 0  # copying would wait for its own lock
        with self._writing():
            self._db.execute("ATTACH ? AS other", [str(other.path)])
            try:
                with self._db.conn:
                    self._db.execute("BEGIN IMMEDIATE")
                    self._check_no_clash(other)
                    runs = self._copy("runs", "id")
                    trials = self._copy("trials", "run, finished, task, number")
                    self._copy("labels", "added, record")
            finally:
                self._db.execute("DETACH other")
        return runs, trials

    def _check_no_clash(self, other: "Ledger") -> None:
        clashes = self._query(
            "SELECT id FROM other.runs JOIN main.runs AS own USING (id) WHERE own.plan != runs.plan"
        )
        if clashes:
            (id,) = clashes[0]
            raise InputError(f"{self.path} and {other.path} hold different runs with the id {id}")

    def _copy(self, table: str, key: str) -> int:
        """Copy the attached ledger's rows whose `key` is new here, and return how many."""
        columns = ", ".join(
            f'"{c.name}"' for c in self._db[table].columns if not (c.is_pk and c.type == "INTEGER")
        )
        new_keys = f"SELECT {key} FROM other.{table} EXCEPT SELECT {key} FROM main.{table}"
        return self._db.conn.execute(
            f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM other.{table} "
            f"WHERE ({key}) IN ({new_keys}) ORDER BY rowid"
        ).rowcount

    def checkpoint(self) -> None:
        """Checkpoint the write-ahead log, so that the file can be copied by itself.

        This also happens when the process ends.
        """
        with self._access():
            if self._mark and self._mark.is_set():
                self._mark.clear()

    def _mark_written(self) -> None:
        if self._mark and not self._db.conn.in_transaction:
            self._mark.set()

    def _insert(self, table: str, row: Json) -> int:
        columns = ", ".join(f'"{column}"' for column in row)
        sql = f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})"
        with self._access():
            id = self._db.execute(sql, tuple(row.values())).lastrowid
            # Marking comes second, so that whoever clears the mark also checkpoints this row.
            self._mark_written()
        return id or 0

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Mark the file during one large write, and checkpoint it afterwards."""
        with self._access():
            self._mark_written()
            try:
                yield
            finally:
                self._mark_written()
                self.checkpoint()

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with self._access():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def _access(self) -> Iterator[None]:
        """Let one thread at a time use the connection, and turn its errors into `InputError`."""
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot use the ledger {self.path}: {error}") from None


def _read_spec(stored: str, amendments: list[Json]) -> RunSpec:
    spec = RunSpec.from_json(orjson.loads(stored))
    for changes in amendments:
        spec = spec.amended(changes)
    return spec


@cache
def _trial_adapter() -> TypeAdapter[Trial]:
    return TypeAdapter(Trial)


def dump_trial(trial: Trial) -> str:
    """Convert a trial to the JSON that the ledger stores, with API keys redacted."""
    record = _trial_adapter().dump_json(trial, exclude={"world"}, exclude_defaults=True)
    return redact_json(record.decode())


def load_trial(record: str) -> Trial:
    return _trial_adapter().validate_json(record)


def _address(path: Path | None) -> str:
    """Return the URI by which SQLite opens the ledger."""
    if path is None:
        return ":memory:"
    uri = path.resolve().as_uri()
    # Even a reader makes a log beside the file, unless it is told that the file cannot change.
    read_only = not os.access(path.parent, os.W_OK)
    if read_only and path.exists() and not Path(f"{path}-wal").exists():
        uri += "?immutable=1"
    return uri


def _make_folder(folder: Path) -> None:
    """Create the ledger's folder. Git ignores the default one, since it holds transcripts."""
    folder.mkdir(parents=True, exist_ok=True)
    if folder.name == Path(DEFAULT_LEDGER).parent.name:
        (folder / ".gitignore").write_text("*\n")


def _close(
    connection: sqlite3.Connection, mark: WritingMark | None, lock: "threading.RLock", opener: int
) -> None:
    with lock:
        if mark and mark.ours and os.getpid() == opener:
            # Wait only briefly: garbage collection may have paused another writer to run this.
            connection.execute("PRAGMA busy_timeout = 1000")
            mark.clear()
        connection.close()
