"""The graders of a task that is made from a conversation."""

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
from ..graders import Grader
from ..graders.calls import NeverCall
from ..message import Json
from ..task import Task
from ..trial import Trial
from ..worlds import World
from ..worlds.sqlite.tables import quote
from ..worlds.sqlite.workbench import Connection
from .readers import Conversation
from .rules import Rules
from .scrubber import Scrubber

_SECTIONS = dict.fromkeys(["matches_reference", "says", "sql", "answer_schema"], "outcome") | {
    "rubric": "judge"
}
_NEED_WORLD = ("own_account", "python")


@dataclass(frozen=True)
class Writing:
    """Turns a grader back into its entry, for a file in `folder` and without personal details."""

    folder: Path
    clean: Callable[[Any], Any]

    def entry(self, grader: Grader) -> Json:
        fields = grader.model_dump(mode="json", exclude_defaults=True)
        function = {"python": relative(fields["python"], self.folder)} if "python" in fields else {}
        entry: Json = {grader.kind: None} | self.clean(fields) | function
        return entry


def draft_graders(
    conversation: Conversation,
    trial: Trial,
    rules: Rules,
    origin: Task | None,
    writing: Writing,
    has_world: bool,
) -> Json:
    """The fields of the task file that decide a pass. `trial` is the conversation's, graded and cleaned."""
    inherited = dict(
        list(rules.graders.items())[len(rules.added) :]
    )  # every task gets these from its domain
    advisory, entries = False, list[Json]()
    if origin:
        graders = list(origin.graders.values())
        own = graders[: len(graders) - len(inherited)]
        advisory = [rule.required for rule in graders[len(own) :]] != [
            rule.required for rule in inherited.values()
        ]
        own += origin.rubrics.values()
    else:
        # A rule that was only advisory decides the pass of the task that is about breaking it.
        broken = {score.name for score in trial.scores if score.failed and not score.required}
        own = [
            g.model_copy(update={"required": True})
            for name, g in rules.graders.items()
            if name in broken
        ]
        own = [g for g in own + rules.added if has_world or g.kind != "own_account"]
        entries += _drafted(trial, rules)
        judged_wrong = (score for score in conversation.trial.scores if score.case and score.failed)
        entries += [{"rubric": orjson.loads(score.case)["rubric"]} for score in judged_wrong]
    if not (has_world or advisory) and any(rule.kind in _NEED_WORLD for rule in inherited.values()):
        # They could never be scored, and so neither could the task. The domain's other rules still count.
        advisory = True
        own += [
            rule for rule in inherited.values() if rule.required and rule.kind not in _NEED_WORLD
        ]

    sections: dict[str, list[Json]] = {}
    for entry in {
        fingerprint(entry): entry for entry in [*map(writing.entry, own), *entries]
    }.values():
        sections.setdefault(_SECTIONS.get(next(iter(entry)), "trajectory"), []).append(entry)
    return ({"advisory_rules": True} if advisory else {}) | {"graders": sections}


def _drafted(trial: Trial, rules: Rules) -> list[Json]:
    """The calls that worked and broke no rule must be made, and no write or loop goes on for longer than it should."""
    banned = [
        p for rule in rules.graders.values() if isinstance(rule, NeverCall) for p in rule.never_call
    ]
    world_rules = {name for name, rule in rules.graders.items() if rule.kind in _NEED_WORLD}
    wrong_steps = {
        score.step for score in trial.scores if score.failed and score.name in world_rules
    }
    own = [((a.call.name, fingerprint(a.arguments)), a) for a in trial.actions if a.by == "agent"]
    worked = {key: action for key, action in own if action.result.ok}
    tools = {name: tool for name, tool in rules.domain.tools.items() if not tool.hands_over}
    fine = [a for a in worked.values() if a.call.name in tools and a.step not in wrong_steps]
    fine = [a for a in fine if not any(pattern.fits(a, rules.domain) for pattern in banned)]
    writes = [a for a in fine if tools[a.call.name].writes]
    needed: list[object] = [
        *dict.fromkeys(a.call.name for a in fine if not tools[a.call.name].writes)
    ]
    needed += [{"name": a.call.name, "arguments": a.arguments} for a in writes]
    drafted: list[Json] = [{"must_call": needed}] if needed else []
    drafted += [{"max_calls": dict(Counter(a.call.name for a in writes))}] if writes else []
    if trial.measures["loops"]:
        drafted.append({"max_calls": len({key for key, _ in own}) + 1})
    return drafted or [{"max_turns": max(len(trial.said), 1)}]


def relative(reference: str, folder: Path) -> str:
    source, _, name = reference.rpartition(":")
    if not source.endswith(".py"):
        return reference
    return f"{Path(os.path.relpath(source, folder.resolve())).as_posix()}:{name}"


MAX_MEGABYTES = 500  # as text it grows, and SQLite runs no script of over 1 GB


class Snapshot:
    def __init__(self, world: World) -> None:
        self._db = Connection()
        with _refusing(), world.fork().open() as db:
            (size,) = db.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            if size > MAX_MEGABYTES * 1e6:
                raise InputError(
                    f"the database is past the limit of {MAX_MEGABYTES} MB for a task's own copy; "
                    "give a smaller one with --snapshot"
                )
            db.conn.backup(self._db)
        schema = self._db.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'"
        ).fetchall()
        if virtual := [name for _, name, sql in schema if sql.upper().startswith("CREATE VIRTUAL")]:
            raise InputError(
                f"the snapshot's virtual table {virtual[0]} cannot be written as SQL; drop it in a copy"
            )
        columns = "SELECT name FROM pragma_table_info(?)"
        self._tables = {
            t: [c for (c,) in self._db.execute(columns, [t])]
            for kind, t, _ in schema
            if kind == "table"
        }
        self._triggers = {name: sql for kind, name, sql in schema if kind == "trigger"}

    def teach(self, scrubber: Scrubber) -> None:
        for table, columns in self._tables.items():
            for row in self._db.execute(
                f"SELECT {', '.join(map(quote, columns))} FROM {quote(table)}"
            ):
                if any(isinstance(value, bytes) for value in row):
                    raise InputError(
                        f"the snapshot's table {table} holds blobs, which cannot be searched for personal details; "
                        "empty them in a copy, or use --keep-personal"
                    )
                scrubber.learn(dict(zip(columns, row, strict=True)), table)

    def scrub(self, scrubber: Scrubber) -> None:
        db = self._db
        db.create_function("scrub", 1, scrubber.scrub)
        with _refusing():
            for name in self._triggers:  # which would copy the old values into a log
                db.execute(f"DROP TRIGGER {quote(name)}")
            for table, columns in self._tables.items():
                db.execute(
                    f"UPDATE {quote(table)} SET {', '.join(f'{quote(c)} = scrub({quote(c)})' for c in columns)}"
                )
            for sql in self._triggers.values():
                db.execute(sql)

    def __str__(self) -> str:
        return "\n".join([*self._db.iterdump(), ""])


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"cannot copy the snapshot: {error}") from None
