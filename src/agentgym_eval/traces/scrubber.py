"""Replace personal details with made-up ones, the same way wherever they turn up."""

import re
from collections.abc import Callable, Collection
from typing import Any

import orjson

from ..message import to_json
from ..redaction import redact
from .birth_dates import BIRTH_DATE, BirthDates
from .identifiers import CREDENTIAL, IDENTITY, Identifiers
from .names import PROPER, given_in
from .streets import STREET, Streets

_KINDS = ("name", "e-mail address", "phone number", "card number")

_EMAIL = r"(?<![\w.%+-])[\w.%+-]+(?:'[\w.%+-]+)?(?:@|%40)[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}"
_CARD = (
    r"(?<!\d)(?<!\d\.)"
    r"(?:[2-6]\d{3}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{4,5}|[2-6]\d{12,18})(?!\d)"
)
_PHONE_SHAPES = [
    # With a country code.
    r"\+\d{1,3}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,12}",
    # North American.
    r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",
    # With a trunk zero.
    r"\(?0\d{1,4}\)?[ /-]\d{3,8}(?: \d{2,4}){1,2}|0\d{2,4}[ /]\d{6,8}|0\d(?:[ .]\d\d){4}",
]
_PHONE = rf"(?<![\w+#$€£-])(?:{'|'.join(_PHONE_SHAPES)})(?!\d|-\d)"
_DIGITS = r"(?<!\d)\d(?:[ ().-]{0,2}\d){6,14}(?!\d)"
_CALLED_PHONE = re.compile(
    rf"\b(?:phone|mobile|cell|tel|call me|text me|reach me|my number)\b"
    rf"[^\d.\n]{{0,20}}({_DIGITS})",
    re.I,
)
_WORD = r"[^\W\d_]{2,}"
# What its shape gives away, and what is personal only if it has been learned.
_SHAPED = re.compile(rf"(?P<email>{_EMAIL})|{_CARD}|(?P<phone>{_PHONE})")
_LOOSE = re.compile(f"{_DIGITS}|{_WORD}")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")  # as in AdaLovelace
# Thai, Japanese, Chinese and Korean, in which no space need stand around a name.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")

_PERSON = (
    "customer|user|client|passenger|guest|member|patient|contact|recipient|sender|holder|owner"
    "|buyer|person|employee"
)
_OF_PERSON = re.compile(rf"{_PERSON}|profile|billing|shipping|author|travell?er|driver|payee")
_NAME_FIELD = re.compile(
    rf"(?:(?:first|last|middle|full|given|family|sur|fore|nick|maiden|legal)name"
    rf"|(?:{_PERSON})name|nameoncard)s?$"
)
_ROLE_FIELD = re.compile(rf"(?:{_PERSON}|name)s?$")
_CONTACT_FIELD = re.compile(r"email|phone|mobile|address|birth|^dob$|^zip|postcode")
_PHONE_FIELD = re.compile(r"phone|mobile|^(?:tel|cell|fax|msisdn)(?:no|number)?$")
_CARD_FIELD = re.compile(r"(?:card(?:no|num|number)|^pan)$")
_INTRODUCED = re.compile(
    rf"(?i:\bmy name is|(?:^|[,;|] ?|(?:first|last|full|{_PERSON}) )name ?[:=]"
    rf"|\b(?:{_PERSON}) ?[:=]) ?({PROPER})",
    re.M,
)
_END_OF_INTRODUCTION = re.compile(rf"(?i:name is|[:=]) ?{PROPER}")
_TITLES = re.compile(r"mrs?|ms|miss|dr|prof|[js]r|v[ao]n|de[rl]?|d[ai]|l[ae]|bin|al|the|and|of")
_PLACEHOLDERS = re.compile(rf"{_PERSON}|test|admin|unknown|anonymous|none|null|not|found|deleted")
# Names that are also everyday words count only with a capital.
_EVERYDAY = re.compile(
    "will|may|mark|bill|grant|price|page|long|young|white|black|brown|green|gr[ae]y|rose|hope|"
    "chase|card|day|case|best|do|he|an|so|to|in|my|no|me|you|can|man|low|love|park|hall|post|"
    "cash|good|small|short|new|state"
)


