"""Graders of where an episode ended up, by whatever route."""

import re
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any, Literal

import orjson
from pydantic import Field, JsonValue, NonNegativeFloat, PositiveInt, field_validator

from .._util.clock import stopped_at
from .._util.documents import OneOrMore, Text
from ..domain.recordings import Replay
from ..errors import Undecided, clip
from ..message import Json, to_json, unfenced
from ..task import Task
from ..text.numbers import mentions, numbers
from ..trial import Score, Trial
from ..worlds import bounded
from ..worlds.diff import show
from ..worlds.sqlite.connection import mentions_now
from .base import PASS, Grader


class MatchesReference(Grader):
    """The end state equals the one that the reference solution leaves."""

    kind = "matches_reference"
    matches_reference: Literal[True]

    async def score(self, trial: Trial, task: Task) -> Score:
        await task.target()  # which a trace's stand-in for a task refuses
        try:
            found = await task.compare(trial)
        except Undecided as doubt:
            return Score(None, str(doubt))
        if not found:
            unseen = _unseen_difference(trial, task)
            return Score(None, unseen) if unseen else PASS
        more = [f"and {len(found) - 20} more"] if len(found) > 20 else []
        return Score(0.0, "\n".join(found[:20] + more), _first_stray_write(trial, task))


def _unseen_difference(trial: Trial, task: Task) -> str | None:
    """A write outside the state that the agent made more or less often than the reference, and that no rule names."""
    for tool in task.domain.tools.values():
        if not tool.writes or tool.live_takes_state or isinstance(task.start, Replay):
            continue
        made = sum(action.result.ok and action.call.name == tool.name for action in trial.actions)
        wanted = sum(call.name == tool.name for call in task.reference)
        rules = [
            grader
            for grader in task.graders.values()
            if grader.kind in ("must_call", "never_call", "max_calls")
        ]
        if made != wanted and all(tool.name != name for rule in rules for name, _ in rule.tools()):
            return (
                f"{tool.name} leaves no trace in the state, and its calls number {made} here and {wanted} in the "
                "reference; say which are right with must_call, never_call or max_calls"
            )
    return None


def _first_stray_write(trial: Trial, task: Task) -> int | None:
    """The step of the first write that the reference does not make, if it was not one left out."""

    def unordered(arguments: Json) -> Json:
        return {
            name: sorted(map(str, v)) if isinstance(v, list) else v for name, v in arguments.items()
        }

    wanted = [(call.name, unordered(call.arguments)) for call in task.reference]
    for action in trial.actions:
        if action.result.ok and task.writes(action.call):
            if (made := (action.call.name, unordered(action.call.arguments))) not in wanted:
                return action.step
            wanted.remove(made)
    return None


class Says(Grader):
    """The agent told the user each of these facts."""

    kind = "says"
    says: OneOrMore[Text]
    max_numbers: PositiveInt | None = Field(
        50,
        description="A message with more different numbers than this is a data dump, and tells nothing.",
    )

    async def score(self, trial: Trial, task: Task) -> Score:
        problems, said = [], trial.said
        for fact in self.says:
            holding = [text for text in said if mentions(text, fact)]
            if not holding:
                problems.append(f"the user was never told {fact!r}")
            elif self.max_numbers and all(
                len(numbers(text)) > self.max_numbers for text in holding
            ):
                problems.append(
                    f"{fact!r} was only given among more than {self.max_numbers} other numbers"
                )
        return Score(1 - len(problems) / len(self.says), "; ".join(problems))


class Sql(Grader):
    """A query on the end state gives a value, or a list of rows."""

    kind = "sql"
    sql: Text
    expect: JsonValue = Field(
        description="One value, or rows: each a value, a list, or a mapping by column."
    )
    tolerance: NonNegativeFloat = Field(1e-9, description="How far a number may be off.")

    async def score(self, trial: Trial, task: Task) -> Score:
        expected = self.expect if isinstance(self.expect, list) else [self.expect]
        ended = None
        if trial.span and mentions_now(self.sql):  # so that a later regrade asks the same question
            ended = datetime.fromtimestamp(trial.span[1], UTC)
        with (
            stopped_at(ended) if ended else nullcontext(),
            trial.state() as db,
            bounded(db.conn, self.sql),
        ):
            cursor = db.execute(self.sql)
            if cursor.description is None:
                raise ValueError("the SQL must be a query")
            columns, rows = (
                [column[0] for column in cursor.description],
                cursor.fetchmany(len(expected) + 1000),
            )
        wanted = [self._row(row, columns) for row in expected]
        if not re.search(r"\border\s+by\b", self.sql, re.IGNORECASE):
            wanted, rows = sorted(wanted, key=_any_order), sorted(rows, key=_any_order)
        if len(wanted) == len(rows) and all(map(self._equal, wanted, rows)):
            return PASS
        actual = show(rows[0][0] if len(rows) == len(columns) == 1 else rows) if rows else "no rows"
        return Score(0.0, f"{clip(self.sql, 200)}: expected {show(self.expect)}, actual {actual}")

    @staticmethod
    def _row(row: JsonValue, columns: list[str]) -> list[Any]:
        if isinstance(row, dict):
            row = [row[column] for column in columns] if row.keys() == set(columns) else []
        values = row if isinstance(row, list) else [row]
        if len(values) != len(columns):
            raise ValueError(f"each expected row needs the query's columns: {', '.join(columns)}")
        return values

    def _equal(self, wanted: list[Any], row: tuple[Any, ...]) -> bool:
        return all(self._same(*pair) for pair in zip(wanted, row, strict=True))

    def _same(self, wanted: Any, found: Any) -> bool:
        if not isinstance(wanted, int | float):
            return bool(wanted == found)
        if not isinstance(found, str):
            return isinstance(found, int | float) and abs(wanted - found) <= self.tolerance + 1e-12
        # YAML reads a bare 94110 as a number. It has also dropped the last zero of 1.10, so that cannot be told.
        if isinstance(wanted, float) and re.fullmatch(rf"{re.escape(to_json(wanted))}0+", found):
            raise ValueError(
                f"the query gives the text {found!r}; put quotes around the expected {wanted}"
            )
        return to_json(wanted) == found


def _any_order(row: Any) -> list[tuple[float, str]]:
    return [_rank(value) for value in row]


def _rank(value: object) -> tuple[float, str]:
    """Sorts a number beside the text that spells it."""
    if isinstance(value, str) and re.fullmatch(
        r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", value
    ):
        value = orjson.loads(value)
    return (value, "") if isinstance(value, int | float) else (float("inf"), repr(value))


class AnswerSchema(Grader):
    """The agent's last message is JSON that fits a JSON Schema."""

    kind = "answer_schema"
    answer_schema: dict[str, JsonValue] = Field(min_length=1)

    @field_validator("answer_schema")
    @classmethod
    def _is_schema(cls, schema: Json) -> Json:
        from .._util.schemas import validator

        validator(schema)
        return schema

    async def score(self, trial: Trial, task: Task) -> Score:
        from .._util.schemas import validator

        try:
            answer = orjson.loads(unfenced(trial.said[-1] if trial.said else ""))
        except orjson.JSONDecodeError as error:
            return Score(0.0, f"the final answer is not JSON: {error.msg}")
        problems = [
            f"{e.json_path}: {e.message}" for e in validator(self.answer_schema).iter_errors(answer)
        ]
        return Score(0.0, clip("; ".join(problems), 600)) if problems else PASS
