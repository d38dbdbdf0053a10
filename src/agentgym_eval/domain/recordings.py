"""The replies of an outside service, kept in a file and replayed in its place."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic import Field, JsonValue, model_validator

from .._util.blocking import call_without_blocking
from .._util.documents import Document, Spec
from .._util.files import file_times, replace_text
from ..errors import InputError, ToolError, Unscored, clip, reject_unknown
from ..message import Call, Json, Message, storable, to_json
from ..redaction import without_keys
from .middleware import Handler, Invocation
from .tool import Tool

FORMAT = 1

_with_writes: ContextVar[bool | None] = ContextVar("agentgym_recording", default=None)
_saving = threading.Lock()


@contextmanager
def recording(writes: bool = False) -> Iterator[None]:
    """Inside this block, a call with no recording goes to the real service, and is recorded.

    Tools that change something stay closed unless `writes` is true.
    """
    outer = _with_writes.set(writes)
    try:
        yield
    finally:
        _with_writes.reset(outer)


def is_recording() -> bool:
    return _with_writes.get() is not None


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
    """Return a text that is equal for calls that give the function the same values."""
    with suppress(ToolError):  # a hidden value, or one that an older version of the tool took
        arguments = tool.read(Call.of(tool.name, arguments))
    return _as_key(arguments)


def match_key(tool: Tool, arguments: Json) -> str:
    """Return a text that is equal for calls that agree in the arguments of the tool's `match`."""
    if tool.match is None:
        return call_key(tool, arguments)
    received = tool.received(arguments, tool.match)
    return _as_key({name: received.get(name) for name in tool.match})


def _as_key(arguments: Json) -> str:
    arguments = json.loads(to_json(arguments), parse_float=_whole_if_possible)
    return json.dumps(without_keys(arguments), sort_keys=True, ensure_ascii=False)


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


class Recording:
    """The file that holds one tool's replies."""

    def __init__(self, tool: Tool, path: Path, refusals: tuple[type[Exception], ...]) -> None:
        self.tool = tool
        self.path = path
        self._refusals = refusals
        self._replies: dict[str, Reply] = {}
        self._matches: dict[str, Reply] = {}
        self._stamp: object = ()
        if tool.match:
            known = tool.schema["function"]["parameters"].get("properties", {})
            reject_unknown("argument", tool.match, known, f"match= of the tool {tool.name}")

    def replies(self) -> dict[str, Reply]:
        current = file_times([self.path])
        if current != self._stamp:
            self._replies = self._read() if current else {}
            self._matches = self._by_match()
            self._stamp = current
        return self._replies

    def content(self) -> list[Json]:
        """Return the replies in a fixed order, so that a new call is a small diff."""
        return [reply.model_dump(exclude_unset=True) for _, reply in sorted(self.replies().items())]

    async def answer(self, invocation: Invocation, next: Handler) -> Message:
        """The middleware that gives the recorded reply in place of the tool's."""
        call = invocation.call
        reply = self._find(call)
        if reply is None:
            self._check_that_recording_is_on(call)
            reply = self._keep(call, await self.ask(call))
        return invocation.result(reply.give())

    async def ask(self, call: Call) -> Reply:
        """Return what the real service says now."""
        arguments = without_keys(call.arguments)
        keywords = self.tool.read(call)
        try:
            result = await call_without_blocking(self.tool.function, **keywords)
        except self._refusals as refusal:
            return Reply(arguments=arguments, error=without_keys(storable(str(refusal))))
        plain = storable(result) if isinstance(result, str) else orjson.loads(to_json(result))
        return Reply(arguments=arguments, result=without_keys(plain))

    def _find(self, call: Call) -> Reply | None:
        """Return the reply to this very call, or else to one that matches it."""
        reply = self.replies().get(call_key(self.tool, call.arguments))
        if reply is None and self._matches:
            return self._matches.get(match_key(self.tool, call.arguments))
        return reply

    def _by_match(self) -> dict[str, Reply]:
        """Of several that match, the first in the order of `content` stands."""
        matches: dict[str, Reply] = {}
        if self.tool.match is not None:
            for _, reply in sorted(self._replies.items()):
                matches.setdefault(match_key(self.tool, reply.arguments), reply)
        return matches

    def _check_that_recording_is_on(self, call: Call) -> None:
        with_writes = _with_writes.get()
        if with_writes is None or (self.tool.writes and not with_writes):
            command = "agentgym record --writes" if self.tool.writes else "agentgym record"
            shown = clip(to_json(without_keys(call.arguments)), 200)
            raise NotRecorded(
                f"{call.name} {shown} has no recording; add it to {self.path.name}, "
                f"or run {command}"
            )

    def _read(self) -> dict[str, Reply]:
        document = Document(self.path)
        written = document.data.get("format") if isinstance(document.data, dict) else None
        if isinstance(written, int) and written > FORMAT:
            problem = f"{self.path} was written by a newer agentgym-eval; upgrade to read it"
            raise InputError(problem)
        replies: dict[str, Reply] = {}
        for index, reply in enumerate(document.validate(_File).calls):
            if replies.setdefault(call_key(self.tool, reply.arguments), reply) != reply:
                problem = "an earlier entry gives the same call another reply"
                raise document.error(["calls", index], problem)
        return replies

    def _keep(self, call: Call, reply: Reply) -> Reply:
        with _saving:
            first = self._find(call)
            if first is not None:  # trials side by side all get the first reply
                return first
            self._replies[call_key(self.tool, call.arguments)] = reply
            self._matches = self._by_match()
            content = {"format": FORMAT, "calls": self.content()}
            text = orjson.dumps(content, option=orjson.OPT_INDENT_2).decode()
            replace_text(self.path, text + "\n")
            self._stamp = file_times([self.path])
        return reply
