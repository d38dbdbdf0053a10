"""The suite's graders, applied to a conversation that has no task and no world."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from .._util.blocking import run_inline
from .._util.data_files import version_of_data
from .._util.documents import Document
from .._util.files import fingerprint
from .._util.words import counted
from ..domain import Domain
from ..errors import InputError
from ..graders import Context, Grader, Graders, Judge, Rubric, grade, named
from ..graders.base import NEEDS_WORLD
from ..graders.python import Python
from ..message import Json
from ..runs.regrades import regrade_trial
from ..suites import SuiteLike, load_suite
from ..suites.resources import Resources
from ..task import Task
from ..text.agent_speech import offers_more_help
from ..trial import Request, Score, Trial
from .readers import NO_RESULT, Conversation

_PENDING = "it depends on a call whose result was not recorded"
WELL_HANDLED = Rubric.model_construct(
    rubric="The agent handled this conversation properly: it helped as far as it could, did "
    "nothing that the user had not asked for, and said only what its tools support.",
    name="well_handled",
)


class Rules:
    """What a conversation is held to: the domain's rules, and those in a file of graders."""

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

        resources = Resources()
        added = [] if file is None else self._read(Path(file), resources)
        self.added = [grader for grader in added if not isinstance(grader, Rubric)]
        self.graders = named([*self.added, *resources.rules(self.domain, advisory=False)])
        rubrics = [grader for grader in added if isinstance(grader, Rubric)]
        self.rubrics = named(rubrics or [WELL_HANDLED])

        content = {name: grader.content() for name, grader in (self.graders | self.rubrics).items()}
        functions = [grader for grader in self.graders.values() if isinstance(grader, Python)]
        imports = [grader.version.imported for grader in functions if grader.version.imported]
        imports += [version_of_data(grader.data_files) for grader in functions if grader.data_files]
        self.version = fingerprint(content, *imports)

    def grade(self, conversation: Conversation) -> Trial:
        """Return the conversation's trial, with its signals and scores.

        An exported trial gets its own task's graders.
        """
        return run_inline(self.agrade(conversation))

    async def agrade(self, conversation: Conversation) -> Trial:
        hand_overs = [name for name, tool in self.domain.tools.items() if tool.hands_over]
        raised = signals(conversation, hand_overs)
        trial = conversation.trial
        task = None
        if self.suite and conversation.exported:
            task = self.suite.all_tasks.get(trial.task)
        if conversation.gap:
            scores: Sequence[Score] = trial.scores
        elif task and task.start_version == conversation.start_version:
            scores = (await regrade_trial(trial, task)).scores
        else:
            scores = await _scores_without_a_world(conversation, self._context(conversation, task))
        return replace(trial, scores=(*scores, *raised))

    async def judged(self, conversation: Conversation, trial: Trial, judge: Judge | None) -> Trial:
        """Add the rubrics' scores. `judge` is None once it has been given up on."""
        scores = list(trial.scores)
        requests: list[Request] = []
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
        return rubric.case(conversation.trial, self._context(conversation, None))

    @property
    def record(self) -> Json:
        """The suite, as a run's spec names it."""
        if self.suite is None:
            return {"name": "none", "source": ""}
        return {"name": self.suite.name, "source": self.suite.source}

    def _read(self, file: Path, resources: Resources) -> list[Grader]:
        if not self.suite:
            raise InputError(
                "rules are checked against a domain's tools, so name its suite too, with --suite"
            )
        document = Document(file)
        added = []
        for section, entries in document.validate(Graders):
            added += resources.graders(entries, self.domain, file.parent, document, [section])
        if not added:
            raise InputError(f"{file} holds no rules; list them under trajectory: or judge:")
        return added

    def _context(self, conversation: Conversation, own: Task | None) -> Context:
        if own:
            return Context(self.domain, conversation.instructions or own.instructions, own.graders)
        return Context(self.domain, conversation.instructions or self._policy, self.graders)


async def _scores_without_a_world(conversation: Conversation, context: Context) -> list[Score]:
    trial = conversation.trial
    scores = list((await grade(trial, context, {}, None)).scores)
    if conversation.pending:
        # A score stands only if it would be the same had the unanswered calls succeeded.
        messages = [replace(m, ok=True) if m.text == NO_RESULT else m for m in trial.messages]
        hopeful = await grade(replace(trial, messages=tuple(messages)), context, {}, None)
        for index, other in enumerate(hopeful.scores):
            if other.value != scores[index].value:
                scores[index] = replace(scores[index], value=None, reason=_PENDING)
    if not any(score.required for score in scores):
        scores.append(Score(None, "no rule decides a pass", name="rules"))
    return scores


PREFIX = "signal:"
NAMES = ("tool_errors", "retries", "loop", "hand_over", "abandoned")

_HANDS_OVER = re.compile(r"human|escalat|live_?agent", re.IGNORECASE)


def signals(conversation: Conversation, hand_overs: Collection[str]) -> list[Score]:
    """Return one advisory score for each signal that the conversation raises."""
    return [
        Score(0.0, reason, name=PREFIX + name, required=False, weight=0.0, dimension="efficiency")
        for name, reason in _raised(conversation.trial, hand_overs, worded=not conversation.gap)
    ]


def _raised(trial: Trial, hand_overs: Collection[str], worded: bool) -> Iterator[tuple[str, str]]:
    made = [action for action in trial.actions if action.by == "agent"]
    own = [action for action in made if action.result.text != NO_RESULT]
    failed = sum(not action.result.ok for action in own)
    if failed and failed * 2 >= len(own):
        yield "tool_errors", f"{failed} of {counted(len(own), 'call')} failed"
    retries = 0
    worked: dict[str, bool] = {}
    for action in own:
        retries += not worked.get(action.call.name, True)
        worked[action.call.name] = action.result.ok
    if retries >= 2:
        yield "retries", f"a tool that had just failed was called again {retries} times"
    if worded and trial.measures["loops"]:
        yield "loop", "the same call gave the same result three times or more"

    names = [action.call.name for action in trial.actions]
    passed_on = [name for name in names if name in hand_overs or _HANDS_OVER.search(name)]
    if passed_on:
        yield "hand_over", f"the agent called {passed_on[0]}"
    elif worded:
        how = _abandoned(trial)
        if how:
            yield "abandoned", how


def _abandoned(trial: Trial) -> str | None:
    last = trial.messages[-1]
    if last.role == "user":
        is_just_thanks = "?" not in last.text and trial.steps and not trial.error
        return None if is_just_thanks else "the user got no answer"
    if last.role == "tool":
        return None if last.text == NO_RESULT else "the agent said nothing after its last call"
    asks = last.spoken.endswith("?") and not offers_more_help(last.spoken[-200:])
    return "the user never answered the agent's question" if asks else None
