"""The `changes` grader."""

import sqlite3
from contextlib import closing
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentgym_eval as ag
from agentgym_eval.apps.databases import SqliteDatabase
from agentgym_eval.audit import audit_suite
from agentgym_eval.errors import InputError, Outage
from agentgym_eval.graders.changes import Changes
from agentgym_eval.graders.rows import RowIndex, RowPattern
from agentgym_eval.trial import Change

SEED = """
CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT, note TEXT, "update" INTEGER, closed_at);
CREATE TABLE refunds (id TEXT PRIMARY KEY, order_id TEXT, amount REAL);
CREATE TABLE ledger (refund_id TEXT);
INSERT INTO orders VALUES ('A1', 'paid', '', 0, NULL), ('A2', 'paid', '', 0, NULL);
"""
REFUND = [
    {"update": "orders", "id": "A1", "status": "refunded"},
    {"insert": "refunds", "id": {"$same": "r"}, "amount": 50.90},
    {"insert": "ledger", "refund_id": {"$same": "r"}},
]
RIGHT = ("refund", {"order_id": "A1", "amount": 50.9})
REFERENCE = [{"name": RIGHT[0], "arguments": RIGHT[1]}]


def make_shop(folder):
    from uuid import uuid4

    (folder / "seed.sql").write_text(SEED)
    shop = ag.Domain("shop", seed=folder / "seed.sql")

    @shop.tool(writes=True)
    def refund(db, order_id: str, amount: float) -> str:
        """Refund an order."""
        id = str(uuid4())
        db.execute("UPDATE orders SET status = 'refunded' WHERE id = ?", [order_id])
        db.execute("INSERT INTO refunds VALUES (?, ?, ?)", [id, order_id, amount])
        db.execute("INSERT INTO ledger VALUES (?)", [id])
        return id

    @shop.tool(writes=True)
    def annotate(db, order_id: str, note: str) -> str:
        """Put a note on an order."""
        db.execute("UPDATE orders SET note = ? WHERE id = ?", [note, order_id])
        return "noted"

    return shop


@pytest.fixture
def suite(tmp_path):
    shop = make_shop(tmp_path)

    def make(entries, **fields):
        task = ag.Task("t", user="Refund A1.", graders=[{"changes": entries}], **fields)
        return ag.Suite(shop, [task])

    return make


def play(suite, *calls, outage=False):
    def agent(chat):
        for call in calls:
            chat.call(*call)
        if outage:
            raise Outage("the model is down")
        chat.say("Done.")

    return ag.evaluate(suite, agent, user="none", ledger=None).trial("t")


def compare(entries, *changes, ignore=()):
    return Changes(changes=entries).compare(changes, ignore)


def inserted(table, **row):
    return ag.Change(table, {}, None, row)


def test_each_entry_needs_one_row_and_each_row_one_entry(suite):
    assert play(suite(REFUND), RIGHT).passed
    assert "extra: insert refunds[id=" in play(suite(REFUND), RIGHT, RIGHT).reason
    idle = play(suite(REFUND))
    assert 'missing: update orders {"id":"A1","status":"refunded"}' in idle.reason
    assert idle.credit == 0
    wrong = play(suite(REFUND), ("refund", {"order_id": "A1", "amount": 5}))
    assert "where amount is 5.0, not 50.9" in wrong.reason
    assert "extra" not in wrong.reason


def test_expecting_nothing_is_a_guard(suite):
    (score,) = play(suite([])).scores
    assert (score.value, score.guard, score.weight) == (1, True, 0)
    assert 'extra: update orders[id="A1"] {"status":"refunded"}' in play(suite([]), RIGHT).reason


