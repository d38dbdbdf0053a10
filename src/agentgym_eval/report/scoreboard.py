"""Many runs in one table: reliability, cost, and which differences are real."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from itertools import combinations

from .._util.words import counted, dollars, one_line
from ..errors import InputError
from ..message import Json
from ..runs.results import cost_per_conversation
from ..runs.run import Run
from ..runs.summary import notices, selected, weighting
from ..stats import Estimate, paired
from .changes import differences
from .comparison import compare, reading
from .layout import Block, Table, as_markdown, as_text

ALPHA = 0.05


@dataclass(frozen=True)
class Row:
    """One run's figures. Costs are the agent's own, in US dollars, and None if unknown."""

    run: str
    agent: str
    """Its name, with the end of the run's id if the table has that name twice."""
    complete: bool
    planned: int
    passed: int
    failed: int
    undecided: int
    cost_per_conversation: float | None
    cost_per_success: float | None
    pass_hat: dict[int, Estimate]


@dataclass(frozen=True)
class Group:
    """Runs that took the same test: the same tasks, user, graders and budgets."""

    suite: str
    version: str
    tasks: int
    user: str
    judge: str
    rows: list[Row]
    notes: list[str]

    @property
    def title(self) -> str:
        title = f"{selected(self.suite, self.version, self.tasks)}, user {self.user}"
        if self.judge != "none":
            title += f", judge {self.judge}"
        return title


@dataclass(frozen=True)
class Contest:
    """The exact paired test of two runs of a group. `ahead` and `behind` are their ids."""

    ahead: str
    behind: str
    p: float
    """Two-sided."""
    corrected_p: float
    """By Holm's method, over every pair of every group."""
    real: bool


@dataclass(frozen=True)
class Scoreboard:
    """The table that `compare_all` makes."""

    groups: list[Group]
    contests: list[Contest]

    def to_json(self) -> Json:
        data = asdict(self)
        for group in data["groups"]:
            for row in group["rows"]:
                row["pass_hat"] = {str(k): value for k, value in row["pass_hat"].items()}
        return data

    def markdown(self) -> str:
        return as_markdown(self._page())

    def csv(self) -> str:
        """A line for each run. What is unknown is an empty cell."""
        records = [self._record(group, row) for group in self.groups for row in group.rows]
        text = io.StringIO()
        widest = max(records, key=len)
        writer = csv.DictWriter(text, list(widest), lineterminator="\n")
        writer.writeheader()
        for record in records:
            writer.writerow({name: _inert(value) for name, value in record.items()})
        return text.getvalue()

    def __str__(self) -> str:
        return as_text(self._page())

    def table(self, group: Group) -> Table:
        """A group's figures as the text of each cell."""
        levels = range(1, max(len(row.pass_hat) for row in group.rows) + 1)
        header = ["agent", "passed", *(f"pass^{k}" for k in levels)]
        header += ["cost/conversation", "cost/success", "better than"]
        lines = []
        for row in group.rows:
            passed = f"{row.passed}/{row.passed + row.failed + row.undecided}"
            if not row.complete:
                passed += f" of {row.planned} planned"
            rates = [str(row.pass_hat.get(k, "")) for k in levels]
            per_success = dollars(row.cost_per_success) if row.passed else "no successes"
            costs = [dollars(row.cost_per_conversation), per_success]
            beaten = ", ".join(other.agent for other in self._beaten(group, row))
            lines.append([row.agent, passed, *rates, *costs, beaten])
        return Table(header, lines, whole=True)

    @property
    def legend(self) -> list[str]:
        """How to read the tables."""
        return [
            "pass^k is the chance that k trials of a task all pass, with its 95% interval for "
            "tasks like these. Costs are the agent's own.",
            f'"Better than" is by the exact paired test on these tasks, at {ALPHA:.0%} after '
            f"Holm's correction for {counted(len(self.contests), 'comparison')}. Undecided trials "
            "count as not passed. A difference that is not listed may still exist.",
        ]

    def _page(self) -> Iterator[Block]:
        yield f"{counted(sum(len(group.rows) for group in self.groups), 'run')} compared"
        for group in self.groups:
            yield group.title
            yield self.table(group)
            yield group.notes
        yield self.legend

    def _beaten(self, group: Group, row: Row) -> list[Row]:
        behind = {c.behind for c in self.contests if c.real and c.ahead == row.run}
        return [other for other in group.rows if other.run in behind]

    def _record(self, group: Group, row: Row) -> Json:
        record: Json = {"group": self.groups.index(group) + 1}
        for name in ["suite", "version", "tasks", "user", "judge"]:
            record[name] = getattr(group, name)
        record |= {f.name: getattr(row, f.name) for f in fields(row) if f.name != "pass_hat"}
        record["better_than"] = " ".join(other.run for other in self._beaten(group, row))
        for k, estimate in row.pass_hat.items():
            record[f"pass^{k}"] = estimate.value
            for part in ["low", "high", "up_to"]:
                record[f"pass^{k}_{part}"] = getattr(estimate, part)
        return record


