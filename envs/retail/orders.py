"""The tools that write.

They check what a shop's systems would, and leave the policy to the agent.
"""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from agentgym_eval import ToolError

from ..common import dollars, one
from .domain import retail
from .lookups import OrderId, UserId, get_order_details, get_user_details
from .records import ADDRESS, Order, User

if TYPE_CHECKING:
    from sqlite_utils import Database

ItemIds = Annotated[
    list[str],
    Field(
        min_length=1, description="Item ids in the order. Repeat an id for each copy that is meant."
    ),
]
NewItemIds = Annotated[
    list[str],
    Field(
        description=(
            "For each of item_ids, in the same order, an in-stock variant of the same product."
        )
    ),
]
MethodId = Annotated[str, Field(description="The id of one of the customer's payment methods.")]
Street = Annotated[str, Field(description="House number and street.")]
Unit = Annotated[str, Field(description="Apartment or suite, or '' if there is none.")]
State = Annotated[str, Field(description="The two-letter code, such as 'OR'.")]
Country = Annotated[str, Field(description="Such as 'USA'.")]

_PENDING = ("pending", "pending (item modified)")
_SET_ADDRESS = ", ".join(f"{part} = ?" for part in ADDRESS)


class Line(NamedTuple):
    position: int
    product_id: str
    item_id: str
    price: int
    options: str


@retail.tool(writes=True)
def cancel_pending_order(
    db: "Database", order_id: OrderId, reason: Literal["no longer needed", "ordered by mistake"]
) -> Order:
    """Cancel a whole order whose status is 'pending', and refund it to the method that paid."""
    user_id = _owner(db, order_id, "pending")
    paid = Counter[str]()
    for kind, amount, method in _history(db, order_id):
        paid[method] += amount if kind == "payment" else -amount
    # A method that only ever got a refund has paid less than nothing, and is not refunded again.
    for method, amount in (+paid).items():
        _book(db, order_id, user_id, method, -amount)
    db.execute(
        "UPDATE orders SET status = 'cancelled', cancel_reason = ? WHERE order_id = ?",
        [reason, order_id],
    )
    return get_order_details(db, order_id)


@retail.tool(writes=True)
def modify_pending_order_address(
    db: "Database",
    order_id: OrderId,
    address1: Street,
    address2: Unit,
    city: str,
    state: State,
    country: Country,
    zip: str,
) -> Order:
    """Send a pending order to another address. The customer's own address stays as it is."""
    _owner(db, order_id, *_PENDING)
    values = [address1, address2, city, country, state, zip, order_id]
    db.execute(f"UPDATE orders SET {_SET_ADDRESS} WHERE order_id = ?", values)
    return get_order_details(db, order_id)


@retail.tool(writes=True)
def modify_pending_order_payment(
    db: "Database", order_id: OrderId, payment_method_id: MethodId
) -> Order:
    """Charge a pending order to another payment method, and refund the first one."""
    user_id = _owner(db, order_id, *_PENDING)
    history = _history(db, order_id)
    if [kind for kind, _, _ in history] != ["payment"]:
        raise ToolError("the payment of this order has already been changed or adjusted")
    _, amount, old_method = history[0]
    if payment_method_id == old_method:
        raise ToolError(f"the order is already paid with {old_method}")
    _check_method(db, user_id, payment_method_id, amount)
    _book(db, order_id, user_id, payment_method_id, amount)
    _book(db, order_id, user_id, old_method, -amount)
    return get_order_details(db, order_id)


@retail.tool(writes=True)
def modify_pending_order_items(
    db: "Database",
    order_id: OrderId,
    item_ids: ItemIds,
    new_item_ids: NewItemIds,
    payment_method_id: MethodId,
) -> Order:
    """Swap items of a 'pending' order for other variants, and charge or refund the difference.

    This works once for each order, and the order cannot be cancelled afterwards.
    """
    user_id = _owner(db, order_id, "pending")
    lines, difference = _swap(db, order_id, item_ids, new_item_ids)
    if any(old == new for old, new in zip(item_ids, new_item_ids, strict=True)):
        raise ToolError("each new item must differ from the one that it replaces")
    _check_method(db, user_id, payment_method_id, difference)
    _book(db, order_id, user_id, payment_method_id, difference)
    for line in lines:
        db.execute(
            "UPDATE order_items SET item_id = ?, price_cents = ?, options = ? WHERE order_id = ? "
            "AND position = ?",
            [line.item_id, line.price, line.options, order_id, line.position],
        )
    db.execute(
        "UPDATE orders SET status = 'pending (item modified)' WHERE order_id = ?", [order_id]
    )
    return get_order_details(db, order_id)


@retail.tool(writes=True)
def exchange_delivered_order_items(
    db: "Database",
    order_id: OrderId,
    item_ids: ItemIds,
    new_item_ids: NewItemIds,
    payment_method_id: MethodId,
) -> Order:
    """Request an exchange of delivered items for variants of the same products.

    The payment method settles the difference. An order takes one exchange or one return, \
and no more.
    """
    user_id = _owner(db, order_id, "delivered")
    _, difference = _swap(db, order_id, item_ids, new_item_ids)
    _check_method(db, user_id, payment_method_id, difference)
    _request(db, order_id, "exchange_items", item_ids)
    _request(db, order_id, "exchange_new_items", new_item_ids)
    db.execute(
        """UPDATE orders SET status = 'exchange requested', exchange_payment_method_id = ?,
        exchange_difference_cents = ? WHERE order_id = ?""",
        [payment_method_id, difference, order_id],
    )
    return get_order_details(db, order_id)


