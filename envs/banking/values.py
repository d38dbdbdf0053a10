"""How the bank spells ids, dates and money. Stored strings must be exactly tau2's."""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256

from agentgym_eval import Change, ToolError

from .world import Json

NOW = "2025-11-14 03:40:00 EST"
TODAY = "11/14/2025"
_MIDNIGHT = datetime(2025, 11, 14)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ToolError(problem)


def digest(length: int, *parts: object) -> str:
    return sha256(":".join(map(str, parts)).encode()).hexdigest()[:length]


def digits(count: int, text: str) -> str:
    """Return the first decimal digits in a text, padded with zeros."""
    return "".join(filter(str.isdigit, text))[:count].zfill(count)


def amount(text: object) -> float:
    """Read money such as `$1,200.50`. What is absent or unreadable is 0."""
    try:
        return float(str(text).replace("$", "").replace(",", ""))
    except ValueError:
        return 0.0


def dollars(number: float) -> str:
    return f"${number:.2f}"


def balance(account: Json) -> float:
    return amount(account.get("current_holdings"))


def is_live(account: Json) -> bool:
    return account.get("status") in ("OPEN", "ACTIVE")


def read_date(text: object) -> datetime | None:
    """Read MM/DD/YYYY, perhaps with HH:MM:SS. `strptime` would be most of a listing's time."""
    day, _, time = str(text).partition(" ")
    try:
        month, date, year = map(int, day.split("/"))
        hour, minute, second = map(int, time.split(":")) if time else (0, 0, 0)
        return datetime(year, month, date, hour, minute, second)
    except ValueError:
        return None


def age(account: Json) -> int | None:
    """Return the days since an account was opened, or None if its date is unreadable."""
    opened = read_date(account.get("date_opened"))
    return (_MIDNIGHT - opened).days if opened else None


def by_amount(changes: Sequence[Change]) -> list[Change]:
    """Give each balance one spelling, so that money moved and moved back is no change."""
    found = []
    for change in changes:
        before, after = _respelt(change.before), _respelt(change.after)
        if before != after:
            found.append(Change(change.table, change.key, before, after))
    return found


def _respelt(row: Json | None) -> Json | None:
    if row is None or "current_holdings" not in row:
        return row
    return row | {"current_holdings": f"{balance(row):.2f}"}
