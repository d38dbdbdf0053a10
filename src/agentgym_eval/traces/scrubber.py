"""Replace personal details with made-up ones, the same way wherever they turn up."""

import re
from collections.abc import Callable, Collection
from typing import Any

import orjson

from ..message import to_json

_KINDS = ("name", "e-mail address", "phone number", "card number")

_EMAIL = r"(?<![\w.%+-])[\w.%+-]+(?:'[\w.%+-]+)?(?:@|%40)[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}"
_CARD = r"(?<!\d)(?<!\d\.)(?:[2-6]\d{3}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{4,5}|[2-6]\d{12,18})(?!\d)"
_PHONE_SHAPES = [
    r"\+\d{1,3}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,12}",  # with a country code
    r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",  # North America
    r"\(?0\d{1,4}\)?[ /-]\d{3,8}(?: \d{2,4}){1,2}|0\d{2,4}[ /]\d{6,8}|0\d(?:[ .]\d\d){4}",  # with a trunk zero
]
_PHONE = rf"(?<![\w+#$€£-])(?:{'|'.join(_PHONE_SHAPES)})(?!\d|-\d)"
_DIGITS = r"(?<!\d)\d(?:[ ().-]{0,2}\d){6,14}(?!\d)"
_CALLED_PHONE = re.compile(
    rf"\b(?:phone|mobile|cell|tel|call me|text me|reach me|my number)\b[^\d.\n]{{0,20}}({_DIGITS})",
    re.I,
)
_WORD = r"[^\W\d_]{2,}"
_SHAPED = re.compile(rf"(?P<email>{_EMAIL})|{_CARD}|(?P<phone>{_PHONE})")
_LOOSE = re.compile(f"{_DIGITS}|{_WORD}")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")

_PERSON = r"customer|user|client|passenger|guest|member|patient|contact|recipient|sender|holder|owner|buyer|person|employee"
_OF_PERSON = re.compile(rf"{_PERSON}|profile|billing|shipping|author|travell?er|driver|payee")
_NAME_FIELD = re.compile(
    rf"(?:(?:first|last|middle|full|given|family|sur|fore|nick|maiden|legal)name|(?:{_PERSON})name|nameoncard)s?$"
)
_ROLE_FIELD = re.compile(rf"(?:{_PERSON}|name)s?$")
_CONTACT_FIELD = re.compile(r"email|phone|mobile|address|birth|^dob$|^zip|postcode")
_PHONE_FIELD = re.compile(r"phone|mobile|^(?:tel|cell|fax|msisdn)(?:no|number)?$")
_CARD_FIELD = re.compile(r"(?:card(?:no|num|number)|^pan)$")
_PROPER = r"[^\W\d_a-z][^\W\d_]+(?:[ '-][^\W\d_a-z][^\W\d_]+){0,3}"
_INTRODUCED = re.compile(
    rf"(?i:\bmy name is|(?:^|[,;|] ?|(?:first|last|full|{_PERSON}) )name ?[:=]|\b(?:{_PERSON}) ?[:=]) ?({_PROPER})",
    re.M,
)
_TITLES = re.compile(r"mrs?|ms|miss|dr|prof|[js]r|v[ao]n|de[rl]?|d[ai]|l[ae]|bin|al|the|and|of")
_PLACEHOLDERS = re.compile(rf"{_PERSON}|test|admin|unknown|anonymous|none|null|not|found|deleted")
# Names that are also everyday words count only with a capital.
_EVERYDAY = re.compile(
    "will|may|mark|bill|grant|price|page|long|young|white|black|brown|green|gr[ae]y|rose|hope|chase|card|day|case|"
    "best|do|he|an|so|to|in|my|no|me|you|can|man|low|love|park|hall|post|cash|good|small|short|new|state"
)


