"""Find a run by its id, commit or branch, and the earlier runs of the same agent."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import InputError, clip
from ..report.changes import agent_identity, differences, same_test
from ..runs.journal import Slot
from ..runs.ledger import Attempt, Ledger
from ..runs.plan import git
from ..runs.run import Run
from ..runs.spec import RunSpec
from ..runs.writer import MAX_OUTAGES_IN_A_ROW
from .shifts import Results, added, plainly_differing

_COMMITS_BACK = 1000
_SMALLEST_ROUND = 5


def find_run(
    ledger: Ledger, name: str | None, suite: str | None = None, like: RunSpec | None = None
) -> Run:
    """Find a run by its id, or a full run by its commit or branch.

    A branch means its newest commit that has a full run, and None means the latest full run. Among
    several runs of one commit, the one that best fits the spec `like` is taken.
    """
    commits = _ancestors(name) if name else []
    if name and not commits and ledger.matching(name):
        return Run(ledger, name)
    for ids in _candidates(ledger, name, commits, suite):
        runs = (Run(ledger, id) for id in ids)
        full = [run for run in runs if is_full(run)]
        if full:
            return _choose(full, name, like)
    which = f" of {suite}" if suite else ""
    if name:
        which += (
            f" for {clip(name, 80)!r} (a run, commit or branch; "
            "one with uncommitted changes counts only by its id)"
        )
    raise InputError(
        f"the ledger {ledger.path} has no full run{which}; make one with `agentgym run`"
    )


def find_baseline(run: Run, name: str) -> Run:
    """Find the run of that name to compare `run` with."""
    return find_run(run.ledger, name, run.spec.suite.name, run.spec)


def _candidates(
    ledger: Ledger, name: str | None, commits: list[str], suite: str | None
) -> Iterator[list[str]]:
    """Groups of runs, the best first."""
    specs = ((id, spec) for id, spec in ledger.newest_runs() if suite in (None, spec.suite.name))
    if name is None:
        yield from ([id] for id, _ in specs)
        return
    by_commit: dict[str, list[str]] = {}
    for id, spec in specs:
        by_commit.setdefault(spec.commit or "", []).append(id)
    if not commits and len(name) >= 7:  # perhaps a commit that this clone lacks
        commits = [commit for commit in by_commit if commit.startswith(name) and commit.isalnum()]
    yield from (by_commit[commit] for commit in commits if commit in by_commit)


def is_full(run: Run) -> bool:
    """Whether a run played every trial that it planned, whatever the results were."""
    if run.spec.failed_in:
        return False
    return not run.gated and run.kind != "monitor" and not run.missing and run.finished > 0


def _why_not_full(run: Run) -> str:
    if run.spec.failed_in:
        return f"it has only the tasks that failed in run {run.spec.failed_in}"
    if run.gated:
        return "a gate chose when to stop it"
    if run.not_resumable:
        return f"it {run.not_resumable}"
    return f"finish it with `agentgym resume {run.id}`"


def _ancestors(name: str) -> list[str]:
    """The commits of a branch, newest first. A commit's hash gives only that commit."""
    if re.fullmatch(r"[0-9a-f]{1,6}|-.*|\d{8}-\d{6}.*", name):  # a run's id, or its end
        return []
    count = 1 if re.fullmatch(r"[0-9a-f]+", name) else _COMMITS_BACK
    return (
        git("rev-list", "--first-parent", f"--max-count={count}", f"{name}^{{commit}}", "--") or ""
    ).split()


def _choose(runs: list[Run], name: str | None, like: RunSpec | None) -> Run:
    if like:
        runs = [run for run in runs if run.spec.agent.name == like.agent.name] or runs
        runs = [
            run for run in runs if all(d.comparable for d in differences(run.spec, like))
        ] or runs
    kinds = {(run.spec.suite.name, run.spec.agent.name): run.id for run in runs}
    if len(kinds) > 1:
        choices = ", ".join(f"{id} ({agent} on {suite})" for (suite, agent), id in kinds.items())
        raise InputError(
            f"{name} has runs of several suites or agents; name one: {clip(choices, 600)}"
        )
    return runs[0]


