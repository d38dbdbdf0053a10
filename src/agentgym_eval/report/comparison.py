"""Two runs side by side, paired by task."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

import numpy as np

from .._util.words import counted, dollars, listed
from ..errors import InputError
from ..message import Json
from ..runs.ledger import Attempt
from ..runs.results import cost_per_success
from ..runs.run import Run
from ..stats import paired
from .changes import Difference, differences, mismatch
from .layout import Block, Table, as_markdown, as_text

DEFAULT_K = 4


@dataclass(frozen=True)
class Shift:
    """A mean over the same tasks in both runs. `low` and `high` are the 95% interval of `change`."""

    before: float
    after: float
    change: float
    low: float | None
    high: float | None
    tasks: int


@dataclass(frozen=True)
class Move:
    """One task whose pass rate differs, as (passed, scored) in each run."""

    task: str
    before: tuple[int, int]
    after: tuple[int, int]
    p: float
    """Fisher's one-sided test in the direction that it moved, not corrected for the number of tasks."""

    @property
    def change(self) -> float:
        return self.after[0] / self.after[1] - self.before[0] / self.before[1]


@dataclass(frozen=True)
class Comparison:
    before: str
    after: str
    changed: list[Difference]
    k: int
    tasks: list[str]
    """Those with scored trials in both runs."""
    left_out: list[str]
    """Those of both runs that one of them never scored."""
    pass_hat: dict[int, Shift]
    """For k = 1 and `k`, with intervals for these very tasks. Empty if a gate chose when a run stopped."""
    general: dict[int, Shift]
    """The same with intervals for tasks like these."""
    p_worse: float | None
    p_better: float | None
    moved: list[Move]
    """The largest fall first."""
    dimensions: dict[str, Shift]
    cost_per_success: tuple[float | None, float | None]
    notes: list[str]

    def to_json(self) -> Json:
        curves = {
            name: {str(k): asdict(s) for k, s in getattr(self, name).items()}
            for name in ["pass_hat", "general"]
        }
        return asdict(self) | curves

    def markdown(self) -> str:
        return comparison_markdown(self)

    def __str__(self) -> str:
        return comparison_text(self)


def compare(before: Run, after: Run, *, k: int | None = None, force: bool = False) -> Comparison:
    """Raises `InputError` if the runs differ in more than the agent's side, unless `force`."""
    if "monitor" in (before.kind, after.kind):
        raise InputError(
            "a monitor's run holds conversations and not tasks, so it cannot be paired with another"
        )
    changed = differences(before.spec, after.spec)
    shared = [task for task in after.counts if task in before.counts]
    if not shared:
        raise InputError(f"runs {before.id} and {after.id} have no task in common")
    if not force and (problem := mismatch(changed, before.id)):
        raise InputError(f"runs {before.id} and {after.id} are not comparable: {problem}")

    tasks = [task for task in shared if before.tallies[task][1] and after.tallies[task][1]]
    old, new = _scored(before, tasks), _scored(after, tasks)
    depths = {task: min(len(old[task]), len(new[task])) for task in tasks}
    deepest = max(depths.values(), default=1)
    if k is not None and not 1 <= k <= deepest:
        raise InputError(
            f"k must be from 1 to {deepest}, the most trials that both runs scored for a task, not {k}"
        )
    k = k or min(deepest, DEFAULT_K)
    weights = {task: after.spec.task_facts[task].weight for task in tasks}

    pass_hat, general, notes = {}, {}, []
    if before.undecided or after.undecided:
        notes.append(
            f"Undecided trials count as not passed: {before.undecided} before, and {after.undecided} after."
        )
    if before.replays or after.replays:
        notes.append(
            f"Trials played again after an outage: {before.replays} before, and {after.replays} after."
        )
    if before.gated or after.gated:
        notes.append(
            "A gate chose when to stop one of these runs, so pass^k and the tests would be biased."
        )
    elif tasks:
        for level in sorted({1, k}):
            even = {task: depth for task, depth in depths.items() if depth >= level}
            pass_hat[level], general[level] = _pass_hat(
                old, new, even, level, [weights[task] for task in even]
            )
        if any(len(old[task]) != len(new[task]) for task in tasks):
            notes.append(
                "Where one run has more trials of a task, pass^k uses as many as the other has."
            )
    sides, shares = (
        (_tally(old.values()), _tally(new.values())),
        np.array(list(weights.values()), dtype=float),
    )
    return Comparison(
        before=before.id,
        after=after.id,
        changed=changed,
        k=k,
        tasks=tasks,
        left_out=[task for task in shared if task not in depths],
        pass_hat=pass_hat,
        general=general,
        p_worse=paired.suite_test(sides[0], sides[1], k, shares).exact if pass_hat else None,
        p_better=paired.suite_test(sides[1], sides[0], k, shares).exact if pass_hat else None,
        moved=moves(tasks, *sides),
        dimensions=_dimensions(old, new, weights),
        cost_per_success=(_cost(old), _cost(new)),
        notes=notes + [f"Forced: the {d} changed." for d in changed if not d.comparable],
    )


