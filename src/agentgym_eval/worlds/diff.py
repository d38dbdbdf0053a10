"""Say how two end states differ, from their changes to the same start."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import orjson

from ..errors import clip
from ..message import Json, to_json
from ..trial import Change

Row = tuple[str, frozenset[tuple[str, Any]]]

_SORTED = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


def differences(
    expected: Sequence[Change], actual: Sequence[Change], ignore: Collection[str] = ()
) -> list[str]:
    """One line for each field or row that differs.

    Tables are compared as bags of rows, leaving out each `table` or `table.column` in `ignore`. So ignoring
    a position or a generated id makes the order of those rows not count.
    """
    if expected == actual:
        return []
    surplus: Counter[Row] = Counter()
    keys: dict[Row, Json] = {}
    records: dict[Row, Json] = {}
    for changes, direction in [(actual, 1), (expected, -1)]:
        for change in changes:
            for record, sign in [(change.after, direction), (change.before, -direction)]:
                if record is not None and change.table not in ignore:
                    counted = _counted(change.table, record, ignore)
                    row = change.table, frozenset(counted.items())
                    surplus[row] += sign
                    keys[row], records[row] = _counted(change.table, change.key, ignore), counted

    places: dict[str, tuple[list[Json], list[Json]]] = {}
    for row, count in surplus.items():
        if count:
            wanted, found = places.setdefault(place(row[0], keys[row]), ([], []))
            (found if count > 0 else wanted).extend([records[row]] * abs(count))
    lines = []
    # Fields first, since a wrong status usually explains the missing rows.
    for where, (wanted, found) in sorted(places.items(), key=lambda item: not all(item[1])):
        for want, got in zip(wanted, found, strict=False):
            fields = [field for field in want | got if want.get(field) != got.get(field)]
            lines += [
                f"{where}.{f}: expected {show(want.get(f))}, actual {show(got.get(f))}"
                for f in fields
            ]
        lines += [
            f"{where}: expected {show(want)}, actual no such row" for want in wanted[len(found) :]
        ]
        lines += [
            f"{where}: expected no such row, actual {show(got)}" for got in found[len(wanted) :]
        ]
    return lines


def place(table: str, key: Json) -> str:
    return (
        f"{table}[{', '.join(f'{name}={show(value)}' for name, value in key.items())}]"
        if key
        else table
    )


def show(value: object) -> str:
    return clip(to_json(value), 300)


def _counted(table: str, record: Json, ignore: Collection[str]) -> Json:
    return {
        name: _comparable(value)
        for name, value in record.items()
        if f"{table}.{name}" not in ignore
    }


def _comparable(value: object) -> object:
    if isinstance(value, float):
        return round(value, 9)  # the order in which floats were added is no difference
    if isinstance(value, dict | list):
        return orjson.dumps(rounded(value), default=str, option=_SORTED).decode()
    return value


def rounded(value: Any) -> Any:
    """The value with each number, at any depth, in the one form in which it is compared."""
    if isinstance(value, float):
        value = round(value, 9)
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return value
