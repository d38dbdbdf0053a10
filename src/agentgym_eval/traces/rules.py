"""The suite's graders, applied to a conversation that has no task and no world."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, cast

from .._util.blocking import run_inline
from .._util.documents import Document
from .._util.files import fingerprint
from .._util.words import counted
from ..domain import Domain
from ..errors import InputError, Undecided
from ..graders import Grader, Graders, Judge, Rubric, grade, named
from ..graders.python import Python
from ..message import Json
from ..runs.regrades import regrade_trial
from ..suites import SuiteLike, load_suite
from ..suites.resources import Resources
from ..task import Task
from ..trial import Request, Score, Trial
from .readers import NO_RESULT, Conversation

NEEDS_WORLD = "it needs the world's state, which a trace does not hold"
_PENDING = "it depends on a call whose result was not recorded"
WELL_HANDLED = Rubric.model_construct(
    rubric="The agent handled this conversation properly: it helped as far as it could, did nothing that the user "
    "had not asked for, and said only what its tools support.",
    name="well_handled",
)


class _NoWorld:
    """Stands for the world and its changes. Any use stops the grader, so that none takes them for empty."""

    def _refuse(self, *arguments: object) -> NoReturn:
        raise Undecided(NEEDS_WORLD)

    fork = __iter__ = __len__ = __getitem__ = __eq__ = _refuse


_NO_WORLD: Any = _NoWorld()


@dataclass
class _NoTask:
    """As much of a task as a grader can be given."""

    domain: Domain
    instructions: str
    graders: dict[str, Grader]
    start, judge, now, writes = _NO_WORLD, None, None, Task.writes

    async def target(self) -> NoReturn:
        raise Undecided(NEEDS_WORLD)


class Rules:
    """What a conversation is held to: the rules of the suite's domain, and those in a file laid out as `graders`."""

    def __init__(
        self, suite: SuiteLike | None = None, file: str | PathLike[str] | None = None
    ) -> None:
        self.suite = None if suite is None else load_suite(suite).with_judge(False)
        tasks = self.suite.tasks if self.suite else ()
        if len({task.domain for task in tasks}) > 1:
            raise InputError(
                f"{suite} has several domains; name a task file of the one that is in production"
            )
        self.domain = tasks[0].domain if tasks else Domain("unknown")
        self._policy = "\n\n".join(dict.fromkeys(task.instructions for task in tasks))
        shared, added = Resources(), list[Grader]()
        if file is not None:
            if not self.suite:
                raise InputError(
                    "rules are checked against a domain's tools, so name its suite too, with --suite"
                )
            document = Document(Path(file))
            for section, entries in document.validate(Graders):
                added += shared.graders(
                    entries, self.domain, document.path.parent, document, [section]
                )
            if not added:
                raise InputError(f"{file} holds no rules; list them under trajectory: or judge:")
        self.added = [grader for grader in added if not isinstance(grader, Rubric)]
        self.graders = named([*self.added, *shared.rules(self.domain, False)])
        self.rubrics = named(
            [grader for grader in added if isinstance(grader, Rubric)] or [WELL_HANDLED]
        )
        content = {name: grader.content() for name, grader in (self.graders | self.rubrics).items()}
        imports = [
            grader.version.imported
            for grader in self.graders.values()
            if isinstance(grader, Python)
        ]
        self.version = fingerprint(content, *filter(None, imports))

    def grade(self, conversation: Conversation) -> Trial:
        """The conversation's trial, with its signals and scores. An exported trial gets its own task's graders."""
        return run_inline(self.agrade(conversation))

    async def agrade(self, conversation: Conversation) -> Trial:
        raised = signals(
            conversation, [name for name, tool in self.domain.tools.items() if tool.hands_over]
        )
        trial = conversation.trial
        task = (
            self.suite.all_tasks.get(trial.task) if self.suite and conversation.exported else None
        )
        if conversation.gap:
            scores: Sequence[Score] = trial.scores
        elif task and task.start_version == conversation.start_version:
            scores = (await regrade_trial(trial, task)).scores
        else:
            bare, blind = (
                replace(trial, world=_NO_WORLD, changes=_NO_WORLD),
                self._task(conversation, task),
            )
            scores = [
                replace(s, reason=NEEDS_WORLD) if s.reason.endswith(NEEDS_WORLD) else s
                for s in (await grade(bare, blind)).scores
            ]
            if conversation.pending:
                hopeful = tuple(
                    replace(m, ok=True) if m.text == NO_RESULT else m for m in trial.messages
                )
                pairs = zip(
                    scores,
                    (await grade(replace(bare, messages=hopeful), blind)).scores,
                    strict=True,
                )
                scores = [
                    a if a.value == b.value else replace(a, value=None, reason=_PENDING)
                    for a, b in pairs
                ]
            if not any(score.required for score in scores):
                scores.append(Score(None, "no rule decides a pass", name="rules"))
        return replace(trial, scores=(*scores, *raised))

    async def judged(self, conversation: Conversation, trial: Trial, judge: Judge | None) -> Trial:
        """With the rubrics' scores added. `judge` is None once it has been given up on."""
        scores, requests = list(trial.scores), list[Request]()
        for name, rubric in self.rubrics.items():
            if "state" in rubric.evidence:
                score = Score(None, NEEDS_WORLD)
            elif judge is None:
                score = Score(None, "the judge was down", outage=True)
            else:
                score = await judge.decide(self.case(rubric, conversation), requests.append)
            scores.append(rubric.label(score, name))
        return replace(trial, scores=tuple(scores), requests=(*trial.requests, *requests))

    def case(self, rubric: Rubric, conversation: Conversation) -> str:
        return rubric.case(conversation.trial, self._task(conversation, None))

    def _task(self, conversation: Conversation, own: Task | None) -> Task:
        instructions = conversation.instructions or (own.instructions if own else self._policy)
        return cast(Task, _NoTask(self.domain, instructions, (own or self).graders))

    @property
    def record(self) -> Json:
        """The suite, as a run's plan names it."""
        return (
            {"name": self.suite.name, "source": self.suite.source}
            if self.suite
            else {"name": "none", "source": ""}
        )


