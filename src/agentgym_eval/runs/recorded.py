"""Replay recorded conversations on fresh worlds, grade them, and keep them as a run."""

from collections import Counter
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import NoReturn

from .._util.blocking import run_inline
from .._util.files import fingerprint
from ..agents import Agent
from ..episode import Episode
from ..errors import InputError, Unscored, clip
from ..graders import JudgeLike
from ..message import Json, Message
from ..redaction import remember_environment
from ..suites import Suite
from ..task import Task
from ..trial import Trial
from ..users import Casting, User
from .conversations import Conversation, ConversationFile, read_conversations
from .ledger import Ledger
from .plan import Plan
from .run import Run

Graded = Callable[[Trial, bool | None, str], None]
"""Is given each trial, the recorded verdict if there is one, and why the two differ if they do."""


def grade_conversations(
    path: Path, suite: Suite, judge: JudgeLike, ledger: str | PathLike[str], each: Graded
) -> Run:
    """The whole file is checked and replayed before anything is graded or stored."""
    recording = read_conversations(path, suite)
    conversations = recording.conversations
    suite = recording.suite.select(conversation.task for conversation in conversations).with_judge(
        judge
    )
    run_inline(suite.check_references())
    user = User(_absent, recording.user, None, Casting()) if recording.user else None
    episodes = [run_inline(_replay(suite.task(c.task), user, c)) for c in conversations]
    _check_world(path, suite, conversations, episodes)

    remember_environment()
    store, plan = Ledger(ledger, create=True), _plan(path, suite, recording, user)
    run = store.add_run(plan)
    for conversation, episode in zip(conversations, episodes, strict=True):
        trial = run_inline(episode.trial(number=conversation.number))
        store.add_trial(run, trial, plan)
        each(trial, conversation.passed, _difference(conversation, trial))
    store.settle()
    return Run(store, run)


async def _replay(task: Task, user: User | None, conversation: Conversation) -> Episode:
    episode = Episode(task, user, conversation.seed)
    try:
        if not user:
            await episode.start()
        for party, message in conversation.turns:
            await episode.add(message, party)
    except Unscored:
        pass  # the episode has recorded the fault
    episode.end(conversation.stop, conversation.error)
    return episode


def _check_world(
    path: Path, suite: Suite, conversations: list[Conversation], episodes: list[Episode]
) -> None:
    """On another world the reference fails too, and every trial would pass for having changed nothing."""
    results: list[Message] = []
    for conversation, episode in zip(conversations, episodes, strict=True):
        replayed = (message for message in episode.transcript if message.role == "tool")
        results += [
            result for result, ok in zip(replayed, conversation.succeeded, strict=False) if ok
        ]
    failed = [result for result in results if not result.ok]
    if len(failed) > len(results) / 2:
        raise InputError(
            f"{path} was not recorded on the world of {suite.name}: of {len(results)} calls that succeeded, "
            f"{len(failed)} fail here ({clip(failed[0].text, 100)}); give its own domain folder with --suite"
        )


def _difference(conversation: Conversation, trial: Trial) -> str:
    if conversation.passed in (None, trial.passed):
        return ""
    reason = trial.reason or "every required check holds"
    if conversation.reason:
        reason += f"; the recording failed it on {conversation.reason}"
    for action, ok in zip(trial.actions, conversation.succeeded, strict=False):
        if action.result.ok != ok:
            now = (
                "succeeds here"
                if action.result.ok
                else f"gives {clip(action.result.text, 200)!r} here"
            )
            return f"{reason}; {action.call.name} at step {action.step} {'succeeded' if ok else 'failed'}, but {now}"
    return reason


def _plan(path: Path, suite: Suite, recording: ConversationFile, user: User | None) -> Json:
    agent = Agent(_absent, recording.agent, None, fingerprint(recording.agent))
    counts = Counter(conversation.task for conversation in recording.conversations)
    return Plan(suite, agent, user, None, 0, None).record | {
        "tasks": dict(counts),
        "recorded": str(path.resolve()),
    }


async def _absent(*_: object) -> NoReturn:
    raise Unscored("the parties of a recorded conversation cannot be asked again")
