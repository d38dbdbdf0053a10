"""Compare and hash end states in which some values are generated."""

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
from .patterns import NOW, Bound, Items, Matcher, described, has_holes, ids_in, pattern_of, search
from .stamps import ANY_STAMP, Span
from .tokens import Generated, Tokens

_ROWS = "rows"


def counted(changes: Sequence[Change], ignore: Collection[str]) -> list[Change]:
    """The changes without the tables and columns that do not count."""

    def kept(table: str, row: Json | None) -> Any:
        return row and {
            name: value for name, value in row.items() if f"{table}.{name}" not in ignore
        }

    return [
        Change(c.table, kept(c.table, c.key), kept(c.table, c.before), kept(c.table, c.after))
        for c in changes
        if c.table not in ignore
    ]


def rebased(actual: Sequence[Change], expected: Sequence[Change]) -> list[Change]:
    """`actual` as if it had the start of `expected`. A seed's own stamps and ids are new in every process."""
    starts = defaultdict(list)
    for change in expected:
        if change.before is not None:
            starts[_identity(change)].append(change.before)
    result = []
    for change in actual:
        before, after = change.before, change.after
        if before is not None:
            others = starts[_identity(change)]
            if len(others) == 1 and others[0] != before and others[0].keys() == before.keys():
                start = others[0]
                if after is not None:
                    after = after | {
                        name: start[name] for name in before if after.get(name) == before[name]
                    }
                change = replace(change, before=start, after=after)
        result.append(change)
    return result


def _identity(change: Change) -> str:
    return _text([change.table, change.key or _timeless(change.before)])


def differences_beside(
    generated: Generated, expected: Sequence[Change], actual: Sequence[Change], span: Span
) -> list[str]:
    """How two end states differ, where ids may be any new ones and stamps count by their distance from the clock."""
    old = Tokens.before([*expected, *actual])
    matcher = Matcher(generated, span, set(old.texts))
    patterns = {
        i: pattern_of([c.table, c.after], generated)
        for i, c in enumerate(expected)
        if c.after is not None
    }
    rows: dict[int, list[Any]] = {
        i: [c.table, c.after] for i, c in enumerate(actual) if c.after is not None
    }
    constant = Counter(_text(pattern) for pattern in patterns.values() if not has_holes(pattern))
    for index, row in list(rows.items()):
        if constant[_text(row)] > 0:
            constant[_text(row)] -= 1
            del rows[index]
    patterns = {index: pattern for index, pattern in patterns.items() if has_holes(pattern)}

    bound = _pair(matcher, patterns, rows)
    positions = {id(pattern): index for index, pattern in patterns.items()}
    wanted, found = list(expected), list(actual)
    for index in [index for index in rows if (_ROWS, index) in bound]:
        position = positions[id(bound[_ROWS, index])]
        partner = expected[position]
        found[index] = replace(
            actual[index], table=partner.table, key=partner.key, after=partner.after
        )
        del rows[index], patterns[position]

    # What is left differs. The rest only keeps the generated values out of the account of how.
    for position in patterns:
        change = expected[position]
        fields = {
            name: pattern_of(value, generated, name) for name, value in (change.after or {}).items()
        }
        nearest = _nearest(matcher, change, fields, rows, bound)
        after = {}
        if nearest is not None:
            index, fitting, bound = nearest
            after = {name: rows[index][1][name] for name in fitting}
            change = replace(change, key=actual[index].key)
            del rows[index]
        for name, pattern in fields.items():
            if name not in after:
                after[name] = described(pattern, generated.made[0], partial(_shown, bound))
        wanted[position] = replace(change, after={name: after[name] for name in fields})
    lines = differences(wanted, found)
    if patterns and not lines:
        return [
            f"{expected[position].table}: a generated id or time is not as expected"
            for position in patterns
        ]
    return lines


def _shown(bound: Bound, id: str) -> str:
    return str(bound.get(id, "<a new id>"))


