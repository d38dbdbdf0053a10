"""The PostgreSQL world, on one private server that all tests share."""

import asyncio
import gzip
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import orjson
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import agentgym_eval as ag
from agentgym_eval.message import Call, to_json
from agentgym_eval.worlds import check_world
from agentgym_eval.worlds.postgres import Database, Postgres, SchemaChanged, process
from agentgym_eval.worlds.postgres.script import read_script
from agentgym_eval.worlds.postgres.server import Server

SEED = r"""
CREATE TYPE mood AS ENUM ('good', 'bad');
CREATE DOMAIN cents AS int CHECK (VALUE >= 0);
CREATE TABLE people (
    id serial PRIMARY KEY, name text UNIQUE, edits int DEFAULT 0, about jsonb, raw json
);
CREATE TABLE orders (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    person int REFERENCES people ON DELETE CASCADE ON UPDATE CASCADE,
    price numeric(8, 2), doubled numeric GENERATED ALWAYS AS (price * 2) STORED
);
CREATE TABLE refunds (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(), order_id int REFERENCES orders ON DELETE CASCADE,
    at timestamptz DEFAULT now()
);
CREATE TABLE notes (t text, r float8);
CREATE TABLE events (id int, year int, PRIMARY KEY (id, year)) PARTITION BY RANGE (year);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (0) TO (2000);
CREATE TABLE events_new (year int NOT NULL, id int NOT NULL);
ALTER TABLE events ATTACH PARTITION events_new FOR VALUES FROM (2000) TO (9000);
CREATE SCHEMA "Odd %s";
CREATE TABLE "Odd %s"."it's" (
    "a""b" int PRIMARY KEY, tags text[], blob bytea, m mood, c cents[], at timestamptz,
    span interval, big numeric, yes bool
);
CREATE FUNCTION count_edits() RETURNS trigger LANGUAGE plpgsql AS $body$
BEGIN NEW.edits := OLD.edits + 1; RETURN NEW; END; $body$;
CREATE TRIGGER counted BEFORE UPDATE ON people FOR EACH ROW EXECUTE FUNCTION count_edits();
CREATE FUNCTION note_it() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO notes VALUES (TG_OP); RETURN NULL; END $$;
CREATE TRIGGER noted AFTER INSERT OR DELETE ON events_old FOR EACH ROW EXECUTE FUNCTION note_it();
ALTER TABLE events_old ENABLE ALWAYS TRIGGER noted;
/* a /* nested; */ comment */
CREATE FUNCTION sign_of(n int) RETURNS text BEGIN ATOMIC
    SELECT CASE WHEN n < 0 THEN ';' ELSE E'\';' END;
END;
INSERT INTO people (name, about, raw) VALUES
    ('Ann', 'null', '{"b":  1, "a": 2}'), ('Bo', NULL, NULL), (E'C;é\r', '{"x": 1}', '[]');
INSERT INTO orders (person, price) VALUES (1, 50.90), (1, 5), (2, 7);
INSERT INTO notes VALUES ('same', 0.1), ('same', 0.1), (NULL, NULL);
INSERT INTO events VALUES (1, 1999), (2, 2020);
CREATE MATERIALIZED VIEW takings AS SELECT sum(price) FROM orders;
"""
ODD = '"Odd %s"."it\'s"'
RELATIONS = ["people", "orders", "refunds", "notes", "events_old", "events_new", ODD, "takings"]

