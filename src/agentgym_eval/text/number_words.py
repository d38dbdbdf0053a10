"""Read a number that is written in English words, such as "two hundred and fifty-four"."""

import re
from decimal import Decimal

from .patterns import lazy

_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_VALUES = {word: value for value, word in enumerate(_ONES)} | {
    word: 20 + 10 * place for place, word in enumerate(_TENS)
}
SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
FIRST_WORDS = frozenset([*_VALUES, "hundred", *SCALES, "dozen"])
"""A text with none of these has no number in words."""

_DIGIT = "(?:" + "|".join(_ONES[:10]) + r")\b"
TO_99 = rf"(?:(?:{'|'.join(_TENS)})\b(?:[- ]{_DIGIT})?|(?:{'|'.join(_ONES)})\b)"
_TO_999 = rf"(?:(?:a|{TO_99})[- ]hundred\b(?:(?: and)?[- ]{TO_99})?|{TO_99})"
_SCALE = "(?:" + "|".join(SCALES) + r")\b"
PATTERN = (
    rf"(?:(?:a|{TO_99}) dozen\b|"
    rf"(?:(?:a|{_TO_999}) {_SCALE}(?:,? (?:and )?(?={TO_99}))?){{1,3}}{_TO_999}?|{_TO_999})"
    rf"(?: point(?: {_DIGIT})+| and a half)?"
)
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth""".split()  # noqa: SIM905
_DAYS = {word: day for day, word in enumerate(_ORDINALS, 1)} | {"twentieth": 20, "thirtieth": 30}
# "In May first" and "the first may be" are no dates, so "of" or a plainer month must show it.
_DAY = lazy(
    rf"(?<!may )\b(?:(twenty|thirty)[- ])?({'|'.join(_DAYS)})\b(?= of |[.,!?]|$| (?:at|and|to)\b)"
)


def ordinals_in_digits(text: str) -> str:
    """A normalised text with "ninth of june" as "9th of june", so that its dates can be found."""

    def in_digits(match: re.Match[str]) -> str:
        return f"{_VALUES.get(match[1], 0) + _DAYS[match[2]]}th"

    return _DAY.sub(in_digits, text)


def value_of(words: str) -> Decimal:
    """The value of words that fit `PATTERN`."""
    whole, _, decimals = words.removesuffix(" and a half").partition(" point ")
    total = group = 0
    for word in whole.replace("-", " ").replace(",", "").split():
        if word == "hundred":
            group = (group or 1) * 100
        elif word == "dozen":
            group = (group or 1) * 12
        elif word in SCALES:
            total += (group or 1) * SCALES[word]
            group = 0
        else:
            group += _VALUES.get(word, 0)
    if words.endswith(" and a half"):
        return total + group + Decimal("0.5")
    digits = "".join(str(_VALUES[word]) for word in decimals.split())
    return Decimal(f"{total + group}.{digits}")
