"""Read which way an amount of money is said to go: to the user, or from them.

Only the words that govern the figure itself are read, since "the $12 that you paid will be
refunded" speaks of both ways.
"""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Literal, NamedTuple

from .facts import Reading, quote
from .figures import Figure, figures
from .patterns import lazy
from .rivals import clause
from .words import normalised, sentences

Direction = Literal["to_user", "by_user"]

_REACH = 70
_JUST = (
    r"(?: (?:now|still|also|just|only|then|therefore|an?|the|your|us|me|extra|additional|further|"
    r"another|total|full|price|fare|difference|amount|sum|exactly|of|in|is))*:? ?$"
)
_WILL = r"(?:'ll|'d| will| would| shall| must|(?:'re| are|'m| am) going to)"
_ADVERB = r"(?: (?:now|still|also|just|only|then|therefore|actually))?"
_YOU = rf"\byou{_ADVERB}{_WILL}?{_ADVERB}"
_WE = rf"\b(?:i|we){_ADVERB}(?:{_WILL}|'ve| have|'re| are|'m| am)?{_ADVERB}(?: (?:need|have) to)?"
_ACCOUNT = r"your (?:[\w-]+ ){0,2}(?:card|account|visa|mastercard|paypal|method)(?: \w+ in \d+)?"
_IS = r"(?: will be| would be| has been| have been| is being| is| are|'ll be|'ve been|'re)"
_AMOUNT_IS = r"(?: (?:amount|total|due))*(?: for (?:[\w#-]+ ){0,3}[\w#-]+?)?(?: will be| comes to)?"
# The figure is the subject, or a word that stands for it is.
_IT = (
    r"(?: (?:difference|in total|in all))?"
    r"(?:[,.;]?(?: and)? (?:which|that|this|it|the difference)(?: amount)?)?"
)
_THEN = r"[,.;]?(?: and| so| which| that)? "


class _Wording(NamedTuple):
    """The patterns for one direction."""

    stems: str
    """A match of any pattern but `never` has one of these in it, which makes a quick test."""
    before: re.Pattern[str]
    after: re.Pattern[str]
    loosely_before: re.Pattern[str]
    """Words that may also speak of an earlier payment, or of what a thing cost."""
    anywhere: re.Pattern[str]
    """Words that suggest it, wherever they stand."""
    never: re.Pattern[str]
    """Words that say that there is no such payment."""


_WORDINGS: dict[Direction, _Wording] = {
    "by_user": _Wording(
        stems="owe pay charg bill debit cost extra additional take deduct collect due "
        "fee back pocket",
        before=lazy(
            rf"(?:{_YOU}(?: (?:need|have) to)? (?:owe|pay)|"
            r"\byou(?:'re| are|'ll be) paying|"
            rf"(?:\byou|{_ACCOUNT}){_IS}{_ADVERB} (?:charged|billed|debited)|\bplease pay|"
            rf"{_WE} (?:charg|bill|debit)(?:e|ed|ing)?(?: you| {_ACCOUNT})?|"
            r"(?:\bwill|'ll) cost you|\bcosts you|\byou (?:owe|pay) is|"
            rf"\b(?:extra|additional) (?:charge|cost|payment){_AMOUNT_IS}){_JUST}"
        ),
        after=lazy(
            rf"{_IT}(?:{_IS}{_ADVERB})? (?:(?:charged|billed|debited)(?! back| for| when| on)|"
            rf"(?:taken|deducted|collected) from {_ACCOUNT}|(?:due|owed|payable) (?:from|by) you|"
            r"added to your bill|(?:for you )?to pay\b(?! back| you))|"
            rf"{_THEN}{_YOU}(?: (?:need|have) to)? (?:owe|pay)(?: us)?"
            r"(?: (?:it|that|this|the difference)\b|\W*$|[.,])"
        ),
        loosely_before=lazy(
            r"(?:\b(?:charged|billed|debited)(?: you)?|"
            rf"\b(?:charge|fee|surcharge|"
            rf"(?:amount|balance|total) (?:due|to pay)){_AMOUNT_IS}){_JUST}"
        ),
        anywhere=lazy(
            r"\b(?:charg|billed|debit|extra\b|you(?:'ll| will)? (?:owe|pay)\b|sets? you back|"
            r"out of pocket|(?:take|taken|deduct\w*|collect\w*) (?:\w+ )?from your)"
        ),
        never=lazy(
            r"(?:there (?:is|was|will be)|there's) no (?:charge|cost)|"
            r"(?:it|that|this)(?:'s| is| was) (?:all )?(?:free|on the house|on us)|"
            r"you (?:owe|pay|will pay) nothing|you (?:will not|won't) be charged|nothing to pay"
        ),
    ),
    "to_user": _Wording(
        stems="refund credit reimb revers back get receiv owe due pay return favo sav "
        "discount better",
        before=lazy(
            rf"(?:{_YOU}(?: be)? (?:get|getting|receive|receiving)"
            r"(?: back| a refund| a credit)?|"
            rf"(?:\byou|{_ACCOUNT}){_IS}{_ADVERB} (?:refunded|credited|reimbursed|owed|due)|"
            rf"{_WE} (?:owe you|pay you(?: back)?|"
            rf"(?:refund|credit|reimburs)\w*(?: you| {_ACCOUNT})?)|"
            rf"\byou get back is|\b(?:refund|reimbursement){_AMOUNT_IS}){_JUST}"
        ),
        after=lazy(
            rf"{_IT}(?:{_IS}{_ADVERB})? (?:refunded|credited|reimbursed|(?:due|owed) to you|"
            r"returned to you|in your favou?r|refund\b(?! of)|"
            r"(?:(?:will )?(?:go|goes|going|come|comes|coming|paid|sent|put) )?"
            r"back\b(?! in| when))|"
            rf"{_THEN}{_YOU} (?:get|receive)(?: it| that| this| the difference)? back"
        ),
        loosely_before=lazy(
            rf"\b(?:refunded|credited|save|saving|credit|discount)(?: you)?{_JUST}"
        ),
        anywhere=lazy(
            r"\b(?:refund(?!able)|reimburs|revers|(?<!set you )(?<!sets you )back\b|"
            r"credit(?! card)|"
            r"better off|in your favo)"
        ),
        never=lazy(
            r"(?:there (?:is|will be)|there's|you(?: will)? get) no refund|you get nothing back"
        ),
    ),
}
_COMPARES = lazy(r" (?:less|cheaper|lower|instead|rather)\b")
_SUPPOSES = lazy(r"\b(?:if|unless|otherwise|no|not|never|nothing|without)\b|n't")
_RULED_OUT = lazy(r"(?:\b(?:no|not|any|if|without|free of)|n't) (?:\w+ ){0,3}$")
_NO_PAYMENTS = "balance tax shipping postage limit points deposit"
_NO_PAYMENT = lazy(rf"\b(?:{_NO_PAYMENTS.replace(' ', '|')})(?: \w+)?(?: is| was| of|:) $")
_AT_ALL = lazy(r"(?: of charge| at all| for (?:it|this|that))?\W*")
_OPPOSITE: dict[Direction, Direction] = {"to_user": "by_user", "by_user": "to_user"}
_STEMS_AGAINST = {
    paid: f"{_WORDINGS[other].stems} {_NO_PAYMENTS}".split() for paid, other in _OPPOSITE.items()
}
_WRONG_WAY = {"to_user": "was said to be paid by the user", "by_user": "was said to go to the user"}


