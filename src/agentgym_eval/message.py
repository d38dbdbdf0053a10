"""The one message type, and each party's view of a transcript."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson
from pydantic_core import to_jsonable_python

Json = dict[str, Any]
Party = Literal["agent", "user"]

NO_RESULT = "Error: this call's result was never seen"
"""The result of a call that an app may or may not have run."""

HANDOFF = "agent_handoff"
"""The name of the call that records a hand-off from one agent to another."""
HANDOFF_ARGUMENTS = ("from_agent", "to_agent")

STARTS_AS_ERROR = re.compile(
    r"""\s*(?:error\b|an error occurred\b|<tool_use_error>|mcp error\b|traceback \(most recent"""
    r"""|exception\b(?! (?:to|for|granted|approved)\b)"""  # but not an exception to a policy
    r"""|\{\s*["']error["']\s*:\s*(?!\s|null|none|false|0|""|''|\[\]|\{\}))""",
    re.IGNORECASE,
)
# An MCP result as Python prints it.
_PRINTED_ERROR_FLAG = re.compile(r"(?:isError|is_error)(?:=|': )True[)}]?$")

# Open models put their reasoning in the text. With some chat templates, it has no opening tag.
_REASONING = re.compile(
    r"<think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)|\A.*?</think(?:ing)?>", re.DOTALL
)


def to_json(value: object) -> str:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(value, default=to_jsonable_python, option=options).decode()


def storable(text: str) -> str:
    """Replace lone surrogates, which no UTF-8 file or request can hold."""
    if text.isascii():
        return text
    return text.encode(errors="replace").decode()


def unfenced(text: str) -> str:
    """JSON without the Markdown fence that models like to put around it."""
    fenced = re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL)
    return fenced[1] if fenced else text


@dataclass(frozen=True, slots=True)
class Call:
    """A request to run a tool. Arguments are kept as JSON text, so that nobody can alter them."""

    name: str
    json: str = "{}"
    id: str = ""
    malformed: str | None = None
    """What was sent, if it was no JSON object. `json` is then `{}`, as servers need an object."""
    extra: str = ""
    """The provider's opaque fields, as a JSON object."""

    @classmethod
    def of(cls, name: str, arguments: object = "", id: str = "", extra: str = "") -> "Call":
        """Make a call from arguments given as an object or as JSON text."""
        name = storable(name)
        id = storable(id)
        try:
            text = arguments.strip() if isinstance(arguments, str) else to_json(arguments)
            text = text or "{}"
            if isinstance(orjson.loads(text), dict):
                return cls(name, text, id, extra=extra)
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            text = str(arguments)
        return cls(name, id=id, malformed=storable(text), extra=extra)

    @property
    def arguments(self) -> Json:
        arguments: Json = orjson.loads(self.json)
        return arguments


@dataclass(frozen=True, slots=True)
class Message:
    """Words, tool calls or a tool's result. In a transcript, `assistant` is the agent."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    extra: str = ""
    """The provider's opaque fields, such as reasoning, as a JSON object."""
    # The rest describes a tool's result.
    call_id: str = ""
    caller: Party = "agent"
    ok: bool = True
    is_json: bool = False
    crash: Literal["", "arguments", "tool"] = ""
    """If the tool raised: `arguments` where they surely caused it, and otherwise `tool`."""
    fault: str = ""
    """The error that a fault showed the agent. The other fields say what really happened."""

    @property
    def as_seen(self) -> "Message":
        """This message as its party got it."""
        if not self.fault:
            return self
        return Message("tool", self.fault, call_id=self.call_id, caller=self.caller, ok=False)

    @property
    def party(self) -> Party:
        """Who sent this message, or who made the call that it answers."""
        if self.role == "tool":
            return self.caller
        return "user" if self.role == "user" else "agent"

    @property
    def spoken(self) -> str:
        """The text without private reasoning."""
        if "think" in self.text:
            return _REASONING.sub("", self.text).strip()
        return self.text.strip()

    @property
    def value(self) -> Any:
        """A tool's result as the JSON value or the string that it gave."""
        return orjson.loads(self.text) if self.is_json else self.text


class View(NamedTuple):
    """A transcript with one party as the assistant: its own calls, and only the other's words."""

    party: Party
    messages: tuple[Message, ...] = ()
    held: tuple[str, ...] = ()
    """What the other party said while calling tools. It is delivered with their next turn."""
    read: int = 0
    """How many messages of the transcript this view covers."""
    verbatim: bool = False
    """Whether the other's words arrive just as written, and those beside a call never do."""

    def updated(self, transcript: Sequence[Message]) -> "View":
        """A new view that includes the messages added to the transcript since this one."""
        seen = []
        held = self.held
        for message in transcript[self.read :]:
            if message.party == self.party:
                if message.role == "user":
                    seen.append(Message("assistant", message.text, message.calls, message.extra))
                else:
                    seen.append(message.as_seen)
            elif self.verbatim:
                if message.role != "tool" and not message.calls:
                    seen.append(Message("user", message.text))
            elif message.role != "tool":
                held += (message.spoken,)
                if not message.calls:
                    seen.append(Message("user", "\n\n".join(filter(None, held))))
                    held = ()
        return View(self.party, (*self.messages, *seen), held, len(transcript), self.verbatim)


def view(transcript: Sequence[Message], party: Party, verbatim: bool = False) -> list[Message]:
    """The messages of a transcript as one party sees them."""
    return list(View(party, verbatim=verbatim).updated(transcript).messages)


def reports_failure(text: str, is_write: bool = False) -> bool:
    """Whether a tool's result says that its own call failed. A record inside it does not count.

    Few logs and model formats can flag an error, so the text has to show it.
    """
    if text.lstrip().startswith("{"):
        with suppress(orjson.JSONDecodeError):
            return _has_failure_field(orjson.loads(text), is_write)
    return bool(STARTS_AS_ERROR.match(text) or _PRINTED_ERROR_FLAG.search(text[-20:]))


def _has_failure_field(result: Json, is_write: bool) -> bool:
    """A read's `"status": "failed"` is more likely that of a record, such as a payment."""
    fields = {name.lower().replace("_", ""): value for name, value in result.items()}
    status = str(fields.get("status")).lower()
    return (
        any(_names_an_error(fields.get(name)) for name in ["error", "errors", "iserror"])
        or any(fields.get(name) is False for name in ["ok", "success"])
        or status == "error"
        or (is_write and status in ("fail", "failed", "failure"))
    )


def _names_an_error(value: object) -> bool:
    """Some services always fill the field in, with "none" or with a code that means success."""
    if isinstance(value, dict) and "code" in value:
        return value["code"] not in (0, 200)
    return bool(value) and str(value).lower() not in ("none", "null", "ok")
