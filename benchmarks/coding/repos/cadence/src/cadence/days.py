"""Arithmetic on calendar days."""

from datetime import timedelta


def is_workday(day, holidays=()):
    return day.weekday() < 5 and day not in holidays


def add_workdays(day, count, holidays=()):
    while count > 0:
        day += timedelta(days=1)
        if is_workday(day, holidays):
            count -= 1
    return day


def add_months(day, count):
    year, month = divmod(day.year * 12 + day.month - 1 + count, 12)
    return day.replace(year=year, month=month + 1)


def monthly(start, times):
    """The dates of something that recurs every month, beginning with `start`."""
    dates = []
    for _ in range(times):
        dates.append(start)
        start = add_months(start, 1)
    return dates
