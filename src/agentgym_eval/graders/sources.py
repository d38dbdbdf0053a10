"""What an agent has been shown, and which amounts it can work out from that."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import combinations, islice, product
from typing import Any

from ..message import Message
from ..text.figures import Figure, figures
from ..text.numbers import has_id, has_word
from ..text.patterns import lazy
from ..text.sums import is_sum_or_difference, runs, scaled, to_cents
from ..text.words import normalised, topics

_NUMBER_THAT_IS_NO_ID = lazy(r"(?<![\w.#-])(?:\d+\.\d+|\d{1,5})(?![\w-])")
_MAY_BE_AN_AMOUNT = lazy(r"[$€£¥₹]|USD|EUR|GBP|dollar|euro|^-?(?:\d{1,4}|[\d,]+\.\d+)$")
_ID = lazy(r"\b(?=\w*[A-Za-z]|\d{7})(?=\w*\d)\w{4,}")
_NAMING = ("name", "item", "title", "description", "product", "type", "label", "service", "id")
_RECENT = 12
"""How many of the amounts that were stated last are still at hand for arithmetic."""
_LISTED = "listed"
"""The unit of a count that is the length of a list."""
_SHORT_SERIES = 6
_LARGEST_COUNT = 12
_NESTED = (dict, list)

_FieldPath = tuple[str, ...]
_Prices = dict[str, dict[_FieldPath, set[Decimal]]]
"""For each record's id and each field, the numbers that any result has shown."""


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
    def fields(self) -> dict[_FieldPath, list[Decimal]]:
        """Its numbers, by the last two field names that lead to them."""
        if self.is_json:
            return _by_field(self._value)
        found: dict[_FieldPath, list[Decimal]] = defaultdict(list)
        for figure in figures(self.text):
            if figure.unit in ("money", ""):
                found[(figure.unit,)].append(abs(figure.value))
        return found

    @cached_property
    def amounts(self) -> set[Decimal]:
        """The numbers that arithmetic may start from, which in prose are only sums of money."""
        series = (numbers for field, numbers in self.fields.items() if field != ("",))
        return {abs(number) for numbers in series for number in numbers}

    @cached_property
    def totals(self) -> set[Decimal]:
        """The sums of numbers of one kind, such as the prices of some of an order's items."""
        kinds = [series for field, series in self.fields.items() if field != ("",)]
        if self.is_list and any(len(series) > _SHORT_SERIES for series in kinds):
            kinds = [series for item in self._value for series in _by_field(item).values()]
        return set().union(*(_totals(series) - set(series) for series in kinds))

    @cached_property
    def ids(self) -> set[str]:
        return set(_ID.findall(self.lowered))

    @cached_property
    def records(self) -> list[tuple[str, dict[_FieldPath, list[Decimal]]]]:
        """The records in its lists that have an id, each with that id and its numbers."""
        found = []
        for record in records_in(self._value) if self.is_json else ():
            id = next((v for v in record.values() if isinstance(v, str) and _ID.fullmatch(v)), "")
            if id and not any(isinstance(value, list) for value in record.values()):
                found.append((id.lower(), _by_field(record)))
        return found

    @cached_property
    def factors(self) -> list[Figure]:
        """Its counts and percentages."""
        if not self.is_json:
            return [figure for figure in figures(self.text) if figure.unit != "money"]
        return list(_factors(self._value))

    def plainly_shows(self, digits: str) -> bool:
        """Search for a JSON number, which is much quicker than `shows` and nearly always enough."""
        if not self.is_json or f'":{digits}' not in self.text or "cents" in self.lowered:
            return False
        return any(f'":{digits}{end}' in self.text for end in (",", "}", ".0,", ".0}"))

    def shows(self, amount: Decimal) -> bool:
        if self.is_json:
            # Parsing is slow, so first look for its digits, all but one that may be rounded.
            whole, _, decimals = f"{(amount % 1000).normalize():f}".partition(".")
            digits = f"{whole}.{decimals[:-1]}" if decimals else whole
            in_cents = "cents" in self.lowered and whole.lstrip("0") in self.text
            if digits not in self.text and not in_cents:
                return False
        return any(amount in series or -amount in series for series in self.fields.values())

    @cached_property
    def described(self) -> list[tuple[frozenset[str], Decimal]]:
        """Each number of a result, with the words of its field and of the records around it."""
        return list(_described(self._value, "")) if self.is_json else []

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
        self._from_user: list[Source] = []
        self.next_write: Callable[[], list[Source]] = list
        """Gives the results of the writes that follow the message which is being checked."""

    def add(self, message: Message) -> None:
        self.all.append(Source(message))
        if message.role == "user":
            self.asked = message.text.lower()
            self._from_user.append(self.all[-1])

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
            for id, fields in source.records
            if any(amount in numbers for numbers in fields.values())
        }
        return bool(owners) and owners.isdisjoint(named)

    def round_to(self, amount: Decimal) -> bool:
        """Whether a round amount is near one that is known."""
        digits = f"{amount:.0f}"
        step = 10 ** (len(digits) - len(digits.rstrip("0")))
        slack = max(Decimal(1), min(Decimal(step) / 2, amount / 10))
        known = set(self.stated).union(*(s.totals | s.amounts for s in self.all))
        return any(abs(other - amount) < slack for other in known)

    def from_a_whole_bill(self, factors: Sequence[Figure]) -> set[Decimal]:
        """The sum of a small record's fields, or of all but one, with one more step after it."""
        found: set[Decimal] = set()
        if len(set().union(*(source.amounts for source in self.all))) > _RECENT:
            return found  # among so many, it would give nearly any amount
        for record in self.all[1:]:
            if record.is_json and len(record.amounts) <= _SHORT_SERIES:
                parts = {sum(series, Decimal(0)) for series in record.fields.values()}
                whole = sum(parts, Decimal(0))
                totals = {whole, *(whole - part for part in parts)}
                found |= _combined(totals, parts | self.all[0].amounts) | scaled(totals, factors)
        return found

    def over_periods(self) -> set[Decimal]:
        """What the known amounts come to over a week, quarter or year, with any known rate off."""
        known = set(self.stated).union(*(source.amounts for source in self.all))
        if len(known) > _RECENT:
            return set()
        amounts = scaled(known, figures("3, 7, 12, 52"))
        rates = [rate for source in self.all for rate in source.factors if rate.unit == "%"]
        return amounts | scaled(amounts, rates)

    def give_in_one_step(
        self, amount: Decimal, beside: Sequence[Decimal], factors: Sequence[Figure]
    ) -> bool:
        """Whether an amount is a sum, difference or multiple of figures that belong together.

        Among all the numbers in sight some pair gives nearly any amount. So we combine only those
        `beside` it in its message, or those of one record.
        """
        near = set(beside)
        if is_sum_or_difference(amount, near, near) or amount in _totals(beside):
            return True
        if amount in scaled(near, factors) or amount in _remainders(beside):
            return True
        if amount != amount.to_integral_value():
            # Cents make a coincidence a hundred times rarer, so any figure may take part.
            known = set(self.stated).union(*(source.amounts for source in self.all))
            if is_sum_or_difference(amount, known, known) or amount in scaled(known, factors):
                return True
        return any(amount in source.totals for source in reversed(self.all))

    def ways(
        self, beside: Sequence[Decimal], factors: Sequence[Figure], named: Sequence[str]
    ) -> Iterator[set[Decimal]]:
        """The amounts that longer arithmetic gives, in sets from the likeliest to the least.

        `named` are the ids in the message, in order.
        """
        stated = list(dict.fromkeys(reversed(self.stated)))[:_RECENT]
        policy = self.all[0]
        records = [source for source in self.all[:0:-1] if not source.is_list and source.amounts]
        records = records[: 2 * _RECENT]
        ids = [word for word in named if _ID.fullmatch(word)]
        spoken_of = [record for record in records if any(id in record.ids for id in ids)] or records
        counts = [*factors, *(factor for record in spoken_of for factor in record.factors)]
        prices = self._prices()
        chosen = _repriced_runs([id for id in named if id in prices], prices)

        yield chosen
        # A fee, for as many as the user asked for.
        wanted = [count for said in self._from_user for count in said.factors]
        yield scaled(policy.amounts.intersection(beside), wanted, divide=False)
        for said in self._from_user[-1:]:
            yield scaled(policy.amounts, said.factors, divide=False)
        yield scaled(policy.amounts, factors or counts)
        for record in spoken_of:
            yield from _for_a_booking(record, prices, factors)
        yield scaled(chosen, factors or counts)
        yield _combined(set(beside[-2:]) or set(stated[:4]), set(stated[:4]))
        yield scaled(_totals(beside[-_SHORT_SERIES:]), factors) | scaled(stated[:4], counts)
        across = defaultdict(list)
        for record in reversed(records):
            for field, series in record.fields.items():
                across[field].append(sum(series, Decimal(0)))
        yield set().union(*(_totals(series) for field, series in across.items() if field != ("",)))
        yield runs(stated)

        # With few figures in sight, any of them may be combined.
        known = {*beside, *stated}.union(*(source.amounts for source in self.all[1:]))
        if len(known) <= _RECENT:
            fees = policy.amounts | scaled(policy.amounts, factors)
            yield scaled(known, [*counts, *policy.factors]) | _combined(known, known | fees)
            totals = _totals(beside).union(*(record.totals for record in records))
            yield scaled(totals, [*counts, *policy.factors]) | _combined(totals, known | fees)

    def _prices(self) -> _Prices:
        prices: _Prices = defaultdict(lambda: defaultdict(set))
        for source in self.all:
            for id, fields in source.records:
                for field, numbers in fields.items():
                    if max(numbers) > _LARGEST_COUNT * 2 or numbers[0] != int(numbers[0]):
                        prices[id][field].update(numbers)
        return prices


