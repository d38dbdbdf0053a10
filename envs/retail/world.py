"""A made-up shop of any size. `python -m agentgym_eval.envs.retail.world` prints the bundled one as SQL."""

import itertools

from ..common import cents, dollars
from ..makers import Maker, print_sql
from .records import Line, Order, PaymentMethod, Product, Shop, User, fill

# For each product, its usual price and its options.
CATALOGUE: dict[str, tuple[int, dict[str, list[str]]]] = {
    "Camping Stove": (
        64,
        {"fuel": ["butane", "propane"], "burners": ["1", "2"], "ignition": ["manual", "piezo"]},
    ),
    "Chef's Knife": (78, {"blade": ["15 cm", "20 cm", "25 cm"], "handle": ["walnut", "steel", "resin"]}),
    "Duvet": (120, {"size": ["twin", "queen", "king"], "fill": ["down", "wool", "fibre"]}),
    "Floor Fan": (55, {"colour": ["white", "black", "mint"], "speeds": ["3", "5"]}),
    "French Press": (32, {"capacity": ["350 ml", "1 litre"], "body": ["glass", "steel", "ceramic"]}),
    "Gaming Monitor": (310, {"size": ["24 inch", "27 inch", "32 inch"], "refresh": ["144 Hz", "240 Hz"]}),
    "Rain Shell": (140, {"size": ["S", "M", "L"], "colour": ["moss", "navy", "rust"]}),
    "Record Player": (230, {"drive": ["belt", "direct"], "finish": ["oak", "black", "white"]}),
    "Sleeping Bag": (105, {"season": ["summer", "three-season", "winter"], "length": ["regular", "long"]}),
    "Standing Desk": (420, {"width": ["120 cm", "160 cm"], "top": ["bamboo", "oak", "laminate"]}),
    "Trail Shoes": (115, {"size": ["8", "9", "10", "11"], "colour": ["grey", "orange"]}),
    "Watering Can": (24, {"volume": ["2 litres", "5 litres", "9 litres"], "material": ["zinc", "plastic"]}),
}
STATUSES = {"pending": 4, "delivered": 4, "processed": 1, "cancelled": 1}


def generate(customers: int, seed: int) -> Shop:
    """Faker's output changes between releases, so a suite stores the world that it was written for."""
    maker = _Maker(seed)
    products = [maker.product(name) for name in CATALOGUE]
    users = [maker.user() for _ in range(customers)]
    orders = [maker.order(user, products) for user in users for _ in range(maker.chance.randint(1, 4))]
    return {
        "products": {product["product_id"]: product for product in products},
        "users": {user["user_id"]: user for user in users},
        "orders": {order["order_id"]: order for order in orders},
    }


class _Maker(Maker):
    def product(self, name: str) -> Product:
        price, options = CATALOGUE[name]
        product: Product = {"name": name, "product_id": self.id("", 10), "variants": {}}
        for values in itertools.product(*options.values()):
            item_id = self.id("", 10)
            product["variants"][item_id] = {
                "item_id": item_id,
                "options": dict(zip(options, values, strict=True)),
                "available": self.chance.random() < 0.75,
                "price": dollars(self.chance.randint(price * 85, price * 115)),
            }
        return product

    def user(self) -> User:
        first, last = self.fake.first_name(), self.fake.last_name()
        sources = self.chance.sample(["credit_card", "gift_card", "paypal"], self.chance.randint(1, 3))
        return {
            "user_id": self.id(f"{first}_{last}_".lower(), 4),
            "name": {"first_name": first, "last_name": last},
            "address": self.address(),
            "email": self.email(first, last),
            "payment_methods": {method["id"]: method for method in map(self._method, sources)},
            "orders": [],
        }

    def order(self, user: User, products: list[Product]) -> Order:
        lines: list[Line] = []
        for product in self.chance.sample(products, self.chance.randint(1, 3)):
            item = self.chance.choice(list(product["variants"].values()))
            name, product_id, item_id = product["name"], product["product_id"], item["item_id"]
            lines.append(
                Line(
                    name=name,
                    product_id=product_id,
                    item_id=item_id,
                    price=item["price"],
                    options=item["options"],
                )
            )
        (status,) = self.chance.choices(list(STATUSES), list(STATUSES.values()))
        total = dollars(sum(cents(line["price"]) for line in lines))
        method = self.chance.choice(list(user["payment_methods"]))
        order: Order = {
            "order_id": self.id("#W", 7),
            "user_id": user["user_id"],
            "address": user["address"],
            "items": lines,
            "status": status,
            "fulfillments": [],
            "payment_history": [{"transaction_type": "payment", "amount": total, "payment_method_id": method}],
        }
        if status == "cancelled":
            order["cancel_reason"] = "no longer needed"
            order["payment_history"].append(
                {"transaction_type": "refund", "amount": total, "payment_method_id": method}
            )
        elif status != "pending":
            order["fulfillments"].append({"tracking_id": [self.id("", 12)], "item_ids": [x["item_id"] for x in lines]})
        user["orders"].append(order["order_id"])
        return order

    def _method(self, source: str) -> PaymentMethod:
        id = self.id(f"{source}_", 7)
        if source == "credit_card":
            brand, last_four = (
                self.chance.choice(["visa", "mastercard", "amex"]),
                self.last_four(),
            )
            return {"source": "credit_card", "id": id, "brand": brand, "last_four": last_four}
        if source == "gift_card":
            return {"source": "gift_card", "id": id, "balance": dollars(self.chance.randrange(30_000))}
        return {"source": "paypal", "id": id}


if __name__ == "__main__":
    print_sql(fill, generate(customers=40, seed=1))
