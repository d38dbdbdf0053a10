"""The tools that the server adds to a domain's. Each class's docstring is its tool's description."""

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat


class Control(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Start(Control):
    """Start the next episode. Returns the instructions to follow and the user's opening words, or done: true."""


class Say(Control):
    """Speak to the user, who sees nothing else that you write. Returns the reply, or over: true at the end."""

    text: str


class Record(Control):
    """Report the tokens of one request that the agent made to its model."""

    model: str
    input_tokens: int = Field(ge=0, le=10**9)
    output_tokens: int = Field(ge=0, le=10**9)
    cost: NonNegativeFloat | None = Field(None, description="US dollars.")


class End(Control):
    """End the episode, if the user has not, and get its outcome."""

    outage: str | None = Field(None, description="Only if the agent's model provider is down: its error message.")


CONTROLS: dict[str, type[Control]] = {
    "start_episode": Start,
    "say_to_user": Say,
    "record_usage": Record,
    "end_episode": End,
}
