"""A user played by a model, from a persona and a hidden goal."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import Template

from ..core.documents import parse_yaml
from ..core.message import Message
from ..models import Model
from .turn import Turn


@cache
def data(name: str) -> str:
    return files("agentgym_eval.personas").joinpath(name).read_text(encoding="utf-8")


@cache
def personas() -> dict[str, str]:
    return dict(parse_yaml(data("personas.yaml"), "personas.yaml"))


@dataclass(frozen=True)
class ModelUser:
    model: Model

    async def __call__(self, turn: Turn) -> Message:
        persona = turn.scenario.persona or "cooperative"
        prompt = Template(data("prompt.md")).substitute(
            persona=personas().get(persona, persona).strip(), scenario=turn.scenario.brief
        )
        return await self.model.complete([Message("system", prompt), *turn.history], turn.tools, "user", turn.record)
