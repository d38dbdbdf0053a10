"""The `graders` part of a task file."""

from collections import Counter
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Tag

from ..core.documents import Spec
from ..core.errors import unknown
from .base import Grader
from .outcome import MatchesReference, Says, Text


def _one_of(*kinds: type[Grader]) -> Any:
    """The type of a list entry that is one of these graders, told apart by its leading field."""
    names = [kind.kind for kind in kinds]

    def spell_out(entry: Any) -> Any:
        entry = {entry: True} if isinstance(entry, str) else entry
        if isinstance(entry, dict) and not entry.keys() & names:
            given = next((key for key in entry if key not in Grader.model_fields), "")
            raise ValueError(unknown("grader", given, names))
        return entry

    def kind_of(entry: Any) -> object:
        if isinstance(entry, dict):
            return next(key for key in entry if key in names)
        return getattr(entry, "kind", None)

    union: Any = Annotated[kinds[0], Tag(f"<{names[0]}>")]
    for kind in kinds[1:]:
        union |= Annotated[kind, Tag(f"<{kind.kind}>")]
    expected = f"Input should be a grader: {', '.join(names)}"
    by_kind = Discriminator(lambda e: f"<{kind_of(e)}>", custom_error_type="grader", custom_error_message=expected)
    return Annotated[union, by_kind, BeforeValidator(spell_out)]


class Rubric(Grader):
    kind = "rubric"
    rubric: Text


OutcomeGrader = _one_of(MatchesReference, Says)


class Graders(Spec):
    outcome: tuple[OutcomeGrader, ...] = ()  # type: ignore[valid-type]
    judge: tuple[Rubric, ...] = ()

    def named(self) -> dict[str, Grader]:
        """Each grader under its own name or its kind, numbered from the second of a name on."""
        named, seen = {}, Counter[str]()
        for grader in (*self.outcome, *self.judge):
            name = grader.name or grader.kind
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name}:{seen[name]}"] = grader
        return named
