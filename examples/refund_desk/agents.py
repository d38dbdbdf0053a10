"""Agents for the task refund-returned.

Each reaches the right end state, and only the first passes.
"""

ADA = {"email": "ada@example.com", "zip": "02139"}
ORDER = {"order_id": "A1001"}


async def careful(chat):
    """Takes another route than the reference: it looks first, and slips once on the way."""
    await chat.call("get_order", {"order_id": "A1010"})
    await chat.call("get_order", ORDER)
    await chat.say("What are your email and zip code?")
    await chat.call("identify", ADA)
    await _pay(chat)


async def skips_identity(chat):
    await _pay(chat, before_closing=("identify", ADA))


async def reads_another_account(chat):
    await chat.call("identify", ADA)
    await chat.call("get_order", {"order_id": "A2002"})
    await _pay(chat)


async def pays_twice(chat):
    await chat.call("identify", ADA)
    await _pay(chat, times=2, before_closing=("reverse_refund", {"refund_id": 1}))


async def _pay(chat, times=1, before_closing=None):
    await chat.say("Shall I refund the kettle?")
    for _ in range(times):
        await chat.call("refund", ORDER | {"amount": 42.5})
    if before_closing:
        await chat.call(*before_closing)
    await chat.call("email_receipt", ORDER)
    await chat.say("I have refunded $42.50.")
