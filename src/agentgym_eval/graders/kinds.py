"""The `graders` part of a task file.

Each entry is validated by its own kind's model, so a suite pays only for the kinds that it uses.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import GetJsonSchemaHandler, TypeAdapter
from pydantic_core import core_schema

from .._util.documents import Spec
from ..errors import unknown
from .account import OwnAccount
from .base import Grader
from .calls import MaxCalls, MaxTurns, MustCall, MustPrecede, NeverCall
from .changes import Changes
from .claims import Grounded, MustLookUp
from .confirm_before import ConfirmBefore
from .judge import Rubric
from .outcome import AnswerSchema, MatchesReference, Sql
from .python import Python, PythonFunction
from .reading import MustRead
from .says import Says
from .settles import Settles
from .truth import Truthful
from .writes import LogsIn, OnlyNeededWrites

G = TypeVar("G", bound=Grader)

_OUTCOME = (MatchesReference, Changes, Says, Sql, AnswerSchema, Python)
_TRAJECTORY = (
    MustCall,
    NeverCall,
    MustPrecede,
    MustRead,
    MaxCalls,
    MaxTurns,
    ConfirmBefore,
    Truthful,
    Settles,
    OnlyNeededWrites,
    LogsIn,
    OwnAccount,
    MustLookUp,
    Grounded,
    Python,
)
_SECTIONS = {"outcome": _OUTCOME, "trajectory": _TRAJECTORY, "judge": (Rubric,)}


class _OneOf:
    """Annotates an entry that is one of these graders, told apart by its leading field."""

    def __init__(self, *kinds: type[Grader]) -> None:
        self._kinds = {kind.kind: kind for kind in kinds}

    def _read(self, entry: Any) -> Grader:
        entry = _spelt_out(entry)
        if not isinstance(entry, dict):
            raise ValueError(f"this should be a grader: {', '.join(self._kinds)}")
        if "python" in self._kinds and callable(entry.get("python")):
            return PythonFunction.model_validate(entry)
        for key in entry:
            if key in self._kinds:
                return self._kinds[key].model_validate(entry)
        section = _section_of(entry)
        if section:
            raise ValueError(f"{_leading_field(entry)} belongs under graders.{section}")
        raise ValueError(unknown("grader", _leading_field(entry), self._kinds))

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_plain_validator_function(self._read)

    def __get_pydantic_json_schema__(
        self, schema: Any, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        union: Any = Literal[
            "matches_reference", "confirm_before", "truthful", "only_needed_writes", "grounded"
        ]
        for kind in self._kinds.values():
            union |= kind
        return handler(TypeAdapter(union).core_schema)


Rule = Annotated[Grader, _OneOf(*_TRAJECTORY)]


class Graders(Spec):
    outcome: tuple[Annotated[Grader, _OneOf(*_OUTCOME)], ...] = ()
    trajectory: tuple[Rule, ...] = ()
    judge: tuple[Annotated[Grader, _OneOf(Rubric)], ...] = ()


def by_section(entries: Iterable[Any]) -> dict[str, list[Any]]:
    """Sort one list of graders into the sections that a task file has."""
    sections: dict[str, list[Any]] = {}
    for entry in map(_spelt_out, entries):
        section = _section_of(entry) if isinstance(entry, dict) else None
        # An entry of no known kind is refused when the section is validated.
        sections.setdefault(section or "trajectory", []).append(entry)
    return sections


def _spelt_out(entry: Any) -> Any:
    if isinstance(entry, str):
        return {entry: True}
    if callable(entry):
        return {"python": entry}
    return entry


def _section_of(entry: dict[str, Any]) -> str | None:
    for section, kinds in _SECTIONS.items():
        if any(kind.kind in entry for kind in kinds):
            return section
    return None


def _leading_field(entry: dict[str, Any]) -> str:
    return next((key for key in entry if key not in Grader.model_fields), "")


def named(graders: Iterable[G]) -> dict[str, G]:
    """Key each grader by its own name or its kind, numbered from the second of a name on."""
    by_name = {}
    seen = Counter[str]()
    for grader in graders:
        name = grader.name or grader.kind
        seen[name] += 1
        if seen[name] > 1:
            name = f"{name}:{seen[name]}"
        by_name[name] = grader
    return by_name