@pytest.mark.parametrize(
    ("wanted", "stored", "fits"),
    [
        (50.90, "50.90", True),
        (50, "50.00", True),
        (50.9, "50.91", False),
        (0.3, 0.1 + 0.2, True),
        (7, "007", False),
        ("1.10", "1.1", False),
        (2**60 + 1, f"{2**60}.00", False),
        ({"$min": 50, "$max": 51}, "50.90", True),
        ({"$not": 50.9}, "50.90", False),
        (True, 1, True),
        (False, None, False),
        (None, None, True),
        ("2027-03-14", "2027-03-14", True),
        ("2027-03-14 09:30", "2027-03-14T10:30:00+01:00", True),
        ("2027-03-14 09:30", "2027-03-14 09:30:00+01", False),
        ({"$regex": "^2027-03-14 09"}, "2027-03-14 09:30:00", True),
        ({"size": {"$min": 2}}, '{"size": 3}', True),
        ({"size": {"$min": 2}}, '{"size": 3, "tags": []}', False),
        ({"$contains": {"size": {"$min": 2}}}, '{"size": 3, "tags": []}', True),
        ({"$contains": {"size": 2}}, {"size": 3}, False),
        ({}, "{}", True),
        ({}, {"admin": True}, False),
        ({}, 5, False),
        ({"a": None}, {}, False),
        ([{"a": {}}], [{"a": {"admin": True}}], False),
        ({"$one_of": [{"a": 1}]}, {"a": 1, "admin": True}, False),
        ({"$not": {"admin": True}}, {"a": 1, "admin": True}, False),
        ({"$not": {}}, {"a": 1}, True),
        ('{"a":1,"b":2}', '{"b": 2, "a": 1}', True),
        ({"size": 2}, {"size": 3}, False),
        ({"$contains": "gift"}, '["gift"]', True),
    ],
)
def test_values_are_read_as_databases_give_them(wanted, stored, fits):
    assert compare([{"insert": "t", "c": wanted}], inserted("t", c=stored)).value == fits


def test_an_update_may_not_damage_a_column_that_its_entry_leaves_out(suite):
    damage = ("annotate", {"order_id": "A1", "note": "lost"})
    reason = play(suite(REFUND), RIGHT, damage).reason
    assert 'note also changed, to "lost" (to allow that, add $may_change: [note] ' in reason
    assert play(suite([REFUND[0] | {"$may_change": ["note"]}, *REFUND[1:]]), RIGHT, damage).passed
    change = ag.Change("t", {}, {"a": 0, "b": 0}, {"a": 1, "b": 1})
    assert compare([{"update": "t", "a": 1}], change, ignore=["t.b"]).value == 1


@pytest.mark.parametrize(
    ("column", "value", "free"),
    [
        ("updated_at", "2027-01-15 08:00:03", True),
        ("updatedAt", "2027-01-15T08:00:03.120Z", True),
        ("last_edited_at", "2027-01-15 10:00:03.5+02", True),
        ("modified", 1800000003, True),
        ("modified", 1800000003120, True),
        ("updated_at", "2027-01-15T09:00:03Z", False),
        ("updated_at", None, False),
        ("ships_on", "2027-01-15", False),
        ("opens", "08:00", False),
        ("note", "seen 2027-01-15 08:00:03", False),
        ("deleted_at", "2027-01-15 08:00:03", False),
        ("createdAt", "2027-01-15 08:00:03", False),
    ],
)
def test_only_the_time_of_the_write_is_bookkeeping(column, value, free):
    change = ag.Change("t", {}, {"a": 0, column: "2020-01-01 00:00"}, {"a": 1, column: value})
    grader = Changes(changes=[{"update": "t", "a": 1}])
    assert grader.compare([change], (), [(1800000000, 1800000005)]).value == free


@pytest.mark.parametrize(
    ("listed", "column", "before", "free"),
    [
        ({"status": "cancelled"}, "cancelled_at", None, True),
        ({"status": "CANCELED"}, "cancellationDate", None, True),
        ({"status": "closed"}, "closed_at", "2020-01-01 00:00", True),
        ({"status": "checked_in"}, "checkedInAt", None, True),
        ({"status": "paid"}, "status_changed_at", None, True),
        ({"is_paid": True}, "paid_at", None, True),
        ({"deleted": 1}, "deleted_at", None, True),
        ({"is_paid": False}, "paid_at", None, False),
        ({"note": "x"}, "cancelled_at", None, False),
        ({"note": "x"}, "password_changed_at", None, False),
        ({"status": "cancelled"}, "paid_at", None, False),
        ({"status": "not_paid"}, "paid_at", None, False),
        ({"cancel_reason": "late"}, "cancelled_at", None, False),
        ({"status": "started"}, "starts_at", None, False),
        ({"status": "started"}, "start_time", "2030-01-01 00:00", False),
    ],
)
def test_another_time_must_go_with_a_listed_change(listed, column, before, free):
    old = dict.fromkeys(listed) | {column: before}
    change = ag.Change("t", {}, old, listed | {column: "2027-01-15 08:00:03"})
    grader = Changes(changes=[{"update": "t", **listed}])
    assert grader.compare([change], (), [(1800000000, 1800000005)]).value == free


DELETE, INSERT = "DELETE FROM r WHERE o = 'old'", "INSERT INTO r (o) VALUES ('new')"
AMEND = "UPDATE r SET o = 'new' WHERE o = 'old'"
REPLACED = [{"delete": "r", "o": "old"}, {"insert": "r", "o": "new"}]


