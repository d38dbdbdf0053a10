"""The records that tools return and that tau2's `db.json` holds, and how they become rows."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NotRequired

import orjson
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from agentgym_eval import Document

from ..common import cents, create_tables

ADDRESS = ("address1", "address2", "city", "country", "state", "zip")
REQUEST_LISTS = ("return_items", "exchange_items", "exchange_new_items")


class Address(TypedDict):
    address1: str
    address2: str
    city: str
    country: str
    state: str
    zip: str


class Variant(TypedDict):
    item_id: str
    options: dict[str, str]
    available: bool
    price: float


class Product(TypedDict):
    name: str
    product_id: str
    variants: dict[str, Variant]


class Name(TypedDict):
    first_name: str
    last_name: str


class PaymentMethod(TypedDict):
    source: Literal["credit_card", "gift_card", "paypal"]
    id: str
    brand: NotRequired[str]
    last_four: NotRequired[str]
    balance: NotRequired[float]


class User(TypedDict):
    user_id: str
    name: Name
    address: Address
    email: str
    payment_methods: dict[str, PaymentMethod]
    orders: list[str]


class Line(TypedDict):
    name: str
    product_id: str
    item_id: str
    price: float
    options: dict[str, str]


class Fulfillment(TypedDict):
    tracking_id: list[str]
    item_ids: list[str]


class Payment(TypedDict):
    transaction_type: Literal["payment", "refund"]
    amount: float
    payment_method_id: str


class Order(TypedDict):
    order_id: str
    user_id: str
    address: Address
    items: list[Line]
    status: str
    fulfillments: list[Fulfillment]
    payment_history: list[Payment]
    cancel_reason: NotRequired[str | None]
    exchange_items: NotRequired[list[str] | None]
    exchange_new_items: NotRequired[list[str] | None]
    exchange_payment_method_id: NotRequired[str | None]
    exchange_price_difference: NotRequired[float | None]
    return_items: NotRequired[list[str] | None]
    return_payment_method_id: NotRequired[str | None]


class Shop(TypedDict):
    products: dict[str, Product]
    users: dict[str, User]
    orders: dict[str, Order]


def fill_from_json(connection: sqlite3.Connection, path: Path) -> None:
    fill(connection, Document(path).validate(TypeAdapter(Shop)))


def fill(connection: sqlite3.Connection, shop: Shop) -> None:
    create_tables(connection, Path(__file__).with_name("schema.sql"), _rows(shop))


def _rows(shop: Any) -> Iterator[tuple[Any, ...]]:
    for product_id, product in shop["products"].items():
        yield "products", product_id, product["name"]
        for item_id, item in product["variants"].items():
            yield (
                "variants",
                item_id,
                product_id,
                _json(item["options"]),
                item["available"],
                cents(item["price"]),
            )
    positions: dict[tuple[str, str], int] = {}
    for user_id, user in shop["users"].items():
        name = user["name"]
        address = [user["address"][part] for part in ADDRESS]
        yield "users", user_id, name["first_name"], name["last_name"], user["email"], *address
        for method_id, method in user["payment_methods"].items():
            details = (
                method["source"],
                method.get("brand"),
                method.get("last_four"),
                _cents(method.get("balance")),
            )
            yield "payment_methods", user_id, method_id, *details
        positions |= {
            (user_id, order_id): position for position, order_id in enumerate(user["orders"])
        }
    for order_id, order in shop["orders"].items():
        yield from _order_rows(order_id, order, positions.get((order["user_id"], order_id)))


def _order_rows(id: str, order: Any, position: int | None) -> Iterator[tuple[Any, ...]]:
    address = (order["address"][part] for part in ADDRESS)
    exchange = (
        order.get("exchange_payment_method_id"),
        _cents(order.get("exchange_price_difference")),
    )
    requests = order.get("cancel_reason"), *exchange, order.get("return_payment_method_id")
    yield "orders", id, order["user_id"], position, *address, order["status"], *requests
    for index, line in enumerate(order["items"]):
        item = (
            line["name"],
            line["product_id"],
            line["item_id"],
            cents(line["price"]),
            _json(line["options"]),
        )
        yield "order_items", id, index, *item
    for index, parcel in enumerate(order["fulfillments"]):
        yield "fulfillments", id, index, _json(parcel["tracking_id"]), _json(parcel["item_ids"])
    for index, entry in enumerate(order["payment_history"]):
        yield (
            "payments",
            id,
            index,
            entry["transaction_type"],
            cents(entry["amount"]),
            entry["payment_method_id"],
        )
    for name in REQUEST_LISTS:
        for index, item_id in enumerate(order.get(name) or ()):
            yield "requested_items", id, name, index, item_id


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


def _cents(amount: float | None) -> int | None:
    return None if amount is None else cents(amount)
