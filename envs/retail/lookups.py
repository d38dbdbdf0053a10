"""The tools that read."""

from typing import TYPE_CHECKING, Annotated, Any, cast

import orjson
from pydantic import Field

from agentgym_eval import ToolError

from ..common import dollars, one
from .domain import retail
from .records import ADDRESS, REQUEST_LISTS, Address, Order, Product, User, Variant

if TYPE_CHECKING:
    from sqlite_utils import Database

UserId = Annotated[
    str, Field(description="A customer's id, as a lookup by e-mail or by name returns it.")
]
OrderId = Annotated[
    str, Field(description="An order's id, with its leading '#', such as '#W1234567'.")
]

_ADDRESS = ", ".join(ADDRESS)
_VARIANT = "SELECT item_id, options, available, price_cents FROM variants"


@retail.tool
def find_user_id_by_email(db: "Database", email: str) -> str:
    """Identify a customer by the e-mail address on their account, and return their id."""
    query = "SELECT user_id FROM users WHERE email = ? COLLATE NOCASE ORDER BY rowid"
    return str(one(db, query, [email], "no customer has that e-mail address")[0])


@retail.tool
def find_user_id_by_name_zip(db: "Database", first_name: str, last_name: str, zip: str) -> str:
    """Identify a customer by name and the zip code of their current address, \
and return their id."""
    # Compared here, since SQLite only knows the case of ASCII letters.
    query = "SELECT user_id, first_name, last_name FROM users WHERE zip = ? ORDER BY rowid"
    for user_id, first, last in db.execute(query, [zip]).fetchall():
        if (first.lower(), last.lower()) == (first_name.lower(), last_name.lower()):
            return str(user_id)
    raise ToolError("no customer has that name and zip code")


@retail.tool
def get_user_details(db: "Database", user_id: UserId) -> User:
    """Get a customer's name, address, e-mail, payment methods and order ids."""
    query = f"SELECT first_name, last_name, email, {_ADDRESS} FROM users WHERE user_id = ?"
    first, last, email, *address = one(db, query, [user_id], f"there is no customer {user_id}")
    methods: dict[str, Any] = {}
    query = "SELECT payment_method_id, source, brand, last_four, balance_cents FROM payment_methods"
    for id, source, brand, last_four, balance in db.execute(
        f"{query} WHERE user_id = ? ORDER BY rowid", [user_id]
    ):
        methods[id] = {"source": source, "id": id}
        if source == "credit_card":
            methods[id] |= {"brand": brand, "last_four": last_four}
        elif source == "gift_card":
            methods[id]["balance"] = dollars(balance)
    query = (
        "SELECT order_id FROM orders WHERE user_id = ? AND position IS NOT NULL ORDER BY position"
    )
    return {
        "user_id": user_id,
        "name": {"first_name": first, "last_name": last},
        "address": _address(address),
        "email": email,
        "payment_methods": methods,
        "orders": [order_id for (order_id,) in db.execute(query, [user_id])],
    }


@retail.tool
def get_order_details(db: "Database", order_id: OrderId) -> Order:
    """Get an order's status, address, items, shipments and payments."""

    def rows(columns: str, table: str) -> list[Any]:
        return db.execute(
            f"SELECT {columns} FROM {table} WHERE order_id = ? ORDER BY position", [order_id]
        ).fetchall()

    query = f"""SELECT user_id, status, cancel_reason, exchange_payment_method_id,
        exchange_difference_cents, return_payment_method_id, {_ADDRESS}
        FROM orders WHERE order_id = ?"""
    user_id, status, reason, exchange_method, difference, return_method, *address = one(
        db, query, [order_id], f"there is no order {order_id}"
    )
    requested: dict[str, list[str]] = {name: [] for name in REQUEST_LISTS}
    if exchange_method or return_method:
        for name, item_id in rows("list, item_id", "requested_items"):
            requested[name].append(item_id)
    lines = rows("name, product_id, item_id, price_cents, options", "order_items")
    return {
        "order_id": order_id,
        "user_id": user_id,
        "address": _address(address),
        "items": [
            {
                "name": name,
                "product_id": product,
                "item_id": item,
                "price": dollars(price),
                "options": orjson.loads(options),
            }
            for name, product, item, price, options in lines
        ],
        "status": status,
        "fulfillments": [
            {"tracking_id": orjson.loads(tracking), "item_ids": orjson.loads(items)}
            for tracking, items in rows("tracking_ids, item_ids", "fulfillments")
        ],
        "payment_history": [
            {"transaction_type": kind, "amount": dollars(amount), "payment_method_id": method}
            for kind, amount, method in rows(
                "transaction_type, amount_cents, payment_method_id", "payments"
            )
        ],
        "cancel_reason": reason,
        "exchange_items": requested["exchange_items"] or None,
        "exchange_new_items": requested["exchange_new_items"] or None,
        "exchange_payment_method_id": exchange_method,
        "exchange_price_difference": None if difference is None else dollars(difference),
        "return_items": requested["return_items"] or None,
        "return_payment_method_id": return_method,
    }


@retail.tool
def get_product_details(db: "Database", product_id: str) -> Product:
    """Get a product with all of its variants: their item ids, options, stock and prices.

    Args:
        product_id: The id of the product, which is not the item id of one of its variants.
    """
    query = "SELECT name FROM products WHERE product_id = ?"
    (name,) = one(db, query, [product_id], f"there is no product {product_id}")
    variants = db.execute(f"{_VARIANT} WHERE product_id = ? ORDER BY rowid", [product_id])
    return {
        "name": name,
        "product_id": product_id,
        "variants": {row[0]: _variant(*row) for row in variants},
    }


@retail.tool
def get_item_details(db: "Database", item_id: str) -> Variant:
    """Get one variant's options, stock and price by its item id."""
    return _variant(
        *one(db, f"{_VARIANT} WHERE item_id = ?", [item_id], f"there is no item {item_id}")
    )


@retail.tool
def list_all_product_types(db: "Database") -> dict[str, str]:
    """List the name and the product id of everything that the shop sells."""
    return dict(db.execute("SELECT name, product_id FROM products ORDER BY name, rowid").fetchall())


def _variant(item_id: str, options: str, available: int, price: int) -> Variant:
    return {
        "item_id": item_id,
        "options": orjson.loads(options),
        "available": bool(available),
        "price": dollars(price),
    }


def _address(values: list[str]) -> Address:
    return cast(Address, dict(zip(ADDRESS, values, strict=True)))
