"""Graders of where an episode ended up, by whatever route."""

import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

import orjson
from pydantic import Field, JsonValue, NonNegativeFloat, field_validator

from .._util.clock import stopped_at
from .._util.documents import Text
from ..errors import clip
from ..message import Call, Json, to_json, unfenced
from ..trial import Change, Score, Trial
from ..worlds.base import run_query
from ..worlds.diff import show
from ..worlds.sqlite.connection import mentions_now
from .base import PASS, Context, Grader
from .rows import time_in_utc

_SHOWN_DIFFERENCES = 20
_RULES_ABOUT_CALLS = ("must_call", "never_call", "max_calls")
_QUOTED_OR_COMMENT = re.compile(r"'[^']*'|\"[^\"]*\"|--[^\n]*|/\*.*?\*/", re.DOTALL)
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


class MatchesReference(Grader):
    """The end state equals the one that the reference solution leaves."""

    kind = "matches_reference"
    matches_reference: Literal[True]

    async def score(self, trial: Trial, context: Context) -> Score:
        expected = context.need_world()
        found = await expected.compare(trial)
        guard = not await expected.target()
        if not found:
            unseen = _unseen_difference(trial, context)
            return Score(None if unseen else 1.0, unseen or "", guard=guard)
        calls = [*expected.calls, *(action.call for action in trial.actions if action.result.ok)]
        changes = [*await expected.target(), *trial.changes]
        found = _written_record_first(found, changes, filter(context.writes, calls))
        lines = found[:_SHOWN_DIFFERENCES]
        if len(found) > len(lines):
            lines.append(f"and {len(found) - len(lines)} more")
        return Score(0.0, "\n".join(lines), guard=guard)


def _unseen_difference(trial: Trial, context: Context) -> str | None:
    """Find a write outside the state that no rule names, made another number of times."""
    expected = context.need_world()
    if expected.fixture.recorded:
        return None
    for tool in context.domain.tools.values():
        if not tool.writes or tool.live_takes_state:
            continue
        made = sum(action.result.ok and action.call.name == tool.name for action in trial.actions)
        wanted = sum(call.name == tool.name for call in expected.calls)
        if made != wanted and not _has_rule_about(tool.name, context):
            return (
                f"{tool.name} leaves no trace in the state, and its calls number {made} here and "
                f"{wanted} in the reference; say which are right with must_call, never_call or "
                "max_calls"
            )
    return None


def unchecked_outside_write(trial: Trial, context: Context) -> str | None:
    """Find an app's call that its database does not show, of a tool that no rule names."""
    for tool in context.domain.outside_writes:
        was_called = any(action.call.name == tool for action in trial.actions)
        if was_called and not _has_rule_about(tool, context):
            return (
                f"the app called {tool}, which leaves no trace in the database, and no rule names "
                "it; say which calls are right with must_call, never_call or max_calls"
            )
    return None


def _has_rule_about(tool: str, context: Context) -> bool:
    rules = [grader for grader in context.graders.values() if grader.kind in _RULES_ABOUT_CALLS]
    return any(name == tool for rule in rules for name, _ in rule.tools())


def _written_record_first(
    lines: list[str], changes: Sequence[Change], calls: Iterable[Call]
) -> list[str]:
    """Order differences so that the record that was written precedes counters and balances.

    That record has an id of its own, unlike its lines, and holds the most of the calls' arguments.
    """
    given = {value for call in calls for value in call.arguments.values() if isinstance(value, str)}
    held: dict[str, tuple[bool, int]] = {}
    for change in changes:
        row = change.after or change.before or {}
        count = len(given.intersection(value for value in row.values() if isinstance(value, str)))
        rank = count > 0 and len(change.key) == 1, count
        held[change.table] = max(rank, held.get(change.table, rank))
    tables = {line: re.split(r"[\[.:]", line)[0] for line in lines}
    return sorted(lines, key=lambda line: held.get(tables[line], (False, 0)), reverse=True)


