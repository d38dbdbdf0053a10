"""Five-field cron expressions: minute, hour, day of month, month, day of week (0 is Sunday)."""

from datetime import timedelta

RANGES = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 6)]


def parse_field(text, low, high):
    values = set()
    for part in text.split(","):
        span, _, step = part.partition("/")
        if span == "*":
            first, last = low, high
        elif "-" in span:
            first, last = map(int, span.split("-"))
        else:
            first = last = int(span)
        if not low <= first <= last <= high:
            raise ValueError(f"{part!r} is outside {low}-{high}")
        values.update(value for value in range(first, last + 1) if value % int(step or 1) == 0)
    return values


class Cron:
    def __init__(self, expression):
        fields = expression.split()
        if len(fields) != 5:
            raise ValueError("a cron expression has five fields")
        self.minutes, self.hours, self.days, self.months, self.weekdays = (
            parse_field(field, *limits) for field, limits in zip(fields, RANGES)
        )

    def runs_on(self, day):
        return day.month in self.months and day.day in self.days and day.isoweekday() % 7 in self.weekdays

    def next_after(self, moment):
        moment = moment.replace(second=0, microsecond=0) + timedelta(minutes=1)
        give_up = moment.year + 9
        while moment.year < give_up:
            if not self.runs_on(moment):
                moment = moment.replace(hour=0, minute=0) + timedelta(days=1)
            elif moment.hour in self.hours and moment.minute in self.minutes:
                return moment
            else:
                moment += timedelta(minutes=1)
        raise ValueError("the expression never matches")
