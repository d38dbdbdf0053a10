"""Two runs side by side, paired by task."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from statistics import fmean

import numpy as np

from .._util.words import counted, dollars, listed
from ..errors import InputError
from ..message import Json
from ..runs.failures import DEFAULT_K, count_causes
from ..runs.ledger import Attempt
from ..runs.results import cost_per_success
from ..runs.run import Run
from ..runs.spec import TaskFacts
from ..runs.summary import weighting
from ..stats import paired
from .changes import Difference, differences, mismatch
from .layout import Block, Table, as_markdown, as_text


@dataclass(frozen=True)
class Shift:
    """A mean over the same tasks in both runs. `low` and `high` bound `change`, at 95%."""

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
    """Fisher's one-sided test in the direction of the move, with no correction for many tasks."""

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
    """For k = 1 and `k`, with intervals for these very tasks. It is empty for a gate's run."""
    general: dict[int, Shift]
    """The same with intervals for tasks like these, which are never the narrower ones."""
    p_worse: float | None
    p_better: float | None
    moved: list[Move]
    """The largest fall first."""
    dimensions: dict[str, Shift]
    cost_per_success: tuple[float | None, float | None]
    notes: list[str]
    causes: dict[str, tuple[int, int]]
    """For each cause, the failed trials of these tasks before and after, the largest rise first."""
    trials: tuple[int, int]
    """How many trials of these tasks there are, before and after."""

    def to_json(self) -> Json:
        curves = {
            name: {str(k): asdict(s) for k, s in getattr(self, name).items()}
            for name in ["pass_hat", "general"]
        }
        return asdict(self) | curves

    def markdown(self) -> str:
        return as_markdown(_page(self))

    def __str__(self) -> str:
        return as_text(_page(self))


def compare(before: Run, after: Run, *, k: int | None = None, force: bool = False) -> Comparison:
    """Compare two runs task by task.

    Raises `InputError` if they differ in more than the agent's side, unless `force` is set.
    """
    if "monitor" in (before.kind, after.kind):
        raise InputError(
            "a monitor's run holds conversations and not tasks, so it cannot be paired with another"
        )
    changed = differences(before.spec, after.spec)
    shared = [task for task in after.counts if task in before.counts]
    if not shared:
        raise InputError(f"runs {before.id} and {after.id} have no task in common")
    problem = mismatch(changed, before.id)
    if problem and not force:
        raise InputError(f"runs {before.id} and {after.id} are not comparable: {problem}")

    tasks = [task for task in shared if before.tallies[task][1] and after.tallies[task][1]]
    old, new = _scored(before, tasks), _scored(after, tasks)
    depths = {task: min(len(old[task]), len(new[task])) for task in tasks}
    deepest = max(depths.values(), default=1)
    if k is not None and not 1 <= k <= deepest:
        raise InputError(
            f"k must be from 1 to {deepest}, the most trials that both runs scored for a task, "
            f"not {k}"
        )
    k = k or min(deepest, DEFAULT_K)
    facts = {task: after.spec.task_facts[task] for task in tasks}

    base, candidate = _tally(old.values()), _tally(new.values())

    notes = [*_trial_notes(before, after), *weighting(facts.values())]
    pass_hat, general = {}, {}
    p_worse = p_better = None
    if before.gated or after.gated:
        notes.append(
            "A gate chose when to stop one of these runs, so pass^k and the tests would be biased."
        )
    elif after.spec.failed_in == before.id or before.spec.failed_in == after.id:
        notes.append(
            "These tasks were chosen for failing in one of the runs, so pass^k and the tests would "
            "be biased. Run the whole suite to learn whether the agent is better."
        )
    elif tasks:
        for level in sorted({1, k}):
            even = {task: depth for task, depth in depths.items() if depth >= level}
            even_facts = [facts[task] for task in even]
            pass_hat[level], general[level] = _pass_hat(old, new, even, level, even_facts)
        shares = np.array([facts[task].weight for task in tasks], dtype=float)
        p_worse = paired.suite_test(base, _at_best(after, tasks), k, shares).exact
        p_better = paired.suite_test(candidate, _at_best(before, tasks), k, shares).exact
        if any(len(old[task]) != len(new[task]) for task in tasks):
            notes.append(
                "Where one run has more trials of a task, pass^k uses as many as the other has."
            )
    repeated = [task for task in tasks if _may_share_replies(before, after, task)]
    if repeated:
        p_worse = p_better = None
        pass_hat = {k: replace(shift, low=None, high=None) for k, shift in pass_hat.items()}
        notes.append(
            f"The runs may share the agent's replies through the cache ({listed(repeated)}), so "
            "they are not independent samples. There is no exact test and no interval for these "
            "tasks, and the p of such a task does not hold. Give one run another seed to get them."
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
        p_worse=p_worse,
        p_better=p_better,
        moved=moves(tasks, base, candidate),
        dimensions=_dimensions(old, new, facts),
        causes=_causes(old, new),
        trials=(sum(map(len, old.values())), sum(map(len, new.values()))),
        cost_per_success=(_cost(old), _cost(new)),
        notes=notes + [f"Forced: the {d} changed." for d in changed if not d.comparable],
    )


