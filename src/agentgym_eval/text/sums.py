"""Arithmetic: the sums that a text writes out, and the amounts that follow from others."""

import ast
import operator
import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal, InvalidOperation
from itertools import combinations
from typing import NamedTuple

from .._util.syntax import parse_python
from .figures import Figure
from .patterns import lazy

_SIGNS = {"plus": "+", "minus": "-", "less": "-", "times": "*", "x": "*", "\u00d7": "*", "÷": "/"}
_SIGN = lazy(r"[+\u00d7÷()]|(?<![a-z])-(?![a-z])|(?<= )/(?= )|\b(?:plus|minus|less|times|x)\b")
_ASIDE = lazy(r"\([^()+\u00d7=]*\)")
_EQUALS = lazy(r"[^=\n,;:|.]{0,30}(?:=|\bequals\b) ?")
_BREAK = lazy(r"[\n,;:|=]|\. ")
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_MOST_TERMS = 16
SHORT_SERIES = 6
CENT = Decimal("0.01")


class WrittenSum(NamedTuple):
    """Arithmetic such as "3 x ($350 + $499) = $2,547"."""

    terms: Sequence[Figure]
    value: Decimal
    """What the terms really come to."""
    result: Figure | None
    """What the text says that they come to, if it does."""

    @property
    def is_right(self) -> bool:
        return self.result is not None and abs(abs(self.value) - abs(self.result.value)) < CENT


def written_sums(text: str, found: Sequence[Figure]) -> Iterator[WrittenSum]:
    """The sums in a normalised text, given its figures."""
    if len(found) < 2:
        return
    terms: list[Figure] = []
    formula = ""
    for figure, following in zip(found, [*found[1:], None], strict=False):
        gap = text[figure.end : following.start] if following else "\n"
        terms.append(figure)
        formula += f"({figure.value / 100 if figure.unit == '%' else figure.value:f})"
        signs = _signs(gap, figure)
        if signs and len(terms) < _MOST_TERMS:
            formula += signs
            continue
        value = _evaluate(formula) if len(terms) > 1 else None
        if value is not None:
            yield WrittenSum(terms, value, following if _EQUALS.fullmatch(gap) else None)
        terms, formula = [], ""


def _signs(gap: str, figure: Figure) -> str:
    """The operator and brackets between two terms, or "" if the gap does not join them."""
    if len(gap) > 40 or _BREAK.search(gap):
        return ""
    if figure.unit == "%" and gap == " of ":
        return "*"
    signs = "".join(_SIGNS.get(sign, sign) for sign in _SIGN.findall(_ASIDE.sub("", gap)))
    if figure.unit == "x":
        signs = "*" + signs
    return signs if len(signs.strip("()")) == 1 else ""


def _evaluate(formula: str) -> Decimal | None:
    # The brackets before the first term and after the last were not collected.
    depth = lowest = 0
    for bracket in re.findall(r"[()]", formula):
        depth += 1 if bracket == "(" else -1
        lowest = min(lowest, depth)
    try:
        tree = parse_python("(" * -lowest + formula + ")" * (depth - lowest), mode="eval")
        return _value(tree.body)
    except (SyntaxError, ArithmeticError, ValueError):
        return None


def _value(node: ast.expr) -> Decimal:
    match node:
        case ast.Constant(number):
            return Decimal(str(number))
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATIONS:
            return Decimal(_OPERATIONS[type(sign)](_value(left), _value(right)))
    raise ValueError("not arithmetic")


def runs(series: Sequence[Decimal]) -> set[Decimal]:
    """The sums of neighbours in a series."""
    found = set()
    for start in range(len(series)):
        total = Decimal(0)
        for amount in series[start : start + _MOST_TERMS]:
            total += amount
            found.add(total)
    return found


def totals(series: Sequence[Decimal]) -> set[Decimal]:
    """The sums of neighbours in a series, or of any of its amounts if it is short."""
    found = runs(series)
    if len(series) <= SHORT_SERIES:
        for size in range(2, len(series)):
            found.update(sum(some, Decimal(0)) for some in combinations(series, size))
    return {-total if total < 0 else total for total in found}


def is_sum_or_difference(
    amount: Decimal, some: Collection[Decimal], others: Collection[Decimal]
) -> bool:
    return any(
        amount - one in others or amount + one in others or one - amount in others for one in some
    )


def scaled(
    amounts: Collection[Decimal], by: Collection[Figure], divide: bool = True
) -> set[Decimal]:
    """The amounts multiplied and divided by each count, and with each percentage applied."""
    factors = set()
    for figure in by:
        if figure.unit == "%":
            share = figure.value / 100
            factors |= {share, 1 - share, 1 + share}
        elif figure.unit != "money" and 0 < figure.value <= 60:
            factors |= {figure.value, 1 / figure.value} if divide else {figure.value}
    return {to_cents(amount * factor) for amount in amounts for factor in factors}


def to_cents(amount: Decimal) -> Decimal:
    try:
        return amount.quantize(CENT, "ROUND_HALF_UP")
    except InvalidOperation:  # it is too large to have cents
        return amount
