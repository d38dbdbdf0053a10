"""Work out what the earlier gates of one candidate mean for this one.

A gate that exits 0 closes its runs, and the next gate plays afresh. A block stands. Any other run
stopped short, and is open. An open run is continued if the working tree is unchanged. Otherwise its
trials can still block, but they cannot clear the candidate.

How a gate ended is stored as a label in the ledger, so that `merge` copies it.
"""

from collections.abc import Callable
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


class Earlier:
    """The earlier gates of the same agent, user and budgets, on any tasks of the same suite."""

    def __init__(self, ledger: Ledger, plan: Plan) -> None:
        self._ledger = ledger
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
        self._related = [
            id for id, stored in self._own.items() if stored.tasks.keys() & plan.spec.tasks.keys()
        ]
        self._open = [id for id in self._related if id not in closed and self._unchanged(id)]

    @property
    def outputs(self) -> list[str]:
        """The files that any gate in this ledger wrote its verdict to."""
        return [file for gate in self._gates.values() for file in gate.outputs]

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
        for ending in self._endings:
            if (
                "check" in ending
                and ending["terms"] == terms(ending["check"])
                and self._unchanged(ending["gate"])
            ):
                return ending
        return None

    def open_run(self, gate: GateInfo) -> Run:
        """Return the run to continue, or else a new run with seeds that no earlier one had."""
        spec = self._plan.spec
        if self._open and self._open[-1] == self._related[-1]:
            last = self._own[self._open[-1]]
            same_tree = gate.tree is not None and gate.tree == self._gates[self._open[-1]].tree
            if same_tree and last.tasks.keys() == spec.tasks.keys():
                return Run(self._ledger, self._open[-1])
        for id in self._open:
            RunWriter(Run(self._ledger, id)).recover()
        seed = spec.seed
        if self._own:
            seed = int(fingerprint(str(seed), len(self._own)), 16)
        return RunWriter.create(self._ledger, replace(spec, gate=gate, seed=seed)).run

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

    def close_runs(self, run: Run) -> None:
        """Record that the gate exited 0, which closes the runs that it covers.

        An open run with further tasks stays open. Otherwise selecting fewer tasks would end it.
        """
        covered = [
            id for id in self._open if self._own[id].tasks.keys() <= self._plan.spec.tasks.keys()
        ]
        self._ledger.add_labels([{"gate": run.id, "settles": sorted({run.id, *covered})}])

    def let_stand(self, run: Run, check: str, terms: Json, verdict: Json) -> None:
        self._ledger.add_labels(
            [{"gate": run.id, "check": check, "terms": terms, "verdict": verdict}]
        )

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
