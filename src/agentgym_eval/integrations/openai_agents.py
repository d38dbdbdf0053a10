"""Play an agent of the OpenAI Agents SDK."""

from dataclasses import replace
from typing import Any

from .._util.blocking import await_if_needed
from ..agents.chat import Chat, ChatTool
from ..errors import Unscored, needs_extra
from ..models.wire import Usage
from .turns import Price, Turns

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, RunConfig, RunHooks, Runner, Tool, ToolExecutionConfig
    from agents.models import get_default_model

__all__ = ["converse", "tools"]


def tools(chat: Chat) -> list[Tool]:
    """The episode's tools, for `Agent(tools=...)`."""

    def convert(tool: ChatTool) -> Tool:
        async def invoke(context: object, arguments: str) -> str:
            return await chat.call(tool.name, arguments)

        return FunctionTool(
            tool.name, tool.description, tool.parameters, invoke, strict_json_schema=False
        )

    return [convert(tool) for tool in chat.tools]


async def converse(
    chat: Chat,
    agent: Agent[Any],
    *,
    price: Price = None,
    run_config: RunConfig | None = None,
    **options: Any,
) -> None:
    """Let `agent` talk with the user until the episode is over. Options go to `Runner.run`."""
    given = run_config or RunConfig(
        tool_not_found_behavior="return_error_to_model",
        tool_execution=ToolExecutionConfig(max_function_tool_concurrency=1),
    )
    options.setdefault("max_turns", None)
    turns = Turns(chat, price)
    remembers = any(options.get(name) is not None for name in ["session", "conversation_id"])
    history: list[Any] = []

    async def answer(text: str) -> object:
        nonlocal agent, history
        hooks = _RunHooks(chat, turns, given)
        history.append({"role": "user", "content": text})
        # Tracing would upload every conversation to OpenAI.
        config = replace(given, tracing_disabled=True, call_model_input_filter=hooks.count)
        result = await Runner.run(agent, history, hooks=hooks, run_config=config, **options)
        if result.context_wrapper.usage.requests < hooks.sent:
            raise Unscored(
                "a model request failed in an agent used as a tool, and the SDK hid the error"
            )
        agent = result.last_agent
        history = [] if remembers else result.to_input_list()
        return result.final_output

    await turns.take(answer)


class _RunHooks(RunHooks[Any]):
    """Reports each model request of a run to `Turns`, and each hand-off to the chat.

    An agent that is used as a tool runs without these hooks. But it shares the run's usage and its
    input filter, so its requests are counted there.
    """

    def __init__(self, chat: Chat, turns: Turns, config: RunConfig) -> None:
        self._chat = chat
        self._turns = turns
        self._config = config
        self.sent = 0
        self._recorded = 0

    async def count(self, request: Any) -> Any:
        """An input filter that counts requests, and then applies the user's own filter."""
        self.sent += 1
        own_filter = self._config.call_model_input_filter
        if own_filter:
            return await await_if_needed(own_filter(request))
        return request.model_data

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: Any, input_items: Any
    ) -> None:
        model = self._config.model or agent.model or get_default_model()
        if not isinstance(model, str):
            model = str(getattr(model, "model", type(model).__name__))
        *prefixes, name = model.split("/")  # as in litellm/anthropic/ID
        provider = prefixes[-1] if prefixes else "openai"
        self._turns.begin(self, provider, name)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: Any) -> None:
        self._turns.answered(self, _usage(response.usage))
        self._recorded = len(context.usage.request_usage_entries)

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        await self._chat.hand_off(from_agent.name, to_agent.name)

    async def on_tool_end(
        self, context: Any, agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        for used in context.usage.request_usage_entries[self._recorded :]:
            self._turns.record(None, tool.name, _usage(used))
            self._recorded += 1


def _usage(used: Any) -> Usage:
    cache = used.input_tokens_details
    return Usage(
        used.input_tokens,
        used.output_tokens,
        cache.cached_tokens or 0,
        cache.cache_write_tokens or 0,
    )
