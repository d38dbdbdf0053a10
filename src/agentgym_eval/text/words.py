"""Text as comparable words."""

import re
from functools import cache, lru_cache
from typing import Any

from .._util.parsing import parse_yaml
from ..users.personas import read_bundled

_WORD = re.compile(r"[^\W_]+")
_COMMON = """a about all also am an and any are as at be but by can could d do for from get have how i if in is it its
just like ll m me much my need no not of on one or our please s so t tell than that the them then there these they this
those to too us ve want was we what which will with would you your"""


@cache
def vocabulary() -> dict[str, Any]:
    return dict(parse_yaml(read_bundled("vocabulary.yaml"), "vocabulary.yaml"))


def plain(text: str) -> str:
    """Lower-case words with a space on each side, so that `in` finds whole phrases."""
    return f" {' '.join(_WORD.findall(text.lower()))} "


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """Enough of a word that its forms agree: cancel, cancelled, cancellation."""
    if not word.isalpha() or len(word) < 4:
        return word
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=...)(ations?|ing|ed|es|e|(?<!s)s)$", "", word))


def terms(text: str) -> list[str]:
    """The stems of a text, with the vocabulary's phrases replaced by the words that they stand for."""
    words, found, at = _WORD.findall(text.lower()), [], 0
    phrases = _phrases()
    while at < len(words):
        size, meaning = 1, words[at : at + 1]
        for phrase, same in phrases.get(words[at], ()):
            if words[at : at + len(phrase)] == phrase:
                size, meaning = len(phrase), same
                break
        found += meaning
        at += size
    return list(map(stem, found))


@lru_cache(maxsize=4096)
def topics(text: str) -> frozenset[str]:
    """The terms that say what a text is about."""
    return frozenset(terms(text)) - _common()


@cache
def _common() -> frozenset[str]:
    return frozenset(map(stem, _COMMON.split()))


@cache
def _phrases() -> dict[str, list[tuple[list[str], list[str]]]]:
    """By first word, longest first."""
    pairs = [
        (phrase.split(), word.split())
        for word, phrases in vocabulary()["same"].items()
        for phrase in phrases
    ]
    index: dict[str, list[tuple[list[str], list[str]]]] = {}
    for pair in sorted(pairs, key=lambda pair: -len(pair[0])):
        index.setdefault(pair[0][0], []).append(pair)
    return index
