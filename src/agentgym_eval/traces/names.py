"""Find the names that people give in an introduction, a greeting or a sign-off."""

import re
from collections.abc import Iterator
from functools import cache

PROPER = r"[^\W\d_a-z][^\W\d_]+(?:[ '-][^\W\d_a-z][^\W\d_]+){0,3}"

_PART = r"(?:[OD]['\u2019])?[^\W\d_a-z][^\W\d_]+"
_NAME = rf"({_PART}(?:[ -](?:(?:v[ao]n|de[rl]?|d[ai]|bin|al|[A-Z]\.) )*{_PART}){{0,3}})\b"
_I_AM = (
    r"\b(?:i['\u2019]?m|i am|this is|it['\u2019]s|call me|name['\u2019]s"
    r"|name is|i go by|on behalf of)"
)
_CLOSING = r"\b(?:thanks|thank you|regards|cheers|sincerely|best|best wishes|yours|signed)"
_GIVEN = [
    re.compile(pattern, re.M)
    for pattern in (
        rf"(?i:{_I_AM}) {_NAME}",
        rf"\b(?:Mrs?|Ms|Mx|Miss|Dr|Prof)\.? {_NAME}",
        rf"(?i:\b(?:hi|hello|hey|dear)),? {_NAME}",
        rf"(?:^|[,.!] ){_NAME} (?:here|speaking)\b",
        rf"(?i:{_CLOSING})[,.!]?\s+{_NAME}(?:[,.!]|$)",
        rf"(?:^|[.!?] )(?:--?|[\u2013\u2014~]) ?{_NAME}\s*\Z",
    )
]
_IN_LOWER_CASE = re.compile(rf"(?:(?i:{_I_AM})|(?i:{_CLOSING}),)\s+([a-z]+)\b(?: ([a-z]+)\b)?")
_NO_NAME = re.compile(
    r"\w{3,}(?:ing|ed|able|ful|ous|ly|ish)|\w+day|sorry|ok|okay|unsure|upset|angry|urgent|wrong|"
    r"gold|silver|platinum|premium|basic|economy|plus|pro|prime|vip|team|support|sir|madam|"
    r"customer|agent|assistant|please|thanks|bye|goodbye|done|ready|click|english|american|"
    r"hi|hello|hey|mrs?|ms|dr|is|am|an|the|not"
)


def given_in(text: str) -> Iterator[str]:
    """Each name that a text gives. A capital is not enough, since "I'm Sorry" names nobody."""
    for pattern in _GIVEN:
        for name in pattern.findall(text):
            first, *rest = name.split()
            if _is_first_name(first) or not (_is_everyday(first) or first.isupper()):
                yield " ".join([first, *(w for w in rest if not _NO_NAME.fullmatch(w.lower()))])
    for first, second in _IN_LOWER_CASE.findall(text):
        if _is_first_name(first) and not _is_everyday(first):
            yield first if _is_everyday(second) else f"{first} {second}"


def _is_first_name(word: str) -> bool:
    return word.lower() in _first_names()


def _is_everyday(word: str) -> bool:
    word = word.lower()
    if word in _common_words():
        return True
    return bool(_NO_NAME.fullmatch(word)) and not _is_first_name(word)


@cache
def _first_names() -> frozenset[str]:
    from faker.providers.person import en, en_US

    return frozenset(map(str.lower, [*en.Provider.first_names, *en_US.Provider.first_names]))


@cache
def _common_words() -> frozenset[str]:
    from faker.providers.lorem.en_US import Provider

    return frozenset(map(str.lower, Provider.word_list))
