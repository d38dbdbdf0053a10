"""Keep what ties a row to a new parent, where the parent's generated id is ignored.

Two orders may then be made in either order, but each must still have its own lines.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...message import Json, to_json
from ...trial import Change
from .seed import Seed

_FOREIGN_KEYS = 'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)'


class Link(NamedTuple):
    """A foreign key."""

    child: str
    column: str
    parent: str
    key: str


def links_to_ignored(seed: Seed, ignore: Collection[str]) -> Iterator[Link]:
    """The foreign keys that count in a comparison, although the column that they name does not."""
    tables = {name.lower(): table for name, table in seed.tables.items()}
    for child in seed.tables:
        for column, name, key in seed.select(_FOREIGN_KEYS, [child], 1000).rows:
            parent = tables.get(name.lower())
            if parent is None or f"{child}.{column}" in ignore:
                continue
            key = key or next(iter(parent.primary_key), "")
            if f"{parent.name}.{key}" in ignore:
                yield Link(child, column, parent.name, key)


def relinked(changes: Sequence[Change], link: Link, ignore: Collection[str]) -> Sequence[Change]:
    """Put what a new parent holds in the place of its id, if there are several to mix up."""
    new = [each.after for each in changes if each.table == link.parent and not each.before]
    if len(new) < 2:
        return changes
    parents: dict[object, Json] = {}
    seen: Counter[str] = Counter()  # so that two parents that are alike stay two
    for row in filter(None, new):
        fields = {name: row[name] for name in row if f"{link.parent}.{name}" not in ignore}
        seen[to_json(fields)] += 1
        parents[row[link.key]] = {link.parent: fields, "copy": seen[to_json(fields)]}

    def tied(change: Change) -> Change:
        if change.table != link.child or not change.after:
            return change
        id = change.after[link.column]
        if isinstance(id, dict) or id not in parents:
            return change
        return replace(change, after=change.after | {link.column: parents[id]})

    return [tied(change) for change in changes]
