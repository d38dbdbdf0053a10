"""The replies of an outside service, kept in a file and replayed in its place."""

import copy
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic import Field, JsonValue, model_validator

from .._util.blocking import call_aside
from .._util.documents import Document, Spec, Text
from .._util.files import replace_text, stamp
from ..errors import InputError, ToolError, Undecided, Unscored, clip
from ..message import Call, Json, storable, to_json
from ..redaction import without_keys
from ..trial import Change
from ..worlds import World
from .tool import Tool

FORMAT = 1

_with_writes: ContextVar[bool | None] = ContextVar("agentgym_recording", default=None)
_saving = threading.Lock()


@contextmanager
def recording(writes: bool = False) -> Iterator[None]:
    """Inside this block, a call with no recording goes to the real service, and its reply is kept.

    Tools that change something stay closed unless `writes` is true.
    """
    outer = _with_writes.set(writes)
    try:
        yield
    finally:
        _with_writes.reset(outer)


class NotRecorded(Unscored):
    """Nobody knows what the service would have said."""


class Reply(Spec):
    arguments: dict[str, JsonValue] = {}
    result: JsonValue = None
    error: str | None = Field(default=None, description="A refusal, in place of a result.")

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if ("result" in self.model_fields_set) == (self.error is not None):
            raise ValueError("give either 'result' or 'error'")
        return self

    def give(self) -> Any:
        if self.error is not None:
            raise ToolError(self.error)
        return self.result


class _File(Spec):
    format: int
    calls: tuple[Reply, ...]


def call_key(tool: Tool, arguments: Json) -> str:
    """Equal for calls that give the function the same values, however they are spelt."""
    with suppress(ToolError):  # a hidden value, or one that an older version of the tool took
        arguments = tool.read(Call.of(tool.name, arguments))
    arguments = json.loads(
        to_json(arguments),
        parse_float=lambda text: float(text) if float(text) % 1 else int(float(text)),
    )
    return json.dumps(without_keys(arguments), sort_keys=True, ensure_ascii=False)


class Recording:
    """One tool's file."""

    def __init__(self, tool: Tool, path: Path, refusals: tuple[type[Exception], ...]) -> None:
        self.tool, self.path, self._refusals = tool, path, refusals
        self._replies: dict[str, Reply] = {}
        self._stamp: object = ()

    def replies(self) -> dict[str, Reply]:
        if (now := stamp([self.path])) != self._stamp:
            self._replies, self._stamp = self._read() if now else {}, now
        return self._replies

    def content(self) -> list[Json]:
        """In a fixed order, so that a new call is a small diff."""
        return [reply.model_dump(exclude_unset=True) for _, reply in sorted(self.replies().items())]

    async def answer(self, call: Call) -> Any:
        key = call_key(self.tool, call.arguments)
        if key not in self.replies():
            writes = _with_writes.get()
            if writes is None or (self.tool.writes and not writes):
                command = "agentgym record --writes" if self.tool.writes else "agentgym record"
                shown = clip(to_json(without_keys(call.arguments)), 200)
                raise NotRecorded(
                    f"{call.name} {shown} has no recording; add it to {self.path.name}, or run {command}"
                )
            self._keep(key, await self.ask(call))
        return self.replies()[key].give()

    async def ask(self, call: Call) -> Reply:
        """What the real service says now."""
        arguments, keywords = without_keys(call.arguments), self.tool.read(call)
        try:
            result = await call_aside(self.tool.function, **keywords)
        except self._refusals as refusal:
            return Reply(arguments=arguments, error=without_keys(storable(str(refusal))))
        plain = storable(result) if isinstance(result, str) else orjson.loads(to_json(result))
        return Reply(arguments=arguments, result=without_keys(plain))

    def _read(self) -> dict[str, Reply]:
        document, replies = Document(self.path), dict[str, Reply]()
        written = document.data.get("format") if isinstance(document.data, dict) else None
        if isinstance(written, int) and written > FORMAT:
            raise InputError(
                f"{self.path} was written by a newer agentgym-eval; upgrade to read it"
            )
        for index, reply in enumerate(document.validate(_File).calls):
            if replies.setdefault(call_key(self.tool, reply.arguments), reply) != reply:
                raise document.error(
                    ["calls", index], "an earlier entry gives the same call another reply"
                )
        return replies

    def _keep(self, key: str, reply: Reply) -> None:
        with _saving:
            self.replies().setdefault(key, reply)  # trials side by side all get the first reply
            text = orjson.dumps(
                {"format": FORMAT, "calls": self.content()}, option=orjson.OPT_INDENT_2
            )
            replace_text(self.path, text.decode() + "\n")
            self._stamp = stamp([self.path])


class RecordedCall(Reply):
    name: Text
    arguments: dict[str, JsonValue] = Field(
        {}, description="If left out, it answers any call of the tool."
    )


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
                raise NotRecorded(
                    f"{call.name} {clip(call.json, 200)} is not in the task's `recorded` list; add it"
                )
            return None
        moment = max(
            (writes for writes, _, _ in fitting if writes <= len(self._written)),
            default=fitting[0][0],
        )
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
