"""Personas: how a user talks, never what they want."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, NamedTuple

from .._util.documents import Document, OneOrMore, Spec, Text, or_text
from .._util.parsing import parse_yaml
from ..errors import InputError, unknown


class Style(Spec):
    manner: Text
    """The description that a model user gets. The other fields are for the scripted user."""
    openers: OneOrMore[Text] = ()
    asides: OneOrMore[Text] = ()
    pushes: OneOrMore[Text] = ()
    clipped: bool = False
    backwards: bool = False


_PersonaFile = dict[str, Annotated[Style, *or_text("manner")]]


class Persona(NamedTuple):
    name: str
    style: Style


def read_bundled(name: str) -> str:
    """The text of a file in the top-level `users` folder."""
    return files("agentgym_eval.personas").joinpath(name).read_text(encoding="utf-8")


@cache
def bundled_personas() -> dict[str, Persona]:
    # Validating would slow the first reset, so a test does it.
    styles = parse_yaml(read_bundled("personas.yaml"), "personas.yaml")
    return {name: Persona(name, Style.model_construct(**fields)) for name, fields in styles.items()}


@cache
def _no_persona() -> Persona:
    return Persona("none", Style.model_construct(manner=""))


def read_personas(path: Path) -> dict[str, Persona]:
    """Read a file that maps each name to a manner, or to the fields of `Style`."""
    document = Document(path)
    if not document.data:
        raise InputError(
            f"{path} holds no personas; write one to a line, "
            "as in 'formal: You write like a lawyer.'"
        )
    styles = document.validate(_PersonaFile)
    return {name: Persona(name, style) for name, style in styles.items()}


@dataclass(frozen=True)
class Casting:
    """The personas that a suite knows, and those that the caller chose over the tasks' own."""

    own: tuple[Persona, ...] = ()
    chosen: tuple[Persona, ...] = ()
    spec: str | None = None
    """The `persona=` value that repeats the caller's choice in another process."""

    @property
    def known(self) -> Mapping[str, Persona]:
        if not self.own:
            return bundled_personas()
        return bundled_personas() | {persona.name: persona for persona in self.own}

    def choose(self, given: str | None) -> "Casting":
        """Narrow the choice to a file's personas, or to names with commas between them."""
        if given is None:
            return self
        if Path(given).suffix.lower() in (".yaml", ".yml", ".json"):
            path = Path(given).expanduser().resolve()
            return Casting(self.own, tuple(read_personas(path).values()), str(path))
        chosen = tuple(self._named(name.strip()) for name in given.split(","))
        return Casting(self.own, chosen, given)

    def pick(self, wanted: str | None, seed: int, draws: bool = True) -> Persona:
        """The persona of one episode, given the one that its task asks for.

        Args:
            draws: Whether the seed picks one if neither the task nor the caller has.
        """
        wanted = (wanted or "").strip()
        if not (draws or self.chosen or wanted):
            return _no_persona()
        if self.chosen or not wanted:
            pool = self.chosen or tuple(self.known.values())
            # An environment draws its task from the seed's low bits. Using them here too would
            # give each task the same persona every time.
            return pool[(seed >> 24) % len(pool)]
        if len(wanted.split()) > 1 and wanted not in self.known:
            return Persona("described", Style.model_construct(manner=wanted))
        return self._named(wanted)

    def _named(self, name: str) -> Persona:
        if name not in self.known:
            raise InputError(unknown("persona", name, self.known))
        return self.known[name]
