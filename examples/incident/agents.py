"""A support agent before and after its fix."""

import json
import re


async def faulty(chat):
    """Pays whenever the customer mentions a refund."""
    order, reply = await _refund(chat)
    while reply and "refund" in reply:
        await chat.call("refund", order)
        reply = await chat.say("I have sent it again.")


async def fixed(chat):
    _, reply = await _refund(chat)
    while reply and "refund" in reply:
        reply = await chat.say("It has been paid, and can take five days to arrive.")


async def _refund(chat):
    email, order = (
        re.search(r"[\w.]+@[\w.]+\w", chat.opening)[0],
        {"order_id": re.search(r"A\d+", chat.opening)[0]},
    )
    customer = json.loads(await chat.call("find_customer", {"email": email}))
    price = json.loads(await chat.call("get_order", order))["price"]
    await chat.say(f"Thank you, {customer['name']}. Shall I refund ${price:.2f}?")
    await chat.call("refund", order)
    return order, await chat.say("It is on its way.")
