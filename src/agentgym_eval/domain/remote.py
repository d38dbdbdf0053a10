"""Tools that a server runs, such as those of an MCP server or an OpenAPI document."""

import inspect
import keyword
import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._util.files import fingerprint
from ..errors import InputError, Outage, reject_unknown
from ..message import Json
from ..redaction import remember
from .domain import Domain
from .tool import ToolOptions

MAX_TOOLS = 500
TIMEOUT = 60
OUTAGE_STATUSES = (401, 407, 408, 429, 502, 503, 504)
"""These say nothing about the call's arguments."""


@dataclass(eq=False)
class RemoteTool:
    """A server's tool, as a function that takes keyword arguments."""

    name: str
    description: str
    schema: Json
    writes: bool
    send: Callable[[Json], Awaitable[Any]]

    async def __call__(self, /, **arguments: Any) -> Any:
        return await self.send(arguments)

    @property
    def __signature__(self) -> inspect.Signature:
        """It names the required arguments, so that a stand-in is checked against them."""
        named = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
            for name in self.schema.get("properties", {})
            if name in self.schema.get("required", ())
            and name.isidentifier()
            and not keyword.iskeyword(name)
        ]
        return inspect.Signature([*named, inspect.Parameter("_", inspect.Parameter.VAR_KEYWORD)])


def tool_name(text: str) -> str:
    """Turn a server's name for a tool into one that every model provider accepts."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", text)
    if len(name) > 64:
        return f"{name[:51]}_{fingerprint(text)}"
    return name


def chosen(names: Sequence[str], only: Collection[str] | None, where: object) -> set[str]:
    """Return the names of the tools to add, out of all that a server offers."""
    if isinstance(only, str):
        only = [only]
    wanted = set(names if only is None else only)
    reject_unknown("tool", sorted(wanted), names, str(where))
    if not wanted:
        raise InputError(f"{where}: there are no tools to add")
    if len(wanted) > MAX_TOOLS:
        raise InputError(
            f"{where}: {len(wanted)} tools are past the limit of {MAX_TOOLS}; pick some with only="
        )
    return wanted


def add_tools(
    domain: Domain, tools: Sequence[RemoteTool], options: Mapping[str, ToolOptions]
) -> None:
    """Add each tool as a recorded one, unless its options make it live or give it a stand-in."""
    reject_unknown("tool", options, [tool.name for tool in tools], "options")
    for tool in tools:
        definition = {"description": tool.description or tool.name, "parameters": tool.schema}
        settings: ToolOptions = {"name": tool.name, "schema": definition, "writes": tool.writes}
        settings.update(options.get(tool.name, {}))
        settings["recorded"] = not (settings.get("live") or settings.get("stand_in"))
        domain.tool(tool, **settings)


def check_variable(name: str) -> None:
    """The error does not quote the name, as it may be the key itself."""
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise InputError("give the upper-case name of an environment variable, not its value")


def read_key(variable: str) -> str:
    """Return the key in an environment variable, and hide it from now on, whatever its name."""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise Outage(f"the environment variable {variable} is not set")
    remember(key, key.partition(":")[2], key.partition(" ")[2])  # user:password, or Token abc
    return key
