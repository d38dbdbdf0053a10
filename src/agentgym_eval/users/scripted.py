"""A user that needs no model: it makes its request, answers from its facts, agrees when asked and ends."""

import re

from ..core.scenario import label
from .turn import STOP, Turn

_ASKS = re.compile(r"\?|\b(please|kindly|i need|i'll need|let me know|tell me)\b", re.IGNORECASE)
_CLOSES = re.compile(r"[^.?!\n]*\b(anything else|any other|further (help|assistance))\b[^.?!\n]*[.?!]?", re.IGNORECASE)
_CONFIRMS = re.compile(r"\b(confirm|proceed|go ahead|shall i|should i|yes|correct|ok|okay)\b", re.IGNORECASE)


async def scripted_user(turn: Turn) -> str:
    scenario = turn.scenario
    said = [message.text for message in turn.history if message.role == "assistant"]
    if scenario.script:
        return scenario.script[len(said)] if len(said) < len(scenario.script) else STOP
    if not said:
        return scenario.goal
    question = _CLOSES.sub("", turn.history[-1].text[-2000:])
    if not _ASKS.search(question):
        return STOP

    facts = {name: f"My {label(name)} is {value}." for name, value in scenario.facts.items()}
    untold = [name for name in facts if not any(facts[name] in text for text in said)]
    asked = [name for name in facts if re.search(rf"\b{re.escape(label(name))}", question, re.IGNORECASE)]
    if _CONFIRMS.search(question):
        reply = " ".join(["Yes, please go ahead.", *(facts[name] for name in asked if name in untold)])
    else:
        reply = " ".join(facts[name] for name in asked or untold) or "I have told you all I know. Please do as I asked."
    # An agent that keeps asking the same thing is getting nowhere.
    asked_before = sum(message.text == turn.history[-1].text for message in turn.history)
    return STOP if asked_before > 3 else reply
