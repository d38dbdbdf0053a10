"""Values as the words in which every page and message gives them."""

import re
from collections.abc import Collection

from ..errors import clip
from ..stats import Estimate

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    if text.isprintable():  # most text, and this is the faster test
        return text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    line = " ".join(text.split())
    return printable(clip(line, limit) if limit else line)


def counted(count: int, noun: str) -> str:
    """As in "1 task", "1,200 tasks" and "0 addresses"."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listed(tasks: Collection[str], noun: str = "task") -> str:
    if len(tasks) == 1:
        return f"{noun} {next(iter(tasks))}"
    return f"{counted(len(tasks), noun)}: {clip(', '.join(tasks), 120)}"


def with_interval(estimate: Estimate) -> str:
    if estimate.value is None:
        return "undefined"
    open_range = "" if estimate.up_to is None else f" to {estimate.up_to:.3f}"
    return f"{estimate.value:.3f}{open_range} [{estimate.low:.3f}, {estimate.high:.3f}]"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def short_commit(commit: str | None) -> str:
    return commit[:10] + ("-dirty" if commit.endswith("-dirty") else "") if commit else "none"
