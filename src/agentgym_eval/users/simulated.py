"""A user played by a model, from a persona and a hidden scenario."""

from dataclasses import dataclass
from pathlib import Path
from string import Template

from ..core.errors import InputError
from ..core.files import read_text
from ..core.message import Message
from ..models import Model
from .personas import read_bundled
from .turn import Turn

VERSION = 1
"""Raised whenever what a model is sent around the prompt changes, which a test notices."""
PROMPTS = ("v1",)
"""The bundled prompts, oldest first. Suites pin them by name, so a better prompt gets a new one."""


def read_prompt(pinned: str | Path) -> str:
    if isinstance(pinned, str):
        return read_bundled(f"prompts/{pinned}.md")
    template = Template(read_text(pinned))
    if "scenario" not in template.get_identifiers():
        raise InputError(f"{pinned} must hold $scenario, where the user's situation goes, and may hold $persona")
    return template.template


@dataclass(frozen=True)
class ModelUser:
    model: Model
    prompt: str

    async def __call__(self, turn: Turn) -> Message:
        style = turn.persona.style
        system = Template(self.prompt).safe_substitute(persona=style.manner, scenario=turn.scenario.notes)
        # Here rather than in the history, where a model would take it for the agent's words and answer it.
        system += "".join(f"\nYour last try at this message was not sent, because {why}." for why in turn.objections)
        return await self.model.complete([Message("system", system), *turn.history], turn.tools, "user", turn.record)