class Scrubber:
    """Replaces credentials, names, addresses, birth dates, and phone, card and identity numbers.

    First `learn` from everything, and then `scrub` it. The fakes are not derived from the real
    values, so they reveal nothing about them. Strings in `keep` are never changed. With
    `keep_personal`, only credentials are replaced.
    """

    def __init__(self, keep: Collection[str] = (), keep_personal: bool = False) -> None:
        from faker import Faker

        self._keep = keep
        self._keep_personal = keep_personal
        self._identifiers = Identifiers([CREDENTIAL] if keep_personal else [IDENTITY, CREDENTIAL])
        self._faker = Faker("en_US")
        self._faker.seed_instance(0)
        self._names: dict[str, bool] = {}  # whether each is a family name
        self._phones: set[str] = set()  # the last nine digits of each
        self._cards: set[str] = set()
        self.fakes: dict[str, dict[str, str]] = {kind: {} for kind in _KINDS}
        self.fakes |= self._identifiers.fakes
        self._street_words: dict[str, str] = {}
        self._streets = Streets(self._fake_street_word)
        self._birth_dates = BirthDates()
        self.fakes |= {STREET: self._streets.fakes, BIRTH_DATE: self._birth_dates.fakes}
        self._taken: set[str] = set()

    def learn(self, value: Any, field: str = "", personal: bool = False) -> None:
        """Note the personal details in a JSON value.

        `field` is its key, its table or the tool that gave it. `personal` says that it is part of
        a record about a person.
        """
        plain = re.sub(r"[\W_]", "", field.lower())
        if isinstance(value, dict):
            fields = [str(name).lower() for name in value]
            personal = (
                bool(_OF_PERSON.search(plain))
                or plain == "name"
                or any(map(_CONTACT_FIELD.search, fields))
            )
            for name, item in value.items():
                self.learn(name)
                self.learn(item, str(name), personal)
        elif isinstance(value, list):
            for item in value:
                self.learn(item, field, personal)
        elif isinstance(value, str | int):
            inner = _embedded_json(value)
            if inner is not None:
                self.learn(inner, field)
            elif not isinstance(value, bool):
                self._identifiers.learn(str(value), field)
                if not self._keep_personal:
                    self._learn_text(str(value), plain, personal)

    def _learn_text(self, text: str, field: str, personal: bool) -> None:
        self._streets.learn(text, field)
        self._birth_dates.learn(text, field)
        digits = _digits(text)
        if _is_name(text, field, personal):
            self._learn_name(text, family=bool(re.search("last|sur|family", field)))
        elif _PHONE_FIELD.search(field) and 7 <= len(digits) <= 15:
            self._phones.add(digits[-9:])
        elif _CARD_FIELD.search(field) and len(digits) >= 13:
            self._cards.add(digits)
        for name in [*_introduced_in(text), *given_in(text)]:
            self._learn_name(name, family=False)
        if len(digits) >= 7:
            for phone in re.findall(_PHONE, text) + _CALLED_PHONE.findall(text):
                self._phones.add(_digits(phone)[-9:])

    def _learn_name(self, text: str, family: bool) -> None:
        words = re.findall(_WORD, re.sub(_EMAIL, "", text).casefold())
        words = [word for word in words if not _TITLES.fullmatch(word)]
        if not words and "@" not in text:  # a name may look like a title, as Al does
            words = re.findall(_WORD, text.casefold())
        for position, word in enumerate(words):
            if not _PLACEHOLDERS.fullmatch(word):
                self._names.setdefault(word, family or position > 0)

    def scrub(self, value: Any, field: str = "") -> Any:
        """Replace the personal details in a JSON value, and keep its shape and types."""
        if isinstance(value, dict):
            return {self._scrub_key(key): self.scrub(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item, field) for item in value]
        if type(value) is int and value >= 100:  # smaller ones are flags and counts
            text = self.scrub(str(value), field)
            return int(text) if text.isdecimal() else text
        if not isinstance(value, str):
            return value
        inner = _embedded_json(value)
        if inner is not None:
            scrubbed = self.scrub(inner)
            if scrubbed == inner:
                return value  # with its own spacing
            return to_json(scrubbed)
        if value in self._keep:
            return value
        parts = []
        for text, replacement in self._identifiers.split(value, field):
            text = redact(text)
            if not self._keep_personal:
                text = self._scrub_text(self._birth_dates.replace(self._streets.replace(text)))
            parts += [text, replacement]
        return "".join(parts)

    def _scrub_key(self, key: str) -> Any:
        """A key may be an id or an address, but a plain word is the name of a field and stays."""
        if re.fullmatch("[a-z_]+", key):
            return key
        return self.scrub(key)

    def _scrub_text(self, text: str) -> str:
        # What has a clear shape is found first, so that a number beside it cannot run into it.
        parts = []
        done = 0
        for found in _SHAPED.finditer(text):
            parts.append(_LOOSE.sub(self._replace_loose, text[done : found.start()]))
            parts.append(self._replace_shaped(found))
            done = found.end()
        parts.append(_LOOSE.sub(self._replace_loose, text[done:]))
        return "".join(parts)

    def _replace_shaped(self, found: re.Match[str]) -> str:
        text = found[0]
        if not found["email"]:
            return self._replace_number(text, is_phone=bool(found["phone"]))
        address = text.casefold().replace("%40", "@")
        fake = self._fake("e-mail address", address, self._faker.safe_email)
        if "@" in text:
            return fake
        return fake.replace("@", "%40")

    def _replace_loose(self, found: re.Match[str]) -> str:
        """Replace a word or a run of digits, if it is a detail that has been learned."""
        text = found[0]
        if text[0].isdecimal():
            return self._replace_number(text, is_phone=False)
        word = text.casefold()
        if word in self._names and not (text == word and _EVERYDAY.fullmatch(word)):
            return _in_same_case(self._fake_name(word), text)
        if text == word and text.isascii():  # most words, for which nothing below applies
            return text
        if _UNSPACED.search(text):
            return self._replace_unspaced(text)
        parts = _HUMP.split(text)
        if len(parts) == 1:
            return text
        return "".join(_LOOSE.sub(self._replace_loose, part) for part in parts)

    def _replace_unspaced(self, text: str) -> str:
        """Replace the names inside text that has no spaces between words, longest first."""
        replaced = text.casefold()
        for length in range(8, 1, -1):
            for start in range(len(text)):
                part = text[start : start + length]
                if part in self._names and _UNSPACED.match(part):
                    replaced = replaced.replace(part, self._fake_name(part))
        if replaced == text.casefold():
            return text
        return replaced

    def _replace_number(self, text: str, is_phone: bool) -> str:
        digits = _digits(text)
        if digits in self._cards or _looks_like_card(text, digits):
            fake = self._fake("card number", digits, lambda: self._new_card(len(digits)))
            return _in_same_layout(fake, text)
        last = digits[-9:]  # these are the same with or without a country code
        if is_phone or last in self._phones:
            fake = self._fake("phone number", last, lambda: self._new_phone(len(last)))
            return _in_same_layout(digits[:-9] + fake, text)
        # Several numbers side by side look like one. Try each beginning, and then the rest.
        for gap in reversed(list(re.finditer(r"\D+", text))):
            head = text[: gap.start()]
            if _digits(head)[-9:] in self._phones:
                return self._replace_number(head, is_phone=True) + text[gap.start() :]
        first = re.match(r"\d+\D+", text)
        if not first:
            return text
        return first[0] + self._scrub_text(text[first.end() :])

    def _new_card(self, length: int) -> str:
        body = self._faker.numerify("4" + "#" * (length - 2))
        return next(body + check for check in "0123456789" if _is_luhn(body + check))

    def _new_phone(self, length: int) -> str:
        return self._faker.numerify("%%555####")[-length:]

    def _fake_name(self, word: str) -> str:
        is_family_name = self._names[word]
        if is_family_name:
            return self._fake("name", word, self._faker.last_name)
        return self._fake("name", word, self._faker.first_name)

    def _fake_street_word(self, word: str) -> str:
        """A made-up house number, or word in a street's name. No two words share one."""
        while word not in self._street_words:
            fake = str(self._faker.random_int(100, 99999))
            if not word[0].isdecimal():
                fake = self._faker.last_name() + self._faker.word()
            if fake.casefold() not in self._taken and fake != word:
                self._taken.add(fake.casefold())
                self._street_words[word] = fake
        return self._street_words[word]

    def _fake(self, kind: str, real: str, make: Callable[[], str]) -> str:
        """The fake for a real value, which `make` makes the first time.

        No two values share a fake, so that keys stay distinct, and no fake is a real name.
        """
        fakes = self.fakes[kind]
        attempts = 0
        while real not in fakes:
            attempts += 1
            fake = make()
            if kind == "name" and attempts > 4:
                fake += make().lower()  # single names may run out
            folded = fake.casefold()
            if folded not in self._taken and folded not in self._names and folded != real:
                self._taken.add(folded)
                fakes[real] = fake
        return fakes[real]


