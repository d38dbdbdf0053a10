"""Another benchmark's way of holding a conversation, so that scores can be set beside its own."""

import json
import textwrap
from collections.abc import Sequence
from functools import cached_property
from string import Template

import orjson
from pydantic import Field, NonNegativeFloat, PositiveInt

from ._util.documents import Spec, Text
from ._util.files import fingerprint
from .message import Json, Message

VERSION = 1
"""Raise this whenever what an episode does under a protocol changes."""


class Protocol(Spec):
    """Texts, settings and limits that take the place of ours where there is a user.

    Under any protocol, messages arrive as they were written, words beside a call reach nobody, a
    marker ends the conversation at once, no persona is drawn, and `max_steps` counts the messages
    of both parties and each batch of results.
    """

    name: Text = "custom"
    greeting: Text | None = Field(None, description="The agent's first line, which both see.")
    agent_prompt: str = Field("$policy", description="The agent's instructions, around $policy.")
    user_prompt: str | None = Field(None, description="A model user's prompt, around $scenario.")
    user_prompt_with_tools: str | None = Field(None, description="For a user who has tools.")
    judge_prompt: tuple[str, str] | None = Field(
        None, description="A system prompt, and a question around $conversation and $rubrics."
    )
    tools: tuple[Json, ...] = Field((), description="Schemas to list in place of the domain's.")
    temperature: NonNegativeFloat | None = Field(
        None, description="Sent to each model that takes one, unless its own settings say."
    )
    max_errors: PositiveInt | None = Field(None, description="So many failed calls fail a trial.")
    counts_refusals: bool = Field(
        True, description="Whether a well-formed call that its tool refuses is one of those."
    )
    guard: bool = Field(False, description="Whether the guard checks the user's turns.")
    acts: bool = Field(False, description="Whether a model user is asked what each turn does.")
    differences: tuple[str, ...] = Field((), description="What a run lists as still different.")

    @cached_property
    def version(self) -> str:
        """A hash of what the agent and the user meet. The judge's prompt is part of the graders."""
        return fingerprint(VERSION, self.model_dump(exclude={"differences", "judge_prompt"}))

    def instructions(self, policy: str) -> str:
        return Template(self.agent_prompt).safe_substitute(policy=policy)

    def opening(self) -> tuple[Message, ...]:
        """The greeting as the agent sees it. No transcript holds it."""
        return (Message("assistant", self.greeting),) if self.greeting else ()

    def listed(self, schemas: Sequence[Json]) -> list[Json]:
        """Return a party's tools in the protocol's words and order, and then any that it lacks."""
        own = {schema["function"]["name"]: schema for schema in schemas}
        theirs = [tool for tool in self.tools if own.pop(tool["function"]["name"], None)]
        return [*theirs, *own.values()]

    def listing(self, own: str) -> bytes:
        """The same for schemas as JSON, which is kept since every episode asks for it."""
        if own not in self._listings:
            self._listings[own] = orjson.dumps(self.listed(orjson.loads(own)))
        return self._listings[own]

    @cached_property
    def _listings(self) -> dict[str, bytes]:
        return {}


def spaced(text: str) -> str:
    """Lay JSON out as Python's own library does, which takes ten times as long over a record."""
    if len(text) < 200 or not text.isascii():
        return json.dumps(orjson.loads(text))
    import msgspec  # late, since most suites have no protocol

    return msgspec.json.format(text, indent=0)


def labelled(label: str, text: str) -> str:
    """One part of a user's scenario, indented under its label."""
    return f"{label}:\n" + textwrap.indent(text, "\t")
