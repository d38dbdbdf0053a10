"""A run as plain text for a terminal."""

from collections.abc import Iterable, Iterator

from .._util.words import counted, dollars, one_line, printable
from .attempts import Attempt
from .failures import cause_of, failure_groups
from .results import RunResults
from .spec import RunSpec, TaskFacts

_LISTED = 10
_CAUSES = 3


def participants(spec: RunSpec) -> str:
    """Name the agent, the user and the judge of a run in one line."""
    line = f"agent {spec.agent.name}"
    if spec.agent.knows_reference:
        line += " (plays the reference solutions; not a model)"
    line += f", user {spec.user.name}"
    if spec.judge.name == "left out":
        line += ", judged checks left out"
    elif spec.judge.name != "none":
        line += f", judge {spec.judge.name}"
    return line


def selected(suite: str, version: str, tasks: int) -> str:
    """Name a suite with its own label, and apart from it the hash of the tasks that were chosen."""
    label, _, content = version.rpartition("+")
    line = f"{suite} {label}".rstrip() + f", {counted(tasks, 'task')}"
    if content == "unknown":
        return line
    return f"{line} (selection {content})"


def weighting(tasks: Iterable[TaskFacts]) -> Iterator[str]:
    """Say why a rate is not the share of trials that passed, if the tasks' weights differ."""
    weights = {task.weight for task in tasks}
    if len(weights) > 1:
        yield (
            f"Rates are means over tasks by their weights, from {min(weights):g} to "
            f"{max(weights):g}. Counts are not weighted."
        )


def summary(run: RunResults) -> str:
    return printable("\n".join(_summary(run)))


def _summary(run: RunResults) -> Iterator[str]:
    spec = run.spec
    yield f"Run {run.id}: suite {selected(spec.suite.name, spec.versions.suite, len(spec.tasks))}"
    if spec.kind == "regraded":
        yield f"{participants(spec)}; regraded from {spec.regraded_from}"
    else:
        yield participants(spec)
    yield ""
    missing = f", {run.missing} not run" if run.missing else ""
    yield (
        f"{run.planned} planned, {run.scored} scored ({run.passed} passed, {run.failed} failed), "
        f"{run.unscored} unscored{missing}"
    )
    yield from notices(run)
    if run.gated:
        yield "\nA gate chose when to stop this run, so it gives no pass^k."
    elif run.finished:
        yield ""
        yield from _curves(run)
    if run.finished:
        yield ""
        yield from _mean_lines(run)
    yield from _user_lines(run)
    yield from (f"Warning: {warning}" for warning in run.warnings)
    if run.advisory:
        failed = (f"{name} in {counted(trials, 'trial')}" for name, trials in run.advisory.items())
        yield f"Advisory checks failed: {', '.join(failed)}"
    if run.to_review:
        checks = counted(run.to_review, "check")
        yield f"The judge left {checks} for review: agentgym label {run.id}"
    yield from _cost_lines(run)
    yield from _causes(run)
    yield from _troubled(run, "failed")
    yield from _troubled(run, "unscored")


def _mean_lines(run: RunResults) -> Iterator[str]:
    credit = f"Partial credit {run.credit:.2f}"
    dimensions = ", ".join(f"{name} {value:.2f}" for name, value in run.dimensions.items())
    if dimensions:
        credit += f"; by dimension: {dimensions}"
    yield credit
    means = {name: round(value, 1) for name, value in run.measures.items()}
    shown = (f"{value:,g} {name.replace('_', ' ')}" for name, value in means.items() if value)
    yield f"Mean for a trial: {', '.join(shown) or 'no steps'}"


def _cost_lines(run: RunResults) -> Iterator[str]:
    tokens = run.tokens
    if not tokens["input"] and not run.cached["trials"]:
        return
    per_success = "no successes"
    if run.passed:
        per_success = dollars(run.cost_per_success)
    yield ""
    yield (
        f"Tokens: {tokens['input']:,} in, {tokens['output']:,} out. Cost: {dollars(run.cost)}. "
        f"Agent's cost per success: {per_success}."
    )


def notices(run: RunResults) -> Iterator[str]:
    """What a reader must know before the rates: the protocol, mishaps and cached replies."""
    if run.spec.selection:
        yield run.spec.selection
    protocol = run.spec.protocol
    if protocol:
        differences = "; ".join(protocol.differences) or "nothing"
        yield f"Protocol: {protocol.name}. What differs: {differences}."
    yield from _mishaps(run)
    cached = run.cached
    if cached["trials"]:
        by_role = ", ".join(f"{role} {count:,}" for role, count in cached["replies"].items())
        yield (
            f"Replies replayed from the cache, in {cached['trials']:,} of "
            f"{counted(len(run.results), 'trial')}: {by_role}. They are not new samples. "
            f"Cost saved: {dollars(cached['saved'])}."
        )


