"""Trials as the page's script reads them, compressed in small packs that open one at a time."""

import re
import zlib
from base64 import b64encode
from collections.abc import Iterator
from difflib import unified_diff
from urllib.parse import quote

import orjson

from ..._util.words import dollars, printable
from ...message import Call, Json, to_json
from ...runs.ledger import Attempt
from ...runs.run import Run
from ...trial import Change, Score, Trial
from ...worlds.diff import place
from .figures import ENDINGS, explanation

_COMPRESSION = 4  # much quicker than zlib's default, and only a little larger
_CODE = ["command", "cmd", "script", "sql"]
"""Arguments that are shown as code even if they have only one line."""
_EDITS = [("old", "new"), ("old_str", "new_str"), ("old_string", "new_string")]
_MAY_HOLD_CODE = re.compile("|".join([r"\\n", '"old', *(f'"{name}"' for name in _CODE)]))
_FAILED_COMMAND = re.compile(r"^\[(exit status -?[1-9]\d*|stopped after .*)\]$", re.MULTILINE)


class Transcripts:
    """The trials that the page links to."""

    PER_PACK = 32

    def __init__(self, run: Run) -> None:
        self._run = run
        self._places: dict[tuple[str, int], int] = {}
        self._linked: list[tuple[Run, Attempt]] = []

    def address(self, run: Run, task: str) -> str:
        """The address of a task's trials, up to their number. The script spells it the same way."""
        name = quote(task, safe="!*'()", errors="backslashreplace")
        side = "trial" if run is self._run else "baseline"
        return f"#task={name}&{side}="

    def place(self, run: Run, attempt: Attempt) -> int:
        """Put a trial in the page, and return its position in the packs."""
        position = self._places.setdefault((run.id, attempt.id), len(self._linked))
        if position == len(self._linked):
            self._linked.append((run, attempt))
        return position

    def packs(self) -> Iterator[str]:
        """Yield the linked trials as base64, which is safe in HTML. Call it after the last link."""
        for start in range(0, len(self._linked), self.PER_PACK):
            linked = self._linked[start : start + self.PER_PACK]
            trials = [_trial(run, attempt) for run, attempt in linked]
            yield b64encode(zlib.compress(orjson.dumps(trials), _COMPRESSION)).decode()


def _trial(run: Run, attempt: Attempt) -> Json:
    trial = run.ledger.trial(attempt)
    return {
        "run": run.id,
        "task": printable(trial.task),
        "number": trial.number,
        "outcome": trial.outcome,
        "undecided": trial.undecided,
        "wrong": trial.first_wrong_step,
        "cause": printable(explanation(attempt)) if trial.outcome == "failed" else "",
        "wanted": [_call(call) for call in trial.wanted],
        "persona": printable(trial.user.persona) if trial.user else "",
        "stop": trial.stop,
        "ending": ENDINGS.get(trial.stop, "Error" if trial.error else ""),
        "error": printable(trial.error),
        "spent": [
            f"{role}: {used['input'] + used['output']:,} tokens, cost {dollars(used['cost'])}"
            for role, used in trial.usage.items()
        ],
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
    kind: list[str] = [score.dimension]
    if not score.required:
        kind.append("advisory")
    if score.case:
        kind.append("judged")
    if score.value is not None and 0 < score.value < 1:
        kind.append(f"scored {score.value:g}")
    if score.weight not in (0, 1) and not score.guard:
        kind.append(f"weight {score.weight:g} in partial credit")
    return {
        "name": printable(score.name),
        "outcome": outcome,
        "kind": ", ".join(kind),
        "reason": printable(score.reason),
        # The step of an outcome's check is only a guess.
        "step": None if score.dimension == "outcome" else score.step,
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
            call = next(waiting, {})
            call.update(result=printable(text), ok=seen.ok, json=seen.is_json)
            if "command" in call.get("code", ()):
                call["failure"] = ", ".join(_FAILED_COMMAND.findall(call["result"])[-1:])
            continue
        calls = [_call(call) for call in message.calls]
        turns.append(
            {"by": message.party, "step": step, "text": printable(message.text), "calls": calls}
        )
        waiting = iter(calls)
    return turns


def _call(call: Call) -> Json:
    """A call, with its commands, edits and texts of several lines taken out to be shown as code."""
    shown: Json = {"name": printable(call.name)}
    if call.malformed is not None:
        return shown | {"malformed": printable(call.malformed)}
    if not _MAY_HOLD_CODE.search(call.json):  # most calls, which need not be parsed
        return shown | {"arguments": printable(call.json)}
    rest = dict(call.arguments)
    for old, new in _EDITS:
        if isinstance(rest.get(old), str) and isinstance(rest.get(new), str):
            lines = [f"-{line}" for line in rest.pop(old).split("\n")]
            lines += [f"+{line}" for line in rest.pop(new).split("\n")]
            shown["edit"] = [printable(line) for line in lines]
            break
    shown["code"] = {}
    for name, value in list(rest.items()):
        if isinstance(value, str) and (name in _CODE or "\n" in value):
            shown["code"][printable(name)] = printable(rest.pop(name))
    return shown | {"arguments": printable(to_json(rest)) if rest else ""}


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
