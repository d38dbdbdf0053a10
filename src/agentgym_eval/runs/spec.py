"""The typed description of a run, and the JSON in which the ledger stores it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from .. import text
from .._util.files import fingerprint
from ..message import Json

RunKind = Literal["run", "regraded", "gate", "monitor", "recorded"]

MIXED = "changed during"
"""Starts the `settings` of an agent whose settings were not the same throughout its run."""


class SuiteInfo(NamedTuple):
    name: str
    source: str = ""
    """What `load_suite` takes to load it again. It is empty for a suite built in Python."""


class AgentInfo(NamedTuple):
    name: str
    spec: Any = None
    """What `choose_agent` takes to make it again, or None if it was a Python object."""
    knows_reference: bool = False
    is_model: bool | None = None
    """None where nobody knows, as for the agent of monitored conversations."""
    settings: str | Json = ""
    """A hash of the agent's settings. A monitor's run stores an empty object."""
    label: str | None = None

    def to_json(self) -> Json:
        data = self._asdict()
        if self.is_model is None:
            del data["is_model"]
        return data


class RoleInfo(NamedTuple):
    """The user or the judge of a run."""

    name: str
    spec: Any = None
    """The `user=` or `judge=` option that makes it again."""


class ProtocolInfo(NamedTuple):
    """The protocol that a run was played under. Its version is part of each task's `asks`."""

    name: str
    differences: Sequence[str]
    """What was still unlike the benchmark's own harness."""
    version: str = ""
    """Empty if the run had no user, and so none of the protocol."""
    guard: bool = True


class Versions(NamedTuple):
    agent: str = "unknown"
    user: str = "unknown"
    prompt: str = "unknown"
    suite: str = "unknown"
    grader: str = "unknown"


class TaskFacts(NamedTuple):
    """What reports and comparisons need to know of a task without loading its suite.

    The first five are hashes. One that was not stored is None: release 0.1.0 stored neither
    `grader_imports` nor `target`, and a monitored conversation has none of them.
    """

    asks: str | None = None
    prompt: str | None = None
    grader: str | None = None
    grader_imports: str | None = None
    target: str | None = None
    tier: str = ""
    tags: Sequence[str] = ()
    splits: Sequence[str] = ()
    critical: bool = False
    weight: float = 1
    template: str | None = None
    parts: Mapping[str, str] | None = None
    """The task's `parts`, or None if they were not stored."""

    def to_json(self) -> Json:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def completed_by(self, other: "TaskFacts") -> "TaskFacts":
        """These facts, with those that were not stored taken from `other`."""
        if None not in self[:5]:
            return self
        return other._replace(**self.to_json())


class _StoredFacts(Mapping[str, TaskFacts]):
    """Each task's facts, converted on first use, since most readers of a spec never need them."""

    def __init__(self, stored: Json) -> None:
        self._stored = stored

    @cached_property
    def _facts(self) -> dict[str, TaskFacts]:
        defaults = TaskFacts._field_defaults
        values = itemgetter(*TaskFacts._fields)
        return {task: TaskFacts._make(values(defaults | row)) for task, row in self._stored.items()}

    def __getitem__(self, task: str) -> TaskFacts:
        return self._facts[task]

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)


class Schedule(NamedTuple):
    """The size and kind of test with which a gate began."""

    trials: int
    k: int
    sequential: bool


class GateInfo(NamedTuple):
    """What a later gate needs to continue this one."""

    schedule: Schedule | None = None
    tree: str | None = None
    """A hash of the working tree, or None if it could not all be seen."""
    outputs: Sequence[str] = ()
    """The files that the verdict was written to."""
    beside: str | None = None
    """In a run of the baseline's agent, the candidate's run that it is interleaved with."""

    @classmethod
    def from_json(cls, data: Json) -> "GateInfo":
        schedule = None
        if "schedule" in data:
            schedule = Schedule(**data["schedule"])
        return cls(
            schedule=schedule,
            tree=data.get("tree"),
            outputs=data.get("outputs", ()),
            beside=data.get("beside"),
        )

    def to_json(self) -> Json:
        if self.beside is not None:
            return {"beside": self.beside}
        if self.schedule is None:
            return {}
        return {"schedule": self.schedule._asdict(), "tree": self.tree, "outputs": self.outputs}


class ConversationFacts(NamedTuple):
    """What a monitor's run keeps about one conversation, apart from its trial."""

    day: str
    size: int
    """How many messages it has, or 0 if too little was recorded."""
    exported: bool
    pending: int


