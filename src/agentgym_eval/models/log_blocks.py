"""Rewrite the content blocks of other providers' logs as those that `read_log` knows.

A block that nobody here knows may be a call, so it is refused and never passed over.
"""

from collections.abc import Sequence
from typing import Any

from ..errors import InputError, clip
from ..message import Json

MEDIA_AND_THOUGHTS = frozenset(
    {"thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoningContent"}
    | {"image", "image_url", "image-url", "input_image", "audio", "audio-url", "input_audio"}
    | {"video", "video-url", "document", "document-url", "file", "input_file", "blob", "uri"}
    | {"binary", "search_result", "cachePoint"}
)
"""The kinds of block that hold neither words for the other side nor a call."""

_KEPT = {"text", "input_text", "output_text", "refusal", "tool_use", "tool_result"}


def with_known_blocks(entries: Sequence[Json]) -> list[Json]:
    """The entries of a log, with the blocks of Bedrock, the AI SDK and hosted tools rewritten."""
    rewritten = []
    for entry in entries:
        if isinstance(entry.get("content"), list) and "role" in entry:
            rewritten += _split(entry)
        else:
            rewritten.append(entry)
    return rewritten


def _split(entry: Json) -> list[Json]:
    """One entry as several, since a result must be in an entry of its own, after its call."""
    if entry["role"] in ("tool", "function"):
        kinds = [_kind(block) for block in entry["content"] if isinstance(block, dict)]
        if "tool-result" not in kinds:
            return [entry]  # its content is the result itself
    blocks = [_known_block(block) for block in entry["content"]]
    if entry.get("tool_calls"):
        _check_listed(blocks, entry["tool_calls"])
    if entry["role"] == "user" or not any(block["type"] == "tool_result" for block in blocks):
        return [entry | {"content": blocks}]
    if entry.get("tool_calls"):
        raise InputError("a message cannot hold both tool_calls and the results of calls")
    entries: list[Json] = []
    for block in blocks:
        role = "user" if block["type"] == "tool_result" else entry["role"]
        if not entries or entries[-1]["role"] != role:
            entries.append({"role": role, "content": []})
        entries[-1]["content"].append(block)
    return entries


def _check_listed(blocks: list[Json], tool_calls: list[Json]) -> None:
    """LangChain logs each call both as a block and in `tool_calls`. Only the latter is read."""
    listed = [call.get("id") for call in tool_calls]
    for block in blocks:
        if block["type"] == "tool_use" and block.get("id") not in listed:
            raise InputError(f"the call of {block['name']} is missing from its tool_calls")


def _kind(block: Json) -> str:
    """A block's type. Bedrock gives it as the block's only key."""
    return str(block.get("type") or ", ".join(block))


def _known_block(block: Json) -> Json:
    kind = _kind(block)
    if kind in _KEPT or kind in MEDIA_AND_THOUGHTS:
        return block | {"type": kind}
    if kind in ("mcp_tool_use", "server_tool_use"):
        return block | {"type": "tool_use"}
    if kind.endswith("_tool_result"):
        content = block.get("content")
        failed = isinstance(content, dict) and _kind(content).endswith("_error")
        return _result(block["tool_use_id"], content, failed or block.get("is_error"))
    if kind == "toolUse":
        call = block[kind]
        return _call(call["toolUseId"], call["name"], call["input"])
    if kind == "toolResult":
        result = block[kind]
        content = _bedrock_content(result["content"])
        return _result(result["toolUseId"], content, result.get("status") == "error")
    if kind == "tool_call":  # LangChain
        return _call(block["id"], block["name"], block["args"])
    if kind == "tool-call":
        return _call(block["toolCallId"], block["toolName"], block.get("input", block.get("args")))
    if kind == "tool-result":
        return _ai_sdk_result(block)
    raise InputError(f"unknown type of block {clip(kind, 60)!r}")


def _bedrock_content(blocks: list[Json]) -> Any:
    if len(blocks) == 1 and "json" in blocks[0]:
        return blocks[0]["json"]
    return [block | {"type": _kind(block)} for block in blocks]


def _ai_sdk_result(block: Json) -> Json:
    if "output" not in block:  # before version 5
        return _result(block["toolCallId"], block["result"], block.get("isError"))
    output = block["output"]
    failed = output["type"] in ("error-text", "error-json", "execution-denied")
    return _result(block["toolCallId"], output.get("value", output.get("reason")), failed)


def _call(id: str, name: str, arguments: Any) -> Json:
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def _result(id: str, content: Any, failed: object) -> Json:
    return {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": bool(failed)}