def _for_a_booking(
    record: Source, prices: _Prices, factors: Sequence[Figure]
) -> Iterator[set[Decimal]]:
    """What a record's parts come to at other prices, for all, and less what was paid."""
    if not record.is_json or len(record.amounts) > 30:
        return
    heads = [count for count in record.factors if count.unit == _LISTED]
    counts = heads or record.factors or factors
    sums = (sum(series, Decimal(0)) for series in record.fields.values())
    whole = {total for total in sums if total > _LARGEST_COUNT}
    kinds = defaultdict(list)
    for id, fields in record.records:
        kinds[tuple(fields)].append(id)
    other = set().union(*(_repriced(ids, prices) for ids in kinds.values())) - whole
    yield other | scaled(other | whole, counts, divide=False)
    yield _differences(other, whole)
    paid = whole | scaled(whole, counts, divide=False)
    yield _differences(scaled(other or whole, counts, divide=False), paid) | scaled(whole, counts)


def _repriced(ids: Sequence[str], prices: _Prices) -> set[Decimal]:
    """What some records come to together, for each field that they all have."""
    found: set[Decimal] = set()
    for field in list(prices[ids[0]]) if ids else ():
        choices = product(*(sorted(prices[id].get(field, ())) for id in ids))
        found.update(sum(choice, Decimal(0)) for choice in islice(choices, 50))
    return found


