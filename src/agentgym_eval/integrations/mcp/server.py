"""A host's episodes as MCP tools.

The protocol has no sessions. Over stdio a process has one episode at a time; over HTTP each has a URL of its own.
"""

from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from pydantic import ValidationError

from ...agents.chat import Chat, episode_of
from ...core.errors import InputError, ToolError, Unscored, clip, describe
from ...core.message import Json, storable, to_json
from .controls import CONTROLS, End, Record, Say, Start
from .hosting import Host, Over

_INSTRUCTIONS = (
    "Call start_episode, and follow the instructions that it returns. Reach the user only through say_to_user. "
    "The episode lasts until a result says over: true, or you call end_episode."
)
_LISTED = [
    types.Tool(name=name, description=control.__doc__, input_schema=control.model_json_schema())
    for name, control in CONTROLS.items()
]


def server(host: Host, url: str | None) -> Server[Any]:
    """`url` is where it is served, or None over stdio."""
    face = _Face(host, url)
    return Server(
        "agentgym",
        version=version("agentgym-eval"),
        instructions=_INSTRUCTIONS,
        on_list_tools=face.list_tools,
        on_call_tool=face.call_tool,
    )


class _Face:
    def __init__(self, host: Host, url: str | None) -> None:
        self._host, self._url = host, url
        self._latest: str | None = None

    async def list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        id = self._episode(context)
        if self._url and not id:
            return types.ListToolsResult(tools=_LISTED[:1])
        functions = [schema["function"] for schema in self._host.tools(id)]
        own = [
            types.Tool(name=f["name"], description=f["description"], input_schema=f["parameters"]) for f in functions
        ]
        return types.ListToolsResult(tools=[*own, *(_LISTED[1:] if self._url else _LISTED)])

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            return await self._answer(self._episode(context), params.name, params.arguments or {})
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return _text(f"Error: bad arguments for {params.name}: {clip(problems, 500)}", ok=False)
        except (ToolError, InputError) as error:
            return _text(f"Error: {error}", ok=False)

    def _episode(self, context: ServerRequestContext[Any]) -> str | None:
        return context.request.query_params.get("episode") if context.request else self._latest

    async def _answer(self, id: str | None, name: str, arguments: Json) -> types.CallToolResult:
        control = CONTROLS[name].model_validate(arguments) if name in CONTROLS else None
        if isinstance(control, Start):
            if id and self._url:
                raise ToolError(f"this URL belongs to one episode; start the next at {self._url}")
            if id and id not in self._host.endings:
                raise ToolError("an episode is still going; finish it, or call end_episode")
            return _json(await self._start())
        if not (id and self._host.knows(id)):
            raise ToolError("there is no episode here; call start_episode" + (", and use its url" if self._url else ""))
        try:
            match control:
                case End(outage=outage):
                    reason = outage and describe(Unscored(f"the client reported an outage: {outage}"))
                    return _json(await self._host.end(id, reason))
                case Say(text=text):
                    return _json({"over": False, "reply": await self._host.move(id, lambda chat: chat.say(text))})
                case Record():
                    return _json(await self._host.move(id, partial(_record, control)))
            return _text(*await self._host.move(id, partial(_call, name, arguments)))
        except Over:
            return _json(self._host.endings[id], ok=control is not None)

    async def _start(self) -> Json:
        if not (id := self._host.start()):
            return {"done": True} | ({"stopped": self._host.halted} if self._host.halted else {})
        self._latest = id
        try:
            opened: Json = await self._host.move(id, _opening)
        except Over:
            raise ToolError("the user could not open the episode, so it is stored unscored; start another") from None
        return opened | ({"url": f"{self._url}?episode={id}"} if self._url else {})


async def _opening(chat: Chat) -> Json:
    told = {"instructions": chat.instructions, "opening": chat.opening, "tools": [tool.name for tool in chat.tools]}
    return {"done": False} | told


async def _call(name: str, arguments: Json, chat: Chat) -> tuple[str, bool]:
    return await chat.call(name, arguments), episode_of(chat).transcript[-1].ok


async def _record(used: Record, chat: Chat) -> Json:
    chat.record(storable(used.model), used.input_tokens, used.output_tokens, used.cost)
    return {"over": False}


def _text(text: str, ok: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=not ok)


def _json(value: Json, ok: bool = True) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=to_json(value))]
    return types.CallToolResult(content=content, structured_content=value, is_error=not ok)