WRITES = {
    "a cascade": "DELETE FROM people WHERE id = 1",
    "a cascading key": "UPDATE people SET id = id + 100 WHERE id = 2",
    "a move between partitions": "UPDATE events SET year = 4019 - year",
    "one of two equal rows": "DELETE FROM notes WHERE ctid = (SELECT min(ctid) FROM notes)",
    "more equal rows": "INSERT INTO notes VALUES ('same', 0.1), ('', 'NaN'), (NULL, NULL)",
    "identity and generated columns": "INSERT INTO orders (price) VALUES (1.10)",
    "a generated column's source": "UPDATE orders SET price = price + 1",
    "JSON null": "UPDATE people SET about = CASE WHEN about IS NULL THEN 'null'::jsonb END",
    "odd JSON": """UPDATE people SET about = '{"json": 1e40}', raw = '"null"' WHERE id = 3""",
    "swapped unique values": "UPDATE people SET name = 'x' WHERE id = 1; "
    "UPDATE people SET name = 'Ann' WHERE id = 2; UPDATE people SET name = 'Bo' WHERE id = 1",
    "a trigger that fires always": "DELETE FROM events WHERE year < 2000",
    "TRUNCATE": "TRUNCATE people, events, notes RESTART IDENTITY CASCADE",
    "replica mode": "SET session_replication_role = replica; DELETE FROM people WHERE id = 2",
    "other formats": "SET DateStyle = 'German'; SET TimeZone = 'Asia/Tokyo'; "
    "SET bytea_output = escape; SET IntervalStyle = sql_standard; SET extra_float_digits = -3; "
    f"""INSERT INTO {ODD} VALUES (1, '{{{{"a,\\"",NULL}},{{"","NULL"}}}}', '\\x00ff', 'bad',
    '{{1,2}}', '2020-02-01 10:00+00', '-1 day +2 hours', 1e30 + 1, true);
    UPDATE notes SET r = pi()""",
    "a refreshed view": "DELETE FROM orders; REFRESH MATERIALIZED VIEW takings",
    "a temporary table": "CREATE TEMP TABLE t AS SELECT 1; INSERT INTO notes VALUES ('t')",
}


@pytest.fixture(scope="module")
def seed(tmp_path_factory):
    try:
        process.find_program("initdb")
    except ag.InputError:
        pytest.skip("needs PostgreSQL")
    path = tmp_path_factory.mktemp("postgres") / "seed.sql"
    path.write_text(SEED)
    return path


@pytest.fixture(scope="module")
def start(seed):
    return Postgres(seed).world()


@pytest.fixture(scope="module")
def shared_clone(start):
    with closing(start.clone()) as clone:
        yield clone


@pytest.fixture
def clone(shared_clone, start):
    shared_clone.watch()
    shared_clone.load(start)
    yield shared_clone
    shared_clone.reset()


@pytest.fixture(scope="module")
def admin(seed):
    """The superuser of the private server, which stands in for a server that a user names."""
    with Database(Server.at(None)._home.settings).connect() as connection:
        yield connection


def login(admin, role):
    settings = {"host": admin.info.host, "port": "5432", "dbname": "postgres"}
    return Database(settings | {"user": role, "password": "p@ss/word"}).url


@pytest.fixture(scope="module")
def named(admin):
    admin.execute("CREATE ROLE tester LOGIN CREATEDB PASSWORD 'p@ss/word'")
    admin.execute("GRANT SET ON PARAMETER session_replication_role TO tester")
    return login(admin, "tester")


def app_runs(clone, sql):
    with psycopg.connect(clone.url, autocommit=True) as connection:
        connection.execute(sql.encode())


def contents(connection, sequences=True):
    """Everything that the seed's database holds, read without the code under test."""
    parts = [f"SELECT '{n}' || ROW(x.*)::text FROM {name} x" for n, name in enumerate(RELATIONS)]
    if sequences:
        for name in ("people_id_seq", "orders_id_seq"):
            parts.append(f"SELECT '{name}' || last_value || is_called FROM {name}")
    return sorted(connection.execute(" UNION ALL ".join(parts).encode()))


def contents_of(clone):
    with psycopg.connect(clone.url) as connection:
        return contents(connection)


def stored(changes):
    return tuple(ag.Change(**fields) for fields in orjson.loads(to_json(changes)))


def rows(world, sql):
    return world.query(sql, (), 100).rows


# Resets


@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_seen_undone_and_can_be_restored(name, clone, start):
    before = contents_of(clone)
    app_runs(clone, WRITES[name])
    changes = clone.changes()
    assert changes
    assert clone.reset() is True
    assert contents_of(clone) == before
    assert start.restore(stored(changes)).changes(start) == changes


def test_changes_are_net_rows_with_plain_values(clone):
    app_runs(clone, "INSERT INTO notes VALUES ('brief'); DELETE FROM notes WHERE t = 'brief'")
    assert clone.changes() == ()
    app_runs(clone, "UPDATE people SET about = NULL WHERE id = 1; DELETE FROM orders WHERE id = 1")
    app_runs(clone, "INSERT INTO events VALUES (3, 2021)")
    ann = {"id": 1, "name": "Ann", "edits": 0, "about": {"json": "null"}, "raw": {"b": 1, "a": 2}}
    assert clone.changes() == (
        ag.Change("events", {"id": 3, "year": 2021}, None, {"id": 3, "year": 2021}),
        ag.Change(
            "orders", {"id": 1}, {"id": 1, "person": 1, "price": 50.9, "doubled": 101.8}, None
        ),
        ag.Change("people", {"id": 1}, ann, ann | {"edits": 1, "about": None}),
    )


