"""Draw a customer and an order: the records that tools show, and the facts that rules turn on."""

import random
from datetime import date, timedelta
from typing import Any, NamedTuple

from .levers import ASKED, NAMED

_NAMES = "Ada Bruno Chen Dara Emil Farah Gus Hana Ivo Jade Kofi Lena Mateo Nia Omar Priya"
_PRODUCTS = "timer stand lamp case fan scale clock rack stool charger"
_STATES = ["OH", "TX", "VT", "NM", "WA", "GA"]
_AGES = [18, 25, 26, 35, 38, 40, 50, 55, 66]
"""Days since delivery. None is near a window's last day, and each has a window on either side."""


class Customer(NamedTuple):
    email: str
    records: list[tuple[str, str, Any]]
    """The kind, id and content of each record."""
    items: list[dict[str, str]]
    """The facts of each item that the customer wants to return."""


def draw_customer(chance: random.Random, items: int) -> Customer:
    def named(*facts: str) -> dict[str, str]:
        return {fact: chance.choice(NAMED[fact].split()) for fact in facts}

    def new_id(letter: str) -> str:
        return f"{letter}{chance.randrange(10_000, 99_990)}"

    name = chance.choice(_NAMES.split())
    email = f"{name.lower()}{chance.randrange(100, 1000)}@example.com"
    customer_id, order_id = new_id("C"), new_id("W")
    ordered = date(2026, 1, 1) + timedelta(chance.randrange(300))
    promised = ordered + timedelta(chance.randint(8, 11))
    delivered = promised + timedelta(chance.choice([-2, -1, 2, 3]))
    age = chance.choice(_AGES)
    earlier = chance.choice([0, 1, 2, 3, 4, 5])
    home, other = chance.sample(_STATES, 2)
    sent_to = chance.choice([home, other])
    tier, ticket, sale = named("tier"), named("ticket"), named("channel", "carrier", "promotion")
    older_id, outcome = new_id("V"), named("outcome")
    shared = tier | ticket | sale | outcome
    shared |= {
        "customer_id": customer_id,
        "order_id": order_id,
        "older_order_id": older_id,
        "placed": str(ordered),
        "delivered": str(delivered),
        "age": str(age),
        "late": _yes(delivered > promised),
        "frequent": _yes(earlier >= 3),
        "elsewhere": _yes(sent_to != home),
    }

    records: list[tuple[str, str, Any]] = []
    lines, facts = [], []
    for number, title in enumerate(chance.sample(_PRODUCTS.split(), items), 1):
        product = named("category", "supplier", "material")
        product_id = f"{new_id('P')}{number}"
        price = chance.randrange(60, 240)
        list_price = price + chance.choice([0, 20])
        line = {"item_id": f"{new_id('T')}{number}", "name": title, "product_id": product_id}
        lines.append(line | {"price_paid": price})
        records.append(
            ("product", product_id, {"name": title, **product, "list_price": list_price})
        )
        own = {fact: _yes(chance.random() < 0.5) for fact in ASKED}
        own |= {"price": str(price), "reduced": _yes(list_price > price)}
        facts.append(shared | product | line | own)

    account = {"customer_id": customer_id, "name": name, **tier, "home_state": home}
    order = {
        "placed_on": str(ordered),
        "promised_by": str(promised),
        "delivered_on": str(delivered),
        "days_since_delivery": age,
        **sale,
        "sent_to_state": sent_to,
        "items": lines,
    }
    records += [
        ("customer", email, account | {"earlier_returns": earlier, "orders": [order_id, older_id]}),
        ("history", customer_id, [{"topic": ticket["ticket"], "status": "resolved"}]),
        ("order", order_id, order),
        ("order", older_id, {"placed_on": str(ordered - timedelta(200)), **outcome, "items": []}),
    ]
    return Customer(email, records, facts)


def _yes(is_true: bool) -> str:
    return "yes" if is_true else "no"
