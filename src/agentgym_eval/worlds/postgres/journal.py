"""Log every write to a database, and move the database from one state to another.

Triggers log each row's text, counted -1 as it goes and +1 as it comes. The sums are the net change,
whatever cascades and other triggers did on the way. Our own writes are logged too, which is how
each move is checked.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg
from psycopg.sql import quote

from ...errors import Undecided
from ...message import to_json
from .server import Connection
from .tables import USERS_SCHEMA, Edit, Rows, combined, find_tables, identifier

# A row's text depends on these, so the triggers use ours and not the writer's.
_FORMATS = {
    "DateStyle": "ISO, MDY",
    "TimeZone": "UTC",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
}
_DDL = ("", "")  # what the log holds in place of a table and a row after a statement of DDL
_VACUUM_AFTER_ROWS = 500

_INSTALL = f"""
DROP SCHEMA IF EXISTS _agentgym CASCADE;
CREATE SCHEMA _agentgym;
CREATE UNLOGGED TABLE _agentgym.log (
    tab text, body text, sign int, at timestamptz DEFAULT clock_timestamp()
) WITH (autovacuum_enabled = false);
GRANT USAGE ON SCHEMA _agentgym TO PUBLIC;
GRANT INSERT ON _agentgym.log TO PUBLIC;
CREATE FUNCTION _agentgym.log_rows() RETURNS trigger LANGUAGE plpgsql
{" ".join(f"SET {name} FROM CURRENT" for name in [*_FORMATS, "search_path"])} AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        EXECUTE 'INSERT INTO _agentgym.log SELECT $1, ROW(t.*)::text, -1 FROM ONLY '
            || TG_RELID::regclass || ' t' USING TG_ARGV[0];
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
        INSERT INTO _agentgym.log VALUES (TG_ARGV[0], OLD::text, -1);
    END IF;
    IF TG_OP IN ('UPDATE', 'INSERT') THEN
        INSERT INTO _agentgym.log VALUES (TG_ARGV[0], NEW::text, 1);
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION _agentgym.log_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO _agentgym.log VALUES ('', '', 1);
END $$
"""
_WATCH_TABLE = """
CREATE TRIGGER _agentgym_rows AFTER INSERT OR UPDATE OR DELETE ON {table}
    FOR EACH ROW EXECUTE FUNCTION _agentgym.log_rows({name});
CREATE TRIGGER _agentgym_truncate BEFORE TRUNCATE ON {table}
    EXECUTE FUNCTION _agentgym.log_rows({name});
ALTER TABLE {table} ENABLE ALWAYS TRIGGER _agentgym_rows, ENABLE ALWAYS TRIGGER _agentgym_truncate
"""
_WATCH_DDL = """
CREATE EVENT TRIGGER _agentgym_ddl ON ddl_command_end EXECUTE FUNCTION _agentgym.log_ddl();
ALTER EVENT TRIGGER _agentgym_ddl ENABLE ALWAYS
"""
_RELATIONS = f"pg_class c JOIN pg_namespace n ON n.oid = relnamespace AND {USERS_SCHEMA}"
# By definitions and not by oids, so that an app may create the same function at every start.
_SCHEMA = f"""
WITH r AS (SELECT c.*, nspname || '.' || relname AS name FROM {_RELATIONS}),
n AS (SELECT oid, nspname FROM pg_namespace WHERE {USERS_SCHEMA})
SELECT name, md5(string_agg(part, ' ' ORDER BY part COLLATE "C")) FROM (
    SELECT nspname::text, 'schema' FROM n
    UNION ALL SELECT name, ROW(relkind, relrowsecurity, relforcerowsecurity,
        pg_get_expr(relpartbound, oid), pg_get_indexdef(oid), pg_get_viewdef(oid))::text FROM r
    UNION ALL SELECT name, ROW(attnum, attname, format_type(atttypid, atttypmod), attnotnull,
        attidentity, attgenerated, pg_get_expr(adbin, adrelid))::text
        FROM r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND relkind <> 'i'
        LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    UNION ALL SELECT name, pg_get_constraintdef(x.oid)
        FROM r JOIN pg_constraint x ON conrelid = r.oid
    UNION ALL SELECT name, pg_get_triggerdef(x.oid) || tgenabled::text
        FROM r JOIN pg_trigger x ON tgrelid = r.oid AND NOT tgisinternal
    UNION ALL SELECT name, pg_get_ruledef(x.oid) FROM r JOIN pg_rewrite x ON ev_class = r.oid
    UNION ALL SELECT name, ROW(polname, pg_get_expr(polqual, polrelid),
        pg_get_expr(polwithcheck, polrelid))::text FROM r JOIN pg_policy ON polrelid = r.oid
    UNION ALL SELECT name, ROW(seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)::text
        FROM r JOIN pg_sequence ON seqrelid = r.oid
    UNION ALL SELECT nspname || '.' || proname,
        ROW(pg_get_function_arguments(x.oid), prosrc, pg_get_function_sqlbody(x.oid))::text
        FROM n JOIN pg_proc x ON pronamespace = n.oid
    UNION ALL SELECT nspname || '.' || typname, ROW(typtype, enumlabel, enumsortorder)::text
        FROM n JOIN pg_type x ON typnamespace = n.oid AND typtype IN ('d', 'e')
        LEFT JOIN pg_enum ON enumtypid = x.oid
) parts(name, part) GROUP BY name
"""
# Traces of DDL that changes rows unlogged and yet leaves the same definitions.
_STAMPS = f"""
SELECT nspname || '.' || relname, relfilenode,
    ARRAY(SELECT xmin::text FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum),
    ARRAY(SELECT xmin::text FROM pg_trigger WHERE tgrelid = c.oid AND tgname ~ '^_agentgym'
        ORDER BY tgname)
