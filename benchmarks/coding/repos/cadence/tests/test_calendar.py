from datetime import date, datetime

import pytest
from checks import same

from cadence.cron import Cron
from cadence.days import add_months, add_workdays, monthly


def test_workdays_skip_weekends_and_holidays():
    same(add_workdays(date(2024, 3, 28), 2, {date(2024, 3, 29)}), date(2024, 4, 2))


def test_months_cross_the_year():
    same(add_months(date(2024, 1, 15), -2), date(2023, 11, 15))
    same(monthly(date(2024, 12, 5), 2), [date(2024, 12, 5), date(2025, 1, 5)])


def test_cron_every_quarter_hour():
    same(Cron("*/15 9-17 * * *").next_after(datetime(2024, 5, 1, 17, 45)), datetime(2024, 5, 2, 9, 0))


def test_cron_weekday():
    same(Cron("0 8 * * 0").next_after(datetime(2024, 5, 1)), datetime(2024, 5, 5, 8, 0))


def test_cron_rejects_bad_fields():
    for expression in ["* * * *", "60 * * * *"]:
        with pytest.raises(ValueError):
            Cron(expression)
