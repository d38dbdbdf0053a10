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
from ..redaction import redact, remember_environment
from ..runs.ledger import Attempt, Ledger
from ..runs.run import Run
from ..runs.spec import (
    AgentInfo,
    ConversationFacts,
    MonitorInfo,
    RoleInfo,
    RunSpec,
    SuiteInfo,
    TaskFacts,
    Versions,
)
from ..runs.writer import RunWriter
from ..trial import Score, Trial
from .readers import Conversation
from .rules import WELL_HANDLED, Rules

# Production has its own ledger, so that customers' words stay out of one that is shared, and so
# that "the latest run" is always a test run.
PRODUCTION_LEDGER = ".agentgym/production.db"
REVIEW = "review"
# Conversations that take more memory than this are read a second time instead of being kept.
_KEPT_BYTES = 128 << 20


class Seen(NamedTuple):
    """The latest stored result of a conversation."""

    run: str
    spec: RunSpec
    monitor: MonitorInfo
    attempt: Attempt
    facts: ConversationFacts

    def needs_check(self, size: int, version: str) -> bool:
        """Whether a record of this size is to be checked again, by graders of this version."""
        stale = self.judge_failed or self.spec.versions.grader != version
        return size > self.facts.size or (size == self.facts.size and stale)

    @property
    def sampled(self) -> bool:
        return in_sample(self.attempt.task, self.monitor.sample)

    @property
    def judge_failed(self) -> bool:
        figures, asked = self.attempt.figures, self.monitor.asked
        return any(name in figures.scores and name not in figures.judged for name in asked)


def in_sample(id: str, rate: float) -> bool:
    """Whether a conversation is in the judged sample.

    It goes by a hash of the id, so it never changes, and a larger sample holds a smaller one.
    """
    return int(fingerprint("sample", id), 16) < rate * 16**12


def latest_results(ledger: Ledger) -> dict[str, Seen]:
    """Each conversation's latest result, which is also that of its fullest record."""
    latest = {}
    for run, spec in ledger.runs():
        if spec.monitor is None:
            continue
        for attempt in ledger.attempts(run):
            facts = spec.monitor.facts(attempt.task)
            latest[attempt.task] = Seen(run, spec, spec.monitor, attempt, facts)
    return latest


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
    rules = rules or Rules()
    panel = Judge.of(judge) if judge else None
    remember_environment()
    version = fingerprint(rules.version, panel and [panel.version, sample])
    stored = Ledger(ledger, create=True)
    due, pending = _due(conversations, latest_results(stored), version)
    if not due:
        return None
    writer = RunWriter.create(stored, _spec(rules, panel, version, due, sample))
    checker = _Checker(rules, panel, sample, writer)

    async def worker() -> None:
        for conversation in pending:
            trial = await checker.check(conversation)
            writer.add(replace(trial, task=redact(conversation.id), number=1))
            await asyncio.sleep(0)  # so that Ctrl-C is heard

    run_in_background(side_by_side(worker))
    writer.close()
    return writer.read()


def _due(
    conversations: Iterable[Conversation], seen: dict[str, Seen], version: str
) -> tuple[dict[str, ConversationFacts], Iterator[Conversation]]:
    """Find the conversations to check, and the facts about them that the run's spec needs."""
    today = f"{datetime.now(UTC):%Y-%m-%d}"
    due: dict[str, ConversationFacts] = {}
    kept: list[Conversation] = []
    room = _KEPT_BYTES
    for conversation in conversations:
        id = redact(conversation.id)
        size = _size(conversation)
        old = seen.get(id)
        if old and not old.needs_check(size, version):
            continue
        day = old.facts.day if old else today
        if conversation.started:
            day = f"{conversation.started:%Y-%m-%d}"
        due[id] = ConversationFacts(day, size, conversation.exported, conversation.pending)
        room -= _bytes(conversation)
        if room > 0:
            kept.append(conversation)

    def is_due(conversation: Conversation) -> bool:
        facts = due.get(redact(conversation.id))
        return facts is not None and facts.size == _size(conversation)

    return due, filter(is_due, kept if room > 0 else conversations)


def _bytes(conversation: Conversation) -> int:
    """Estimate how much memory a conversation takes."""
    messages = conversation.trial.messages
    texts = [
        conversation.instructions,
        *(m.text for m in messages),
        *(call.json for m in messages for call in m.calls),
    ]
    return sum(map(len, texts)) + 150 * len(texts) + 1000 * len(conversation.trial.changes)


def _size(conversation: Conversation) -> int:
    if conversation.gap:
        return 0
    return len(conversation.trial.messages)


@dataclass
class _Checker:
    rules: Rules
    judge: Judge | None
    sample: float
    writer: RunWriter

    async def check(self, conversation: Conversation) -> Trial:
        trial = await self.rules.agrade(conversation)
        if conversation.gap or conversation.exported:
            return trial
        if self.judge and (
            in_sample(redact(conversation.id), self.sample) or any(s.failed for s in trial.scores)
        ):
            # After too many outages, the rest are left for the next time.
            judge = None if self.writer.halted else self.judge
            trial = await self.rules.judged(conversation, trial, judge)
            self.writer.count_outage(not any(score.case for score in trial.scores))
        flags = [score.name for score in trial.scores if score.failed]
        if flags:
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


def _spec(
    rules: Rules,
    judge: Judge | None,
    version: str,
    due: dict[str, ConversationFacts],
    sample: float,
) -> RunSpec:
    """Describe the check as an ordinary run, so that `show`, `report` and `label` can read it."""
    rubrics = rules.rubrics if judge else {}
    return RunSpec(
        suite=SuiteInfo(**rules.record),
        agent=AgentInfo("production", settings={}),
        user=RoleInfo("production"),
        judge=RoleInfo(str(judge or "none"), judge and judge.spec),
        tasks=dict.fromkeys(due, 1),
        task_facts=dict.fromkeys(due, TaskFacts(tier="production")),
        versions=Versions(grader=version),
        recording="the traces",
        monitor=MonitorInfo(
            conversations=due,
            sample=sample,
            rules=list(rules.graders),
            rubrics=list(rubrics),
            asked=[name for name, rubric in rubrics.items() if "state" not in rubric.evidence],
        ),
    )
