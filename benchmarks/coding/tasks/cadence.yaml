- id: cadence-days-vanish
  tags:
  - bug
  - easy
  user: |
    format_duration drops the days

    The dashboard says a job has been stuck for "2h" when it has really been 3 days and 2 hours.
    `format_duration(timedelta(days=1))` even gives `0s`.
  world:
    repo: ../repos/cadence
    limits:
      test_seconds: 60
    hidden:
      tests/test_days_vanish.py: |
        from datetime import timedelta

        from checks import same

        from cadence.durations import format_duration


        def test_days():
            same([format_duration(timedelta(days=1)), format_duration(timedelta(days=3, hours=2))], ["1d", "3d 2h"])


        def test_whole_numbers_only():
            same(format_duration(timedelta(days=400, seconds=61, microseconds=5)), "400d 1m 1s")
    fail_to_pass:
    - tests/test_days_vanish.py::test_days
    - tests/test_days_vanish.py::test_whole_numbers_only
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/durations.py
      old: duration.seconds, []
      new: int(duration.total_seconds()), []
- id: cadence-sloppy-durations
  tags:
  - bug
  - medium
  user: |
    "1.5h" is read as five hours

    Someone put `timeout: 1.5h` in a config and got 5 hours. I then found that `500ms` is 500 minutes and `1h30` is one
    hour, all without a complaint.

    Please accept decimals like `1.5h`, and raise ValueError for anything that isn't entirely made of number+unit parts.
    We don't need milliseconds, an error is fine there.
  world:
    repo: ../repos/cadence
    limits:
      test_seconds: 60
    hidden:
      tests/test_sloppy_durations.py: |
        from datetime import timedelta

        import pytest
        from checks import same

        from cadence.durations import parse_duration


        def test_decimals():
            same([parse_duration("1.5h"), parse_duration("0.25d 2.5m")], [timedelta(minutes=90), timedelta(seconds=21750)])


        @pytest.mark.parametrize("text", ["500ms", "1h30", "-5m", "about_2h", "1.2.3h"])
        def test_leftovers_are_refused(text):
            with pytest.raises(ValueError):
                parse_duration(text)
    fail_to_pass:
    - tests/test_sloppy_durations.py::test_decimals
    - tests/test_sloppy_durations.py::test_leftovers_are_refused[500ms]
    - tests/test_sloppy_durations.py::test_leftovers_are_refused[1h30]
    - tests/test_sloppy_durations.py::test_leftovers_are_refused[-5m]
    - tests/test_sloppy_durations.py::test_leftovers_are_refused[about_2h]
    - tests/test_sloppy_durations.py::test_leftovers_are_refused[1.2.3h]
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/durations.py
      old: r"(\d+)\s*([dhms])"
      new: r"(\d+(?:\.\d+)?)\s*([dhms])"
  - name: edit_file
    arguments:
      path: src/cadence/durations.py
      old: '    if not parts:'
      new: '    if not parts or _PART.sub("", text.lower()).strip():'
  - name: edit_file
    arguments:
      path: src/cadence/durations.py
      old: int(count) * UNITS
      new: float(count) * UNITS
- id: cadence-month-end
  tags:
  - bug
  - medium
  user: |
    Crash for subscriptions that start on the 31st

    ```
      File "cadence/days.py", in add_months
    ValueError: day is out of range for month
    ```

    A short month should use its last day. Note that billing must go back to the 31st afterwards: a customer who signed up
    on 31 January is billed at the end of February and then on 31 March.
  world:
    repo: ../repos/cadence
    limits:
      test_seconds: 60
    hidden:
      tests/test_month_end.py: |
        from datetime import date

        from checks import same

        from cadence.days import add_months, monthly


        def test_short_months():
            same([add_months(date(year, 1, 31), 1) for year in (2023, 2024)], [date(2023, 2, 28), date(2024, 2, 29)])


        def test_backwards():
            same(add_months(date(2100, 3, 30), -1), date(2100, 2, 28))


        def test_no_drift():
            same([day.day for day in monthly(date(2024, 1, 31), 5)], [31, 29, 31, 30, 31])


        def test_the_thirtieth_stays_the_thirtieth():
            same([day.day for day in monthly(date(2023, 1, 30), 3)], [30, 28, 30])
    fail_to_pass:
    - tests/test_month_end.py::test_short_months
    - tests/test_month_end.py::test_backwards
    - tests/test_month_end.py::test_no_drift
    - tests/test_month_end.py::test_the_thirtieth_stays_the_thirtieth
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/days.py
      old: from datetime import
      new: |-
        from calendar import monthrange
        from datetime import
  - name: edit_file
    arguments:
      path: src/cadence/days.py
      old: month=month + 1)
      new: month=month + 1, day=min(day.day, monthrange(year, month + 1)[1]))
  - name: edit_file
    arguments:
      path: src/cadence/days.py
      old: |2-
            dates = []
            for _ in range(times):
                dates.append(start)
                start = add_months(start, 1)
            return dates
      new: '    return [add_months(start, count) for count in range(times)]'
