"""A trial as plain text for a terminal."""

import difflib
import textwrap
from collections.abc import Iterator
from itertools import islice

from .._util.words import one_line, printable, short_commit
from ..errors import clip
from ..message import Json, Message
from ..runs.ledger import Ledger
from ..runs.run import Run
from ..trial import Change, Trial
from ..worlds.diff import place, show
from .layout import aligned


def transcript(trial: Trial, full: bool = False) -> str:
    """A trial's conversation, state diff and scores. Long tool results are cut unless `full`."""
    outcome = f"unscored, {trial.unscored_kind}" if trial.unscored_kind else trial.outcome
    lines = [f"Task {trial.task}, trial {trial.number}: {outcome} ({trial.stop})", ""]
    lines[0] += f", first wrong at step {wrong}" if (wrong := trial.first_wrong_step) else ""
    for step, message in trial.numbered():
        for label, text in _parts(message, step, full):
            lines.append(aside(label, text))
    lines += ["", "State changes:" if trial.changes else "State changes: none"]
    lines += [f"  {line}" for change in trial.changes for line in _change(change)]
    lines += ["", "Scores:"] if trial.scores else []
    for score in trial.scores:
        verdict = "unscored" if score.value is None else "FAIL" if score.failed else "pass"
        lines.append(
            f"  {verdict:<8} {score.name} ({score.dimension}, {'counts' if score.required else 'advisory'})"
        )
        lines += [textwrap.indent(score.reason, " " * 13)] if score.reason else []
    lines += ["", f"Undecided: {trial.doubt}"] if trial.doubt else []
    lines += ["", f"Error: {trial.error}"] if trial.error else []
    return printable("\n".join(lines))


def aside(speaker: str, text: str, margin: int = 10) -> str:
    """Text behind a margin, which keeps anything inside it from passing for another speaker."""
    return f"{speaker:>{margin}} | " + f"\n{'':>{margin}} | ".join(text.splitlines())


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
    """The newest first. No other run's spec or trials are read."""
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
