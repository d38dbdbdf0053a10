"""Play each task with no model, and say what is weak about it."""

import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from functools import partial

from .._util.threads import run_in_background
from ..agents import Agent, run_trial
from ..agents.builtin import perform
from ..episode import Episode
from ..errors import InputError, clip
from ..runs.ledger import Ledger
from ..suites import Suite, SuiteLike, load_suite
from ..task import Task
from ..trial import Trial
from ..users import User, choose_user
from .mutants import Attempt, Dump, Mutator, shortcuts

REPEATS = 3


@dataclass(frozen=True)
class Finding:
    task: str
    kind: str
    reason: str


def audit_suite(
    suite: SuiteLike, *, tasks: Iterable[object] | None = None, split: str | None = None
) -> list[Finding]:
    """What is wrong with a suite's tasks. It calls no model and no live tool."""
    chosen = load_suite(suite).select(tasks, split).with_judge(False)
    user = choose_user(chosen.free_user, chosen.pins)
    for task in chosen.tasks:
        if task.domain.check:
            task.domain.check(task.start)

    async def run() -> list[Finding]:
        mutator, dumps = Mutator(chosen.all_tasks.values()), dict[str, Dump]()
        found = []
        for task in chosen.tasks:
            dump = dumps.setdefault(task.seed_version, Dump(task.fixture))
            found += [
                Finding(task.id, *weakness)
                async for weakness in _weaknesses(task, user, mutator, dump)
            ]
        return found

    return run_in_background(run())


async def _weaknesses(
    task: Task, user: User | None, mutator: Mutator, dump: Dump
) -> AsyncIterator[tuple[str, str]]:
    async def attempt(what: Attempt, seed: int = 0) -> Trial:
        agent = Agent(partial(perform, what.steps, what.answer), what.kind, None, "")
        return await run_trial(agent, Episode(task, user, seed), timeout=3600, number=1)

    for tool in task.domain.tools_of("user") if user else ():
        # "Ask the customer to use it" is the right way to name one.
        order = rf"(?im)(?:^|[.!?] )(?:(?!\b(?:user|customer|them|they)\b)[^.!?\n])*\b(?:call|use|run) \W?{tool.name}\b"
        if tool.name in task.instructions and re.search(order, task.instructions):
            yield (
                "policy-names-user-tool",
                f"the policy tells the agent to call {tool.name}, which is the user's",
            )
    try:
        await task.expected.target()
    except InputError as broken:
        yield "reference-fails", str(broken)
        return
    trials = [
        await attempt(Attempt("reference", "", task.solution, task.answer), seed)
        for seed in range(REPEATS)
    ]
    for action in trials[0].actions:
        if action.result.crash:
            yield "tool-crashes", f"the reference does it: {clip(action.result.text, 200)}"
        elif not action.result.ok:
            kind = (
                "reference-write-errors"
                if task.domain.writes(action.call)
                else "reference-read-errors"
            )
            yield (
                kind,
                f"{action.call.name} {clip(action.call.json, 100)}: {clip(action.result.text, 200)}",
            )
    if bad := [trial for trial in trials if not trial.passed]:
        steady = (
            "reference-fails"
            if any(trial.outcome == "failed" for trial in bad)
            else "reference-unscored"
        )
        yield steady if len(bad) == REPEATS else "reference-flaky", bad[0].reason
        return
    if not any(check.required for check in (task.graders | task.rubrics).values()):
        yield "no-graders", "no check decides the pass"

    caveat = (
        ", unless a judge fails it"
        if any(rubric.required for rubric in task.rubrics.values())
        else ""
    )
    for wrong in [*shortcuts(task, dump), *[mutant async for mutant in mutator.mutants(task)]]:
        trial = await attempt(wrong)
        if trial.passed:
            yield wrong.kind, f"{wrong.what} passes{caveat}"
        elif trial.crashes and trial.undecided:
            yield (
                "tool-crashes",
                f"{wrong.what} is left undecided, so it does not fail: {trial.reason}",
            )
        elif trial.passed is None and not trial.stop.fault:
            yield "grader-crashes", f"{wrong.what} cannot be scored: {trial.reason}"


def never_passed(suite: Suite, ledger: Ledger) -> dict[str, int]:
    """Tasks, as they now stand, that real agents have only ever failed, and in how many trials."""
    failures, passed = dict[str, int](), set[str]()
    for run, spec in ledger.runs():
        same = {task.id for task in suite.tasks if spec.task_versions.get(task.id) == task.version}
        for attempt in ledger.attempts(run) if same and not spec.agent.knows_reference else ():
            if attempt.task in same and attempt.outcome == "passed":
                passed.add(attempt.task)
            elif attempt.task in same and attempt.outcome == "failed" and spec.kind != "regraded":
                failures[attempt.task] = failures.get(attempt.task, 0) + 1
    return {task: count for task, count in failures.items() if task not in passed}
