"""Runs and trials as plain text for a terminal."""

import difflib
import re
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.errors import clip
from ..core.message import Json, Message
from ..core.trial import Change, Trial
from ..stats import Estimate
from ..worlds.compare import place, show
from . import simulator

if TYPE_CHECKING:
    from .run import Run

_LISTED = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def cast(plan: Json) -> str:
    """Who plays in a run."""
    note = " (plays the reference solutions; not a model)" if plan["agent"]["knows_reference"] else ""
    name = plan["judge"]["name"]
    judge = {"none": "", "left out": ", judged checks left out"}.get(name, f", judge {name}")
    return f"agent {plan['agent']['name']}{note}, user {plan['user']['name']}{judge}"


def summary(run: "Run") -> str:
    return printable("\n".join(_summary(run)))


def _summary(run: "Run") -> Iterator[str]:
    plan = run.plan
    yield f"Run {run.id}: suite {plan['suite']['name']} {plan['versions']['suite']}, {len(plan['tasks'])} tasks"
    yield cast(plan) + (f"; regraded from {plan['regraded']}" if "regraded" in plan else "")
    yield ""
    missing = f", {run.missing} not run" if run.missing else ""
    yield (
        f"{run.planned} planned, {run.scored} scored ({run.passed} passed, {run.failed} failed), "
        f"{run.unscored} unscored{missing}"
    )
    if run.gated:
        yield "\nA gate chose when to stop this run, so it gives no pass^k."
    elif run.scored:
        yield ""
        yield from _curves(run)
    if run.scored:
        yield ""
        dimensions = ", ".join(f"{name} {value:.2f}" for name, value in run.dimensions.items())
        yield f"Partial credit {run.credit:.2f}" + (f"; by dimension: {dimensions}" if dimensions else "")
        means = {name: round(value, 1) for name, value in run.measures.items()}
        shown = (f"{value:,g} {name.replace('_', ' ')}" for name, value in means.items() if value)
        yield f"Mean for a trial: {', '.join(shown) or 'no steps'}"
    yield from simulator.lines(run)
    if run.advisory:
        yield f"Advisory checks failed: {', '.join(f'{name} in {n} trials' for name, n in run.advisory.items())}"
    if run.to_review:
        yield f"The judge left {run.to_review} checks for review: agentgym label {run.id}"
    if (tokens := run.tokens)["input"]:
        yield ""
        yield (
            f"Tokens: {tokens['input']:,} in, {tokens['output']:,} out. Cost: {dollars(run.cost)}. "
            f"Agent's cost per success: {dollars(run.cost_per_success) if run.passed else 'no successes'}."
        )
    for outcome in ["failed", "unscored"]:
        first = {a.task: a for a in reversed(run.results) if a.outcome == outcome}
        if first:
            yield f"\nTasks with {outcome} trials ({len(first)}):"
        for attempt in list(reversed(first.values()))[:_LISTED]:
            passed, scored = run.counts[attempt.task]
            reason = " ".join(attempt.reason.split())
            tally = f"{passed}/{scored} passed" if outcome == "failed" else f"trial {attempt.number}"
            yield f"  {attempt.task}  {tally}  {clip(reason, 110 if outcome == 'failed' else 400)}"
        if len(first) > _LISTED:
            yield f"  and {len(first) - _LISTED} more"


def shown_levels(run: "Run") -> list[int]:
    """The values of k that a table shows: the powers of two, and the largest."""
    return [k for k in run.pass_hat if k.bit_count() == 1 or k == len(run.pass_hat)]


def _curves(run: "Run") -> Iterator[str]:
    tasks = len(run.plan["tasks"])
    yield f"{'k':>4}  {'pass^k (all k pass)':<26}pass@k (any of k passes)"
    for k in shown_levels(run):
        estimate = run.pass_hat[k]
        partial = f"on {estimate.tasks} of {tasks} tasks" if estimate.tasks < tasks else ""
        yield f"{k:>4}  {with_interval(estimate):<26}{with_interval(run.pass_at[k]):<26}{partial}".rstrip()
    yield "      with 95% intervals, for tasks like these"


def with_interval(estimate: Estimate) -> str:
    if estimate.value is None:
        return "undefined"
    return f"{estimate.value:.3f} [{estimate.low:.3f}, {estimate.high:.3f}]"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def transcript(trial: Trial, full: bool = False) -> str:
    """A trial's conversation, state diff and scores. Long tool results are cut unless `full`."""
    lines = [f"Task {trial.task}, trial {trial.number}: {trial.outcome} ({trial.stop})", ""]
    lines[0] += f", first wrong at step {wrong}" if (wrong := trial.first_wrong_step) else ""
    for step, message in trial.numbered():
        for label, text in _parts(message, step, full):
            lines.append(aside(label, text))
    lines += ["", "State changes:" if trial.changes else "State changes: none"]
    lines += [f"  {line}" for change in trial.changes for line in _change(change)]
    lines += ["", "Scores:"] if trial.scores else []
    for score in trial.scores:
        verdict = "unscored" if score.value is None else "FAIL" if score.failed else "pass"
        lines.append(f"  {verdict:<8} {score.name} ({score.dimension}, {'counts' if score.required else 'advisory'})")
        lines += [textwrap.indent(score.reason, " " * 13)] if score.reason else []
    lines += ["", f"Error: {trial.error}"] if trial.error else []
    return printable("\n".join(lines))


def aside(speaker: str, text: str) -> str:
    """Text behind a margin, which keeps anything inside it from passing for another speaker."""
    return f"{speaker:>10} | " + f"\n{'':>10} | ".join(text.splitlines())


def _parts(message: Message, step: int, full: bool) -> Iterator[tuple[str, str]]:
    if message.role == "tool":
        yield "result", message.text if full else clip(message.text, 400)
        return
    speaker = "user" if message.role == "user" else f"{step} agent"
    if message.text or not message.calls:
        yield speaker, message.text or "(nothing)"
    for call in message.calls:
        yield speaker, f"-> {call.name} {call.json if call.malformed is None else call.malformed}"


def _change(change: Change) -> list[str]:
    where, before, after = place(change.table, change.key), change.before, change.after
    if before is None or after is None:
        return [f"+ {where} {show(after)}" if before is None else f"- {where} {show(before)}"]
    changed = [(field, before.get(field), new) for field, new in after.items() if before.get(field) != new]
    return [f"~ {where}.{field}:{_edit(old, new)}" for field, old, new in changed]


def _edit(old: object, new: object) -> str:
    """Text of several lines, such as a source file, is shown by the lines that differ."""
    if not (isinstance(old, str) and isinstance(new, str) and "\n" in old and len(old + new) < 1_000_000):
        return f" {show(old)} -> {show(new)}"
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=2, lineterm=""))[2:]
    return "".join(f"\n      {line}" for line in lines)
