"""An agent of the OpenAI Agents SDK, which needs the `openai-agents` extra and OPENAI_API_KEY.

Run it with:

    agentgym run retail --agent examples/frameworks/with_openai_agents.py:agent --user scripted
"""

from agents import Agent

from agentgym_eval.integrations.openai_agents import converse, tools


async def agent(chat):
    support = Agent(
        name="Support",
        model="gpt-5.4-mini-2026-03-17",
        instructions=chat.instructions,
        tools=tools(chat),
    )
    await converse(chat, support)
