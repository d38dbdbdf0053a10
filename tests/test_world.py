import asyncio
import pickle
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgym_eval._util.clock import stopped_at
from agentgym_eval.worlds.diff import differences
from agentgym_eval.worlds.sqlite.seed import Seed
from agentgym_eval.worlds.sqlite.world import SqlWorld

SCHEMA = """
CREATE TABLE parent (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, hits INT DEFAULT 0,
                     twice INT GENERATED ALWAYS AS (hits * 2));
CREATE TABLE child (parent INT REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE,
    tag TEXT, data BLOB,
                    PRIMARY KEY (parent, tag)) WITHOUT ROWID;
CREATE TABLE "audit log" (what);
CREATE TRIGGER log_deletion AFTER DELETE ON parent BEGIN
    INSERT INTO "audit log" VALUES (OLD.name); END;
CREATE TRIGGER count_children AFTER INSERT ON child BEGIN
    UPDATE parent SET hits = hits + 1 WHERE id = NEW.parent;
    INSERT INTO "audit log" VALUES (NEW.tag); END;
INSERT INTO parent (name) VALUES ('n1'), ('n2');
INSERT INTO child VALUES (1, 't1', x'00ff'), (2, 't1', NULL);
"""
WRITES = [
    "INSERT INTO parent (name) VALUES ('n{b}')",
    "REPLACE INTO parent (id, name) VALUES ({a}, 'n{b}')",
    "UPDATE parent SET name = 'n{b}' WHERE id = {a}",
    "UPDATE parent SET id = {b} WHERE id = {a}",
    "DELETE FROM parent WHERE id = {a}",
    "INSERT INTO child VALUES ({a}, 't{b}', x'0{b}')",
    "UPDATE child SET tag = 't{b}' WHERE parent = {a}",
    'DELETE FROM "audit log"',
    "UPDATE OR REPLACE parent SET name = 'n{b}' WHERE id = {a}",
    "PRAGMA recursive_triggers = {a}",
    "PRAGMA user_version = {b}",
    "UPDATE sqlite_sequence SET seq = seq + {a}",
]
small = st.integers(1, 4)
statements = st.builds(
    lambda sql, a, b: sql.format(a=a, b=b), st.sampled_from(WRITES), small, small
)
moves = st.tuples(
    small,
    st.sampled_from(["keep", "keep", "fail", "fork", "pickle"]),
    st.lists(statements, max_size=3),
)


@pytest.fixture(scope="module")
def seed(tmp_path_factory):
    path = tmp_path_factory.mktemp("seed") / "seed.sql"
    path.write_text(SCHEMA)
    return Seed.load(path)