def _mishaps(run: RunResults) -> Iterator[str]:
    """What kept trials from being scored at their first attempt, and which tools crashed."""
    if run.undecided:
        yield (
            f"Undecided: {counted(run.undecided, 'trial')}, which the agent may have brought "
            "about. Each rate runs from none of them passing to all of them passing."
        )
    if run.outages:
        yield f"Outages: {counted(run.outages, 'trial')}, left out of the rates."
    if run.replays:
        reported = sum(attempt.unscored_kind == "reported outage" for attempt in run.replayed)
        source = ""
        if reported:
            source = f", {reported:,} of them on the word of the agent's code or a tool"
        yield f"Played again after an outage: {counted(run.replays, 'trial')}{source}."
    if run.failed_before_outage:
        yield (
            f"Failed before an outage: {counted(run.failed_before_outage.total(), 'trial')}. They "
            "get no second try as the others do, so each rate runs up to all of them passing."
        )
    crashes = run.crashes
    if crashes:
        by_tool = (f"{tool} in {counted(calls, 'call')}" for tool, calls in crashes.items())
        yield f"Tool crashes: {', '.join(by_tool)}."


def _causes(run: RunResults) -> Iterator[str]:
    groups = failure_groups(run)
    if groups:
        yield f"\nCauses of failure ({len(groups)}), which `agentgym failures` explains:"
    for group in groups[:_CAUSES]:
        yield f"  {counted(len(group.attempts), 'trial')}  {one_line(group.cause, 110)}"
    if len(groups) > _CAUSES:
        yield f"  and {len(groups) - _CAUSES} more"


def _troubled(run: RunResults, outcome: str) -> Iterator[str]:
    """List the tasks that have a trial with this outcome, each with the reason of the first."""
    first: dict[str, Attempt] = {}
    for attempt in run.results:
        if attempt.outcome == outcome:
            first.setdefault(attempt.task, attempt)
    if first:
        yield f"\nTasks with {outcome} trials ({len(first)}):"
    for task, attempt in list(first.items())[:_LISTED]:
        if outcome == "failed":
            passed, finished = run.tallies[task]
            yield f"  {task}  {passed}/{finished} passed  {one_line(cause_of(attempt).text, 110)}"
        else:
            kind = "undecided  " if attempt.undecided else ""
            yield f"  {task}  trial {attempt.number}  {kind}{one_line(attempt.reason, 400)}"
    if len(first) > _LISTED:
        yield f"  and {len(first) - _LISTED} more"


def _curves(run: RunResults) -> Iterator[str]:
    tasks = len(run.spec.tasks)
    has_ranges = any(estimate.up_to is not None for estimate in run.pass_hat.values())
    width = 35 if run.undecided or has_ranges else 26
    yield f"{'k':>4}  {'pass^k (all k pass)':<{width}}pass@k (any of k passes)"
    for k, estimate in run.pass_hat.items():
        line = f"{k:>4}  {estimate!s:<{width}}{run.pass_at[k]!s:<{width}}"
        if estimate.tasks < tasks:
            line += f"on {estimate.tasks} of {counted(tasks, 'task')}"
        yield line.rstrip()
    note = "      with 95% intervals, for tasks like these"
    templates = {facts.template for facts in run.spec.task_facts.values() if facts.template}
    if templates:
        note += (
            f"; the tasks of a template count as related ({counted(len(templates), 'template')})"
        )
    yield note
    yield from (f"      {line}" for line in weighting(run.spec.task_facts.values()))


def _user_lines(run: RunResults) -> Iterator[str]:
    personas = run.by_persona
    if run.scored and len(personas) > 1:
        shares = (
            f"{name} {row['passed']}/{row['scored'] + row['undecided']}"
            for name, row in personas.items()
        )
        yield f"Passed, by persona: {', '.join(shares)}"
    found = run.simulator
    if found["turns"] and (run.spec.user.name != "scripted" or found["faults"]):
        turns, attempts, faults = found["turns"], found["trials"], found["faults"]
        rejected = sum(found["rejected"].values())
        details = f"{rejected / turns:.1%}"
        kinds = ", ".join(f"{count} {kind}" for kind, count in found["rejected"].items())
        if kinds:
            details += f": {kinds}"
        guard = f"the guard rejected {rejected} of {counted(turns, 'turn')} ({details})"
        if run.spec.protocol and not run.spec.protocol.guard:
            guard = "the guard is off"
        yield (
            f"User: {guard}; "
            f"faults in {faults} of {counted(attempts, 'attempt')} ({faults / attempts:.1%}); "
            f"{found['left_speaking']} left with words beside the marker"
        )
