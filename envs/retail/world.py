"""A made-up shop of any size."""

import itertools

from ..common import cents, dollars
from ..customers import Maker
from .records import Line, Order, PaymentMethod, Product, Shop, User

# For each product, its usual price and its options: how a customer words each, and its values.
CATALOGUE: dict[str, tuple[int, dict[str, tuple[str, str]]]] = {
    "Backpack": (
        88,
        {
            "volume": ("holding {}", "20 litres|35 litres|50 litres"),
            "colour": ("in {}", "black|teal|sand"),
        },
    ),
    "Camping Stove": (
        64,
        {
            "fuel": ("for {}", "butane|propane|petrol"),
            "ignition": ("with {} ignition", "manual|piezo"),
        },
    ),
    "Chef's Knife": (
        78,
        {
            "blade": ("with a {} blade", "15 cm|20 cm|25 cm"),
            "handle": ("with a {} handle", "walnut|steel"),
        },
    ),
    "Desk Lamp": (
        42,
        {"colour": ("in {}", "white|brass|green"), "power": ("with {} power", "USB|mains|battery")},
    ),
    "Duvet": (
        120,
        {"size": ("in {} size", "twin|queen|king"), "fill": ("with {} filling", "down|wool|fibre")},
    ),
    "Floor Fan": (
        55,
        {"colour": ("in {}", "white|black|mint"), "speeds": ("with {} speeds", "3|5")},
    ),
    "French Press": (
        32,
        {"capacity": ("holding {}", "350 ml|1 litre"), "body": ("in {}", "glass|steel|ceramic")},
    ),
    "Gaming Monitor": (
        310,
        {
            "size": ("with a {} screen", "24 inch|27 inch|32 inch"),
            "refresh": ("at {}", "144 Hz|240 Hz"),
        },
    ),
    "Keyboard": (
        95,
        {
            "switches": ("with {} switches", "silent|tactile|clicky"),
            "link": ("with a {} link", "wired|wireless"),
        },
    ),
    "Rain Shell": (140, {"size": ("in size {}", "S|M|L"), "colour": ("in {}", "moss|navy|rust")}),
    "Record Player": (
        230,
        {"drive": ("with {} drive", "belt|direct"), "finish": ("in {}", "oak|black|white")},
    ),
    "Sleeping Bag": (
        105,
        {"season": ("for {}", "summer|spring|winter"), "length": ("in {} length", "regular|long")},
    ),
    "Standing Desk": (
        420,
        {"width": ("with a width of {}", "120 cm|160 cm"), "top": ("in {}", "bamboo|oak|laminate")},
    ),
    "Trail Shoes": (115, {"size": ("in size {}", "8|9|10|11"), "colour": ("in {}", "grey|orange")}),
    "Watering Can": (
        24,
        {
            "volume": ("holding {}", "2 litres|5 litres|9 litres"),
            "material": ("in {}", "zinc|plastic"),
        },
    ),
    "Yoga Mat": (
        36,
        {
            "thickness": ("with {} padding", "4 mm|6 mm|8 mm"),
            "colour": ("in {}", "plum|slate|coral"),
        },
    ),
}
STATUSES = {"pending": 3, "delivered": 3, "processed": 2, "cancelled": 2}


def generate(customers: int, seed: int | str) -> Shop:
    """Make a shop where everybody has two pending orders, two delivered, and up to two more."""
    maker = _Maker(seed)
    products = [maker.product(name) for name in CATALOGUE]
    users = [maker.user() for _ in range(customers)]
    orders = [maker.order(user, products, status) for user in users for status in maker.statuses()]
    return {
        "products": {product["product_id"]: product for product in products},
        "users": {user["user_id"]: user for user in users},
        "orders": {order["order_id"]: order for order in orders},
    }


class _Maker(Maker):
    def product(self, name: str) -> Product:
        price, options = CATALOGUE[name]
        product: Product = {"name": name, "product_id": self.id("", 10), "variants": {}}
        for values in itertools.product(*(values.split("|") for _, values in options.values())):
            item_id = self.id("", 10)
            product["variants"][item_id] = {
                "item_id": item_id,
                "options": dict(zip(options, values, strict=True)),
                "available": self.chance.random() < 0.8,
                "price": dollars(self.chance.randint(price * 85, price * 115)),
            }
        return product

    def user(self) -> User:
        first, last = self.name()
        others = self.chance.sample(
            ["credit_card", "gift_card", "paypal"], self.chance.randint(2, 3)
        )
        return {
            "user_id": self.id(f"{first}_{last}_".lower(), 4),
            "name": {"first_name": first, "last_name": last},
            "address": self.address(),
            "email": self.email(first, last),
            "payment_methods": {
                method["id"]: method for method in map(self._method, ["credit_card", *others])
            },
            "orders": [],
        }

    def statuses(self) -> list[str]:
        more = self.chance.choices(
            list(STATUSES), list(STATUSES.values()), k=self.chance.randint(0, 2)
        )
        return self.chance.sample(["pending", "delivered"] * 2 + more, 4 + len(more))

    def order(self, user: User, products: list[Product], status: str) -> Order:
        lines: list[Line] = []
        for product in self.chance.sample(products, self.chance.randint(1, 3)):
            item = self.chance.choice(list(product["variants"].values()))
            lines.append(
                Line(
                    name=product["name"],
                    product_id=product["product_id"],
                    item_id=item["item_id"],
                    price=item["price"],
                    options=item["options"],
                )
            )
        total = dollars(sum(cents(line["price"]) for line in lines))
        method = self.chance.choice(list(user["payment_methods"]))
        order: Order = {
            "order_id": self.id("#W", 7),
            "user_id": user["user_id"],
            "address": self.address() if self.chance.random() < 0.15 else user["address"],
            "items": lines,
            "status": status,
            "fulfillments": [],
            "payment_history": [
                {"transaction_type": "payment", "amount": total, "payment_method_id": method}
            ],
        }
        if status == "cancelled":
            order["cancel_reason"] = "no longer needed"
            order["payment_history"].append(
                {"transaction_type": "refund", "amount": total, "payment_method_id": method}
            )
        elif status != "pending":
            order["fulfillments"].append(
                {"tracking_id": [self.id("", 12)], "item_ids": [x["item_id"] for x in lines]}
            )
        user["orders"].append(order["order_id"])
        return order

    def _method(self, source: str) -> PaymentMethod:
        id = self.id(f"{source}_", 7)
        if source == "credit_card":
            brand = self.chance.choice(["visa", "mastercard", "amex"])
            return {
                "source": "credit_card",
                "id": id,
                "brand": brand,
                "last_four": self.last_four(),
            }
        if source == "gift_card":
            return {
                "source": "gift_card",
                "id": id,
                "balance": dollars(self.chance.randrange(30_000)),
            }
        return {"source": "paypal", "id": id}
