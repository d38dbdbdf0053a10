"""A run as plain text for a terminal."""

from collections.abc import Iterator

from .._util.words import counted, dollars, one_line, printable
from .ledger import Attempt
from .results import RunResults
from .spec import RunSpec

_LISTED = 10


def cast(spec: RunSpec) -> str:
    """Who plays in a run."""
    note = " (plays the reference solutions; not a model)" if spec.agent.knows_reference else ""
    name = spec.judge.name
    judge = {"none": "", "left out": ", judged checks left out"}.get(name, f", judge {name}")
    return f"agent {spec.agent.name}{note}, user {spec.user.name}{judge}"


def summary(run: RunResults) -> str:
    return printable("\n".join(_summary(run)))


def _summary(run: RunResults) -> Iterator[str]:
    spec = run.spec
    tasks = counted(len(spec.tasks), "task")
    yield f"Run {run.id}: suite {spec.suite.name} {spec.versions.suite}, {tasks}"
    yield cast(spec) + (f"; regraded from {spec.regraded_from}" if spec.kind == "regraded" else "")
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


def mishaps(run: RunResults) -> Iterator[str]:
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


def _troubled(run: RunResults, outcome: str) -> Iterator[str]:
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


def shown_levels(run: RunResults) -> list[int]:
    """The values of k that a table shows: the powers of two, and the largest."""
    return [k for k in run.pass_hat if k.bit_count() == 1 or k == len(run.pass_hat)]


def _curves(run: RunResults) -> Iterator[str]:
    tasks = len(run.spec.tasks)
    width = 35 if run.undecided else 26
    yield f"{'k':>4}  {'pass^k (all k pass)':<{width}}pass@k (any of k passes)"
    for k in shown_levels(run):
        estimate = run.pass_hat[k]
        partial = (
            f"on {estimate.tasks} of {counted(tasks, 'task')}" if estimate.tasks < tasks else ""
        )
        yield f"{k:>4}  {str(estimate):<{width}}{str(run.pass_at[k]):<{width}}{partial}".rstrip()
    yield "      with 95% intervals, for tasks like these"


def lines(run: RunResults) -> Iterator[str]:
    if run.scored and len(personas := run.by_persona) > 1:
        shares = (
            f"{name} {row['passed']}/{row['scored'] + row['undecided']}"
            for name, row in personas.items()
        )
        yield f"Passed, by persona: {', '.join(shares)}"
    found = run.simulator
    if found["turns"] and (run.spec.user.name != "scripted" or found["faults"]):
        rejected = sum(found["rejected"].values())
        kinds = ", ".join(f"{count} {kind}" for kind, count in found["rejected"].items())
        yield (
            f"User: the guard rejected {rejected} of {counted(found['turns'], 'turn')} ({rejected / found['turns']:.1%}"
            f"{kinds and ': '}{kinds}); faults in {found['faults']} of {counted(found['trials'], 'attempt')} "
            f"({found['faults'] / found['trials']:.1%}); {found['left_speaking']} left with words beside the marker"
        )
    yield from (f"Warning: {warning}" for warning in run.warnings)
