"""A run as plain text for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .._util.words import counted, dollars, one_line, printable, with_interval
from ..message import Json
from ..trial import Stop
from .ledger import Attempt

if TYPE_CHECKING:
    from .run import Run
if TYPE_CHECKING:
    from .run import Run


_LISTED = 10


def cast(plan: Json) -> str:
    """Who plays in a run."""
    note = (
        " (plays the reference solutions; not a model)" if plan["agent"]["knows_reference"] else ""
    )
    name = plan["judge"]["name"]
    judge = {"none": "", "left out": ", judged checks left out"}.get(name, f", judge {name}")
    return f"agent {plan['agent']['name']}{note}, user {plan['user']['name']}{judge}"


def summary(run: "Run") -> str:
    return printable("\n".join(_summary(run)))


def _summary(run: "Run") -> Iterator[str]:
    plan = run.plan
    tasks = counted(len(plan["tasks"]), "task")
    yield f"Run {run.id}: suite {plan['suite']['name']} {plan['versions']['suite']}, {tasks}"
    yield cast(plan) + (f"; regraded from {plan['regraded']}" if "regraded" in plan else "")
    yield ""
    missing = f", {run.missing} not run" if run.missing else ""
    yield (
        f"{run.planned} planned, {run.scored} scored ({run.passed} passed, {run.failed} failed), "
        f"{run.unscored} unscored{missing}"
    )
    yield from mishaps(run)
    if run.gated:
        yield "\nA gate chose when to stop this run, so it gives no pass^k."
    elif run.finished:
        yield ""
        yield from _curves(run)
    if run.finished:
        yield ""
        dimensions = ", ".join(f"{name} {value:.2f}" for name, value in run.dimensions.items())
        yield f"Partial credit {run.credit:.2f}" + (
            f"; by dimension: {dimensions}" if dimensions else ""
        )
        means = {name: round(value, 1) for name, value in run.measures.items()}
        shown = (f"{value:,g} {name.replace('_', ' ')}" for name, value in means.items() if value)
        yield f"Mean for a trial: {', '.join(shown) or 'no steps'}"
    yield from lines(run)
    if run.advisory:
        failed = (f"{name} in {counted(trials, 'trial')}" for name, trials in run.advisory.items())
        yield f"Advisory checks failed: {', '.join(failed)}"
    if run.to_review:
        yield f"The judge left {counted(run.to_review, 'check')} for review: agentgym label {run.id}"
    if (tokens := run.tokens)["input"]:
        yield ""
        yield (
            f"Tokens: {tokens['input']:,} in, {tokens['output']:,} out. Cost: {dollars(run.cost)}. "
            f"Agent's cost per success: {dollars(run.cost_per_success) if run.passed else 'no successes'}."
        )
    yield from _troubled(run, "failed")
    yield from _troubled(run, "unscored")


def mishaps(run: "Run") -> Iterator[str]:
    """What kept trials from being scored at their first attempt, and which tools crashed."""
    if run.undecided:
        yield (
            f"Undecided: {counted(run.undecided, 'trial')}, which the agent may have brought about. "
            "Each rate runs from none of them passing to all of them passing."
        )
    if run.outages:
        yield f"Outages: {counted(run.outages, 'trial')}, left out of the rates."
    if run.replays:
        reported = sum(attempt.unscored_kind == "reported outage" for attempt in run.replayed)
        source = (
            f", {reported:,} of them on the word of the agent's code or a tool" if reported else ""
        )
        yield f"Played again after an outage: {counted(run.replays, 'trial')}{source}."
    if crashes := run.crashes:
        by_tool = (f"{tool} in {counted(calls, 'call')}" for tool, calls in crashes.items())
        yield f"Tool crashes: {', '.join(by_tool)}."


def _troubled(run: "Run", outcome: str) -> Iterator[str]:
    """The tasks that have such a trial, each with the reason of its first."""
    first: dict[str, Attempt] = {}
    for attempt in run.results:
        if attempt.outcome == outcome:
            first.setdefault(attempt.task, attempt)
    if first:
        yield f"\nTasks with {outcome} trials ({len(first)}):"
    for task, attempt in list(first.items())[:_LISTED]:
        if outcome == "failed":
            passed, finished = run.tallies[task]
            yield f"  {task}  {passed}/{finished} passed  {one_line(attempt.reason, 110)}"
        else:
            kind = "undecided  " if attempt.undecided else ""
            yield f"  {task}  trial {attempt.number}  {kind}{one_line(attempt.reason, 400)}"
    if len(first) > _LISTED:
        yield f"  and {len(first) - _LISTED} more"


def shown_levels(run: "Run") -> list[int]:
    """The values of k that a table shows: the powers of two, and the largest."""
    return [k for k in run.pass_hat if k.bit_count() == 1 or k == len(run.pass_hat)]


def _curves(run: "Run") -> Iterator[str]:
    tasks = len(run.plan["tasks"])
    width = 35 if run.undecided else 26
    yield f"{'k':>4}  {'pass^k (all k pass)':<{width}}pass@k (any of k passes)"
    for k in shown_levels(run):
        estimate = run.pass_hat[k]
        partial = (
            f"on {estimate.tasks} of {counted(tasks, 'task')}" if estimate.tasks < tasks else ""
        )
        yield f"{k:>4}  {with_interval(estimate):<{width}}{with_interval(run.pass_at[k]):<{width}}{partial}".rstrip()
    yield "      with 95% intervals, for tasks like these"


def by_persona(results: Sequence[Attempt]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for attempt in results:
        if user := attempt.figures["user"]:
            row = found.setdefault(user["persona"], {"passed": 0, "scored": 0, "undecided": 0})
            row["passed"] += attempt.outcome == "passed"
            row["scored"] += attempt.outcome != "unscored"
            row["undecided"] += attempt.undecided
    return dict(sorted(found.items()))


def conduct(attempts: Sequence[Attempt]) -> Json:
    users = [attempt.figures["user"] for attempt in attempts if attempt.figures["user"]]
    return {
        "trials": len(users),
        "turns": sum(user["turns"] for user in users),
        "rejected": dict(
            Counter(kind for user in users for kind in user["rejected"]).most_common()
        ),
        "faults": sum(attempt.stop == Stop.USER_FAULT for attempt in attempts),
        "left_speaking": sum(user["left_speaking"] for user in users),
    }


def warnings(attempts: Sequence[Attempt]) -> Iterator[str]:
    """Going by the models that really answered, since two names may lead to one."""
    models, roles = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for role, model in dict.fromkeys(
        (role, model) for a in attempts for role, model in a.figures["models"]
    ):
        models[role].append(model)
        roles[model].append(role)
    # An agent or a panel of judges may use several models by design.
    if len(models["user"]) > 1:
        yield f"the user's model changed during the run: {', then '.join(models['user'])}"
    for model, played in roles.items():
        if len(played) > 1:
            yield f"{' and '.join(played)} are the same model ({model}), which may flatter the agent"


def lines(run: "Run") -> Iterator[str]:
    if run.scored and len(personas := run.by_persona) > 1:
        shares = (
            f"{name} {row['passed']}/{row['scored'] + row['undecided']}"
            for name, row in personas.items()
        )
        yield f"Passed, by persona: {', '.join(shares)}"
    found = run.simulator
    if found["turns"] and (run.plan["user"]["name"] != "scripted" or found["faults"]):
        rejected = sum(found["rejected"].values())
        kinds = ", ".join(f"{count} {kind}" for kind, count in found["rejected"].items())
        yield (
            f"User: the guard rejected {rejected} of {counted(found['turns'], 'turn')} ({rejected / found['turns']:.1%}"
            f"{kinds and ': '}{kinds}); faults in {found['faults']} of {counted(found['trials'], 'attempt')} "
            f"({found['faults'] / found['trials']:.1%}); {found['left_speaking']} left with words beside the marker"
        )
    yield from (f"Warning: {warning}" for warning in run.warnings)
