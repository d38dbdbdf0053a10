"""What an agent has been shown. `arithmetic` says what it can work out from that."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from ..message import Json, Message
from ..text.figures import Figure, figures
from ..text.numbers import has_id, has_word
from ..text.patterns import lazy
from ..text.sums import SHORT_SERIES, to_cents, totals
from ..text.words import normalised

ID = lazy(r"\b(?=\w*[A-Za-z]|\d{7})(?=\w*\d)\w{4,}")
LISTED = "listed"
"""The unit of a count that is the length of a list."""
LARGEST_COUNT = 12

_NUMBER_THAT_IS_NO_ID = lazy(r"(?<![\w.#-])(?:\d+\.\d+|\d{1,5})(?![\w-])")
_MAY_BE_AN_AMOUNT = lazy(r"[$€£¥₹]|USD|EUR|GBP|dollar|euro|^-?(?:\d{1,4}|[\d,]+\.\d+)$")
_LONG_NUMBER = lazy(r"#?[A-Z]?[0-9]{7,}")
_NAMING = {"name", "item", "title", "description", "product", "type", "label", "service", "id"}
_NESTED = {dict, list}
_HOLD_NUMBERS = {dict, list, int, float}

FieldPath = tuple[str, ...]
Fields = dict[FieldPath, list[Decimal]]


class Source:
    """The policy, a user's message or a tool's result. It is read only as far as needed."""

    def __init__(self, message: Message) -> None:
        message = message.as_seen  # a result that a fault hid is no source
        self._message = message
        self.is_json = message.is_json and message.ok
        self.text = message.text
        self.is_list = self.is_json and self.text.startswith("[")
        """Whether it is a list, such as the results of a search."""
        if not message.ok:
            # An error often repeats the agent's own argument, so it proves no id.
            self.text = "; ".join(_NUMBER_THAT_IS_NO_ID.findall(message.text))

    @cached_property
    def _value(self) -> Any:
        return self._message.value

    @cached_property
    def lowered(self) -> str:
        text = self.text.replace("\\n", " ")
        return text.lower() if text.isascii() else normalised(text)

    @cached_property
    def fields(self) -> Fields:
        """Its numbers, by the last two field names that lead to them."""
        if self.is_json:
            return by_field(self._value)
        found: Fields = defaultdict(list)
        for figure in figures(self.text):
            if figure.unit in ("money", ""):
                found[(figure.unit,)].append(abs(figure.value))
        return found

    @cached_property
    def amounts(self) -> set[Decimal]:
        """The numbers that arithmetic may start from, which in prose are only sums of money."""
        series = (numbers for field, numbers in self.fields.items() if field != ("",))
        return {-number if number < 0 else number for numbers in series for number in numbers}

    @cached_property
    def totals(self) -> set[Decimal]:
        """The sums of numbers of one kind, such as the prices of some of an order's items."""
        kinds = [series for field, series in self.fields.items() if field != ("",)]
        if self.is_list and any(len(series) > SHORT_SERIES for series in kinds):
            kinds = [series for item in self._value for series in by_field(item).values()]
        return set().union(*(totals(series) - set(series) for series in kinds))

    @cached_property
    def ids(self) -> set[str]:
        return set(ID.findall(self.lowered))

    @cached_property
    def records(self) -> list[tuple[str, Json]]:
        """The records in its lists that have an id, each with that id."""
        found = []
        for record in records_in(self._value) if self.is_json else ():
            if list in map(type, record.values()):
                continue
            for value in record.values():
                if type(value) is str and ID.fullmatch(value):
                    found.append((value.lower(), record))
                    break
        return found

    @cached_property
    def factors(self) -> list[Figure]:
        """Its counts and percentages."""
        if not self.is_json:
            return [figure for figure in figures(self.text) if figure.unit != "money"]
        return list(_factors(self._value))

    def plainly_shows(self, digits: str) -> bool:
        """Search for a JSON number, which is much quicker than `shows` and nearly always enough."""
        if not self.is_json or digits not in self.text or "cents" in self.lowered:
            return False
        start = f'": {digits}' if '": ' in self.text else f'":{digits}'
        return any(start + end in self.text for end in (",", "}", ".0,", ".0}"))

    def shows(self, amount: Decimal) -> bool:
        if self.is_json:
            # Parsing is slow, so first look for its digits, all but one that may be rounded.
            whole, _, decimals = f"{(amount % 1000).normalize():f}".partition(".")
            digits = f"{whole}.{decimals[:-1]}" if decimals else whole
            if digits not in self.text:
                in_cents = whole.lstrip("0") in self.text and "cents" in self.lowered
                if not in_cents:
                    return False
        return any(amount in series or -amount in series for series in self.fields.values())

    @cached_property
    def described(self) -> list[tuple[str, Decimal]]:
        """Each number of a result, with the words of its field and of the records around it."""
        found: list[tuple[str, Decimal]] = []
        if self.is_json:
            _describe(self._value, "", found)
        return found

    @cached_property
    def statuses(self) -> list[tuple[str, list[str]]]:
        """The status of each record that has one, with that record's other texts."""
        found = []
        for record in records_in(self._value) if self.is_json else ():
            status = record.get("status")
            if isinstance(status, str):
                texts = [item.lower() for item in record.values() if isinstance(item, str)]
                found.append((status.lower(), texts))
        return found


