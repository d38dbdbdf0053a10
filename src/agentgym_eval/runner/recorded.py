"""Replay recorded conversations on fresh worlds, and grade them."""

import io
from collections.abc import Iterator
from pathlib import Path

import orjson

from ..core.blocking import run_inline
from ..core.errors import InputError, Unscored, unknown
from ..core.files import read_text
from ..core.message import Json, Message, Party
from ..core.trial import Stop, Trial
from ..episode import Episode
from ..graders import JudgeLike
from ..models import read_action
from ..suites import Suite
from ..task import Task
from ..users import Pins, choose_user

Conversation = tuple[Task, list[tuple[Party, Message]]]

_ROLES = ["system", "developer", "user", "assistant", "tool"]


def grade_conversations(path: Path, suite: Suite, judge: JudgeLike) -> Iterator[Trial]:
    """One trial for each line of `{"task", "messages"}`. The whole file is checked before any is graded."""
    conversations = []
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        try:
            conversations += [_read(orjson.loads(line), suite)] if line.strip() else []
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}:{number}: not valid JSON Lines: {error.msg}") from None
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
    if not conversations:
        raise InputError(f"{path} holds no conversations")
    suite = suite.select(task.id for task, _ in conversations).with_judge(judge)
    run_inline(suite.check_references())
    for task, messages in conversations:
        yield run_inline(_replay(suite.task(task.id), messages))


def _read(record: Json, suite: Suite) -> Conversation:
    messages = record.get("messages") if isinstance(record, dict) and "task" in record else None
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise InputError('each line must be {"task": ID, "messages": [Chat Completions messages]}')
    turns: list[tuple[Party, Message]] = []
    for message in messages:
        role = message.get("role")
        if role not in _ROLES:
            raise InputError(unknown("role", role, _ROLES))
        if role in ("user", "assistant"):
            turns.append(("user" if role == "user" else "agent", read_action(message | {"role": "assistant"})))
    return suite.task(record["task"]), turns


async def _replay(task: Task, messages: list[tuple[Party, Message]]) -> Trial:
    episode = Episode(task, choose_user("scripted", Pins()), seed=0)
    try:
        for party, message in messages:
            await episode.add(message, party)
    except Unscored:
        pass  # the episode has recorded the fault
    episode.end(Stop.AGENT_STOP)
    return await episode.trial()
