"""A constraint is clauses with commas between them, all of which must hold: ">=1.2.0, <2.0.0"."""

import operator
import re

from .version import Version

_CLAUSE = re.compile(r"(>=|<=|==|!=|>|<|\^)?\s*(.+)")
_COMPARE = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}


def allows(constraint, version):
    return all(_holds(clause.strip(), Version(version)) for clause in constraint.split(","))


def _holds(clause, version):
    if clause == "*":
        return True
    match = _CLAUSE.fullmatch(clause)
    if not match:
        raise ValueError("a constraint has an empty clause")
    sign, bound = match[1] or "==", Version(match[2])
    if sign == "^":
        return version >= bound and version.release[0] == bound.release[0]
    return _COMPARE[sign](version, bound)
