"""An example agent with no model. Replace it with your own, or run with --agent openai/ID."""

import json
import re

import agentgym_eval as ag


async def agent(chat: ag.Chat) -> None:
    # Report each request to your model like this, so that a spending cap can be kept.
    chat.record("no-model", input_tokens=0, output_tokens=0, cost=0)
    card = re.sub(r"\D", "", await chat.say("What is your card number?") or "")
    loans = json.loads(await chat.call("list_loans", {"card": card}))
    loan = next(loan for loan in loans if loan["title"].lower() in chat.opening.lower())
    if loan["renewals"] >= 2:
        await chat.say("That loan has been renewed twice, which is the limit.")
        return
    await chat.say(f"Shall I renew {loan['title']} for two weeks?")
    due = await chat.call("renew", {"loan_id": loan["id"], "weeks": 2})
    await chat.say(f"It is now due on {due}.")
