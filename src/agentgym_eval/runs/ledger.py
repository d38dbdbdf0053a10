"""The append-only SQLite file in which runs and trials are kept."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from operator import itemgetter
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import orjson
from pydantic import TypeAdapter

from ..errors import InputError, unknown
from ..message import Json, to_json
from ..redaction import redact, redact_json
from ..trial import Outcome, Stop, Trial, UnscoredKind
from .copies import WritingMark
from .spec import RunSpec

if TYPE_CHECKING:
    from sqlite_utils import Database

DEFAULT_LEDGER = ".agentgym/ledger.db"

CutOff = Literal["killed", "interrupted"]
"""How an attempt ended that was not played to its end: its process or worker died, or the run was stopped."""


class Figures(NamedTuple):
    """What reports need to know of a trial, stored beside it so that no transcript is read."""

    unscored: UnscoredKind | None
    """Why the trial is unscored. It is None in any trial of release 0.1.0, which did not store it."""
    crashes: dict[str, int]
    """How many calls crashed each tool."""
    credit: float | None
    first_wrong_step: int | None
    dimensions: Mapping[Any, float]
    measures: dict[str, float]
    failed: list[str]
    """The required checks that failed."""
    forbidden: list[str]
    advisory: list[str]
    """The advisory checks that failed."""
    scores: dict[str, float | None]
    judged: dict[str, float | None]
    """The scores that a judge was asked for. None awaits a person's review."""
    user: Json | None
    """The fields of the trial's `UserRecord`."""
    models: Sequence[Sequence[str]]
    """Each pair of a role and a model that answered for it."""
    cut_off: CutOff | None

    @classmethod
    def of(cls, trial: Trial, cut_off: CutOff | None) -> "Figures":
        scores = trial.scores
        models = [(r.role, r.answered_by) for r in trial.requests if r.answered_by]
        user = None
        if trial.user:
            user = orjson.loads(to_json(trial.user))
        return cls(
            unscored=trial.unscored_kind,
            crashes=trial.crashes,
            credit=None if trial.outage else trial.least_credit,
            first_wrong_step=trial.first_wrong_step,
            dimensions=trial.dimensions,
            measures=trial.measures,
            failed=[score.name for score in scores if score.failed and score.required],
            forbidden=trial.forbidden,
            advisory=[score.name for score in scores if score.failed and not score.required],
            scores={score.name: score.value for score in scores},
            judged={score.name: score.value for score in scores if score.case},
            user=user,
            models=list(dict.fromkeys(models)),
            cut_off=cut_off,
        )

    @classmethod
    def parse(cls, text: str) -> "Figures":
        """Read stored figures. This runs once for each trial of a run, so it avoids keywords."""
        data = orjson.loads(text)
        data.setdefault("cut_off", None)
        if "unscored" not in data:  # release 0.1.0
            data.update(unscored=None, crashes={})
        return cls._make(_figure_values(data))

    def dump(self) -> str:
        data = self._asdict()
        if self.cut_off is None:
            del data["cut_off"]
        return to_json(data)


_figure_values = itemgetter(*Figures._fields)


class Attempt(NamedTuple):
    """A stored trial without its transcript."""

    id: int
    task: str
    number: int
    outcome: Outcome
    stop: str
    reason: str
    usage: dict[str, Json]
    """Tokens and cost for each role that made a request."""
    figures: Figures

    @property
    def unscored_kind(self) -> UnscoredKind | None:
        if self.outcome != "unscored":
            return None
        if self.figures.unscored:
            return self.figures.unscored
        # Release 0.1.0 did not store the kind.
        judge_down = Stop(self.stop).normal and ": the judge model " in self.reason
        return "outage" if self.stop == Stop.OUTAGE or judge_down else "undecided"

    @property
    def outage(self) -> bool:
        return self.unscored_kind in ("outage", "reported outage")

    @property
    def undecided(self) -> bool:
        return self.unscored_kind == "undecided"

    @property
    def cut_off(self) -> CutOff | None:
        return self.figures.cut_off

    @property
    def awaits_grade(self) -> bool:
        """The conversation ended normally, and only an outage of a judge or grader left it unscored."""
        return self.outage and Stop(self.stop).normal


