import pytest
from checks import same

from sift import tables
from sift.where import compile_condition

ROWS = [{"city": "New York", "n": 3}, {"city": "New York", "n": 5}, {"city": "Oslo", "n": 3}]


def test_where():
    same(list(filter(compile_condition("city = 'New York' and n>=4"), ROWS)), ROWS[1:2])
    same(list(filter(compile_condition("city = Oslo or n != 3"), ROWS)), ROWS[1:])


def test_bad_condition():
    for text in ["n >", "n > 1 2", "n > 1 and"]:
        with pytest.raises(ValueError):
            compile_condition(text)


def test_sort_by_two_keys():
    same(tables.sort(ROWS, ["n", "city:desc"]), [ROWS[2], ROWS[0], ROWS[1]])


def test_group():
    same(tables.group(ROWS, "city", ["mean:n"]), [{"city": "New York", "mean:n": 4}, {"city": "Oslo", "mean:n": 3}])


def test_join():
    same(tables.join(ROWS, [{"city": "Oslo", "land": "NO"}], "city"), [{"city": "Oslo", "n": 3, "land": "NO"}])