def dump(connection):
    tables = ["parent", "child", '"audit log"', "sqlite_sequence", "pragma_user_version"]
    return [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


def attempt(connection, sqls):
    for sql in sqls:
        with suppress(sqlite3.IntegrityError):
            connection.execute(sql)


def changed(seed, *sqls):
    start = SqlWorld(seed)
    world = start.fork()
    with world.open() as db:
        for sql in sqls:
            db.execute(sql)
    return world.changes(start)


def test_a_lookup_sees_its_own_worlds_rows_and_time_and_never_changes_the_seed(seed):
    name = "SELECT name FROM parent WHERE id = ?"
    start = SqlWorld(seed)
    world = start.fork()
    world.execute("UPDATE parent SET name = 'new' WHERE id = 1")
    assert world.query(name, [1], 1) == (["name"], [("new",)])
    assert start.query("DELETE FROM parent WHERE id = ? RETURNING name", [1], 1).rows == [("n1",)]
    assert start.query(name, [1], 1) == (["name"], [("n1",)])
    then = datetime(2020, 5, 17, tzinfo=UTC)
    assert SqlWorld(seed, now=then).query("SELECT date(?)", ["now"], 1).rows == [("2020-05-17",)]
    with stopped_at(then):
        assert start.query("SELECT date(?)", ["now"], 1).rows == [("2020-05-17",)]


@given(st.lists(moves, max_size=25))
def test_interleaved_calls_forks_and_pickles_equal_plain_copies(seed, moves):
    worlds = [(SqlWorld(seed), [])]
    for index, move, sqls in moves:
        world, history = worlds[index % len(worlds)]
        if move in ("fork", "pickle"):
            worlds.append(
                (
                    world.fork() if move == "fork" else pickle.loads(pickle.dumps(world)),
                    list(history),
                )
            )
            continue
        with suppress(KeyError), world.open() as db:
            attempt(db, sqls)
            if move == "fail":
                raise KeyError
            history += sqls
    for world, history in worlds:
        with (
            closing(sqlite3.connect(":memory:", isolation_level=None)) as plain,
            world.open() as db,
        ):
            plain.executescript(f"{SCHEMA} PRAGMA foreign_keys = ON;")
            attempt(plain, history)
            assert dump(db) == dump(plain)


def test_a_tool_that_commits_and_then_fails_changes_nothing(seed):
    world = SqlWorld(seed)
    with suppress(KeyError), world.open() as db:
        db.conn.executescript("BEGIN; DELETE FROM parent; COMMIT;")
        db.conn.execute("INSERT INTO parent (name) VALUES ('left open')")
        raise KeyError
    with world.open() as db:
        assert [row["name"] for row in db["parent"].rows] == ["n1", "n2"]


def test_tools_that_wait_or_run_in_threads_do_not_see_each_other(seed):
    async def rename(number):
        with SqlWorld(seed).open() as db:
            db["parent"].update(1, {"name": f"mine {number}"})
            await asyncio.sleep(0.001)
            return db["parent"].get(1)["name"] == f"mine {number}"

    async def several():
        return await asyncio.gather(*map(rename, range(5)))

    with ThreadPoolExecutor(4) as pool:
        assert all(all(batch) for batch in pool.map(lambda _: asyncio.run(several()), range(8)))


def test_a_schema_change_is_a_fault_and_reaches_no_other_episode(seed):
    with pytest.raises(RuntimeError, match="schema"):
        changed(seed, "DROP TABLE child")
    with SqlWorld(seed).open() as db:
        assert db["child"].count == 2


def settings(connection):
    pragmas = [
        "foreign_keys",
        "recursive_triggers",
        "user_version",
        "query_only",
        "cache_size",
        "journal_mode",
    ]
    queries = [f"PRAGMA {name}" for name in pragmas] + [
        "SELECT 'a' LIKE 'A', upper('a'), last_insert_rowid(), 'a' = 'A' COLLATE NOCASE",
        "SELECT count(*) FROM sqlite_temp_master",
    ]
    attributes = connection.isolation_level, connection.total_changes, vars(connection).copy()
    return [connection.execute(query).fetchall() for query in queries], dump(connection), attributes


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    "meddle",
    [
        lambda c: c.execute("PRAGMA foreign_keys = OFF"),
        lambda c: c.cursor().execute("/* on */ pragma main.user_version(7)"),
        lambda c: c.executescript(
            "PRAGMA case_sensitive_like = 1; PRAGMA cache_size = 5; PRAGMA query_only = 1"
        ),
        lambda c: c.executescript("PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY"),
        lambda c: (c.set_trace_callback(None), c.execute("PRAGMA recursive_triggers = 1")),
        lambda c: c.execute("CREATE TEMP TABLE parent AS SELECT 1"),
        lambda c: c.execute("INSERT INTO parent (name) VALUES ('new')"),
        lambda c: c.execute("DELETE FROM sqlite_sequence"),
        lambda c: c.create_function("upper", 1, len),
        lambda c: c.create_collation("NOCASE", lambda a, b: 1),
        lambda c: c.set_authorizer(lambda *_: sqlite3.SQLITE_DENY),
        lambda c: c.set_progress_handler(lambda: 1, 1),
        lambda c: setattr(c, "text_factory", bytes),
        lambda c: setattr(c, "row_factory", sqlite3.Row),
        lambda c: setattr(c, "isolation_level", None),
        lambda c: setattr(c, "cache", {}),
    ],
)
def test_nothing_that_a_tool_sets_reaches_another_episode(seed, meddle, fails):
    with SqlWorld(seed).open() as db:
        before = settings(db.conn)
    with suppress(KeyError), SqlWorld(seed).open() as db:
        meddle(db.conn)
        if fails:
            raise KeyError
    with SqlWorld(seed).open() as db:
        assert settings(db.conn) == before


def test_a_pragma_lasts_for_its_episode_and_user_version_is_part_of_the_end_state(seed):
    start, world = SqlWorld(seed), SqlWorld(seed)
    with world.open() as db:
        db.executescript("PRAGMA foreign_keys = OFF; PRAGMA user_version = 3")
    with world.open() as db:
        db.execute("INSERT INTO child VALUES (99, 'orphan', NULL)")
    with start.restore(world.changes(start)).open() as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)


def own_seed(tmp_path, sql):
    (tmp_path / "s.sql").write_text(sql)
    return Seed.load(tmp_path / "s.sql")


@pytest.mark.parametrize(("pragma", "revision"), [("", 1), ("PRAGMA recursive_triggers = ON;", 3)])
def test_a_trigger_sets_itself_off_only_if_the_seed_says_so(tmp_path, pragma, revision):
    trigger = (
        "CREATE TRIGGER up AFTER UPDATE ON t WHEN NEW.rev < 3 "
        "BEGIN UPDATE t SET rev = rev + 1; END;"
    )
    seed = own_seed(
        tmp_path, f"{pragma} CREATE TABLE t (v, rev); INSERT INTO t VALUES (1, 0); {trigger}"
    )
    assert changed(seed, "UPDATE t SET v = 2")[0].after == {"v": 2, "rev": revision}


@pytest.mark.parametrize("first", ["SELECT 1", "PRAGMA recursive_triggers = OFF"])
def test_a_row_that_a_constraint_replaces_is_a_change(tmp_path, first):
    seed = own_seed(
        tmp_path, "CREATE TABLE t (k UNIQUE ON CONFLICT REPLACE, v); INSERT INTO t VALUES ('k', 1);"
    )
    assert [
        c.before for c in changed(seed, first, "INSERT INTO t VALUES ('k', 2)") if c.before
    ] == [{"k": "k", "v": 1}]
    assert list(SqlWorld(seed).records()) == [{"k": "k", "v": 1}]


