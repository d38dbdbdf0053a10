"""Read recorded conversations: our JSON Lines, or another tool's results through an installed reader."""

import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path

import orjson
from pydantic_core import from_json

from .._util.documents import Document
from .._util.files import read_text
from ..errors import InputError, unknown
from ..message import Json, Message, Party
from ..models import read_action
from ..suites import Suite, with_tasks
from ..trial import Stop
from ..users import read_ending

_ROLES = ["system", "developer", "user", "assistant", "tool"]


@dataclass(frozen=True)
class Conversation:
    task: str
    turns: list[tuple[Party, Message]]
    number: int = 0
    seed: int = 0
    stop: Stop = Stop.AGENT_STOP
    error: str = ""
    # The rest is what the recording itself found, if it says.
    passed: bool | None = None
    reason: str = ""
    succeeded: tuple[bool, ...] = ()
    """For each call."""


@dataclass(frozen=True)
class ConversationFile:
    suite: Suite
    conversations: list[Conversation]
    agent: str
    user: str | None


def read_conversations(path: Path, suite: Suite) -> ConversationFile:
    """A reader takes a `Document`, and returns None or the fields that docs/architecture.md lists."""
    file = path / "results.json" if path.is_dir() else path
    text = read_text(file)
    try:
        document = Document(
            file, from_json(text) or {}
        )  # unlike orjson, it takes the NaN that Python writes
    except ValueError as error:
        if text[:100].lstrip().startswith(("[", "{\n")):
            raise InputError(f"{file}: not valid JSON: {error}") from None
        document = Document(file, {})  # JSON Lines
    readers = entry_points(group="agentgym.recordings")
    found = next(filter(None, (reader.load()(document) for reader in readers)), None)
    recording = _converted(found, file, suite) if found else _lines(text, file, suite)
    if not recording.conversations:
        raise InputError(f"{path} holds no conversations")
    return replace(recording, conversations=_numbered(recording.conversations))


def _lines(text: str, path: Path, suite: Suite) -> ConversationFile:
    conversations = []
    for number, line in enumerate(io.StringIO(text), 1):
        try:
            conversations += [_line(orjson.loads(line), suite)] if line.strip() else []
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}:{number}: not valid JSON Lines: {error.msg}") from None
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        except RecursionError:
            raise InputError(f"{path}:{number}: it is nested too deeply") from None
    return ConversationFile(suite, conversations, path.name, "recorded")


def _line(record: Json, suite: Suite) -> Conversation:
    messages = record.get("messages") if isinstance(record, dict) and "task" in record else None
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise InputError('each line must be {"task": ID, "messages": [Chat Completions messages]}')
    return Conversation(suite.task(record["task"]).id, _turns(messages))


def _turns(messages: Iterable[Json]) -> list[tuple[Party, Message]]:
    turns: list[tuple[Party, Message]] = []
    for message in messages:
        role = message.get("role")
        if role not in _ROLES:
            raise InputError(unknown("role", role, _ROLES))
        if role in ("user", "assistant"):
            turns.append(
                (
                    "user" if role == "user" else "agent",
                    read_action(message | {"role": "assistant"}),
                )
            )
    return turns


def _converted(found: Json, path: Path, world: Suite) -> ConversationFile:
    domains = {task.domain.name for task in world.tasks}
    if found.get("domain") and found["domain"] not in domains:
        raise InputError(
            f"{path} is of the domain {found['domain']}, which the suite {world.name} is not"
        )
    if not found["conversations"]:
        return ConversationFile(world, [], found["agent"], found["user"])
    policies = (
        dict.fromkeys(["policy", "solo_policy"], f"{found['policy']}\n")
        if found.get("policy")
        else {}
    )
    suite = with_tasks(
        world, Document(path, {"tasks": [task | policies for task in found["tasks"]]})
    )
    conversations = []
    for record in found["conversations"]:
        turns, stop = _turns(record["messages"]), Stop(record["stop"])
        if stop is Stop.USER_STOP and turns and turns[-1][0] == "user":
            words, ending = read_ending(turns[-1][1].text)
            stop = ending or stop
            turns[-1:] = (
                [("user", replace(turns[-1][1], text=words))] if words or turns[-1][1].calls else []
            )
        given = {
            name: record[name] for name in record.keys() & {"seed", "error", "passed", "reason"}
        }
        task, succeeded = suite.task(record["task"]).id, tuple(record["succeeded"])
        conversations.append(
            Conversation(task, turns, record["trial"], stop=stop, succeeded=succeeded, **given)
        )
    return ConversationFile(suite, conversations, found["agent"], found["user"])


def _numbered(conversations: list[Conversation]) -> list[Conversation]:
    """Each task's trials count from 1 without a gap, in the order of their recorded numbers."""
    counts, numbered = Counter[str](), list(conversations)
    for index, conversation in sorted(enumerate(conversations), key=lambda pair: pair[1].number):
        counts[conversation.task] += 1
        numbered[index] = replace(conversation, number=counts[conversation.task])
    return numbered