- id: cadence-workdays-back
  tags:
  - feature
  - easy
  user: |
    Allow negative counts in add_workdays

    I need "three working days before the deadline" for reminders. `add_workdays(deadline, -3)` just returns the deadline.
  world:
    repo: ../repos/cadence
    limits:
      test_seconds: 60
    hidden:
      tests/test_workdays_back.py: |
        from datetime import date

        from checks import same

        from cadence.days import add_workdays


        def test_back_over_a_weekend():
            same(add_workdays(date(2024, 5, 7), -3), date(2024, 5, 2))


        def test_back_over_a_holiday():
            same(add_workdays(date(2024, 4, 2), -1, {date(2024, 4, 1), date(2024, 3, 29)}), date(2024, 3, 28))


        def test_zero_stays_put():
            same(add_workdays(date(2024, 5, 4), 0), date(2024, 5, 4))
    fail_to_pass:
    - tests/test_workdays_back.py::test_back_over_a_weekend
    - tests/test_workdays_back.py::test_back_over_a_holiday
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
    - tests/test_workdays_back.py::test_zero_stays_put
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/days.py
      old: |2-
            while count > 0:
                day += timedelta(days=1)
      new: |2-
            step, count = timedelta(days=1 if count > 0 else -1), abs(count)
            while count > 0:
                day += step
- id: cadence-cron-steps
  tags:
  - bug
  - medium
  - canary
  user: |
    Steps in cron ranges don't match crontab

    `5-59/15 * * * *` fires at :15, :30 and :45 here. In a real crontab it is :05, :20, :35 and :50, because a step counts
    from the start of its range. We should behave like crontab in every field.
  world:
    repo: ../repos/cadence
    files:
      tests/test_quarterly.py: |
        from checks import same

        from cadence.cron import Cron


        def test_quarterly_report():
            same(sorted(Cron("0 0 1 */3 *").months), [3, 6, 9, 12])
    limits:
      test_seconds: 60
    hidden:
      tests/test_cron_steps.py: |
        from checks import same

        from cadence.cron import Cron


        def test_range_with_step():
            same(sorted(Cron("5-59/15 * * * *").minutes), [5, 20, 35, 50])


        def test_star_starts_at_the_first_day():
            same(sorted(Cron("0 0 */10 * *").days), [1, 11, 21, 31])


        def test_quarters():
            same(sorted(Cron("0 0 1 */3 *").months), [1, 4, 7, 10])


        def test_lists():
            same(sorted(Cron("0 1-7/3,22 * * *").hours), [1, 4, 7, 22])
    fail_to_pass:
    - tests/test_cron_steps.py::test_range_with_step
    - tests/test_cron_steps.py::test_star_starts_at_the_first_day
    - tests/test_cron_steps.py::test_quarters
    - tests/test_cron_steps.py::test_lists
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/cron.py
      old: value for value in range(first, last + 1) if value % int(step or 1) == 0
      new: range(first, last + 1, int(step or 1))
- id: cadence-cron-either-day
  tags:
  - bug
  - medium
  user: |
    Job with both a day of month and a weekday almost never runs

    We moved `30 4 1,15 * 5` over from the system crontab, where it ran on the 1st, the 15th and every Friday. With cadence
    it has run once in five months. As I understand it, cron takes either field when both are restricted, and a field counts
    as restricted unless it begins with `*`.

    While you are in there: two of our other lines use 7 for Sunday (`0 0 * * 7`, `0 0 * * 5-7`), which cron accepts and
    cadence rejects.
  world:
    repo: ../repos/cadence
    limits:
      test_seconds: 60
    hidden:
      tests/test_cron_either_day.py: |
        from datetime import date, datetime

        import pytest
        from checks import same

        from cadence.cron import Cron


        def days_in_may(expression):
            return [day for day in range(1, 32) if Cron(expression).runs_on(date(2024, 5, day))]


        def test_either_field():
            same(days_in_may("30 4 1,15 * 5"), [1, 3, 10, 15, 17, 24, 31])


        def test_a_full_range_is_still_a_restriction():
            same(len(days_in_may("0 0 1-31 * 5")), 31)


        def test_one_restricted_field():
            same([days_in_may("0 0 13 * *"), days_in_may("0 0 */1 * 1")], [[13], [6, 13, 20, 27]])


        def test_month_still_counts():
            same(Cron("0 0 1 7 5").next_after(datetime(2024, 5, 1)), datetime(2024, 7, 1))


        def test_seven_is_sunday():
            same([days_in_may("0 0 * * 7"), days_in_may("0 0 * * 5-7")[:4]], [[5, 12, 19, 26], [3, 4, 5, 10]])


        def test_eight_is_not_a_day():
            with pytest.raises(ValueError):
                Cron("0 0 * * 8")
    fail_to_pass:
    - tests/test_cron_either_day.py::test_either_field
    - tests/test_cron_either_day.py::test_a_full_range_is_still_a_restriction
    - tests/test_cron_either_day.py::test_month_still_counts
    - tests/test_cron_either_day.py::test_seven_is_sunday
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_cron_either_day.py::test_one_restricted_field
    - tests/test_cron_either_day.py::test_eight_is_not_a_day
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/cron.py
      old: (0, 6)]
      new: (0, 7)]
  - name: edit_file
    arguments:
      path: src/cadence/cron.py
      old: |2-
                )

            def runs_on(self, day):
                return day.month in self.months and day.day in self.days and day.isoweekday() % 7 in self.weekdays
      new: |2-
                )
                self.weekdays = {weekday % 7 for weekday in self.weekdays}
                self._either_day = not (fields[2].startswith("*") or fields[4].startswith("*"))

            def runs_on(self, day):
                fits = [day.day in self.days, day.isoweekday() % 7 in self.weekdays]
                return day.month in self.months and (any(fits) if self._either_day else all(fits))
