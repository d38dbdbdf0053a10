"""Find what in a request would have the provider search, fetch or run something.

A sandbox has no network, but its model's provider has. Whatever runs in the sandbox can send
requests, so this goes by each request and not by the agent's settings.
"""

import json
import re
from collections.abc import Iterator

from ..errors import clip
from ..message import Json

# The kinds of tool that the sender runs. Any other kind, also one that is new, is the provider's.
_OWN_TOOL = re.compile(r"function|custom|namespace|(bash|text_editor|memory|computer)_\d{8}")
_PROVIDERS_TOOL = re.compile(r"(web_search|web_fetch|code_execution|code_interpreter|mcp)(_.*)?")
_FIELDS = [
    *("mcp_servers", "container"),  # Anthropic's
    *("web_search_options", "prompt"),  # OpenAI's, where a stored prompt may bring tools
    *("plugins", "preset", "search_parameters", "enable_search", "extra_body"),  # other servers'
]
_SEARCHING_MODEL = re.compile(r"\b(search|deep-research|sonar|compound)\b|:online|@preset/")
_LINKS = ["url", "image_url", "file_url", "video_url", "file_data"]
_ADDRESS = re.compile(r"\s*(https?|ftp|gs|s3):", re.IGNORECASE)
# These hold the sender's own data, in which any name may occur.
_DATA = {"parameters", "input_schema", "output_schema", "input_examples", "schema"}
_DATA |= {"arguments", "metadata", "client_metadata"}


def way_out(body: bytes) -> str | None:
    """Name the first thing in a request that reaches past the model, if there is one."""
    try:
        request = json.loads(body, object_pairs_hook=_without_repeats)
        found = next(_ways_out(request), None)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return "a request that it cannot read"
    return found and clip(found, 120)


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    """Servers differ on which of two values under one name counts."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a name is repeated")
    return fields


def _ways_out(request: Json) -> Iterator[str]:
    for name in _FIELDS:
        if request.get(name) not in (None, False, []):
            yield f"the field {name}"
    for model in [request.get("model") or "", *(request.get("models") or [])]:
        if _SEARCHING_MODEL.search(model.lower()):
            yield f"the model {model!a}, which searches the web"
    for part in _parts(request):
        for tool in part.get("tools") or []:
            if not _is_own(tool):
                yield f"the provider's tool {tool.get('type', tool)!a}"
        if _PROVIDERS_TOOL.fullmatch(str(part.get("type"))):
            yield f"the provider's tool {part['type']!a}"
        for name in _LINKS:
            if isinstance(part.get(name), str) and _ADDRESS.match(part[name]):
                yield "a link for the provider to fetch"


def _is_own(tool: Json) -> bool:
    kind = tool.get("type")
    if kind is None:  # Anthropic's plain tools have only a name
        return "name" in tool
    if kind == "tool_search":
        return tool.get("execution") == "client"
    return bool(_OWN_TOOL.fullmatch(kind))


def _parts(value: object) -> Iterator[Json]:
    """Every object that the provider reads. Tools and links may be anywhere in the history."""
    if isinstance(value, list):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, dict):
        yield value
        for name, inner in value.items():
            is_arguments = name == "input" and value.get("type") == "tool_use"
            if name not in _DATA and not is_arguments:
                yield from _parts(inner)
