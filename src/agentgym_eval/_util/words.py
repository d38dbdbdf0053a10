"""Format counts, costs and text in the same way in every report and message."""

import re
from collections.abc import Collection

from ..errors import clip

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escape the control characters that a terminal would obey."""
    if text.isprintable():  # most text, and this is the faster test
        return text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    """The text as one printable line, of at most `limit` characters before escaping."""
    line = " ".join(text.split())
    if limit:
        line = clip(line, limit)
    return printable(line)


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 task", "1,200 tasks" or "0 addresses"."""
    if count == 1:
        return f"{count:,} {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listed(tasks: Collection[str], noun: str = "task") -> str:
    """Some names with their noun, such as "task a" or "2 tasks: a, b"."""
    if len(tasks) == 1:
        return f"{noun} {next(iter(tasks))}"
    return f"{counted(len(tasks), noun)}: {clip(', '.join(tasks), 120)}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if cost >= 1:
        return f"${cost:,.2f}"
    return f"${cost:.4f}"


def short_commit(commit: str | None) -> str:
    if not commit:
        return "none"
    if commit.endswith("-dirty"):
        return f"{commit[:10]}-dirty"
    return commit[:10]
