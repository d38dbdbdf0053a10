"""SQLite's date functions on our clock. Each still does its own work, once 'now' has been put into figures."""

import re
import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

_KEYWORDS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}
_TIME_POSITIONS = {
    "date": [0],
    "time": [0],
    "datetime": [0],
    "julianday": [0],
    "unixepoch": [0],
    "strftime": [1],
    "timediff": [0, 1],
}


def mentions_now(sql: str) -> bool:
    return bool(
        re.search(r"'now'|\bcurrent_(date|time)|\b(date|time|datetime|julianday|unixepoch)\(\s*\)", sql.lower())
    )


def replace_date_functions(
    connection: sqlite3.Connection, native: sqlite3.Connection, now: Callable[[], datetime]
) -> None:
    """Make `connection` take the time from `now`. `native` is a connection that keeps the real functions."""

    def figures() -> str:
        return now().astimezone(UTC).isoformat(timespec="milliseconds")

    def call(name: str, *given: Any) -> Any:
        arguments = list(given)
        for position in _TIME_POSITIONS[name]:
            if position == len(arguments):
                arguments.append(figures())
            elif position < len(arguments) and isinstance(arguments[position], str):
                word = arguments[position].lower()
                if word == "now":
                    arguments[position] = figures()
                elif word in ("subsec", "subsecond"):
                    arguments.insert(position, figures())
        return native.execute(f"SELECT {name}({', '.join('?' * len(arguments))})", arguments).fetchone()[0]

    for name in _TIME_POSITIONS:
        if _exists(native, name):
            # Only a deterministic function may stand in an index or a generated column.
            connection.create_function(name, -1, partial(call, name), deterministic=True)
    for keyword, name in _KEYWORDS.items():
        connection.create_function(keyword, 0, partial(call, name), deterministic=True)


def _exists(connection: sqlite3.Connection, function: str) -> bool:
    try:
        connection.execute(f"SELECT {function}(NULL, NULL)")
    except sqlite3.OperationalError:  # in an older SQLite
        return False
    return True
