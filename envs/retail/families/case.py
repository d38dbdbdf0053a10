"""A shopper, and how they point at orders, items and payment methods without knowing their ids."""

import random
from collections.abc import Iterable
from typing import Any

from ...common import cents
from ...generating.cases import Case, Json, Unfit, call
from ...generating.generator import Generator
from ..records import Line, Order, Shop, Variant, fill
from ..world import CATALOGUE, generate

GIFT_CARD = "gift_card"
REFUND = (
    "[Tell me|Let me know|I would like to know] [how much I get back|the amount of the refund]."
)
HOW_MUCH = "[Tell me|Let me know|I would like to know] [the price difference|how much the difference comes to]."


def money(amount: int) -> str:
    return f"{abs(amount) / 100:.2f}"


def total(lines: Iterable[Line | Variant]) -> int:
    return sum(cents(line["price"]) for line in lines)


def paid_with(order: Order) -> str:
    return order["payment_history"][0]["payment_method_id"]


def option(line: Line, name: str, value: str) -> str:
    return CATALOGUE[line["name"]][1][name][0].format(value)


class Shopper(Case):
    world: Shop

    def __init__(self, world: Shop, chance: random.Random, difficulty: int) -> None:
        super().__init__(world, chance, difficulty)
        self.user = user = self.pick(world["users"].values())
        self.orders = [world["orders"][id] for id in user["orders"]]
        name, zip = user["name"], user["address"]["zip"]
        full_name = f"{name['first_name']} {name['last_name']}"
        if chance.random() < 0.5:
            self.identity = {"email": user["email"], "name": full_name}
            login = call("find_user_id_by_email", email=user["email"])
        else:
            self.identity = {"name": full_name, "zip_code": zip}
            login, self.unknown = call("find_user_id_by_name_zip", **name, zip=zip), ["email"]
        self.login = [login, call("get_user_details", user_id=user["user_id"])]
        if chance.random() < 0.15:
            self.volunteers = {"user_id": user["user_id"]}  # which is no proof

    def order(self, status: str, lines: int = 1) -> Order:
        """An order that no other request is about, which the agent has to open."""
        order = self.pick(
            order
            for order in self.orders
            if order["status"] == status
            and len(order["items"]) >= lines
            and order["order_id"] not in self.taken
        )
        self.take(
            order["order_id"], *([GIFT_CARD] if paid_with(order).startswith(GIFT_CARD) else [])
        )
        self.justify("get_order_details", order_id=order["order_id"])
        return order

    def item(self, line: Line) -> str:
        """The fewest words that fit this item, and nothing else that the customer ever ordered."""
        rivals = [
            x
            for order in self.orders
            for x in order["items"]
            if x["name"] == line["name"] and x is not line
        ]
        options = line["options"]
        for names in [[], *([name] for name in options), list(options)]:
            if not any(
                all(rival["options"][name] == options[name] for name in names) for rival in rivals
            ):
                self._about(line)
                return " ".join(
                    ["the", line["name"].lower(), *(option(line, n, options[n]) for n in names)]
                )
        raise Unfit

    def _about(self, line: Line) -> None:
        """Only one request is about a product, or a swap could make another's description fit twice."""
        if line["name"].lower() not in self.request.subject:
            self.take(line["product_id"])
            self.mention(line["name"].lower())

    def named(self, order: Order) -> str:
        if self.chance.random() < 0.2:
            self.mention(order["order_id"][1:])
            return f"order {order['order_id']}"
        return f"the order [with|that has|containing] {self.item(self.pick(order['items']))}"

    def method(self, *, but: str = "") -> tuple[str, str]:
        """The id and the description of a card or a PayPal account."""
        id = self.pick(
            id for id in self.user["payment_methods"] if id != but and not id.startswith(GIFT_CARD)
        )
        method = self.user["payment_methods"][id]
        if method["source"] == "paypal":
            return id, "my PayPal[| account]"
        return id, self.card_words(method, self.user["payment_methods"].values())

    def gift_card(self) -> str:
        self.take(GIFT_CARD)
        return self.pick(id for id in self.user["payment_methods"] if id.startswith(GIFT_CARD))

    def set_balance(self, card: str, due: int) -> None:
        """Put a little more than is due on the gift card, or a little less."""
        margin = self.chance.randint(1, min(due, 2000))
        balance = due + margin if self.request.allowed else due - margin
        owner = self.user["user_id"]
        self.set_row(
            "payment_methods", f"balance_cents = {balance}", user_id=owner, payment_method_id=card
        )

    def set_status(self, order: Order, status: str) -> None:
        self.set_row("orders", f"status = '{status}'", order_id=order["order_id"])

    def ship(self, order: Order, tracking: int) -> None:
        self.set_status(order, "processed")
        items = ",".join(f'"{line["item_id"]}"' for line in order["items"])
        self.prepare(
            f"""INSERT INTO fulfillments VALUES ('{order["order_id"]}', 0, '["{tracking}"]', '[{items}]')"""
        )

    def tracking_number(self) -> int:
        return self.chance.randrange(10**11, 10**12)

    def stock(self, line: Line) -> list[Variant]:
        """The variants of the item's product that are in stock."""
        self._about(line)
        self.read("get_product_details", product_id=line["product_id"])
        return [
            item
            for item in self.world["products"][line["product_id"]]["variants"].values()
            if item["available"]
        ]

    def neighbours(self, line: Line) -> list[tuple[Variant, str]]:
        """In random order, the variants in stock that differ in one option, each with the words for it."""
        found = []
        for item in self.stock(line):
            changed = [
                (name, value)
                for name, value in item["options"].items()
                if value != line["options"][name]
            ]
            if len(changed) == 1 and item["price"] != line["price"]:
                words = f"[the same thing|the same model|an identical one] but {option(line, *changed[0])}"
                found.append((item, words))
        self.need(found)
        return self.chance.sample(found, len(found))

    def elsewhere(self, *orders: Order) -> Any:
        """An address that is new to the customer and to these orders."""
        address = self.pick(self.world["users"].values())["address"]
        self.need(all(address != owner["address"] for owner in [self.user, *orders]))
        return address

    def swap(self, order: Order, old: list[Line], new: list[Variant], method: str) -> Json:
        """The call that swaps or exchanges items. The customer is to be told the difference."""
        difference = total(new) - total(old)
        self.need(difference)
        prices = "; ".join(
            f"${a['price']:.2f} becomes ${b['price']:.2f}" for a, b in zip(old, new, strict=True)
        )
        sums = f"; so ${money(total(old))} becomes ${money(total(new))}" if len(old) > 1 else ""
        self.tell(
            money(difference), f"The price of {prices}{sums}, a difference of ${money(difference)}."
        )
        return call(
            "modify_pending_order_items"
            if order["status"] == "pending"
            else "exchange_delivered_order_items",
            order_id=order["order_id"],
            item_ids=[line["item_id"] for line in old],
            new_item_ids=[item["item_id"] for item in new],
            payment_method_id=method,
        )

    def refund(self, lines: list[Line]) -> None:
        parts = " + ".join(f"${line['price']:.2f}" for line in lines) + " = " if lines[1:] else ""
        self.tell(money(total(lines)), f"The refund is {parts}${money(total(lines))}.")


generator = Generator("retail", generate, fill, Shopper)
