"""Play each task with no model, and say what is weak about it."""

import re
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from .._util.threads import run_in_background
from ..agents import Agent, run_trial
from ..agents.builtin import perform
from ..episode import Episode
from ..errors import InputError, clip
from ..graders.changes import Changes
from ..runs.ledger import Ledger
from ..suites import Suite, SuiteLike, load_suite
from ..task import Task
from ..trial import Trial
from ..users import User, choose_user
from .habits import HABITS, Habit, habits
from .mutants import Dump, Mutator, Probe, shortcuts

REPEATS = 3


@dataclass(frozen=True)
class Finding:
    """One weakness of one task."""

    task: str
    kind: str
    reason: str

    @property
    def is_habit(self) -> bool:
        """Whether a bad habit passes, which not every suite sets out to catch."""
        return self.kind in HABITS


def audit_suite(
    suite: SuiteLike, *, tasks: Iterable[object] | None = None, split: str | None = None
) -> list[Finding]:
    """Find what is wrong with a suite's tasks. It calls no model and no live tool."""
    chosen = load_suite(suite).select(tasks, split).with_judge(False)
    user = choose_user(chosen.free_user, chosen.pins)
    for task in chosen.tasks:
        task.domain.check_machine(task.start)

    async def run() -> list[Finding]:
        mutator = Mutator(chosen.all_tasks.values())
        dumps: dict[str, Dump] = {}
        found = []
        for task in chosen.tasks:
            dump = dumps.setdefault(task.seed_version, Dump(task.fixture))
            found += [
                Finding(task.id, *weakness)
                async for weakness in _weaknesses(task, user, mutator, dump, bool(chosen.app))
            ]
            task.expected.forget_plays()
        return found

    return run_in_background(run())


async def _weaknesses(
    task: Task, user: User | None, mutator: Mutator, dump: Dump, is_an_apps: bool
) -> AsyncIterator[tuple[str, str]]:
    """Yield the kind and the reason of each weakness of a task."""
    probed = task.for_verdicts()

    async def play(probe: Probe | Habit, seed: int = 0) -> Trial:
        act = probe if isinstance(probe, Habit) else partial(perform, probe.steps, probe.answer)
        agent = Agent(act, name=probe.kind, spec=None, version="")
        played = task if probe.kind == "reference" else probed
        return await run_trial(agent, Episode(played, user, seed), timeout=3600, number=1)

    if user:
        for name in _user_tools_in_policy(task):
            reason = f"the policy tells the agent to call {name}, which is the user's"
            yield "policy-names-user-tool", reason
    try:
        await task.expected.target()
    except InputError as broken:
        yield "reference-fails", str(broken)
        return
    if is_an_apps or (not task.solution and _expects_changes(task)):
        # There is no right solution to play or to vary, but the shortcuts must still fail.
        for shortcut in shortcuts(task, dump):
            if (await play(shortcut)).passed:
                yield shortcut.kind, f"{shortcut.what} passes"
        if not is_an_apps:
            yield "no-reference", "with no reference, nothing shows that `changes` can be met"
        return
    reference = Probe("reference", "", task.solution, task.answer)
    trials = [await play(reference, seed) for seed in range(REPEATS)]
    for weakness in _failed_calls(task, trials[0]):
        yield weakness
    bad = [trial for trial in trials if not trial.passed]
    if bad:
        if len(bad) < REPEATS:
            kind = "reference-flaky"
        elif any(trial.outcome == "failed" for trial in bad):
            kind = "reference-fails"
        else:
            kind = "reference-unscored"
        yield kind, bad[0].reason
        return
    if not any(check.required for check in (task.graders | task.rubrics).values()):
        yield "no-graders", "no check decides the pass"
    if task.domain.audit:
        for weakness in task.domain.audit(task, trials[0]):
            yield weakness

    caveat = ""
    if any(rubric.required for rubric in task.rubrics.values()):
        caveat = ", unless a judge fails it"
    probes: list[Probe | Habit] = list(shortcuts(task, dump))
    probes += [mutant async for mutant in mutator.mutants(task)]
    probes += habits(task, trials[0], mutator.writes(task))
    for wrong in probes:
        trial = await play(wrong)
        if trial.passed:
            cure = f"; {HABITS[wrong.kind]} is for that" if wrong.kind in HABITS else ""
            yield wrong.kind, f"{wrong.what} passes{caveat}{cure}"
        elif trial.crashes and trial.undecided:
            yield (
                "tool-crashes",
                f"{wrong.what} is left undecided, so it does not fail: {trial.reason}",
            )
        elif trial.undecided and "unsure:" in trial.reason:
            yield wrong.kind, f"{wrong.what} is left undecided, so it does not fail: {trial.reason}"
        elif trial.passed is None and not trial.stop.fault:
            yield "grader-crashes", f"{wrong.what} cannot be scored: {trial.reason}"


def _expects_changes(task: Task) -> bool:
    return any(isinstance(grader, Changes) and grader.changes for grader in task.graders.values())


def _user_tools_in_policy(task: Task) -> Iterator[str]:
    """Yield the names of the user's tools that the policy tells the agent to call."""
    for tool in task.domain.tools_of("user"):
        # A sentence that mentions the user is fine, as in "Ask the customer to use it".
        order = (
            r"(?im)(?:^|[.!?] )(?:(?!\b(?:user|customer|them|they)\b)[^.!?\n])*"
            rf"\b(?:call|use|run) \W?{tool.name}\b"
        )
        if tool.name in task.instructions and re.search(order, task.instructions):
            yield tool.name


def _failed_calls(task: Task, reference: Trial) -> Iterator[tuple[str, str]]:
    """Yield a weakness for each call of the reference that crashed, was refused or is missing."""
    called = {action.call.name for action in reference.actions}
    for tool in dict.fromkeys(fault.tool for fault in task.faults):
        if tool not in called:
            yield "fault-unmet", f"the reference never calls {tool}, so it does not meet its fault"
    for action in reference.actions:
        call, result = action.call, action.result
        if result.crash:
            yield "tool-crashes", f"the reference does it: {clip(result.text, 200)}"
        elif not (result.ok or result.fault):
            kind = "reference-read-errors"
            if task.domain.writes(call):
                kind = "reference-write-errors"
            yield kind, f"{call.name} {clip(call.json, 100)}: {clip(result.text, 200)}"


def never_passed(suite: Suite, ledger: Ledger) -> dict[str, int]:
    """Count the failed trials of each task whose present version no real agent has passed."""
    failures: dict[str, int] = {}
    passed: set[str] = set()
    for run, spec in ledger.runs():
        same = {task.id for task in suite.tasks if spec.task_versions.get(task.id) == task.version}
        if not same or spec.agent.knows_reference:
            continue
        for attempt in ledger.attempts(run):
            if attempt.task not in same:
                continue
            if attempt.outcome == "passed":
                passed.add(attempt.task)
            elif attempt.outcome == "failed" and spec.kind != "regraded":
                failures[attempt.task] = failures.get(attempt.task, 0) + 1
    return {task: count for task, count in failures.items() if task not in passed}
