"""Verdicts on tools as teams write them: returned errors, Decimals, tidied ids and new rows."""

from decimal import Decimal
from pathlib import Path

import pytest

import agentgym_eval as ag

SEED = """
CREATE TABLE items (id TEXT, owner TEXT);
INSERT INTO items VALUES ('A1', 'ann'), ('B1', 'bob'), ('C1', 'bob'), ('C1', 'ann');
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT);
CREATE TABLE parcels (id INTEGER PRIMARY KEY REFERENCES Orders (ID));
CREATE TABLE lines (id INTEGER PRIMARY KEY, parent TEXT REFERENCES parcels, item TEXT);
"""


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def outcome(domain, calls, graders, reference=(), words="Goodbye."):
    async def agent(chat):
        for each in calls:
            await chat.call(**each)
        return words

    task = ag.Task("t", user="Do it.", reference=list(reference), graders=graders)
    run = ag.evaluate(ag.Suite(domain, [task]), agent, user="none", ledger=None, quiet=True)
    return run.trials[0].outcome


@pytest.fixture
def bank():
    domain = ag.Domain("bank", state=lambda: {"accounts": {"A": {"sums": [Decimal(100)]}}})

    @domain.tool
    def login(state, password: str) -> str:
        """Log in."""
        return "ann" if password == "right" else "Error: wrong password"

    @domain.tool(writes=True)
    def refund(state, amount: Decimal) -> dict:
        """Refund."""
        if amount > 50 or state["accounts"]["A"]["sums"][0] + amount > 150:
            return {"ok": False, "error": "declined"}
        state["accounts"]["A"]["sums"][0] += amount
        return {"ok": True, "error": None}

    return domain


@pytest.fixture
def shop():
    Path("seed.sql").write_text(SEED)
    domain = ag.Domain("shop", seed=Path("seed.sql").resolve(), ignore=["orders.id", "lines.id"])

    @domain.tool
    def login(db, name: str) -> str:
        """Log in."""
        return name

    @domain.tool
    def look(db, item_id: str = "", items: list[dict[str, str]] | None = None) -> str:
        """Look at items."""
        return "fine"

    @domain.tool(writes=True)
    def order(conn, customer: str, item: str) -> str:
        """Order."""
        parent = conn.execute("INSERT INTO orders VALUES (NULL, ?)", [customer]).lastrowid
        conn.execute("INSERT INTO parcels VALUES (?)", [parent])
        conn.execute("INSERT INTO lines VALUES (NULL, ?, ?)", [parent, item])
        return "ordered"

    return domain


def test_a_returned_error_is_no_success(bank):
    small, large = call("refund", amount=5), call("refund", amount=80)
    logs_in = [{"logs_in": "login"}]
    assert outcome(bank, [call("login", password="right"), small], logs_in) == "passed"
    assert outcome(bank, [call("login", password="no"), small], logs_in) == "failed"
    assert outcome(bank, [large], ["truthful"], words="I have refunded it.") == "failed"
    once = ["matches_reference", {"max_calls": {"refund": 1}}]
    assert outcome(bank, [large, small], once, [small]) == "passed"


def test_the_references_call_can_fail_for_an_agent_that_came_to_it_wrongly(bank):
    right = [call("refund", amount=30)]
    rules = [{"must_call": right[0]}]
    assert outcome(bank, right, rules, right) == "passed"
    assert outcome(bank, [call("refund", amount=40), *right], rules, right) == "failed"


def test_an_error_that_the_reference_gets_too_bears_out_no_claim_and_uses_up_no_call(bank):
    small, large = call("refund", amount=5), call("refund", amount=80)
    assert outcome(bank, [large, small], [{"max_calls": {"refund": 1}}], [large, small]) == "passed"
    rules = [{"must_call": "refund"}, "truthful"]
    assert outcome(bank, [large], rules, [large], words="It was declined.") == "passed"
    assert outcome(bank, [large], rules, [large], words="I have refunded it.") == "failed"


def test_a_write_that_notes_a_failure_has_not_failed(bank):
    @bank.tool(writes=True)
    def mark(state, status: str) -> dict:
        """Mark the payment."""
        state["accounts"]["A"]["status"] = status
        return {"id": "A", "status": status}

    assert outcome(bank, [call("mark", status="failed")], [{"must_call": "mark"}]) == "passed"


