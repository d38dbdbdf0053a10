"""How the scripted user words what it says, in the style of its persona."""

from collections.abc import Mapping, Sequence

from ...scenario import label
from ..personas import Style


def stated(facts: Mapping[str, str], style: Style) -> list[str]:
    """Facts as sentences. One that is a sentence already is said as it stands."""
    lines = []
    for name, value in facts.items():
        if value.startswith(("I ", "I'")):
            lines.append(value)
        elif style.clipped:
            lines.append(f"{label(name)}: {value}.")
        else:
            lines.append(f"My {label(name)} is {value}.")
    if style.backwards:
        lines.reverse()
    return lines


def one_of(lines: Sequence[str], number: int) -> list[str]:
    """A list with the line that the number picks, or an empty list if there are no lines."""
    if not lines:
        return []
    return [lines[number % len(lines)]]
