"""An agent in a process of its own, which knows nothing of agentgym but its MCP tools.

It needs the `mcp` extra, and OPENAI_API_KEY.
Run it with: python examples/mcp_agent.py retail --user scripted
The arguments go to `agentgym mcp`, which it starts.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from openai import AsyncOpenAI

MODEL = "gpt-5.4-mini-2026-03-17"


async def play(gym, model, episode):
    tools = [
        {
            "type": "function",
            "function": {
                "name": t.name,
                "description": t.description,
                "parameters": t.input_schema,
            },
        }
        for t in (await gym.list_tools()).tools
        if t.name in episode["tools"]
    ]
    messages = [
        {"role": "system", "content": episode["instructions"]},
        {"role": "user", "content": episode["opening"]},
    ]
    while True:
        response = await model.chat.completions.create(model=MODEL, messages=messages, tools=tools)
        used = {
            "input_tokens": response.usage.prompt_tokens,
            "output_tokens": response.usage.completion_tokens,
        }
        await gym.call_tool("record_usage", {"model": MODEL, **used})
        messages.append(reply := response.choices[0].message)
        for call in reply.tool_calls or []:
            result = await gym.call_tool(call.function.name, json.loads(call.function.arguments))
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": result.content[0].text}
            )
        if not reply.tool_calls:
            result = await gym.call_tool("say_to_user", {"text": reply.content or ""})
            messages.append({"role": "user", "content": result.structured_content.get("reply")})
        if (result.structured_content or {}).get("over"):
            return result.structured_content


async def main(arguments):
    command = ["-m", "agentgym_eval", "mcp", *arguments]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    async with Client(server) as gym, AsyncOpenAI() as model:
        while not (episode := (await gym.call_tool("start_episode")).structured_content)["done"]:
            ending = await play(gym, model, episode)
            print(ending["task"], ending["outcome"])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