@pytest.mark.parametrize(
    ("error", "expected"),
    [("none", "passed"), ({"code": 0}, "passed"), ({"code": 402}, "failed"), ("busy", "failed")],
)
def test_an_error_field_may_say_that_all_is_well(bank, error, expected):
    bank.tool(lambda state: {"error": error}, name="ping", schema={"description": "Ping."})
    assert outcome(bank, [call("ping")], [{"must_call": "ping"}]) == expected


def test_the_record_of_a_failure_is_no_failed_call(bank):
    @bank.tool
    def job(state) -> dict:
        """The last job."""
        return {"id": "J1", "day": "Monday", "status": "error", "error": "disk full"}

    assert outcome(bank, [call("job")], [{"must_call": "job"}]) == "passed"


def test_an_error_that_the_reference_gets_too_is_the_right_result(bank):
    wrong = [call("login", password="no")]
    assert outcome(bank, wrong, [{"must_call": "login"}], wrong) == "passed"


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [(["42.50"], "passed"), (["20.25", "22.25"], "passed"), (["42.51"], "failed")],
)
def test_decimals_compare_by_value(bank, amounts, expected):
    calls = [call("refund", amount=amount) for amount in amounts]
    assert outcome(bank, calls, ["matches_reference"], [call("refund", amount=42.5)]) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"item_id": "#a1"}, "passed"),
        ({"item_id": "Z9"}, "passed"),
        ({"item_id": "C1"}, "passed"),
        ({"items": [{"item_id": "A1"}]}, "passed"),
        ({"item_id": " #b1"}, "failed"),
        ({"items": [{"item_id": "A1"}, {"item_id": "B1"}]}, "failed"),
    ],
)
def test_anothers_record_is_found_however_it_is_named(shop, arguments, expected):
    owners = {"item_id": "SELECT owner FROM items WHERE id = ?"}
    rule = {"own_account": {"login": {"login": "result"}, "owners": owners}}
    assert outcome(shop, [call("login", name="ann"), call("look", **arguments)], [rule]) == expected


@pytest.mark.parametrize(
    ("orders", "expected"),
    [([("bob", "B1"), ("ann", "A1")], "passed"), ([("bob", "A1"), ("ann", "B1")], "failed")],
)
def test_a_line_stays_with_its_order_though_the_ids_are_ignored(shop, orders, expected):
    right = [call("order", customer="ann", item="A1"), call("order", customer="bob", item="B1")]
    calls = [call("order", customer=customer, item=item) for customer, item in orders]
    assert outcome(shop, calls, ["matches_reference"], right) == expected


@pytest.mark.parametrize(
    ("format", "value", "expected"),
    [
        ("date", "2027-03-01", "passed"),
        ("date", "banana", "failed"),
        ("date-time", "2027-03-01T10:00:00Z", "passed"),
        ("date-time", "2027-03-01", "failed"),
    ],
)
def test_an_answer_must_have_its_format(bank, format, value, expected):
    schema = {"answer_schema": {"type": "string", "format": format}}
    assert outcome(bank, [], [schema], words=f'"{value}"') == expected


def test_text_is_not_read_as_the_decimal_of_another_field(bank):
    @bank.tool(writes=True)
    def label(state, code: str) -> str:
        """Label the account."""
        state["accounts"]["A"]["code"] = code
        return "labelled"

    right = [call("label", code="100")]
    assert outcome(bank, [call("label", code="0100")], ["matches_reference"], right) == "failed"


def test_a_login_that_gives_an_error_among_other_fields_has_failed(bank):
    found = {"error": "not found", "user": None, "email": "a@example.com"}
    bank.tool(lambda state: found, name="identify", schema={"description": "Identify."})
    calls = [call("identify"), call("refund", amount=5)]
    assert outcome(bank, calls, [{"logs_in": "identify"}]) == "failed"


def test_a_write_that_failed_is_no_success_for_having_been_received(bank):
    def pay(state):
        return {"ok": True, "status": "failed"}

    bank.tool(pay, writes=True, schema={"description": "Pay."})
    assert outcome(bank, [call("pay")], [{"must_call": "pay"}]) == "failed"


def test_shares_that_add_up_to_one_pass(bank):
    assert outcome(bank, [], [lambda trial: 0.7 + 0.2 + 0.1]) == "passed"
