import pytest
from checks import same

from tally import Invoice, Line, render


def invoice():
    return Invoice("EUR", "DE", [Line("Notebook", 450, 2), Line("Atlas", 2000, category="reduced")])


def test_totals():
    same([invoice().subtotal, invoice().taxes(), invoice().total], [2900, {"standard": 171, "reduced": 140}, 3211])


def test_add_reads_prices():
    empty = Invoice("EUR", "DE", [])
    empty.add("Stamp", "0.85", 2, "exempt")
    same(empty.total, 170)


def test_unknown_country():
    with pytest.raises(ValueError):
        Invoice("EUR", "XX", [Line("Pen", 100)]).taxes()


def test_render():
    rows = render(invoice()).splitlines()
    same([rows[0].split(), rows[-1].split()], [["2", "x", "Notebook", "€9.00"], ["Total", "€32.11"]])
