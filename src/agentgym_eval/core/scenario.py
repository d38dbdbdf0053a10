"""What the simulated user knows and wants. It never holds the reference or the graders."""

from pydantic import Field

from .documents import Spec


class Scenario(Spec):
    goal: str = Field(min_length=1)
    facts: dict[str, str] = {}
    persona: str | None = None
    script: tuple[str, ...] = ()

    @property
    def brief(self) -> str:
        """The goal and the facts as one text."""
        return "\n".join([self.goal, *(f"{label(name)}: {value}" for name, value in self.facts.items())])


def label(fact: str) -> str:
    return fact.replace("_", " ")
