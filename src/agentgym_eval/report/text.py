"""A trial, and a list of runs, as plain text for a terminal."""

import difflib
import textwrap
from collections.abc import Iterator
from itertools import islice

from .._util.words import one_line, printable, short_commit
from ..errors import clip
from ..message import Json, Message
from ..runs.ledger import Ledger
from ..runs.run import Run
from ..trial import Change, Score, Trial
from ..worlds.diff import place, show
from .layout import aligned


def transcript(trial: Trial, full: bool = False) -> str:
    """A trial's conversation, state diff and scores. Long tool results are cut unless `full`."""
    lines = [_heading(trial)]
    if trial.cause:
        lines.append(f"Cause: {one_line(trial.cause.text)}")
    lines.append("")
    for step, message in trial.numbered():
        for label, text in _parts(message, step, full):
            lines.append(with_speaker(label, text))
    if trial.wanted:
        lines += ["", "The reference's calls:"]
        lines += [f"  {call.name} {call.json}" for call in trial.wanted]
    lines += ["", "State changes:" if trial.changes else "State changes: none"]
    for change in trial.changes:
        lines += [f"  {line}" for line in _change(change)]
    if trial.scores:
        lines += ["", "Scores:"]
    for score in trial.scores:
        lines.append(_score(score))
        if score.reason:
            lines.append(textwrap.indent(score.reason, " " * 13))
    if trial.doubt:
        lines += ["", f"Undecided: {trial.doubt}"]
    if trial.error:
        lines += ["", f"Error: {trial.error}"]
    return printable("\n".join(lines))


def _heading(trial: Trial) -> str:
    outcome: str = trial.outcome
    if trial.unscored_kind:
        outcome = f"unscored, {trial.unscored_kind}"
    heading = f"Task {trial.task}, trial {trial.number}: {outcome} ({trial.stop})"
    if trial.first_wrong_step:
        heading += f", first wrong at step {trial.first_wrong_step}"
    return heading


def _score(score: Score) -> str:
    if score.value is None:
        verdict = "unscored"
    elif score.failed:
        verdict = "FAIL"
    else:
        verdict = "pass"
    role = "counts" if score.required else "advisory"
    return f"  {verdict:<8} {score.name} ({score.dimension}, {role})"


def with_speaker(speaker: str, text: str, margin: int = 10) -> str:
    """Indent text beside its speaker's name, so that no line can pass for another speaker's."""
    return f"{speaker:>{margin}} | " + f"\n{'':>{margin}} | ".join(text.splitlines())


def _parts(message: Message, step: int, full: bool) -> Iterator[tuple[str, str]]:
    if message.role == "tool":
        text = message.text if full else clip(message.text, 400)
        if message.fault and message.ok:
            text = f"{message.fault}\n(a fault; the call took effect, and gave: {text})"
        yield "result", text
        return
    speaker = "user" if message.role == "user" else f"{step} agent"
    if message.text or not message.calls:
        yield speaker, message.text or "(nothing)"
    for call in message.calls:
        yield speaker, f"-> {call.name} {call.json if call.malformed is None else call.malformed}"


def _change(change: Change) -> list[str]:
    where = place(change.table, change.key)
    before, after = change.before, change.after
    if before is None:
        return [f"+ {where} {show(after)}"]
    if after is None:
        return [f"- {where} {show(before)}"]
    changed = [
        (field, before.get(field), new) for field, new in after.items() if before.get(field) != new
    ]
    return [f"~ {where}.{field}:{_edit(old, new)}" for field, old, new in changed]


def _edit(old: object, new: object) -> str:
    """Text of several lines, such as a source file, is shown by the lines that differ."""
    if not (
        isinstance(old, str) and isinstance(new, str) and "\n" in old and len(old + new) < 1_000_000
    ):
        return f" {show(old)} -> {show(new)}"
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=2, lineterm=""))[2:]
    return "".join(f"\n      {line}" for line in lines)


_COUNTS = ["planned", "scored", "passed"]


def newest(ledger: Ledger, limit: int) -> list[Json]:
    """Describe the newest runs, newest first, without reading any other run."""
    return [_entry(Run(ledger, id)) for id, _ in islice(ledger.newest_runs(), limit)]


def table(entries: list[Json]) -> str:
    header = ["run", "kind", "suite", "agent", *_COUNTS]
    rows = [
        [*(one_line(str(entry[name]), 40) for name in header), short_commit(entry["commit"])]
        for entry in entries
    ]
    return "\n".join(aligned([[*header, "commit"], *rows]))


def _entry(run: Run) -> Json:
    return {
        "run": run.id,
        "kind": run.kind,
        "suite": run.spec.suite.name,
        "agent": run.spec.agent.name,
        "user": run.spec.user.name,
        **{name: getattr(run, name) for name in [*_COUNTS, "failed", "unscored", "missing"]},
        "commit": run.spec.commit,
    }