def test_a_write_to_a_blob_is_a_change(tmp_path):
    seed = own_seed(tmp_path, "CREATE TABLE t (b); INSERT INTO t VALUES (x'00');")
    world = SqlWorld(seed)
    with world.open() as db, db.conn.blobopen("T", "b", 1) as blob:
        blob.write(b"\x07")
    assert world.changes(SqlWorld(seed))[0].after == {"b": {"blob": "07"}}
    assert list(SqlWorld(seed).records()) == [{"b": {"blob": "00"}}]


@pytest.mark.parametrize("table", ["faq", "notes"])
def test_virtual_tables_can_be_read_but_not_written(tmp_path, table):
    seed = own_seed(
        tmp_path,
        """CREATE TABLE notes (body); CREATE VIRTUAL TABLE faq USING fts5(body);
        INSERT INTO faq VALUES ('refunds');
        CREATE TRIGGER keep AFTER INSERT ON notes BEGIN INSERT INTO faq VALUES (NEW.body); END;""",
    )
    with pytest.raises(RuntimeError, match="virtual table"):
        changed(seed, f"INSERT INTO {table} VALUES ('refunds again')")
    with SqlWorld(seed).open() as db:
        assert db.execute("SELECT count(*) FROM faq('refunds')").fetchone() == (1,)


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


@pytest.mark.parametrize("sql", [ENDLESS, "SELECT 1"])
@pytest.mark.parametrize("by_cursor", [False, True])
def test_closing_a_world_interrupts_its_own_sql_and_keeps_its_earlier_changes(seed, sql, by_cursor):
    start, world, other, running = SqlWorld(seed), SqlWorld(seed), SqlWorld(seed), threading.Event()
    with world.open() as db:
        db.execute("UPDATE parent SET name = 'kept' WHERE id = 1")

    def tool():
        with world.open() as db:
            db.execute("UPDATE parent SET name = 'lost' WHERE id = 2")
            runner = db.conn.cursor() if by_cursor and sql == ENDLESS else db
            running.set()
            while True:
                runner.execute(sql)

    with ThreadPoolExecutor(1) as pool, other.open() as db:
        call = pool.submit(tool)
        rows = db.execute("SELECT name FROM parent ORDER BY id")
        running.wait()
        world.close()
        assert isinstance(call.exception(60), sqlite3.OperationalError)
        assert rows.fetchall() == [("n1",), ("n2",)]
    assert [change.after["name"] for change in world.changes(start)] == ["kept"]
    with world.fork().open() as db:
        assert [row["name"] for row in db["parent"].rows] == ["kept", "n2"]


def test_a_call_that_outlasts_its_episode_changes_nothing(seed):
    world = SqlWorld(seed)
    with pytest.raises(sqlite3.OperationalError, match="interrupted"), world.open() as db:
        db.executescript("DELETE FROM parent")
        world.close()
    assert world.changes(SqlWorld(seed)) == ()
    assert changed(seed, "DELETE FROM child WHERE parent = 1")


def test_a_databases_version_follows_its_pages_wherever_they_are_kept(tmp_path):
    path = tmp_path / "seed.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)"
        )
        first = Seed.load(path).version
        connection.execute("UPDATE t SET x = 2")
        in_the_log = Seed.load(path).version
        connection.execute("PRAGMA journal_mode = DELETE")
    assert first != in_the_log == Seed.load(path).version


def test_a_detour_is_no_change(seed):
    assert (
        changed(
            seed,
            "UPDATE parent SET name = 'x' WHERE id = 1",
            "UPDATE parent SET name = 'n1' WHERE id = 1",
        )
        == ()
    )


def test_differences_name_table_row_field_expected_and_actual(seed):
    expected = changed(seed, "UPDATE parent SET name = 'right' WHERE id = 1")
    actual = changed(
        seed, "UPDATE parent SET hits = 9 WHERE id = 2", "DELETE FROM child WHERE parent = 2"
    )
    assert sorted(differences(expected, actual)) == [
        'child[parent=2, tag="t1"]: '
        'expected {"parent":2,"tag":"t1","data":null}, actual no such row',
        'parent[id=1].name: expected "right", actual "n1"',
        "parent[id=2].hits: expected 1, actual 9",
    ]


def test_ignoring_a_generated_id_makes_order_not_count(seed):
    one = changed(seed, "INSERT INTO parent (name) VALUES ('a'), ('b')")
    other = changed(seed, "INSERT INTO parent (name) VALUES ('b'), ('a')")
    assert differences(one, other)
    assert not differences(one, other, {"parent.id"})


def test_numbers_compare_by_value_and_repeats_count(seed):
    def log(values):
        return changed(seed, f'INSERT INTO "audit log" VALUES {values}')

    assert not differences(log("(25), (0.3)"), log("(0.1 + 0.2), (25.0)"))
    assert differences(log("(25)"), log("(25), (25)"))