def moves(tasks: list[str], base: paired.Tally, candidate: paired.Tally) -> list[Move]:
    found = []
    for task, b, nb, c, nc in zip(
        tasks, *(column.tolist() for column in (*base, *candidate)), strict=True
    ):
        if b * nc != c * nb:
            p = (
                paired.task_test(b, nb, c, nc)
                if c * nb < b * nc
                else paired.task_test(c, nc, b, nb)
            )
            found.append(Move(task, (b, nb), (c, nc), p))
    return sorted(found, key=lambda move: (move.change, move.p))


_Scored = dict[str, list[Attempt]]


def _scored(run: Run, tasks: list[str]) -> _Scored:
    return {task: run.finished_by_task[task] for task in tasks}


def _tally(tasks: Iterable[Collection[Attempt]]) -> paired.Tally:
    counts = [
        (sum(attempt.outcome == "passed" for attempt in attempts), len(attempts))
        for attempts in tasks
    ]
    return paired.Tally.of(counts)


def _pass_hat(
    old: _Scored, new: _Scored, depths: dict[str, int], k: int, weights: list[float]
) -> tuple[Shift, Shift]:
    base, candidate = (
        _tally(side[task][:depth] for task, depth in depths.items()) for side in [old, new]
    )
    scores = base.all_pass(k).tolist(), candidate.all_pass(k).tolist()
    _, reach = paired.drop(base, candidate, k, np.array(weights, dtype=float), z=1.96)
    return _shift(*scores, weights, reach), _shift(*scores, weights)


def _dimensions(old: _Scored, new: _Scored, weights: dict[str, float]) -> dict[str, Shift]:
    def means(attempts: list[Attempt], name: str) -> float | None:
        values = [a.figures.dimensions[name] for a in attempts if name in a.figures.dimensions]
        return fmean(values) if values else None

    shifts = {}
    for name in dict.fromkeys(
        name for attempts in new.values() for a in attempts for name in a.figures.dimensions
    ):
        rows = [
            (means(old[task], name), means(new[task], name), weight)
            for task, weight in weights.items()
        ]
        if both := [row for row in rows if None not in row]:
            shifts[name] = _shift(*np.array(both).T.tolist())
    return shifts


def _shift(
    before: list[float], after: list[float], weights: list[float], reach: float | None = None
) -> Shift:
    """With the paired t interval, unless `reach` gives another."""
    old, new = fmean(before, weights), fmean(after, weights)
    reach = reach or paired.paired_t(np.subtract(after, before), np.array(weights, dtype=float))
    low, high = (
        (None, None)
        if reach is None
        else (max(new - old - reach, -1.0), min(new - old + reach, 1.0))
    )
    return Shift(old, new, new - old, low, high, len(weights))


def _cost(side: _Scored) -> float | None:
    return cost_per_success([attempt for attempts in side.values() for attempt in attempts])


def comparison_text(comparison: "Comparison") -> str:
    return as_text(_page(comparison))


def comparison_markdown(comparison: "Comparison") -> str:
    return as_markdown(_page(comparison))


def changed_line(changed: Sequence[Difference]) -> str:
    return f"Changed: {'; '.join(map(str, changed)) or 'nothing'}."


def moved_table(moved: Sequence["Move"]) -> Block:
    ranked = sorted(
        moved, key=lambda move: move.p
    )  # so that a long table loses its least telling rows
    rows = [
        [m.task, "{}/{}".format(*m.before), "{}/{}".format(*m.after), f"{m.p:.2g}"] for m in ranked
    ]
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
    rows = [
        _row(f"pass^{k}", found, shift, found.general[k]) for k, shift in found.pass_hat.items()
    ]
    rows += [_row(name, found, None, shift) for name, shift in found.dimensions.items()]
    if rows:
        yield Table(
            ["", "before", "after", "change", "95%, these tasks", "95%, tasks like these"], rows
        )
    if test := reading(found):
        yield "Exact paired test: {} (two-sided p = {:.2g}).".format(*test)
    if found.cost_per_success != (None, None):
        yield f"Agent's cost per success: {' -> '.join(map(dollars, found.cost_per_success))}."
    if found.tasks:
        yield moved_table(found.moved)
    yield found.notes


def _row(name: str, found: "Comparison", own: "Shift | None", general: "Shift") -> list[str]:
    name += f" ({counted(general.tasks, 'task')})" if general.tasks < len(found.tasks) else ""
    intervals = [
        f"[{s.low:+.3f}, {s.high:+.3f}]" if s and s.low is not None else "" for s in [own, general]
    ]
    return [
        name,
        f"{general.before:.3f}",
        f"{general.after:.3f}",
        f"{general.change:+.3f}",
        *intervals,
    ]