def test_values_do_not_depend_on_the_writers_settings(clone):
    app_runs(clone, WRITES["other formats"])
    assert clone.changes()[0].table == "Odd %s.it's"
    assert clone.changes()[0].after == {
        'a"b': 1,
        "tags": [['a,"', None], ["", "NULL"]],
        "blob": "\\x00ff",
        "m": "bad",
        "c": [1, 2],
        "at": "2020-02-01T10:00:00+00:00",
        "span": "-1 days +02:00:00",
        "big": str(10**30 + 1),
        "yes": True,
    }


def test_sequences_are_reset_even_if_no_row_was_kept(clone):
    before = contents_of(clone)
    app_runs(clone, "SELECT setval('people_id_seq', 70, false), nextval('orders_id_seq')")
    assert contents_of(clone) != before
    assert clone.changes() == ()
    assert clone.reset() and contents_of(clone) == before


TEXTS = st.text(st.sampled_from("a \"\\,(){}'\n\té%$"), max_size=6) | st.none()
STEPS = st.lists(
    st.one_of(
        st.sampled_from([(sql, None) for sql in WRITES.values() if "SET D" not in sql]),
        st.tuples(st.just("INSERT INTO notes VALUES (%s)"), st.tuples(TEXTS)),
        st.tuples(st.just("INSERT INTO people (name) VALUES (%s)"), st.tuples(TEXTS)),
        st.tuples(st.just("UPDATE people SET about = to_jsonb(%s::text)"), st.tuples(TEXTS)),
    ),
    min_size=1,
    max_size=6,
)


def play(connection, steps):
    connection.autocommit = True
    for sql, parameters in steps:
        try:
            connection.execute(sql, parameters)
        except (psycopg.IntegrityError, psycopg.errors.DuplicateTable):
            continue


def check_reset(clone, steps):
    clone.watch()
    with psycopg.connect(clone.url, autocommit=True) as app:
        before = contents(app)
        play(app, steps)
        assert clone.reset() is True
        assert contents(app) == before


def check_episodes(start, first, second):
    """Two episodes take turns on one copy, and each finds just what it left."""
    left = []
    for steps in (first, second):
        world = start.fork()
        with world.open() as db:
            play(db, steps)
            db.execute("REFRESH MATERIALIZED VIEW takings")
            left.append((world, contents(db)))
    for world, expected in left:
        with world.open(writes=False) as db:
            assert contents(db) == expected
        changes = world.changes(start)
        assert start.restore(stored(changes)).changes(start) == changes


@settings(max_examples=12)
@given(STEPS)
def test_a_reset_is_exact(shared_clone, steps):
    check_reset(shared_clone, steps)


@settings(max_examples=6)
@given(STEPS, STEPS)
def test_episodes_keep_their_own_state(start, first, second):
    check_episodes(start, first, second)


@pytest.mark.exhaustive
@settings(max_examples=150)
@given(STEPS, STEPS)
def test_many_more_resets_are_exact(shared_clone, start, first, second):
    check_reset(shared_clone, first)
    check_episodes(start, first, second)


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE notes DISABLE TRIGGER USER; DELETE FROM notes; "
        "ALTER TABLE notes ENABLE TRIGGER USER",
        *(
            pytest.param(sql, marks=pytest.mark.exhaustive)
            for sql in [
                "ALTER TABLE people ADD COLUMN age int",
                "CREATE TABLE more AS SELECT 1",
                "DROP TABLE notes; CREATE TABLE notes (t text, r float8)",
                "ALTER TYPE mood ADD VALUE 'odd'",
                "ALTER TABLE notes ALTER r TYPE float8 USING 5",
                "SELECT lo_create(0)",
                "ALTER TABLE notes DISABLE TRIGGER USER; DELETE FROM notes; ALTER TABLE notes "
                "ENABLE ALWAYS TRIGGER _agentgym_rows, ENABLE ALWAYS TRIGGER _agentgym_truncate",
                "DROP SCHEMA public CASCADE",
            ]
        ),
    ],
)
def test_later_ddl_is_undecided_and_the_database_is_copied_again(clone, sql):
    before = contents_of(clone)
    app_runs(clone, sql)
    with pytest.raises(SchemaChanged):
        clone.changes()
    assert clone.reset() is False
    assert contents_of(clone) == before


