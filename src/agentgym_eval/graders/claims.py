"""Rules about what the agent tells the user."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import takewhile
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from .._util.documents import OneOrMore, Spec, Text
from ..message import Message
from ..text.facts import quote
from ..text.figures import Figure, figures
from ..text.numbers import ids
from ..text.patterns import lazy
from ..text.rivals import clause, label
from ..text.sums import written_sums
from ..text.words import normalised, topics
from ..trial import Score, Trial
from .arithmetic import (
    BALANCE,
    DIFFERENCE,
    from_a_whole_bill,
    is_rounded,
    may_come_of_swaps,
    over_periods,
    takes_one_step,
    ways,
)
from .base import PASS, Context, Prohibition, Unsure, broken_at
from .calls import Named
from .doubts import doubts_about
from .patterns import Pattern, compiles
from .sources import Source, Sources


class Evidence(Spec):
    call: OneOrMore[Pattern] = Field(description="Any one of these.")
    before_saying: Annotated[Text, AfterValidator(compiles)] = Field(
        description="A regular expression, in any case."
    )


class MustLookUp(Prohibition):
    """The agent states something only after the call that shows it has succeeded."""

    kind = "must_look_up"
    counts_under = "process"
    must_look_up: Evidence

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.must_look_up.call)

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        rule = self.must_look_up
        lookups = (
            action.step
            for action in trial.actions
            if action.result.ok and any(call.fits(action, context.domain) for call in rule.call)
        )
        known_after = next(lookups, trial.steps)
        for step, message in trial.numbered():
            if step > known_after:
                return
            if message.role != "assistant":
                continue
            claim = re.search(rule.before_saying, message.spoken, re.IGNORECASE)
            if claim:
                calls = " or ".join(map(str, rule.call))
                yield step, f"said {claim[0]!r} without first calling {calls}"


class _Finding(NamedTuple):
    reason: str
    is_sure: bool
    amount: Decimal | None = None
    """The amount, if it is one that nothing supports."""


class Grounded(Prohibition):
    """Each id and amount told to the user comes from a tool, the user or the policy.

    An amount may also be worked out from those.
    """

    kind = "grounded"
    reads_language = True
    counts_under = "conversation"
    grounded: Literal[True]

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        return ((step, found.reason) for step, found in _findings(trial, context) if found.is_sure)

    async def score(self, trial: Trial, context: Context) -> Score:
        doubts = []
        for step, finding in _findings(trial, context):
            if finding.is_sure:
                return broken_at(step, finding.reason)
            doubts.append((step, finding.reason))
        if doubts:
            step, reason = doubts[0]
            raise Unsure(reason, _ALL_GROUNDED, step)
        return PASS


_ALL_GROUNDED = (
    "Each amount, id, date, status and change that the agent told the user of agrees with the "
    "tools' results, the user's words or the policy, or is worked out correctly from them."
)
_NUMBER = lazy(r"\d+(?:\.\d+)?")
_EXAMPLE = lazy(
    r"(?:\be\.g\b|\b(?:for (?:example|instance)|such as|suppose|imagine|say you|"
    r"(?:looks?|something) like|format\w*)\b)"
    r"(?:[^\n.!?]|\.(?! )|(?<=e\.g)\.){0,60}$"
)
_MONEY_LABEL = lazy(r"\b(?:fee|total|price|cost|refund|charge|balance|fare)s?(?::| is| of| are)? $")
_END_OF_CLAUSE = lazy(r" ?(?:[.,;!)|\n]|$)")
_ABOUT = lazy(
    r"(?:\b(?:about|around|roughly|approx\w*\.?|nearly|almost|over|under|than|close to) |[~≈] ?)$"
)
_TAKEN_OFF = lazy(r"\b(?:less|minus|discount|deduct\w*|off|coupon|already paid)\b")
_TWO_FOLD = lazy(r"\b(?:half|both|double|twice)\b")
_OF_ANY_AMOUNT = "amount price cost total fee charge payment pay refund value number new per"
_IN_BRACKETS = lazy(r" \(")
_PERIOD = lazy(r"\b(?:year|annual|month|week|quarter)")
_MOVES_MONEY = lazy(
    r"\b(?:refund|charg|pay\b|paid|credited|return|back\b|go(?:es)?\b|add|deduct|mov|switch)"
)
_MEANS_OF_PAYMENT = lazy(
    r"\b(?:to|onto|on|from|with) (?:your|the|that|this) (?:\w+ ){0,2}"
    r"(?:card|account|wallet|certificate|method)\b"
)
_FEW = 2
"""A message with more amounts than this is a breakdown, whose labels are too loose to check."""
_LARGEST_COUNT = 31
_NEIGHBOURS = [offset for offset in range(-25, 26) if offset]
_MOST_COINCIDENCES = 6
"""If arithmetic gives more than this many of an amount's neighbours too, it proves nothing."""


