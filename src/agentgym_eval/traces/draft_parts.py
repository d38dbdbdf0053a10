"""Two parts of a task that is drafted from a conversation: its graders and its database."""

import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from .._util.files import fingerprint
from ..errors import InputError
from ..graders import Grader, by_section
from ..graders.calls import NeverCall
from ..message import Json
from ..task import Task
from ..trial import Action, Trial
from ..worlds.sqlite.connection import MemoryConnection
from ..worlds.sqlite.tables import quote
from ..worlds.sqlite.world import SqlWorld
from .readers import Conversation
from .rules import Rules
from .scrubber import Scrubber

MAX_MEGABYTES = 500  # a database grows as text, and SQLite runs no script of over 1 GB

_NEED_WORLD = ("own_account", "python")


@dataclass(frozen=True)
class GraderWriter:
    """Turns a grader back into its entry, for a file in `folder` and without personal details."""

    folder: Path
    clean: Callable[[Any], Any]

    def entry(self, grader: Grader) -> Json:
        fields = grader.model_dump(mode="json", exclude_defaults=True)
        entry: Json = {grader.kind: None} | self.clean(fields)  # the kind is the first key
        if "python" in fields:
            entry["python"] = relative(fields["python"], self.folder)
        return entry


def draft_graders(
    conversation: Conversation,
    trial: Trial,
    rules: Rules,
    origin: Task | None,
    writer: GraderWriter,
    has_world: bool,
) -> Json:
    """The fields of the task file that decide a pass.

    `trial` is the conversation's trial, graded and without personal details.
    """
    # The domain gives these to every task.
    inherited = list(rules.graders.values())[len(rules.added) :]
    drafted: list[Json] = []
    if origin:
        graders = list(origin.graders.values())
        own = graders[: len(graders) - len(inherited)]
        required_there = [rule.required for rule in graders[len(own) :]]
        advisory = required_there != [rule.required for rule in inherited]
        own += origin.rubrics.values()
    else:
        advisory = False
        own = _broken_advisory_rules(trial, rules) + rules.added
        if not has_world:
            own = [grader for grader in own if grader.kind != "own_account"]
        drafted = _describe_calls(trial, rules) + _failed_rubrics(conversation.trial)
    if not has_world and not advisory and any(rule.kind in _NEED_WORLD for rule in inherited):
        # Those rules could never be scored, and so neither could the task. Make the domain's rules
        # advisory, and require the others again as the task's own.
        advisory = True
        own += [rule for rule in inherited if rule.required and rule.kind not in _NEED_WORLD]

    sections = _in_sections([writer.entry(grader) for grader in own] + drafted)
    if advisory:
        return {"advisory_rules": True, "graders": sections}
    return {"graders": sections}


def _broken_advisory_rules(trial: Trial, rules: Rules) -> list[Grader]:
    """The advisory rules that the trial broke, made required, since the task is about them."""
    broken = {score.name for score in trial.scores if score.failed and not score.required}
    return [
        rule.model_copy(update={"required": True})
        for name, rule in rules.graders.items()
        if name in broken
    ]


def _failed_rubrics(trial: Trial) -> list[Json]:
    failed = [score for score in trial.scores if score.case and score.failed]
    return [{"rubric": orjson.loads(score.case)["rubric"]} for score in failed]


def _in_sections(entries: list[Json]) -> dict[str, list[Json]]:
    """Sort graders' entries into the sections of a task file, and drop repeated ones."""
    distinct = {fingerprint(entry): entry for entry in entries}
    return by_section(distinct.values())


def _describe_calls(trial: Trial, rules: Rules) -> list[Json]:
    """Graders that require the calls that were good, and forbid extra writes and loops."""
    actions = [action for action in trial.actions if action.by == "agent"]
    reads: list[str] = []
    writes: list[Json] = []
    for action in _good_calls(actions, trial, rules):
        name = action.call.name
        if rules.domain.tools[name].writes:
            writes.append({"name": name, "arguments": action.arguments})
        elif name not in reads:
            reads.append(name)

    entries: list[Json] = []
    if reads or writes:
        entries.append({"must_call": [*reads, *writes]})
    if writes:
        entries.append({"max_calls": dict(Counter(write["name"] for write in writes))})
    if trial.measures["loops"]:
        distinct = {_call_key(action) for action in actions}
        entries.append({"max_calls": len(distinct) + 1})
    return entries or [{"max_turns": max(len(trial.said), 1)}]


