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
    """What a model is told. The rest is for the scripted user."""
    openers: OneOrMore[Text] = ()
    asides: OneOrMore[Text] = ()
    pushes: OneOrMore[Text] = ()
    clipped: bool = False
    backwards: bool = False


_File = dict[str, Annotated[Style, *or_text("manner")]]


class Persona(NamedTuple):
    name: str
    style: Style


def read_bundled(name: str) -> str:
    return files("agentgym_eval.personas").joinpath(name).read_text(encoding="utf-8")


@cache
def bundled_personas() -> dict[str, Persona]:
    # Validating would slow the first reset, so a test does it.
    styles = parse_yaml(read_bundled("personas.yaml"), "personas.yaml")
    return {name: Persona(name, Style.model_construct(**fields)) for name, fields in styles.items()}


def read_personas(path: Path) -> dict[str, Persona]:
    """A file that maps each name to a manner, or to the fields of `Style`."""
    document = Document(path)
    if not document.data:
        raise InputError(
            f"{path} holds no personas; write one to a line, as in 'formal: You write like a lawyer.'"
        )
    return {name: Persona(name, style) for name, style in document.validate(_File).items()}


@dataclass(frozen=True)
class Casting:
    """The personas that a suite knows, and those that the caller chose over the tasks' own."""

    own: tuple[Persona, ...] = ()
    chosen: tuple[Persona, ...] = ()
    spec: str | None = None
    """What makes that choice again in another process."""

    @property
    def known(self) -> Mapping[str, Persona]:
        return (
            bundled_personas() | {p.name: p for p in self.own} if self.own else bundled_personas()
        )

    def choose(self, given: str | None) -> "Casting":
        """Narrow the choice to a file's personas, or to names with commas between them."""
        if given is None:
            return self
        if Path(given).suffix.lower() in (".yaml", ".yml", ".json"):
            path = Path(given).expanduser().resolve()
            return Casting(self.own, tuple(read_personas(path).values()), str(path))
        return Casting(
            self.own, tuple(self._named(name.strip()) for name in given.split(",")), given
        )

    def pick(self, wanted: str | None, seed: int) -> Persona:
        """The persona of one episode, given the one that its task asks for."""
        if self.chosen or not (wanted := (wanted or "").strip()):
            pool = self.chosen or tuple(self.known.values())
            # An environment draws its task from the seed's low bits, which would tie personas to tasks.
            return pool[(seed >> 24) % len(pool)]
        if len(wanted.split()) > 1 and wanted not in self.known:
            return Persona("described", Style.model_construct(manner=wanted))
        return self._named(wanted)

    def _named(self, name: str) -> Persona:
        if name not in self.known:
            raise InputError(unknown("persona", name, self.known))
        return self.known[name]