class Sql(Grader):
    """A query on the end state gives a value, or a list of rows."""

    kind = "sql"
    sql: Text
    expect: JsonValue = Field(
        description="One value, or rows: each a value, a list, or a mapping by column."
    )
    tolerance: NonNegativeFloat = Field(1e-9, description="How far a number may be off.")

    def needs_sql(self) -> bool:
        return True

    async def score(self, trial: Trial, context: Context) -> Score:
        start = context.need_world().fixture.start
        score = await self._score_on(trial.world, trial)
        if score.failed and self.request:  # which forfeits only that request
            return score
        # A query that gave this already at the start shows no work.
        at_start = await self._score_on(start, trial) if trial.changes else score
        return score if at_start.failed else replace(score, guard=True)

    async def _score_on(self, world: Any, trial: Trial) -> Score:
        expected = self.expect if isinstance(self.expect, list) else [self.expect]
        ended = None
        if trial.span and mentions_now(self.sql):  # so that a later regrade asks the same question
            ended = datetime.fromtimestamp(trial.span[1], UTC)
        with stopped_at(ended) if ended else nullcontext():
            columns, found = await run_query(world, self.sql, (), len(expected) + 1000)
        rows = [tuple(row) for row in found]
        wanted = [_expected_row(row, columns) for row in expected]
        if not _orders_its_rows(self.sql):
            wanted.sort(key=_any_order)
            rows.sort(key=_any_order)
        if len(wanted) == len(rows) and all(map(self._same_row, wanted, rows)):
            return PASS
        if not rows:
            actual = "no rows"
        elif len(rows) == len(columns) == 1:
            actual = show(rows[0][0])
        else:
            actual = show(rows)
        return Score(0.0, f"{clip(self.sql, 200)}: expected {show(self.expect)}, actual {actual}")

    def _same_row(self, wanted: list[Any], row: tuple[Any, ...]) -> bool:
        return all(self._same_value(*pair) for pair in zip(wanted, row, strict=True))

    def _same_value(self, wanted: Any, found: Any) -> bool:
        if not isinstance(wanted, int | float):
            return bool(time_in_utc(wanted) == time_in_utc(found))
        if not isinstance(found, str):
            return isinstance(found, int | float) and abs(wanted - found) <= self.tolerance + 1e-12
        # YAML reads a bare 94110 as a number. It also drops the last zero of 1.10, so we cannot
        # tell whether that was written.
        if isinstance(wanted, float) and re.fullmatch(rf"{re.escape(to_json(wanted))}0+", found):
            problem = f"the query gives the text {found!r}; put quotes around the expected {wanted}"
            raise ValueError(problem)
        return to_json(wanted) == found


def _orders_its_rows(sql: str) -> bool:
    """An ORDER BY in brackets belongs to a subquery, a window or an aggregate."""
    bare = _QUOTED_OR_COMMENT.sub(" ", sql)
    before = (bare[: found.start()] for found in re.finditer(r"(?i)\border\s+by\b", bare))
    return any(text.count("(") == text.count(")") for text in before)


def _expected_row(row: JsonValue, columns: Sequence[str]) -> list[Any]:
    if isinstance(row, dict):
        row = [row[column] for column in columns] if row.keys() == set(columns) else []
    values = row if isinstance(row, list) else [row]
    if len(values) != len(columns):
        raise ValueError(f"each expected row needs the query's columns: {', '.join(columns)}")
    return values


def _any_order(row: Any) -> list[tuple[float, str]]:
    return [_rank(value) for value in row]


def _rank(value: object) -> tuple[float, str]:
    """Sort a number beside the text that spells it."""
    if isinstance(value, str) and _JSON_SCALAR.fullmatch(value):
        value = orjson.loads(value)
    if isinstance(value, int | float):
        return value, ""
    return float("inf"), repr(time_in_utc(value))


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

    async def score(self, trial: Trial, context: Context) -> Score:
        from .._util.schemas import FORMATS, validator

        try:
            answer = orjson.loads(unfenced(trial.said[-1] if trial.said else ""))
        except orjson.JSONDecodeError as error:
            return Score(0.0, f"the final answer is not JSON: {error.msg}")
        errors = validator(self.answer_schema).evolve(format_checker=FORMATS).iter_errors(answer)
        problems = [f"{error.json_path}: {error.message}" for error in errors]
        if problems:
            return Score(0.0, clip("; ".join(problems), 600))
        return PASS
