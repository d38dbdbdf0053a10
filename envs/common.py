"""Tools and helpers that several domains share."""

import ast
import math
import operator
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentgym_eval import InputError, ToolError

if TYPE_CHECKING:
    from sqlite_utils import Database

MAX_EXPRESSION = 500
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def calculate(db: object, expression: str) -> float:
    """Work out a sum, rounded to two decimals.

    Args:
        expression: Numbers, + - * / and parentheses, such as '(19.99 + 5) * 2'.
    """
    if len(expression) > MAX_EXPRESSION or not re.fullmatch(r"[0-9+\-*/(). ]+", expression):
        raise ToolError(
            f"use only digits, spaces and + - * / ( ) . in at most {MAX_EXPRESSION} characters"
        )
    try:
        value = float(_evaluate(ast.parse(expression.strip(), mode="eval").body))
    except ZeroDivisionError:
        raise ToolError("division by zero") from None
    except (SyntaxError, OverflowError, RecursionError, MemoryError):
        value = math.nan
    if not math.isfinite(value):
        raise ToolError("that is not a sum that can be worked out")
    return round(value, 2)


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float()):
            return node.value
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
        case ast.UnaryOp():
            return _OPERATORS[type(node.op)](_evaluate(node.operand))
    raise SyntaxError


def transfer_to_human_agents(db: object, summary: str) -> str:
    """Hand the customer over to a person, for a request that the policy gives you no way to handle.

    Args:
        summary: What the customer needs, for the colleague who takes over.
    """
    return "A colleague has your summary and will take over."


def cents(dollars: float) -> int:
    return round(dollars * 100)


def dollars(cents: int) -> float:
    return cents / 100


def one(db: "Database", query: str, parameters: list[Any], missing: str) -> Any:
    """The first row of a query.

    If there is none, the call is refused with the message `missing`.
    """
    row = db.execute(query, parameters).fetchone()
    if row is None:
        raise ToolError(missing)
    return row


def records(db: "Database", query: str, parameters: list[Any]) -> list[Any]:
    """The rows of a query as dicts, by the names of its columns."""
    cursor = db.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def create_tables(
    connection: sqlite3.Connection, schema: Path, rows: Iterable[tuple[Any, ...]]
) -> None:
    """Run a schema, and insert rows that each start with the name of their table."""
    connection.executescript(schema.read_text(encoding="utf-8"))
    tables = defaultdict(list)
    for table, *row in rows:
        tables[table].append(row)
    for table, values in tables.items():
        connection.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(values[0]))})", values
        )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path} as UTF-8 text: {error}") from None
