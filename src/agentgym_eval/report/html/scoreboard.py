"""The page of a scoreboard, with a plot of cost against reliability for each group."""

from base64 import b64encode
from math import ceil, floor, log10
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..._util.files import write_text
from ..._util.words import one_line, printable
from ..scoreboard import Group, Scoreboard

_WIDEST_LINEAR = 20
"""Costs that differ by a larger factor get a logarithmic axis."""


def write_scoreboard(board: Scoreboard, path: str | PathLike[str]) -> None:
    """Write what `compare_all` returned as one HTML file, whose plots can be saved as SVG."""
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["line"] = one_line
    plots = [_plot(group, templates) for group in board.groups]
    page = templates.get_template("scoreboard.html").render(board=board, plots=plots)
    write_text(Path(path), printable(page))


def _plot(group: Group, templates: Environment) -> str | None:
    """The plot as a data URL, or None if no complete run has a known cost."""
    known = [
        (row, row.cost_per_conversation)
        for row in group.rows
        if row.complete and row.cost_per_conversation is not None
    ]
    if not known:
        return None
    k = min(len(row.pass_hat) for row, _ in known)
    ticks, places, scale = _axis([cost for _, cost in known])
    points = [
        {"name": row.agent, "x": x, "rate": row.pass_hat[k]}
        for (row, _), x in zip(known, places, strict=True)
    ]
    picture = templates.get_template("scoreboard.svg").render(
        title=group.title, k=k, ticks=ticks, points=points, scale=scale
    )
    return f"data:image/svg+xml;base64,{b64encode(picture.encode()).decode()}"


def _axis(costs: list[float]) -> tuple[list[float], list[float], str]:
    """The costs at evenly spaced ticks, each cost's place from 0 to 1, and the kind of scale."""
    least, most = min(costs), max(costs)
    if least > 0 and most / least > _WIDEST_LINEAR:
        first, last = floor(log10(least)), ceil(log10(most))
        ticks = [10.0**power for power in range(first, last + 1)]
        return ticks, [(log10(cost) - first) / (last - first) for cost in costs], "logarithmic"
    unit = 10.0 ** floor(log10(most or 1))
    end = unit * next(factor for factor in [2, 4, 6, 8, 12] if unit * factor > most)
    return [end * step / 4 for step in range(5)], [cost / end for cost in costs], "linear"
