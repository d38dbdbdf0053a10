"""Draft a task's `changes` from what several good trials have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from .._util.words import counted
from ..errors import clip
from ..graders.changes import Changes
from ..graders.rows import (
    MAY_CHANGE,
    SAME,
    VERBS,
    changed_columns,
    compared,
    counted_changes,
    row_of,
    tied_value,
    verb_of,
)
from ..message import Json
from ..trial import Change, Trial
from ..worlds.diff import place, show
from ..worlds.generated.stamps import DAY

MIN_TRIALS = 3
"""With fewer, free text and values drawn from a few too often agree by chance."""

_ID_COLUMN = re.compile(r"(?:^|_)(?:id|ID|uuid|key)$|[a-z]I[dD]$")

_Versions = list[Change]
"""One row, as each trial left it."""
_Cell = tuple[int, str]
"""The position of a row, and one of its columns."""


class Draft(NamedTuple):
    """The entries for one task, or None if there can be none, and what its reviewer should know."""

    entries: list[Json] | None
    notes: list[str]


def draft_changes(trials: Sequence[Trial], ignore: Collection[str]) -> Draft:
    """Keep what all these trials share. Every one of them meets the result."""
    if len(trials) < MIN_TRIALS:
        problem = f"too few good trials: it has {len(trials)}, and needs {MIN_TRIALS}"
        return Draft(None, [problem])
    changes = [counted_changes(trial.changes, ignore) for trial in trials]
    disagreement = _disagreement(trials, changes)
    if disagreement:
        return Draft(None, ["the trials disagree on which rows change", *disagreement])
    drafter = _Drafter(_aligned(changes), trials[0], ignore)
    entries = drafter.entries()
    try:
        grader = Changes.model_validate({"changes": entries})
    except ValueError:
        return Draft(None, ["a value holds a key that starts with $, so write the entries by hand"])
    for trial in trials:
        score = grader.compare(trial.changes, ignore)
        if score.failed:
            return Draft(None, [f"the trials disagree; in trial {trial.number}, {score.reason}"])
    notes = [f"from {counted(len(trials), 'trial')}", *drafter.notes]
    if not entries:
        notes.append("nothing changed, so keep a check such as `says` that an idle agent fails")
    return Draft(entries, notes)


def _subject(change: Change) -> str:
    """What must be the same in every trial. The key of a new row may be generated."""
    if verb_of(change) == "insert":
        return f"insert {change.table}"
    return f"{verb_of(change)} {place(change.table, change.key)}"


def _disagreement(trials: Sequence[Trial], changes: list[list[Change]]) -> list[str]:
    """Describe each group of trials that changed the same rows, if there are several."""
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for trial, rows in zip(trials, changes, strict=True):
        groups[tuple(sorted(map(_subject, rows)))].append(str(trial.number))
    if len(groups) == 1:
        return []
    lines = []
    for subjects, numbers in groups.items():
        rows_shown = [f"{subject} (x{count})" for subject, count in Counter(subjects).items()]
        lines.append(f"trial {','.join(numbers)}: {clip(', '.join(rows_shown), 300) or 'nothing'}")
    return lines


def _aligned(changes: list[list[Change]]) -> list[_Versions]:
    """Find each row of the first trial in the others, the likest pairs first."""
    first, *others = changes
    rows = [[change] for change in first]
    for other in others:
        pairs = [
            (-_likeness(mine, theirs), index, at)
            for index, mine in enumerate(first)
            for at, theirs in enumerate(other)
            if _subject(mine) == _subject(theirs)
        ]
        found: dict[int, int] = {}
        for _, index, at in sorted(pairs):
            if index not in found and at not in found.values():
                found[index] = at
                rows[index].append(other[at])
    return rows


def _likeness(one: Change, other: Change) -> int:
    """Count the equal columns. Keys are left out, as they may only tell the order of the writes."""
    mine, theirs = row_of(one), row_of(other)
    return sum(mine[column] == theirs.get(column) for column in mine if column not in one.key)


class _Drafter:
    """Decides for each column whether to state it, to tie it to another, or to leave it out."""

    def __init__(self, rows: list[_Versions], first: Trial, ignore: Collection[str]) -> None:
        self.notes: list[str] = []
        self._rows = rows
        self._played = first.span[0] if first.span else None
        self._ignore = ignore
        self._cells: dict[_Cell, list[Any]] = {}
        for index, versions in enumerate(rows):
            for column in self._columns(versions):
                self._cells[index, column] = [row_of(change).get(column) for change in versions]
        self._ties = self._find_ties()

    def entries(self) -> list[Json]:
        return [self._entry(index, versions) for index, versions in enumerate(self._rows)]

    def _columns(self, versions: _Versions) -> list[str]:
        """The key and what changed, or the whole row if it is new or has no key."""
        first = versions[0]
        if verb_of(first) == "insert" or not first.key:
            return list(dict.fromkeys(column for row in versions for column in row_of(row)))
        columns = list(first.key)
        if verb_of(first) == "update":
            columns += [column for row in versions for column in changed_columns(row, self._ignore)]
        return list(dict.fromkeys(columns))

    def _entry(self, index: int, versions: _Versions) -> Json:
        first = versions[0]
        verb, table = verb_of(first), first.table
        entry: Json = {verb: table}
        left_out = []
        for column in self._columns(versions):
            cell = index, column
            values = self._cells[cell]
            name = f"{table}.{column}" if column in VERBS or column.startswith("$") else column
            if cell in self._ties:
                entry[name] = {SAME: self._ties[cell]}
            elif self._is_incidental(cell):
                left_out.append(column)
            elif _differ(values):
                left_out.append(column)
                shown = clip(", ".join(dict.fromkeys(map(show, values))), 200)
                self.notes.append(
                    f"the trials disagree on {table}.{column}, so any passes: {shown}"
                )
            else:
                entry[name] = values[0]
        if verb == "update":
            changed = {column for row in versions for column in changed_columns(row, self._ignore)}
            free = [column for column in left_out if column in changed]
            if free:
                entry[MAY_CHANGE] = free
        return entry

    def _is_incidental(self, cell: _Cell) -> bool:
        """Whether it is ignored, a new id, or the time of the run."""
        index, column = cell
        row = self._rows[index][0]
        if column in row.key and verb_of(row) != "insert":
            return False
        if f"{row.table}.{column}" in self._ignore or self._is_new_id(cell):
            return True
        return self._played is not None and _is_near(self._cells[cell][0], self._played)

    def _is_new_id(self, cell: _Cell) -> bool:
        """Whether it is the key of a new row, and either a serial number or new each time."""
        index, column = cell
        row, values = self._rows[index][0], self._cells[cell]
        if verb_of(row) != "insert" or list(row.key) != [column]:
            return False
        return _differ(values) or (type(values[0]) is int and column.lower() in ("id", "_key"))

    def _find_ties(self) -> dict[_Cell, str]:
        """Name each generated id that stands in several places."""
        equal: dict[tuple[str, ...], list[_Cell]] = defaultdict(list)
        for cell, values in self._cells.items():
            if None not in values:
                equal[tuple(map(tied_value, values))].append(cell)
        ties: dict[_Cell, str] = {}
        for values_in_trials, cells in equal.items():
            if _differ(values_in_trials):
                groups = [cells] if any(map(self._may_be_id, cells)) else []
            else:
                groups = [self._with_references(cell, cells) for cell in cells]
            for group in groups:
                if len(group) > 1 and ties.keys().isdisjoint(group):
                    ties |= dict.fromkeys(group, f"id{len(set(ties.values())) + 1}")
        return ties

    def _may_be_id(self, cell: _Cell) -> bool:
        return self._is_new_id(cell) or bool(_ID_COLUMN.search(cell[1]))

    def _with_references(self, cell: _Cell, equal: list[_Cell]) -> list[_Cell]:
        """A serial number may equal another value by chance, so the column must name its table."""
        if not self._is_new_id(cell):
            return []
        table = self._rows[cell[0]][0].table.rpartition(".")[2]
        stem = re.sub(r"(ies|es|s)$", "", table.lower())
        return [cell, *(other for other in equal if other != cell and stem in other[1].lower())]


def _differ(values: Sequence[Any]) -> bool:
    return any(compared(value) != compared(values[0]) for value in values)


def _is_near(value: object, moment: float) -> bool:
    """Whether a value is a date or a time within two days of this Unix time, in whatever zone."""
    times: list[float] = []
    if isinstance(value, int | float):
        times = [value, value / 1000]
    elif isinstance(value, str):
        with suppress(ValueError):
            times = [datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp()]
    return any(abs(time - moment) < 2 * DAY for time in times)
