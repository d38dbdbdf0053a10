"""A returns desk, and a generator of its tasks."""

import json
import random
from pathlib import Path
from typing import Literal

import agentgym_eval as ag

POLICY = """\
Ask for the order number and look the order up. Cancel it if it is pending. \
If it is delivered, replace it if it is
damaged and otherwise refund it. Change nothing about an order that is in transit."""

desk = ag.Domain("returns", policy=POLICY, seed="returns.sql")


@desk.tool
def look_up(db, order: str) -> dict:
    """Read an order."""
    for row in db.query("SELECT * FROM orders WHERE id = ?", [order]):
        return row
    raise ag.ToolError("no such order")


@desk.tool(writes=True)
def settle(db, order: str, action: Literal["cancel", "refund", "replace"]) -> str:
    """Settle an order, which can be done once."""
    if not db.execute(
        "UPDATE orders SET settled = ? WHERE id = ? AND settled IS NULL", [action, order]
    ).rowcount:
        raise ag.ToolError("no such open order")
    return "settled"


def write_tasks(path: Path, count: int) -> Path:
    """Each task has an order of its own, and a fifth of them are held out."""
    rng, tasks = random.Random(0), []
    for number in range(count):
        order, item = (
            f"W{1000 + number}",
            rng.choice(["lamp", "kettle", "rug", "desk", "radio", "tent"]),
        )
        status, state = (
            rng.choice(["pending", "transit", "delivered", "delivered"]),
            rng.choice(["intact", "damaged"]),
        )
        action = {
            "pending": "cancel",
            "delivered": "replace" if state == "damaged" else "refund",
        }.get(status)
        reference = [{"name": "look_up", "arguments": {"order": order}}]
        reference += (
            [{"name": "settle", "arguments": {"order": order, "action": action}}] if action else []
        )
        tasks.append(
            {
                "id": order,
                "domain": f"{__file__}:desk",
                "split": "train" if number % 5 else "test",
                "tags": [f"family:{action or 'decline'}"],
                "setup": (
                    f"INSERT INTO orders VALUES ('{order}', '{item}', '{status}', '{state}', NULL)"
                ),
                "user": {
                    "goal": f"I don't want the {item} as it is.",
                    "facts": {"order number": order},
                },
                "reference": reference,
                "graders": {
                    "outcome": ["matches_reference"],
                    "trajectory": [{"must_call": reference[:1]}],
                },
            }
        )
    path.write_text(json.dumps(tasks))
    return path