def _create(db: "Database") -> None:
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


@cache
def _trials() -> TypeAdapter[Trial]:
    return TypeAdapter(Trial)


def dump_trial(trial: Trial) -> str:
    return redact_json(
        _trials().dump_json(trial, exclude={"world"}, exclude_defaults=True).decode()
    )


def load_trial(record: str) -> Trial:
    return _trials().validate_json(record)


def _address(path: Path | None) -> str:
    """Even a reader makes a log beside the file, unless it is told that nothing can change there."""
    if path is None:
        return ":memory:"
    frozen = (
        not os.access(path.parent, os.W_OK) and path.exists() and not Path(f"{path}-wal").exists()
    )
    return path.resolve().as_uri() + "?immutable=1" * frozen


def _make_folder(folder: Path) -> None:
    """Our own folder holds transcripts, production's too, which `git add .` should not publish."""
    folder.mkdir(parents=True, exist_ok=True)
    if folder.name == Path(DEFAULT_LEDGER).parent.name:
        (folder / ".gitignore").write_text("*\n")


def _close(
    connection: sqlite3.Connection, mark: WritingMark | None, lock: "threading.RLock", opener: int
) -> None:
    with lock:
        if mark and mark.ours and os.getpid() == opener:
            connection.execute(
                "PRAGMA busy_timeout = 1000"
            )  # the collector may have stopped another writer for us
            mark.clear()
        connection.close()