def _good_calls(actions: list[Action], trial: Trial, rules: Rules) -> list[Action]:
    """The distinct calls that succeeded, broke no rule and were not a hand-over."""
    bans = [rule for rule in rules.graders.values() if isinstance(rule, NeverCall)]
    banned = [pattern for rule in bans for pattern in rule.never_call]
    world_rules = {name for name, rule in rules.graders.items() if rule.kind in _NEED_WORLD}
    wrong_steps = {
        score.step for score in trial.scores if score.failed and score.name in world_rules
    }
    succeeded = {_call_key(action): action for action in actions if action.result.ok}
    good = []
    for action in succeeded.values():
        tool = rules.domain.tools.get(action.call.name)
        if not tool or tool.hands_over or action.step in wrong_steps:
            continue
        if not any(pattern.fits(action, rules.domain) for pattern in banned):
            good.append(action)
    return good


def _call_key(action: Action) -> tuple[str, str]:
    return action.call.name, fingerprint(action.arguments)


def relative(reference: str, folder: Path) -> str:
    """Rewrite a `file.py:name` reference to start from `folder`. Others stay as they are."""
    source, _, name = reference.rpartition(":")
    if not source.endswith(".py"):
        return reference
    return f"{Path(os.path.relpath(source, folder.resolve())).as_posix()}:{name}"


class Snapshot:
    """A copy of a world's database, which can be scrubbed and then written as SQL."""

    def __init__(self, world: SqlWorld) -> None:
        self._db = MemoryConnection()
        with _as_input_error(), world.fork().open() as db:
            (size,) = db.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            if size > MAX_MEGABYTES * 1e6:
                raise InputError(
                    f"the database is past the limit of {MAX_MEGABYTES} MB for a task's own copy; "
                    "give a smaller one with --snapshot"
                )
            db.conn.backup(self._db)
        self._columns: dict[str, list[str]] = {}  # by table
        self._triggers: dict[str, str] = {}  # their SQL, by name
        schema = self._db.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'"
        ).fetchall()
        for kind, name, sql in schema:
            if sql.upper().startswith("CREATE VIRTUAL"):
                raise InputError(
                    f"the snapshot's virtual table {name} cannot be written as SQL; "
                    "drop it in a copy"
                )
            if kind == "table":
                rows = self._db.execute("SELECT name FROM pragma_table_info(?)", [name])
                self._columns[name] = [column for (column,) in rows]
            elif kind == "trigger":
                self._triggers[name] = sql

    def teach(self, scrubber: Scrubber, allow_blobs: bool) -> None:
        """Let the scrubber learn the personal details in every row."""
        for table, columns in self._columns.items():
            query = f"SELECT {', '.join(map(quote, columns))} FROM {quote(table)}"
            for row in self._db.execute(query):
                if not allow_blobs and any(isinstance(value, bytes) for value in row):
                    raise InputError(
                        f"the snapshot's table {table} holds blobs, which cannot be searched for "
                        "personal details; empty them in a copy, or use --keep-personal"
                    )
                scrubber.learn(dict(zip(columns, row, strict=True)), table)

    def scrub(self, scrubber: Scrubber) -> None:
        """Replace the personal details in every row."""
        db = self._db
        db.create_function("scrub", 2, scrubber.scrub)
        with _as_input_error():
            for name in self._triggers:  # a trigger might copy the old values into a log
                db.execute(f"DROP TRIGGER {quote(name)}")
            for table, columns in self._columns.items():
                updates = [f"{column} = scrub({column}, ?)" for column in map(quote, columns)]
                db.execute(f"UPDATE {quote(table)} SET {', '.join(updates)}", columns)
            for sql in self._triggers.values():
                db.execute(sql)

    def as_sql(self) -> str:
        return "\n".join([*self._db.iterdump(), ""])


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"cannot copy the snapshot: {error}") from None