@dataclass
class Pool:
    """The finished trials of a run, and of its agent's earlier full runs of the same test.

    An agent's identity can miss a change. So no later run counts, and nor does an earlier one where
    its results plainly differ.
    """

    spec: RunSpec
    """The spec of the requested run, with the tasks that other runs of its commit add."""
    runs: list[str] = field(default_factory=list)
    differing: list[str] = field(default_factory=list)
    """The runs that are left out for their results, wholly or for some tasks."""
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)
    """For each task, its scored and undecided trials, newest first."""
    played: Counter[str] = field(default_factory=Counter)
    """For each task, how many trials were played, finished or not."""
    reported: Counter[str] = field(default_factory=Counter)
    """How many of those met an outage that the agent's code or a tool reported."""
    unscored_left_out: bool = False
    """Whether it holds a run of release 0.1.0, which played any unscored trial again."""

    @classmethod
    def around(cls, run: Run) -> "Pool":
        if not is_full(run):
            raise InputError(
                f"run {run.id} is not a full run, so its figures would be biased: "
                f"{_why_not_full(run)}"
            )
        specs = {id: spec for id, spec in run.ledger.runs() if spec.kind != "monitor"}
        alike = {id: spec for id, spec in specs.items() if _setup(spec) == _setup(run.spec)}
        ids = list(specs)
        own = _origin(run.id, specs)
        so_far = set(ids[: ids.index(own) + 1])
        pool = cls(run.spec)
        # For each run that was played and each of its tasks, the runs that graded it.
        graded: dict[str, dict[str, list[Run]]] = {}
        seen: dict[object, str] = {}
        for id in reversed(alike):
            origin = _origin(id, specs)
            if origin not in so_far:
                continue
            other = run if id == run.id else Run(run.ledger, id)
            # An agent that uses the trial's seed repeats itself, and a copy is no new evidence.
            results = other.spec.seed, tuple((a.task, a.outcome) for a in other.results)
            is_copy = 0 < other.passed < other.finished and seen.get(results, origin) != origin
            if is_copy or not is_full(other):
                continue
            tasks = pool._admit(other.spec)
            if any(task not in graded.get(origin, {}) for task in tasks):
                pool.runs.append(id)
            for task in tasks:
                graded.setdefault(origin, {}).setdefault(task, []).append(other)
            if len(tasks) == len(other.spec.tasks):
                seen[results] = origin
        pool._leave_out_differing(graded, own)
        origins = {id: run if id == run.id else Run(run.ledger, id) for id in graded}
        copies = _possible_replays(origins, graded)
        for origin, gradings in graded.items():
            pool._add(origins[origin], gradings, copies[origin])
        pool.attempts = {
            task: pool.attempts[task] for task in pool.spec.tasks if pool.attempts.get(task)
        }
        return pool

    @cached_property
    def counts(self) -> dict[str, tuple[int, int]]:
        """For each task, how many trials passed and how many finished, undecided included."""
        return {
            task: (sum(a.outcome == "passed" for a in found), len(found))
            for task, found in self.attempts.items()
        }

    @property
    def undecided(self) -> int:
        return sum(attempt.undecided for found in self.attempts.values() for attempt in found)

    def _admit(self, other: RunSpec) -> list[str]:
        """The tasks of another run whose trials belong in the pool. Its spec gains any new ones."""
        tasks = dict(self.spec.tasks)
        facts = dict(self.spec.task_facts)
        versions = dict(self.spec.task_versions)
        self.spec = replace(self.spec, tasks=tasks, task_facts=facts, task_versions=versions)
        prompts = {known.prompt for known in facts.values()}
        same_commit = other.commit == self.spec.commit

        admitted = []
        for task in other.tasks:
            if task not in tasks and same_commit and other.task_facts[task].prompt in prompts:
                tasks[task] = other.tasks[task]
                facts[task] = other.task_facts[task]
                versions[task] = other.task_versions[task]
            if task in tasks and same_test(self.spec, other, task):
                # Where the run that was asked for lacks a fact, the rest must agree on it.
                facts[task] = facts[task].completed_by(other.task_facts[task])
                admitted.append(task)
        return admitted

    def _leave_out_differing(self, graded: dict[str, dict[str, list[Run]]], own: str) -> None:
        """Take out of `graded` what plainly differs from the run `own`.

        For a task that this run lacks, the newest run that has it stands in.
        """
        standard: Results = {}
        others: dict[str, Results] = {}
        for origin in sorted(graded, key=lambda id: id != own):
            for task, runs in graded[origin].items():
                passed = [attempt.outcome == "passed" for attempt in _first_verdicts(runs, task)]
                results = others.setdefault(origin, {}) if task in standard else standard
                results[task] = sum(passed), len(passed)
        since: list[str] = []
        for newest in others:
            since.append(newest)
            # Short runs may each say too little, so those so far are also tested as one.
            for group in [[newest], since]:
                for task in plainly_differing(standard, added(others[id] for id in group)):
                    for id in group:
                        if others[id].pop(task, None):
                            del graded[id][task]
                            self.differing.append(id)
        self.differing = list(dict.fromkeys(self.differing))
        used = {run.id for tasks in graded.values() for runs in tasks.values() for run in runs}
        self.runs = [id for id in self.runs if id in used]

    def _add(self, origin: Run, gradings: dict[str, list[Run]], copies: set[Slot]) -> None:
        """Add the trials of one run that was played, except `copies`, with its regrades."""
        slots = {(a.task, a.number) for a in origin.results if a.task in gradings} - copies
        self.played.update(task for task, _ in slots)
        self.reported.update(task for task, _ in met_reported_outage(origin) & slots)
        for task, runs in gradings.items():
            verdicts = [a for a in _first_verdicts(runs, task) if (task, a.number) not in copies]
            if origin.failed_before_outage[task]:
                # Others in their place got a second try, so these would make it easy to match.
                verdicts = [a for a in verdicts if not a.failed_before_outage] or verdicts
            self.attempts.setdefault(task, []).extend(verdicts)
            self.unscored_left_out |= origin.spec.task_facts[task].target is None
        if copies and not slots:
            unused = {run.id for runs in gradings.values() for run in runs}
            self.runs = [id for id in self.runs if id not in unused]


