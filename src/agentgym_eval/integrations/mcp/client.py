"""A domain's tools from an MCP server.

The server's list of tools is kept in a file, like the replies, so a replayed run needs no server.
Each call has a connection of its own, so no process or session outlives it.
"""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import httpx2
import orjson
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from ..._util.documents import Document
from ..._util.files import replace_text
from ..._util.neighbours import watch
from ..._util.threads import run_in_background
from ...domain import Domain
from ...domain.recordings import is_recording
from ...domain.remote import (
    OUTAGE_STATUSES,
    TIMEOUT,
    RemoteTool,
    add_tools,
    check_variable,
    chosen,
    read_key,
    tool_name,
)
from ...domain.tool import ToolOptions
from ...errors import InputError, Outage, ToolError, describe
from ...message import Json
from ...redaction import redact, redact_json


def add_mcp_tools(
    domain: Domain,
    name: str,
    server: str | Sequence[str | Path],
    *,
    key: str | None = None,
    env: Collection[str] = (),
    only: Collection[str] | None = None,
    options: Mapping[str, ToolOptions] | None = None,
) -> None:
    """Add the tools of an MCP server to a domain, as recorded tools.

    Args:
        name: Your name for the server. Its list of tools is kept in `recordings/NAME.mcp.json`.
        server: A URL for streamable HTTP, or a command as a list, run in the domain's folder.
        key: The name of the environment variable that holds the key. A URL gets it as a bearer
            token, and a command gets the variable.
        env: The names of other environment variables that the command gets.
        only: The names of the tools to add. By default, all are added.
        options: For a tool's name, options as `domain.tool` takes them.
    """
    if not re.fullmatch(r"[\w-]+", name):
        raise InputError("the name of an MCP server must be letters, digits, _ or -")
    if not server or (isinstance(server, str) and not re.match(r"https?://", server)):
        raise InputError('give an MCP server as a URL, or as a list such as ["node", "server.js"]')
    variables = (env,) if isinstance(env, str) else tuple(env)
    for variable in filter(None, [key, *variables]):
        check_variable(variable)
    remote = _Server(name, server, domain.folder, key, variables)
    path = domain.folder / "recordings" / f"{name}.mcp.json"
    if not path.exists():
        _record_list(remote, path)
    watch(path)
    tools = [
        RemoteTool(
            tool_name(tool.name),
            tool.description or tool.title or "",
            tool.input_schema,
            writes=not (tool.annotations and tool.annotations.read_only_hint),
            send=partial(remote.call, tool.name),
        )
        for tool in Document(path).validate(types.ListToolsResult).tools
    ]
    wanted = chosen([tool.name for tool in tools], only, path)
    add_tools(domain, [tool for tool in tools if tool.name in wanted], options or {})


@dataclass
class _Server:
    name: str
    address: str | Sequence[str | Path]
    folder: Path
    key: str | None
    variables: tuple[str, ...]

    async def call(self, tool: str, arguments: Json) -> Any:
        result = await self.ask(lambda client: client.call_tool(tool, arguments))
        text = "\n".join(map(_as_text, result.content))
        if result.is_error:
            raise ToolError(text or "the call failed")
        if not text and result.structured_content is not None:
            return result.structured_content
        try:  # as data, a recording can be edited and compared field by field
            return orjson.loads(text) if text.startswith(("{", "[")) else text
        except orjson.JSONDecodeError:
            return text

    async def ask(self, request: Callable[[Client], Awaitable[Any]]) -> Any:
        """Connect and make a request. Whatever fails before it is sent is an outage."""
        statuses: list[int] = []
        sent = False
        replies = []
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(TIMEOUT), self._connect(log, statuses) as client:
                    sent = True
                    statuses.clear()
                    replies.append(await request(client))
            except Exception as raised:
                if replies:  # only the goodbye failed, and the call has taken effect
                    return replies[0]
                error = _first_error(raised)
                if sent and not _is_down(error, statuses):
                    if isinstance(error, MCPError) and error.code != types.INTERNAL_ERROR:
                        raise ToolError(error.message) from None
                    raise error from None
                log.seek(0)
                details = [describe(error), *(f"HTTP {status}" for status in statuses[-1:])]
                details += redact(log.read()).strip().splitlines()[-1:]
                problem = f"the MCP server {self.name} cannot be reached: {'; '.join(details)}"
                raise Outage(problem) from None
        return replies[0]

    @asynccontextmanager
    async def _connect(self, log: TextIO, statuses: list[int]) -> AsyncIterator[Client]:
        """The client hides the statuses of failed requests, so they are added to `statuses`."""

        async def note(response: httpx2.Response) -> None:
            if response.is_error and response.request.method == "POST":
                statuses.append(response.status_code)

        async with AsyncExitStack() as stack:
            if isinstance(self.address, str):
                headers = {"Authorization": f"Bearer {read_key(self.key)}"} if self.key else {}
                http = httpx2.AsyncClient(
                    headers=headers, timeout=None, event_hooks={"response": [note]}
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(self.address, http_client=http)
            else:
                transport = stdio_client(self._command(), log)
            yield await stack.enter_async_context(Client(transport, validate_tool_results=False))

    def _command(self) -> StdioServerParameters:
        env = {name: os.environ[name] for name in self.variables if name in os.environ}
        if self.key:
            env[self.key] = read_key(self.key)
        program, *arguments = map(str, self.address)
        return StdioServerParameters(command=program, args=arguments, env=env, cwd=self.folder)


def _record_list(server: _Server, path: Path) -> None:
    if not is_recording():
        raise InputError(
            f"the tools of the MCP server {server.name} are not in {path} yet; run agentgym record"
        )
    try:
        tools = run_in_background(server.ask(_list_tools))
    except (Outage, ToolError) as error:
        raise InputError(str(error)) from None
    text = orjson.dumps({"tools": tools}, option=orjson.OPT_INDENT_2).decode()
    replace_text(path, redact_json(text) + "\n")


async def _list_tools(client: Client) -> list[Json]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]


def _first_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _is_down(error: BaseException, statuses: list[int]) -> bool:
    lost = ConnectionClosedError | SessionNotFoundError | httpx2.TransportError | TimeoutError
    return isinstance(error, lost) or any(status in OUTAGE_STATUSES for status in statuses)


def _as_text(block: Any) -> str:
    """A tool's result is text here, so an image or a sound is only named."""
    if block.type == "resource_link":
        return str(block.uri)
    content = block.resource if block.type == "resource" else block
    return str(getattr(content, "text", f"({block.type} not shown)"))
