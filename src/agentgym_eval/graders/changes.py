"""The grader that lists every row that should change."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import Field, JsonValue, field_validator

from ..errors import reject_unknown
from ..message import Json
from ..trial import Change, Score, Trial
from ..worlds import World
from ..worlds.diff import place, show
from ..worlds.generated.stamps import Period
from ..worlds.sqlite.world import SqlWorld
from .base import Context, Grader
from .patterns import paired
from .replacements import reread
from .rows import (
    SAME,
    RowIndex,
    RowPattern,
    changed_columns,
    counted_changes,
    row_of,
    tied_value,
    verb_of,
)

_SHOWN_DIFFERENCES = 20

Fitting = list[list[int]]
"""For each entry, the positions of the rows that it may stand for."""


class Changes(Grader):
    """The rows that changed are exactly these, one for each entry."""

    kind = "changes"
    changes: tuple[dict[str, JsonValue], ...] = Field(
        description="Each is update, insert or delete with a table, and then columns."
    )

    @field_validator("changes")
    @classmethod
    def _check(cls, entries: tuple[Json, ...]) -> tuple[Json, ...]:
        patterns = [RowPattern.read(entry) for entry in entries]
        uses = Counter(name for pattern in patterns for name in pattern.ties.values())
        for name, count in uses.items():
            if count == 1:
                raise ValueError(f"{SAME}: {name} is used only once, so it ties nothing together")
        return entries

    @cached_property
    def patterns(self) -> list[RowPattern]:
        return [RowPattern.read(entry) for entry in self.changes]

    def check_world(self, world: World) -> None:
        tables = _columns_of(world)
        if tables is None:
            return
        for pattern in self.patterns:
            reject_unknown("table", [pattern.table], tables)
            named = [*pattern.columns, *pattern.may_change]
            reject_unknown("column", named, tables[pattern.table])

    async def score(self, trial: Trial, context: Context) -> Score:
        expected = context.need_world()  # a trace has no changes, whatever its calls did
        ignore = context.domain.ignore
        times = expected.fixture.times(trial.span)
        score = self.compare(trial.changes, ignore, times, expected.fixture.start)
        if not (score.failed and context.domain.is_app):
            return score
        logs = self._likely_logs(self._comparison(trial.changes, ignore, times))
        if logs:  # the hint comes first, since a summary shows only a reason's start
            hint = f"if {', '.join(logs)} is only a log, list it under app.ignore"
            return replace(score, reason=f"extra rows ({hint})\n{score.reason}")
        return score

    def _likely_logs(self, found: "_Comparison") -> list[str]:
        """The tables of the extra rows, if no entry names any of them."""
        entry_of = paired(found.fitting)
        extra = [row for at, row in enumerate(found.rows) if at not in entry_of]
        tables = {row.table for row in extra}
        if any(pattern.table in tables for pattern in self.patterns):
            return []
        if not self.changes and any(verb_of(row) != "insert" for row in extra):
            return []  # a refusal names no table, and this is more likely the forbidden write
        return sorted(tables)

    def compare(
        self,
        changes: Sequence[Change],
        ignore: Collection[str],
        times: Sequence[Period] = (),
        start: World | None = None,
    ) -> Score:
        guard = not self.changes
        lines = list(self._comparison(changes, ignore, times, start).problems)
        if not lines:
            return Score(1.0, guard=guard)
        if len(lines) > _SHOWN_DIFFERENCES:
            lines[_SHOWN_DIFFERENCES:] = [f"and {len(lines) - _SHOWN_DIFFERENCES} more"]
        return Score(0.0, "\n".join(lines), guard=guard)

    def has_extra_row(
        self,
        changes: Sequence[Change],
        ignore: Collection[str],
        times: Sequence[Period],
        start: World,
    ) -> bool:
        """Whether a row changed for which, as it is now, there is no entry."""
        found = self._comparison(changes, ignore, times, start)
        return len(paired(found.fitting)) < len(found.rows)

    def has_stray_row(self, changes: Sequence[Change], ignore: Collection[str]) -> bool:
        """Whether a row changed that is not even on its way to an entry."""
        rows = self._comparison(changes, ignore, ()).rows
        fitting = [
            [at for at, row in enumerate(rows) if pattern.may_come_to_fit(row)]
            for pattern in self.patterns
        ]
        return len(paired(fitting)) < len(rows)

    def _comparison(
        self,
        changes: Sequence[Change],
        ignore: Collection[str],
        times: Sequence[Period],
        start: World | None = None,
    ) -> "_Comparison":
        """What an entry names counts, even if the domain ignores it."""
        ignored = set(ignore)
        for pattern in self.patterns:
            ignored.discard(pattern.table)
            if pattern.verb == "update":
                ignored -= {f"{pattern.table}.{column}" for column in pattern.columns}
        found = _Comparison(self.patterns, counted_changes(changes, ignored), ignored, times)
        if not found.problems:
            return found
        inserted = {pattern.table for pattern in self.patterns if pattern.verb == "insert"}
        rows = reread(
            found.rows,
            self.patterns,
            lambda pattern, row: pattern.fits(row, ignored, times),
            lambda row: (
                row.table in inserted
                and isinstance(start, SqlWorld)
                and start.may_be_replaced(row, changes)
            ),
        )
        if rows == found.rows:
            return found
        other = _Comparison(self.patterns, rows, ignored, times)
        return found if other.problems else other


def _columns_of(world: Any) -> Mapping[str, Sequence[str]] | None:
    """The columns of each table, if the world can tell."""
    if isinstance(world, SqlWorld):
        return {name: table.columns for name, table in world.seed.tables.items()}
    if hasattr(world, "columns"):
        tables: Mapping[str, Sequence[str]] | None = world.columns()
        return tables
    return None


class _Comparison:
    """Pairs entries with rows, one to one."""

    def __init__(
        self,
        patterns: list[RowPattern],
        rows: list[Change],
        ignore: Collection[str],
        times: Sequence[Period],
    ) -> None:
        self.rows = rows
        candidates = RowIndex(rows).candidates
        self.fitting = [
            [at for at in candidates(pattern) if pattern.fits(rows[at], ignore, times)]
            for pattern in patterns
        ]
        self._patterns = patterns
        self._ignore = ignore
        self._times = times
        self._ties: dict[str, list[tuple[int, str]]] = defaultdict(list)
        """For each name of `$same`, the entries and columns that have it."""
        for index, pattern in enumerate(patterns):
            for column, name in pattern.ties.items():
                self._ties[name].append((index, column))

    @cached_property
    def problems(self) -> list[str]:
        entry_of = paired(self.fitting)
        extra = [row for at, row in enumerate(self.rows) if at not in entry_of]
        met = set(entry_of.values())
        lines: list[str] = []
        for index, pattern in enumerate(self._patterns):
            if index not in met:
                is_shown = len(lines) < _SHOWN_DIFFERENCES
                lines.append(f"missing: {pattern}{self._take_nearest(pattern, extra, is_shown)}")
        lines += [f"extra: {self._describe(row)}" for row in extra]
        if lines or self._can_tie(self.fitting, list(self._ties)):
            return lines
        return self._broken_ties({index: at for at, index in entry_of.items()})

    def _take_nearest(self, pattern: RowPattern, extra: list[Change], is_shown: bool) -> str:
        """Say how the likest of the extra rows differs, and take it out of that list."""
        alike = [row for row in extra if (row.table, verb_of(row)) == (pattern.table, pattern.verb)]
        if not alike:
            return ""
        if not is_shown:  # the line is only counted, so any row will do
            extra.remove(alike[0])
            return ""
        nearest = min(
            alike, key=lambda row: len(pattern.differences(row, self._ignore, self._times))
        )
        extra.remove(nearest)
        differences = "; ".join(pattern.differences(nearest, self._ignore, self._times))
        return f"; the nearest is {place(nearest.table, nearest.key)}, where {differences}"

    def _describe(self, change: Change) -> str:
        row = row_of(change)
        if verb_of(change) == "update":
            row = {column: row.get(column) for column in changed_columns(change, self._ignore)}
        return f"{verb_of(change)} {place(change.table, change.key)} {show(row)}"

    def _can_tie(self, fitting: Fitting, names: list[str]) -> bool:
        """Whether each of these names can be given one value, with a row left for every entry."""
        for name in names:  # which spares trying every order of rows that look alike
            fitting = self._narrowed(fitting, name, self._shared_values(fitting, name))
        if len(paired(fitting)) < len(fitting):
            return False
        if not names:
            return True
        name, *rest = names
        return any(
            self._can_tie(self._narrowed(fitting, name, {value}), rest)
            for value in self._shared_values(fitting, name)
        )

    def _shared_values(self, fitting: Fitting, name: str) -> set[str]:
        """The values that every column with this name could have."""
        possible = [
            {self._value(at, column) for at in fitting[index]} for index, column in self._ties[name]
        ]
        return set.intersection(*possible)

    def _narrowed(self, fitting: Fitting, name: str, values: set[str]) -> Fitting:
        narrowed = list(fitting)
        for index, column in self._ties[name]:
            narrowed[index] = [at for at in narrowed[index] if self._value(at, column) in values]
        return narrowed

    def _value(self, at: int, column: str) -> str:
        return tied_value(row_of(self.rows[at])[column])

    def _broken_ties(self, row_for: dict[int, int]) -> list[str]:
        lines = []
        for name, places in self._ties.items():
            if len({self._value(row_for[index], column) for index, column in places}) == 1:
                continue
            values = []
            for index, column in places:
                row = self.rows[row_for[index]]
                values.append(
                    f"{place(row.table, row.key)}.{column} is {show(row_of(row)[column])}"
                )
            lines.append(f"{SAME} {name} differs: {', '.join(values)}")
        return lines