def _origin(id: str, specs: dict[str, RunSpec]) -> str:
    """The run in which a run's trials were played, which is another only for a regrade."""
    source = specs[id].regraded_from
    return _origin(source, specs) if source is not None and source in specs else id


def _possible_replays(
    origins: dict[str, Run], graded: dict[str, dict[str, list[Run]]]
) -> dict[str, set[Slot]]:
    """For each run that was played, the trials that may repeat another's through the cache.

    Only trials of the same seed, task and number share replies, so a run that replayed anything
    adds just those that no other has. Going by each trial's own replies would bias the pool, since
    whether a reply is in the cache can depend on how the trial went.
    """
    taken = defaultdict[int, set[Slot]](set)
    copies: dict[str, set[Slot]] = {}
    for run in sorted(origins.values(), key=lambda run: (run.cached["trials"] > 0, run.id)):
        slots = {
            (task, attempt.number)
            for task, runs in graded[run.id].items()
            for attempt in _first_verdicts(runs, task)
        }
        copies[run.id] = set()
        if run.cached["trials"]:
            copies[run.id] = slots & taken[run.spec.seed]
        taken[run.spec.seed] |= slots
    return copies


def met_reported_outage(run: Run) -> set[tuple[str, int]]:
    """The task and number of each trial that ever ended in a reported outage.

    An outage that hit a whole round is left out. It singled out no trial, so it hid nothing.
    """
    tries = Counter[tuple[str, int]]()
    rounds = defaultdict[tuple[int, int], list[Attempt]](list)
    for attempt in run.attempts:
        tries[attempt.task, attempt.number] += 1
        rounds[attempt.number, tries[attempt.task, attempt.number]].append(attempt)
    whole_round = max(_SMALLEST_ROUND, min(len(run.spec.tasks), MAX_OUTAGES_IN_A_ROW))
    found = set()
    for attempts in rounds.values():
        if len(attempts) < whole_round or not all(attempt.outage for attempt in attempts):
            found |= {(a.task, a.number) for a in attempts if a.unscored_kind == "reported outage"}
    return found


def _first_verdicts(gradings: list[Run], task: str) -> list[Attempt]:
    """Each trial as first scored, so that regrading with the same graders cannot lower a baseline.

    The gradings and the result are both newest first.
    """
    found: dict[int, Attempt] = {}
    for run in reversed(gradings):
        for attempt in run.finished_by_task[task]:
            if attempt.number not in found or found[attempt.number].undecided:
                found[attempt.number] = attempt
    return [found[number] for number in sorted(found, reverse=True)]


def _setup(spec: RunSpec) -> object:
    return (
        spec.suite.name,
        agent_identity(spec),
        spec.versions.user,
        spec.budgets,
        spec.recording,
    )
