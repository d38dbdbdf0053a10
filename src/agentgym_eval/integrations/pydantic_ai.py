"""Play a Pydantic AI agent."""

import sys
from dataclasses import dataclass
from typing import Any

from ..agents.chat import Chat, ChatTool
from ..errors import needs_extra
from ..models.wire import Usage
from .turns import Price, Turns

with needs_extra("pydantic-ai"):
    from pydantic_ai import ModelMessage, ModelResponse, ModelRetry, Tool, UsageLimits
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability

__all__ = ["converse", "tools"]


def tools(chat: Chat) -> list[Tool[Any]]:
    """The episode's tools, for `Agent(tools=...)` or a `FunctionToolset`."""

    def convert(tool: ChatTool) -> Tool[Any]:
        async def invoke(**arguments: Any) -> str:
            return await chat.call(tool.name, arguments)

        return Tool.from_schema(
            invoke, tool.name, tool.description, tool.parameters, sequential=True
        )

    return [convert(tool) for tool in chat.tools]


async def converse(
    chat: Chat, agent: AbstractAgent[Any, Any], *, price: Price = None, **options: Any
) -> None:
    """Let `agent` talk with the user until the episode is over. The options go to its `run`."""
    turns = Turns(chat, price)
    history: list[ModelMessage] = list(options.pop("message_history", None) or [])
    options.setdefault("usage_limits", UsageLimits(request_limit=None))
    options.setdefault("retries", {"tools": sys.maxsize})
    options["capabilities"] = [*(options.get("capabilities") or []), _RequestReporter(turns)]

    async def answer(text: str) -> object:
        result = await agent.run(text, message_history=history, infer_name=False, **options)
        history[:] = result.all_messages()
        return result.output

    await turns.take(answer)


@dataclass
class _RequestReporter(AbstractCapability[Any]):
    """Reports each model request of a run to `Turns`."""

    turns: Turns

    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        self.turns.begin(ctx.run_id, request_context.model.system, request_context.model.model_name)
        return request_context

    async def after_model_request(
        self, ctx: Any, *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        used = response.usage
        usage = Usage(
            used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
        )
        self.turns.answered(ctx.run_id, usage)
        return response

    async def on_model_request_error(
        self, ctx: Any, *, request_context: Any, error: Exception
    ) -> ModelResponse:
        self.turns.failed(ctx.run_id, error)
        raise error

    async def after_tool_validate(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        # A tool made from a schema accepts any arguments, and would then crash.
        if not isinstance(args, dict):
            raise ModelRetry("The arguments must be a JSON object.")
        return args
