"""Read changed rows the other way, where an update and a delete with an insert end alike.

They do in a table with no key, and where SQLite gives a new row the number of a deleted one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ..trial import Change
from .rows import RowPattern, verb_of


def reread(
    rows: Sequence[Change],
    patterns: Sequence[RowPattern],
    fits: Callable[[RowPattern, Change], bool],
    may_be_replaced: Callable[[Change], bool],
) -> list[Change]:
    """Return changes that lead to the same end state, and are nearer to the entries."""
    unmet = [pattern for pattern in patterns if pattern.verb == "update"]
    result: list[Change] = []
    for row in rows:
        entry = next((pattern for pattern in unmet if fits(pattern, row)), None)
        if entry:
            unmet.remove(entry)
        if not entry and verb_of(row) == "update" and (not row.key or may_be_replaced(row)):
            result += [replace(row, after=None), replace(row, before=None)]
        else:
            result.append(row)

    _join(result, lambda update: update.before == update.after, len(result))
    for pattern in unmet:
        _join(result, partial(fits, pattern), 1)
    return [row for row in result if row.before != row.after]


def _join(rows: list[Change], is_wanted: Callable[[Change], bool], most: int) -> None:
    """Make one update of a deleted and an inserted row that have no key, up to `most` times."""
    inserted = [row for row in rows if not row.key and row.before is None]
    for old in [row for row in rows if not row.key and row.after is None]:
        for new in inserted:
            update = Change(old.table, {}, old.before, new.after)
            if most and new.table == old.table and is_wanted(update):
                rows[rows.index(old)] = update
                rows.remove(new)
                inserted.remove(new)
                most -= 1
                break
