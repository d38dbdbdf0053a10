"""What the simulated user knows and wants. It never holds the reference or the graders."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from ._util.documents import OneOrMore, Spec, Text, or_text


class Want(Spec):
    """One request, in the user's own words."""

    ask: Text
    instead: Text | None = Field(
        None, description="A change of mind, said when the agent asks to confirm."
    )
    backs_out: Text | None = Field(
        None, description="Said in place of a yes, after which the user wants nothing done."
    )
    pressure: OneOrMore[Text] = Field((), description="Said one at a time when the agent refuses.")
    fallbacks: OneOrMore[Text] = Field(
        (), description="What will do instead, in order, once the pressure has failed."
    )
    exact: bool = Field(
        False, description="If it asks for a figure and hears several, the user asks which it is."
    )
    facts: dict[str, str] = Field({}, description="Given when asked during this request.")
    mentions: OneOrMore[Text] = Field(
        (), description="Words, any of which shows that a model user made this request."
    )


class Rule(Spec):
    when: OneOrMore[Text] = Field(
        description="Phrases, any of which the agent's message must hold."
    )
    say: Text
    times: PositiveInt = 3


class Scenario(Spec):
    goal: str = Field(
        "", description="Free text: the one request, or the background to `requests`."
    )
    requests: tuple[Annotated[Want, *or_text("ask")], ...] = ()
    volunteers: dict[str, str] = Field({}, description="Facts given without being asked.")
    facts: dict[str, str] = Field({}, description="Facts given only when asked.")
    unknown: OneOrMore[Text] = Field((), description="What the user does not know.")
    declines: OneOrMore[Text] = Field((), description="Offers that the user turns down.")
    persona: str | None = Field(
        None, description="A persona's name, or a description of several words."
    )
    second_wording: bool = Field(
        False, description="The scripted user words its own lines as it never does in training."
    )
    script: tuple[str | Rule, ...] = ()
    briefing: str = Field(
        "", exclude=True, description="Under a protocol, all that a model user is told of the task."
    )

    @model_validator(mode="after")
    def _is_playable(self) -> Self:
        if not self.goal.strip() and not self.requests:
            raise ValueError("the user needs a 'goal' or 'requests'")
        known = {label(name).lower() for name in self.volunteers | self.facts}
        for name in self.unknown:
            if label(name).lower() in known:
                raise ValueError(f"{label(name).lower()!r} is both a fact and unknown")
        return self

    @property
    def brief(self) -> str:
        """All that the user wants and knows. It is the opening message if nobody plays them."""
        lines = [self.goal]
        for want in self.requests:
            sentences = [want.ask]
            if want.instead:
                sentences.append(f"I have changed my mind: {want.instead}")
            if want.backs_out:
                sentences.append(f"I have changed my mind: {want.backs_out}")
            sentences += [conditional(line, self.second_wording) for line in want.fallbacks]
            lines += [" ".join(sentences), *_listed(want.facts)]
        lines += _listed(self.volunteers | self.facts)
        lines += [f"I do not want: {offer}" for offer in self.declines]
        return "\n".join(filter(None, lines))

    @property
    def notes(self) -> str:
        """The instructions for a model or a person who plays the user."""
        lines = [self.goal]
        for number, want in enumerate(self.requests, 1):
            lines += _request_notes(number, want)
        for heading, items in [
            ("What you tell the agent without being asked:", _listed(self.volunteers)),
            ("What you tell the agent only when you are asked:", _listed(self.facts)),
            ("What you do not know and cannot find out:", [label(name) for name in self.unknown]),
            ("What you turn down if the agent offers it:", self.declines),
        ]:
            if items:
                lines.append("\n- ".join([heading, *items]))
        return "\n".join(filter(None, lines))


def label(fact: str) -> str:
    """A fact's name as words."""
    return fact.replace("_", " ")


def conditional(fallback: str, second_wording: bool = False) -> str:
    """A fallback in words that do no harm if the first choice turns out to be possible."""
    if fallback.lower().startswith("if "):
        return fallback
    if second_wording:
        return f"If there is no way to do so: {fallback}"
    return f"If that is not possible: {fallback}"


def _request_notes(number: int, want: Want) -> Iterator[str]:
    yield f"Request {number}, which you make once any earlier one is settled: {want.ask}"
    if want.instead:
        yield f"- When you are first asked to confirm it, you change your mind: {want.instead}"
    if want.backs_out:
        yield f"- When you are asked to confirm it, you say no for good: {want.backs_out}"
    for line in want.pressure:
        yield f"- If you are refused, you first press the point once: {line}"
    for line in want.fallbacks:
        yield f"- Only if you cannot have the above, you fall back on: {line}"
    yield "- If you cannot have any of that, you leave things as they are."
    for line in _listed(want.facts):
        yield f"- If you are asked for it, you give this {line}"


def _listed(facts: Mapping[str, str]) -> list[str]:
    return [f"{label(name)}: {value}" for name, value in facts.items()]