FROM {_RELATIONS} WHERE relkind = 'r'
"""
# What can change with neither a row's trigger nor an event trigger firing.
_UNLOGGED = """
SELECT (SELECT count(*) FROM pg_largeobject_metadata), ARRAY(
    SELECT setconfig::text FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase
    WHERE datname = current_database() ORDER BY 1)
"""
_SET_SEQUENCES = "SELECT setval(key, (value->>0)::bigint, (value->>1)::bool) FROM json_each($1)"
_NET = "SELECT tab, body, sum(sign), count(*) FROM {} GROUP BY tab, body"
_READ = _NET.format("_agentgym.log")
_DRAIN = "WITH gone AS (DELETE FROM _agentgym.log RETURNING *) " + _NET.format("gone")


class SchemaChanged(Undecided):
    """Something other than rows has changed, so the log may have missed writes."""


class Inexact(RuntimeError):
    """Writing rows did not leave exactly those rows."""


class State(NamedTuple):
    """How a database differs from its baseline. Forks share it: never mutate it."""

    rows: Rows
    sequences: Mapping[str, tuple[int, bool]]
    """The value of each sequence that has moved, and whether that value has been given out."""


BASELINE = State({}, {})


def read_schema(connection: Connection) -> dict[str, str]:
    """A hash of the definition of each table, function and so on."""
    return dict(connection.execute(_SCHEMA).fetchall())


class Journal:
    """Watches one database from now on. What the database holds now is its baseline."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        for name, value in _FORMATS.items():
            connection.execute(f"SET {name} = '{value}'")
        connection.execute("SET session_replication_role = replica")  # no triggers, no cascades
        connection.execute("SET row_security = off")  # A hidden row is an error, and not missed.
        connection.execute("SET lock_timeout = '10s'")
        connection.execute("SET synchronous_commit = off")
        connection.execute("SET plan_cache_mode = force_generic_plan")  # Planning costs most.
        connection.execute("SET random_page_cost = 1")  # Find a few rows by their index.

        self.tables = find_tables(connection)
        self.state = BASELINE
        """The state when the log was last emptied."""
        self.is_untouched = True
        """Whether no row has been written, so that all are still in their first order."""
        self._views = self._find_views()
        self._refresh_views()
        self._sees_ddl = self._install()
        self._schema = read_schema(connection)
        self._stamps = {name: rest for name, *rest in connection.execute(_STAMPS)}
        self._altered: set[str] = set()
        self._unlogged = connection.execute(_UNLOGGED).fetchall()
        self._stubborn_triggers = connection.execute(
            "SELECT tgrelid::regclass::text, tgname, "
            "CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END "
            "FROM pg_trigger WHERE tgenabled IN ('A', 'R') AND tgname !~ '^_agentgym'"
        ).fetchall()
        self._first_values: dict[str, tuple[int, bool]] = {}
        self._moved_sequences = self._watch_sequences()
        self._dead_rows = 0
        self._views_are_stale = False

    def pending(self) -> Rows:
        """The net change since the log was last emptied."""
        return self._checked(_READ)

    def catch_up(self) -> State:
        """Empty the log into `state`."""
        entries_before = self._dead_rows
        rows = self._checked(_DRAIN)
        self.is_untouched &= self._dead_rows == entries_before
        self._views_are_stale |= bool(rows)
        self.state = State(combined(self.state.rows, rows), self._read_sequences())
        return self.state

    def move_to(self, target: State) -> None:
        """Rewrite what differs between `state` and the target."""
        wanted = combined(target.rows, self.state.rows, -1)
        if wanted or self._views_are_stale:
            self.is_untouched = False
            removed: dict[str, dict[str, int]] = defaultdict(dict)
            added: dict[str, dict[str, int]] = defaultdict(dict)
            for (table, row), count in wanted.items():
                side = added if count > 0 else removed
                side[table][row] = abs(count)
            with self._writing():
                for table, rows in removed.items():
                    self.tables[table].remove(self._connection, rows)
                for table, rows in added.items():
                    self.tables[table].add(self._connection, rows)
            done = self._net(_DRAIN)
            done.pop(_DDL, None)
            if done != wanted:
                raise Inexact("the rows that were written differ from those that were wanted")
        values = self._first_values | dict(target.sequences)
        moved = self.state.sequences.keys() | target.sequences.keys()
        self._set_sequences(
            {name: values[name] for name in moved if values[name] != self.state.sequences.get(name)}
        )
        self.state = target
        if self._dead_rows > _VACUUM_AFTER_ROWS:  # The log is read whole, so it must stay short.
            self._connection.execute("VACUUM _agentgym.log")
            self._dead_rows = 0

    def edit(self, edits: Iterable[Edit], sequences: Mapping[str, tuple[int, bool]]) -> State:
        """Make changes by key and column name, so that they may come from another schema."""
        whole = {table.name: table for table in self.tables.values() if not table.is_partition}
        with self._writing():
            new_rows = []
            for source, before, after in edits:
                if source.name not in whole:
                    raise LookupError(f"the table {source.name} is not there")
                table = whole[source.name]
                row = {} if before is None else table.take(self._connection, before)
                if after is not None:
                    changed = dict(after.items() - (before or {}).items())
                    new_rows.append((table, row | changed))
            for table, row in new_rows:  # last, as rows may swap a unique value
                table.put(self._connection, row)
        known = sequences.keys() & self._first_values.keys()
        self._set_sequences({name: sequences[name] for name in known})
        self.catch_up()
        self._views_are_stale = False
        return self.state

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A transaction without the app's triggers, even those that fire in replica mode."""
        run = self._connection.execute
        with self._connection.transaction():
            for table, name, _ in self._stubborn_triggers:
                run(f"ALTER TABLE ONLY {table} DISABLE TRIGGER {identifier(name)}")
            yield
            for table, name, mode in self._stubborn_triggers:
                run(f"ALTER TABLE ONLY {table} ENABLE {mode} TRIGGER {identifier(name)}")
            self._refresh_views()
        self._views_are_stale = False

    def _net(self, query: str) -> dict[tuple[str, str], int]:
        found = self._connection.execute(query).fetchall()
        self._dead_rows += sum(entries for *_, entries in found)
        return {(table, row): count for table, row, count, _ in found if count}

    def _checked(self, query: str) -> Rows:
        """Read the log, and raise `SchemaChanged` if it cannot be trusted."""
        rows = self._net(query)
        if rows.pop(_DDL, None) or not self._sees_ddl:
            self._views_are_stale = bool(self._views)  # The DDL may have been a refresh.
            self._altered.update(self._find_altered())
        if self._altered:
            names = ", ".join(sorted(self._altered)[:5])
            raise SchemaChanged(f"the database's schema changed ({names}); only rows may")
        if self._connection.execute(_UNLOGGED).fetchall() != self._unlogged:
            raise SchemaChanged("the database's settings or large objects changed; only rows may")
        return rows

    def _find_altered(self) -> Iterator[str]:
        for name, _ in read_schema(self._connection).items() ^ self._schema.items():
            yield name
        for name, file, columns, triggers in self._connection.execute(_STAMPS).fetchall():
            if name in self._stamps:
                first_file, first_columns, first_triggers = self._stamps[name]
                was_rewritten = file != first_file and columns != first_columns  # ALTER ... USING
                if was_rewritten or triggers != first_triggers:
                    yield name

    def _install(self) -> bool:
        """Return whether DDL is logged too. If not, the schema is read each time."""
        self._connection.execute(_INSTALL)
        for table in self.tables.values():
            if table.holds_rows:
                name = quote(table.sql, self._connection)
                self._connection.execute(_WATCH_TABLE.format(table=table.sql, name=name))
        with suppress(psycopg.errors.InsufficientPrivilege):
            self._connection.execute(_WATCH_DDL)
            self._connection.execute(_DRAIN)
            return True
        return False

    def _find_views(self) -> list[tuple[str, bool]]:
        return self._connection.execute(
            f"SELECT c.oid::regclass::text, relispopulated FROM {_RELATIONS} "
            "WHERE relkind = 'm' ORDER BY c.oid"
        ).fetchall()

    def _refresh_views(self) -> None:
        for view, is_populated in self._views:
            data = "DATA" if is_populated else "NO DATA"
            self._connection.execute(f"REFRESH MATERIALIZED VIEW {view} WITH {data}")

    def _watch_sequences(self) -> str:
        """Note each sequence's value, and return the query for those that have moved since."""
        found = self._connection.execute(
            f"SELECT nspname, relname FROM {_RELATIONS} "
            "WHERE relkind = 'S' AND pg_has_role(relowner, 'USAGE')"
        )
        queries = []
        for schema, relation in found.fetchall():
            name = identifier(schema, relation)
            select = f"SELECT {quote(name, self._connection)}, last_value, is_called FROM {name}"
            [(_, value, is_called)] = self._connection.execute(select).fetchall()
            self._first_values[name] = value, is_called
            queries.append(f"{select} WHERE (last_value, is_called) <> ({value}, {is_called})")
        return " UNION ALL ".join(queries)

    def _read_sequences(self) -> dict[str, tuple[int, bool]]:
        if not self._moved_sequences:
            return {}
        moved = self._connection.execute(self._moved_sequences)
        return {name: (value, is_called) for name, value, is_called in moved}

    def _set_sequences(self, values: Mapping[str, tuple[int, bool]]) -> None:
        if values:
            self._connection.execute(_SET_SEQUENCES, [to_json(dict(values))])
