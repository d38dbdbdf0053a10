from datetime import date

from checks import same

from tally.numbering import next_number
from tally.payments import Debt, apply_payment, overdue


def test_numbers_start_again_each_year():
    taken = ["2023-0041", "2024-0001", "2024-0002"]
    same([next_number(taken, 2024), next_number(taken, 2025)], ["2024-0003", "2025-0001"])


def test_payment_goes_to_the_oldest_debt():
    debts = [Debt("b", date(2024, 3, 1), 500), Debt("a", date(2024, 2, 1), 300)]
    same([apply_payment(debts, 400), [debt.owed for debt in debts]], [0, [400, 0]])


def test_overdue():
    debts = [Debt("a", date(2024, 2, 1), 300), Debt("b", date(2024, 3, 1), 500), Debt("c", date(2024, 1, 1), 0)]
    same([debt.number for debt in overdue(debts, date(2024, 3, 1))], ["a"])