def _introduced_in(text: str) -> list[str]:
    """The names that follow a label. Few texts have the end of one, which is quicker to find."""
    return _INTRODUCED.findall(text) if _END_OF_INTRODUCTION.search(text) else []


def _is_name(text: str, field: str, personal: bool) -> bool:
    """Whether the value of a field is a person's name."""
    if _NAME_FIELD.search(field):
        return True
    if personal and field in ("name", "displayname", "first", "last"):
        return True
    # A field such as `customer` may hold a name or an id.
    names_a_person = _ROLE_FIELD.search(field) and _OF_PERSON.search(field)
    return bool(names_a_person and re.fullmatch(PROPER, text))


def _looks_like_card(text: str, digits: str) -> bool:
    """Whether a number has a card's shape, and either a valid check digit or a card's grouping."""
    return bool(re.fullmatch(_CARD, text)) and (_is_luhn(digits) or not text.isdigit())


def _embedded_json(value: Any) -> Any:
    """The JSON object or list inside a string, or None. Its escapes would hide what it holds."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return None
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return None


def _in_same_case(name: str, like: str) -> str:
    if like.isupper():
        return name.upper()
    if like.islower():
        return name.lower()
    return name


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _in_same_layout(digits: str, like: str) -> str:
    remaining = iter(digits)
    return re.sub(r"\d", lambda _: next(remaining), like)


def _is_luhn(digits: str) -> bool:
    """Whether a number passes the Luhn check, as every card number does."""
    total = 0
    for position, digit in enumerate(reversed(digits)):
        value = int(digit)
        if position % 2:
            value *= 2
        total += value // 10 + value % 10
    return total % 10 == 0
