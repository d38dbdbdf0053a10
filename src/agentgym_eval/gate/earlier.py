"""What the earlier gates of one candidate mean for this one.

A gate that exits 0 settles its runs, and the next plays afresh. A block stands. Any other run is open: it stopped
short. It is continued if the working tree is unchanged. If not, its trials can still block, but they clear nothing.

How a gate ended is kept among the ledger's labels, as one about a run, and so travels with `merge`.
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
from ..runs.spending import Spending
from ..runs.writer import RunWriter


class Earlier:
    """The gates that the same agent has met, with the same user and budgets, on any tasks of the same suite."""

    def __init__(self, ledger: Ledger, plan: Plan) -> None:
        self._ledger, self._plan = ledger, plan
        self._gates = {id: stored for id, stored in ledger.runs() if "gate" in stored}
        self._own = {
            id: stored
            for id, stored in self._gates.items()
            if _candidate(stored) == _candidate(plan.record) and "beside" not in stored["gate"]
        }
        self._endings = [label for label in ledger.labels() if label.get("gate") in self._own]
        self._present = cache(self._present_plan)
        settled = {id for ending in self._endings for id in ending.get("settles", [])}
        self._related = [
            id
            for id, stored in self._own.items()
            if stored["tasks"].keys() & plan.record["tasks"].keys()
        ]
        self._open = [id for id in self._related if id not in settled and self._unchanged(id)]

    @property
    def outputs(self) -> list[str]:
        """The files that any gate in this ledger wrote its verdict to."""
        return [
            file for stored in self._gates.values() for file in stored["gate"].get("outputs", [])
        ]

    @property
    def schedule(self) -> Json | None:
        """The trials, k and kind of test of the oldest gate that is still open."""
        return self._own[self._open[0]]["gate"]["schedule"] if self._open else None

    def standing(self, terms: Callable[[str], Json]) -> Json | None:
        """The ending of a gate whose verdict stands, on whichever tasks. `terms` says what a check rests on now."""
        for ending in self._endings:
            if (
                "check" in ending
                and ending["terms"] == terms(ending["check"])
                and self._unchanged(ending["gate"])
            ):
                return ending
        return None

    def open_run(self, gate: Json) -> Run:
        """The run to continue, or else a new one, whose trials have seeds that no earlier one had."""
        record = self._plan.record
        if self._open and self._open[-1] == self._related[-1]:
            last = self._own[self._open[-1]]
            same_tree = gate["tree"] is not None and gate["tree"] == last["gate"].get("tree")
            if same_tree and last["tasks"].keys() == record["tasks"].keys():
                return Run(self._ledger, self._open[-1])
        for id in (
            self._open
        ):  # a writer refuses a run that is being played, and stores what a kill left in flight
            RunWriter(
                replace(self._plan, seed=self._own[id]["seed"]),
                Run(self._ledger, id),
                Spending(None),
            )
        seed = (
            int(fingerprint(str(record["seed"]), len(self._own)), 16)
            if self._own
            else record["seed"]
        )
        return Run(self._ledger, self._ledger.add_run(record | {"gate": gate, "seed": seed}))

    def open_beside(self, run: Run, plan: Plan) -> Run:
        """The run of the baseline's agent that is interleaved with `run`."""
        for id, stored in self._gates.items():
            if stored["gate"].get("beside") == run.id and _candidate(stored) == _candidate(
                plan.record
            ):
                return Run(self._ledger, id)
        return Run(self._ledger, self._ledger.add_run(plan.record | {"gate": {"beside": run.id}}))

    def carried(self, run: Run) -> list[tuple[Run, set[str]]]:
        """The runs before this one whose trials still count against the candidate, each with those tasks.

        For each task, that is every run since the oldest open one.
        """
        record, unsettled, found = self._plan.record, set[str](), []
        for id in self._related:
            stored = self._own[id]
            shared = stored["tasks"].keys() & record["tasks"].keys()
            if id in self._open:
                unsettled |= shared
            tasks = {task for task in shared & unsettled if same_test(stored, record, task)}
            if tasks and id != run.id:
                found.append((Run(self._ledger, id), tasks))
        return found

    def carried_beside(
        self, carried: list[tuple[Run, set[str]]], plan: Plan
    ) -> list[tuple[Run, set[str]]]:
        """The same for the baseline's agent, where it was interleaved with those runs."""
        tasks = {run.id: counting for run, counting in carried}
        return [
            (Run(self._ledger, id), tasks[stored["gate"]["beside"]])
            for id, stored in self._gates.items()
            if stored["gate"].get("beside") in tasks
            and _candidate(stored) == _candidate(plan.record)
        ]

    def settle(self, run: Run) -> None:
        """Record that the gate exited 0. An open run with further tasks stays open, or choosing tasks would end it."""
        covered = [
            id
            for id in self._open
            if self._own[id]["tasks"].keys() <= self._plan.record["tasks"].keys()
        ]
        self._ledger.add_labels([{"gate": run.id, "settles": sorted({run.id, *covered})}])

    def let_stand(self, run: Run, check: str, terms: Json, verdict: Json) -> None:
        self._ledger.add_labels(
            [{"gate": run.id, "check": check, "terms": terms, "verdict": verdict}]
        )

    def _unchanged(self, id: str) -> bool:
        """Whether every task of a run is as it was, including those that are not selected now."""
        stored = self._own[id]
        present = self._present(frozenset(stored["tasks"]))
        return present is not None and all(
            same_test(stored, present, task) for task in stored["tasks"]
        )

    def _present_plan(self, tasks: frozenset[str]) -> Json | None:
        if tasks <= self._plan.record["tasks"].keys():
            return self._plan.record
        try:
            return replace(self._plan, suite=self._plan.suite.select(sorted(tasks))).record
        except InputError:  # one of them is gone
            return None


def _candidate(plan: Json) -> object:
    return plan["suite"]["name"], agent_identity(plan), plan["versions"]["user"], plan["budgets"]
