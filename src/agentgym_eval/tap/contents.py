"""Read what the tap needs from a request and from its reply, with the parsers in `models`."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..message import Call, Json, Message
from ..models import chat, messages, responses
from ..models.reading import read_log
from ..models.server_faults import name_called
from ..models.wire import Wire, require_list

_READABLE = {
    *("message", "reasoning", "function_call", "compaction"),  # Responses
    *("text", "tool_use", "thinking", "redacted_thinking"),  # Messages
}
_REACT_CALL = re.compile(r"^Action: *([\w-]+)\s+Action Input:", re.MULTILINE)
_JSON_CALL = re.compile(
    r'"(?:name|tool|action)":\s*"([\w-]+)",\s*"(?:arguments|args|parameters|(?:\w+_)?input)":'
)


class Answer(NamedTuple):
    """A result in a request, and its call if the history still has that."""

    call: Call | None
    result: Message


@dataclass(eq=False)
class Prompt:
    """What a request says of tools."""

    tools: dict[str, Json] = field(default_factory=dict)
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    """By call id, oldest first."""
    follows: object = None
    """The earlier response that holds the rest of the history."""


def read_prompt(request: Json) -> Prompt:
    """Read a request in any of the three formats. One of the wrong shape raises `MALFORMED`."""
    prompt = Prompt(follows=request.get("previous_response_id"))
    prompt.tools = {tool["name"]: tool for tool in _offered(request.get("tools") or [])}
    history = request.get("messages") or request.get("input") or []
    if isinstance(history, str):
        return prompt
    calls = defaultdict[str, deque[Call]](deque)
    for message in read_log([_as_function(entry) for entry in history if _has_tools(entry)]):
        for call in message.calls:
            calls.pop(call.id, None)  # an earlier call with this id was never answered
        for call in message.calls:
            calls[call.id].append(call)
        if message.role == "tool":
            asked = calls[message.call_id]
            answer = Answer(asked.popleft() if asked else None, message)
            prompt.answers.setdefault(message.call_id, []).append(answer)
    return prompt


def _offered(tools: list[Json]) -> Iterator[Json]:
    for tool in tools:
        function = tool.get("function") or tool.get("custom") or tool
        if tool.get("type") == "namespace":
            yield from _offered(tool["tools"])
        elif "name" in function:
            yield {
                "name": str(function["name"]),
                "description": function.get("description") or "",
                "parameters": function.get("parameters") or function.get("input_schema") or {},
            }


def _has_tools(entry: Json) -> bool:
    if entry.get("role") == "tool" or entry.get("tool_calls"):
        return True
    if str(entry.get("type")).startswith(("function_call", "custom_tool_call")):
        return True
    blocks = entry.get("content")
    return isinstance(blocks, list) and any(
        block.get("type") in ("tool_use", "tool_result") for block in blocks
    )


def _as_function(item: Json) -> Json:
    """A Responses item, with a call that takes free text as one with the argument `input`."""
    if item.get("type") == "custom_tool_call":
        return item | {"type": "function_call", "arguments": {"input": item["input"]}}
    if item.get("type") == "custom_tool_call_output":
        return item | {"type": "function_call_output"}
    return item


def read_message(wire: Wire, response: Json) -> tuple[Message, list[str]]:
    """The model's message, even if it is unfinished, and why it may not hold every call.

    A response of the wrong shape raises one of `MALFORMED`.
    """
    if wire is chat:
        message = chat.reply(response)
        said = [choice["message"] or {} for choice in response["choices"]]
        others = ["function_call" for each in said if each.get("function_call")]
        others += ["call in a second choice" for each in said[1:] if each.get("tool_calls")]
        others += ["executed_tools" for each in said if each.get("executed_tools")]  # Groq's
        # Some servers give this reason beside an empty list, in which the app finds no call either.
        says_it_calls = chat.stop_reason(response) == "tool_calls"
        says_it_calls &= said[0].get("tool_calls") != []
    elif wire is responses:
        items = [_as_function(item) for item in require_list(response["output"])]
        message = responses.reply(response | {"output": items})
        others = [item["type"] for item in items if item["type"] not in _READABLE]
        says_it_calls = False
    else:
        blocks = require_list(response["content"])
        message = messages.from_blocks(blocks, messages.stop_reason(response))
        others = [block["type"] for block in blocks if block["type"] not in _READABLE]
        says_it_calls = messages.stop_reason(response) == "tool_use"
    if not all(call.name for call in message.calls):
        others.append("call without a name")
    unseen = [f"a reply held a {kind}, which the tap cannot follow" for kind in others]
    if says_it_calls and not message.calls:
        unseen.append("a reply says that it ends in a call, but the tap found none")

    words = message.spoken
    written = _REACT_CALL.search(words) or _JSON_CALL.search(words)
    name = written[1] if written else name_called(words)
    if name:
        unseen.append(f"the model wrote a call of {name} as text, which the app may have run")
    return message, unseen
