"""Find credentials and identity numbers, by their field, their label or their check digits."""

import re
from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from ..redaction import HIDDEN

CREDENTIAL = "credential"
IDENTITY = "identity number"

_WORD = re.compile(r"[^\W_]+")

# A space stands for any separator or none, so that these match both fields and prose.
_NUMBER = "(?: (?:number|num|no|nr|id))?"
_NAMES = {
    CREDENTIAL: (
        "pass (?:word|wd|phrase|code)(?: hash)?|secret|credentials?|authorization|cookie"
        "|(?:api|access|secret|private|signing|encryption|license) key"
        "|(?:access|refresh|auth|api|session|bearer|reset|id) token"
        "|(?:security|recovery|backup|verification|one time) (?:code|answer)"
    ),
    IDENTITY: (
        "(?:social security|social insurance|national insurance|national id|passport|tax id"
        "|taxpayer id|id card|identity card|government id|driver'?s? licen[cs]e"
        f"|driving licen[cs]e|bank account|aadhaar){_NUMBER}"
        "|(?:identity|licen[cs]e|tax|routing|nhs|medicare) (?:number|no)"
    ),
}
# These must be whole words, since "pin" is also the end of "spin".
_SHORT_NAMES = {
    CREDENTIAL: "pin(?: code)?|pwd|otp|cvv|cvc",
    IDENTITY: f"(?:ssn|itin|nino|iban|cpf|dni|bsn|pesel|curp){_NUMBER}",
}
_LABELS = {
    kind: rf"(?:{_NAMES[kind]}|(?<![a-z])(?:{_SHORT_NAMES[kind]}))".replace(" ", "[ _-]?")
    for kind in _NAMES
}
_FIELDS = {kind: re.compile(rf"{label}s?$") for kind, label in _LABELS.items()}
_LINK = r"""["']?(?: (?:is|was)\b ?:?| ?[:=#])"""
_LABELLED_CREDENTIAL = re.compile(
    rf"""(?:{_LABELS[CREDENTIAL]}|\btoken)({_LINK})? ?"""
    r"""(?:(?<=[ :=])"([^"\n]+)"|(?<=[ :=])'([^'\n]+)'|(?<=[ :=])([^\s"']+))""",
    re.I,
)
_LABELLED_IDENTITY = re.compile(
    rf"""(?i:{_LABELS[IDENTITY]}(?:{_LINK}|[.,])?) ?["']?"""
    r"((?:[A-Z]{1,2} )?[A-Za-z]*\d[A-Za-z\d]*(?:[ .-][A-Z]*\d[A-Z\d]*)*(?: [A-D]\b)?)"
)

# Searching lower-case text for these is three times as quick as a search that ignores case.
_CREDENTIAL_LABEL = re.compile(f"{_LABELS[CREDENTIAL]}|token")
_IDENTITY_LABEL = re.compile(_LABELS[IDENTITY])

# Layouts that are telling enough without a label, each with the modules of python-stdnum that
# check it. Short runs of bare digits are not among them, as one order number in ten would pass.
_LAYOUTS = {
    r"[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?": ["iban"],
    r"\d{3}-\d\d-\d{4}": ["us.ssn", "us.itin"],
    r"\d{3}\.\d{3}\.\d{3}-\d\d": ["br.cpf"],
    r"[XYZ\d]\d{7}-?[A-Z]": ["es.dni", "es.nie"],
    r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]": ["it.codicefiscale"],
    r"[A-Z]{4}\d{6}[A-Z]{6}[A-Z\d]\d": ["mx.curp"],
    r"[A-Z]{5}\d{4}[A-Z]": ["in_.pan"],
    r"\d{17}[\dX]": ["cn.ric"],
    r"[12](?: ?\d\d){3}(?: ?\d{3}){2} ?\d\d": ["fr.nir"],
    r"756\.\d{4}\.\d{4}\.\d\d": ["ch.ssn"],
    r"\d{6,8}-\d{4,7}": ["se.personnummer", "kr.rrn"],
}
_LAID_OUT = [(re.compile(rf"\b{layout}\b"), modules) for layout, modules in _LAYOUTS.items()]
_CODE = re.compile(r"[A-Z\d][A-Z\d .-]{8,}")
"""Every layout lies within such a stretch."""


