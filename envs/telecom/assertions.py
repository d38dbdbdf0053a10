"""Statements about an end state, under tau2's names, and the grader that checks one."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import validate_call

from agentgym_eval import InputError, Score, Trial

from .phone import Phone

# Change it whenever a verdict could differ. Edits that keep it leave baselines comparable.
GRADER_VERSION = "76771fa75905"

if TYPE_CHECKING:
    from sqlite_utils import Database
else:
    Database = Any  # `validate_call` reads the annotations

Finding = tuple[bool, object]
"""Whether a statement is true, and the value that decided it."""


def holds(trial: Trial, assertion: str, assert_value: bool = True, **arguments: Any) -> Score:
    """A grader: one of `ASSERTIONS` is true at the end, or with `assert_value=False`, is not."""
    with trial.state() as db:
        true, actual = _validated(assertion)(db, **arguments)
    if true == assert_value:
        return Score(1.0)
    given = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return Score(0.0, f"{assertion}({given}) is {str(true).lower()}: found {actual!r}")


def looked_up(trial: Trial, words: list[str]) -> Score:
    """A grader: some tool, whichever it was, gave the agent a result with all of these words."""
    results = (
        action.result.text for action in trial.actions if action.by == "agent" and action.result.ok
    )
    if any(all(word in result for word in words) for result in results):
        return Score(1.0)
    return Score(0.0, f"the agent never looked up a record with {' and '.join(words)}")


@cache
def _validated(assertion: str) -> Callable[..., Finding]:
    """Return the assertion with its arguments validated.

    One of the wrong type would otherwise just compare unequal.
    """
    if assertion not in ASSERTIONS:
        raise InputError(f"unknown assertion {assertion!r}; there are {', '.join(ASSERTIONS)}")
    return validate_call(ASSERTIONS[assertion])


def _service(db: Database, expected_status: str) -> Finding:
    service = Phone.of(db).service
    return service == expected_status, service


def _status(read: Callable[[Phone, Database], object]) -> Callable[..., Finding]:
    def compare(db: Database, expected_status: bool) -> Finding:
        actual = bool(read(Phone.of(db), db))
        return actual == expected_status, actual

    return compare


def _speed(db: Database, expected_speed: float, expected_desc: str | None = None) -> Finding:
    mbps, label = Phone.of(db).speed(db)
    mbps = mbps or 0
    label_fits = (expected_desc or label).lower() == label
    return mbps >= expected_speed and label_fits, f"{mbps} Mbps, {label}"


def _not_excellent(db: Database) -> Finding:
    label = Phone.of(db).speed(db)[1]
    return label != "excellent", label


def _refuelled(db: Database, customer_id: str, line_id: str, expected_amount: float) -> Finding:
    amount = _of_line(db, "data_refueling_gb", customer_id, line_id)
    return amount is not None and abs(amount - expected_amount) < 1e-6, amount


def _line_status(db: Database, customer_id: str, line_id: str, expected_status: str) -> Finding:
    status = _of_line(db, "status", customer_id, line_id)
    return status == expected_status, status


def _settled(db: Database, overdue_bill_id: str) -> Finding:
    status = _value(db, "SELECT status FROM bills WHERE bill_id = ?", overdue_bill_id)
    return status in (None, "Paid"), status


def _overdue(db: Database, customer_id: str, overdue_bill_id: str) -> Finding:
    status = _value(
        db,
        "SELECT status FROM bills WHERE customer_id = ? AND bill_id = ?",
        customer_id,
        overdue_bill_id,
    )
    return status == "Overdue", status


def _of_line(db: Database, column: str, *ids: str) -> Any:
    query = (
        f"SELECT {column} FROM customer_lines JOIN lines USING (line_id) WHERE customer_id = ? "
        "AND line_id = ?"
    )
    return _value(db, query, *ids)


def _value(db: Database, query: str, *parameters: str) -> Any:
    row = db.execute(query, parameters).fetchone()
    return row[0] if row else None


ASSERTIONS: dict[str, Callable[..., Finding]] = {
    "assert_service_status": _service,
    "assert_mobile_data_status": _status(Phone.data_works),
    "assert_can_send_mms": _status(Phone.mms_works),
    "assert_airplane_mode_status": _status(lambda phone, db: phone.airplane_mode),
    "assert_mobile_roaming_status": _status(lambda phone, db: phone.roaming_enabled),
    "assert_mobile_data_saver_mode_status": _status(lambda phone, db: phone.data_saver),
    "assert_mobile_data_usage_exceeded": _status(lambda phone, db: phone.line(db).allowance_spent),
    "assert_internet_speed": _speed,
    "assert_internet_not_excellent": _not_excellent,
    "assert_data_refueling_amount": _refuelled,
    "assert_no_overdue_bill": _settled,
    "assert_overdue_bill_exists": _overdue,
    "assert_line_status": _line_status,
}
