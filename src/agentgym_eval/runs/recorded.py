"""Replay recorded conversations on fresh worlds, grade them, and keep them as a run."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NoReturn

from .._util.blocking import run_inline
from .._util.files import fingerprint
from ..agents import Agent
from ..episode import Episode
from ..errors import InputError, Unscored, clip
from ..graders import JudgeLike
from ..message import Message
from ..redaction import remember_environment
from ..suites import Suite
from ..task import Task
from ..trial import Score, Trial
from ..users import Casting, User
from .conversations import Conversation, ConversationFile, read_conversations
from .ledger import Ledger
from .plan import Plan
from .run import Run
from .spec import RoleInfo, RunSpec
from .writer import RunWriter

Graded = Callable[[Trial, bool | None, str], None]
"""A callback that gets each trial, its recorded verdict if any, and why the two differ if so."""


def grade_conversations(
    path: Path, suite: Suite, judge: JudgeLike, ledger: str | PathLike[str], each: Graded
) -> Run:
    """Grade the conversations in a file, and store them as a run.

    The whole file is checked and replayed before anything is graded or stored.
    """
    recording = read_conversations(path, suite)
    conversations = recording.conversations
    suite = recording.suite.select(conversation.task for conversation in conversations)
    keeps_verdicts = (
        judge is None
        and any(task.rubrics for task in suite.tasks)
        and any(conversation.verdicts is not None for conversation in conversations)
    )
    suite = suite.with_judge(False if keeps_verdicts else judge)
    run_inline(suite.check_references())
    user = None
    if recording.user:
        user = User(_absent, recording.user, None, Casting())
    episodes = [run_inline(_replay(c.trial, suite.task(c.task), user)) for c in conversations]
    _check_world(path, suite, conversations, episodes)

    remember_environment()
    spec = _spec(path, suite, recording, user)
    if keeps_verdicts:
        spec = _judged_elsewhere(spec, suite)
    writer = RunWriter.create(Ledger(ledger, create=True), spec)
    for conversation, episode in zip(conversations, episodes, strict=True):
        trial = run_inline(episode.trial(number=conversation.number))
        # A recorded judge's cost goes with its verdicts.
        spent = [r for r in conversation.trial.requests if keeps_verdicts or r.role != "judge"]
        trial = replace(trial, requests=(*spent, *trial.requests))
        if keeps_verdicts:
            trial = _with_verdicts(trial, episode.task, conversation)
        writer.add(trial)
        each(trial, conversation.passed, _difference(conversation, trial))
    writer.close()
    return writer.read()


async def replay_messages(episode: Episode, trial: Trial) -> None:
    """Add a trial's messages to a fresh episode, and end the episode as the trial ended.

    The calls are run again, so the trial's own tool results are left out.
    """
    with suppress(Unscored):  # the episode has recorded the fault
        for message in trial.messages:
            if message.role != "tool":
                await episode.add(message, message.party)
    episode.end(trial.stop, trial.error)


async def _replay(trial: Trial, task: Task, user: User | None) -> Episode:
    episode = Episode(task, user, trial.seed)
    if not user:
        await episode.start()  # adds the task's ticket, which other tools do not record
    await replay_messages(episode, trial)
    return episode


def _with_verdicts(trial: Trial, task: Task, conversation: Conversation) -> Trial:
    """Add the recorded verdict on each rubric. One that has none is left open."""
    verdicts = conversation.verdicts or {}
    scores = list(trial.scores)
    for name, rubric in task.rubrics.items():
        score = Score(None, "the recording has no verdict on it; give a --judge")
        if rubric.rubric in verdicts:
            holds, reason = verdicts[rubric.rubric]
            score = Score(float(holds), f"as recorded: {reason}")
        scores.append(rubric.label(score, name))
    return replace(trial, scores=tuple(scores))


def _judged_elsewhere(spec: RunSpec, suite: Suite) -> RunSpec:
    """Give recorded verdicts a version of their own, so that they do not pass for no judge."""
    facts = dict(spec.task_facts)
    for task in suite.tasks:
        if task.rubrics:
            version = fingerprint(facts[task.id].grader, "recorded")
            facts[task.id] = facts[task.id]._replace(grader=version)
    versions = spec.versions._replace(grader=fingerprint(spec.versions.grader, "recorded"))
    return replace(spec, judge=RoleInfo("recorded"), task_facts=facts, versions=versions)


def _check_world(
    path: Path, suite: Suite, conversations: list[Conversation], episodes: list[Episode]
) -> None:
    """Refuse a file if most of the calls that succeeded in it fail here.

    It was then recorded on another world. The reference would fail too, and every trial would
    pass for having changed nothing.
    """
    results: list[Message] = []
    for conversation, episode in zip(conversations, episodes, strict=True):
        replayed = (message for message in episode.transcript if message.role == "tool")
        for result, succeeded in zip(replayed, conversation.succeeded, strict=False):
            if succeeded:
                results.append(result)
    failed = [result for result in results if not result.ok]
    if len(failed) > len(results) / 2:
        raise InputError(
            f"{path} was not recorded on the world of {suite.name}: "
            f"of {len(results)} calls that succeeded, "
            f"{len(failed)} fail here ({clip(failed[0].text, 100)}); "
            "give its own domain folder with --suite"
        )


def _difference(conversation: Conversation, trial: Trial) -> str:
    """Why our verdict differs from the recorded one, or "" if it does not."""
    if conversation.passed in (None, trial.passed):
        return ""
    reason = trial.reason or "every required check holds"
    if conversation.reason:
        reason += f"; the recording failed it on {conversation.reason}"
    for action, succeeded in zip(trial.actions, conversation.succeeded, strict=False):
        call = f"{action.call.name} at step {action.step}"
        if succeeded and not action.result.ok:
            return f"{reason}; {call} succeeded, but gives {clip(action.result.text, 200)!r} here"
        if action.result.ok and not succeeded:
            return f"{reason}; {call} failed, but succeeds here"
    return reason


def _spec(path: Path, suite: Suite, recording: ConversationFile, user: User | None) -> RunSpec:
    agent = Agent(_absent, recording.agent, None, fingerprint(recording.agent))
    counts = Counter(conversation.task for conversation in recording.conversations)
    spec = Plan(suite, agent, user, None, 0, None).spec
    return replace(spec, tasks=dict(counts), recording=str(path.resolve()))


async def _absent(*_: object) -> NoReturn:
    raise Unscored("the parties of a recorded conversation cannot be asked again")
