"""An agent with its own client and its own loop. It needs OPENAI_API_KEY.

Run it with: agentgym run retail --agent examples/own_agent.py:agent --user scripted
"""

from openai import AsyncOpenAI

MODEL = "gpt-5.4-mini-2026-03-17"


async def agent(chat):
    async with AsyncOpenAI() as client:
        while not chat.over:
            response = await client.chat.completions.create(
                model=MODEL, messages=chat.messages, tools=chat.tools
            )
            chat.record(MODEL, response.usage.prompt_tokens, response.usage.completion_tokens)
            await chat.step(response.choices[0].message)
