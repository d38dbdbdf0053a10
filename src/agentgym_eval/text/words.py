"""Split a text into sentences, or into words that can be compared with those of another text."""

from functools import cache, lru_cache
from pathlib import Path

from .._util.parsing import parse_yaml
from .patterns import lazy

MAX_READ = 8000
"""How many characters are read of a very long message, counted from its end."""
LIST_ITEM = lazy(r"\s*(?:[-•]|\d+[.)])\s")

_SENTENCE_BREAK = lazy(r"(?<=[a-z)\"'][.!])\s+|(?<=\?)\s+|(?<=\w[\d $]\d\.)\s+|(?<=\d\d\.)\s+|\n+")
_WORD = lazy(r"[^\W_]+")
_SUFFIX = lazy(r"(?<=...)(ations?|ing|ed|es|e|(?<!s)s)$")
_DOUBLED_LAST_LETTER = lazy(r"(.)\1$")
_STOP_WORDS = """a about all also am an and any are as at be but by can could d do for from get
have how i if in is it its just like ll m me much my need no not of on one or our please s so t tell
than that the them then there these they this those to too us ve want was we what which will with
would you your"""


def lowered(text: str) -> str:
    """The text in lower case and with straight apostrophes, as most patterns expect it."""
    return text.lower().replace("\u2019", "'")


def sentences(text: str) -> list[str]:
    """The sentences of a message, in lower case and without Markdown."""
    text = lowered(text[-MAX_READ:]).replace("*", "").replace("`", "")
    return [sentence for sentence in _SENTENCE_BREAK.split(text) if sentence.strip()]


def plain(text: str) -> str:
    """The words in lower case with a space on each side, so that `in` finds whole phrases."""
    return f" {' '.join(_WORD.findall(text.lower()))} "


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """The part that the forms of a word share, such as cancel, cancelled and cancellation."""
    if not word.isalpha() or len(word) < 4:
        return word
    return _DOUBLED_LAST_LETTER.sub(r"\1", _SUFFIX.sub("", word))


def terms(text: str) -> list[str]:
    """The stems of a text, with each known phrase replaced by the word that it stands for."""
    words = _WORD.findall(text.lower())
    phrases = _phrases_by_first_word()
    found = []
    at = 0
    while at < len(words):
        for phrase, meaning in phrases.get(words[at], ()):
            if words[at : at + len(phrase)] == phrase:
                found += meaning
                at += len(phrase)
                break
        else:
            found.append(words[at])
            at += 1
    return list(map(stem, found))


@lru_cache(maxsize=4096)
def topics(text: str) -> frozenset[str]:
    """The terms that say what a text is about."""
    return frozenset(terms(text)) - _stop_words()


def synonyms() -> dict[str, list[str]]:
    """Words, each with the phrases that mean the same."""
    path = Path(__file__).with_name("synonyms.yaml")
    return dict(parse_yaml(path.read_text(encoding="utf-8"), path.name))


@cache
def _stop_words() -> frozenset[str]:
    return frozenset(map(stem, _STOP_WORDS.split()))


@cache
def _phrases_by_first_word() -> dict[str, list[tuple[list[str], list[str]]]]:
    """Each phrase with its meaning. Longer phrases come first, so that they win."""
    index: dict[str, list[tuple[list[str], list[str]]]] = {}
    for meaning, phrases in synonyms().items():
        for phrase in phrases:
            words = phrase.split()
            index.setdefault(words[0], []).append((words, meaning.split()))
    for entries in index.values():
        entries.sort(key=lambda entry: -len(entry[0]))
    return index
