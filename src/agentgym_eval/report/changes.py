"""What differs between the setups of two runs, and whether their results can be compared."""

from dataclasses import dataclass

from ..core.message import Json
from .words import counted, listed, short_commit


@dataclass(frozen=True)
class Difference:
    part: str
    """commit, model, agent, prompt, suite, grader, user or budgets."""
    detail: str
    comparable: bool = True
    """False if a difference in the results could come from this and not from the agent."""

    def __str__(self) -> str:
        return f"{self.part} ({self.detail})" if self.detail else self.part


def differences(old: Json, new: Json) -> list[Difference]:
    """From two plans. The policy and the tools are the agent's side of the test, so they may change."""
    shared = [task for task in new["tasks"] if task in old["tasks"]]

    def edited(fact: str) -> list[str]:
        return [task for task in shared if old["task_facts"][task][fact] != new["task_facts"][task][fact]]

    def names(role: str, otherwise: str) -> str:
        before, after = old[role]["name"], new[role]["name"]
        return otherwise if before == after else f"{before} -> {after}"

    found = []
    if old["commit"] != new["commit"]:
        found.append(Difference("commit", f"{short_commit(old['commit'])} -> {short_commit(new['commit'])}"))
    if agent_identity(old) != agent_identity(new):
        part = "model" if old["agent"]["is_model"] and new["agent"]["is_model"] else "agent"
        same_source = part == "model" or old["versions"]["agent"] == new["versions"]["agent"]
        found.append(Difference(part, names("agent", "its settings" if same_source else "its source or prompts")))
    if prompts := edited("prompt"):
        found.append(Difference("prompt", "the policy or the tools' descriptions"))
    if asked := edited("asks"):
        found.append(Difference("suite", f"edits to {listed(asked)}", comparable=False))
    elif not prompts and any(old["task_versions"][task] != new["task_versions"][task] for task in shared):
        found.append(Difference("suite", "the tools' code"))
    if not len(shared) == len(old["tasks"]) == len(new["tasks"]):
        sizes = f"{len(old['tasks'])} -> {counted(len(new['tasks']), 'task')}, {len(shared)} in common"
        found.append(Difference("suite", sizes, comparable=bool(shared)))
    if graded := edited("grader"):
        found.append(Difference("grader", names("judge", listed(graded)), comparable=False))
    if old["versions"]["user"] != new["versions"]["user"]:
        found.append(Difference("user", names("user", "its prompt, settings or personas"), comparable=False))
    if old["budgets"] != new["budgets"]:
        budgets = " -> ".join(str(plan["budgets"] or "the tasks' own") for plan in [old, new])
        found.append(Difference("budgets", budgets, comparable=False))
    return found


def agent_identity(plan: Json) -> tuple[str, str]:
    return plan["versions"]["agent"], plan["agent"]["settings"]


def mismatch(found: list[Difference], baseline: str) -> str | None:
    """Why two runs cannot be compared, and the way to a baseline that can."""
    if not (blocking := [difference for difference in found if not difference.comparable]):
        return None
    if all(difference.part == "grader" for difference in blocking):
        way = f"grade the baseline's trials again with `agentgym regrade {baseline}`"
    else:
        way = "run the baseline's agent again with the present suite and user (`agentgym run`)"
    changed = " and the ".join(map(str, blocking))
    return f"the {changed} changed. To re-baseline, {way}. --force compares them anyway"
