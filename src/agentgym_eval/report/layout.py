"""One page of lines and tables, written out for a terminal or as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .._util.words import one_line

MAX_ROWS = 20


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    whole: bool = False
    """Whether it keeps every row, however long it is."""

    def lines(self) -> list[list[str]]:
        rows = [self.header, *self.rows]
        if len(self.rows) > MAX_ROWS and not self.whole:
            del rows[1 + MAX_ROWS :]
            padding = [""] * (len(self.header) - 1)
            rows.append([f"and {len(self.rows) - MAX_ROWS} more", *padding])
        return [[one_line(cell) for cell in row] for row in rows]


Block = str | list[str] | Table
"""A paragraph, a list or a table. A page's first block is its title."""


def as_text(page: Iterable[Block]) -> str:
    return "\n\n".join("\n".join(_text(block)) for block in page if block)


def as_markdown(page: Iterable[Block]) -> str:
    return "### " + "\n\n".join("\n".join(_markdown(block)) for block in page if block) + "\n"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row, with the columns under one another."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _text(block: Block) -> list[str]:
    if isinstance(block, Table):
        return [f"  {line}" for line in aligned(block.lines())]
    if isinstance(block, str):
        return [one_line(block)]
    return [one_line(line) for line in block]


def _markdown(block: Block) -> Iterator[str]:
    if isinstance(block, Table):
        header, *rows = [[_escape(cell) for cell in row] for row in block.lines()]
        yield from (f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    elif isinstance(block, list):
        yield from (f"- {_escape(one_line(item))}" for item in block)
    else:
        yield _escape(one_line(block))


def _escape(text: str) -> str:
    """Escape markup, and break up mentions, references and links, which GitHub finds anyway."""
    text = re.sub(r"[\\`*_\[\]<>|&~$#]|^[-+]|(?<=^\d)[.)](?= )", r"\\\g<0>", text)
    return re.sub(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", "&#8203;", text)