class MonitorInfo(NamedTuple):
    """What a monitor checked, and by which rules."""

    conversations: Mapping[str, Sequence[Any]]
    """The fields of each conversation's facts, by its id. `facts` names them."""
    sample: float
    rules: list[str]
    rubrics: list[str]
    asked: list[str]
    """The rubrics that a judge can answer without a world."""

    def facts(self, conversation: str) -> ConversationFacts:
        return ConversationFacts._make(self.conversations[conversation])

    def to_json(self) -> Json:
        conversations = {id: list(facts) for id, facts in self.conversations.items()}
        return self._asdict() | {"conversations": conversations}


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSpec:
    """Who plays which tasks in a run, and the version of everything that decides its results."""

    suite: SuiteInfo
    agent: AgentInfo
    user: RoleInfo
    judge: RoleInfo
    versions: Versions
    tasks: Mapping[str, int]
    """How many trials each task gets."""
    task_facts: Mapping[str, TaskFacts]
    task_versions: Mapping[str, str] = field(default_factory=dict)
    start_versions: Mapping[str, str] = field(default_factory=dict)
    persona: Any = None
    trials: int | None = None
    """The `trials` option, or None if each task has its own number."""
    seed: int = 0
    budgets: Json = field(default_factory=dict)
    commit: str | None = None
    max_cost: float | None = None
    reader: int = text.VERSION
    """The version of the reader of language that its graders used."""
    cache: str | None = None
    """The folder of models' replies with which the run began, which a resume uses too."""
    protocol: ProtocolInfo | None = None
    failed_in: str | None = None
    """The run whose failed tasks were selected for this one."""

    gate: GateInfo | None = None
    """Set if a gate chose which trials to play. A regrade of such a run keeps it."""
    regraded_from: str | None = None
    """The id of the run whose trials were graded again."""
    graded_versions: Mapping[str, str] | None = None
    """In a regrade, each task's version when it was graded, which may be newer than when played."""
    recording: str | None = None
    """Where the conversations came from, if they were not played here. A monitor's run has one."""
    monitor: MonitorInfo | None = None

    @property
    def kind(self) -> RunKind:
        """What made the run."""
        if self.regraded_from is not None:
            return "regraded"
        if self.gate is not None:
            return "gate"
        if self.monitor is not None:
            return "monitor"
        if self.recording is not None:
            return "recorded"
        return "run"

    @property
    def gated(self) -> bool:
        """Whether a gate chose the trials, as in a gate's own run or a regrade of one."""
        return self.gate is not None

    @property
    def selection(self) -> str:
        """What a reader of the figures must know, if the tasks were chosen for having failed."""
        if self.failed_in is None:
            return ""
        return (
            f"Selected: only tasks that failed in run {self.failed_in}. These figures are not the "
            "suite's, and some of the tasks will do better by chance alone."
        )

    def amended(self, changes: Json) -> "RunSpec":
        """This spec with what a resume has changed: more `trials`, or the agent's `settings`."""
        spec = self
        if "settings" in changes:
            spec = replace(spec, agent=spec.agent._replace(settings=changes["settings"]))
        if "trials" in changes:
            # Merged ledgers may hold several changes in any order.
            trials = max(changes["trials"], *spec.tasks.values())
            spec = replace(spec, trials=trials, tasks=dict.fromkeys(spec.tasks, trials))
        return spec

    @classmethod
    def from_json(cls, data: Json) -> "RunSpec":
        gate = None
        if "gate" in data:
            gate = GateInfo.from_json(data["gate"])
        monitor = None
        if "monitor" in data:
            monitor = MonitorInfo(**data["monitor"])
        protocol = None
        if "protocol" in data:
            protocol = ProtocolInfo(**data["protocol"])
        return cls(
            suite=SuiteInfo(**data["suite"]),
            agent=AgentInfo(**data["agent"]),
            user=RoleInfo(**data["user"]),
            judge=RoleInfo(**data["judge"]),
            versions=Versions(**data["versions"]),
            tasks=data["tasks"],
            task_facts=_StoredFacts(data["task_facts"]),
            task_versions=data["task_versions"],
            start_versions=data["start_versions"],
            persona=data.get("persona"),
            trials=data.get("trials"),
            seed=data["seed"],
            budgets=data.get("budgets", {}),
            commit=data["commit"],
            max_cost=data.get("max_cost"),
            reader=data.get("reader", 1),
            cache=data.get("cache"),
            protocol=protocol,
            failed_in=data.get("failed_in"),
            gate=gate,
            regraded_from=data.get("regraded"),
            graded_versions=data.get("graded_versions"),
            recording=data.get("recorded"),
            monitor=monitor,
        )

    def to_json(self) -> Json:
        """The spec as the ledger stores it. Each kind of run has only the keys that apply to it."""
        data: Json = {
            "suite": self.suite._asdict(),
            "agent": self.agent.to_json(),
            "user": self.user._asdict(),
            "persona": self.persona,
            "judge": self.judge._asdict(),
            "trials": self.trials,
            "tasks": self.tasks,
            "task_versions": self.task_versions,
            "start_versions": self.start_versions,
            "task_facts": {task: facts.to_json() for task, facts in self.task_facts.items()},
            "seed": self.seed,
            "budgets": self.budgets,
            "commit": self.commit,
            "versions": self.versions._asdict(),
        }
        if self.gate is not None:
            data["gate"] = self.gate.to_json()
        elif self.recording is not None:
            data["recorded"] = self.recording
        else:
            data["max_cost"] = self.max_cost
        if self.reader != 1:
            data["reader"] = self.reader
        if self.cache is not None:
            data["cache"] = self.cache
        if self.protocol is not None and self.recording is None:
            data["protocol"] = self.protocol._asdict()
        if self.failed_in is not None:
            data["failed_in"] = self.failed_in
        if self.regraded_from is not None:
            data["regraded"] = self.regraded_from
        if self.graded_versions is not None:
            data["graded_versions"] = self.graded_versions
        if self.monitor is not None:
            data["monitor"] = self.monitor.to_json()
            del data["persona"], data["trials"], data["budgets"]
        return data


def trial_seed(run_seed: int, task: str, number: int) -> int:
    """The seed of one trial, which depends on neither the order of play nor the process."""
    return int(fingerprint(str(run_seed), task, number), 16)
