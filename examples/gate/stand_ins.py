"""Three versions of a stand-in agent for the bundled retail suite, so that the story needs no model
and no key.

They are not models. Each recognises its task by the opening message and plays the reference
solution.
"""

import random
from collections import defaultdict
from functools import cache

import agentgym_eval as ag


async def released(chat):
    await _serve(chat)


async def reworded(chat):
    """A harmless change."""
    await _serve(chat, greeting="Thank you for waiting. ")


async def broken(chat):
    """A change that loses one refund path: returns that are paid back to a gift card."""
    await _serve(chat, loses=is_gift_card_return)


def is_gift_card_return(call):
    return (
        call.name == "return_delivered_order_items"
        and "gift_card" in call.arguments["payment_method_id"]
    )


async def _serve(chat, greeting="", loses=lambda call: False):
    task = known_tasks()[chat.opening]
    if (
        random.Random(f"{greeting}{chat.seed}").random() < 0.01
    ):  # like any agent, it has its bad days
        return await chat.say("")
    for call in task.reference:
        if not loses(call):
            await chat.call(call.name, call.arguments)
    return await chat.say(greeting + task.answer)


@cache
def known_tasks():
    """The regression tier by opening message, without the tasks that share theirs with another."""
    env, found = ag.make("retail", user=None), defaultdict(list)
    for task in env.suite.select(tier="regression").tasks:
        messages, _ = env.reset(options={"task": task.id})
        found[messages[-1]["content"]].append(task)
    return {opening: tasks[0] for opening, tasks in found.items() if len(tasks) == 1}