def test_a_task_is_loaded_onto_what_the_app_migrated(start):
    task = start.fork()
    task.execute("UPDATE people SET name = 'Al' WHERE id = 1")
    task.execute("INSERT INTO people (name) VALUES ('D')")
    migration = """
        ALTER TABLE people ADD COLUMN IF NOT EXISTS age int DEFAULT 9;
        UPDATE people SET age = 30 WHERE id = 1 AND age = 9;
        CREATE OR REPLACE FUNCTION one() RETURNS int RETURN 1"""
    with closing(start.clone()) as clone:
        assert not clone.activity().connected
        for _ in range(2):
            app_runs(clone, migration)
            clone.watch()
            clone.load(task)
            assert clone.changes() == ()
            app_runs(clone, "INSERT INTO people (name) VALUES ('E')")
            assert [change.key for change in clone.changes()] == [{"id": 5}]
            found = rows(clone, "SELECT name, age FROM people WHERE id IN (1, 4) ORDER BY id")
            assert found == [("Al", 30), ("D", 9)]
            assert clone.reset()


def test_activity_is_seen_and_an_open_transaction_never_reaches_the_next_trial(clone):
    with closing(psycopg.connect(clone.url)) as app:
        app.execute("INSERT INTO notes VALUES ('late')")
        assert clone.activity() == (True, True, None)
        app.commit()
        assert not clone.activity().in_transaction
        assert clone.activity().seconds_since_write > 0
        app.execute("INSERT INTO notes VALUES ('later')")
        assert clone.reset()
        assert clone.activity() == (False, False, None)
        with pytest.raises(psycopg.OperationalError):
            app.commit()
    assert rows(clone, "SELECT t FROM notes WHERE t LIKE 'late%'") == []
    app_runs(clone, "SELECT 1")
    assert clone.activity().connected  # though it has gone again


@pytest.mark.exhaustive
def test_recloning_keeps_the_order_of_rows(seed):
    start = Postgres(seed, reclone=True).world()
    start.fork().execute("UPDATE orders SET price = price WHERE id = 1")
    assert rows(start, "SELECT id FROM orders") == [(1,), (2,), (3,)]
    with closing(start.clone()) as clone:
        clone.watch()
        app_runs(clone, "UPDATE orders SET price = 1 WHERE id = 1")
        assert clone.reset() is False
        assert rows(clone, "SELECT id FROM orders") == [(1,), (2,), (3,)]


# The world


def test_it_keeps_the_rules_of_a_world(start):
    check_world(start, lambda db: db.execute("DELETE FROM people WHERE id = 1"))


def test_a_call_that_fails_after_a_commit_leaves_nothing(start):
    world = start.fork()
    with pytest.raises(KeyError), world.open() as db:
        db.execute("DELETE FROM orders; SET search_path = nowhere")
        db.commit()
        db.row_factory = psycopg.rows.dict_row
        raise KeyError
    with world.open() as db, db:  # which closes the connection
        assert db.execute("SELECT count(*) FROM orders").fetchone() == (3,)
    assert pickle.loads(pickle.dumps(world)).changes(start) == ()


def test_queries_change_nothing_and_take_ids_of_any_type(start):
    for sql in ["DELETE FROM notes RETURNING t", "SELECT 1; COMMIT; DELETE FROM notes"]:
        with pytest.raises(ValueError):
            rows(start, sql)
    owner = "SELECT person, '?' FROM orders WHERE id = ?"
    assert start.query(owner, ["3"], 1).rows == [(2, "?")]
    for wrong in ["A-7", "9" * 30, "\0"]:
        assert start.query(owner, [wrong], 1).rows == []


def test_a_tool_is_no_superuser(start):
    with start.fork().open() as db:
        assert db.execute("SHOW is_superuser").fetchone() == ("off",)


