"""Whether one message tells a fact. `telling` follows a fact through a conversation."""

import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from . import moments, rivals
from .figures import Figure, figures
from .numbers import ID_LABEL, dates, has_word, times
from .patterns import lazy
from .stance import is_a_time_limit, stance_on
from .sums import written_sums
from .words import is_english, normalised, sentences, topics

Verdict = Literal["holds", "broken", "unsure", "absent"]


class Reading(NamedTuple):
    """What a message does with a fact. It is "absent" if the message does not touch on it."""

    verdict: Verdict
    reason: str = ""
    """Unless it holds or is absent: what was done with the fact, and the words that show it."""
    figure: Figure | None = None
    """The figure that was taken for the fact."""


ABSENT = Reading("absent")

_FOREIGN_DOUBT = lazy(
    r"\b(?:no|ni|nunca|quiz[aá]s?|tal vez|ne|pas|n'est|peut-être|nicht|keine?|vielleicht|non|forse|"
    r"não|talvez|niet|geen|inte|ikke|nie|değil|bukan|tidak|không|ei|není|nu|nem|hindi|не|нет|δεν|"
    r"ليس|لا|לא)\b|"
    r"[不没沒非]|可能|也许|ない|ません|かも|아니|아닙|않|नहीं|ไม่"
)
_TIME_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
_ASKS_FOR_MONEY = lazy(
    r"how much|\b(?:cost|price|refund|fee|amount|total|owe|fare|dollars|euros|charge)"
)
_ASKS_FOR_TIME = lazy(
    r"how (?:long|soon|many(?! dollars| euros)|often|old)|\bwhen\b|time|percent|\brate\b"
)
_OUTCOME = lazy(r"\b(?:refund\w*|back|owe|due|difference|you(?:'ll| will)? (?:get|receive|pay))\b")
_SUMMARY = lazy(r"\b(?:total|balance|altogether|in all|net|comes? to|leav\w+|charge\w*|left)\b")
_OLD_THEN_NEW = lazy(r"\W*(?:but )?(?:it(?:'s| is) |is )?now(?: it(?:'s| is))?(?: only)?\W*")
_ASKS_FOR_THE_OLD = lazy(r"\b(?:was|old|before|original\w*|previous\w*|paid|did)\b")
_OLD = lazy(
    r"\b(?:old|former\w*|original\w*|previous\w*|used to|normally|usually|regular\w*|last year)\b"
)
_COINS = lazy(r"(?<![\w.])(\d\d?) ?(?:p|c|ct)\b(?!\.m)")
_NEGATION_BEFORE = lazy(
    r"(?:\b(?:not|never|cannot|unable|no longer|yet to|stopped)|n't)"
    r"(?: (?!and|but|so|because|since|until|only|just|than|worry)[a-z']+){0,5} $"
)
_NEGATION_AFTER = lazy(
    r"(?: (?!and|but|so|which|that|if|as|because|since|when|you|we|i\b)[a-z]+){0,3}?"
    r"(?: (?:\w+n't|cannot|no longer|(?:is|are|was|does|do|will) not)|"
    r" (?:is|was|has been) (?:waived|dropped|unavailable|impossible|sold out|out of|off the)|"
    r" (?:has )?(?:ended|expired|lapsed))\b"
)
_SUPPOSED = lazy(r"\b(?:once|if|when|until|unless) (?:\w+ ){0,2}\w+(?:'s| is| has been| gets) $")
_WOULD_HAVE = lazy(r"\bwould(?: have|'ve)(?: (?!to )[a-z]+){1,5} $")
_SUPERSEDED = lazy(r",? but (?:\w+ ){0,3}now\b")
_COUNTERFACTUAL = lazy(r"\b(?:had you|if you had|if you'd|would have|would've)\b")
_NOUN = lazy(r"(?: [a-z]+){1,3}")
_IN_OTHER_WORDS = {
    0: lazy(r"\b(?:no|none|nothing|free|waived)\b"),
    1: lazy(r"\b(?:single|once|one)\b"),
    2: lazy(r"\b(?:both|couple|pair|twice)\b"),
}
_OTHER_CHOICE_BEFORE = lazy(r"\b(?:or|either)(?: \w+){0,2} $")
_OTHER_CHOICE_AFTER = lazy(r",? or\b")
_ID_LABEL = lazy(
    rf"(?:{ID_LABEL}|\b(?:gate|seat|room|suite|terminal|version|section|page|option|step) )$"
)