def _causes(old: "_Scored", new: "_Scored") -> dict[str, tuple[int, int]]:
    before, after = (count_causes(chain.from_iterable(side.values())) for side in [old, new])
    ranked = sorted(before | after, key=lambda cause: (before[cause] - after[cause], cause))
    return {cause: (before[cause], after[cause]) for cause in ranked}


def _trial_notes(before: Run, after: Run) -> list[str]:
    notes = [run.spec.selection for run in [before, after] if run.spec.selection]
    if before.undecided or after.undecided:
        notes.append(
            "Undecided trials count as not passed: "
            f"{before.undecided} before, and {after.undecided} after."
        )
    if before.replays or after.replays:
        notes.append(
            "Trials played again after an outage: "
            f"{before.replays} before, and {after.replays} after."
        )
    for what, old, new in [
        ("failed before an outage", before.failed_before_outage, after.failed_before_outage),
        ("await a judge that was down", before.ungraded, after.ungraded),
    ]:
        if old or new:
            notes.append(
                f"Trials that {what}: {old.total()} before, and {new.total()} after. They lower "
                "the rates and shift the intervals, so the exact test calls a run worse only if "
                "it would be so with all of them passing."
            )
    if before.cached["trials"] or after.cached["trials"]:
        notes.append(
            "Trials with replies from the cache: "
            f"{before.cached['trials']} before, and {after.cached['trials']} after."
        )
    return notes


def _may_share_replies(before: Run, after: Run, task: str) -> bool:
    """Whether the cache may have given the agent the same replies to a task in both runs."""
    old, new = before.spec, after.spec
    if old.seed != new.seed or old.agent.label != new.agent.label:
        return False
    if old.task_facts[task].prompt != new.task_facts[task].prompt:
        return False
    if old.agent.is_model and new.agent.is_model and old.versions.agent != new.versions.agent:
        return False
    attempts = before.finished_by_task[task] + after.finished_by_task[task]
    return any("agent" in attempt.figures.cached for attempt in attempts)


def moves(tasks: list[str], base: paired.Tally, candidate: paired.Tally) -> list[Move]:
    """List the tasks whose pass rate differs, the largest fall first."""
    columns = [column.tolist() for column in (*base, *candidate)]
    found = []
    for task, old_passed, old_scored, new_passed, new_scored in zip(tasks, *columns, strict=True):
        before, after = (old_passed, old_scored), (new_passed, new_scored)
        rise = new_passed * old_scored - old_passed * new_scored  # whole numbers compare exactly
        if rise < 0:
            found.append(Move(task, before, after, paired.task_test(*before, *after)))
        elif rise > 0:
            found.append(Move(task, before, after, paired.task_test(*after, *before)))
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


def _at_best(run: Run, tasks: list[str]) -> paired.Tally:
    return paired.Tally.of([run.but_for_outages[task] for task in tasks])