def _pair(matcher: Matcher, patterns: dict[int, Items], rows: dict[int, list[Any]]) -> Bound:
    """Give as many patterns as possible a row each, with every id standing for the same id throughout."""
    having = defaultdict(list)
    for index, (_, row) in rows.items():
        for name, value in row.items():
            having[_text([name, value])].append(index)
    choices = {}
    for position, pattern in patterns.items():
        known = [
            entry
            for entry in getattr(pattern.items[1], "entries", [])
            if not any(map(has_holes, entry))
        ]
        likely = min((having[_text(list(entry))] for entry in known), key=len, default=list(rows))
        if any(next(matcher.match(pattern, rows[index], {}), None) is not None for index in likely):
            choices[position] = {index: rows[index] for index in likely}

    order = _linked_order({position: ids_in(patterns[position]) for position in choices}, choices)
    steps = [
        partial(matcher.pick, patterns[position], choices[position], _ROWS) for position in order
    ]
    bound = next(search(steps, {}), None)
    if bound is None:
        bound = {}
        for step in steps:
            bound = next(step(bound), bound)
    return bound


def _linked_order(ids: dict[int, set[str]], choices: dict[int, dict[int, Any]]) -> list[int]:
    """The surest rows first, each followed by those that share an id with it, so that a wrong pair shows at once."""
    sharing = defaultdict(list)
    for position, own in ids.items():
        for id in own:
            sharing[id].append(position)
    order: dict[int, None] = {}
    waiting = sorted(ids, key=lambda position: -len(choices[position]))
    while waiting:
        position = waiting.pop()
        if position not in order:
            order[position] = None
            for id in sorted(ids[position]):
                waiting += sharing.pop(id, [])
    return list(order)


def _nearest(
    matcher: Matcher, change: Change, fields: Json, rows: dict[int, list[Any]], bound: Bound
) -> tuple[int, list[str], Bound] | None:
    """The row with the key of `change` in which the most fields fit, with those fields."""
    best = None
    for index, (table, row) in rows.items():
        if table != change.table:
            continue
        fitting, so_far = [], bound
        for name in [*change.key, *(name for name in fields if name not in change.key)]:
            found = None
            if name in row and name in fields:
                found = next(matcher.match(fields[name], row[name], so_far), None)
            if found is not None:
                fitting.append(name)
                so_far = found
            elif name in change.key:
                break
        else:
            if best is None or len(fitting) > len(best[1]):
                best = index, fitting, so_far
    return best


def digest(generated: Generated, changes: Sequence[Change]) -> str:
    """A hash of what the changes do. An id counts by the rows that hold it, and a stamp by its offset."""
    removed = Counter(_text([change.table, change.before]) for change in changes)
    added = Counter(_text([change.table, change.after]) for change in changes)
    describe = partial(described, made=generated.made[0], sure_only=False)
    patterns = []
    for change in changes:
        # A row that only moved is both removed and added.
        before = None if added[_text([change.table, change.before])] else change.before
        after = None if removed[_text([change.table, change.after])] else change.after
        if before and after:
            after = {name: value for name, value in after.items() if before.get(name, ()) != value}
            after |= dict.fromkeys(before.keys() - (change.after or {}).keys(), "<removed>")
            for name, value in list(after.items()):
                # Such a stamp shows as a change only once the clock has moved on from the loading of the seed.
                is_now = describe(pattern_of(value, generated, name), name_of=str) == NOW
                if is_now and Tokens([before.get(name)]).stamps:
                    del after[name]
            if not after:
                continue
        if before or after:
            start = before and (change.key or _timeless(before))
            patterns.append(
                Items(
                    [pattern_of(change.table, generated), start, pattern_of(after, generated)], True
                )
            )

    holders = defaultdict(list)
    for pattern in patterns:
        for id in ids_in(pattern):
            holders[id].append(pattern)
    names = dict.fromkeys(holders, "")
    for _ in range(3):  # each round takes in the links of one more step
        names = {
            id: fingerprint(
                sorted(
                    _text(describe(row, name_of=(names | {id: "this"}).__getitem__)) for row in rows
                )
            )
            for id, rows in holders.items()
        }
    return fingerprint(
        sorted(_text(describe(pattern, name_of=names.__getitem__)) for pattern in patterns)
    )


def _timeless(row: Json | None) -> str:
    return re.sub(ANY_STAMP, "<time>", _text(row))


def _text(value: object) -> str:
    return orjson.dumps(
        rounded(value), default=str, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    ).decode()
