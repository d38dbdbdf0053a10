"""What a customer still owes."""

from dataclasses import dataclass
from datetime import date


@dataclass
class Debt:
    number: str
    due: date
    owed: int


def apply_payment(debts, cents):
    """Pay off the debts that fell due first. Returns what is left of the payment."""
    for debt in sorted(debts, key=lambda debt: debt.due):
        paid = min(debt.owed, cents)
        debt.owed -= paid
        cents -= paid
    return cents


def overdue(debts, today):
    return [debt for debt in debts if debt.owed and debt.due < today]
