"""One page of lines and tables, written out for a terminal or as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .text import printable

MAX_ROWS = 20


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def lines(self) -> list[list[str]]:
        more = [f"and {len(self.rows) - MAX_ROWS} more", *[""] * (len(self.header) - 1)]
        rows = [self.header, *self.rows[:MAX_ROWS], *([more] if len(self.rows) > MAX_ROWS else [])]
        return [[_one_line(cell) for cell in row] for row in rows]


Block = str | list[str] | Table
"""A paragraph, a list or a table. A page's first block is its title."""


def as_text(page: Iterable[Block]) -> str:
    return "\n\n".join("\n".join(_text(block)) for block in page if block)


def as_markdown(page: Iterable[Block]) -> str:
    return "### " + "\n\n".join("\n".join(_markdown(block)) for block in page if block) + "\n"


def _text(block: Block) -> Iterator[str]:
    if not isinstance(block, Table):
        yield from map(_one_line, [block] if isinstance(block, str) else block)
        return
    rows = block.lines()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _markdown(block: Block) -> Iterator[str]:
    if isinstance(block, Table):
        header, *rows = [[_escape(cell) for cell in row] for row in block.lines()]
        yield from (f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    elif isinstance(block, list):
        yield from (f"- {_escape(_one_line(item))}" for item in block)
    else:
        yield _escape(_one_line(block))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _escape(text: str) -> str:
    """No markup, and no mention, reference or bare link either: GitHub finds those even behind a backslash."""
    text = re.sub(r"[\\`*_\[\]<>|&~$#]|^[-+]|(?<=^\d)[.)](?= )", r"\\\g<0>", text)
    return re.sub(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", "&#8203;", text)
