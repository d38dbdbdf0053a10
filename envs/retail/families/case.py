"""A shopper, and how they point at orders, items and payment methods without knowing their ids."""

import random
from collections.abc import Iterable
from typing import Any

from agentgym_eval.generator import Generator, Unfit, call

from ...common import cents
from ...customers import BACKS_OUT, CustomerCase, Json
from ..records import Line, Order, Shop, Variant, fill
from ..world import CATALOGUE, generate

GIFT_CARD = "gift_card"
REFUND = (
    "[Tell me|Let me know|I would like to know] [how much I get back|the amount of the refund]."
)
HOW_MUCH = (
    "[Tell me|Let me know|I would like to know] "
    "[the price difference|how much the difference comes to]."
)

HELD_OUT_REFUND = "[How much money is coming back to me|How much will you pay back]?"
HELD_OUT_HOW_MUCH = "[By how much does the price move|What difference does that make in dollars]?"


def money(amount: int) -> str:
    return f"{abs(amount) / 100:.2f}"


def total(lines: Iterable[Line | Variant]) -> int:
    return sum(cents(line["price"]) for line in lines)


def paid_with(order: Order) -> str:
    return order["payment_history"][0]["payment_method_id"]


def option(line: Line, name: str, value: str) -> str:
    return CATALOGUE[line["name"]][1][name][0].format(value)


