"""A world made of the tool results that one conversation recorded."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pydantic import Field, JsonValue

from ..core.documents import Text
from ..core.errors import Undecided, clip
from ..core.message import Call, Json
from ..core.trial import Change
from ..worlds import World
from .recordings import NotRecorded, Reply, call_key
from .tool import Tool


class RecordedCall(Reply):
    name: Text
    arguments: dict[str, JsonValue] = Field({}, description="If left out, it answers any call of the tool.")


class Replay:
    """Answers calls from a task's `recorded` list.

    A call that was recorded several times gets the reply that followed as many writes as the episode has made, so an
    agent may look as often as it likes. Once a tool that takes the state is in the list, the world underneath is not
    the one in which the conversation happened, and so it is closed.
    """

    def __init__(self, world: World, recorded: Sequence[tuple[Tool, RecordedCall]]) -> None:
        self._world, self._closed = world, any(tool.takes_state for tool, _ in recorded)
        self._replies: dict[tuple[str, str | None], list[tuple[int, int, RecordedCall]]] = {}
        writes = 0
        for index, (tool, reply) in enumerate(recorded):
            key = call_key(tool, reply.arguments) if "arguments" in reply.model_fields_set else None
            self._replies.setdefault((tool.name, key), []).append((writes, index, reply))
            writes += tool.writes and reply.error is None
        self._given: frozenset[int] = frozenset()
        self._written: tuple[Change, ...] = ()

    def reply(self, tool: Tool, call: Call) -> Reply | None:
        """None if the tool itself should run."""
        key = call_key(tool, call.arguments)
        fitting = self._replies.get((tool.name, key)) or self._replies.get((tool.name, None))
        if not fitting:
            if self._closed and tool.takes_state:
                raise NotRecorded(f"{call.name} {clip(call.json, 200)} is not in the task's `recorded` list; add it")
            return None
        moment = max((writes for writes, _, _ in fitting if writes <= len(self._written)), default=fitting[0][0])
        due = [(index, reply) for writes, index, reply in fitting if writes == moment]
        index, reply = next((entry for entry in due if entry[0] not in self._given), due[-1])
        self._given |= {index}
        if tool.writes and reply.error is None:
            self._written += (Change(tool.name, {}, None, {"arguments": key}),)
        return reply

    def open(self, writes: bool = True) -> AbstractContextManager[Any]:
        if self._closed:
            raise Undecided("it needs the state, and this task has only recorded results")
        return self._world.open(writes)

    def fork(self) -> "Replay":
        other = copy.copy(self)
        other._world = self._world.fork()
        return other

    def changes(self, start: "Replay") -> tuple[Change, ...]:
        return self._world.changes(start._world) + self._written

    def restore(self, changes: tuple[Change, ...]) -> None:
        return None

    def close(self) -> None:
        self._world.close()

    def records(self) -> Iterator[Json]:
        yield from () if self._closed else self._world.records()
        for replies in self._replies.values():
            yield from (reply.result for _, _, reply in replies if isinstance(reply.result, dict))
