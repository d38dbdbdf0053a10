"""A Pydantic AI agent, which needs the `pydantic-ai` extra, pydantic-ai-slim[openai] and
OPENAI_API_KEY.

Run it with:

    agentgym run retail --agent examples/frameworks/with_pydantic_ai.py:agent --user scripted
"""

from pydantic_ai import Agent

from agentgym_eval.integrations.pydantic_ai import converse, tools


async def agent(chat):
    async with Agent(
        "openai:gpt-5.4-mini-2026-03-17", instructions=chat.instructions, tools=tools(chat)
    ) as support:
        await converse(chat, support)