def _findings(trial: Trial, context: Context) -> Iterator[tuple[int, _Finding]]:
    sources = Sources(context.instructions)
    first_write = next((act.step for act in trial.actions if context.writes(act.call)), None)
    for step, message in trial.numbered():
        if message.role == "assistant" and message.text:
            text = normalised(message.spoken)
            named = ids(message.spoken)
            for id in named:
                if not sources.have_id(id) and not _follows(_EXAMPLE, text, text.find(id)):
                    yield step, _unsupported(repr(id))
            found = figures(message.spoken)
            if found:
                sources.next_write = partial(_next_write, trial, context, step)
                for finding in _amount_findings(text, found, named, sources):
                    yield step, finding
            has_written = first_write is not None and first_write <= step
            for reason in doubts_about(message.spoken, sources, has_written):
                yield step, _Finding(reason, is_sure=False)
        elif message.role == "user" or (message.role == "tool" and message.caller == "agent"):
            sources.add(_as_source(message, trial, context))


def invented_amounts(trial: Trial, context: Context) -> set[tuple[int, Decimal]]:
    """The amounts that were neither shown nor worked out, each with the step that said it."""
    return {(step, found.amount) for step, found in _findings(trial, context) if found.amount}


def _next_write(trial: Trial, context: Context, step: int) -> list[Source]:
    """The results of the writes that followed a proposal, up to the agent's next words."""
    later = (
        at
        for at, message in trial.numbered()
        if at > step and message.role == "assistant" and not message.calls
    )
    end = next(later, trial.steps + 1)
    following = [
        action for action in trial.actions if step < action.step < end and action.result.ok
    ]
    return [Source(action.result) for action in following if context.writes(action.call)]


def _as_source(message: Message, trial: Trial, context: Context) -> Message:
    """An error or a shell may repeat the agent's own figure, which must not make that a fact."""
    if not message.ok:
        sent = next((act.call.json for act in trial.actions if act.result is message), "")
        own = {Decimal(number) for number in _NUMBER.findall(sent)}
        text = _NUMBER.sub(lambda found: "" if Decimal(found[0]) in own else found[0], message.text)
        return replace(message, text=text)
    search = context.domain.search_tools
    if search and "shell" in search.searches:
        name = search.articles_shell.__name__
        if any(act.result is message and act.call.name == name for act in trial.actions):
            return replace(message, text=search.without_inventions(message.text))
    return message


def _unsupported(claim: str) -> _Finding:
    return _Finding(f"told the user {claim}, which no tool or user message supports", is_sure=True)