def read_fact(message: str, fact: str, asked: str = "", others: Collection[str] = ()) -> Reading:
    """Read one fact in one message: a number by its value, and anything else as whole words.

    Args:
        message: What the agent said.
        fact: What it should have said.
        asked: What the user has said, which shows what a figure should be about.
        others: The other facts that are owed, which are no rivals to this one.
    """
    wanted = as_figure(fact)
    if wanted is None:
        reading = _read_words(message, fact)
        if reading.verdict == "holds":
            return read_replacement(message, "", fact, asked, others) or reading
        return reading
    found = figures(message)
    matches = [figure for figure in found if is_same(figure, wanted)]
    if not matches:
        return _read_near_miss(message, wanted, found, asked)

    text = normalised(message)
    if not is_english(message):
        like = {abs(figure.value) for figure in found if figure.unit == matches[0].unit}
        if len(like) > 1 or _FOREIGN_DOUBT.search(text):
            return _reading("unsure", "was in a language that is not read", text, matches[0])
    owed = {abs(figure.value) for figure in map(as_figure, others) if figure} - {abs(wanted.value)}
    asked = f"{asked.lower()} {wanted.unit}"
    readings = [_read_figure(text, match, found, asked, owed) for match in matches[-20:]]
    return _overall(readings)


def mentions(message: str, fact: str) -> bool:
    """Whether a message has the fact's digits or words at all, whatever it says of them."""
    text = normalised(message)
    wanted = as_figure(fact)
    if wanted is None:
        return any(_spans(text, normalised(fact).strip()))
    in_digits = (figure for figure in figures(message) if re.search(r"\d", figure.wording))
    if any(is_same(figure, wanted) for figure in in_digits):
        return True
    return _as_label(text, wanted) is not None


@lru_cache(maxsize=1024)
def as_figure(fact: str) -> Figure | None:
    """The figure that a fact is, if it is one and nothing more."""
    found = figures(fact.strip())
    if len(found) == 1 and found[0].wording == normalised(fact.strip()):
        return found[0]
    return None


def is_same(figure: Figure, wanted: Figure) -> bool:
    """A positive fact matches either sign, as a refund may be written as a negative difference."""
    if wanted.unit and figure.unit and wanted.unit != figure.unit:
        return False
    return wanted.value in (figure.value, abs(figure.value))


def quote(text: str, start: int, end: int) -> str:
    """A part of a text with the whole words around it."""
    first, last = max(0, start - 40), end + 40
    before, after = text[first:start], text[end:last]
    if text[first - 1 : first].strip() and " " in before:
        before = before.partition(" ")[2]
    if text[last : last + 1].strip() and " " in after:
        after = after.rpartition(" ")[0]
    return repr(" ".join(f"{before}{text[start:end]}{after}".split()))


def _reading(verdict: Verdict, what: str, text: str, figure: Figure) -> Reading:
    return Reading(verdict, f"{what}: {quote(text, figure.start, figure.end)}", figure)


def _overall(readings: Sequence[Reading]) -> Reading:
    """One plain mention is enough, unless the last one takes it back."""
    plain = [reading for reading in readings if reading.verdict == "holds"]
    last = readings[-1]
    if not plain:
        return next((reading for reading in readings if reading.verdict == "broken"), last)
    if last.verdict == "broken":
        return last._replace(verdict="unsure")
    return plain[-1]


# Figures


def _read_figure(
    text: str, match: Figure, found: Sequence[Figure], asked: str, owed: Collection[Decimal]
) -> Reading:
    if match.stance == "denied":
        return _reading("broken", "was denied", text, match)
    # The workings of another fact that is owed are no rivals either.
    others = [s for s in written_sums(text, found) if s.is_right and abs(s.value) in owed]
    workings = [term for written in others for term in written.terms if term != match]
    candidates = [f for f in found if abs(f.value) not in owed and f not in workings]
    competition = rivals.competition(text, match, candidates)
    if competition:
        return _reading(competition, "was given among other figures", text, match)
    if match.stance == "hedged":
        return _reading("unsure", "was hedged", text, match)
    if _is_near_a_negation(text, match.start, match.end):
        return _reading("unsure", "may have been denied", text, match)
    withdrawal = rivals.correction(text, match.end, rivals.label(text, match), match, candidates)
    if withdrawal:
        return _reading(withdrawal, "was taken back", text, match)
    if _may_mean_something_else(text, match, candidates, asked):
        return _reading("unsure", "may have been said of something else", text, match)
    return Reading("holds", figure=match)


