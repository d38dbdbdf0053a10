"""The agent's tools.

They check what a carrier's systems would, and leave the policy to the agent.
"""

from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from agentgym_eval import ToolError

from ..common import one, records
from .domain import telecom
from .records import ADDRESS, TODAY

if TYPE_CHECKING:
    from sqlite_utils import Database

Json = dict[str, Any]
CustomerId = Annotated[str, Field(description="A customer's id, which starts with C.")]
LineId = Annotated[
    str, Field(description="The id of one of that customer's lines, which starts with L.")
]

_KINDS = {"L": "line", "D": "device", "B": "bill", "C": "customer", "P": "plan"}
_FLAGS = {"roaming_enabled", "is_esim_capable", "activated"}
_BILLS = "FROM bills WHERE customer_id = ? AND position IS NOT NULL"


@telecom.tool
def get_customer_by_phone(db: "Database", phone_number: str) -> Json:
    """Find the customer who has this contact number, or a line with this number.

    Args:
        phone_number: With dashes, such as '555-010-0199'.
    """
    query = """SELECT customer_id FROM customers WHERE phone_number = ?1 OR customer_id IN
        (SELECT customer_id FROM lines JOIN customer_lines USING (line_id) WHERE phone_number = ?1)
        ORDER BY rowid"""
    return get_customer_by_id(
        db, one(db, query, [phone_number], f"no customer has the number {phone_number}")[0]
    )


@telecom.tool
def get_customer_by_id(db: "Database", customer_id: CustomerId) -> Json:
    """Get a customer's details, with the ids of their lines and bills."""
    customer = _record(db, "customer", customer_id)
    key = [customer_id]
    theirs = "WHERE customer_id = ? ORDER BY position"
    methods = (
        f"SELECT method_type, account_number_last_4, expiration_date FROM payment_methods {theirs}"
    )
    customer["address"] = {part: customer.pop(part) for part in ADDRESS}
    _move_to_end(customer, "account_status")
    customer["payment_methods"] = records(db, methods, key)
    customer["line_ids"] = [
        id for (id,) in db.execute(f"SELECT line_id FROM customer_lines {theirs}", key)
    ]
    customer["bill_ids"] = [
        id for (id,) in db.execute(f"SELECT bill_id {_BILLS} ORDER BY position", key)
    ]
    _move_to_end(customer, "created_at", "last_extension_date", "goodwill_credit_used_this_year")
    return customer


@telecom.tool
def get_customer_by_name(db: "Database", full_name: str, dob: str) -> list[Json]:
    """Find the customers who have this full name and date of birth.

    Args:
        dob: As YYYY-MM-DD.
    """
    born = db.execute(
        "SELECT customer_id, full_name FROM customers WHERE date_of_birth = ? ORDER BY rowid", [dob]
    )
    return [
        get_customer_by_id(db, id)
        for id, name in born.fetchall()
        if name.lower() == full_name.lower()
    ]


@telecom.tool
def get_details_by_id(db: "Database", id: str) -> Json:
    """Get a line, device, bill, customer or plan.

    Args:
        id: It starts with L, D, B, C or P, which tells the kind of record.
    """
    kind = _KINDS.get(id[:1])
    if kind is None:
        raise ToolError(f"an id starts with one of {', '.join(_KINDS)}")
    if kind == "customer":
        return get_customer_by_id(db, id)
    if kind == "bill":
        return _bill(db, id)
    return _record(db, kind, id)


@telecom.tool
def get_bills_for_customer(db: "Database", customer_id: CustomerId, limit: int = 12) -> list[Json]:
    """Get a customer's bills, newest first.

    Args:
        limit: At most this many.
    """
    _record(db, "customer", customer_id)
    bills = db.execute(
        f"SELECT bill_id {_BILLS} ORDER BY issue_date DESC, position", [customer_id]
    ).fetchall()
    return [_bill(db, id) for (id,) in bills[:limit]]


@telecom.tool
def get_data_usage(db: "Database", customer_id: CustomerId, line_id: LineId) -> Json:
    """Get the gigabytes that a line has used this month, beside its plan's allowance \
and what was bought on top."""
    line = line_of(db, customer_id, line_id)
    return {
        "line_id": line_id,
        "data_used_gb": str(line["data_used_gb"]),
        "data_limit_gb": str(plan_of(db, line)["data_limit_gb"]),
        "data_refueling_gb": str(line["data_refueling_gb"]),
        "cycle_end_date": str(month(1) - timedelta(1)),
    }


@telecom.tool(writes=True)
def suspend_line(db: "Database", customer_id: CustomerId, line_id: LineId, reason: str) -> Json:
    """Suspend an active line, from today."""
    line = line_of(db, customer_id, line_id, "Active")
    line = update_line(db, line, status="Suspended", suspension_start_date=str(TODAY))
    return {"message": "The line is suspended.", "line": line}


@telecom.tool(writes=True)
def resume_line(db: "Database", customer_id: CustomerId, line_id: LineId) -> Json:
    """Make a suspended or not yet activated line active. The phone gets service \
once it searches for a network."""
    line = line_of(db, customer_id, line_id, "Suspended", "Pending Activation")
    return {
        "message": "The line is active.",
        "line": update_line(db, line, status="Active", suspension_start_date=None),
    }


@telecom.tool(writes=True)
def enable_roaming(db: "Database", customer_id: CustomerId, line_id: LineId) -> str:
    """Allow a line to use data abroad. The phone has a roaming switch of its own."""
    update_line(db, line_of(db, customer_id, line_id), roaming_enabled=True)
    return f"Line {line_id} may roam."


