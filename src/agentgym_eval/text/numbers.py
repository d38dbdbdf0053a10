"""Find a fact in a text: a number by its value, and anything else as whole words."""

import re
from decimal import Decimal

_DIGITS = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
# Dates and times come first, so that their parts are not taken for numbers.
_NUMBER = re.compile(
    rf"\d+[-/]\d+[-/]\d+|\d+:\d\d(?::\d\d)?|(?<!\w)(?<!\d\.)(?P<minus>[-\u2212][$€£]?)?(?P<digits>(?>{_DIGITS}))(?!\w|\.\d)"
)
_NUMERIC_FACT = re.compile(rf"(-?)[$€£]?((?!0\d){_DIGITS})")


def numbers(text: str) -> set[Decimal]:
    """Every number in a text. One with a dash before it counts both ways, as the dash may be a bullet."""
    found = set()
    for match in _NUMBER.finditer(text):
        if match["digits"]:
            value = Decimal(match["digits"].replace(",", ""))
            found.update([value, value.copy_negate()] if match["minus"] else [value])
    return found


def mentions(text: str, fact: str) -> bool:
    if numeric := _NUMERIC_FACT.fullmatch(fact.strip()):
        return Decimal(numeric[1] + numeric[2].replace(",", "")) in numbers(text)
    return re.search(rf"(?<!\w){re.escape(_plain(fact))}(?!\w)", _plain(text)) is not None


def _plain(text: str) -> str:
    return " ".join(
        text.casefold().replace(",", "").replace("*", "").replace("\u2019", "'").split()
    )
