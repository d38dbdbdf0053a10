"""Compare and hash end states in which some values are generated.

Rows cannot be looked up by key if the keys are random. So `differences_ignoring_generated` makes a
pattern of each expected row, and searches for a way to give every pattern an actual row of its own:

    expected    orders {"id": "3f9a"}    items {"order": "3f9a", "count": 1}
    actual      orders {"id": "c41d"}    items {"order": "c41d", "count": 2}

The two orders pair up, which binds `3f9a` to `c41d`. The items do not. Their generated values are
then made equal where they fit, and the ordinary diff reports only the `count`.

`digest` needs no second state. It labels each id by the rows that hold it, and each timestamp by
its offset from the clock, so that two plays with the same effect get the same hash.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from ..._util.files import fingerprint
from ...message import Json
from ...trial import Change
from ..diff import differences, rounded
from .patterns import (
    NOW,
    Bindings,
    DictPattern,
    ListPattern,
    PatternMatcher,
    described,
    has_holes,
    ids_in,
    pattern_of,
    search,
)
from .stamps import ANY_STAMP, Period
from .tokens import Generated, Tokens

_Patterns = dict[int, ListPattern]
"""The pattern of `[table, row]` for expected changes, by their position."""
_ActualRows = dict[int, list[Any]]
"""`[table, row]` for actual changes, by their index."""

_ROWS = "rows"  # The name of the collection of actual rows, in bindings.


def counted(changes: Sequence[Change], ignore: Collection[str]) -> list[Change]:
    """The changes without the tables and columns in `ignore`."""

    def kept(table: str, row: Json | None) -> Any:
        if row is None:
            return None
        return {name: value for name, value in row.items() if f"{table}.{name}" not in ignore}

    return [
        Change(
            table=change.table,
            key=kept(change.table, change.key),
            before=kept(change.table, change.before),
            after=kept(change.table, change.after),
        )
        for change in changes
        if change.table not in ignore
    ]


def rebased(actual: Sequence[Change], expected: Sequence[Change]) -> list[Change]:
    """Rewrite `actual` as if it had started from the same rows as `expected`.

    The two may come from different processes, and a seed's own timestamps and ids are new in each.
    """
    starts = defaultdict(list)
    for change in expected:
        if change.before is not None:
            starts[_row_identity(change)].append(change.before)
    result = []
    for change in actual:
        if change.before is not None:
            candidates = starts[_row_identity(change)]
            if len(candidates) == 1:
                change = _with_start(change, change.before, candidates[0])
        result.append(change)
    return result


def _with_start(change: Change, before: Json, start: Json) -> Change:
    """The change with `start` in place of `before`, also in the fields that it left alone."""
    if start == before or start.keys() != before.keys():
        return change
    after = change.after
    if after is not None:
        after = after | {name: start[name] for name in before if after.get(name) == before[name]}
    return replace(change, before=start, after=after)


def _row_identity(change: Change) -> str:
    return _text([change.table, change.key or _without_timestamps(change.before)])


def differences_ignoring_generated(
    generated: Generated, expected: Sequence[Change], actual: Sequence[Change], span: Period
) -> list[str]:
    """Say how two end states differ, apart from their generated values.

    An id may be any new one, and a timestamp counts by its offset from the clock. `span` is the
    period in which the actual changes were made.
    """
    if not generated:  # the usual case, in which no row needs to be split into tokens
        return differences(expected, actual)
    old_tokens = set(Tokens.before([*expected, *actual]).texts)
    matcher = PatternMatcher(generated, span, old_tokens)
    patterns, rows = _rows_to_pair(generated, expected, actual)
    bindings = _pair(matcher, patterns, rows)

    # An actual row that has a partner is replaced by it, so that the diff finds them equal.
    found = list(actual)
    positions = {id(pattern): position for position, pattern in patterns.items()}
    for index in list(rows):
        if (_ROWS, index) in bindings:
            position = positions[id(bindings[_ROWS, index])]
            partner = expected[position]
            found[index] = replace(
                actual[index], table=partner.table, key=partner.key, after=partner.after
            )
            del rows[index], patterns[position]

    # The patterns that are left do differ. Each takes over the fitting fields of the nearest row,
    # so that the diff does not report generated values.
    wanted = list(expected)
    for position in patterns:
        change = expected[position]
        row = change.after or {}
        fields = {name: pattern_of(value, generated, name) for name, value in row.items()}
        fitting: Json = {}
        nearest = _nearest_row(matcher, change, fields, rows, bindings)
        if nearest is not None:
            index, fitting, bindings = nearest
            change = replace(change, key=actual[index].key)
            del rows[index]
        after = {}
        for name, pattern in fields.items():
            if name in fitting:
                after[name] = fitting[name]
            else:
                after[name] = described(pattern, generated.made[0], partial(_id_label, bindings))
        wanted[position] = replace(change, after=after)

    lines = differences(wanted, found)
    if lines:
        return lines
    tables = [expected[position].table for position in patterns]
    return [f"{table}: a generated id or time is not as expected" for table in tables]


def _rows_to_pair(
    generated: Generated, expected: Sequence[Change], actual: Sequence[Change]
) -> tuple[_Patterns, _ActualRows]:
    """The expected rows that have holes, and the actual rows that equal no other expected row."""
    patterns = {}
    constant: Counter[str] = Counter()
    for position, change in enumerate(expected):
        if change.after is None:
            continue
        pattern = pattern_of([change.table, change.after], generated)
        if has_holes(pattern):
            patterns[position] = pattern
        else:
            constant[_text(pattern)] += 1
    rows = {}
    for index, change in enumerate(actual):
        if change.after is None:
            continue
        row = [change.table, change.after]
        text = _text(row)
        if constant[text] > 0:
            constant[text] -= 1
        else:
            rows[index] = row
    return patterns, rows


def _id_label(bindings: Bindings, expected_id: str) -> str:
    return str(bindings.get(expected_id, "<a new id>"))


def _pair(matcher: PatternMatcher, patterns: _Patterns, rows: _ActualRows) -> Bindings:
    """Give as many patterns as possible a row each, with the same id for a hole throughout."""
    choices = _candidate_rows(matcher, patterns, rows)
    ids = {position: ids_in(patterns[position]) for position in choices}
    steps = [
        partial(matcher.pick, patterns[position], choices[position], _ROWS)
        for position in _search_order(ids, choices)
    ]
    bindings = next(search(steps, {}), None)
    if bindings is None:  # They cannot all be paired, so pair greedily.
        bindings = {}
        for step in steps:
            bindings = next(step(bindings), bindings)
    return bindings


def _candidate_rows(
    matcher: PatternMatcher, patterns: _Patterns, rows: _ActualRows
) -> dict[int, _ActualRows]:
    """For each pattern that fits any row, the rows that share its rarest constant field."""
    rows_by_field = defaultdict(list)
    for index, (_, row) in rows.items():
        for name, value in row.items():
            rows_by_field[_text([name, value])].append(index)
    choices = {}
    for position, pattern in patterns.items():
        sharing = [rows_by_field[_text(field)] for field in _constant_fields(pattern)]
        likely = min(sharing, key=len, default=list(rows))
        if any(matcher.first_match(pattern, rows[index], {}) is not None for index in likely):
            choices[position] = {index: rows[index] for index in likely}
    return choices


def _constant_fields(pattern: ListPattern) -> list[list[Any]]:
    _, row = pattern.items
    if not isinstance(row, DictPattern):
        return []
    return [
        [name, value] for name, value in row.entries if not has_holes(name) and not has_holes(value)
    ]


def _search_order(ids: dict[int, set[str]], choices: dict[int, _ActualRows]) -> list[int]:
    """Order the patterns so that a wrong pair shows early.

    Those with the fewest choices come first, each followed by those that share an id with it.
    """
    sharing = defaultdict(list)
    for position, own_ids in ids.items():
        for each in own_ids:
            sharing[each].append(position)
    order: dict[int, None] = {}
    waiting = sorted(ids, key=lambda position: -len(choices[position]))
    while waiting:
        position = waiting.pop()
        if position not in order:
            order[position] = None
            for each in sorted(ids[position]):
                waiting += sharing.pop(each, [])
    return list(order)


def _nearest_row(
    matcher: PatternMatcher, change: Change, fields: Json, rows: _ActualRows, bindings: Bindings
) -> tuple[int, Json, Bindings] | None:
    """Of the rows that fit the key of `change`, find the one that fits most of the `fields`.

    Returns its index, its fields that fit, and the extended bindings.
    """
    best = None
    for index, (table, row) in rows.items():
        if table != change.table:
            continue
        fit = _fitting_fields(matcher, change.key, fields, row, bindings)
        if fit is None:
            continue
        fitting, extended = fit
        if best is None or len(fitting) > len(best[1]):
            best = index, fitting, extended
    return best


def _fitting_fields(
    matcher: PatternMatcher, key: Json, fields: Json, row: Json, bindings: Bindings
) -> tuple[Json, Bindings] | None:
    """The fields of a row that fit their patterns, or None if a field of the key does not."""
    fitting = {}
    other_names = [name for name in fields if name not in key]
    for name in [*key, *other_names]:
        found = None
        if name in row and name in fields:
            found = matcher.first_match(fields[name], row[name], bindings)
        if found is not None:
            fitting[name] = row[name]
            bindings = found
        elif name in key:
            return None
    return fitting, bindings


def digest(generated: Generated, changes: Sequence[Change]) -> str:
    """Hash what the changes do, whichever ids and timestamps they happened to get."""
    patterns = _effects(generated, changes)
    holders = defaultdict(list)
    for pattern in patterns:
        for each in ids_in(pattern):
            holders[each].append(pattern)

    def hashed(rows: list[ListPattern], labels: dict[str, str]) -> str:
        made = generated.made[0]
        values = [described(row, made, labels.__getitem__, sure_only=False) for row in rows]
        return fingerprint(sorted(map(_text, values)))

    # An id's label is a hash of the rows that hold it, with the other ids under their labels from
    # the round before. So each round takes in links that are one step further away.
    labels = dict.fromkeys(holders, "")
    for _ in range(3):
        labels = {each: hashed(rows, labels | {each: "this"}) for each, rows in holders.items()}
    return hashed(patterns, labels)


def _effects(generated: Generated, changes: Sequence[Change]) -> list[ListPattern]:
    """For each change that has an effect, the pattern of `[table, old row's key, new fields]`."""
    removed = {_text([change.table, change.before]) for change in changes}
    added = {_text([change.table, change.after]) for change in changes}
    effects = []
    for change in changes:
        before, after = change.before, change.after
        # A row that only moved is both removed and added.
        if _text([change.table, before]) in added:
            before = None
        if _text([change.table, after]) in removed:
            after = None
        if before and after:
            after = _changed_fields(generated, before, after)
            if not after:
                continue
        if before or after:
            old_key = before and (change.key or _without_timestamps(before))
            items = [pattern_of(change.table, generated), old_key, pattern_of(after, generated)]
            effects.append(ListPattern(items, ordered=True))
    return effects


def _changed_fields(generated: Generated, before: Json, after: Json) -> Json:
    changed = {name: value for name, value in after.items() if before.get(name, ()) != value}
    changed |= dict.fromkeys(before.keys() - after.keys(), "<removed>")
    for name, value in list(changed.items()):
        # A timestamp that is reset to now is left out. It shows as a change only once the clock
        # has moved on since the seed was loaded.
        pattern = pattern_of(value, generated, name)
        is_now = described(pattern, generated.made[0], name_of=str, sure_only=False) == NOW
        if is_now and Tokens([before.get(name)]).stamps:
            del changed[name]
    return changed


def _without_timestamps(row: Json | None) -> str:
    return re.sub(ANY_STAMP, "<time>", _text(row))


def _text(value: object) -> str:
    """A value as JSON that is the same for equal values."""
    options = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(rounded(value), default=str, option=options).decode()