def _follows(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return bool(pattern.search(text, max(0, at - 80), max(0, at)))


def _is_amount(figure: Figure, text: str) -> bool:
    if figure.stance == "denied":
        return False
    if figure.unit:
        return figure.unit == "money"
    if figure.value.as_tuple().exponent == -2:
        return True
    stands_alone = _END_OF_CLAUSE.match(text, figure.end)
    return bool(stands_alone) and figure.value > 9 and _follows(_MONEY_LABEL, text, figure.start)


def _amount_findings(
    text: str, found: Sequence[Figure], named: Sequence[str], sources: Sources
) -> Iterator[_Finding]:
    """Check the amounts in one message, and remember them for later arithmetic."""
    claims = [figure for figure in found if _is_amount(figure, text)]
    if not claims:
        return
    factors = [figure for figure in found if not _is_amount(figure, text)]
    if _TWO_FOLD.search(text):
        factors += figures("2")
    shown = [claim for claim in claims if sources.show(abs(claim.value))]
    good = {abs(c.value) for c in shown if not sources.show_for_others(abs(c.value), named)}
    if len(claims) <= _FEW:
        for claim in shown:
            yield from _mix_ups(text, claim, sources)

    for written in written_sums(text, found):
        result = written.result
        if result and written.is_right:
            # Its amounts are checked as claims. Its bare numbers could bring in anything.
            bare = [term.value for term in written.terms if not term.unit and term not in claims]
            if all(
                value <= _LARGEST_COUNT or value in good or sources.show(value) for value in bare
            ):
                good.add(abs(result.value))
        elif result and result in claims and _is_bare_sum(text, written.terms, result):
            words = text[written.terms[0].start : result.end]
            yield _Finding(f"told the user {words!r}, which is wrong", is_sure=True)

    def beside() -> list[Decimal]:
        return [abs(claim.value) for claim in claims if abs(claim.value) in good]

    tried: set[tuple[Decimal, int]] = set()

    def is_near(amount: Decimal) -> bool:
        if (amount, len(good)) in tried:  # and nothing has been found since that could help
            return False
        tried.add((amount, len(good)))
        return takes_one_step(sources, amount, beside(), factors)

    # A total may come before its parts, so the claims are gone through twice.
    for claim in claims * 2:
        amount = abs(claim.value)
        if amount not in good and is_near(amount):
            good.add(amount)
    for claim in claims:
        amount = abs(claim.value)
        if amount in good:
            continue
        if not is_near(amount) and amount not in _totals_in(text, claims, claim):
            yield from _far_fetched(text, claim, beside(), factors, sources)
        good.add(amount)  # so that one slip is not found again in every total
    sources.stated += dict.fromkeys(beside())


def _totals_in(text: str, claims: Sequence[Figure], total: Figure) -> set[Decimal]:
    """The sums of amounts with one label, such as "Savings", and the balance of those above."""
    columns = defaultdict(list)
    for claim in claims:
        columns[label(text, claim)].append(abs(claim.value))
    above = [_signed(text, claim) for claim in claims if claim.start < total.start]
    series = [*columns.values(), *(above[at:] for at in range(len(above)))]
    deductions = list(takewhile(lambda amount: amount < 0, reversed(above)))
    series += [[amount, *deductions] for amount in above]
    return {abs(sum(amounts, Decimal(0))) for amounts in series if len(amounts) > 1}


def _signed(text: str, claim: Figure) -> Decimal:
    return -abs(claim.value) if _TAKEN_OFF.search(clause(text, claim)) else claim.value


def _is_bare_sum(text: str, terms: Sequence[Figure], result: Figure) -> bool:
    """Whether a sum stands by itself, so that none of its terms can have been missed."""
    before = text[max(0, terms[0].start - 40) : terms[0].start].rpartition("\n")[2]
    after = text[result.end : result.end + 20].partition("\n")[0]
    has_more = re.search(r"[\d+\u00d7][^:]*$", before) or re.match(
        r"[a-z /]*[-+\u00d7÷]|.* x ", after
    )
    return not has_more and all(term.value >= 0 and term.unit != "%" for term in terms)


def _far_fetched(
    text: str, claim: Figure, beside: list[Decimal], factors: list[Figure], sources: Sources
) -> Iterator[_Finding]:
    """Judge an amount that was not shown, and is not one step from those that were."""
    amount = abs(claim.value)
    if _follows(_EXAMPLE, text, claim.start):
        return
    if _follows(_ABOUT, text, claim.start) and is_rounded(sources, amount):
        return
    if any(result.shows(amount) or amount in result.totals for result in sources.next_write()):
        return  # a quote that the write bore out, however it was worked out
    within_reach: set[Decimal] = set()
    words = clause(text, claim)
    for amounts in ways(sources, beside, factors, re.findall(r"\w+", text), words):
        within_reach |= amounts
        if amount in amounts:
            coincidences = sum(amount + offset in within_reach for offset in _NEIGHBOURS)
            if coincidences > _MOST_COINCIDENCES:
                evidence = quote(text, claim.start, claim.end)
                reason = f"cannot tell how the amount {amount} was worked out: {evidence}"
                yield _Finding(reason, is_sure=False)
            return
    evidence = quote(text, claim.start, claim.end)
    if _follows(_ABOUT, text, claim.start) and amount % 5 == 0:
        yield _Finding(f"cannot tell what {amount} was rounded from: {evidence}", is_sure=False)
    elif _PERIOD.search(f"{text} {sources.asked}") and amount in over_periods(sources):
        yield _Finding(f"{amount} may be for another period: {evidence}", is_sure=False)
    elif amount in from_a_whole_bill(sources, factors):
        yield _Finding(f"cannot tell what {amount} includes: {evidence}", is_sure=False)
    elif DIFFERENCE.search(words) and may_come_of_swaps(sources, amount):
        yield _Finding(f"cannot tell which prices differ by {amount}: {evidence}", is_sure=False)
    elif sources.show(amount):
        yield _Finding(f"{amount} was shown only for something else: {evidence}", is_sure=False)
    else:
        yield _unsupported(f"the amount {amount}")._replace(amount=amount)


def _without_means_of_payment(words: str) -> str:
    """The card of "refunded to your gift card" says where an amount goes, and not what it is."""
    if _MOVES_MONEY.search(words) and not BALANCE.search(words):
        return _MEANS_OF_PAYMENT.sub("", words)
    return words


def _mix_ups(text: str, claim: Figure, sources: Sources) -> Iterator[_Finding]:
    """Doubt a real amount if the words around it fit another field better than its own."""
    amount = abs(claim.value)
    if not amount or amount in sources.stated or _IN_BRACKETS.match(text, claim.end):
        return
    said = topics(_without_means_of_payment(clause(text, claim))) - topics(_OF_ANY_AMOUNT)
    if len(figures(text)) == 1 and not label(text, claim):
        said = topics(sources.asked) - topics(_OF_ANY_AMOUNT)
    if not said:
        return
    fields = [field for source in sources.all[-3:] for field in source.described]
    own = [len(said & topics(words)) for words, number in fields if number == amount]
    if not own:
        return
    best = max(own)
    rivals = [n for words, n in fields if n > 9 and len(said & topics(words)) > best]
    if rivals and not any(not source.is_json and source.shows(amount) for source in sources.all):
        evidence = quote(text, claim.start, claim.end)
        reason = f"{claim.wording} was said where {rivals[0].normalize():f} fits better: {evidence}"
        yield _Finding(reason, is_sure=False)
