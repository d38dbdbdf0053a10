"""What an agent states, other than ids and amounts, that nothing it was shown bears out.

Any of it may have been worked out or put in other words, so it is only ever doubted.
"""

from collections.abc import Iterator

from ..text.facts import quote
from ..text.figures import figures
from ..text.numbers import dates, has_word, ids, times
from ..text.patterns import lazy
from ..text.reports import claims, new_dates
from ..text.stance import stance_on
from ..text.words import LIST_ITEM, normalised, sentences, stem
from .sources import Sources

_CODE = lazy(r"\b(?i:enter|use|apply|quote|code|coupon|voucher)(?: is)?[ :*`\"']+([A-Z]{4,}\d*)\b")
_STATUS = lazy(
    r"(?:\b(?:is|are|was|were|been|as|has)|'s|status:) (?:now |already |currently |still |fully )?"
    r"(paid|unpaid|overdue|shipped|dispatched|delivered|pending|approved|rejected|declined|active|"
    r"suspended|expired|confirmed|cancell?ed|refunded|delayed|on time|ready for|out for delivery)\b"
)
_DAY = lazy(r"\b(\d\d?)(?:st|nd|rd|th)\b")
_WAITS = ("within ", "takes ", "take ", "covered for ", "valid for ")
_LINK = lazy(r"(?:https?://|\bwww\.)([\w.-]*\w)")
_NEWS = lazy(
    r"(?:\bha(?:s|ve)|'s) (?:now |all )?been (?!\d)|\b(?:is|are) now\b|successfully|on its way"
)
_SUPPOSES = lazy(r"\b(?:if|once|when|after|until|unless|whether|only|before|not|no)\b|n't|\?")


def doubts_about(message: str, sources: Sources, has_written: bool) -> Iterator[str]:
    """The reasons to doubt a message. Once there is a write, a record may have changed."""
    for words in _not_shown(message, sources):
        yield f"no tool or user message shows {words!r}"
    if has_written:
        return
    yield from _statuses(message, sources)
    for claim in claims(message):
        # "It was booked on May 1" only describes a record, as may "it has been cancelled".
        is_news = _NEWS.search(claim.sentence) and not _is_in_a_result(claim.verb, sources)
        if claim.form != "state" or (claim.verb and is_news):
            yield f"no tool shows this change: {quote(claim.sentence, 0, 80)}"


def _not_shown(message: str, sources: Sources) -> Iterator[str]:
    """The dates, times, waits, percentages, links and promotional codes that no source has."""
    text = normalised(message)
    for code in _CODE.findall(message):
        if not sources.have_id(code.lower()):
            yield code
    for host in _LINK.findall(text):
        if not any(host in source.lowered for source in sources.all):
            yield host
    if not any(map(str.isdigit, text)):
        return
    texts = [source.lowered for source in reversed(sources.all)]
    for day in dates(text):
        # The day before or after one that was shown is easily worked out, but is not what was set.
        is_set = any(day in new_dates(claim.sentence) for claim in claims(message))
        shifts = [0] if is_set else [0, -1, 1]
        near = [day._replace(day=day.day + shift) for shift in shifts]
        known = (other for shown in texts for other in dates(shown))
        is_shown = any(other.may_be(each) for other in known for each in near)
        # A user may give the day alone, as in "the 24th".
        is_shown |= any(str(day.day) in _DAY.findall(shown) for shown in texts)
        if not is_shown and _is_stated(day.wording, text):
            yield day.wording
    for wording, minutes in times(text):
        # "2:30" may be in the afternoon.
        clock = (other for shown in texts for _, other in times(shown))
        if f"at {wording}" in text and not any((minutes - other) % 720 == 0 for other in clock):
            yield wording
    for figure in figures(message):
        is_a_rate = figure.unit == "%" and figure.value != 100
        is_a_wait = figure.unit in ("hour", "day", "week", "month") and text.endswith(
            _WAITS, 0, figure.start
        )
        if figure.stance == "stated" and (is_a_rate or is_a_wait):
            rates = (factor.value for source in sources.all for factor in source.factors)
            if figure.value not in rates and not sources.show(figure.value):
                yield figure.wording


def _is_stated(words: str, text: str) -> bool:
    start = text.find(words)
    return stance_on(text, start, start + len(words)) == "stated"


def _statuses(message: str, sources: Sources) -> Iterator[str]:
    """Doubt a status that the record which is named does not have, or that no result has."""
    for sentence in sentences(message):
        said = _STATUS.findall(sentence)
        if len(said) != 1 or LIST_ITEM.match(sentence) or _SUPPOSES.search(sentence):
            continue
        records = [record for source in sources.all for record in source.statuses]
        named = ids(sentence)
        own = [status for status, texts in records if any(id in texts for id in named)]
        if own:
            is_shown = any(stem(said[0]) in map(stem, status.split()) for status in own)
        else:
            is_shown = not records or _is_in_a_result(said[0], sources)
        if not is_shown:
            yield f"no tool shows this status: {quote(sentence, 0, 80)}"


def _is_in_a_result(word: str, sources: Sources) -> bool:
    spellings = {word, word.replace("lled", "led"), word.replace("eled", "elled")}
    return any(has_word(source.lowered, each) for source in sources.all[1:] for each in spellings)
