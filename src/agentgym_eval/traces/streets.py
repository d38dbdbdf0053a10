"""Replace street addresses word by word, so that each keeps the way in which it was written."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

STREET = "street address"

_WORD = re.compile(r"[^\W_]+")
_FIELD = re.compile(r"(?:street(?:name)?|addr(?:ess(?:es)?)?)(?:line)?\d?$|^line[12]$")
_OTHER_FIELD = re.compile(r"mail_?addr|^(?:ip|mac|web|wallet|server|host|remote)")
_KINDS = (
    "street|st|avenue|ave|road|rd|drive|dr|lane|ln|boulevard|blvd|court|ct|place|pl|way|terrace"
    "|ter|circle|cir|highway|hwy|parkway|pkwy|square|sq|close|crescent|trail"
)
_UNITS = "apt|apartment|suite|ste|unit|flat|floor|room|building"
_DIRECTIONS = "north|south|east|west|[nsew]|[ns][ew]"
_GENERIC = re.compile(f"{_KINDS}|{_UNITS}|{_DIRECTIONS}|po|box|the|of")
"""The words that stay."""
_UNIT = re.compile(rf"(?:{_UNITS}|#)\W*\w{{1,5}}", re.IGNORECASE)
_IN_TEXT = re.compile(
    rf"(?<![\w$#.,-])\d{{1,5}}[A-Za-z]? (?:(?:[A-Z][\w']*\.?|\d+(?:st|nd|rd|th)) ){{1,3}}"
    rf"(?:{_KINDS.title()})\b"
)


class Streets:
    """Replaces the house number and the street's name. Towns and postcodes stay.

    Args:
        fake: Gives the replacement of a word or a number in lower case.
    """

    def __init__(self, fake: Callable[[str], str]) -> None:
        self.fakes: dict[str, str] = {}
        self._fake = fake
        self._known: dict[str, set[tuple[str, ...]]] = defaultdict(set)  # by the first word

    def learn(self, text: str, field: str) -> None:
        """`field` is in lower case, without separators."""
        lines = _IN_TEXT.findall(text)
        if _FIELD.search(field) and not _OTHER_FIELD.search(field):
            lines += _street_lines(text, field)
        for line in lines:
            words = _WORD.findall(line.casefold())
            self._note(words)
            if len(words) > 2 and words[0][0].isdecimal():
                self._note(words[1:])  # the street may be named without its number

    def _note(self, words: list[str]) -> None:
        if not all(map(_GENERIC.fullmatch, words)):
            line = tuple(map(_plain, words))
            self._known[line[0]].add(line)

    def replace(self, text: str) -> str:
        found = list(_WORD.finditer(text)) if self._known else []
        words = tuple(_plain(word[0]) for word in found)
        parts = []
        done = 0
        for at, word in enumerate(words):
            known = self._known.get(word, ())
            lengths = [len(line) for line in known if words[at : at + len(line)] == line]
            if lengths and found[at].start() >= done:
                start, end = found[at].start(), found[at + max(lengths) - 1].end()
                fake = _WORD.sub(self._replace_word, text[start:end])
                self.fakes[text[start:end].casefold()] = fake
                parts += [text[done:start], fake]
                done = end
        return "".join(parts) + text[done:]

    def _replace_word(self, found: re.Match[str]) -> str:
        word = found[0]
        if _GENERIC.fullmatch(word.casefold()):
            return word
        fake = self._fake(word.casefold())
        if word.isupper():
            return fake.upper()
        return fake.lower() if word.islower() else fake


def _street_lines(value: str, field: str) -> list[str]:
    """The parts of an address up to the one with the house number, as the town comes after it."""
    if "@" in value or "://" in value or not re.search(r"[^\W\d_]", value):
        return []
    parts = [part.strip() for part in re.split(r"[,\n]", value)]
    parts = [part for part in parts if part and not _UNIT.fullmatch(part)]
    if len(parts) > 1 and parts[0].isdecimal():  # as in "12, rue Cler"
        parts[:2] = [" ".join(parts[:2])]
    for at, part in enumerate(parts[:2]):
        if " " in part and re.search(r"\d", part):
            return parts[: at + 1]
    # One word may as well be an id or a label, such as "home".
    return [part for part in parts[:1] if " " in part or "street" in field]


@lru_cache(maxsize=4096)
def _plain(word: str) -> str:
    """The form in which words are compared, so that "N. Elm St" is "North Elm Street"."""
    word = word.casefold()
    if re.fullmatch(_KINDS, word):
        return "street"
    return word[0] if re.fullmatch(_DIRECTIONS, word) else word