@lru_cache(maxsize=4096)
def kind_of_field(field: str) -> str | None:
    """The kind of value that a key or a column holds, if it is one of the two."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", field).lower()
    if words == "token":
        return CREDENTIAL
    for kind, pattern in _FIELDS.items():
        if pattern.search(words):
            return kind
    return None


def in_text(text: str) -> Iterator[tuple[str, int, int]]:
    """The kind, start and end of each credential and identity number in a text."""
    for found in _at_labels(_CREDENTIAL_LABEL, _LABELLED_CREDENTIAL, text):
        group = found.lastindex or 0
        value = found[group]
        if group == 4:  # not in quotes
            value = value.partition("&")[0] if found[1] == "=" else value.rstrip(".,;)")
            # "My password is wrong" gives none away, and nor does "password reset".
            is_word = re.fullmatch(r"[A-Za-z][a-z-]*[!?:]?|\W*|\d{1,2}", value)
            is_assigned = found[1] and found[1][-1] in ":="
            if is_word and not is_assigned:
                continue
        if value and not value.startswith("[redacted") and value not in ("Bearer", "Basic"):
            yield CREDENTIAL, found.start(group), found.start(group) + len(value)
    if not re.search(r"\d\d", text):
        return
    for found in _at_labels(_IDENTITY_LABEL, _LABELLED_IDENTITY, text):
        if len(found[1]) >= 6:
            yield IDENTITY, *found.span(1)
    for code in _CODE.finditer(text):
        for layout, modules in _LAID_OUT:
            # One more character shows whether a word ends there.
            for found in layout.finditer(text, code.start(), code.end() + 1):
                if any(_checker(module).is_valid(found[0]) for module in modules):
                    yield IDENTITY, *found.span()


def _at_labels(
    label: re.Pattern[str], pattern: re.Pattern[str], text: str
) -> Iterator[re.Match[str]]:
    """The matches of a pattern that starts with the label, in any case."""
    # `re` takes these for i and s, and the first would be two characters in lower case.
    lower = text.replace("\u0130", "i").replace("\u0131", "i").replace("\u017f", "s").lower()
    place = label.search(lower)
    while place:
        found = pattern.match(text, place.start())
        if found:
            yield found
        place = label.search(lower, found.end() if found else place.start() + 1)


@cache
def _checker(module: str) -> Any:
    return import_module(f"stdnum.{module}")


class Identifiers:
    """Replaces credentials and identity numbers, each in the same way wherever it turns up.

    No two share a replacement, so that a unique column stays unique.
    """

    def __init__(self, kinds: Collection[str]) -> None:
        self.fakes: dict[str, dict[str, str]] = {kind: {} for kind in kinds}
        # What is looked for in all text, by its first word: each spelling, and its kind.
        self._spellings: dict[str, dict[str, str]] = {}

    def learn(self, text: str, field: str) -> None:
        for kind, start, end in self._found(text, field):
            value = text[start:end]
            self._fake(kind, value)
            # A PIN or a plain word would also match amounts and prose.
            if len(value) < 6 or re.fullmatch("[a-z]{,9}", value):
                continue
            for spelling in (value, _compact(value)):
                first = _WORD.search(spelling)
                if first:
                    self._spellings.setdefault(first[0], {})[spelling] = kind

    def split(self, text: str, field: str) -> Iterator[tuple[str, str]]:
        """The text in pairs: a stretch to keep, and the replacement of what followed it."""
        places = self._found(text, field) + list(self._learned(text))
        done = 0
        for kind, start, end in sorted(places, key=lambda place: (place[1], -place[2])):
            if start >= done:
                yield text[done:start], self._fake(kind, text[start:end])
            done = max(done, end)
        yield text[done:], ""

    def _found(self, text: str, field: str) -> list[tuple[str, int, int]]:
        kind = kind_of_field(field)
        if kind == IDENTITY and not re.search(r"\d.*\d.*\d", text):
            kind = None  # such as `passport: expired`
        if kind in self.fakes and text not in ("", HIDDEN):
            return [(kind, 0, len(text))]
        return [place for place in in_text(text) if place[0] in self.fakes]

    def _learned(self, text: str) -> Iterator[tuple[str, int, int]]:
        if self._spellings:
            for word in _WORD.finditer(text):
                for spelling, kind in self._spellings.get(word[0], {}).items():
                    start = word.start() - spelling.index(word[0])
                    if start >= 0 and text.startswith(spelling, start):
                        yield kind, start, start + len(spelling)
        if self.fakes.get(IDENTITY):
            for number in re.finditer(r"\b[A-Z]*\d+(?:[ .-]\d+)+\b", text):
                if _compact(number[0]) in self.fakes[IDENTITY]:
                    yield IDENTITY, *number.span()

    def _fake(self, kind: str, value: str) -> str:
        fakes = self.fakes[kind]
        count = len(fakes) + 1
        if kind == CREDENTIAL:
            return fakes.setdefault(value, f"[redacted-{count}]" if fakes else HIDDEN)
        # A serial number in the real one's layout. The 9 keeps an integer as long as it was.
        real = _compact(value)
        characters = iter(fakes.setdefault(real, "9" + str(count).zfill(len(real) - 1)))
        return re.sub(r"[^\W_]", lambda _: next(characters, ""), value)


def _compact(value: str) -> str:
    return "".join(_WORD.findall(value)).upper()
