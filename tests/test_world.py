import asyncio
import pickle
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgym_eval.worlds import Seed, SqlWorld, differences

SCHEMA = """
CREATE TABLE parent (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, hits INT DEFAULT 0,
                     twice INT GENERATED ALWAYS AS (hits * 2));
CREATE TABLE child (parent INT REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE, tag TEXT, data BLOB,
                    PRIMARY KEY (parent, tag)) WITHOUT ROWID;
CREATE TABLE "audit log" (what);
CREATE TRIGGER count_children AFTER INSERT ON child BEGIN
    UPDATE parent SET hits = hits + 1 WHERE id = NEW.parent; INSERT INTO "audit log" VALUES (NEW.tag); END;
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
]
small = st.integers(1, 4)
statements = st.builds(lambda sql, a, b: sql.format(a=a, b=b), st.sampled_from(WRITES), small, small)
moves = st.tuples(small, st.sampled_from(["keep", "keep", "fail", "fork", "pickle"]), st.lists(statements, max_size=3))


@pytest.fixture(scope="module")
def seed(tmp_path_factory):
    path = tmp_path_factory.mktemp("seed") / "seed.sql"
    path.write_text(SCHEMA)
    return Seed.load(path)


def dump(connection):
    tables = ["parent", "child", '"audit log"', "sqlite_sequence"]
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


@given(st.lists(moves, max_size=25))
def test_interleaved_calls_forks_and_pickles_equal_plain_copies(seed, moves):
    worlds = [(SqlWorld(seed), [])]
    for index, move, sqls in moves:
        world, history = worlds[index % len(worlds)]
        if move in ("fork", "pickle"):
            worlds.append((world.fork() if move == "fork" else pickle.loads(pickle.dumps(world)), list(history)))
            continue
        with suppress(KeyError), world.open() as db:
            attempt(db, sqls)
            if move == "fail":
                raise KeyError
            history += sqls
    for world, history in worlds:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as plain, world.open() as db:
            plain.executescript(f"{SCHEMA} PRAGMA foreign_keys = ON; PRAGMA recursive_triggers = ON;")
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


@pytest.mark.parametrize("sql", ["DROP TABLE child", "CREATE TEMP TABLE scratch (x)"])
def test_a_schema_change_is_a_fault_and_reaches_no_other_episode(seed, sql):
    with pytest.raises(RuntimeError, match="schema"):
        changed(seed, sql)
    with SqlWorld(seed).open() as db:
        assert db["child"].count == 2
        assert not list(db.query("SELECT 1 FROM sqlite_temp_master WHERE name = 'scratch'"))


def test_virtual_tables_can_be_read_but_not_written(tmp_path):
    (tmp_path / "s.sql").write_text("CREATE VIRTUAL TABLE faq USING fts5(body); INSERT INTO faq VALUES ('refunds');")
    seed = Seed.load(tmp_path / "s.sql")
    with pytest.raises(sqlite3.Error):
        changed(seed, "INSERT INTO faq VALUES ('refunds again')")
    with SqlWorld(seed).open() as db:
        assert db.execute("SELECT count(*) FROM faq('refunds')").fetchone() == (1,)


def test_a_databases_version_follows_its_pages_wherever_they_are_kept(tmp_path):
    path = tmp_path / "seed.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)")
        first = Seed.load(path).version
        connection.execute("UPDATE t SET x = 2")
        in_the_log = Seed.load(path).version
        connection.execute("PRAGMA journal_mode = DELETE")
    assert first != in_the_log == Seed.load(path).version


def test_a_detour_is_no_change(seed):
    assert (
        changed(seed, "UPDATE parent SET name = 'x' WHERE id = 1", "UPDATE parent SET name = 'n1' WHERE id = 1") == ()
    )


def test_differences_name_table_row_field_expected_and_actual(seed):
    expected = changed(seed, "UPDATE parent SET name = 'right' WHERE id = 1")
    actual = changed(seed, "UPDATE parent SET hits = 9 WHERE id = 2", "DELETE FROM child WHERE parent = 2")
    assert sorted(differences(expected, actual)) == [
        'child[parent=2, tag="t1"]: expected {"parent":2,"tag":"t1","data":null}, actual no such row',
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
