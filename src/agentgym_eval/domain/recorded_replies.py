"""The replies in a task's `recorded` list, which are given in place of the tools' own."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, NoReturn

import orjson
from pydantic import Field, JsonValue

from .._util.documents import Text
from ..errors import Undecided, clip
from ..message import Call, Json, Message
from ..trial import Change, actions_of
from .middleware import Handler, Invocation
from .recordings import NotRecorded, Reply, call_key, match_key
from .tool import Tool


class RecordedCall(Reply):
    name: Text
    arguments: dict[str, JsonValue] = Field(
        {}, description="If left out, it answers any call of the tool."
    )


class _Entry(NamedTuple):
    position: int
    writes_before: int
    reply: RecordedCall


class _Progress(NamedTuple):
    """How far a conversation has come."""

    given: set[int]
    """The positions of the replies that it has had."""
    writes: list[Change]


class RecordedReplies:
    """Answers calls from the list. It keeps no state, since the history shows what was given.

    A call that was recorded several times gets the reply that followed as many writes as the
    episode has made, so an agent may look as often as it likes.
    """

    def __init__(self, tools: Mapping[str, Tool], recorded: Sequence[RecordedCall]) -> None:
        self._tools = tools
        self.replaces_state = any(tools[reply.name].takes_state for reply in recorded)
        """Whether the conversation happened in a world of which we have only these replies."""
        self._entries: dict[tuple[str, str | None], list[_Entry]] = {}
        self._matches: dict[tuple[str, str], list[_Entry]] = {}
        writes = 0
        for position, reply in enumerate(recorded):
            tool = tools[reply.name]
            key = call_key(tool, reply.arguments) if "arguments" in reply.model_fields_set else None
            entry = _Entry(position, writes, reply)
            self._entries.setdefault((tool.name, key), []).append(entry)
            if key is not None and tool.match is not None:
                match = match_key(tool, reply.arguments)
                self._matches.setdefault((tool.name, match), []).append(entry)
            if tool.writes and reply.error is None:
                writes += 1

    async def answer(self, invocation: Invocation, next: Handler) -> Message:
        """The middleware that gives a recorded reply, if there is one for this call."""
        call = invocation.call
        entry = self._due(call, self._progress(invocation.history))
        if entry:
            return invocation.result(entry.reply.give())
        if self.replaces_state and invocation.tool.takes_state:
            shown = clip(call.json, 200)
            raise NotRecorded(f"{call.name} {shown} is not in the task's `recorded` list; add it")
        return await next(invocation)

    def writes(self, history: Sequence[Message]) -> tuple[Change, ...]:
        """Return a change for each write in the history that got a recorded reply."""
        return tuple(self._progress(history).writes)

    def records(self) -> Iterator[Json]:
        for entries in self._entries.values():
            for entry in entries:
                if isinstance(entry.reply.result, dict):
                    yield entry.reply.result

    def _progress(self, history: Sequence[Message]) -> _Progress:
        progress = _Progress(set(), [])
        for action in actions_of(history):
            entry = self._due(action.call, progress)
            if entry is None or not _was_given(entry.reply, action.result):
                continue
            progress.given.add(entry.position)
            tool = self._tools[action.call.name]
            if tool.writes and action.result.ok:
                key = call_key(tool, action.arguments)
                progress.writes.append(Change(tool.name, {}, None, {"arguments": key}))
        return progress

    def _due(self, call: Call, progress: _Progress) -> _Entry | None:
        if call.name not in self._tools:
            return None
        tool = self._tools[call.name]
        fitting = self._entries.get((call.name, _key_of(tool, call.json)))
        if not fitting and tool.match is not None:
            fitting = self._matches.get((call.name, match_key(tool, call.arguments)))
        fitting = fitting or self._entries.get((call.name, None))
        if not fitting:
            return None
        reached = [each for each in fitting if each.writes_before <= len(progress.writes)]
        moment = reached[-1].writes_before if reached else fitting[0].writes_before
        due = [each for each in fitting if each.writes_before == moment]
        return next((each for each in due if each.position not in progress.given), due[-1])


@lru_cache(4096)
def _key_of(tool: Tool, arguments: str) -> str:
    """It is cached, since each call goes through all the earlier ones again."""
    return call_key(tool, orjson.loads(arguments))


def _was_given(reply: RecordedCall, result: Message) -> bool:
    """It was not if the call failed before it got that far, such as for a wrong argument."""
    if reply.error is None:
        return result.ok
    return result.text == f"Error: {reply.error}"


class UnknownWorld:
    """Stands for the world of a task that has only recorded replies."""

    def open(self, writes: bool = True) -> NoReturn:
        raise Undecided("it needs the state, and this task has only recorded results")

    def query(self, sql: str, parameters: Sequence[object], limit: int) -> NoReturn:
        self.open()

    def fork(self) -> "UnknownWorld":
        return self

    def changes(self, start: object) -> tuple[Change, ...]:
        return ()

    def restore(self, changes: tuple[Change, ...]) -> None:
        return None

    def records(self) -> Iterator[Json]:
        return iter(())

    def close(self) -> None:
        pass
