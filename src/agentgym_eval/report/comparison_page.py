"""A comparison as a page."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .changes import Difference
from .layout import Block, Table, as_markdown, as_text
from .words import counted, dollars, listed

if TYPE_CHECKING:
    from .comparison import Comparison, Move, Shift


def comparison_text(comparison: "Comparison") -> str:
    return as_text(_page(comparison))


def comparison_markdown(comparison: "Comparison") -> str:
    return as_markdown(_page(comparison))


def changed_line(changed: Sequence[Difference]) -> str:
    return f"Changed: {'; '.join(map(str, changed)) or 'nothing'}."


def moved_table(moved: Sequence["Move"]) -> Block:
    ranked = sorted(moved, key=lambda move: move.p)  # so that a long table loses its least telling rows
    rows = [[m.task, "{}/{}".format(*m.before), "{}/{}".format(*m.after), f"{m.p:.2g}"] for m in ranked]
    return Table(["task that moved", "before", "after", "p"], rows) if rows else "No task moved."


def reading(found: "Comparison") -> tuple[str, float] | None:
    """The exact test in words, with its two-sided p."""
    if found.p_worse is None or found.p_better is None:
        return None
    p, word = min((found.p_worse, "worse"), (found.p_better, "better"))
    return f"{word} on these tasks" if p <= 0.025 else "no clear difference", min(2 * p, 1)


def _page(found: "Comparison") -> Iterator[Block]:
    yield f"From {found.before} to {found.after}, paired on {counted(len(found.tasks), 'task')}"
    yield changed_line(found.changed)
    if found.left_out:
        yield f"Left out of both sides, since one never scored them: {listed(found.left_out)}."
    rows = [_row(f"pass^{k}", found, shift, found.general[k]) for k, shift in found.pass_hat.items()]
    rows += [_row(name, found, None, shift) for name, shift in found.dimensions.items()]
    if rows:
        yield Table(["", "before", "after", "change", "95%, these tasks", "95%, tasks like these"], rows)
    if test := reading(found):
        yield "Exact paired test: {} (two-sided p = {:.2g}).".format(*test)
    if found.cost_per_success != (None, None):
        yield f"Agent's cost per success: {' -> '.join(map(dollars, found.cost_per_success))}."
    if found.tasks:
        yield moved_table(found.moved)
    yield found.notes


def _row(name: str, found: "Comparison", own: "Shift | None", general: "Shift") -> list[str]:
    name += f" ({counted(general.tasks, 'task')})" if general.tasks < len(found.tasks) else ""
    intervals = [f"[{s.low:+.3f}, {s.high:+.3f}]" if s and s.low is not None else "" for s in [own, general]]
    return [name, f"{general.before:.3f}", f"{general.after:.3f}", f"{general.change:+.3f}", *intervals]
