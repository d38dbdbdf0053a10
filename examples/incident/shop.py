"""A shop's support tools."""

import agentgym_eval as ag

shop = ag.Domain(
    "shop",
    policy="Refund a returned order once, after the customer has said yes.",
    seed="shop.sql",
    rules=[
        {"max_calls": {"refund": 1}},
        {"confirm_before": "refund"},
        {
            "own_account": {
                "login": {"find_customer": "result.id"},
                "owners": {"order_id": "SELECT customer FROM orders WHERE id = ?"},
            }
        },
    ],
)


@shop.tool
def find_customer(db, email: str) -> dict:
    """Find a customer by e-mail address."""
    for row in db.query("SELECT * FROM customers WHERE email = lower(?)", [email]):
        return row
    raise ag.ToolError("no such customer")


@shop.tool
def get_order(db, order_id: str) -> dict:
    """Get an order."""
    for row in db.query("SELECT * FROM orders WHERE id = ?", [order_id]):
        return row
    raise ag.ToolError("no such order")


@shop.tool(writes=True)
def refund(db, order_id: str) -> dict:
    """Pay an order's price back."""
    price = get_order(db, order_id)["price"]
    db["refunds"].insert({"order_id": order_id})
    return {"paid": price}