def _pass_hat(
    old: _Scored, new: _Scored, depths: dict[str, int], k: int, facts: list[TaskFacts]
) -> tuple[Shift, Shift]:
    base, candidate = (
        _tally(side[task][:depth] for task, depth in depths.items()) for side in [old, new]
    )
    scores = base.all_pass(k).tolist(), candidate.all_pass(k).tolist()
    weights = np.array([task.weight for task in facts], dtype=float)
    _, own = paired.drop(base, candidate, k, weights, z=1.96)
    # Other tasks add noise to that of the trials. The t interval sees only the spread that showed
    # up, so with few failures it can come out narrower than the trials alone allow.
    general = _paired_t(*scores, facts)
    if general is not None:
        general = max(general, own)
    return _shift(*scores, facts, own), _shift(*scores, facts, general)


def _dimensions(old: _Scored, new: _Scored, facts: dict[str, TaskFacts]) -> dict[str, Shift]:
    def means(attempts: list[Attempt], name: str) -> float | None:
        values = [a.figures.dimensions[name] for a in attempts if name in a.figures.dimensions]
        return fmean(values) if values else None

    shifts = {}
    for name in dict.fromkeys(
        name for attempts in new.values() for a in attempts for name in a.figures.dimensions
    ):
        rows = [(means(old[task], name), means(new[task], name), facts[task]) for task in facts]
        both = [row for row in rows if None not in row]
        if both:
            before, after, kept = zip(*both, strict=True)
            shifts[name] = _shift(before, after, kept, _paired_t(before, after, kept))
    return shifts


def _paired_t(
    before: Sequence[float], after: Sequence[float], facts: Sequence[TaskFacts]
) -> float | None:
    weights = np.array([task.weight for task in facts], dtype=float)
    return paired.paired_t(np.subtract(after, before), weights, [task.template for task in facts])


def _shift(
    before: Sequence[float], after: Sequence[float], facts: Sequence[TaskFacts], reach: float | None
) -> Shift:
    """Make a `Shift` whose interval is `reach` each way."""
    weights = [task.weight for task in facts]
    old, new = fmean(before, weights), fmean(after, weights)
    change = new - old
    low = high = None
    if reach is not None:
        low, high = max(change - reach, -1.0), min(change + reach, 1.0)
    return Shift(before=old, after=new, change=change, low=low, high=high, tasks=len(weights))


def _cost(side: _Scored) -> float | None:
    return cost_per_success([attempt for attempts in side.values() for attempt in attempts])


def changed_line(changed: Sequence[Difference]) -> str:
    return f"Changed: {'; '.join(map(str, changed)) or 'nothing'}."


def moved_table(moved: Sequence["Move"]) -> Block:
    if not moved:
        return "No task moved."
    # A long table is cut short, so the most significant rows go first.
    ranked = sorted(moved, key=lambda move: move.p)
    rows = [
        [m.task, "{}/{}".format(*m.before), "{}/{}".format(*m.after), f"{m.p:.2g}"] for m in ranked
    ]
    return Table(["task that moved", "before", "after", "p"], rows)


def reading(found: "Comparison") -> tuple[str, float] | None:
    """The exact test in words, with its two-sided p."""
    if found.p_worse is None or found.p_better is None:
        return None
    p, word = min((found.p_worse, "worse"), (found.p_better, "better"))
    two_sided = min(2 * p, 1)
    if p <= 0.025:
        return f"{word} on these tasks", two_sided
    return "no clear difference", two_sided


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
    test = reading(found)
    if test:
        yield "Exact paired test: {} (two-sided p = {:.2g}).".format(*test)
    if found.cost_per_success != (None, None):
        yield f"Agent's cost per success: {' -> '.join(map(dollars, found.cost_per_success))}."
    if found.tasks:
        yield moved_table(found.moved)
    if found.causes:
        counts = [[cause, str(old), str(new)] for cause, (old, new) in found.causes.items()]
        sides = [f"before, of {found.trials[0]}", f"after, of {found.trials[1]}"]
        yield Table(["failed trials by cause", *sides], counts)
    yield found.notes


def _row(name: str, found: Comparison, own: Shift | None, general: Shift) -> list[str]:
    if general.tasks < len(found.tasks):
        name += f" ({counted(general.tasks, 'task')})"
    means = [f"{general.before:.3f}", f"{general.after:.3f}", f"{general.change:+.3f}"]
    return [name, *means, _interval(own), _interval(general)]


def _interval(shift: Shift | None) -> str:
    if shift is None or shift.low is None:
        return ""
    return f"[{shift.low:+.3f}, {shift.high:+.3f}]"