@lru_cache(maxsize=32)
def _policy(text: str) -> Source:
    return Source(Message("system", text))


class Sources:
    """All that the agent has been shown, and the amounts that it has rightly stated."""

    def __init__(self, policy: str) -> None:
        self.all = [_policy(policy)]
        self.stated: list[Decimal] = []
        self.asked = ""
        """The user's last message."""
        self.from_user: list[Source] = []
        self.next_write: Callable[[], list[Source]] = list
        """Gives the results of the writes that follow the message which is being checked."""

    def add(self, message: Message) -> None:
        self.all.append(Source(message))
        if message.role == "user":
            self.asked = message.text.lower()
            self.from_user.append(self.all[-1])

    def have_id(self, id: str) -> bool:
        if any(has_word(source.lowered, id) for source in reversed(self.all)):
            return True
        return any(has_id(source.lowered, id) for source in self.all)

    def show(self, amount: Decimal) -> bool:
        if amount == 0 or amount in self.stated:
            return True
        digits = f"{amount.normalize():f}"
        if any(source.plainly_shows(digits) for source in reversed(self.all)):
            return True
        return any(source.shows(amount) for source in reversed(self.all))

    def show_for_others(self, amount: Decimal, named: Sequence[str]) -> bool:
        """Whether a search showed an amount, but not for any of the results that are `named`."""
        listed = [id for id in named if any(s.is_list and id in s.lowered for s in self.all)]
        if not listed or amount == 0 or amount in self.stated:
            return False
        showing = [source for source in self.all if source.is_list and source.shows(amount)]
        if not showing or any(not source.is_list and source.shows(amount) for source in self.all):
            return False
        owners = {
            id
            for source in showing
            for id, record in source.records
            if any(amount in numbers for numbers in by_field(record).values())
        }
        return bool(owners) and owners.isdisjoint(named)


def by_field(value: object) -> Fields:
    """The numbers in a tool's result, by the last two field names that lead to each."""
    found: Fields = {}
    _collect_numbers(value, (), found)
    return found


def _collect_numbers(value: Any, field: FieldPath, found: Fields) -> None:
    kind = type(value)
    if kind is dict:
        for name, item in value.items():
            if type(item) is str and not _may_be_an_amount(item):
                continue
            if name.replace("_", "").isalpha():
                _collect_numbers(item, (*field[-1:], name), found)
            else:  # the key is an id, not a field's name
                _collect_numbers(item, field, found)
    elif kind is list:
        for item in value:
            _collect_numbers(item, field, found)
    elif kind is float or kind is int:
        in_cents = bool(field) and field[-1].lower().endswith("cents")
        found.setdefault(field, []).append(_as_amount(value, in_cents))
    elif kind is str and not _LONG_NUMBER.fullmatch(value):
        for figure in figures(value):
            found.setdefault(field, []).append(figure.value)


@lru_cache(maxsize=1024)  # the records of a list repeat their options, names and statuses
def _may_be_an_amount(text: str) -> bool:
    return bool(_MAY_BE_AN_AMOUNT.search(text))


@lru_cache(maxsize=1024)  # a Decimal is slow to make and to hash, and results repeat their prices
def _as_amount(number: float, in_cents: bool) -> Decimal:
    amount = Decimal(str(number))
    return to_cents(amount / 100 if in_cents else amount)


def _describe(value: Any, about: str, found: list[tuple[str, Decimal]]) -> None:
    kind = type(value)
    if kind is dict:
        for key, item in value.items():
            if key in _NAMING and type(item) is str:
                about = f"{about} {item}"
        for key, item in value.items():
            if type(item) in _HOLD_NUMBERS:
                _describe(item, f"{about} {key}", found)
    elif kind is list:
        for item in value:
            _describe(item, about, found)
    elif kind is float or kind is int:
        found.append((about, _as_amount(abs(value), about.endswith("cents"))))


def records_in(value: object) -> list[dict[str, Any]]:
    """The objects in a JSON value at any depth, each before those that it holds."""
    found = []
    if isinstance(value, dict):
        found.append(value)
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if type(item) in _NESTED:
                found += records_in(item)
    return found


def _factors(value: object) -> Iterator[Figure]:
    """A result's small whole numbers and rates, and the lengths of lists such as of people."""
    for record in records_in(value):
        for name, item in record.items():
            if type(item) not in (int, float, list):
                continue
            number = len(item) if isinstance(item, list) else item
            is_rate = "percent" in name or "pct" in name
            is_count = 1 <= number <= LARGEST_COUNT and (record is value or "quant" in name)
            if isinstance(item, list) and (is_rate or is_count) and by_field(item):
                continue
            if is_rate:
                yield Figure(Decimal(str(number)), "%", name, "stated")
            elif 0 < number < 1:
                yield Figure(Decimal(str(number)) * 100, "%", name, "stated")
            elif is_count:
                unit = LISTED if isinstance(item, list) else ""
                yield Figure(Decimal(str(number)), unit, name, "stated")
