"""Trials as the page's script reads them, compressed in small packs that open one at a time."""

import zlib
from base64 import b64encode
from collections.abc import Iterator
from difflib import unified_diff

import orjson

from ..._util.words import printable
from ...errors import clip
from ...message import Call, Json, to_json
from ...runs.ledger import Attempt
from ...runs.run import Run
from ...trial import Change, Score, Trial
from ...worlds.diff import place
from .figures import ENDINGS


class Transcripts:
    """The trials that the page links to."""

    PER_PACK = 32

    def __init__(self) -> None:
        self._places: dict[tuple[str, int], int] = {}
        self._linked: list[tuple[Run, Attempt]] = []

    def link(self, run: Run, attempt: Attempt) -> str:
        position = self._places.setdefault((run.id, attempt.id), len(self._linked))
        if position == len(self._linked):
            self._linked.append((run, attempt))
        return f"#trial-{position}"

    def packs(self) -> Iterator[str]:
        """Yield the linked trials as base64, which is safe in HTML. Call it after the last link."""
        for start in range(0, len(self._linked), self.PER_PACK):
            linked = self._linked[start : start + self.PER_PACK]
            trials = [
                _trial(run.ledger.trial(attempt)) | {"run": run.id} for run, attempt in linked
            ]
            yield b64encode(zlib.compress(orjson.dumps(trials))).decode()


def _trial(trial: Trial) -> Json:
    return {
        "task": printable(trial.task),
        "number": trial.number,
        "outcome": trial.outcome,
        "undecided": trial.undecided,
        "reason": printable(clip(trial.reason, 300)),
        "wrong": trial.first_wrong_step,
        "blamed": any(score.required and score.failed and score.step for score in trial.scores),
        "persona": printable(trial.user.persona) if trial.user else "",
        "stop": trial.stop,
        "ending": ENDINGS.get(trial.stop, "Error" if trial.error else ""),
        "error": printable(trial.error),
        "turns": _turns(trial),
        "changes": [_change(change) for change in trial.changes],
        "scores": [_score(score) for score in trial.scores],
    }


def _score(score: Score) -> Json:
    if score.value is None:
        outcome = "unscored"
    elif score.failed:
        outcome = "failed"
    else:
        outcome = "passed"
    return {
        "name": printable(score.name),
        "outcome": outcome,
        "kind": score.dimension if score.required else f"{score.dimension}, advisory",
        "reason": printable(score.reason),
    }


def _turns(trial: Trial) -> list[Json]:
    """Each message, with the results of its calls folded in."""
    turns: list[Json] = []
    waiting: Iterator[Json] = iter(())
    for step, message in trial.numbered():
        if message.role == "tool":
            seen = message.as_seen
            text = seen.text
            if message.fault and message.ok:
                text += f"\n(a fault; the call took effect, and gave: {message.text})"
            next(waiting, {}).update(result=printable(text), ok=seen.ok, json=seen.is_json)
            continue
        calls = [_call(call) for call in message.calls]
        turns.append(
            {"by": message.party, "step": step, "text": printable(message.text), "calls": calls}
        )
        waiting = iter(calls)
    return turns


def _call(call: Call) -> Json:
    malformed = call.malformed and printable(call.malformed)
    return {"name": printable(call.name), "arguments": printable(call.json), "malformed": malformed}


def _change(change: Change) -> Json:
    before, after = change.before or {}, change.after or {}
    fields = [field for field in before | after if before.get(field, ...) != after.get(field, ...)]
    if change.before is None:
        kind = "added"
    elif change.after is None:
        kind = "removed"
    else:
        kind = "changed"
    return {
        "place": printable(place(change.table, change.key)),
        "kind": kind,
        "fields": [
            (printable(field), [*map(printable, _diff(field, before, after))]) for field in fields
        ],
    }


def _diff(field: str, before: Json, after: Json) -> list[str]:
    """Diff one field. Of a text with several lines, such as a file, only the edits are shown."""
    old, new = before.get(field, ""), after.get(field, "")
    if isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
        old_lines = old.split("\n") if old else []
        new_lines = new.split("\n") if new else []
        return list(unified_diff(old_lines, new_lines, lineterm=""))[2:]  # without the header
    return [
        sign + to_json(row[field]) for sign, row in [("-", before), ("+", after)] if field in row
    ]