@pytest.mark.parametrize(
    ("key", "rows", "statements", "entries", "passes"),
    [
        ("id INTEGER PRIMARY KEY", ["kept", "old"], [DELETE, INSERT], REPLACED, True),
        ("id INTEGER PRIMARY KEY", ["kept", "old"], [INSERT, DELETE], REPLACED, True),
        ("id INTEGER PRIMARY KEY", ["old", "kept"], [AMEND], REPLACED, False),
        ("id INTEGER PRIMARY KEY AUTOINCREMENT", ["old"], [AMEND], REPLACED, False),
        ("id INT PRIMARY KEY DEFAULT 1", ["old"], [AMEND], REPLACED, False),
        ("id", ["old"], [DELETE, INSERT], REPLACED, True),
        ("id", ["old"], [INSERT, DELETE], [{"update": "r", "o": "new"}], True),
        ("id", ["old"], [INSERT, DELETE], [{"update": "r", "o": "other"}], False),
        ("id", ["old"], [INSERT, INSERT, DELETE], [{"update": "r", "o": "new"}], False),
        ("id", ["new", "old"], ["DELETE FROM r", INSERT], REPLACED[:1], True),
        ("id", ["old"], [AMEND], [], False),
    ],
)
def test_like_end_states_get_one_verdict(tmp_path, key, rows, statements, entries, passes):
    values = ", ".join(f"('{row}')" for row in rows)
    seed = tmp_path / "seed.sql"
    seed.write_text(f"CREATE TABLE r ({key}, o); INSERT INTO r (o) VALUES {values};")
    domain = ag.Domain("d", seed=seed)

    @domain.tool(writes=True)
    def run(db) -> None:
        """Run the statements."""
        db.executescript(";".join(statements))

    suite = ag.Suite(domain, [ag.Task("t", user="Go.", graders=[{"changes": entries}])])
    assert play(suite, ("run", {})).passed is passes

    start, file = suite.tasks[0].start, tmp_path / "app" / "app.db"
    database = SqliteDatabase(start, file, file)
    database.begin(start)
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(";".join(statements))
    assert Changes(changes=entries).compare(database.changes(), (), (), start).value == passes


@pytest.mark.parametrize("fields", [{}, {"now": "2020-03-14"}])
def test_a_tool_may_stamp_a_row_by_the_machines_clock_or_the_tasks(tmp_path, fields):
    shop = make_shop(tmp_path)

    @shop.tool(writes=True)
    def close(db) -> str:
        """Close an order."""
        db.execute(
            "UPDATE orders SET status = 'closed', closed_at = ? WHERE id = 'A1'", [str(ag.now())]
        )
        return "closed"

    graders = [{"changes": [{"update": "orders", "id": "A1", "status": "closed"}]}]
    task = ag.Task("t", user="Close A1.", graders=graders, **fields)
    assert play(ag.Suite(shop, [task]), ("close", {})).passed


def test_what_is_ignored_counts_only_if_an_entry_names_it():
    touched = ag.Change("t", {}, {"seen": 0}, {"seen": 1})
    ignore = ["t.seen", "log"]
    assert compare([], touched, inserted("log", a=1), ignore=ignore).value == 1
    assert compare([{"update": "t", "seen": 1}], touched, ignore=ignore).value == 1
    assert compare([{"insert": "log", "a": 2}], inserted("log", a=1), ignore=ignore).failed


def test_a_column_may_have_the_name_of_a_verb_but_must_exist():
    assert compare([{"insert": "t", "t.update": 1}], inserted("t", update=1)).value == 1
    assert compare([{"insert": "t", "t.insert": 1}], inserted("t", insert=2)).failed
    absent = compare([{"insert": "t", "b": {"$not": 1}}], inserted("t", a=1))
    assert "it has no column b" in absent.reason


@given(st.lists(st.tuples(*[st.sampled_from("xyz")] * 2, *[st.integers(0, 2)] * 2), max_size=4))
def test_ties_hold_exactly_if_some_order_of_the_rows_meets_them(drawn):
    names = [name for row in drawn for name in row[:2]]

    def tie(name):
        return {"$same": name} if names.count(name) > 1 else {"$not": None}

    def holds(rows):
        given = set(zip(names, [value for row in rows for value in row[2:]], strict=True))
        return len(given) == len(set(names))

    entries = [{"insert": "t", "a": tie(a), "b": tie(b)} for a, b, _, _ in drawn]
    rows = [inserted("t", a=a, b=b) for _, _, a, b in drawn]
    assert compare(entries, *rows).value == any(map(holds, permutations(drawn)))


