"""A host's episodes as MCP tools.

The protocol has no sessions. Over stdio a process has one episode at a time, and over HTTP each
episode has a URL of its own.
"""

import hmac
import os
import signal
import socket
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ...agents.chat import Chat, episode_of
from ...errors import InputError, ToolError, Unscored, clip, describe
from ...message import Json, storable, to_json
from .host import CONTROLS, End, Host, Over, Record, SayToUser, StartEpisode

_INSTRUCTIONS = (
    "Call start_episode, and follow the instructions that it returns. "
    "Reach the user only through say_to_user. "
    "The episode lasts until a result says over: true, or you call end_episode."
)
_LISTED = [
    types.Tool(name=name, description=control.__doc__, input_schema=control.model_json_schema())
    for name, control in CONTROLS.items()
]


def server(host: Host, url: str | None) -> Server[Any]:
    """Build the MCP server of a host. `url` is where it is served, or None over stdio."""
    handlers = _Handlers(host, url)
    return Server(
        "agentgym",
        version=version("agentgym-eval"),
        instructions=_INSTRUCTIONS,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )


class _Handlers:
    def __init__(self, host: Host, url: str | None) -> None:
        self._host = host
        self._url = url
        self._latest: str | None = None

    async def list_tools(
        self, context: ServerRequestContext[Any], params: object
    ) -> types.ListToolsResult:
        id = self._episode(context)
        if self._url and not id:
            return types.ListToolsResult(tools=_LISTED[:1])
        functions = [schema["function"] for schema in self._host.tools(id)]
        own = [
            types.Tool(name=f["name"], description=f["description"], input_schema=f["parameters"])
            for f in functions
        ]
        controls = _LISTED[1:] if self._url else _LISTED  # an episode's URL cannot start another
        return types.ListToolsResult(tools=[*own, *controls])

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            return await self._answer(self._episode(context), params.name, params.arguments or {})
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()
            )
            return _text(f"Error: bad arguments for {params.name}: {clip(problems, 500)}", ok=False)
        except (ToolError, InputError) as error:
            return _text(f"Error: {error}", ok=False)

    def _episode(self, context: ServerRequestContext[Any]) -> str | None:
        if context.request:
            episode: str | None = context.request.query_params.get("episode")
            return episode
        return self._latest

    async def _answer(self, id: str | None, name: str, arguments: Json) -> types.CallToolResult:
        control = None
        if name in CONTROLS:
            control = CONTROLS[name].model_validate(arguments)
        if isinstance(control, StartEpisode):
            if id and self._url:
                raise ToolError(f"this URL belongs to one episode; start the next at {self._url}")
            if id and id not in self._host.endings:
                raise ToolError("an episode is still going; finish it, or call end_episode")
            return _json(await self._start())
        if not (id and self._host.knows(id)):
            advice = ", and use its url" if self._url else ""
            raise ToolError(f"there is no episode here; call start_episode{advice}")
        try:
            match control:
                case End(outage=outage):
                    reason = None
                    if outage:
                        reason = describe(Unscored(f"the client reported an outage: {outage}"))
                    return _json(await self._host.end(id, reason))
                case SayToUser(text=text):
                    reply = await self._host.move(id, lambda chat: chat.say(text))
                    return _json({"over": False, "reply": reply})
                case Record():
                    return _json(await self._host.move(id, partial(_record, control)))
            return _text(*await self._host.move(id, partial(_call, name, arguments)))
        except Over:
            return _json(self._host.endings[id], ok=control is not None)

    async def _start(self) -> Json:
        id = self._host.start()
        if not id:
            if self._host.halted:
                return {"done": True, "stopped": self._host.halted}
            return {"done": True}
        self._latest = id
        try:
            opened: Json = await self._host.move(id, _opening)
        except Over:
            raise ToolError(
                "the user could not open the episode, so it is stored unscored; start another"
            ) from None
        if self._url:
            opened["url"] = f"{self._url}?episode={id}"
        return opened


async def _opening(chat: Chat) -> Json:
    return {
        "done": False,
        "instructions": chat.instructions,
        "opening": chat.opening,
        "tools": [tool.name for tool in chat.tools],
    }


async def _call(name: str, arguments: Json, chat: Chat) -> tuple[str, bool]:
    return await chat.call(name, arguments), episode_of(chat).transcript[-1].as_seen.ok


async def _record(used: Record, chat: Chat) -> Json:
    chat.record(storable(used.model), used.input_tokens, used.output_tokens, used.cost)
    return {"over": False}


def _text(text: str, ok: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=not ok)


def _json(value: Json, ok: bool = True) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=to_json(value))]
    return types.CallToolResult(content=content, structured_content=value, is_error=not ok)


TOKEN_VARIABLE = "AGENTGYM_MCP_TOKEN"
MIN_TOKEN_LENGTH = 16


class Listener(NamedTuple):
    socket: socket.socket
    url: str
    token: str


async def serve_stdio(host: Host) -> None:
    """Serve until the client closes our input."""
    app = server(host, None)
    async with stdio_server() as (incoming, outgoing):
        await app.run(incoming, outgoing, app.create_initialization_options())
        await host.close("the client disconnected without calling end_episode")


def listen(port: int) -> Listener:
    """Take a loopback port (0 is any free one), and the token from the environment."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if len(token) < MIN_TOKEN_LENGTH or not token.isascii():
        raise InputError(
            f"set {TOKEN_VARIABLE} to a secret of at least {MIN_TOKEN_LENGTH} ASCII characters, "
            "which clients send as Authorization: Bearer TOKEN"
        )
    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; give another"
        ) from None
    # asyncio sets this only on sockets that it creates. Without it, each reply waits 40 ms for an
    # acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(listening, f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", token)


async def serve_http(host: Host, listener: Listener) -> None:
    """Serve until SIGINT or SIGTERM. It handles signals, so call it on the main thread."""
    app = server(host, listener.url).streamable_http_app(stateless_http=True, json_response=True)
    # Keep connections open through an agent's pauses, or a request may meet one that is closing.
    config = uvicorn.Config(
        _requiring_token(app, listener.token),
        log_config=None,
        timeout_keep_alive=3600,
        timeout_graceful_shutdown=5,
    )
    http = uvicorn.Server(config)
    # Once it has stopped, uvicorn raises the signal again. With the default handlers, that would
    # end the process before the trials are stored.
    handlers = {
        number: signal.signal(number, http.handle_exit)
        for number in [signal.SIGINT, signal.SIGTERM]
    }
    try:
        await http.serve([listener.socket])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    await host.close("the server was stopped")


def _requiring_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.encode(), token.encode()
            ):
                advice = f"Send the value of {TOKEN_VARIABLE} as Authorization: Bearer TOKEN"
                refusal = PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return guard
