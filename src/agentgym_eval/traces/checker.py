"""Check production conversations, cheapest checks first, and keep each result once."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from os import PathLike
from typing import NamedTuple

from .._util.files import fingerprint
from .._util.threads import run_in_background, side_by_side
from ..errors import InputError
from ..graders import Judge, JudgeLike
from ..message import Json
from ..redaction import redact, remember_environment
from ..runs.ledger import Attempt, Ledger
from ..runs.run import Run
from ..runs.writer import MAX_OUTAGES_IN_A_ROW
from ..trial import Score, Trial
from .readers import Conversation
from .rules import WELL_HANDLED, Rules

# Apart from the runs, so that customers' words stay out of a ledger that is shared, and "the latest run" is a test.
PRODUCTION_LEDGER = ".agentgym/production.db"
REVIEW = "review"
_KEPT_BYTES = (
    128 << 20
)  # conversations that take more are read a second time, so that memory stays bounded
_TASK_FACTS = {"tier": "production", "tags": [], "splits": [], "critical": False, "weight": 1}


class Facts(NamedTuple):
    """What a plan keeps of a conversation."""

    day: str
    size: int
    """Its messages, or 0 if too little was recorded."""
    exported: bool
    pending: int


class Seen(NamedTuple):
    """A conversation's standing result."""

    run: str
    plan: Json
    attempt: Attempt
    facts: Facts

    def yields_to(self, size: int, version: str) -> bool:
        """Whether a record of this size is to be checked again, by graders of this version."""
        stale = self.judge_failed or self.plan["versions"]["grader"] != version
        return size > self.facts.size or (size == self.facts.size and stale)

    @property
    def sampled(self) -> bool:
        return in_sample(self.attempt.task, self.plan["monitor"]["sample"])

    @property
    def judge_failed(self) -> bool:
        figures, asked = self.attempt.figures, self.plan["monitor"]["asked"]
        return any(name in figures["scores"] and name not in figures["judged"] for name in asked)


def in_sample(id: str, rate: float) -> bool:
    """The same everywhere and every time, and a larger sample holds a smaller one."""
    return int(fingerprint("sample", id), 16) < rate * 16**12


def standing(ledger: Ledger) -> dict[str, Seen]:
    """Each conversation's latest result, which is also that of its fullest record."""
    return {
        attempt.task: Seen(
            run, plan, attempt, Facts(*plan["monitor"]["conversations"][attempt.task])
        )
        for run, plan in ledger.runs()
        if "monitor" in plan
        for attempt in ledger.attempts(run)
    }


def monitor(
    conversations: Iterable[Conversation],
    rules: Rules | None = None,
    *,
    judge: JudgeLike = None,
    sample: float = 0.1,
    ledger: str | PathLike[str] = PRODUCTION_LEDGER,
) -> Run | None:
    """Check the conversations that are new or have grown, as one run. None if there are none."""
    if not 0 <= sample <= 1:
        raise InputError(f"the sample is a share from 0 to 1, not {sample}")
    if isinstance(conversations, Iterator):  # they may be read twice
        conversations = list(conversations)
    rules, panel = rules or Rules(), Judge.of(judge) if judge else None
    remember_environment()
    version = fingerprint(rules.version, panel and [panel.version, sample])
    stored = Ledger(ledger, create=True)
    due, pending = _due(conversations, standing(stored), version)
    if not due:
        return None
    plan = _plan(rules, panel, version, due, sample)
    run = stored.add_run(plan)
    checker = _Checker(rules, panel, sample)

    async def worker() -> None:
        for conversation in pending:
            trial = await checker.check(conversation)
            stored.add_trial(run, replace(trial, task=redact(conversation.id), number=1), plan)
            await asyncio.sleep(0)  # so that Ctrl-C is heard

    run_in_background(side_by_side(worker))
    stored.settle()
    return Run(stored, run)


def _due(
    conversations: Iterable[Conversation], seen: dict[str, Seen], version: str
) -> tuple[dict[str, Facts], Iterator[Conversation]]:
    """What is to be checked: the facts that a plan needs beforehand, and then the conversations."""
    today, due = f"{datetime.now(UTC):%Y-%m-%d}", dict[str, Facts]()
    kept, room = list[Conversation](), _KEPT_BYTES
    for conversation in conversations:
        id, size = redact(conversation.id), _size(conversation)
        if (old := seen.get(id)) and not old.yields_to(size, version):
            continue
        day = old.facts.day if old else today
        if conversation.started:
            day = f"{conversation.started:%Y-%m-%d}"
        due[id] = Facts(day, size, conversation.exported, conversation.pending)
        room -= _bytes(conversation)
        if room > 0:
            kept.append(conversation)
    again = kept if room > 0 else conversations
    return due, (c for c in again if (facts := due.get(redact(c.id))) and facts.size == _size(c))


def _bytes(conversation: Conversation) -> int:
    """Roughly, in memory."""
    messages = conversation.trial.messages
    texts = [
        conversation.instructions,
        *(m.text for m in messages),
        *(call.json for m in messages for call in m.calls),
    ]
    return sum(map(len, texts)) + 150 * len(texts) + 1000 * len(conversation.trial.changes)


def _size(conversation: Conversation) -> int:
    return 0 if conversation.gap else len(conversation.trial.messages)


@dataclass
class _Checker:
    rules: Rules
    judge: Judge | None
    sample: float
    outages: int = 0

    async def check(self, conversation: Conversation) -> Trial:
        trial = await self.rules.agrade(conversation)
        if conversation.gap or conversation.exported:
            return trial
        if self.judge and (
            in_sample(redact(conversation.id), self.sample) or any(s.failed for s in trial.scores)
        ):
            given_up = self.outages >= MAX_OUTAGES_IN_A_ROW  # the rest wait for the next time
            trial = await self.rules.judged(conversation, trial, None if given_up else self.judge)
            self.outages = 0 if any(score.case for score in trial.scores) else self.outages + 1
        if flags := [score.name for score in trial.scores if score.failed]:
            # A case without a verdict is what `agentgym label` asks people about.
            case = self.rules.case(WELL_HANDLED, conversation)
            review = Score(
                None,
                f"flagged by {', '.join(flags)}",
                name=REVIEW,
                required=False,
                weight=0.0,
                case=case,
            )
            trial = replace(trial, scores=(*trial.scores, review))
        return trial


def _plan(
    rules: Rules, judge: Judge | None, version: str, due: dict[str, Facts], sample: float
) -> Json:
    """In the shape of any run's, so that `show`, `report` and `label` read it."""
    rubrics = rules.rubrics if judge else {}
    return {
        "suite": rules.record,
        "agent": {
            "name": "production",
            "spec": None,
            "knows_reference": False,
            "settings": {},
            "label": None,
        },
        "user": {"name": "production", "spec": None},
        "judge": {"name": str(judge or "none"), "spec": judge and judge.spec},
        "tasks": dict.fromkeys(due, 1),
        "task_facts": dict.fromkeys(due, _TASK_FACTS),
        "task_versions": {},
        "start_versions": {},
        "seed": 0,
        "commit": None,
        "versions": dict.fromkeys(["agent", "user", "prompt", "suite"], "unknown")
        | {"grader": version},
        "recorded": "the traces",
        "monitor": {
            "conversations": {id: list(facts) for id, facts in due.items()},
            "sample": sample,
            "rules": list(rules.graders),
            "rubrics": list(rubrics),
            "asked": [name for name, rubric in rubrics.items() if "state" not in rubric.evidence],
        },
    }