class Scrubber:
    """First `learn` from everything, and then `scrub` it. The fakes do not follow from the real values."""

    def __init__(self, keep: Collection[str] = ()) -> None:
        from faker import Faker

        self._keep = keep
        self._faker = Faker("en_US")
        self._faker.seed_instance(0)
        self._names: dict[str, bool] = {}  # whether each is a family name
        self._phones: set[str] = set()
        self._cards: set[str] = set()
        self.fakes: dict[str, dict[str, str]] = {kind: {} for kind in _KINDS}
        self._taken: set[str] = set()

    def learn(self, value: Any, field: str = "", personal: bool = False) -> None:
        """Note the details in a JSON value. `field` names it: its key, its table or the tool that gave it."""
        field = re.sub(r"[\W_]", "", field.lower())
        if isinstance(value, dict):
            fields = [str(name).lower() for name in value]
            personal = (
                bool(_OF_PERSON.search(field))
                or field == "name"
                or any(map(_CONTACT_FIELD.search, fields))
            )
            for name, item in value.items():
                self.learn(name)
                self.learn(item, str(name), personal)
        elif isinstance(value, list):
            for item in value:
                self.learn(item, field, personal)
        elif (inner := _embedded(value)) is not None:
            self.learn(inner, field)
        elif isinstance(value, str | int):
            self._learn_text(str(value), field, personal)

    def _learn_text(self, text: str, field: str, personal: bool) -> None:
        digits = _digits(text)
        named = _NAME_FIELD.search(field) or (
            personal and field in ("name", "displayname", "first", "last")
        )
        if named or (
            _ROLE_FIELD.search(field) and _OF_PERSON.search(field) and re.fullmatch(_PROPER, text)
        ):
            self._learn_name(text, family=bool(re.search("last|sur|family", field)))
        elif _PHONE_FIELD.search(field) and 7 <= len(digits) <= 15:
            self._phones.add(digits[-9:])
        elif _CARD_FIELD.search(field) and len(digits) >= 13:
            self._cards.add(digits)
        for name in _INTRODUCED.findall(text):
            self._learn_name(name, family=False)
        if len(digits) >= 7:
            self._phones.update(
                _digits(phone)[-9:]
                for phone in re.findall(_PHONE, text) + _CALLED_PHONE.findall(text)
            )

    def _learn_name(self, text: str, family: bool) -> None:
        words = [
            word
            for word in re.findall(_WORD, re.sub(_EMAIL, "", text).casefold())
            if not _TITLES.fullmatch(word)
        ]
        if not words and "@" not in text:  # a name may look like a title, as Al does
            words = re.findall(_WORD, text.casefold())
        for position, word in enumerate(words):
            if not _PLACEHOLDERS.fullmatch(word):
                self._names.setdefault(word, family or position > 0)

    def scrub(self, value: Any) -> Any:
        """A JSON value of the same shape and types."""
        if isinstance(value, dict):
            # A key may be an id or an address, but a plain word is the name of a field.
            return {
                k if re.fullmatch("[a-z_]+", k) else self.scrub(k): self.scrub(v)
                for k, v in value.items()
            }
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        if (inner := _embedded(value)) is not None:
            return value if (scrubbed := self.scrub(inner)) == inner else to_json(scrubbed)
        if type(value) is int and value >= 10**6:
            return int(self.scrub(str(value)))
        if not isinstance(value, str) or value in self._keep:
            return value
        # What has a clear shape goes first, so that a number beside it cannot run into it.
        parts, done = [], 0
        for found in _SHAPED.finditer(value):
            parts += [_LOOSE.sub(self._loose, value[done : found.start()]), self._shaped(found)]
            done = found.end()
        return "".join(parts) + _LOOSE.sub(self._loose, value[done:])

    def _shaped(self, found: re.Match[str]) -> str:
        if not found["email"]:
            return self._number(found[0], is_phone=bool(found["phone"]))
        fake = self._fake(
            "e-mail address", found[0].casefold().replace("%40", "@"), self._faker.safe_email
        )
        return fake if "@" in found[0] else fake.replace("@", "%40")

    def _loose(self, found: re.Match[str]) -> str:
        text, word = found[0], found[0].casefold()
        if text[0].isdecimal():
            return self._number(text, is_phone=False)
        if word in self._names and not (text == word and _EVERYDAY.fullmatch(word)):
            fake = self._name(word)
            return fake.upper() if text.isupper() else fake.lower() if text.islower() else fake
        if _UNSPACED.search(text):
            for part in (
                text[at : at + length] for length in range(8, 1, -1) for at in range(len(text))
            ):
                if part in self._names and _UNSPACED.match(part):
                    word = word.replace(part, self._name(part))
            return text if word == text.casefold() else word
        parts = re.split(r"(?<=[a-z])(?=[A-Z])", text)  # as in AdaLovelace
        return "".join(_LOOSE.sub(self._loose, part) for part in parts) if len(parts) > 1 else text

    def _number(self, text: str, is_phone: bool) -> str:
        digits = _digits(text)
        if digits in self._cards or (
            re.fullmatch(_CARD, text) and (_is_luhn(digits) or not text.isdigit())
        ):
            return _laid_out(
                self._fake("card number", digits, lambda: self._card(len(digits))), text
            )
        if is_phone or digits[-9:] in self._phones:
            # The last nine digits are the same with or without a country code.
            last = digits[-9:]
            fake = self._fake(
                "phone number", last, lambda: self._faker.numerify("%%555####")[-len(last) :]
            )
            return _laid_out(digits[:-9] + fake, text)
        # Several numbers side by side look like one.
        for split in reversed(list(re.finditer(r"\D+", text))):
            if _digits(head := text[: split.start()])[-9:] in self._phones:
                return self._number(head, True) + text[split.start() :]
        first = re.match(r"\d+\D+", text)
        return first[0] + self.scrub(text[first.end() :]) if first else text

    def _card(self, length: int) -> str:
        body = self._faker.numerify("4" + "#" * (length - 2))
        return next(body + check for check in "0123456789" if _is_luhn(body + check))

    def _name(self, word: str) -> str:
        return self._fake(
            "name", word, self._faker.last_name if self._names[word] else self._faker.first_name
        )

    def _fake(self, kind: str, real: str, make: Callable[[], str]) -> str:
        """No two values share a fake, so keys stay distinct; and no fake is a real name."""
        fakes, attempts = self.fakes[kind], 0
        while real not in fakes:
            attempts += 1
            fake = make() + (
                make().lower() if kind == "name" and attempts > 4 else ""
            )  # plain names may run out
            if (
                (plain := fake.casefold()) not in self._taken
                and plain not in self._names
                and plain != real
            ):
                self._taken.add(plain)
                fakes[real] = fake
        return fakes[real]


def _embedded(value: Any) -> Any:
    """JSON inside a string, whose escapes would hide what it holds."""
    try:
        return (
            orjson.loads(value)
            if isinstance(value, str) and value.lstrip().startswith(("{", "["))
            else None
        )
    except orjson.JSONDecodeError:
        return None


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _laid_out(digits: str, like: str) -> str:
    remaining = iter(digits)
    return re.sub(r"\d", lambda _: next(remaining), like)


def _is_luhn(digits: str) -> bool:
    return (
        sum(sum(divmod(int(d) * (1 + i % 2), 10)) for i, d in enumerate(reversed(digits))) % 10 == 0
    )