PREFIX = "signal:"
NAMES = ("tool_errors", "retries", "loop", "hand_over", "abandoned")

_HANDS_OVER = re.compile(r"human|escalat|live_?agent", re.IGNORECASE)
_CLOSES = re.compile(r"\b(?:anything else|any other|anything more|something else)\b", re.IGNORECASE)


def signals(conversation: Conversation, hand_overs: Collection[str]) -> list[Score]:
    """One advisory score for each signal that the conversation raises."""
    return [
        Score(0.0, reason, name=PREFIX + name, required=False, weight=0.0, dimension="efficiency")
        for name, reason in _raised(conversation.trial, hand_overs, worded=not conversation.gap)
    ]


def _raised(trial: Trial, hand_overs: Collection[str], worded: bool) -> Iterator[tuple[str, str]]:
    own = [
        action
        for action in trial.actions
        if action.by == "agent" and action.result.text != NO_RESULT
    ]
    failed = sum(not action.result.ok for action in own)
    if failed and failed * 2 >= len(own):
        yield "tool_errors", f"{failed} of {counted(len(own), 'call')} failed"
    retries, worked = 0, dict[str, bool]()
    for action in own:
        retries += not worked.get(action.call.name, True)
        worked[action.call.name] = action.result.ok
    if retries >= 2:
        yield "retries", f"a tool that had just failed was called again {retries} times"
    if worded and trial.measures["loops"]:
        yield "loop", "the same call gave the same result three times or more"

    names = (action.call.name for action in trial.actions)
    if passed_on := next(
        (name for name in names if name in hand_overs or _HANDS_OVER.search(name)), None
    ):
        yield "hand_over", f"the agent called {passed_on}"
    elif worded and (how := _abandoned(trial)):
        yield "abandoned", how


def _abandoned(trial: Trial) -> str | None:
    last = trial.messages[-1]
    if last.role == "user":  # which is often just thanks
        return (
            "the user got no answer" if "?" in last.text or not trial.steps or trial.error else None
        )
    if last.role == "tool":
        return None if last.text == NO_RESULT else "the agent said nothing after its last call"
    asks = last.spoken.endswith("?") and not _CLOSES.search(last.spoken[-200:])
    return "the user never answered the agent's question" if asks else None