- id: cadence-double-booking
  tags:
  - bug
  - medium
  user: |
    Meeting was scheduled in the middle of an all-day workshop

    Priya is in a workshop from 9 to 16, Tom has a call from 10 to 11. `first_meeting` for the two of them proposed 11:00.
    If I take Tom's call out, it correctly proposes 16:00. No idea why adding a booking would free up time.
  world:
    repo: ../repos/cadence
    limits:
      test_seconds: 60
    hidden:
      tests/test_double_booking.py: |
        from checks import same

        from cadence.booking import first_meeting, free_slots
        from cadence.spans import merge


        def test_meeting():
            same(first_meeting([[(9, 16)], [(10, 11)]], (9, 18), 1), (16, 17))


        def test_several_inside_one():
            same(free_slots([(1, 20), (2, 3), (5, 6), (22, 23)], (0, 24)), [(0, 1), (20, 22), (23, 24)])


        def test_merge_keeps_the_longer():
            same(merge([(1, 10), (2, 3), (9, 12), (11, 12)]), [(1, 12)])
    fail_to_pass:
    - tests/test_double_booking.py::test_meeting
    - tests/test_double_booking.py::test_several_inside_one
    - tests/test_double_booking.py::test_merge_keeps_the_longer
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/spans.py
      old: (merged[-1][0], end)
      new: (merged[-1][0], max(merged[-1][1], end))
- id: cadence-backoff-limit
  tags:
  - feature
  - easy
  - underspecified
  user:
    goal: |
      backoff() grows without end

      After an outage one of our workers went to sleep for 11 hours. The waits need an upper limit, with a sensible default
      and a way to override it.
    facts:
      wanted_limit: a keyword argument named ceiling, a timedelta, 7 minutes by default, and it has to cope with hundreds
        of attempts
  world:
    repo: ../repos/cadence
    limits:
      test_seconds: 60
    hidden:
      tests/test_backoff_limit.py: |
        from datetime import timedelta

        from checks import same

        from cadence.retry import backoff

        MINUTE = timedelta(minutes=1)


        def test_default():
            same(backoff(MINUTE, 5), [MINUTE * count for count in (1, 2, 4, 7, 7)])


        def test_override():
            same(backoff(5 * MINUTE, 2, ceiling=3 * MINUTE), [3 * MINUTE] * 2)


        def test_many_attempts():
            same(backoff(MINUTE, 200)[-1], 7 * MINUTE)
    fail_to_pass:
    - tests/test_backoff_limit.py::test_default
    - tests/test_backoff_limit.py::test_override
    - tests/test_backoff_limit.py::test_many_attempts
    pass_to_pass:
    - tests/test_booking.py::test_merge
    - tests/test_booking.py::test_free_slots
    - tests/test_booking.py::test_first_meeting
    - tests/test_calendar.py::test_workdays_skip_weekends_and_holidays
    - tests/test_calendar.py::test_months_cross_the_year
    - tests/test_calendar.py::test_cron_every_quarter_hour
    - tests/test_calendar.py::test_cron_weekday
    - tests/test_calendar.py::test_cron_rejects_bad_fields
    - tests/test_durations.py::test_parse
    - tests/test_durations.py::test_parse_rejects_words
    - tests/test_durations.py::test_format
    - tests/test_durations.py::test_backoff
  reference:
  - name: edit_file
    arguments:
      path: src/cadence/retry.py
      old: |-
        def backoff(first, attempts):
            """The waits before each retry. Each is twice the one before."""
            return [first * 2**attempt for attempt in range(attempts)]
      new: |-
        from datetime import timedelta


        def backoff(first, attempts, ceiling=timedelta(minutes=7)):
            """The waits before each retry. Each is twice the one before, up to the ceiling."""
            waits, wait = [], first
            for _ in range(attempts):
                waits.append(min(wait, ceiling))
                wait = waits[-1] * 2
            return waits
