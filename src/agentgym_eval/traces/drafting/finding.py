"""Pick the conversation that is to become a task, from traces or from a ledger."""

from pathlib import Path

from ...core.errors import InputError, unknown
from ...ledger import Ledger
from ...report import Run
from ..monitoring import Rules
from ..monitoring.checking import REVIEW, Facts, standing
from ..reading import Conversation, Traces


def find(source: Path, rules: Rules, id: str | None, run: str | None, number: int | None) -> Conversation:
    if source.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        return _stored(Ledger(source), id, run, number)
    if run or number:
        raise InputError("--run and --trial choose from a ledger, whose name ends in .db; for traces, give --id")
    return _worst(Traces(source), rules, source) if id is None else _named(Traces(source), id)


def _named(conversations: Traces, id: str) -> Conversation:
    others = []
    for conversation in conversations:
        if conversation.id == id:
            return conversation
        others.append(conversation.id)
    raise InputError(unknown("conversation", id, others))


def _worst(conversations: Traces, rules: Rules, source: Path) -> Conversation:
    """The first that failed, or else the first that is flagged, or else the only one."""
    flagged = conversation = None
    for conversation in conversations:
        trial = rules.grade(conversation)
        if trial.outcome == "failed":
            return conversation
        if not flagged and not conversation.gap and any(score.failed for score in trial.scores):
            flagged = conversation
    only = conversation if conversations.intake.conversations == 1 else None
    if chosen := flagged or only:
        return chosen
    raise InputError(f"nothing in {source} is flagged; choose one with --id")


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
        whole = Facts(*stored.plan["monitor"]["conversations"][id]).size
        return Conversation(id, trial, gap="" if whole else trial.reason)
    start = stored.plan["start_versions"].get(id)
    return Conversation(f"{stored.id}/{id}/{trial.number}", trial, exported=True, start_version=start)
