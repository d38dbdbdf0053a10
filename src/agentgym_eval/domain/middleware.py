"""A tool call on its way to the tool. Each middleware may answer it, or pass it on."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from .._util.blocking import await_if_needed, call_without_blocking
from .._util.contexts import is_async_only
from ..message import Call, Json, Message, Party, storable, to_json
from ..worlds import World
from .tool import Function, StateUse, Tool


@dataclass(slots=True)
class Invocation:
    """A call whose tool has been found and whose arguments are valid."""

    call: Call
    tool: Tool
    arguments: Json
    """The keyword arguments that the function gets."""
    function: Function
    """What will run: the tool's own function, or its stand-in."""
    world: World
    caller: Party
    under_test: bool
    """Whether an agent under test made the call, as against a reference, a setup or a replay."""
    history: Sequence[Message]
    """The conversation so far."""
    in_thread: bool

    def result(self, value: object) -> Message:
        """Make the message that answers this call with `value`."""
        is_json = not isinstance(value, str)
        text = storable(value) if isinstance(value, str) else to_json(value)
        return Message("tool", text, call_id=self.call.id, caller=self.caller, is_json=is_json)


Handler = Callable[[Invocation], Awaitable[Message]]
Middleware = Callable[[Invocation, Handler], Awaitable[Message]]
"""Returns `invocation.result(value)`, raises `ToolError`, or returns `await next(invocation)`."""


class CallOptions(NamedTuple):
    """How an episode has its calls run. See `Invocation`."""

    under_test: bool = False
    history: Sequence[Message] = ()
    in_thread: bool = False
    middleware: tuple[Middleware, ...] = ()
    """These come before the domain's and the tool's own."""


def handler_for(middleware: Sequence[Middleware]) -> Handler:
    """Chain the middleware, with the first one outermost and the tool's function at the end."""
    handler: Handler = _call_function
    for layer in reversed(middleware):
        handler = partial(_through, layer, handler)
    return handler


def _through(layer: Middleware, next: Handler, invocation: Invocation) -> Awaitable[Message]:
    return layer(invocation, next)


async def keep_inside(invocation: Invocation, next: Handler) -> Message:
    """Keep a tool from acting outside the episode, unless it is live and an agent is under test."""
    tool = invocation.tool
    if tool.live and invocation.under_test:
        return await next(invocation)
    if tool.stand_in is None:
        return invocation.result(f"({tool.name} is live, and was not really called.)")
    invocation.function = tool.stand_in
    return await next(invocation)


async def _call_function(invocation: Invocation) -> Message:
    """The result is made while the state is open, so one that cannot be sent undoes the call."""
    use = invocation.tool.state_use(invocation.function)
    if use is None:
        return invocation.result(
            await call_without_blocking(invocation.function, **invocation.arguments)
        )
    opened = invocation.world.open(invocation.tool.writes)
    if is_async_only(opened):
        # As one piece of work, so that the world is entered and left on the same event loop.
        return await await_if_needed(_call_in_async_world(invocation, opened, use))
    with opened as state:  # type: ignore[union-attr]
        return await _call_with_state(invocation, state, use)


async def _call_in_async_world(invocation: Invocation, opened: Any, use: StateUse) -> Message:
    async with opened as state:
        return await _call_with_state(invocation, state, use)


async def _call_with_state(invocation: Invocation, state: object, use: StateUse) -> Message:
    function = use.given(invocation.function, state)
    if invocation.in_thread or invocation.tool.slow:
        value = await call_without_blocking(function, **invocation.arguments)
    else:
        value = await await_if_needed(function(**invocation.arguments))
    return invocation.result(value)
