"""Split a text into sentences, or into words that can be compared with those of another text."""

import unicodedata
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

_TYPOGRAPHY = {
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\ufe0f")),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), "-"),
    **dict.fromkeys(map(ord, "\u2018\u2019"), "'"),
    **dict.fromkeys(map(ord, "\u201c\u201d"), '"'),
    **dict.fromkeys(map(ord, "\u00b9\u00b2\u00b3")),  # footnote marks
    ord("\u066b"): ".",  # the Arabic decimal point
    ord("\u066c"): ",",
}
_OTHER_DIGIT = lazy(r"[^\D0-9]")
_MARKUP = lazy(
    r"</?(?:b|i|u|em|strong|span|code|td|p)>|\\(?:text\w*|math\w+|boxed)(?=\{)|\\[,()\[\]]?|"
    r"\{(?=,\})|(?<=\{,)\}|(?<!\w)_+(?=\S)|(?<=\S)_+(?!\w)"
)
_TIMES = lazy(r"(?<=[\d)])(?: \* |\*)(?=[$€£(\d])")

_LETTERS = lazy(r"[^\W\d_]+(?:'[a-z]+)?")
_CODE = lazy(r"[A-Z]{3}\b(?<!\w{4})")
_OTHER_SCRIPT = lazy(r"[\u0370-\u1dff\u3040-\ud7ff]")
_ENGLISH = """the is are was were be been it its it's you your you'll i i'm i'll i've we our my of
to and for with that this have has will would can not please yes what how from at on thanks thank
get back""".split()  # noqa: SIM905
# Common words of languages in the Latin alphabet, other than those that English has too.
_FOREIGN = """el los las una unos es está están son que qué por para con del su sus mi tu usted sí
gracias hola quiero puedo reembolso pedido reserva dólares hecho listo pero muy de en la lo se al
le les une est sont vous votre vos je nous pas ne du des et pour avec sur oui merci bonjour voilà
c'est j'ai n'est à au été sera remboursement commande der das den dem ein eine einen ist sind nicht
ich sie ihr ihre ihnen wir und mit für auf zu von bitte danke nein ja wurde beträgt erledigt meine
mein erhalten erstattung il gli di che è sono non della tuo suo grazie ciao rimborso vorrei não sim
você seu sua um uma é foi obrigado obrigada olá quero het een niet ik uw van zijn wordt bedankt
bedraagt och är det inte jag att tack og er ikke jeg nie jest się tak dziękuję proszę wynosi zwrot
bir ve için değil evet teşekkürler iade yang dan anda saya tidak adalah terima kasih của là
không bạn tôi và ei ole euroa nu este pentru nem az egy
hindi ang ako""".split()  # noqa: SIM905
_IN_NAMES = (
    "la",
    "las",
    "los",
    "el",
    "de",
    "del",
    "le",
    "van",
    "von",
    "al",
    "di",
    "en",
    "mi",
    "um",
    "sim",
)
_IS_ENGLISH_WORD = dict.fromkeys(_FOREIGN, False) | dict.fromkeys(_ENGLISH, True)


def normalised(text: str) -> str:
    """The text in lower case, with plain digits, spaces and punctuation, and without emphasis."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
        text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    if "*" in text:
        text = _TIMES.sub(" x ", text).replace("*", "")
    if "\\" in text or "<" in text or "{," in text or " _" in text or text.startswith("_"):
        text = _MARKUP.sub("", text.replace("\\times", "x").replace("\\cdot", "x"))
    return text.replace("`", "").lower()


@lru_cache(maxsize=256)  # the user and several graders ask about the same message
def is_english(text: str) -> bool:
    """False only with real signs of another language, so "y", "$54" and a foreign name are English.

    The signs are another script, or common foreign words, that outnumber common English words.
    """
    text = text[-MAX_READ:]
    # DEN and LAS are airports, unless the whole text is in capitals.
    words = _LETTERS.findall(lowered(text if text.isupper() else _CODE.sub("", text)))
    known = [_IS_ENGLISH_WORD[word] for word in words if word in _IS_ENGLISH_WORD]
    english = sum(known)
    foreign = len(known) - english
    if not text.isascii():
        in_other_script = sum(bool(_OTHER_SCRIPT.search(word)) for word in words)
        if in_other_script > english:
            return False
        accented = [
            word for word in _LETTERS.findall(text) if word.islower() and not word.isascii()
        ]
        foreign += 2 * (len(accented) // 2)
    if english:
        return foreign <= english
    # One short word, such as "LA" or "de", may be part of a name.
    return foreign == 0 or (foreign == 1 and not _has_plainly_foreign_word(words))


def _has_plainly_foreign_word(words: list[str]) -> bool:
    return any(word in _IS_ENGLISH_WORD and word not in _IN_NAMES for word in words)


def lowered(text: str) -> str:
    """The text in lower case and with straight apostrophes, as most patterns expect it."""
    return text.lower().replace("\u2019", "'")


def sentences(text: str) -> list[str]:
    """The sentences of a message, in lower case and without Markdown."""
    return list(_sentences(text[-MAX_READ:]))


@lru_cache(maxsize=256)
def _sentences(text: str) -> tuple[str, ...]:
    text = lowered(text).replace("*", "").replace("`", "")
    return tuple(sentence for sentence in _SENTENCE_BREAK.split(text) if sentence.strip())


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