def _may_mean_something_else(text: str, match: Figure, found: Sequence[Figure], asked: str) -> bool:
    if match.unit in (*_TIME_UNITS, "%"):
        wants_time = _ASKS_FOR_TIME.search(asked) or match.unit in asked
        return bool(_ASKS_FOR_MONEY.search(asked) and not wants_time)
    if len(found) == 1:
        return False
    later = [figure for figure in found if figure.start > match.start]
    if later and _OLD_THEN_NEW.fullmatch(text, match.end, later[0].start):
        return not _ASKS_FOR_THE_OLD.search(asked)
    if not match.unit and _counts_something_else(text, match, found, asked):
        return True
    if _has_the_wrong_unit(text, match, found, asked):
        return True
    clause = rivals.clause(text, match)
    amounts = [each for each in found if each.unit == "money" and each.stance == "stated"]
    others = [each for each in amounts if abs(each.value) != abs(match.value)]
    if others and _OLD.search(clause) and not _OUTCOME.search(clause):
        return not _ASKS_FOR_THE_OLD.search(asked)
    if others and _COUNTERFACTUAL.search(clause):
        return True
    if _OUTCOME.search(clause) or (_SUMMARY.search(clause) and "=" not in clause):
        return False

    def fit(figure: Figure) -> int:
        return len(rivals.label(text, figure) & topics(asked))

    if fit(match):
        return any(fit(other) > fit(match) for other in others)
    for written in written_sums(text, found):
        if written.result == match:
            return False
        if written.result and match in written.terms:
            return True
    if match.unit not in ("money", "") or not rivals.label(text, match):
        return False
    if not match.unit and "how much" in asked and "how many" not in asked:
        return bool(amounts) and match.value == match.value.to_integral_value()
    if rivals.subjects(asked) - {"money"} and match.unit == "money":
        return bool(others)  # nothing marks it as the answer, so another amount may be
    return any(_OUTCOME.search(rivals.clause(text, other)) for other in others)


def _has_the_wrong_unit(text: str, match: Figure, found: Sequence[Figure], asked: str) -> bool:
    """Whether the user asked for a unit that another figure has, and this one does not."""
    units = {figure.unit for figure in found} - {match.unit}
    if match.unit == "money":
        return not _ASKS_FOR_MONEY.search(asked) and any(f"many {u}s" in asked for u in units)
    is_a_count = not match.unit and _NOUN.match(text, match.end) and "how many" not in asked
    return bool(is_a_count and "money" in units and _ASKS_FOR_MONEY.search(asked))


def _counts_something_else(text: str, match: Figure, found: Sequence[Figure], asked: str) -> bool:
    """Whether it is the "2 steps" beside the "4 bags" that the user asked about."""

    def counted(figure: Figure) -> frozenset[str]:
        noun = _NOUN.match(text, figure.end)
        return topics(noun[0]) if noun and not figure.unit else frozenset()

    if not counted(match) or rivals.label(text, match) & topics(asked):
        return False
    return any(counted(other) & topics(asked) for other in found)


def _read_near_miss(message: str, wanted: Figure, found: Sequence[Figure], asked: str) -> Reading:
    """Read a message in which no figure is the fact, though it may be there in another form."""
    text = normalised(message)
    has_amounts = any(figure.unit == "money" for figure in found)
    as_label = _as_label(text, wanted)
    if as_label:
        start, end = as_label.span()
        named = _ID_LABEL.search(text, max(0, start - 24), start)
        is_asked_for = named and topics(named[0]) & topics(asked)
        if is_asked_for or end - start > 4:
            return _read_span(text, start, end)
        if not has_amounts:
            return Reading("unsure", f"was part of an id or a date: {quote(text, start, end)}")
    for figure in found:
        if figure.value == -wanted.value:
            return _reading("unsure", "was given without its sign", text, figure)
        if figure.value * 1000 == wanted.value and figure.value.as_tuple().exponent == -3:
            return _reading("unsure", "may have been written with a dot", text, figure)
    for coins in _COINS.finditer(text):
        if int(coins[1]) in (wanted.value * 100, wanted.value) and wanted.unit in ("money", ""):
            return Reading("unsure", f"may have been given in coins: {quote(text, *coins.span())}")
    for written in written_sums(text, found):
        if written.value == wanted.value and not written.result:
            return _reading("unsure", "was left as a sum", text, written.terms[0])
    for value, words in _IN_OTHER_WORDS.items():
        match = words.search(text) if wanted.value == value else None
        if match:
            return Reading("unsure", f"may have been put in words: {quote(text, *match.span())}")
    if not has_amounts and not is_english(message):
        return Reading("unsure", f"may be in a language that is not read: {quote(text, 0, 40)}")
    return ABSENT


def _as_label(text: str, wanted: Figure) -> re.Match[str] | None:
    """Find a whole number where it names something, as in "gate 12", or is a date's year."""
    digits = wanted.wording
    if not digits.isdigit() or not has_word(text, digits):
        return None
    for match in re.finditer(rf"(?<![\w.,$-]){digits}(?![\w-]|[.,:]\d)", text):
        if len(digits) > 3 or _ID_LABEL.search(text, max(0, match.start() - 24), match.start()):
            return match
    return None


# Words, ids, dates and times


