from datetime import timedelta

import pytest
from checks import same

from cadence.durations import format_duration, parse_duration
from cadence.retry import backoff


def test_parse():
    same([parse_duration(text) for text in ["1h30m", " 1H 30 m "]], [timedelta(minutes=90)] * 2)


def test_parse_rejects_words():
    with pytest.raises(ValueError):
        parse_duration("soon")


def test_format():
    same([format_duration(timedelta(seconds=3725)), format_duration(timedelta())], ["1h 2m 5s", "0s"])


def test_backoff():
    same(backoff(timedelta(seconds=5), 3), [timedelta(seconds=count) for count in (5, 10, 20)])
