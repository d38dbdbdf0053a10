"""Say how two end states differ, from their changes to the same start."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

import orjson

from ..errors import clip
from ..message import Json, to_json
from ..trial import Change

_HashableRow = tuple[str, frozenset[tuple[str, Any]]]
"""A table's name and the fields of one row."""

_EXACT = {str, int, bool, type(None)}
_SORTED = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


class DecimalText(str):
    """A `Decimal` as it prints. Unlike other text, "42.50" is then the same as "42.5"."""


_Spellings = dict[tuple[str, Decimal], DecimalText]


def differences(
    expected: Sequence[Change], actual: Sequence[Change], ignore: Collection[str] = ()
) -> list[str]:
    """Return one line for each field or row that differs.

    Tables are compared as multisets of rows, without each `table` or `table.column` in `ignore`.
    So if a position or a generated id is ignored, the order of those rows does not count.
    """
    if expected == actual:
        return []
    unmatched = _unmatched_rows(expected, actual, ignore)
    if unmatched:
        spellings = dict(found for row in expected for found in _decimals(row.after, row.table))
        if spellings:
            expected, actual = _respelt(expected, spellings), _respelt(actual, spellings)
            unmatched = _unmatched_rows(expected, actual, ignore)
    lines = []
    # Rows that both sides have come first, since a wrong status usually explains the missing rows.
    for where in sorted(unmatched, key=lambda where: not all(unmatched[where])):
        lines += _describe_rows(where, *unmatched[where])
    return lines


def _decimals(value: Any, field: str) -> Iterator[tuple[tuple[str, Decimal], DecimalText]]:
    """Each `Decimal` at any depth, under its field's name and its value."""
    if isinstance(value, DecimalText):
        yield (field, Decimal(value)), value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _decimals(item, f"{field}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _decimals(item, field)


def _respelt(changes: Sequence[Change], spellings: _Spellings) -> list[Change]:
    """Write these numbers in one way. A stored trial has them as plain text."""

    def respell(value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {name: respell(item, f"{field}.{name}") for name, item in value.items()}
        if isinstance(value, list):
            return [respell(item, field) for item in value]
        if isinstance(value, str):
            with suppress(InvalidOperation, TypeError):  # no hash is made of "sNaN"
                return spellings.get((field, Decimal(value)), value)
        return value

    return [
        replace(row, before=respell(row.before, row.table), after=respell(row.after, row.table))
        for row in changes
    ]


def _unmatched_rows(
    expected: Sequence[Change], actual: Sequence[Change], ignore: Collection[str]
) -> dict[str, tuple[list[Json], list[Json]]]:
    """For each table and key, the rows that are only expected and the rows that are only found."""
    surplus: Counter[_HashableRow] = Counter()  # How many more of each row the actual state has.
    keys: dict[_HashableRow, Json] = {}
    records: dict[_HashableRow, Json] = {}
    written: list[_HashableRow] = []
    for changes, direction in [(actual, 1), (expected, -1)]:
        for change in changes:
            for record, sign in [(change.after, direction), (change.before, -direction)]:
                if record is None or change.table in ignore:
                    continue
                fields = _compared_fields(change.table, record, ignore)
                row = change.table, frozenset(fields.items())
                surplus[row] += sign
                keys[row] = _compared_fields(change.table, change.key, ignore)
                records[row] = fields
                if record is change.after:
                    written.append(row)

    # SQLite keeps JSON as text, in which the order of the keys is no difference.
    spelt: dict[_HashableRow, _HashableRow] = {}
    for row in filter(surplus.get, written):
        fields = {name: with_sorted_keys(value) for name, value in row[1]}
        first = spelt.setdefault((row[0], frozenset(fields.items())), row)
        if first != row:
            surplus[first] += surplus.pop(row)

    unmatched: dict[str, tuple[list[Json], list[Json]]] = {}
    for row, count in surplus.items():
        if count == 0:
            continue
        wanted, found = unmatched.setdefault(place(row[0], keys[row]), ([], []))
        side = found if count > 0 else wanted
        side.extend([records[row]] * abs(count))
    return unmatched


def _describe_rows(where: str, wanted: list[Json], found: list[Json]) -> list[str]:
    lines = []
    for want, got in zip(wanted, found, strict=False):
        for field in want | got:
            expected, actual = want.get(field), got.get(field)
            if expected != actual and with_sorted_keys(expected) != with_sorted_keys(actual):
                lines.append(f"{where}.{field}: expected {show(expected)}, actual {show(actual)}")
    for want in wanted[len(found) :]:
        lines.append(f"{where}: expected {show(want)}, actual no such row")
    for got in found[len(wanted) :]:
        lines.append(f"{where}: expected no such row, actual {show(got)}")
    return lines


def place(table: str, key: Json) -> str:
    """Name a row by its table and key, as in `orders[id="A7"]`."""
    if not key:
        return table
    fields = ", ".join(f"{name}={show(value)}" for name, value in key.items())
    return f"{table}[{fields}]"


def show(value: object) -> str:
    return clip(to_json(value), 300)


def _compared_fields(table: str, record: Json, ignore: Collection[str]) -> Json:
    if not ignore and _EXACT.issuperset(map(type, record.values())):
        return record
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


def with_sorted_keys(value: Any) -> Any:
    """Write a line of JSON in one way. Several lines may be a file, whose layout counts."""
    if isinstance(value, str) and value.startswith(("{", "[")) and "\n" not in value:
        with suppress(ValueError, RecursionError):  # orjson would round a long integer
            return json.dumps(json.loads(value), sort_keys=True, ensure_ascii=False)
    return value


def rounded(value: Any) -> Any:
    """The value with each number, at any depth, in the one form in which it is compared."""
    if isinstance(value, float):
        value = round(value, 9)
        if value.is_integer() and abs(value) < 2**63:
            return int(value)
        return value
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return value
