"""The agent's tools. They check ids and types only, so a wrong decision is written."""

import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from agentgym_eval import ToolError
from agentgym_eval.knowledge import BM25, Knowledge

from ..common import cents, one
from .domain import returns
from .levers import RESULTS
from .rules import unpack
from .wording import article

if TYPE_CHECKING:
    from sqlite_utils import Database


def _words(text: str) -> list[str]:
    """Unlike the default, this splits a field's name, and finds "fee" for "fees"."""
    return [word.removesuffix("s") for word in re.findall(r"[a-z0-9]+", text.lower())]


@lru_cache(256)
def help_centre(wording: str, rules: str) -> Knowledge:
    return Knowledge([article(rule, wording) for rule in unpack(rules)], bm25=BM25(_words))


def _record(db: "Database", kind: str, id: str) -> Any:
    query = "SELECT data FROM records WHERE kind = ? AND id = ?"
    return json.loads(one(db, query, [kind, id], f"no such {kind} was found")[0])


def _check_item(db: "Database", item_id: str) -> None:
    for (order,) in db.execute("SELECT data FROM records WHERE kind = 'order'").fetchall():
        if any(item["item_id"] == item_id for item in json.loads(order)["items"]):
            return
    raise ToolError("no order has that item")


@returns.tool
def search_articles(db: "Database", query: str) -> str:
    """Search the help centre by keywords or article codes, and get the five best articles."""
    stored = one(db, "SELECT wording, rules FROM help_centre", [], "the help centre is empty")
    hits = help_centre(*stored).bm25(query, RESULTS)
    return "\n".join(hit.article.content for hit in hits) or "No article was found."


@returns.tool
def find_customer(db: "Database", email: str) -> Any:
    """Identify a customer by e-mail address, and get their account."""
    return _record(db, "customer", email)


@returns.tool
def get_support_history(db: "Database", customer_id: str) -> Any:
    """Get a customer's past support tickets."""
    return _record(db, "history", customer_id)


@returns.tool
def get_order(db: "Database", order_id: str) -> Any:
    """Get an order, with its dates and items."""
    return _record(db, "order", order_id)


@returns.tool
def get_product(db: "Database", product_id: str) -> Any:
    """Get a product's entry in the catalogue."""
    return _record(db, "product", product_id)


@returns.tool(writes=True)
def create_return(
    db: "Database",
    item_id: str,
    amount: Annotated[float, Field(ge=0, le=1_000_000)],
    refund_to: Literal["original_payment", "store_credit", "bank_transfer"],
    route: Literal["mail", "pickup", "drop_off"],
) -> str:
    """Create the return of one item, and its refund.

    Args:
        amount: The refund in dollars, which is the price paid less the fee, and nothing else.
        route: How the item travels back.
    """
    _check_item(db, item_id)
    row = [item_id, cents(amount), refund_to, route]
    if not db.execute("INSERT OR IGNORE INTO returns VALUES (?, ?, ?, ?)", row).rowcount:
        raise ToolError("that item already has a return")
    return f"The return is created, with a refund of ${amount:.2f}."


@returns.tool(writes=True)
def submit_form(
    db: "Database", item_id: str, form: str, number: Annotated[int, Field(ge=0, le=1_000_000)]
) -> str:
    """Submit a back-office form about one item.

    Args:
        form: The form's code, as its procedure gives it.
        number: The number that the rule gives.
    """
    _check_item(db, item_id)
    row = [item_id, form.strip().upper(), number]
    if not db.execute("INSERT OR IGNORE INTO forms VALUES (?, ?, ?)", row).rowcount:
        raise ToolError("that form was already submitted for that item")
    return "The form is submitted."