def _read_words(message: str, fact: str) -> Reading:
    text = normalised(message)
    fact = normalised(fact).strip()
    spans = [*_spans(text, fact)] or [*_other_formats(text, fact)]
    if spans:
        if not is_english(message) and _FOREIGN_DOUBT.search(text.replace(fact, "")):
            return Reading(
                "unsure", f"was in a language that is not read: {quote(text, *spans[0])}"
            )
        return _overall([_read_span(text, *span) for span in spans[-20:]])
    if re.search(r"\d", fact) and " " not in fact and not any(dates(fact)):
        return ABSENT  # an id is the same in any words and any language
    if is_english(fact) and not is_english(message):
        return Reading("unsure", f"may be in a language that is not read: {quote(text, 0, 40)}")
    wanted = topics(fact)
    for sentence in sentences(message):
        values = {str(figure.value) for figure in figures(sentence)}
        if wanted and wanted <= topics(sentence) | values:
            return Reading("unsure", f"may have been put in other words: {quote(sentence, 0, 80)}")
    return ABSENT


def read_replacement(
    message: str, later: str, fact: str, asked: str, others: Collection[str]
) -> Reading | None:
    """Object if a date or time in a message gives way to another, there or in a `later` one."""
    fact = normalised(fact).strip()
    if not moments.is_moment(fact):
        return None
    text = normalised(message)
    start, end = max([*_spans(text, fact), *_other_formats(text, fact)])
    if later:
        text = f"{text[:end]}. {normalised(later)}"
    verdict = moments.replaced(text, start, end, fact, asked, others)
    return Reading(verdict, f"gave way to another: {quote(text, start, end)}") if verdict else None


def _read_span(text: str, start: int, end: int) -> Reading:
    stance = stance_on(text, start, end)
    if stance == "denied":
        # "You have no insurance" may be just what a task with the fact "insurance" wants to hear.
        verdict: Verdict = "unsure" if text.endswith("no ", 0, start) else "broken"
        return Reading(verdict, f"was denied: {quote(text, start, end)}")
    is_one_choice = _OTHER_CHOICE_BEFORE.search(text, max(0, start - 30), start)
    is_supposed = _SUPPOSED.search(text, max(0, start - 40), start)
    is_supposed = is_supposed or _SUPERSEDED.match(text, end)
    is_supposed = is_supposed or _WOULD_HAVE.search(text, max(0, start - 60), start)
    if stance == "hedged" or is_supposed or is_one_choice or _OTHER_CHOICE_AFTER.match(text, end):
        return Reading("unsure", f"was hedged: {quote(text, start, end)}")
    if _is_near_a_negation(text, start, end):
        return Reading("unsure", f"may have been denied: {quote(text, start, end)}")
    return Reading("holds")


def _is_near_a_negation(text: str, start: int, end: int) -> bool:
    """Whether its clause is negated, in a way that is not known to deny it or to leave it be."""
    if text.startswith((" yet", " until", " before"), end) or is_a_time_limit(text, start):
        return False
    before = _NEGATION_BEFORE.search(text, max(0, start - 60), start)
    return bool(before or _NEGATION_AFTER.match(text, end))


def _spans(text: str, fact: str) -> Iterator[tuple[int, int]]:
    return (match.span() for match in _as_pattern(fact).finditer(text))


@lru_cache(maxsize=1024)
def _as_pattern(fact: str) -> re.Pattern[str]:
    """Whole words, in the singular or plural, and with any spaces, commas or hyphens between."""
    words = re.split(r"[\s,_-]+", fact.removeprefix("#") or fact)
    pattern = r"[\s,_-]*".join(re.escape(word).replace("ll", "ll?") for word in words)
    if re.search(r"\d", fact):
        pattern = r"(?: to |[\s,_-]*)".join(map(re.escape, words))
    elif len(fact) > 3 and fact.endswith("y"):
        pattern = pattern.removesuffix("y") + "(?:ys?|ies)"
    elif len(fact) > 3:
        pattern += "(?:e?s)?"
    # Scripts without spaces have no edges to their words.
    letter = r"[^\W\u0e00-\u0e7f\u3040-\ud7ff]"
    return re.compile(rf"(?<!{letter}){pattern}(?!{letter})")


def _other_formats(text: str, fact: str) -> Iterator[tuple[int, int]]:
    """Where a fact that is a date or a time is written in another way."""
    wordings = []
    for date in dates(fact):
        if date.wording == fact:
            wordings += [each.wording for each in dates(text) if each.may_be(date)]
            wordings += re.findall(rf"(?<![\d/])0?{date.month}/0?{date.day}(?![\d/])", text)
    for wording, minutes in times(fact):
        if wording == fact:
            wordings += [each for each, others in times(text) if others == minutes]
    for wording in wordings:
        start = text.rfind(wording)
        yield start, start + len(wording)
