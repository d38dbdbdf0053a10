"""A shop's support assistant."""

import json
from collections import defaultdict

from fastapi import FastAPI
from openai import OpenAI
from pydantic import BaseModel

from .store import get_order, issue_refund

PROMPT = "You handle a shop's refunds. Look the order up, and get a yes before you refund it."
TOOLS = {"get_order": get_order, "issue_refund": issue_refund}
PARAMETERS = {
    "type": "object",
    "properties": {"order_id": {"type": "string"}},
    "required": ["order_id"],
}
SCHEMAS = [
    {
        "type": "function",
        "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS},
    }
    for name, tool in TOOLS.items()
]

app = FastAPI()
client = OpenAI()
conversations = defaultdict(lambda: [{"role": "system", "content": PROMPT}])


class Incoming(BaseModel):
    id: str
    message: str


@app.post("/chat")
def chat(incoming: Incoming):
    messages = conversations[incoming.id]
    messages.append({"role": "user", "content": incoming.message})
    while True:
        response = client.chat.completions.create(
            model="gpt-6-luna", messages=messages, tools=SCHEMAS
        )
        reply = response.choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            return {"reply": reply.content}
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            )