class Ledger:
    """Each trial is committed as it ends, so a killed run loses only those in flight. None is in memory."""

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
                    f"{self.path} may lack trials: it was copied while a run wrote to it or after a kill, without the "
                    "-wal file beside it. Run `agentgym runs` on the original, and copy that again. If the original "
                    f"is gone, accept what is left with: sqlite3 {self.path} 'PRAGMA user_version = 0'"
                )
            self._db = Database(connection, execute_plugins=False)
            self._migrate(create or not self.path)
            self.settle()  # in case its last writer was killed

    def settle(self) -> None:
        """Make the one file whole, so that it can be copied. It happens by itself when the process ends."""
        with self._access():
            if self._mark and self._mark.is_set():
                self._mark.clear()

    def _mark_written(self) -> None:
        if self._mark and not self._db.conn.in_transaction:
            self._mark.set()

    def _migrate(self, create: bool) -> None:
        from sqlite_utils import Migrations

        db, migrations = self._db, Migrations("agentgym")
        for name, step in _VERSIONS.items():
            migrations(name=name)(step)
        with db.atomic():  # one view of the file, which another process may be creating
            applied = {step.name for step in migrations.applied(db)}
            tables = db.table_names()
        if not tables and not create:
            raise InputError(
                f"{self.path} is empty; if it is a copy of a ledger, it lacks the -wal file beside that"
            )
        if tables and not applied:
            raise InputError(
                f"{self.path} is a database, but not a ledger; name another file with --ledger"
            )
        if applied - _VERSIONS.keys():
            raise InputError(
                f"{self.path} was written by a newer agentgym-eval; upgrade to open it"
            )
        if _VERSIONS.keys() - applied:
            db.execute("PRAGMA journal_mode = WAL")
            with db.conn:
                db.execute("BEGIN IMMEDIATE")
                migrations.apply(db)
        db.execute("PRAGMA synchronous = NORMAL")

    def add_run(self, spec: RunSpec) -> str:
        """Store a new run and return its id. Only `RunWriter` calls this and `add_trial`."""
        now = datetime.now(UTC)
        run = f"{now:%Y%m%d-%H%M%S}-{token_hex(2)}"
        self._insert(
            "runs",
            {"id": run, "started": now.isoformat(), "plan": redact_json(to_json(spec.to_json()))},
        )
        return run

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
        id = self._insert("trials", row)
        return Attempt(
            id, trial.task, trial.number, trial.outcome, trial.stop.value, reason, usage, figures
        )

    def find_run(self, run: str | None = None) -> tuple[str, RunSpec]:
        """The id and spec of a run, given the start or end of its id. None is the latest."""
        latest = [id for (id,) in self._query("SELECT id FROM runs ORDER BY started DESC LIMIT 20")]
        if not latest:
            raise InputError(f"the ledger {self.path} holds no runs")
        matches = self.matching(run) if run else latest[:1]
        if len(matches) != 1:
            raise InputError(
                f"{len(matches)} runs match {run!r}" if matches else unknown("run", run, latest)
            )
        return matches[0], self._spec(matches[0])

    def matching(self, part: str) -> list[str]:
        """The ids of the runs that start or end with this."""
        found = self._query("SELECT id FROM runs WHERE id = ?", part) or self._query(
            "SELECT id FROM runs WHERE ? IN (substr(id, 1, ?), substr(id, ?))",
            part,
            len(part),
            -len(part),
        )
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
        trial = load_trial(self._query("SELECT record FROM trials WHERE id = ?", attempt.id)[0][0])
        if (
            attempt.awaits_grade and attempt.figures.unscored is None
        ):  # release 0.1.0 did not mark such scores
            scores = [
                replace(score, outage=score.reason.startswith("the judge model "))
                for score in trial.scores
            ]
            return replace(trial, scores=tuple(scores))
        return trial

    def add_labels(self, labels: Iterable[Json]) -> None:
        """Store all of them or none."""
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
        return [
            (id, RunSpec.from_json(orjson.loads(stored)))
            for id, stored in self._query("SELECT id, plan FROM runs ORDER BY started")
        ]

    def newest_runs(self, before: str | None = None) -> Iterator[tuple[str, RunSpec]]:
        """The same, or those before one run, newest first. Specs are read only as far as they are wanted."""
        earlier = "? IS NULL OR started < (SELECT started FROM runs WHERE id = ?)"
        for (id,) in self._query(
            f"SELECT id FROM runs WHERE {earlier} ORDER BY started DESC", before, before
        ):
            yield id, self._spec(id)

    def _spec(self, run: str) -> RunSpec:
        ((stored,),) = self._query("SELECT plan FROM runs WHERE id = ?", run)
        return RunSpec.from_json(orjson.loads(stored))

    def merge(self, other: "Ledger") -> tuple[int, int]:
        """Copy in what another ledger has and this one lacks, all or nothing. Returns how many runs and trials."""
        if (
            self.path and other.path and self.path.samefile(other.path)
        ):  # it would wait for its own lock
            return 0, 0
        with self._writing():
            self._db.execute("ATTACH ? AS other", [str(other.path)])
            try:
                with self._db.conn:
                    self._db.execute("BEGIN IMMEDIATE")
                    clash = "SELECT id FROM other.runs JOIN main.runs AS own USING (id) WHERE own.plan != runs.plan"
                    for (id,) in self._query(clash):
                        raise InputError(
                            f"{self.path} and {other.path} hold different runs with the id {id}"
                        )
                    runs, trials = (
                        self._copy("runs", "id"),
                        self._copy("trials", "run, finished, task, number"),
                    )
                    self._copy("labels", "added, record")
            finally:
                self._db.execute("DETACH other")
        return runs, trials

    def _copy(self, table: str, key: str) -> int:
        columns = ", ".join(
            f'"{c.name}"' for c in self._db[table].columns if not (c.is_pk and c.type == "INTEGER")
        )
        return self._db.conn.execute(
            f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM other.{table} "
            f"WHERE ({key}) IN (SELECT {key} FROM other.{table} EXCEPT SELECT {key} FROM main.{table}) ORDER BY rowid"
        ).rowcount

    def _insert(self, table: str, row: Json) -> int:
        columns = ", ".join(f'"{column}"' for column in row)
        sql = f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})"
        with self._access():
            id = self._db.execute(sql, tuple(row.values())).lastrowid
            self._mark_written()  # afterwards, so that whoever clears the mark from now on takes this row in
        return id or 0

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Around one large write, after which the file is whole again."""
        with self._access():
            self._mark_written()
            try:
                yield
            finally:
                self._mark_written()
                self.settle()

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with self._access():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot use the ledger {self.path}: {error}") from None
