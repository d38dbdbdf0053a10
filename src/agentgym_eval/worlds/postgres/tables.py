"""Read, write and compare the rows of any PostgreSQL table.

A row is held as PostgreSQL's own text for it, which keeps what JSON would lose.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import psycopg

from ...message import Json, to_json
from ...trial import Change
from .values import Column, split_row

Rows = Mapping[tuple[str, str], int]
"""For a table's SQL name and a row's text, how many such rows were added, or removed if below 0."""
Fields = dict[str, str | None]
"""A row's values as text, by column."""

USERS_SCHEMA = "nspname !~ '^pg_' AND nspname NOT IN ('information_schema', '_agentgym')"

_TABLES = f"""
WITH RECURSIVE base(type, name, is_array) AS (
    SELECT oid, typname, false FROM pg_type WHERE typtype <> 'd' AND typcategory <> 'A'
    UNION ALL
    SELECT t.oid, base.name, base.is_array OR t.typtype <> 'd' FROM base JOIN pg_type t
    ON base.type = CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END
    WHERE t.typtype = 'd' OR t.typinput = 'array_in'::regproc
), columns AS (
    SELECT attrelid, json_agg(json_build_array(
        attname, coalesce(base.name, 'text'), coalesce(is_array, false), attgenerated <> ''
    ) ORDER BY attnum) AS list
    FROM pg_attribute LEFT JOIN base ON base.type = atttypid
    WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped GROUP BY attrelid
)
SELECT c.oid, coalesce(pg_partition_root(c.oid)::oid, c.oid), nspname, relname, relkind = 'r',
    coalesce(list, '[]'),
    ARRAY(
        SELECT attname::text FROM pg_constraint, unnest(conkey) WITH ORDINALITY k(number, place),
            pg_attribute
        WHERE conrelid = c.oid AND contype = 'p' AND attrelid = c.oid AND attnum = number
        ORDER BY place
    )
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN columns ON attrelid = c.oid
WHERE relkind IN ('r', 'p') AND {USERS_SCHEMA} AND pg_has_role(relowner, 'USAGE')
ORDER BY nspname, relname
"""


