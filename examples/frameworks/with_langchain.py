"""A LangChain agent, which needs the `langchain` extra, langchain-openai and OPENAI_API_KEY.

Run it with: agentgym run retail --agent examples/frameworks/with_langchain.py:agent --user scripted
"""

from langchain.agents import create_agent

from agentgym_eval.integrations.langchain import converse, tools


async def agent(chat):
    support = create_agent(
        "openai:gpt-5.4-mini-2026-03-17", tools(chat), system_prompt=chat.instructions
    )
    await converse(chat, support)
