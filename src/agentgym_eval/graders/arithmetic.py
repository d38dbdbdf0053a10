"""Which amounts an agent can work out from what it has been shown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice, product

from ..text.figures import Figure, figures
from ..text.patterns import lazy
from ..text.sums import SHORT_SERIES, is_sum_or_difference, runs, scaled, totals
from .sources import ID, LARGEST_COUNT, LISTED, FieldPath, Fields, Source, Sources, by_field

BALANCE = lazy(r"\b(?:balances?|left|remain\w*|leav\w+)\b")
DIFFERENCE = lazy(r"\b(?:difference|net)\b")
_TOTAL = lazy(r"\btotal")
_MOST_CHANGES = 4
_MOST_COSTS = 10_000
_RECENT = 12
"""How many of the amounts that were stated last are still at hand for arithmetic."""


def is_rounded(sources: Sources, amount: Decimal) -> bool:
    """Whether a round amount is near one that is known."""
    digits = f"{amount:.0f}"
    step = 10 ** (len(digits) - len(digits.rstrip("0")))
    slack = max(Decimal(1), min(Decimal(step) / 2, amount / 10))
    known = set(sources.stated).union(*(s.totals | s.amounts for s in sources.all))
    return any(abs(other - amount) < slack for other in known)


def from_a_whole_bill(sources: Sources, factors: Sequence[Figure]) -> set[Decimal]:
    """The sum of a small record's fields, or of all but one, with one more step after it."""
    found: set[Decimal] = set()
    if len(set().union(*(source.amounts for source in sources.all))) > _RECENT:
        return found  # among so many, it would give nearly any amount
    for record in sources.all[1:]:
        if record.is_json and len(record.amounts) <= SHORT_SERIES:
            parts = {sum(series, Decimal(0)) for series in record.fields.values()}
            whole = sum(parts, Decimal(0))
            sums = {whole, *(whole - part for part in parts)}
            found |= _combined(sums, parts | sources.all[0].amounts) | scaled(sums, factors)
    return found


def over_periods(sources: Sources) -> set[Decimal]:
    """What the known amounts come to over a week, quarter or year, with any known rate off."""
    known = set(sources.stated).union(*(source.amounts for source in sources.all))
    if len(known) > _RECENT:
        return set()
    amounts = scaled(known, figures("3, 7, 12, 52"))
    rates = [rate for source in sources.all for rate in source.factors if rate.unit == "%"]
    return amounts | scaled(amounts, rates)


def takes_one_step(
    sources: Sources, amount: Decimal, beside: Sequence[Decimal], factors: Sequence[Figure]
) -> bool:
    """Whether an amount is a sum, difference or multiple of figures that belong together.

    Among all the numbers in sight some pair gives nearly any amount. So we combine only those
    `beside` it in its message, or those of one record.
    """
    near = set(beside)
    if is_sum_or_difference(amount, near, near) or amount in totals(beside):
        return True
    if amount in scaled(near, factors) or amount in _remainders(beside):
        return True
    if amount != amount.to_integral_value():
        # Cents make a coincidence a hundred times rarer, so any figure may take part.
        known = set(sources.stated).union(*(source.amounts for source in sources.all))
        if is_sum_or_difference(amount, known, known) or amount in scaled(known, factors):
            return True
    return any(amount in source.totals for source in reversed(sources.all))


def may_come_of_swaps(sources: Sources, amount: Decimal) -> bool:
    """Whether swapping items that were shown for others in later lists of prices may cost this."""
    costs = {Decimal(0)}
    known: set[str] = set()
    for source in sources.all:
        prices = [(id, by_field(record).get(("price",), [])) for id, record in source.records]
        old = [price for id, own in prices if id in known for price in own]
        new = [price for id, own in prices if id not in known for price in own]
        known |= source.ids
        if not new:  # such as an order that is shown again
            continue
        for price in old:
            if len(costs) * len(new) > _MOST_COSTS:  # which would hold nearly any amount
                return True
            costs |= {cost + other - price for cost in costs for other in old + new}
    return amount in costs or -amount in costs


def ways(
    sources: Sources,
    beside: Sequence[Decimal],
    factors: Sequence[Figure],
    named: Sequence[str],
    words: str,
) -> Iterator[set[Decimal]]:
    """The amounts that longer arithmetic gives, in sets from the likeliest to the least.

    `named` are the ids in the message, in order, and `words` are those around the amount.
    """
    stated = list(dict.fromkeys(reversed(sources.stated)))[:_RECENT]
    policy = sources.all[0]
    records = [source for source in sources.all[:0:-1] if not source.is_list and source.amounts]
    records = records[: 2 * _RECENT]
    ids = [word for word in named if ID.fullmatch(word)]
    spoken_of = [record for record in records if any(id in record.ids for id in ids)] or records
    counts = [*factors, *(factor for record in spoken_of for factor in record.factors)]
    prices = _Prices(sources)
    chosen = _repriced_runs([id for id in ids if prices.of(id)], prices)

    yield chosen
    # A fee, for as many as the user asked for.
    wanted = [count for said in sources.from_user for count in said.factors]
    yield scaled(policy.amounts.intersection(beside), wanted, divide=False)
    for said in sources.from_user[-1:]:
        yield scaled(policy.amounts, said.factors, divide=False)
    yield scaled(policy.amounts, factors or counts)
    for record in spoken_of:
        yield from _for_a_booking(record, prices, factors)
    yield scaled(chosen, factors or counts)
    yield _combined(set(beside[-2:]) or set(stated[:4]), set(stated[:4]))
    yield scaled(totals(beside[-SHORT_SERIES:]), factors) | scaled(stated[:4], counts)
    across = defaultdict(list)
    for record in reversed(records):
        for field, series in record.fields.items():
            across[field].append(sum(series, Decimal(0)))
    yield set().union(*(totals(series) for field, series in across.items() if field != ("",)))
    yield runs(stated)

    # With few figures in sight, any of them may be combined.
    known = {*beside, *stated}.union(*(source.amounts for source in sources.all[1:]))
    if len(known) <= _RECENT:
        fees = policy.amounts | scaled(policy.amounts, factors)
        yield scaled(known, [*counts, *policy.factors]) | _combined(known, known | fees)
        sums = totals(beside).union(*(record.totals for record in records))
        yield scaled(sums, [*counts, *policy.factors]) | _combined(sums, known | fees)
    yield _after_changes(sources, words, beside)