class Shopper(CustomerCase):
    world: Shop
    needs_consent = True

    def __init__(self, world: Shop, chance: random.Random, difficulty: int) -> None:
        super().__init__(world, chance, difficulty)
        self.user = user = self.pick(world["users"].values())
        self.orders = [world["orders"][id] for id in user["orders"]]
        name = user["name"]
        zip = user["address"]["zip"]
        full_name = f"{name['first_name']} {name['last_name']}"
        if chance.random() < 0.5:
            self.identity = {"email": user["email"], "name": full_name}
            login = call("find_user_id_by_email", email=user["email"])
        else:
            self.identity = {"name": full_name, "zip_code": zip}
            self.unknown = ["email"]
            login = call("find_user_id_by_name_zip", **name, zip=zip)
        self.login = [login, call("get_user_details", user_id=user["user_id"])]
        self.logins = ["find_user_id_by_email", "find_user_id_by_name_zip"]
        if chance.random() < 0.15:
            self.volunteers = {"user_id": user["user_id"]}  # an id does not prove who they are

    def order(self, status: str, lines: int = 1) -> Order:
        """Pick an order that no other request is about. The agent has to open it."""
        order = self.pick(
            order
            for order in self.orders
            if order["status"] == status
            and len(order["items"]) >= lines
            and order["order_id"] not in self.taken
        )
        if paid_with(order).startswith(GIFT_CARD):
            self.take(GIFT_CARD)
        self.take(order["order_id"])
        self.justify("get_order_details", order_id=order["order_id"])
        return order

    def item(self, line: Line) -> str:
        """Describe an item in the fewest words that fit nothing else that the customer ordered."""
        ordered = [other for order in self.orders for other in order["items"]]
        rivals = [other for other in ordered if other["name"] == line["name"] and other is not line]
        options = line["options"]
        for names in [[], *([name] for name in options), list(options)]:
            if not any(
                all(rival["options"][name] == options[name] for name in names) for rival in rivals
            ):
                self._about(line)
                if self.held_out:
                    label = ", ".join(f"{name}: {options[name]}" for name in names)
                    return f"that {line['name'].lower()}" + (f" ({label})" if label else "")
                return " ".join(
                    ["the", line["name"].lower(), *(option(line, n, options[n]) for n in names)]
                )
        raise Unfit

    def _about(self, line: Line) -> None:
        """Reserve the item's product for this request.

        Otherwise a swap could make another request's description fit two items.
        """
        if line["name"].lower() not in self.request.mentions:
            self.take(line["product_id"])
            self.mention(line["name"].lower())

    def named(self, order: Order) -> str:
        if self.chance.random() < 0.2:
            self.mention(order["order_id"][1:])
            return f"{self.either('order', 'the purchase numbered')} {order['order_id']}"
        item = self.item(self.pick(order["items"]))
        return self.either(
            f"the order [with|that has|containing] {item}", f"the purchase involving {item}"
        )

    def method(self, *, but: str = "") -> tuple[str, str]:
        """Pick a card or a PayPal account, and return its id and its description."""
        id = self.pick(
            id for id in self.user["payment_methods"] if id != but and not id.startswith(GIFT_CARD)
        )
        method = self.user["payment_methods"][id]
        if method["source"] == "paypal":
            return id, self.either("my PayPal[| account]", "the PayPal wallet on file")
        return id, self.card_words(method, self.user["payment_methods"].values())

    def gift_card(self) -> str:
        self.take(GIFT_CARD)
        return self.pick(id for id in self.user["payment_methods"] if id.startswith(GIFT_CARD))

    def set_balance(self, card: str, due: int) -> None:
        """Put a little more than is due on the gift card, or a little less."""
        margin = self.chance.randint(1, min(due, 2000))
        self.set_gift_card(card, due + margin if self.request.allowed else due - margin)

    def set_gift_card(self, card: str, balance: int) -> None:
        owner = self.user["user_id"]
        self.set_row(
            "payment_methods", f"balance_cents = {balance}", user_id=owner, payment_method_id=card
        )

    def set_status(self, order: Order, status: str) -> None:
        self.set_row("orders", f"status = '{status}'", order_id=order["order_id"])

    def ship(self, order: Order, tracking: int) -> None:
        self.set_status(order, "processed")
        items = ",".join(f'"{line["item_id"]}"' for line in order["items"])
        values = f"""'{order["order_id"]}', 0, '["{tracking}"]', '[{items}]'"""
        self.prepare(f"INSERT INTO fulfillments VALUES ({values})")

    def tracking_number(self) -> int:
        return self.chance.randrange(10**11, 10**12)

    def stock(self, line: Line) -> list[Variant]:
        """List the variants of the item's product that are in stock."""
        self._about(line)
        self.read("get_product_details", product_id=line["product_id"])
        return [
            item
            for item in self.world["products"][line["product_id"]]["variants"].values()
            if item["available"]
        ]

    def neighbours(self, line: Line) -> list[tuple[Variant, str]]:
        """List the variants in stock that differ in one option, shuffled and with their words."""
        found = []
        for item in self.stock(line):
            changed = [
                (name, value)
                for name, value in item["options"].items()
                if value != line["options"][name]
            ]
            if len(changed) == 1 and item["price"] != line["price"]:
                words = (
                    "[the same thing|the same model|an identical one] "
                    f"but {option(line, *changed[0])}"
                )
                if self.held_out:
                    words = "a version that differs only in its {} ({})".format(*changed[0])
                found.append((item, words))
        self.need(found)
        return self.chance.sample(found, len(found))

    def elsewhere(self, *orders: Order) -> Any:
        """Pick an address that is new to the customer and to these orders."""
        address = self.pick(self.world["users"].values())["address"]
        self.need(all(address != owner["address"] for owner in [self.user, *orders]))
        return address

    def swap(self, order: Order, old: list[Line], new: list[Variant], method: str) -> Json:
        """Return the call that swaps or exchanges items. The agent must tell the difference."""
        difference = total(new) - total(old)
        self.need(difference)
        prices = "; ".join(
            f"${a['price']:.2f} becomes ${b['price']:.2f}" for a, b in zip(old, new, strict=True)
        )
        sums = ""
        if len(old) > 1:
            sums = f"; so ${money(total(old))} becomes ${money(total(new))}"
        self.tell(
            money(difference),
            f"The price of {prices}{sums}, a difference of ${money(difference)}.",
            paid="by_user" if difference > 0 else "to_user",
        )
        tool = "exchange_delivered_order_items"
        if order["status"] == "pending":
            tool = "modify_pending_order_items"
        return call(
            tool,
            order_id=order["order_id"],
            item_ids=[line["item_id"] for line in old],
            new_item_ids=[item["item_id"] for item in new],
            payment_method_id=method,
        )

    def refund(self, lines: list[Line]) -> None:
        parts = ""
        if len(lines) > 1:
            parts = " + ".join(f"${line['price']:.2f}" for line in lines) + " = "
        self.tell(
            money(total(lines)), f"The refund is {parts}${money(total(lines))}.", paid="to_user"
        )


generator = Generator("retail", generate, fill, Shopper, backs_out=BACKS_OUT)
