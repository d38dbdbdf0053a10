"""What differs between the setups of two runs, and whether their results can be compared."""

from dataclasses import dataclass

from .._util.words import counted, listed, short_commit
from ..message import Json
from ..runs.spec import ProtocolInfo, RunSpec, TaskFacts

TARGET = "expected end state"
_OF_THE_TEST = {
    "faults",
    "articles",
    "ignore",
    "skip_failed_reference",
    "app.writes",
    "app.outside",
    "app.tool_error",
    "app.settle",
    "app.stop_seconds",
}
"""The `parts` of a task that make it harder or easier, or decide what passes."""
_OUTSIDE_THE_VERSION = {"critical", "weight", "app.restart", "app.allow", "app.mount", "app.prices"}
"""The other `parts` that leave a task's version as it is."""


@dataclass(frozen=True)
class Difference:
    part: str
    """What differs, such as the commit, model, prompt, suite, protocol, grader or user."""
    detail: str
    comparable: bool = True
    """False if a difference in the results could come from this and not from the agent."""

    def __str__(self) -> str:
        return f"{self.part} ({self.detail})" if self.detail else self.part


def differences(old: RunSpec, new: RunSpec) -> list[Difference]:
    """List what differs between two specs.

    The policy and the tools are the agent's side of the test, so they may change.
    """
    found = []
    if old.commit != new.commit:
        commits = f"{short_commit(old.commit)} -> {short_commit(new.commit)}"
        found.append(Difference("commit", commits))
    if agent_identity(old) != agent_identity(new):
        found.append(_agent_difference(old, new))
    found += _suite_differences(old, new)
    graded = _differing(old, new, "grader", "grader_imports")
    if graded:
        detail = _renamed(old.judge.name, new.judge.name, listed(graded))
        found.append(Difference("grader", detail, comparable=False))
    if old.versions.user != new.versions.user:
        detail = _renamed(old.user.name, new.user.name, "its prompt, settings or personas")
        found.append(Difference("user", detail, comparable=False))
    if old.budgets != new.budgets:
        budgets = " -> ".join(str(spec.budgets or "the tasks' own") for spec in [old, new])
        found.append(Difference("budgets", budgets, comparable=False))
    return found


def _agent_difference(old: RunSpec, new: RunSpec) -> Difference:
    part = "agent"
    what = "its settings"
    if old.agent.is_model and new.agent.is_model:
        part = "model"
    elif old.versions.agent != new.versions.agent:
        what = "its source or prompts"
    return Difference(part, _renamed(old.agent.name, new.agent.name, what))


def _suite_differences(old: RunSpec, new: RunSpec) -> list[Difference]:
    shared = [task for task in new.tasks if task in old.tasks]
    prompts = _differing(old, new, "prompt")
    asked = _differing(old, new, "asks")
    moved = _differing(old, new, "target")
    parts: dict[str, list[str]] = {}
    for task in shared:
        for name in _differing_parts(old.task_facts[task], new.task_facts[task]):
            parts.setdefault(name, []).append(task)
    if "articles" in parts:  # which the version of the search covers
        parts.pop("search", None)
    explained = {task for name in parts.keys() - _OUTSIDE_THE_VERSION for task in parts[name]}
    unexplained = [
        task
        for task in shared
        if old.task_versions[task] != new.task_versions[task] and task not in explained
    ]

    found = []
    if prompts:
        found.append(Difference("prompt", "the policy or the tools' descriptions"))
    edited = [task for task in asked if task not in parts.get("faults", ())]
    if edited:
        edits = Difference("suite", f"edits to {listed(edited)}", comparable=False)
        found.append(_protocol_difference(old, new) or edits)
        parts.pop("protocol", None)  # which is left for runs that had no user to apply it to
    elif unexplained and not prompts:
        is_known = all(spec.task_facts[unexplained[0]].parts is not None for spec in [old, new])
        found.append(Difference("suite", "the tools' code" + ("" if is_known else " or a setting")))
    for name, tasks in parts.items():
        found.append(Difference(name, listed(tasks), comparable=name not in _OF_THE_TEST))
    if set(moved).difference(asked):
        found.append(Difference(TARGET, listed(moved), comparable=False))
    if not len(shared) == len(old.tasks) == len(new.tasks):
        sizes = f"{len(old.tasks)} -> {counted(len(new.tasks), 'task')}, {len(shared)} in common"
        found.append(Difference("selection", sizes, comparable=bool(shared)))
    return found


def _protocol_difference(old: RunSpec, new: RunSpec) -> Difference | None:
    """Another protocol changes what every task asks, which would read as edits to them all."""
    if old.recording or new.recording:  # nobody knows what it was played under
        return None
    before, after = (spec.protocol or ProtocolInfo("none", ()) for spec in [old, new])
    if before.version == after.version:
        return None
    detail = _renamed(before.name, after.name, f"{after.name}, with other texts or rules")
    return Difference("protocol", detail, comparable=False)


def _renamed(before: str, after: str, otherwise: str) -> str:
    if before == after:
        return otherwise
    return f"{before} -> {after}"


def _differing(old: RunSpec, new: RunSpec, *facts: str) -> list[str]:
    """The tasks of both specs that differ in any of these facts."""
    before = old.task_facts
    shared = (task for task in new.tasks if task in old.tasks)
    return [task for task in shared if not _agree(before[task], new.task_facts[task], facts)]


def _differing_parts(old: TaskFacts, new: TaskFacts) -> list[str]:
    if old.parts is None or new.parts is None:
        return []
    return sorted({name for name, _ in old.parts.items() ^ new.parts.items()})


def same_test(old: RunSpec, new: RunSpec, task: str) -> bool:
    """Whether a task asks, expects and grades the same in both specs."""
    if old.task_versions[task] != new.task_versions.get(task):
        return False
    before, after = old.task_facts[task], new.task_facts[task]
    if _OF_THE_TEST.intersection(_differing_parts(before, after)):
        return False
    return _agree(before, after, ("grader", "grader_imports", "target"))


def _agree(old: TaskFacts, new: TaskFacts, facts: tuple[str, ...]) -> bool:
    """A fact is compared only where both sides have it, since release 0.1.0 stored fewer."""
    for fact in facts:
        before, after = getattr(old, fact), getattr(new, fact)
        if before != after and before is not None and after is not None:
            return False
    return True


def agent_identity(spec: RunSpec) -> tuple[str, str | Json]:
    return spec.versions.agent, spec.agent.settings


def mismatch(found: list[Difference], baseline: str) -> str | None:
    """Why two runs cannot be compared, and the way to a baseline that can."""
    blocking = [difference for difference in found if not difference.comparable]
    if not blocking:
        return None
    if all(difference.part == "grader" for difference in blocking):
        way = f"grade the baseline's trials again with `agentgym regrade {baseline}`"
    else:
        way = "run the baseline's agent again with the present suite and user (`agentgym run`)"
    changed = " and the ".join(map(str, blocking))
    if any(difference.part == TARGET for difference in blocking):
        return (
            f"the {changed} changed: the reference now leaves other data behind, as when a tool or "
            f"the date has changed. If that is intended, re-baseline: {way}, and export it with "
            "`agentgym baseline`. --force compares them anyway"
        )
    return f"the {changed} changed. To re-baseline, {way}. --force compares them anyway"
