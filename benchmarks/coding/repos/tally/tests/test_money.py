import pytest
from checks import same

from tally import allocate, format_amount, parse_amount
from tally.money import percent_of


def test_parse():
    same([parse_amount("4.50"), parse_amount(" 1,234.5 "), parse_amount("-3")], [450, 123450, -300])


def test_parse_rejects_words():
    with pytest.raises(ValueError):
        parse_amount("four")


def test_format():
    same([format_amount(123405, "USD"), format_amount(5, "CHF")], ["$1,234.05", "CHF 0.05"])


def test_percent():
    same([percent_of(1000, 19), percent_of(999, 5.5)], [190, 55])


def test_allocate():
    same(allocate(900, [1, 2]), [300, 600])
    with pytest.raises(ValueError):
        allocate(900, [0, 0])
