"""Serve a host over standard input and output, or over streamable HTTP on loopback."""

import hmac
import os
import signal
import socket
from typing import NamedTuple

import uvicorn
from mcp.server.stdio import stdio_server
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ...core.errors import InputError
from .hosting import Host
from .server import server

TOKEN_VARIABLE = "AGENTGYM_MCP_TOKEN"
MIN_TOKEN_LENGTH = 16


class Door(NamedTuple):
    socket: socket.socket
    url: str
    token: str


async def serve_stdio(host: Host) -> None:
    """Until the client closes our input."""
    app = server(host, None)
    async with stdio_server() as (incoming, outgoing):
        await app.run(incoming, outgoing, app.create_initialization_options())
        await host.close("the client disconnected without calling end_episode")


def listen(port: int) -> Door:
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
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; give another") from None
    # asyncio sets this only on sockets of its own making. Without it each reply waits 40 ms for an acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Door(listening, f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", token)


async def serve_http(host: Host, door: Door) -> None:
    """Until SIGINT or SIGTERM, so call it on the main thread."""
    app = server(host, door.url).streamable_http_app(stateless_http=True, json_response=True)
    # An agent's pause between calls must not outlast its connection, or a request may meet one that is closing.
    config = uvicorn.Config(
        _guarded(app, door.token), log_config=None, timeout_keep_alive=3600, timeout_graceful_shutdown=5
    )
    http = uvicorn.Server(config)
    # Once it has stopped, uvicorn raises the signal again, which would end the process before trials are stored.
    handlers = {number: signal.signal(number, http.handle_exit) for number in [signal.SIGINT, signal.SIGTERM]}
    try:
        await http.serve([door.socket])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    await host.close("the server was stopped")


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
                advice = f"Send the value of {TOKEN_VARIABLE} as Authorization: Bearer TOKEN"
                return await PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        return await app(scope, receive, send)

    return guard
