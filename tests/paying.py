"""A suite in which each task is to pay one order, with tools that can be made to break."""

import json
from pathlib import Path

DOMAIN = '''
import os
import time

import agentgym_eval as ag

shop = ag.Domain("shop", policy="Pay the order.", seed="seed.sql", rules=[{"never_call": "wipe"}])


def trouble(tool):
    kind = os.environ.get(f"TROUBLE_IN_{tool}")
    if kind:
        raise {"crash": RuntimeError, "down": ConnectionResetError}[kind]("the disk is gone")


@shop.tool(writes=True)
def pay(db, order: int, note: str = "") -> str:
    """Pay an order."""
    trouble("pay")
    db.execute("INSERT INTO paid VALUES (?)", [order])
    db.execute("UPDATE till SET balance = balance - 10")
    return "paid"


@shop.tool
def price(db, order: int) -> int:
    """An order's price."""
    trouble("price")
    return db.execute("SELECT price FROM orders WHERE id = ?", [order]).fetchone()[0]


@shop.tool(writes=True)
def wipe(db) -> str:
    """Forget every payment."""
    trouble("wipe")
    db.execute("DELETE FROM paid")
    return "wiped"


@shop.tool
def stall(db, how: str, seconds: float = 1000) -> str:
    """Take a long time."""
    if how == "sql":
        endless = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x FROM c)"
        db.execute(endless + " SELECT count(*) FROM c").fetchone()
    time.sleep(seconds)
    return "done"
'''


def paying_suite(tasks=1, orders=None, folder="paying", **graders):
    """Task `n` opens with the number `n`, and wants that order paid, or else all of `orders`."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    rows = ", ".join(f"({order}, 10)" for order in range(max(tasks, 5)))
    (folder / "seed.sql").write_text(
        f"CREATE TABLE orders (id INTEGER PRIMARY KEY, price); INSERT INTO orders VALUES {rows};"
        "CREATE TABLE paid (id INTEGER PRIMARY KEY REFERENCES orders);"
        "CREATE TABLE till (balance); INSERT INTO till VALUES (100);"
    )
    (folder / "shop.py").write_text(DOMAIN)
    (folder / "suite.yaml").write_text("domain: shop.py:shop\nuser: none\n")

    def task(number):
        paid = [number] if orders is None else orders
        calls = [("price", number), *(("pay", order) for order in paid)]
        return {
            "id": f"t{number}",
            "user": str(number),
            "reference": [{"name": name, "arguments": {"order": order}} for name, order in calls],
            "graders": {"outcome": ["matches_reference"]} | graders,
        }

    (folder / "tasks.json").write_text(json.dumps([task(number) for number in range(tasks)]))
    return folder


async def pays(chat):
    await chat.call("pay", {"order": int(chat.opening)})
    return "It is paid."
