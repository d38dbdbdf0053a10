"""Serve an env over OpenEnv's WebSocket protocol. Each connection plays on its own fork."""

import asyncio
import logging
import os
import secrets
import socket
from contextlib import suppress
from typing import Any

import gymnasium as gym
import orjson
from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler

from ..env import AgentEnv
from ..errors import InputError, Unscored, reject_unknown, unknown
from ..message import Json, to_json
from ..rl import Wrapper

__all__ = ["application", "serve"]

_log = logging.getLogger(__name__)
_MAX_WAITING = 16
"""How many requests a client may send ahead of their answers."""


def serve(
    env: gym.Env[Any, Any], port: int = 8000, host: str = "127.0.0.1", timeout: float = 600
) -> None:
    """Serve an env, with its wrappers, until interrupted. See `application` for `timeout`."""
    app = application(env, timeout)
    try:
        listening = socket.create_server((host, port), backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on {host}:{port}: {reason}") from None
    web.run_app(app, sock=listening, backlog=1024)


def application(env: gym.Env[Any, Any], timeout: float = 600) -> web.Application:
    """Return the aiohttp application that `serve` runs.

    Args:
        timeout: A client that sends nothing for so many seconds, not even a ping, is dropped.
    """
    server = _Server(Wrapper(env), timeout)
    app = web.Application(middlewares=[_refuse_pages])
    app.add_routes([web.get("/ws", server.connect), web.get("/health", server.health)])
    app.on_shutdown.append(server.disconnect_all)
    return app


@web.middleware
async def _refuse_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any page may open a WebSocket to loopback, but its browser always names the origin."""
    if "Origin" in request.headers:
        raise web.HTTPForbidden(text="requests from web pages, which have an Origin, are refused")
    return await handler(request)


class _Server:
    def __init__(self, env: Wrapper, timeout: float) -> None:
        self._env = env
        self._timeout = timeout
        self._clients: set[web.WebSocketResponse] = set()

    async def health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "healthy", "sessions": len(self._clients)})

    async def connect(self, request: web.Request) -> web.WebSocketResponse:
        """Read while another task answers, so that pings are met during a slow step."""
        client = web.WebSocketResponse(receive_timeout=self._timeout, compress=False)
        await client.prepare(request)
        session = _Session(self._env.fork())
        waiting: asyncio.Queue[str | bytes] = asyncio.Queue(_MAX_WAITING)
        answering = asyncio.create_task(_answer_all(client, waiting, session))
        self._clients.add(client)
        try:
            with suppress(TimeoutError, asyncio.QueueFull):
                async for frame in client:
                    if frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        waiting.put_nowait(frame.data)
        finally:
            answering.cancel()
            try:
                await asyncio.wait([answering])
            finally:
                session.env.close()
                self._clients.discard(client)
        return client

    async def disconnect_all(self, app: web.Application) -> None:
        await asyncio.gather(*(each.close(code=WSCloseCode.GOING_AWAY) for each in self._clients))


async def _answer_all(
    client: web.WebSocketResponse, waiting: asyncio.Queue[str | bytes], session: "_Session"
) -> None:
    with suppress(ConnectionError):
        while True:
            answer = await session.answer(await waiting.get())
            if answer is None:
                await client.close()
                return
            await client.send_str(to_json(answer))


class _Session:
    """One client's episodes, one after another."""

    def __init__(self, env: Wrapper) -> None:
        self.env = env
        env.close()  # the served env may have been in the middle of an episode
        base: AgentEnv = env.unwrapped
        # Forks share a random state, and would all draw the same tasks when given no seed.
        base.np_random, _ = gym.utils.seeding.np_random()
        self._state: Json = {"episode_id": None, "step_count": 0}

    async def answer(self, text: str | bytes) -> Json | None:
        """Return the reply to a request, or None if the client is leaving."""
        try:
            match orjson.loads(text):
                case {"type": "reset", **rest}:
                    return await self._reset(_data(rest))
                case {"type": "step", **rest}:
                    return await self._step(_data(rest))
                case {"type": "state"}:
                    return {"type": "state", "data": self._state}
                case {"type": "close"}:
                    return None
                case {"type": kind}:
                    kinds = ["reset", "step", "state", "close"]
                    return _error("UNKNOWN_TYPE", unknown("type", str(kind), kinds))
                case _:
                    raise InputError("a request is an object with a type")
        except orjson.JSONDecodeError as error:
            return _error("INVALID_JSON", str(error))
        except (InputError, gym.error.ResetNeeded) as error:
            return _error("VALIDATION_ERROR", str(error))
        except Unscored as error:
            return _error("UNSCORED", f"the episode could not be scored: {error}")
        except Exception as error:
            _log.exception("an episode crashed")
            self.env.close()
            return _error("EXECUTION_ERROR", f"{type(error).__name__}; see the server's log")

    async def _reset(self, data: Json) -> Json:
        reject_unknown("option", data, ["seed", "episode_id", "task", "difficulty"])
        options = {name: value for name, value in data.items() if value is not None}
        seed = options.pop("seed", None)
        if seed is not None and (type(seed) is not int or seed < 0):
            raise InputError(f"seed must be a whole number from 0, not {seed!r}")
        id = options.pop("episode_id", secrets.token_hex(16))
        messages, info = await self.env.areset(seed=seed, options=options)
        self._state = {"episode_id": id, "step_count": 0}
        return _observation(messages, info, None, False)

    async def _step(self, data: Json) -> Json:
        data.pop("metadata", None)  # every typed OpenEnv action has it
        action = data["text"] if data.keys() == {"text"} else data
        messages, reward, terminated, truncated, info = await self.env.astep(action)
        self._state["step_count"] += 1
        info |= {"truncated": truncated}
        return _observation(messages, info, reward, terminated or truncated)


def _data(request: dict[object, object]) -> Json:
    data = request.get("data", {})
    if not isinstance(data, dict):
        raise InputError("a request's data must be an object")
    return data


def _observation(messages: list[Json], info: Json, reward: float | None, done: bool) -> Json:
    if not info.get("scored", True):  # a masked NaN would go out as null, and be read as 0
        raise Unscored(info.get("error", "the user could not open the conversation"))
    data = {"observation": {"messages": messages, **info}, "reward": reward, "done": done}
    return {"type": "observation", "data": data}


def _error(code: str, message: str) -> Json:
    return {"type": "error", "data": {"message": message, "code": code}}