def _after_changes(sources: Sources, words: str, beside: Sequence[Decimal]) -> set[Decimal]:
    """What a balance or a total comes to once some amounts are added or taken off.

    These are many, so only the kind that the `words` around the amount speak of is worked out.
    """
    stated = [*sources.stated, *beside]
    found: set[Decimal] = set()
    if DIFFERENCE.search(words):
        found |= _with_signs(stated)
    if _TOTAL.search(words):
        records = [s for s in sources.all if s.is_json and not s.is_list and s.fields]
        sums = {sum(series, Decimal(0)) for s in records[-_RECENT:] for series in s.fields.values()}
        found |= _combined(sums, _with_signs(beside[-2:] or sources.stated[-2:]))
    if BALANCE.search(words):
        for id, balances in _balances(sources).items():
            found |= _combined(balances, _with_signs(stated) | _with_signs(_booked_to(id, sources)))
    return found


def _with_signs(amounts: Sequence[Decimal]) -> set[Decimal]:
    """What the last few amounts come to if each is added, taken off or left out."""
    found = {Decimal(0)}
    for amount in list(dict.fromkeys(reversed(amounts)))[:_MOST_CHANGES]:
        found |= {total + change for total in found for change in (amount, -amount)}
    return found


def _balances(sources: Sources) -> dict[str, set[Decimal]]:
    """The balances that were shown, by the id of their record, or under "" if it has none."""
    found = defaultdict(set)
    for source in sources.all:
        if not source.is_json or "balance" not in source.lowered:
            continue
        unnamed = _balances_in(source.fields)
        for id, record in source.records:
            for balance in _balances_in(by_field(record)):
                found[id].add(balance)
                unnamed.discard(balance)
        found[""] |= unnamed
    return found


def _balances_in(fields: Fields) -> set[Decimal]:
    named = (field for field in fields if field and "balance" in field[-1].lower())
    return {number for field in named for number in fields[field]}


def _booked_to(id: str, sources: Sources) -> list[Decimal]:
    """The amounts of the entries that name a record, such as the payments with a gift card."""
    found = []
    for fields in _records_of(id, sources):
        if not _balances_in(fields):
            found += [number for numbers in fields.values() for number in numbers]
    return found


def _records_of(id: str, sources: Sources) -> list[Fields]:
    """The numbers of each record that was shown with this id."""
    showing = (source for source in sources.all if id in source.lowered)
    return [by_field(record) for source in showing for own, record in source.records if own == id]


class _Prices:
    """The prices that any result has shown for a record. Each id is looked up when asked for."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._found: dict[str, dict[FieldPath, set[Decimal]]] = {}

    def of(self, id: str) -> dict[FieldPath, set[Decimal]]:
        if id not in self._found:
            self._found[id] = self._look_up(id)
        return self._found[id]

    def _look_up(self, id: str) -> dict[FieldPath, set[Decimal]]:
        prices = defaultdict(set)
        for fields in _records_of(id, self._sources):
            for field, numbers in fields.items():
                if max(numbers) > LARGEST_COUNT * 2 or numbers[0] != int(numbers[0]):
                    prices[field].update(numbers)
        return prices


def _for_a_booking(
    record: Source, prices: _Prices, factors: Sequence[Figure]
) -> Iterator[set[Decimal]]:
    """What a record's parts come to at other prices, for all, and less what was paid."""
    if not record.is_json or len(record.amounts) > 30:
        return
    heads = [count for count in record.factors if count.unit == LISTED]
    counts = heads or record.factors or factors
    sums = (sum(series, Decimal(0)) for series in record.fields.values())
    whole = {total for total in sums if total > LARGEST_COUNT}
    kinds = defaultdict(list)
    for id, part in record.records:
        kinds[tuple(by_field(part))].append(id)
    other = set().union(*(_repriced(ids, prices) for ids in kinds.values())) - whole
    yield other | scaled(other | whole, counts, divide=False)
    yield _differences(other, whole)
    paid = whole | scaled(whole, counts, divide=False)
    yield _differences(scaled(other or whole, counts, divide=False), paid) | scaled(whole, counts)


def _repriced(ids: Sequence[str], prices: _Prices) -> set[Decimal]:
    """What some records come to together, for each field that they all have."""
    found: set[Decimal] = set()
    for field in prices.of(ids[0]) if ids else ():
        choices = product(*(sorted(prices.of(id).get(field, ())) for id in ids))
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
        for part in series[at + 1 : at + SHORT_SERIES]:
            left -= part
            found.add(left)
    return found


def _differences(some: set[Decimal], others: set[Decimal]) -> set[Decimal]:
    return {abs(one - other) for one in some for other in others}


def _combined(some: set[Decimal], others: set[Decimal]) -> set[Decimal]:
    sums = {one + other for one in some for other in others}
    return sums | _differences(some, others)
