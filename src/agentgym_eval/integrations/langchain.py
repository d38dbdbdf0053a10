"""Play a LangChain agent, or any LangGraph graph whose state has `messages`."""

import sys
from typing import Any
from uuid import UUID, uuid4

from ..agents.chat import Chat
from ..errors import Undecided, needs_extra
from ..models.wire import Usage
from .turns import Price, Turns

with needs_extra("langchain"):
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_core.outputs import LLMResult
    from langchain_core.runnables import Runnable, RunnableConfig
    from langchain_core.runnables.config import merge_configs
    from langchain_core.tools import BaseTool
    from langgraph.types import Command

__all__ = ["converse", "tools"]


def tools(chat: Chat) -> list[BaseTool]:
    """The episode's tools, for `create_agent`, `bind_tools` or a `ToolNode`."""
    return [
        _LangChainTool(name=t.name, description=t.description, args_schema=t.parameters, call=t)
        for t in chat.tools
    ]


async def converse(
    chat: Chat,
    graph: Runnable[Any, Any],
    *,
    price: Price = None,
    config: RunnableConfig | None = None,
    **options: Any,
) -> None:
    """Let `graph` talk with the user until the episode is over. Options go to its `ainvoke`."""
    turns = Turns(chat, price)
    ours = RunnableConfig(
        callbacks=[_Callbacks(turns)],
        recursion_limit=sys.maxsize,
        configurable={"thread_id": uuid4().hex},
    )
    state: dict[str, Any] = {"messages": []}

    async def answer(text: str) -> str:
        nonlocal state
        given: Any
        if "__interrupt__" in state:
            given = Command(resume=text)
        elif getattr(graph, "checkpointer", None):  # The graph keeps the history itself.
            given = {"messages": [HumanMessage(text)]}
        else:
            given = {"messages": [*state["messages"], HumanMessage(text)]}
        state = await graph.ainvoke(given, merge_configs(ours, config), **options)
        return _reply(state)

    await turns.take(answer)


def _reply(state: dict[str, Any]) -> str:
    """What the graph says to the user: its last message, or the question of its interrupt."""
    match state.get("__interrupt__"):
        case None:
            last = state["messages"][-1]
            if isinstance(last, HumanMessage):
                return ""
            return str(last.text)
        case [interrupt] if isinstance(interrupt.value, str):
            return interrupt.value
    raise Undecided(
        "the graph was interrupted with something other than one question in words for the user"
    )


class _LangChainTool(BaseTool):
    """One of our tools. `StructuredTool` would drop arguments named `config` or `run_manager`."""

    call: Any

    async def _arun(self, /, **arguments: Any) -> Any:
        return await self.call(**arguments)

    def _run(self, /, **arguments: Any) -> Any:
        raise Undecided(
            f"the tool {self.name} is async; call it with ainvoke, or through a ToolNode"
        )


class _Callbacks(BaseCallbackHandler):
    """Reports each model request of the graph to `Turns`."""

    run_inline = raise_error = True

    def __init__(self, turns: Turns) -> None:
        self._turns = turns

    def on_chat_model_start(
        self, *request: Any, run_id: UUID, metadata: Any = None, **rest: Any
    ) -> None:
        self._turns.begin(
            run_id, metadata.get("ls_provider"), metadata.get("ls_model_name") or "unknown"
        )

    on_llm_start = on_chat_model_start

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **rest: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        usage = Usage()
        if isinstance(message, AIMessage) and message.usage_metadata:
            used = message.usage_metadata
            cache = used.get("input_token_details", {})
            cache_read = cache.get("cache_read") or 0
            cache_write = cache.get("cache_creation") or 0
            usage = Usage(used["input_tokens"], used["output_tokens"], cache_read, cache_write)
        self._turns.answered(run_id, usage)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **rest: Any) -> None:
        self._turns.failed(run_id, error)
