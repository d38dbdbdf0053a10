"""Work out what the earlier gates of one candidate mean for this one.

A gate that exits 0 closes its runs, and the next gate plays afresh. A block stands on the same
working tree. On another the agent may have been fixed in a way that its identity misses, so the
gate plays afresh, and lifts the block if the results are plainly better. Any other run stopped
short, and is open. An open run is continued if the working tree is unchanged. Otherwise its trials
can still block, but they cannot clear the candidate.

How a gate ended is stored as a label in the ledger, so that `merge` copies it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from .._util.files import fingerprint
from ..errors import InputError
from ..message import Json
from ..report.changes import agent_identity, same_test
from ..runs.ledger import Ledger
from ..runs.plan import Plan
from ..runs.run import Run
from ..runs.spec import GateInfo, RunSpec, Schedule
from ..runs.writer import RunWriter
from .shifts import added, plainly_better

_ABOUT_SINGLE_TASKS = ("critical", "forbidden", "collapse")


def earlier_outputs(ledger: Ledger) -> list[str]:
    """The files that any gate in this ledger wrote its verdict to."""
    return [file for _, spec in ledger.runs() if spec.gate for file in spec.gate.outputs]


class Earlier:
    """The earlier gates of the same agent, user and budgets, on any tasks of the same suite."""

    def __init__(self, ledger: Ledger, plan: Plan, gate: GateInfo) -> None:
        self._ledger = ledger
        self._gate = gate
        self._plan = plan
        self._specs: dict[str, RunSpec] = {}
        self._gates: dict[str, GateInfo] = {}
        for id, stored in ledger.runs():
            if stored.gate is not None:
                self._specs[id] = stored
                self._gates[id] = stored.gate
        self._own = {
            id: stored
            for id, stored in self._specs.items()
            if _candidate(stored) == _candidate(plan.spec) and self._gates[id].beside is None
        }
        self._endings = [label for label in ledger.labels() if label.get("gate") in self._own]
        self._present = cache(self._present_spec)
        closed = {id for ending in self._endings for id in ending.get("settles", [])}
        self._blocks = [
            ending
            for ending in self._endings
            if "check" in ending and self._unchanged(ending["gate"])
        ]
        # The trials behind a block on another tree would only repeat it, so they are not carried.
        self._behind = {
            ending["gate"]: self._runs_behind(ending["gate"], closed)
            for ending in self._blocks
            if not self._same_tree(ending["gate"])
        }
        aside = {id for ids in self._behind.values() for id in ids}
        self._related = [
            id
            for id, stored in self._own.items()
            if stored.tasks.keys() & plan.spec.tasks.keys() and id not in aside
        ]
        self._open = [id for id in self._related if id not in closed and self._unchanged(id)]

    @property
    def schedule(self) -> Schedule | None:
        """The trials, k and kind of test of the oldest gate that is still open."""
        if not self._open:
            return None
        return self._gates[self._open[0]].schedule

    def standing(self, terms: Callable[[str], Json]) -> Json | None:
        """Find the ending of a gate whose verdict still stands, whichever tasks it played.

        `terms` gives the present settings that a check depends on.
        """
        for ending in self._blocks:
            if ending["terms"] == terms(ending["check"]) and self._same_tree(ending["gate"]):
                return ending
        return None

    def unlifted(self, run: Run, terms: Callable[[str], Json]) -> Json | None:
        """Find the ending of a block on another tree that `run` does not plainly improve on.

        Passing is not enough, or any new file would buy an unchanged agent another try.
        """
        for ending, tasks in self._to_lift(terms):
            since = [Run(self._ledger, run.id), *(old for old, _ in self.carried(run))]
            behind = [Run(self._ledger, id) for id in self._behind[ending["gate"]]]
            new, old = (added(each.tallies for each in runs) for runs in [since, behind])
            if not plainly_better(new, old, sorted(tasks)):
                return ending
        return None

    def open_run(self) -> Run:
        """Return the run to continue, or else a new run with seeds that no earlier one had."""
        spec = self._plan.spec
        if self._open and self._open[-1] == self._related[-1]:
            last = self._own[self._open[-1]]
            if self._same_tree(self._open[-1]) and last.tasks.keys() == spec.tasks.keys():
                return Run(self._ledger, self._open[-1])
        for id in self._open:
            RunWriter(Run(self._ledger, id)).recover()
        seed = spec.seed
        if self._own:
            seed = int(fingerprint(str(seed), len(self._own)), 16)
        return RunWriter.create(self._ledger, replace(spec, gate=self._gate, seed=seed)).run

    def open_beside(self, run: Run, plan: Plan) -> Run:
        """The run of the baseline's agent that is interleaved with `run`."""
        for id, gate in self._gates.items():
            if gate.beside == run.id and _candidate(self._specs[id]) == _candidate(plan.spec):
                return Run(self._ledger, id)
        spec = replace(plan.spec, gate=GateInfo(beside=run.id))
        return RunWriter.create(self._ledger, spec).run

    def carried(self, run: Run) -> list[tuple[Run, set[str]]]:
        """The earlier runs whose trials still count against the candidate, with their tasks.

        For each task, that is every run since the oldest open one.
        """
        spec = self._plan.spec
        open_tasks: set[str] = set()
        found = []
        for id in self._related:
            stored = self._own[id]
            shared = stored.tasks.keys() & spec.tasks.keys()
            if id in self._open:
                open_tasks |= shared
            tasks = {task for task in shared & open_tasks if same_test(stored, spec, task)}
            if tasks and id != run.id:
                found.append((Run(self._ledger, id), tasks))
        return found

    def carried_beside(
        self, carried: list[tuple[Run, set[str]]], plan: Plan
    ) -> list[tuple[Run, set[str]]]:
        """The runs of the baseline's agent that were interleaved with the carried runs."""
        tasks = {run.id: counting for run, counting in carried}
        return [
            (Run(self._ledger, id), tasks[gate.beside])
            for id, gate in self._gates.items()
            if gate.beside in tasks and _candidate(self._specs[id]) == _candidate(plan.spec)
        ]

    def close_runs(self, run: Run, terms: Callable[[str], Json]) -> None:
        """Record that the gate exited 0, which ends the runs and the blocks that it covers.

        An open run with further tasks stays open. Otherwise selecting fewer tasks would end it.
        """
        played = self._plan.spec.tasks.keys()
        covered = [id for id in self._open if self._own[id].tasks.keys() <= played]
        lifts = [ending["gate"] for ending, tasks in self._to_lift(terms) if tasks <= played]
        self._ledger.add_labels(
            [{"gate": run.id, "settles": sorted({run.id, *covered}), "lifts": lifts}]
        )

    def let_stand(self, run: Run, check: str, terms: Json, verdict: Json) -> None:
        self._ledger.add_labels(
            [{"gate": run.id, "check": check, "terms": terms, "verdict": verdict}]
        )

    def _to_lift(self, terms: Callable[[str], Json]) -> Iterator[tuple[Json, set[str]]]:
        """Each block of another tree that concerns the present tasks, with all that it concerns."""
        lifted = {id for ending in self._endings for id in ending.get("lifts", [])}
        for ending in self._blocks:
            id = ending["gate"]
            if id in lifted or id not in self._behind or ending["terms"] != terms(ending["check"]):
                continue
            tasks = set(self._own[id].tasks)
            if ending["check"] in _ABOUT_SINGLE_TASKS:
                tasks = set(ending["verdict"]["blamed"]) or tasks
            if not tasks.isdisjoint(self._plan.spec.tasks):
                yield ending, tasks

    def _same_tree(self, id: str) -> bool:
        return self._gate.tree is not None and self._gate.tree == self._gates[id].tree

    def _runs_behind(self, blocked: str, closed: set[str]) -> list[str]:
        """A run that was blocked, and the earlier ones of its tasks that had not cleared."""
        ids = list(self._own)
        tasks = self._own[blocked].tasks.keys()
        earlier = [id for id in ids[: ids.index(blocked)] if self._own[id].tasks.keys() <= tasks]
        return [*(id for id in earlier if id not in closed and self._unchanged(id)), blocked]

    def _unchanged(self, id: str) -> bool:
        """Whether every task of a run is as it was, including those that are not selected now."""
        stored = self._own[id]
        present = self._present(frozenset(stored.tasks))
        return present is not None and all(
            same_test(stored, present, task) for task in stored.tasks
        )

    def _present_spec(self, tasks: frozenset[str]) -> RunSpec | None:
        if tasks <= self._plan.spec.tasks.keys():
            return self._plan.spec
        try:
            return replace(self._plan, suite=self._plan.suite.select(sorted(tasks))).spec
        except InputError:  # one of them is gone
            return None


def _candidate(spec: RunSpec) -> object:
    return spec.suite.name, agent_identity(spec), spec.versions.user, spec.budgets