def _repriced_runs(ids: Sequence[str], prices: _Prices) -> set[Decimal]:
    found: set[Decimal] = set()
    for start in range(len(ids)):
        for length in range(1, 5):
            found |= _repriced(ids[start : start + length], prices)
    return found


def _remainders(series: Sequence[Decimal]) -> set[Decimal]:
    """What is left of each amount after some of those that follow it are taken off."""
    found = set()
    for at, left in enumerate(series):
        for part in series[at + 1 : at + _SHORT_SERIES]:
            left -= part
            found.add(left)
    return found


def _differences(some: set[Decimal], others: set[Decimal]) -> set[Decimal]:
    return {abs(one - other) for one in some for other in others}


def _by_field(value: object) -> dict[_FieldPath, list[Decimal]]:
    found = defaultdict(list)
    for field, number in _numbers(value):
        found[field].append(number)
    return found


def _combined(some: set[Decimal], others: set[Decimal]) -> set[Decimal]:
    sums = {one + other for one in some for other in others}
    return sums | _differences(some, others)


def _totals(series: Sequence[Decimal]) -> set[Decimal]:
    found = runs(series)
    if len(series) <= _SHORT_SERIES:
        for size in range(2, len(series)):
            found.update(sum(some, Decimal(0)) for some in combinations(series, size))
    return {abs(total) for total in found}


def _numbers(value: object, field: _FieldPath = ()) -> Iterator[tuple[_FieldPath, Decimal]]:
    """Each number in a tool's result, with the last two field names that lead to it."""
    if isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str) and not _MAY_BE_AN_AMOUNT.search(item):
                continue
            if name.replace("_", "").isalpha():
                yield from _numbers(item, (*field[-1:], name))
            else:  # the key is an id, not a field's name
                yield from _numbers(item, field)
    elif isinstance(value, list):
        for item in value:
            yield from _numbers(item, field)
    elif isinstance(value, str):
        yield from ((field, figure.value) for figure in figures(value))
    elif type(value) in (int, float):
        number = Decimal(str(value))
        if field and field[-1].lower().endswith("cents"):
            number /= 100
        yield field, to_cents(number)


def _described(value: object, about: str) -> Iterator[tuple[frozenset[str], Decimal]]:
    if isinstance(value, dict):
        names = [item for key, item in value.items() if key in _NAMING and isinstance(item, str)]
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _described(item, " ".join([about, *names, key]))
    elif isinstance(value, list):
        for item in value:
            yield from _described(item, about)
    elif type(value) in (int, float):
        number = abs(Decimal(str(value)))
        yield topics(about), to_cents(number / 100 if about.endswith("cents") else number)


def records_in(value: object) -> Iterator[dict[str, object]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if isinstance(item, _NESTED):
                yield from records_in(item)


def _factors(value: object) -> Iterator[Figure]:
    """A result's small whole numbers and rates, and the lengths of lists such as of people."""
    for record in records_in(value):
        for name, item in record.items():
            if isinstance(item, str):
                continue
            number = len(item) if isinstance(item, list) and not any(_numbers(item)) else item
            if isinstance(number, bool) or not isinstance(number, int | float):
                continue
            if "percent" in name or "pct" in name:
                yield Figure(Decimal(str(number)), "%", name, "stated")
            elif 0 < number < 1:
                yield Figure(Decimal(str(number)) * 100, "%", name, "stated")
            elif 1 <= number <= _LARGEST_COUNT and (record is value or "quant" in name):
                unit = _LISTED if isinstance(item, list) else ""
                yield Figure(Decimal(str(number)), unit, name, "stated")
