"""Conditions such as: region = north and units > 10"""

import operator
import re

from .reading import convert

_TOKEN = re.compile(r"'[^']*'|[<>!]=|[<>=()]|[^\s<>=!()]+")
_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def compile_condition(text):
    """A function that tells whether a row meets the condition."""
    tokens = _TOKEN.findall(text)
    test = _expression(tokens)
    if tokens:
        raise ValueError(f"unexpected {tokens[0]!r}")
    return test


def _expression(tokens):
    test = _comparison(tokens)
    while tokens and tokens[0] in ("and", "or"):
        test = _combine(all if tokens.pop(0) == "and" else any, test, _comparison(tokens))
    return test


def _combine(how, *tests):
    return lambda row: how(test(row) for test in tests)


def _comparison(tokens):
    if len(tokens) < 3 or tokens[1] not in _OPERATORS:
        raise ValueError("expected: COLUMN OPERATOR VALUE")
    column, sign, word = tokens.pop(0), tokens.pop(0), tokens.pop(0)
    value = word[1:-1] if word.startswith("'") else convert(word)
    return lambda row: row[column] is not None and _OPERATORS[sign](row[column], value)
