import json
import sqlite3
from contextlib import closing

import pytest
from helpers import small_suite

import agentgym_eval as ag
from agentgym_eval.envs.common import calculate
from agentgym_eval.envs.retail import records, world


@pytest.fixture
def call():
    env = ag.make(small_suite("retail"))
    env.reset(seed=0)

    def run(name, **arguments):
        text = env.step({"name": name, "arguments": arguments})[0][-1]["content"]
        return json.loads(text) if text.startswith("{") else text

    return run


def balance(call, user_id, card):
    return call("get_user_details", user_id=user_id)["payment_methods"][card]["balance"]


def test_each_swapped_line_takes_its_own_price_and_options(call):
    card = "gift_card_3888604"
    old, new = ["9159056053", "9272817571"], ["3146624321", "4558406063"]
    order = call(
        "modify_pending_order_items",
        order_id="#W9826969",
        item_ids=old,
        new_item_ids=new,
        payment_method_id=card,
    )
    assert [line["price"] for line in order["items"]] == [114.44, 268.52, 151.95]
    assert order["items"][0]["options"] == {"season": "summer", "length": "long"}
    # (151.95 - 135.45) + (114.44 - 111.78), from a card that held 200.68
    assert order["payment_history"][-1] == {
        "transaction_type": "payment",
        "amount": 19.16,
        "payment_method_id": card,
    }
    assert balance(call, "ronald_brown_5536", card) == 181.52


def test_cancelling_after_a_payment_change_refunds_once(call):
    card = "gift_card_1682978"
    call("modify_pending_order_payment", order_id="#W7251744", payment_method_id=card)
    assert balance(call, "george_parrish_7448", card) == 108.40
    order = call("cancel_pending_order", order_id="#W7251744", reason="no longer needed")
    assert [entry["transaction_type"] for entry in order["payment_history"]] == [
        "payment",
        "payment",
        "refund",
        "refund",
    ]
    assert balance(call, "george_parrish_7448", card) == 171.76


def test_an_empty_return_is_refused(call):
    result = call(
        "return_delivered_order_items",
        order_id="#W1254695",
        item_ids=[],
        payment_method_id="paypal_3906520",
    )
    assert result.startswith("Error: ")


@pytest.mark.parametrize(
    "expression", ["9**9**9", "1/0", "(1+", "()", "...", "2(3)", "x", "9" * 400, "-" * 9999, ""]
)
def test_the_calculator_refuses_what_is_not_a_plain_sum(expression):
    with pytest.raises(ag.ToolError):
        calculate(None, expression)


def test_the_calculator_rounds_to_cents():
    assert calculate(None, " -(19.99 + 5) * 2 / 3") == -16.66


def test_a_generated_world_is_seeded_and_consistent():
    shop = world.generate(customers=200, seed=3)
    assert shop == world.generate(customers=200, seed=3)
    with closing(sqlite3.connect(":memory:")) as db:
        records.fill(db, shop)
        assert not db.execute("PRAGMA foreign_key_check").fetchall()
        totals = "SELECT order_id, sum(price_cents) FROM order_items GROUP BY 1"
        paid = "SELECT order_id, amount_cents FROM payments WHERE position = 0 ORDER BY 1"
        assert db.execute(totals).fetchall() == db.execute(paid).fetchall()