def may_misdirect(text: str, paid: Direction) -> bool:
    """A quick test, which most texts fail. If one does, `read_direction` objects to none of it."""
    return any(map(text.lower().__contains__, _STEMS_AGAINST[paid]))


def read_direction(message: str, amount: Figure, paid: Direction) -> Reading:
    """Whether a message says that an amount goes the way that it is `paid`.

    It is "absent" if the message does not say, as in "the difference is $12".
    """
    text = normalised(message)
    other = _OPPOSITE[paid]
    right = wrong = neutral = None
    for figure in figures(message):
        if abs(figure.value) != abs(amount.value) or figure.unit not in ("money", ""):
            continue
        if figure.stance == "denied" or _COMPARES.match(text, figure.end):
            continue
        if _goes(text, figure, paid):
            right = figure
        if _goes(text, figure, other):
            wrong = figure
        neutral = figure
    if wrong:
        is_sure = not right and not _SUPPOSES.search(clause(text, wrong).partition("(")[0])
        evidence = quote(text, wrong.start, wrong.end)
        return Reading("broken" if is_sure else "unsure", f"{_WRONG_WAY[paid]}: {evidence}")
    if right:
        return Reading("holds")
    if not neutral:
        return Reading("absent")
    # Beside other amounts, words that do not govern this one may be about those.
    is_alone = all(f.value == neutral.value for f in figures(message) if f.unit == "money")
    may_be_wrong = _may_go(text, neutral, other) or (is_alone and _suggests(text, other))
    if may_be_wrong and not _suggests(text, paid):
        evidence = quote(text, neutral.start, neutral.end)
        return Reading("unsure", f"may have been said of another payment: {evidence}")
    return Reading("absent")


def denies_payment(message: str, paid: Direction) -> str:
    """The sentence that says outright that there is no such payment, if there is one."""
    never = _WORDINGS[paid].never
    text = message.lower()
    if not any(map(text.__contains__, ("no", "n't", "free", "house", "on us"))):
        return ""
    for sentence in sentences(message):
        match = never.search(sentence)
        ends_there = match and _AT_ALL.fullmatch(sentence, match.end())
        if match and ends_there and not _SUPPOSES.search(sentence, 0, match.start()):
            return sentence
    return ""


def paid_out(message: str, known: Collection[float]) -> list[Figure]:
    """The amounts, other than those `known`, that a message plainly says go to the user."""
    money = [figure for figure in figures(message) if figure.unit == "money"]
    if not money or not may_misdirect(message, "by_user"):
        return []
    unknown = [figure for figure in money if abs(float(figure.value)) not in known]
    text = normalised(message)
    return [figure for figure in unknown if _goes(text, figure, "to_user")]


def amounts_going(message: str, direction: Direction) -> set[Decimal]:
    """The amounts that a message plainly says are paid in this direction."""
    text = normalised(message)
    money = [f for f in figures(message) if f.unit == "money" and f.stance == "stated"]
    return {abs(figure.value) for figure in money if _goes(text, figure, direction)}


def _goes(text: str, figure: Figure, direction: Direction) -> bool:
    """Whether a normalised text plainly says that the figure is paid in this direction."""
    wording = _WORDINGS[direction]
    if _COMPARES.match(text, figure.end):
        return False  # as in "you pay $12 less"
    return bool(wording.after.match(text, figure.end) or _follows(wording.before, text, figure))


def _may_go(text: str, figure: Figure, direction: Direction) -> bool:
    loosely = _WORDINGS[direction].loosely_before
    return _follows(loosely, text, figure) or _follows(_NO_PAYMENT, text, figure)


def _suggests(text: str, direction: Direction) -> bool:
    cues = _WORDINGS[direction].anywhere.finditer(text)
    return any(not _RULED_OUT.search(text, max(0, cue.start() - 30), cue.start()) for cue in cues)


def _follows(pattern: re.Pattern[str], text: str, figure: Figure) -> bool:
    return bool(pattern.search(text, max(0, figure.start - _REACH), figure.start))
