"""A recorded conversation, and the reader of the files that `agentgym grade` takes.

Such a file is a log of messages, or another tool's results for which a reader is installed.
"""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import orjson
from pydantic_core import from_json

from .._util.documents import Document
from .._util.files import read_text
from ..errors import InputError, clip
from ..message import Json, Message
from ..models.log_blocks import with_known_blocks
from ..models.reading import MALFORMED, read_log
from ..suites import Suite, with_tasks
from ..trial import Request, Stop, Trial
from ..users import read_ending

NO_RESULT = "(no result was recorded)"


@dataclass(frozen=True)
class Conversation:
    """A conversation that took place elsewhere, as a trial that is not graded yet."""

    id: str
    trial: Trial
    """If the recording names no task, the trial's `task` is the conversation's id."""
    started: datetime | None = None
    instructions: str = ""
    gap: str = ""
    """What is missing from the recording, if too much is missing to score it."""
    exported: bool = False
    """Whether it is a trial of one of our runs, and not from production."""
    start_version: str | None = None
    """For an exported trial, the version of the world in which it began."""
    passed: bool | None = None
    """The verdict of the tool that recorded it, if that tool gave one."""
    reason: str = ""
    """Why that tool failed it."""
    succeeded: tuple[bool, ...] = ()
    """Whether each call succeeded in that tool."""
    verdicts: Mapping[str, tuple[bool, str]] | None = None
    """For each rubric that was judged there, whether it held and why."""

    @property
    def task(self) -> str:
        return self.trial.task

    @property
    def number(self) -> int:
        """Which of its task's trials this is."""
        return self.trial.number

    @property
    def pending(self) -> int:
        """How many calls had no result when the recording ended. The trial shows them failed."""
        return sum(message.text == NO_RESULT for message in self.trial.messages)


@dataclass(frozen=True)
class ConversationFile:
    """The conversations in a file, the suite that holds their tasks, and who took part."""

    suite: Suite
    conversations: list[Conversation]
    agent: str
    user: str | None


def read_conversations(path: Path, suite: Suite) -> ConversationFile:
    """Read a file to be graded. Its trials hold no tool results, as the calls will be run again.

    Each reader in the entry-point group `agentgym.recordings` is offered the file first. It takes
    a `Document`, and returns None or the fields that docs/architecture.md lists.
    """
    file = path / "results.json" if path.is_dir() else path
    recording = _read_file(file, suite)
    if not recording.conversations:
        raise InputError(f"{path} holds no conversations")
    return replace(recording, conversations=_renumbered(recording.conversations))


def _read_file(file: Path, suite: Suite) -> ConversationFile:
    text = read_text(file)
    document = _as_document(file, text)
    for reader in entry_points(group="agentgym.recordings"):
        results = reader.load()(document)
        if results:
            return _from_results(results, file, suite)
    return _from_lines(text, file, suite)


def _as_document(file: Path, text: str) -> Document:
    """The file as one JSON value. For JSON Lines the document is empty."""
    try:
        data = from_json(text)  # unlike orjson, this takes the NaN that Python writes
    except ValueError as error:
        if text[:100].lstrip().startswith(("[", "{\n")):
            raise InputError(f"{file}: not valid JSON: {error}") from None
        data = None
    return Document(file, data or {})


def _from_lines(text: str, path: Path, suite: Suite) -> ConversationFile:
    conversations = []
    for number, line in enumerate(io.StringIO(text), 1):
        if not line.strip():
            continue
        place = f"{path}:{number}"
        try:
            conversations.append(Conversation(place, _logged_trial(orjson.loads(line), suite)))
        except orjson.JSONDecodeError as error:
            raise InputError(f"{place}: not valid JSON Lines: {error.msg}") from None
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        except RecursionError:
            raise InputError(f"{place}: it is nested too deeply") from None
    return ConversationFile(suite, conversations, agent=path.name, user="recorded")


def _logged_trial(record: Any, suite: Suite) -> Trial:
    entries = None
    if isinstance(record, dict) and "task" in record:
        entries = record.get("messages")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(
            'each line must be {"task": ID, "messages": [...]}, '
            "with messages in the Chat Completions, Responses or Anthropic format"
        )
    task = suite.task(record["task"]).id
    return Trial(task, seed=0, stop=Stop.AGENT_STOP, messages=_turns(entries), changes=())


def _turns(entries: Sequence[Json]) -> tuple[Message, ...]:
    """The messages of the agent and the user."""
    try:
        messages = read_log(with_known_blocks(entries))
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(
            f"the messages cannot be read, as {problem(error)}: {clip(repr(entries), 200)}"
        ) from None
    return tuple(message for message in messages if message.role in ("user", "assistant"))


def problem(error: Exception) -> str:
    """Say in words what one of the `MALFORMED` errors found wrong with a record."""
    if isinstance(error, orjson.JSONDecodeError):
        return f"not valid JSON, perhaps cut short ({error.msg})"
    if isinstance(error, KeyError):
        return f"{error} is missing or unknown"
    if isinstance(error, ValueError):
        return clip(str(error), 200)
    return "a field has the wrong type"


def _from_results(results: Json, path: Path, world: Suite) -> ConversationFile:
    """Convert what an installed reader returned. The tasks are its own, on the world of `world`."""
    domains = {task.domain.name for task in world.tasks}
    if results.get("domain") and results["domain"] not in domains:
        raise InputError(
            f"{path} is of the domain {results['domain']}, which the suite {world.name} is not"
        )
    if not results["conversations"]:
        return ConversationFile(world, [], results["agent"], results["user"])
    tasks = results["tasks"]
    if callable(tasks):
        tasks = tasks(world)
    if results.get("policy"):
        policy = f"{results['policy']}\n"
        tasks = [{"policy": policy, "solo_policy": policy} | task for task in tasks]
    suite = with_tasks(world, Document(path, {"tasks": tasks}))
    conversations = [
        Conversation(
            f"{path}#{position}",
            _result_trial(record, suite, alone=not results["user"]),
            passed=record.get("passed"),
            reason=record.get("reason", ""),
            succeeded=tuple(record["succeeded"]),
            verdicts=record.get("verdicts"),
        )
        for position, record in enumerate(results["conversations"], 1)
    ]
    return ConversationFile(suite, conversations, results["agent"], results["user"])


def _result_trial(record: Json, suite: Suite, alone: bool) -> Trial:
    messages = list(_turns(record["messages"]))
    stop = Stop(record["stop"])
    if stop is Stop.USER_STOP and messages and messages[-1].role == "user":
        # The user's last message holds a marker that says how the conversation ended.
        last = messages.pop()
        words, ending = read_ending(last.text)
        stop = ending or stop
        if words or last.calls:
            messages.append(replace(last, text=words))
    return Trial(
        task=suite.task(record["task"]).id,
        seed=record.get("seed", 0),
        stop=stop,
        messages=tuple(messages),
        changes=(),
        requests=tuple(Request(**request) for request in record.get("requests", ())),
        error=record.get("error", ""),
        number=record["trial"],
        alone=alone,
    )


def _renumbered(conversations: list[Conversation]) -> list[Conversation]:
    """Number each task's trials from 1 without a gap, in the order of their recorded numbers."""
    counts = Counter[str]()
    renumbered = list(conversations)
    for index, conversation in sorted(enumerate(conversations), key=lambda pair: pair[1].number):
        counts[conversation.task] += 1
        trial = replace(conversation.trial, number=counts[conversation.task])
        renumbered[index] = replace(conversation, trial=trial)
    return renumbered