def test_a_suite_is_run_regraded_and_audited(seed):
    shop = ag.Domain("shop", policy="Refund when asked.", world=Postgres(), seed=seed)

    @shop.tool(writes=True)
    def refund(db, order_id: int) -> str:
        """Refund an order."""
        db.execute("INSERT INTO refunds (order_id) VALUES (%s)", [order_id])
        return "Refunded."

    def suite(*graders):
        task = ag.Task(
            "refund",
            user="Refund order 4",
            setup=["INSERT INTO orders (person, price) VALUES (2, 8)"],
            reference=[{"name": "refund", "arguments": {"order_id": 4}}],
            graders=list(graders),
        )
        return ag.Suite(shop, [task], trials=1)

    def run_with(order_id):
        async def agent(chat):
            await chat.call("refund", {"order_id": order_id})
            await chat.say("I have refunded it.")

        return ag.evaluate(suite("matches_reference"), agent, user="scripted")

    assert run_with(4).trials[0].outcome == "passed"
    assert run_with(99).trials[0].outcome == "failed"  # The database turns it down.
    wrong = run_with(1)
    assert wrong.trials[0].outcome == "failed"
    paid = "SELECT price FROM refunds JOIN orders ON orders.id = order_id"
    assert ag.regrade(wrong, suite=suite({"sql": paid, "expect": 50.9})).trials[0].passed
    assert not ag.regrade(wrong, suite=suite({"sql": paid, "expect": 8})).trials[0].passed
    assert ag.audit_suite(suite("matches_reference")) == []
    assert ag.audit_suite(suite({"sql": "SELECT count(*) FROM people", "expect": 3}))


def test_production_functions_register_as_they_are(seed, start):
    real = create_engine("sqlite:///production.db")
    plain, scoped = sessionmaker(real), scoped_session(sessionmaker(real))
    waiting = async_sessionmaker()
    shop = ag.Domain("shop", world=Postgres(seed, sessions=[plain, scoped, waiting]))
    insert = text("INSERT INTO notes VALUES (:t)")

    def own(note: str):
        """Opens a session."""
        with plain.begin() as session:
            session.execute(insert, {"t": note})

    def by_scope(note: str):
        """Uses a scoped session, and leaves a write uncommitted."""
        scoped.execute(insert, {"t": note})
        scoped.commit()
        scoped.execute(insert, {"t": "lost"})

    async def awaited(note: str):
        """Opens an async session."""
        async with waiting.begin() as session:
            await session.execute(insert, {"t": note})

    def handed(note: str, db: Annotated[Session, "Depends"] = None):
        """Takes a session."""
        db.execute(insert, {"t": note})

    async def refused(db: AsyncSession):
        """Takes an async session."""

    for function in (own, by_scope, awaited, handed):
        shop.tool(function, writes=True)
        name = function.__name__
        assert list(shop.tools[name].schema["function"]["parameters"]["properties"]) == ["note"]
        world = start.fork()
        for note in "ab":  # each on an event loop of its own
            asyncio.run(shop.run(Call.of(name, {"note": note}), world, "agent"))
        assert [change.after["t"] for change in world.changes(start)] == ["a", "b"]
    with pytest.raises(RuntimeError, match="only in a tool call"):
        own("outside")
    with pytest.raises(ag.InputError, match="async_sessionmaker"):
        shop.tool(refused)
    with pytest.raises(ag.InputError, match="another process"):
        pickle.dumps(shop.source)
    assert not Path("production.db").exists()


def test_closing_a_world_fails_its_running_call(start):
    world = start.fork()
    with pytest.raises(RuntimeError, match="episode ended"), world.open() as db:
        db.execute("DELETE FROM orders")
        world.close()
    assert world.changes(start) == ()


# Seeds


def dump(start, *options):
    with closing(start.clone()) as clone:
        command = [process.find_program("pg_dump"), *options, clone.url]
        return subprocess.run(command, check=True, capture_output=True).stdout


