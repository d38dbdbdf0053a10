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

_FOREIGN_KEYS = 'SELECT seq, "from", "table", "to" FROM pragma_foreign_key_list(?)'


class Link(NamedTuple):
    """A foreign key."""

    child: str
    column: str
    parent: str
    key: str


def links_to_ignored(seed: Seed, ignore: Collection[str]) -> Iterator[Link]:
    """The foreign keys that count in a comparison, although the column that they name does not."""
    links = {(link.child, link.column): link for link in _links(seed)}
    for link in links.values():
        root = link
        for _ in links:  # a key may itself point on to another table, or round in a circle
            if f"{root.parent}.{root.key}" in ignore:
                break
            root = links.get((root.parent, root.key), root)
        if f"{root.parent}.{root.key}" in ignore and f"{link.child}.{link.column}" not in ignore:
            yield link._replace(parent=root.parent, key=root.key)


def _links(seed: Seed) -> Iterator[Link]:
    """A foreign key may write its names in any case, and may leave out the parent's columns."""
    tables = {name.lower(): table for name, table in seed.tables.items()}
    for child in seed.tables:
        for place, column, name, key in seed.select(_FOREIGN_KEYS, [child], 1000).rows:
            parent = tables.get(name.lower())
            if parent:
                named = [each for each in parent.columns if key and each.lower() == key.lower()]
                for found in named or parent.primary_key[place : place + 1]:
                    yield Link(child, column, parent.name, found)


def relinked(changes: Sequence[Change], link: Link, ignore: Collection[str]) -> Sequence[Change]:
    """Put what a new parent holds in the place of its id, if there are several to mix up."""
    new = [each.after for each in changes if each.table == link.parent and not each.before]
    if len(new) < 2:
        return changes
    parents: dict[str, Json] = {}
    seen: Counter[str] = Counter()  # so that two parents that are alike stay two
    for row in filter(None, new):
        fields = {name: row[name] for name in row if f"{link.parent}.{name}" not in ignore}
        seen[to_json(fields)] += 1
        parents[str(row[link.key])] = {link.parent: fields, "copy": seen[to_json(fields)]}

    def tied(change: Change) -> Change:
        if change.table != link.child or not change.after:
            return change
        id = str(change.after[link.column])  # a TEXT column may hold an INTEGER key
        if id not in parents:
            return change
        return replace(change, after=change.after | {link.column: parents[id]})

    return [tied(change) for change in changes]