@telecom.tool(writes=True)
def disable_roaming(db: "Database", customer_id: CustomerId, line_id: LineId) -> str:
    """Stop a line from using data abroad."""
    update_line(db, line_of(db, customer_id, line_id), roaming_enabled=False)
    return f"Line {line_id} may not roam."


@telecom.tool(writes=True)
def send_payment_request(db: "Database", customer_id: CustomerId, bill_id: str) -> str:
    """Ask a customer to pay one bill from their phone. \
It does not check whether the bill is due."""
    one(
        db,
        f"SELECT 1 {_BILLS} AND bill_id = ?",
        [customer_id, bill_id],
        f"{customer_id} has no bill {bill_id}",
    )
    waiting = first_bill(db, customer_id, "Awaiting Payment")
    if waiting:
        raise ToolError(f"bill {waiting} is already awaiting payment")
    db.execute("UPDATE bills SET status = 'Awaiting Payment' WHERE bill_id = ?", [bill_id])
    return f"The customer has been asked to pay bill {bill_id}."


@telecom.tool(writes=True)
def refuel_data(
    db: "Database",
    customer_id: CustomerId,
    line_id: LineId,
    gb_amount: Annotated[float, Field(gt=0, le=1e9)],
) -> Json:
    """Sell a line more data for this month, at its plan's price for a gigabyte. \
The charge goes on the next bill."""
    line = line_of(db, customer_id, line_id)
    charge = round(gb_amount * plan_of(db, line)["data_refueling_price_per_gb"], 9)
    total = round(line["data_refueling_gb"] + gb_amount, 9)
    update_line(db, line, data_refueling_gb=total)
    bill_id = first_bill(db, customer_id, "Draft")
    if bill_id is None:
        (count,) = db.execute(
            "SELECT count(*) FROM bills WHERE customer_id = ?", [customer_id]
        ).fetchone()
        bill_id = f"B-{customer_id}-{count + 1}"
        open_bill(db, bill_id, customer_id, "Draft", months_ahead=1)
    add_charge(db, bill_id, f"{gb_amount} GB of extra data for line {line_id}", charge)
    message = f"{gb_amount} GB were added, for ${charge:.2f}."
    return {"message": message, "new_data_refueling_gb": str(total), "charge": str(charge)}


def line_of(db: "Database", customer_id: str, line_id: str, *statuses: str) -> Json:
    """Return a customer's line, which must have one of the statuses if any are given."""
    query = "SELECT 1 FROM customer_lines WHERE customer_id = ? AND line_id = ?"
    one(db, query, [customer_id, line_id], f"{customer_id} has no line {line_id}")
    line = _record(db, "line", line_id)
    if statuses and line["status"] not in statuses:
        raise ToolError(f"line {line_id} is {line['status']}, not {' or '.join(statuses)}")
    return line


def plan_of(db: "Database", line: Json) -> Json:
    return _record(db, "plan", line["plan_id"])


def update_line(db: "Database", line: Json, **fields: object) -> Json:
    assignments = ", ".join(f"{field} = ?" for field in fields)
    db.execute(
        f"UPDATE lines SET {assignments} WHERE line_id = ?", [*fields.values(), line["line_id"]]
    )
    return line | fields


def first_bill(db: "Database", customer_id: str, status: str) -> str | None:
    row = db.execute(
        f"SELECT bill_id {_BILLS} AND status = ? ORDER BY position", [customer_id, status]
    ).fetchone()
    return row[0] if row else None


def open_bill(
    db: "Database", bill_id: str, customer_id: str, status: str, months_ahead: int
) -> None:
    """Add an empty bill for a month, issued on its first day and due on the 15th."""
    start, end = month(months_ahead), month(months_ahead + 1) - timedelta(1)
    db.execute(
        """INSERT INTO bills SELECT ?1, ?2, ?3, ?4, ?3, 0, ?5, ?6, coalesce(max(position) + 1, 0)
        FROM bills WHERE customer_id = ?2""",
        [bill_id, customer_id, str(start), str(end), str(start.replace(day=15)), status],
    )


def add_charge(db: "Database", bill_id: str, description: str, amount: float) -> None:
    query = (
        "INSERT INTO bill_items SELECT ?1, count(*), ?2, ?3, ?4, 'Charge' FROM bill_items "
        "WHERE bill_id = ?1"
    )
    db.execute(query, [bill_id, description, amount, str(TODAY)])
    db.execute(
        "UPDATE bills SET total_due = round(total_due + ?, 9) WHERE bill_id = ?", [amount, bill_id]
    )


def month(ahead: int) -> date:
    """Return the first day of the month that is this many after today's."""
    year, index = divmod(TODAY.year * 12 + TODAY.month - 1 + ahead, 12)
    return date(year, index + 1, 1)


def _bill(db: "Database", id: str) -> Json:
    bill = _record(db, "bill", id)
    del bill["position"]
    query = (
        "SELECT description, amount, date, item_type FROM bill_items WHERE bill_id = ? "
        "ORDER BY position"
    )
    bill["line_items"] = records(db, query, [id])
    _move_to_end(bill, "status")
    return bill


def _move_to_end(record: Json, *fields: str) -> None:
    """A model reads a record as text, so its fields stand in tau2's order."""
    for field in fields:
        record[field] = record.pop(field)


def _record(db: "Database", kind: str, id: str) -> Json:
    found = records(db, f"SELECT * FROM {kind}s WHERE {kind}_id = ?", [id])
    if not found:
        raise ToolError(f"there is no {kind} {id}")
    record: Json = found[0]
    return record | {flag: bool(record[flag]) for flag in _FLAGS & record.keys()}
