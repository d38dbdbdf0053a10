"""The agents that we ship: a model with nothing around it, and two that are no model at all."""

import random
from collections.abc import Sequence

from ..episode import Episode
from ..errors import Outage, Undecided, Unscored
from ..graders.confirm_before import ConfirmBefore
from ..message import Call, Message
from ..models import Model
from ..models.cache import disown
from ..models.first_contact import current_contact
from ..models.server_faults import fault_in_growth, fault_in_opening, fault_in_reply, may_spoil
from ..task import Task
from .chat import Chat, episode_of, move


async def model_agent(model: Model, chat: Chat, task: Task) -> None:
    is_checked = may_spoil(model)
    while not chat.over:
        reply = await chat.ask(model)
        if is_checked:
            _check_server(model, reply, episode_of(chat))
        await move(chat, reply)


def _check_server(model: Model, reply: Message, episode: Episode) -> None:
    """Stop the run if the model's server spoils conversations, and do not score this one.

    It is undecided wherever the model may have brought the fault about, so it gets no second try.
    """
    contact = current_contact.get()
    if contact is None:
        return
    if contact.spoils:  # this trial was open when another found the fault
        disown(model, "agent")
    if episode.stop:
        return
    contact.calls_tools = contact.calls_tools or bool(reply.calls)
    answered = [sent for sent in episode.requests if sent.role == "agent" and not sent.error]
    fault = None
    unscored: type[Unscored] = Undecided
    if len(answered) > 1:
        fault = fault_in_growth(episode.history(), answered)
    elif answered:
        tokens = answered[0].input_tokens
        fault = fault_in_opening(episode.history(), episode.tools(), tokens, contact.calls_tools)
        if fault:
            unscored = Outage
    if not fault and not contact.calls_tools:
        fault = fault_in_reply(reply, episode.tools())
    if fault:
        problem = f"the server of the agent model {model} {fault}"
        contact.stop(problem)
        contact.spoils = True
        disown(model, "agent")
        raise unscored(problem)


async def reference_agent(chat: Chat, task: Task) -> None:
    await perform(task.solution, task.answer, chat, task)


async def flaky_agent(rate: float, chat: Chat, task: Task) -> None:
    """Play the reference, but in `rate` of trials forget a write, or else fall silent."""
    chance = random.Random(f"flaky {chat.seed}")
    steps = task.solution
    expected = task.expected
    if chance.random() >= rate:
        return await reference_agent(chat, task)
    for forgotten in chance.sample(range(len(steps)), len(steps)):
        rest = steps[:forgotten] + steps[forgotten + 1 :]
        try:
            changes = await expected.changes_after(step for step in rest if isinstance(step, Call))
        except Unscored:
            continue  # it has to be a mistake that can be scored
        if expected.differences(await expected.target(), changes):
            return await perform(rest, task.answer, chat, task)
    return await perform(steps, "", chat, task)


async def perform(steps: Sequence[Call | str], answer: str, chat: Chat, task: Task) -> None:
    """Play a solution. If it has no words, ask once before a call that needs consent."""
    episode = episode_of(chat)
    required = [rule for rule in task.graders.values() if rule.required]
    rules = [rule for rule in required if isinstance(rule, ConfirmBefore)]
    asked = any(isinstance(step, str) for step in steps)
    for step in steps:
        if isinstance(step, Call) and episode.user and not asked:
            asked = any(rule.covers(step, task.context) for rule in rules)
            if asked:
                changes_mind = any(want.instead for want in task.scenario.requests[:1])
                for _ in range(1 + changes_mind):
                    await chat.say("Shall I go ahead?")
        await perform_step(step, chat, task)
    await _say(answer, chat)


async def perform_step(step: Call | str, chat: Chat, task: Task) -> None:
    """Say something if there is a user, or make a call as the party whose tool it is."""
    episode = episode_of(chat)
    if isinstance(step, str):
        if episode.user:
            await _say(step, chat)
    elif episode.user and task.domain.tools[step.name].by == "user":
        await episode.add(Message("user", calls=(step,)), "user")
    else:
        await chat.call(step.name, step.json)
        # A solution is written without faults. It repeats only a call that one stopped.
        while episode.transcript[-1].fault and not episode.transcript[-1].ok:
            await chat.call(step.name, step.json)


async def _say(words: str, chat: Chat) -> None:
    """Say something, and stand by it if the persona pushes, which no solution can foresee."""
    episode = episode_of(chat)
    await chat.say(words)
    while not chat.over and episode.acts and episode.acts[-1].kind == "pushed":
        await chat.say(words)