def test_one_broken_tie_among_many_like_rows_is_found():
    entries = [{"insert": table, "id": {"$same": n}} for table in "ab" for n in range(30)]
    rows = [inserted(table, id=n) for table in "ab" for n in range(30)]
    assert compare(entries, *rows).value == 1
    assert "$same 29 differs" in compare(entries, *rows[:-1], inserted("b", id=0)).reason


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"update": "order"}, "table 'order'"),
        ({"update": "orders", "staus": 1}, "column 'staus'"),
        ({"update": "orders", "$may_change": ["nte"]}, "column 'nte'"),
        ({"insert": "orders", "update": 1}, "TABLE.COLUMN"),
        ({"insert": "orders", "id": {"$same": "r"}}, "only once"),
        ({"insert": "orders", "id": {"$mn": 1}}, "matcher"),
        ({"insert": "orders", "$may_change": []}, "only in an update"),
    ],
)
def test_a_mistake_is_refused_at_load(suite, entry, problem):
    with pytest.raises(InputError, match=problem):
        suite([entry])


@pytest.mark.parametrize("reference", [[], REFERENCE])
def test_an_outage_excuses_only_an_agent_that_is_on_its_way(suite, reference):
    tasks = suite(REFUND, reference=reference)
    assert play(tasks, outage=True).outcome == "unscored"
    assert play(tasks, RIGHT, outage=True).outcome == "unscored"
    assert play(tasks, RIGHT, RIGHT, outage=True).outcome == "failed"
    other = ("annotate", {"order_id": "A2", "note": "x"})
    assert play(tasks, other, outage=True).outcome == "failed"


def test_the_audit_finds_a_loose_entry_and_a_missing_reference(suite):
    def kinds(tasks):
        return {finding.kind for finding in audit_suite(tasks) if not finding.is_habit}

    loose = [REFUND[0], {"insert": "refunds"}, {"insert": "ledger"}]
    assert kinds(suite(REFUND, reference=REFERENCE)) == set()
    assert kinds(suite(loose, reference=REFERENCE)) == {"argument-changed"}
    assert kinds(suite(REFUND)) == {"no-reference"}


@pytest.mark.parametrize("request_number", [None, 1])
@pytest.mark.parametrize("kind", ["python", "sql"])
def test_a_check_that_holds_at_the_start_earns_no_credit(tmp_path, kind, request_number):
    query = "SELECT count(*) FROM orders WHERE note != ''"
    seen = []

    def no_notes(trial):
        seen.append(trial)
        with trial.state() as db:
            return db.execute(query).fetchone()[0] == 0

    check = {"python": no_notes} if kind == "python" else {"sql": query, "expect": 0}
    graders = [check | {"request": request_number}, {"must_call": "refund"}, {"says": "Sorry"}]
    tasks = ag.Suite(make_shop(tmp_path), [ag.Task("t", user="Refund A1.", graders=graders)])
    assert play(tasks).credit == 0
    assert play(tasks, RIGHT).credit == 0.5
    noted = play(tasks, RIGHT, ("annotate", {"order_id": "A1", "note": "x"}))
    assert noted.credit == (1 / 3 if request_number else 0)
    assert len(seen) == (4 if kind == "python" else 0)  # once for each trial, and once for the task


def test_a_python_grader_that_needs_work_keeps_its_weight(tmp_path):
    graders = [lambda trial: bool(trial.changes), {"must_call": "annotate"}]
    tasks = ag.Suite(make_shop(tmp_path), [ag.Task("t", user="Refund A1.", graders=graders)])
    assert play(tasks, RIGHT).credit == 0.5


def test_the_index_of_rows_loses_none_that_fits():
    values = [None, True, 1, 1.0, "1", "1.50", 1.5, 0.1 + 0.2, 0.3, "a", [1], "[1]", {"a": 1}]
    values += ["2024-05-01 10:00", "2024-05-01T12:00:00+02:00"]
    rows = [Change("t", {}, None, {"v": value}) for value in values]
    index = RowIndex(rows)
    for wanted in [*values, {"$not": 1}]:
        pattern = RowPattern.read({"insert": "t", "v": wanted})
        fitting = {at for at, row in enumerate(rows) if pattern.fits(row, (), ())}
        assert fitting and fitting <= set(index.candidates(pattern))
    assert index.candidates(RowPattern.read({"insert": "t", "v": "a"})) == [values.index("a")]