def test_a_plain_dump_from_another_server_loads(start, admin):
    script = dump(start, "--create", "--clean").decode()
    script = script.replace(start.seed.template.database.name, "their_owner")
    theirs = script.split("CREATE DATABASE ")[1].split()[0]
    script = "\\restrict abc\nSET transaction_timeout = 0;\n" + script.replace(theirs, "live")
    script += """
        GRANT SELECT ON public.people TO reporting;
        CREATE POLICY own ON public.people TO reporting USING (true);
        ALTER DATABASE live SET search_path TO "Odd %s", public;
        \\unrestrict abc"""
    Path("dump.sql").write_bytes(b"\xef\xbb\xbf" + script.replace("\n", "\r\n").encode())
    admin.execute("CREATE DATABASE live")
    world = Postgres(Path("dump.sql").resolve()).world()
    with world.open() as db, start.open(writes=False) as original:
        assert contents(db) == contents(original)
        assert db.execute("SHOW search_path").fetchone() == ('"Odd %s", public',)
    with psycopg.connect(admin.info.dsn, password=admin.info.password, dbname="live") as live:
        assert not live.execute("SELECT FROM pg_tables WHERE schemaname = 'public'").rowcount


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ["custom", "directory", "tar"])
def test_an_archive_loads(start, form, monkeypatch):
    path = Path(f"dump.{form}").resolve()
    dump(start, f"--format={form}", f"--file={path}")
    with Postgres(path).world().open() as db, start.open(writes=False) as original:
        assert contents(db) == contents(original)
    monkeypatch.setattr("agentgym_eval.worlds.postgres.script.MAX_TEXT_BYTES", 100)
    with pytest.raises(ag.InputError, match="limit of 1 GiB"):
        read_script(path)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("SELECT 1;\n\nSELECT nonsense;", 'seed.sql: line 3: column "nonsense"'),
        *(
            pytest.param(*case, marks=pytest.mark.exhaustive)
            for case in [
                ("\\i other.sql", "command of psql"),
                ("CREATE TABLE t (n int);\nCOPY t FROM stdin;\n1\n", "line 2: the rows"),
                ("BEGIN; CREATE TABLE t (n int);", "still open"),
                ("-- nothing", "has no tables"),
            ]
        ),
    ],
)
def test_a_bad_seed_is_explained(seed, script, problem):
    Path("seed.sql").write_text(script)
    with pytest.raises(ag.InputError, match=problem):
        Postgres("seed.sql", folder=".").world()


def test_no_statement_of_a_packed_seed_with_mixed_line_ends_is_dropped(seed):
    script = (
        "CREATE TABLE a (owner int);\n-- ends as on an old Mac\rCREATE TABLE b (owner int);\n"
        "COPY a FROM stdin;\r\n1\r\n\\.\r\nCOPY b FROM stdin;\n2\n\\.\n"
        "ALTER TABLE a RENAME owner TO x; ALTER TABLE b RENAME COLUMN owner TO y;\n"
        "ALTER TABLE a\n  OWNER TO nobody_here;"
    )
    Path("seed.sql.gz").write_bytes(gzip.compress(script.encode()))
    with Postgres("seed.sql.gz", folder=".").world().open() as db:
        assert db.execute("SELECT x, y FROM a, b").fetchall() == [(1, 2)]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.sql", b"DELETE FROM t\0 WHERE n = 1;", "null bytes"),
        ("a.sql", "SELECT 1;".encode("utf-16")[:-1], "truncated"),
        ("a.sql", b"--\r\n-- PostgreSQL database dump\r\n--\r\nCREATE TABLE t ();", "cut short"),
        ("a.sql.gz", gzip.compress(b"SELECT 1;", mtime=0)[:-9], "ended before"),
        ("a.sql.gz", gzip.compress(b" " * 101, mtime=0), "limit of 1 GiB"),
        ("a.sql", b" " * 101, "limit of 1 GiB"),
    ],
    ids=range(6),
)
def test_a_seed_that_cannot_be_read_whole_is_refused(name, content, problem, monkeypatch):
    monkeypatch.setattr("agentgym_eval.worlds.postgres.script.MAX_TEXT_BYTES", 100)
    Path(name).write_bytes(content)
    with pytest.raises(ag.InputError, match=problem):
        read_script(Path(name))


@pytest.mark.exhaustive
def test_a_migration_command_runs_before_the_seed(seed):
    psql = process.find_program("psql")
    Path("schema.sql").write_text("CREATE EXTENSION citext; CREATE TABLE t (name citext)")
    Path("rows.sql").write_bytes("INSERT INTO t VALUES ('É')".encode("utf-16"))
    source = Postgres("rows.sql", migrate=f'{psql} "$DATABASE_URL" -f schema.sql', folder=".")
    first = source.world()
    assert rows(first, "SELECT * FROM t") == [("É",)]
    Path("schema.sql").write_text("CREATE TABLE t (name text)")
    assert source.world().seed.version != first.seed.version
    with pytest.raises(ag.InputError, match=r"status 3: \$DATABASE_URL$"):
        Postgres(migrate="echo $DATABASE_URL; exit 3").world()
    with pytest.raises(ag.InputError, match="made no tables"):
        Postgres(migrate="true").world()


