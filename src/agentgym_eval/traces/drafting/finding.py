"""Pick the conversation that is to become a task, from traces or from a ledger."""

from pathlib import Path

from ...core.errors import InputError, unknown
from ...ledger import Ledger
from ...report import Run
from ..monitoring import Rules
from ..monitoring.checking import REVIEW, standing
from ..reading import Conversation, Traces


def find(source: Path, rules: Rules, id: str | None, run: str | None, number: int | None) -> Conversation:
    if source.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        return _stored(Ledger(source), id, run, number)
    if run or number:
        raise InputError("--run and --trial choose from a ledger, whose name ends in .db; for traces, give --id")
    ids, suspect, last = [], None, None
    for last in Traces(source):
        ids.append(last.id)
        if id in (None, last.id):
            trial = rules.grade(last)
            if id or trial.outcome == "failed":
                return last
            suspect = suspect or (last if not last.gap and any(score.failed for score in trial.scores) else None)
    if id is None and (chosen := suspect or (last if len(ids) == 1 else None)):
        return chosen
    raise InputError(
        unknown("conversation", id, ids) if id else f"nothing in {source} is flagged; choose one with --id"
    )


def _stored(ledger: Ledger, id: str | None, run: str | None, number: int | None) -> Conversation:
    if run is None and id and (seen := standing(ledger).get(id)):
        run = seen.run
    stored = Run(ledger, run)
    if id is None:
        suspects = [a for a in stored.results if a.outcome == "failed"]
        suspects = suspects or [a for a in stored.results if REVIEW in a.figures["scores"]]
        if not suspects:
            raise InputError(f"nothing in run {stored.id} failed or is flagged; choose one with --id")
        id = suspects[0].task
    failed = (a.number for a in stored.results if a.task == id and a.outcome == "failed")
    trial = stored.trial(id, number or next(failed, None))
    if "monitor" in stored.plan:
        whole = stored.plan["monitor"]["conversations"][id][1]
        return Conversation(id, trial, gap="" if whole else trial.reason)
    start = stored.plan["start_versions"].get(id)
    return Conversation(f"{stored.id}/{id}/{trial.number}", trial, exported=True, start_version=start)