@retail.tool(writes=True)
def return_delivered_order_items(
    db: "Database", order_id: OrderId, item_ids: ItemIds, payment_method_id: MethodId
) -> Order:
    """Request a return of delivered items, refunded to the method that paid or to a gift card.

    An order takes one exchange or one return, and no more.
    """
    user_id = _owner(db, order_id, "delivered")
    _held(db, order_id, item_ids)
    original = [method for _, _, method in _history(db, order_id)[:1]]
    source = _check_method(db, user_id, payment_method_id, 0)
    if source != "gift_card" and payment_method_id not in original:
        raise ToolError("a refund goes to the method that paid for the order, or to a gift card")
    _request(db, order_id, "return_items", item_ids)
    db.execute(
        "UPDATE orders SET status = 'return requested', return_payment_method_id = ? "
        "WHERE order_id = ?",
        [payment_method_id, order_id],
    )
    return get_order_details(db, order_id)


@retail.tool(writes=True)
def modify_user_address(
    db: "Database",
    user_id: UserId,
    address1: Street,
    address2: Unit,
    city: str,
    state: State,
    country: Country,
    zip: str,
) -> User:
    """Change the address on a customer's account. Orders that exist keep their own."""
    values = [address1, address2, city, country, state, zip, user_id]
    db.execute(f"UPDATE users SET {_SET_ADDRESS} WHERE user_id = ?", values)
    return get_user_details(db, user_id)


def _owner(db: "Database", order_id: str, *statuses: str) -> str:
    """Return the customer of an order, which must have one of these statuses."""
    query = "SELECT user_id, status FROM orders WHERE order_id = ?"
    user_id, status = one(db, query, [order_id], f"there is no order {order_id}")
    if status not in statuses:
        raise ToolError(f"the order is {status!r}, and this needs it to be {statuses[0]!r}")
    return str(user_id)


def _history(db: "Database", order_id: str) -> list[tuple[str, int, str]]:
    query = (
        "SELECT transaction_type, amount_cents, payment_method_id FROM payments WHERE order_id = ?"
    )
    return db.execute(f"{query} ORDER BY position", [order_id]).fetchall()


def _check_method(db: "Database", user_id: str, method: str, charge: int) -> str:
    """Check that a payment method is the customer's and can pay, and return its kind."""
    query = (
        "SELECT source, balance_cents FROM payment_methods WHERE user_id = ? "
        "AND payment_method_id = ?"
    )
    source, balance = one(
        db, query, [user_id, method], f"the customer has no payment method {method}"
    )
    if source == "gift_card" and balance < charge:
        raise ToolError(
            f"the gift card holds {dollars(balance):.2f}, and {dollars(charge):.2f} is due"
        )
    return str(source)


def _book(db: "Database", order_id: str, user_id: str, method: str, charge: int) -> None:
    """Record a payment, or a refund unless `charge` is positive. Update a gift card's balance."""
    db.execute(
        "INSERT INTO payments SELECT ?, count(*), ?, ?, ? FROM payments WHERE order_id = ?",
        [order_id, "payment" if charge > 0 else "refund", abs(charge), method, order_id],
    )
    db.execute(
        """UPDATE payment_methods SET balance_cents = balance_cents - ?
        WHERE user_id = ? AND payment_method_id = ? AND source = 'gift_card'""",
        [charge, user_id, method],
    )


def _held(db: "Database", order_id: str, item_ids: list[str]) -> list[Line]:
    """Find a line of the order for each id: the earliest that no earlier id took."""
    query = (
        "SELECT position, product_id, item_id, price_cents, options FROM order_items "
        "WHERE order_id = ?"
    )
    free = [Line(*row) for row in db.execute(f"{query} ORDER BY position", [order_id])]
    taken = []
    for item_id in item_ids:
        line = next((line for line in free if line.item_id == item_id), None)
        if line is None:
            raise ToolError(f"the order does not hold item {item_id}, or not that many of it")
        free.remove(line)
        taken.append(line)
    return taken


def _swap(
    db: "Database", order_id: str, item_ids: list[str], new_item_ids: list[str]
) -> tuple[list[Line], int]:
    """Return the named lines as they would be with the new items, and the extra cost."""
    if len(item_ids) != len(new_item_ids):
        raise ToolError("item_ids and new_item_ids must be equally long")
    lines = []
    difference = 0
    query = (
        "SELECT price_cents, options, available FROM variants WHERE item_id = ? AND product_id = ?"
    )
    for old, new_id in zip(_held(db, order_id, item_ids), new_item_ids, strict=True):
        missing = f"item {new_id} is not a variant of the same product as item {old.item_id}"
        price, options, available = one(db, query, [new_id, old.product_id], missing)
        if not available:
            raise ToolError(f"item {new_id} is out of stock")
        lines.append(old._replace(item_id=new_id, price=price, options=options))
        difference += price - old.price
    return lines, difference


def _request(db: "Database", order_id: str, name: str, item_ids: list[str]) -> None:
    for position, item_id in enumerate(sorted(item_ids)):
        db.execute(
            "REPLACE INTO requested_items VALUES (?, ?, ?, ?)", [order_id, name, position, item_id]
        )