def identifier(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


@dataclass
class Table:
    """The SQL for the rows of one table. Each method takes the connection to run it on."""

    sql: str
    """Its quoted name, with the schema."""
    name: str
    """Its name in a `Change`. A partition goes by the name of the whole table."""
    columns: list[Column]
    key: list[str]
    """The primary key of the whole table, which may be empty."""
    holds_rows: bool
    """False for a partitioned table, whose rows are in its partitions."""
    is_partition: bool

    def fields(self, row: str) -> Fields:
        names = [column.name for column in self.columns]
        return dict(zip(names, split_row(row), strict=False))

    def record(self, fields: Fields) -> Json:
        return {column.name: column.to_value(fields[column.name]) for column in self.columns}

    def fields_of(self, record: Json) -> Fields:
        """The inverse of `record`, for the columns that this table has."""
        known = [column for column in self.columns if column.name in record]
        return {column.name: column.to_text(record[column.name]) for column in known}

    def rows(self, connection: psycopg.Connection[Any]) -> list[str]:
        found = connection.execute(f"SELECT ROW(t.*)::text FROM ONLY {self.sql} t")
        return [row for (row,) in found]

    def remove(self, connection: psycopg.Connection[Any], rows: Mapping[str, int]) -> None:
        """Delete so many of each of these rows."""
        if self.key:
            same = " AND ".join(f"t.{name} = (s.r).{name}" for name in map(identifier, self.key))
            delete = f"DELETE FROM ONLY {self.sql} t USING {self._typed_rows()} WHERE {same}"
            connection.execute(delete, [list(rows)])
            return
        delete = f"""
            DELETE FROM ONLY {self.sql} WHERE ctid = ANY(ARRAY(
                SELECT place FROM (
                    SELECT t.ctid AS place, w.copies, row_number() OVER (PARTITION BY w.body) AS n
                    FROM ONLY {self.sql} t JOIN unnest($1::text[], $2::int[]) w(body, copies)
                    ON ROW(t.*)::text = w.body
                ) found WHERE n <= copies))"""
        connection.execute(delete, [list(rows), list(rows.values())], prepare=False)

    def add(self, connection: psycopg.Connection[Any], rows: Mapping[str, int]) -> None:
        """Insert so many of each of these rows."""
        names = [identifier(column.name) for column in self.columns if not column.is_generated]
        values = ", ".join(f"(s.r).{name}" for name in names)
        connection.execute(
            f"INSERT INTO {self.sql} ({', '.join(names)}) OVERRIDING SYSTEM VALUE "
            f"SELECT {values} FROM {self._typed_rows()}",
            [list(Counter(rows).elements())],
        )

    def _typed_rows(self) -> str:
        # OFFSET keeps the planner from parsing the row again for each column.
        return f"(SELECT body::{self.sql} AS r FROM unnest($1::text[]) body OFFSET 0) s"

    def take(self, connection: psycopg.Connection[Any], fields: Fields) -> Fields:
        """Delete the row with this key, or else one with these values, and return all of it."""
        source = f"ONLY {self.sql}" if self.holds_rows else self.sql
        select = f"SELECT tableoid::text, ctid::text, ROW(t.*)::text FROM {source} t"
        by_key = bool(self.key) and fields.keys() >= set(self.key)
        values = []
        if by_key:
            tests = [f"{identifier(name)} = ${n}" for n, name in enumerate(self.key, 1)]
            select += f" WHERE {' AND '.join(tests)}"
            values = [fields[name] for name in self.key]
        for table, place, row in connection.execute(select, values):
            found = self.fields(row)
            if by_key or self._has_values(found, fields):
                delete = f"DELETE FROM {source} WHERE tableoid = $1 AND ctid = $2"
                connection.execute(delete, [table, place])
                return found
        raise LookupError(f"a row of {self.name} that is to be changed is not there")

    def _has_values(self, row: Fields, wanted: Fields) -> bool:
        for column in self.columns:
            ours = row[column.name]
            theirs = wanted.get(column.name, ours)
            if ours != theirs and column.to_text(column.to_value(ours)) != theirs:
                return False
        return True

    def put(self, connection: psycopg.Connection[Any], fields: Fields) -> None:
        """Insert a row. A column that it does not give gets its default."""
        stored = [column.name for column in self.columns if not column.is_generated]
        names = [name for name in stored if name in fields]
        marks = ", ".join(f"${number}" for number in range(1, len(names) + 1))
        connection.execute(
            f"INSERT INTO {self.sql} ({', '.join(map(identifier, names))}) "
            f"OVERRIDING SYSTEM VALUE VALUES ({marks})",
            [fields[name] for name in names],
        )


def find_tables(connection: psycopg.Connection[Any]) -> dict[str, Table]:
    """The tables that hold a database's state, by their SQL names."""
    found = {row[0]: row[1:] for row in connection.execute(_TABLES)}
    tables = {}
    for oid, (root, schema, name, holds_rows, columns, _) in found.items():
        _, root_schema, root_name, _, _, key = found[root]
        shown = root_name if root_schema == "public" else f"{root_schema}.{root_name}"
        sql = identifier(schema, name)
        columns = [Column(*column) for column in columns]
        tables[sql] = Table(sql, shown, columns, key, holds_rows, is_partition=root != oid)
    return tables


def combined(rows: Rows, more: Rows, sign: int = 1) -> Rows:
    """The sum of two differences, or with a sign of -1 what leads from `more` to `rows`."""
    total = dict(rows)
    for row, count in more.items():
        total[row] = total.get(row, 0) + sign * count
    return {row: count for row, count in total.items() if count}


class Edit(NamedTuple):
    """A `Change` whose values are still text."""

    table: Table
    before: Fields | None
    after: Fields | None


def edits_in(rows: Rows, tables: Mapping[str, Table]) -> Iterator[Edit]:
    """Pair the removed and added rows that have the same primary key."""
    paired: dict[object, Edit] = {}
    for (sql, row), count in sorted(rows.items()):
        table = tables[sql]
        fields = table.fields(row)
        for copy in range(abs(count)):
            key = [fields[name] for name in table.key] or [sql, row, str(copy)]
            place = (table.name, *key)
            edit = paired.get(place, Edit(table, None, None))
            if count < 0:
                paired[place] = edit._replace(before=fields)
            else:
                paired[place] = edit._replace(after=fields)
    return iter(paired.values())


def changes_in(rows: Rows, tables: Mapping[str, Table]) -> tuple[Change, ...]:
    changes = []
    for table, old, new in edits_in(rows, tables):
        before = None if old is None else table.record(old)
        after = None if new is None else table.record(new)
        if to_json(before) != to_json(after):  # as text, since Python takes True for 1
            record = after or before or {}
            key = {name: record[name] for name in table.key}
            changes.append(Change(table.name, key, before, after))
    return tuple(sorted(changes, key=_order))


def _order(change: Change) -> tuple[str, Sequence[tuple[float, str]], str]:
    """By table and then by key, with row 9 before row 10."""
    key = [(part, "") if type(part) is int else (0, str(part)) for part in change.key.values()]
    return change.table, key, to_json([change.before, change.after])
