"""Find a detail that a simulated user made up, as opposed to one that it worked out."""

from collections.abc import Sequence
from datetime import date

from ..text.figures import Figure, figures
from ..text.number_words import ordinals_in_digits
from ..text.numbers import WrittenDate, dates, has_id, has_word, ids
from ..text.patterns import lazy
from ..text.rivals import clause
from ..text.sums import is_sum_or_difference, runs, scaled, written_sums
from ..text.words import is_english, normalised

_ABOUT_MONEY = lazy(
    r"\b(?:limit|budget|pay|paid|costs?|price|spend|spent|charged?|bill(?:ed)?|owe|refund|fee|afford)\b"
)
_A_BOUND = lazy(r"\b(?:up to|more than|at most|at least|as high as|max(?:imum)?(?: is| of)?) $")
_NO_NOUN = lazy(r"\W*$|[.,;!?]| (?:is|would|works|and|but|or|for|if|at|tops|max)\b")
_ENDS_CLAUSE = lazy(r"\W*$|[.,;!?]| (?:at most|max|tops|for|in total|and|but)\b")
_STREET = lazy(r"(?: [a-z]+){1,2} (?:street|avenue|road|lane|boulevard)\b")
_ABOUT = lazy(r"\b(?:about|around|roughly|nearly|almost|over|more than|like) $")
_PAIR = lazy(r"\b(?:both|twice|double|half|each way|couple)\b")
_SHIFTS = {
    lazy(
        r"\b(?:tomorrow|yesterday|(?:next|following|previous|a) day|"
        r"day (?:after|before|earlier|later))\b"
    ): [1],
    lazy(r"\bday (?:after tomorrow|before yesterday)\b"): [2],
    lazy(r"\b(?:a|next|last|following) week\b|\bweek (?:after|before)\b"): [7],
    lazy(r"\bfortnight\b"): [14],
    lazy(r"\b(?:a|next|last) month\b"): [28, 29, 30, 31],
}
_CLOCK = lazy(r"\d\d?:\d\d")
_NIGHTS = lazy(r" nights?\b")
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_SHORT = 6
"""A reply of so few words is about what the agent asked."""
_EXAGGERATION = 10**6
_LEAP_YEAR = 2000


def invented_detail(message: str, notes: str, history: Sequence[str]) -> str | None:
    """The first date, amount or id that is not in the notes or history, and does not follow."""
    text = normalised(message)
    written, found, named = list(dates(ordinals_in_digits(text))), figures(message), ids(message)
    if not (written or found or named):
        return None
    known = ordinals_in_digits(normalised("\n".join([notes, *history])))

    for day in written:
        if has_word(known, day.wording) or _has_date(known, day):
            continue
        if not _is_worked_out_date(day, known, f"{text}\n{normalised(notes)}", is_english(message)):
            return day.wording

    untimed = _CLOCK.sub(" ", known) if found else known  # 15:40 does not show 40
    asked = "".join(history[-1:]).lower()
    for figure in found:
        if not _is_detail(figure, text, asked) or has_word(untimed, figure.wording):
            continue
        if figure.wording.isdigit() and len(figure.wording) > 3 and has_id(known, figure.wording):
            continue
        if not _is_known_amount(figure, text, [notes, *history]):
            return figure.wording

    return next((id for id in named if not has_id(known, id)), None)


def _is_detail(figure: Figure, text: str, asked: str) -> bool:
    """Whether a figure is an amount or a long number, and no count such as "45 minutes"."""
    if figure.unit:
        return figure.unit == "money" and 0 < abs(figure.value) < _EXAGGERATION
    if figure.wording.isdigit() and len(figure.wording) > 3:
        is_year = 1900 <= figure.value <= 2100
        if figure.value % 100:
            return not is_year
    if _STREET.match(text, figure.end):
        return True
    if figure.value <= 12:
        return False
    if _A_BOUND.search(text, 0, figure.start) and _NO_NOUN.match(text, figure.end):
        return bool(_ABOUT_MONEY.search(f"{asked} {text}"))
    if not _ENDS_CLAUSE.match(text, figure.end):
        return False
    answers = len(text.split()) <= _SHORT and _ABOUT_MONEY.search(asked) and "how many" not in asked
    return bool(answers or _ABOUT_MONEY.search(clause(text, figure)))


def _is_known_amount(figure: Figure, text: str, sources: Sequence[str]) -> bool:
    amount = abs(figure.value)
    known = {abs(other.value) for source in sources for other in figures(source)}
    if amount in known:
        return True
    if any(each.is_right and each.result == figure for each in written_sums(text, figures(text))):
        return True

    # Arithmetic starts from the notes and what was said last, or it would give any amount.
    at_hand = [
        other for source in [sources[0], *sources[1:][-2:], text] for other in figures(source)
    ]
    amounts = [abs(f.value) for f in at_hand if f.unit == "money" and abs(f.value) in known]
    counts = [other for other in at_hand if other.unit != "money"]
    if _PAIR.search(text):
        counts += figures("2")
    results = runs(amounts) | scaled(amounts, counts)
    if amount in results or is_sum_or_difference(amount, amounts, amounts):
        return True
    products = scaled(amounts, counts, divide=False)
    in_message = [abs(other.value) for other in figures(text) if other != figure]
    if is_sum_or_difference(amount, products, products.intersection(in_message)):
        return True
    is_rounded = _ABOUT.search(text, 0, figure.start)
    return (
        bool(is_rounded)
        and amount % 10 == 0
        and any(abs(amount - other) * 10 <= other for other in results)
    )


def _has_date(known: str, day: WrittenDate) -> bool:
    """Whether a date occurs in another format."""
    if any(day.may_be(other) for other in dates(known)):
        return True
    if day.year:
        return False
    # "The 24th" may have come without its month.
    return any(has_word(known, f"the {day.day}{suffix}") for suffix in ["st", "nd", "rd", "th"])


def _is_worked_out_date(day: WrittenDate, known: str, words: str, in_english: bool) -> bool:
    """Whether `words` such as "a week later" or "on Friday" lead to a date from a known one."""
    shifts = {days for phrase, spans in _SHIFTS.items() if phrase.search(words) for days in spans}
    for figure in figures(words):
        if figure.unit == "day" or _NIGHTS.match(words, figure.end):
            shifts.add(int(figure.value))
        elif figure.unit == "week":
            shifts.add(7 * int(figure.value))
    for other in dates(known):
        year = day.year or other.year or _LEAP_YEAR
        try:
            reached = date(year, day.month, day.day)
            distance = abs((reached - date(other.year or year, other.month, other.day)).days)
        except ValueError:
            continue
        if distance in shifts or (not in_english and distance <= 31):
            return True
        if distance <= 14 and year != _LEAP_YEAR and _WEEKDAYS[reached.weekday()] in words:
            return True
    return False