def compare_all(runs: Iterable[Run], *, k: int | None = None) -> Scoreboard:
    """Put runs in one table, with pass^1 to pass^k and the cost of each, and test every pair.

    Only complete runs that took the same test are tested against each other. By default the table
    goes up to each run's number of trials, and the test is that of `compare`.
    """
    runs = list(runs)
    _check(runs, k)
    groups: list[Group] = []
    tested: list[tuple[str, str, float]] = []
    firsts: dict[str, Run] = {}
    for members in _grouped(runs):
        spec = members[0].spec
        names = _names(members)
        notes = [*_notes(members, names), *weighting(members[0].spec.task_facts.values())]
        first = firsts.setdefault(spec.suite.name, members[0])
        if first is not members[0]:
            why = "; ".join(_obstacles(first, members[0]))
            notes.append(f"Set apart from run {first.id}, as these differ: {why}.")
        for one, other in combinations([run for run in members if run.complete], 2):
            found = compare(one, other, k=k)
            test = reading(found)
            if test is None:
                notes.append(
                    f"{names[one.id]} and {names[other.id]} are not tested against each other, "
                    "since they may share replies through the cache."
                )
            elif (found.p_worse or 0) <= (found.p_better or 0):
                tested.append((one.id, other.id, test[1]))
            else:
                tested.append((other.id, one.id, test[1]))
        groups.append(
            Group(
                suite=spec.suite.name,
                version=spec.versions.suite,
                tasks=len(spec.tasks),
                user=spec.user.name,
                judge=spec.judge.name,
                rows=[_row(run, names[run.id], k) for run in members],
                notes=notes,
            )
        )
    corrected = paired.holm([p for _, _, p in tested])
    contests = [
        Contest(*pair, corrected_p=p, real=p <= ALPHA)
        for pair, p in zip(tested, corrected, strict=True)
    ]
    return Scoreboard(groups, contests)


def _check(runs: list[Run], k: int | None) -> None:
    if not runs:
        raise InputError("there are no runs to compare")
    times = Counter(run.id for run in runs)
    for run in runs:
        if times[run.id] > 1:
            raise InputError(f"run {run.id} was given more than once")
        if run.kind == "monitor":
            raise InputError(f"run {run.id} holds a monitor's conversations, so it has no pass^k")
        if run.spec.failed_in:
            raise InputError(f"run {run.id} has only tasks that had failed, so it has no pass^k")
        if run.gated:
            raise InputError(f"a gate chose when to stop run {run.id}, so it has no pass^k")
        most = max(run.spec.tasks.values())
        if k is not None and not 1 <= k <= most:
            raise InputError(f"k must be from 1 to {most}, the trials of run {run.id}, not {k}")


def _grouped(runs: list[Run]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    for run in runs:
        for group in groups:
            if not any(_obstacles(member, run) for member in group):
                group.append(run)
                break
        else:
            groups.append([run])
    return groups


def _obstacles(one: Run, other: Run) -> list[str]:
    """What keeps two runs out of one table, whose rates must be over the very same tasks."""
    if one.spec.suite.name != other.spec.suite.name:
        return ["suite"]
    found = [str(d) for d in differences(one.spec, other.spec) if not d.comparable]
    if one.spec.tasks.keys() != other.spec.tasks.keys():
        found.append("the choice of tasks")
    return found


def _names(runs: list[Run]) -> dict[str, str]:
    times = Counter(run.spec.agent.name for run in runs)
    names = {}
    for run in runs:
        names[run.id] = run.spec.agent.name
        if times[run.spec.agent.name] > 1:
            names[run.id] += f" ({run.id.partition('-')[2]})"
    return names


def _notes(runs: list[Run], names: dict[str, str]) -> Iterator[str]:
    for run in runs:
        remarks = [*notices(run), *(f"Warning: {warning}." for warning in run.warnings)]
        if not run.complete:
            remarks.insert(0, "The run is incomplete, so it is neither tested nor plotted.")
        if run.spec.agent.knows_reference:
            remarks.append("It plays the reference solutions, and is not a model.")
        if any(d.part == "prompt" for d in differences(runs[0].spec, run.spec)):
            remarks.append(f"Its policy or tools differ from those of {names[runs[0].id]}.")
        if remarks:
            yield f"{names[run.id]}: {' '.join(remarks)}"


def _row(run: Run, name: str, k: int | None) -> Row:
    return Row(
        run=run.id,
        agent=name,
        complete=run.complete,
        planned=run.planned,
        passed=run.passed,
        failed=run.failed,
        undecided=run.undecided,
        cost_per_conversation=cost_per_conversation(run.results),
        cost_per_success=run.cost_per_success,
        pass_hat={level: rate for level, rate in run.pass_hat.items() if not k or level <= k},
    )


def _inert(value: object) -> object:
    """Keep a spreadsheet from taking text for a formula, also where it splits at semicolons."""
    if not isinstance(value, str):
        return value
    parts = one_line(value).split(";")
    starts = ("=", "+", "-", "@")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(starts) else part for part in parts)
