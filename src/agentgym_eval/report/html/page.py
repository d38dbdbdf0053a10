"""Fill the templates, with the style sheet, the script and the transcripts inside the page."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable
from importlib.resources import files
from math import ceil
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..._util.words import counted, dollars, printable
from ...errors import InputError, clip
from ...runs.run import Run
from ...runs.summary import notices, participants
from ...stats import Estimate
from ..comparison import compare, reading
from ..layout import Block
from . import figures
from .transcripts import Transcripts

MAX_TRIALS = 100_000


def write_html(
    run: Run, path: str | PathLike[str], *, against: Run | None = None, force: bool = False
) -> None:
    """Write the HTML report of a run.

    `against` is a baseline to set beside it, and `force` is as in `compare`.
    """
    _write(run, Path(path), against=against, force=force)


def write_gate_html(
    run: Run | None, path: str | PathLike[str], verdict: str, blocks: Iterable[Block]
) -> None:
    """Write a gate's message, whose first block is its heading, above the report of its run."""
    heading, *message = blocks
    _write(run, Path(path), gate=_Gate(verdict, heading, message))


class _Gate(NamedTuple):
    verdict: str
    heading: Block
    message: list[Block]


def _write(
    run: Run | None,
    path: Path,
    *,
    against: Run | None = None,
    force: bool = False,
    gate: _Gate | None = None,
) -> None:
    if run and run.planned > MAX_TRIALS:
        raise InputError(
            f"an HTML report holds at most {MAX_TRIALS:,} trials, "
            f"and run {run.id} has {run.planned:,}"
        )
    try:
        if run and run.ledger.path and path.exists() and path.samefile(run.ledger.path):
            raise InputError(f"{path} is the ledger; name another file for the report")
        page = _render(run, against, force, gate)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page.encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _render(run: Run | None, against: Run | None, force: bool, gate: _Gate | None) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "clip": clip,
        "dollars": dollars,
        "percent": _percent,
        "digest": _digest,
        "count": "{:,}".format,
        "counted": counted,
        "explanation": figures.explanation,
        "along": "{:.1%}".format,
        "points": _points,
    }
    assets = files(__package__) / "assets"
    page = templates.get_template("page.html").render(
        run=run,
        gate=gate,
        style=Markup((assets / "report.css").read_text("utf-8")),
        script=Markup((assets / "report.js").read_text("utf-8")),
        **(_sections(run, against, force) if run else {}),
    )
    return printable(page)


def _sections(run: Run, against: Run | None, force: bool) -> dict[str, object]:
    """What the templates show of a run."""
    comparison = compare(against, run, force=force) if against else None
    rows = figures.tasks(run)
    tags = figures.tags(rows)
    return {
        "spec": run.spec,
        "k": max(run.spec.tasks.values()),
        "cast": participants(run.spec),
        "notices": list(notices(run)),
        "tasks": rows,
        "tags": tags,
        "tag_numbers": {tag: number for number, tag in enumerate(tags)},
        "weighted": len({row.weight for row in rows}) > 1,
        "causes": figures.causes(run),
        "splits": figures.splits(run),
        "history": figures.history(run),
        "chart": chart(run),
        "comparison": comparison,
        "reading": comparison and reading(comparison),
        "baseline": against,
        "moves": figures.moves(comparison, against, rows) if comparison and against else [],
        "transcripts": Transcripts(run),
    }


def _percent(share: float) -> str:
    """Format a share as a percentage, without rounding it to all or none."""
    text = f"{share:.0%}"
    if 1e-12 < share < 1 - 1e-12:
        return {"0%": "<1%", "100%": ">99%"}.get(text, text)
    return text


def _points(change: float) -> str:
    if abs(change) >= 0.0005:
        return f"{100 * change:+.1f}".replace("-", "\N{MINUS SIGN}")
    return "0.0"


def _digest(source: str) -> str:
    """Hash a script or style sheet, for the page's content security policy."""
    return f"sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


_MOST_POINTS = 100
_MOST_TICKS = 8


class Curve(NamedTuple):
    line: str
    band: str
    dots: list[tuple[float, float]]


class Chart(NamedTuple):
    ticks: dict[int, float]
    """Where each labelled k stands."""
    every: Curve
    any: Curve


def chart(run: Run) -> Chart | None:
    """Lay out the curves of pass^k and pass@k, or return None if there is only one point."""
    most = sum(estimate.value is not None for estimate in run.pass_hat.values())
    if most < 2:
        return None

    def spread(limit: int) -> dict[int, float]:
        step = ceil(most / limit)
        between = [k for k in range(step, most, step) if most - k > step / 2]
        return {k: round(100 * (k - 1) / (most - 1), 2) for k in [1, *between, most]}

    ticks = spread(_MOST_TICKS)
    places = dict(sorted((spread(_MOST_POINTS) | ticks).items()))

    def curve(estimates: dict[int, Estimate]) -> Curve:
        def points(part: str, at: dict[int, float] = places) -> list[tuple[float, float]]:
            return [(x, round(100 * (1 - getattr(estimates[k], part)), 2)) for k, x in at.items()]

        return Curve(
            _path(points("value")),
            _path(points("high") + points("low")[::-1]),
            points("value", ticks),
        )

    return Chart(ticks, curve(run.pass_hat), curve(run.pass_at))


def _path(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)