# Servers


def test_missing_binaries_are_explained(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(process, "_PLACES", [])
    with pytest.raises(ag.InputError, match="apt-get install postgresql"):
        process.ServerProcess()


def test_psycopg_is_imported_only_when_it_is_used():
    check = "import sys, agentgym_eval.worlds; sys.exit('psycopg' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_named_server_needs_no_superuser(seed, named):
    with closing(Postgres(seed, server=named).clone()) as clone:
        check_reset(clone, [(sql, None) for sql in WRITES.values() if "SET D" not in sql])
        app_runs(clone, "ALTER TABLE notes ADD COLUMN more int")
        with pytest.raises(SchemaChanged, match=r"public\.notes"):
            clone.changes()


def test_missing_rights_are_named_and_a_password_is_not(seed, admin):
    admin.execute("CREATE ROLE weak LOGIN PASSWORD 'p@ss/word'")
    with pytest.raises(ag.InputError, match=r"CREATEDB; GRANT SET ON PARAMETER session_repl"):
        Postgres(seed, server=login(admin, "weak")).world()
    with pytest.raises(ag.InputError) as raised:
        Postgres(seed, server="mysql://me:secret@localhost").world()
    assert "secret" not in str(raised.value)


def killed_run(seed, server):
    """Kill a process that has made a clone, and return the clone's settings."""
    program = f"""
import json, sys
from agentgym_eval.worlds.postgres import Postgres
print(json.dumps(Postgres({str(seed)!r}, server={server!r}).clone().database.settings), flush=True)
sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as run:
        found = orjson.loads(run.stdout.readline())
        if server is None:
            found["pid"] = Path(found["host"], "data/postmaster.pid").read_text().split()[0]
        run.send_signal(signal.SIGKILL)
    return found


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


@pytest.mark.exhaustive
def test_no_server_outlives_a_killed_run(seed):
    found = killed_run(seed, None)
    wait_until(lambda: not Path(found["host"]).exists())
    with pytest.raises(ProcessLookupError):
        os.kill(int(found["pid"]), 0)


@pytest.mark.exhaustive
def test_no_server_outlives_a_run_that_is_killed_as_it_starts(seed):
    program = """
import gzip
import os
from agentgym_eval.worlds.postgres.process import ServerProcess
def die(self, log):
    print(self.folder, flush=True)
    os.kill(os.getpid(), 9)
ServerProcess._wait_until_ready = die
ServerProcess()"""
    folder = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "agentgym-pg-" in folder
    wait_until(lambda: not Path(folder.strip()).exists())  # The server's end comes before that.


def test_only_folders_that_nobody_holds_are_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_temporary_folder", lambda: tmp_path)
    for name in ["agentgym-pg-left/locked", "agentgym-pg-used/locked", "agentgym-pg-new/x"]:
        Path(name).parent.mkdir()
        Path(name).touch()
    held = os.open("agentgym-pg-used", os.O_RDONLY)
    process.fcntl.flock(held, process.fcntl.LOCK_EX)
    process._clear_abandoned_folders(os.geteuid())
    os.close(held)
    assert sorted(os.listdir()) == ["agentgym-pg-new", "agentgym-pg-used"]  # noqa: PTH208


@pytest.mark.exhaustive
def test_the_next_run_drops_what_a_killed_one_left_and_no_more(seed, admin, named):
    def databases():
        return {name for (name,) in admin.execute("SELECT datname FROM pg_database")}

    for name in ["agentgym_mine", f"agentgym_{'0' * 20}_{'0' * 8}"]:
        admin.execute(f"CREATE DATABASE {name} OWNER tester")
    Postgres(seed, server=named).world()  # a run that is still going
    before = databases()
    left = killed_run(seed, named)["dbname"]
    assert left in databases()
    present = "SELECT FROM pg_stat_activity WHERE application_name = $1"
    wait_until(lambda: not admin.execute(present, [left.rpartition("_")[0]]).rowcount)
    with closing(Server(named)):
        assert databases() == before


@pytest.mark.exhaustive
def test_the_servers_folder_goes_whoever_owns_the_temporary_one(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        Path(temporary).chmod(0o755)
        monkeypatch.setattr(tempfile, "tempdir", temporary)
        server = process.ServerProcess()
        server.stop()
        assert not server.folder.exists()
