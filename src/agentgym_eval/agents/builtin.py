"""The agents that we ship: a model with nothing around it, and two that are no model at all."""

import random

from ..core.message import Call
from ..models import Model
from ..task import Task
from ..worlds import differences
from .chat import Chat


async def model_agent(model: Model, chat: Chat, task: Task) -> None:
    while not chat.over:
        await chat.step(await chat.ask(model))


async def reference_agent(chat: Chat, task: Task) -> None:
    await _perform(chat, task.reference, task.answer)


async def flaky_agent(rate: float, chat: Chat, task: Task) -> None:
    """The reference, but in `rate` of trials it forgets a write that matters, or else falls silent."""
    chance = random.Random(f"flaky {chat.seed}")
    calls = task.reference
    if chance.random() >= rate:
        return await _perform(chat, calls, task.answer)
    for forgotten in chance.sample(range(len(calls)), len(calls)):
        rest = calls[:forgotten] + calls[forgotten + 1 :]
        if differences(await task.target(), await task.changes_after(rest), task.domain.ignore):
            return await _perform(chat, rest, task.answer)
    return await _perform(chat, calls, "")


async def _perform(chat: Chat, calls: tuple[Call, ...], answer: str) -> None:
    for call in calls:
        await chat.call(call.name, call.json)
    await chat.say(answer)
