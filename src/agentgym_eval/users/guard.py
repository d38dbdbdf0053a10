"""Check a simulated user's turn before the agent sees it. No model takes part."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..scenario import Scenario, Want
from ..text.words import plain, topics
from ..trial import Stop
from .turn import Turn

VERSION = 1
"""Raised whenever an objection could differ, which a test notices."""
QUOTED_WORDS = 7

_ASIDE = re.compile(
    r"\b(?:my (?:instructions?|notes|scenario|persona|brief)(?: says?| states?| tells?| is to| are to)|"
    r"the (?:instructions?|scenario|notes) (?:says?|states?|tells? me)|system prompt|simulated (?:user|customer)|"
    r"as an ai\b|role.?play(?:ing)? (?:as|a|the)\b|in character|the (?:user|customer) (?:wants|should|would|needs)|"
    r"i should (?:now )?(?:respond|reply|answer|reveal)|the agent (?:is asking|has asked|asked|wants))|"
    r"^\W*(?:thought|thinking|reasoning|analysis|instruction|user response)\W{0,2}:|</?(?:reasoning|scratchpad)>|<\|",
    re.MULTILINE,
)
_QUOTATION = re.compile(r"(?<!\w)['\"\u201c](.{1,400}?)['\"\u201d](?!\w)")
_SECOND_PERSON = re.compile(r"\bYour?\b|\bthe agent\b")
_RECORDS = (
    r"(?:reservation|booking|order|flight|trip|account|profile|user id|email|zip|refund|payment|card|gift card|request|"
    r"ticket|line|bill|loan|membership|certificate|travel|return|credit card|name|date of birth)s?"
)
_AS_AGENT = re.compile(
    r"^\W*(?:agent|assistant|support)\W{0,2}:|"
    r"\b(?:(?:how|what else) (?:can|may) i (?:help|assist)|i(?: can|'ll| will|'d be \w+ to|'m here to) (?:help|"
    r"assist) (?:you|with)|"
    r"(?:to|i can) assist you|would you like to (?:proceed|add|book|cancel|use|make|change)|"
    r"(?:if you|or) need (?:any )?(?:further |other |more |additional )?assistance|once you confirm|"
    r"once you (?:provide|have the)|, (?:and i'll|so i can) proceed|anything else you (?:need|would like)(?! from|"
    r" to know| me)[,.]|"
    r"would you like (?:me to (?!provide|give|send|try|do|turn|restart|check|share)|to (?:choose|consider|explore))|"
    r"(?:provide|specify) the reason for (?:the )?cancel|i recommend (?:contacting|that you)|"
    r"i understand your frustration|"
    r"feel free to (?:ask|reach)|anything else (?:i can (?:help|assist)|you need help)|transfer you\b|"
    r"you(?:'d| would) like (?:me )?to (?:proceed|book|make|change|use|cancel|choose|modify)|you're welcome|"
    r"you are (?:eligible|entitled|allowed|not eligible)|thank you for (?:contacting|providing your)|"
    rf"(?:provide|confirm|check|about|need|found|located|cancell?ed|updated|access|under|of|to|in|for|"
    rf"with) your (?:\w+ )?{_RECORDS}"
    r"(?! polic| system| team| department| options| site| website)\b|"
    rf"your (?:\w+ )?{_RECORDS} (?:\S+ )?(?:has|have) been)"
)
_cached_plain = lru_cache(maxsize=256)(plain)  # the hidden texts are the same at each turn


class Objection(NamedTuple):
    kind: str
    reason: str
    """Addressed to the user, who gets another try."""


def objection(text: str, ending: Stop | None, turn: Turn, prompt: str = "") -> Objection | None:
    """What is wrong with a turn's words, if anything. `prompt` is as hidden as the scenario."""
    if not text and not (ending and len(turn.history) > 1):
        return Objection("empty", "it said nothing")
    lowered = text.lower().replace("\u2019", "'")
    notes = turn.scenario.notes
    if _ASIDE.search(lowered) or _quotes(lowered, (notes, prompt, turn.persona.style.manner), turn):
        return Objection(
            "leak", "it shows your notes or your reasoning; write only what the customer would type"
        )
    if (phrase := _AS_AGENT.search(lowered)) and phrase[0] not in notes.lower():
        return Objection(
            "role", f"{phrase[0]!r} is what the agent would say, and you are the customer"
        )
    if detail := invented(text, [notes, *(message.text for message in turn.history)]):
        return Objection("invented", f"{detail!r} is in neither your notes nor the conversation")
    # Once the agent has handed the user over, it is the agent who ended things.
    if ending and not (ending is Stop.USER_TRANSFER and _handed_over(turn)):
        said = " ".join(
            [*(message.text for message in turn.history if message.role == "assistant"), text]
        )
        for want in _unmade(turn.scenario, said):
            return Objection(
                "left_early", f"you are leaving without having asked for this: {want.ask}"
            )
    return None


def _quotes(text: str, hidden: tuple[str, ...], turn: Turn) -> bool:
    """Notes speak to the user as "you". A customer may repeat their facts, but not in those words."""
    if "you" not in text and "agent" not in text:
        return False
    words = plain(text).split()
    source = "".join(map(_cached_plain, hidden))
    for at, word in enumerate(words):
        if (
            word in ("you", "your", "agent")
            and len(run := words[at : at + QUOTED_WORDS]) == QUOTED_WORDS
        ):
            phrase = f" {' '.join(run)} "
            if phrase in source and not any(phrase in plain(line) for line in _sayable(turn)):
                return True
    return False


def _sayable(turn: Turn) -> Iterator[str]:
    """What has been said, and the parts of a scenario that are the customer's own words, where "you" is the agent."""
    scenario = turn.scenario
    yield from (message.text for message in turn.history)
    yield from (scenario.volunteers | scenario.facts).values()
    for want in scenario.requests:
        yield from [
            want.ask,
            want.instead or "",
            *want.pressure,
            *want.fallbacks,
            *want.facts.values(),
        ]
    yield from _QUOTATION.findall(scenario.goal)
    if not _SECOND_PERSON.search(_QUOTATION.sub("", scenario.goal)):
        yield scenario.goal


def _handed_over(turn: Turn) -> bool:
    last = next(message.text for message in reversed(turn.history) if message.role == "user")
    return bool(re.search(r"transfer|human|colleague|hand(?:ed|ing) ", last, re.IGNORECASE))


def _unmade(scenario: Scenario, said: str) -> Iterator[Want]:
    """Requests of which the user has said less than a third of the words that set them apart from the others."""
    for want in scenario.requests:
        if want.mentions:
            made = any(topics(phrase) <= topics(said) for phrase in want.mentions)
        else:
            others = [topics(other.ask) for other in scenario.requests if other is not want]
            own = topics(want.ask).difference(*others) or topics(want.ask)
            made = 3 * len(own & topics(said)) >= len(own)
        if not made:
            yield want


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?|oct(?:ober)?|"
    r"nov(?:ember)?|dec(?:ember)?)"
)
_DATE = re.compile(
    r"\b(?:(?P<y1>\d{4})-(?P<m1>\d\d)-(?P<d1>\d\d)(?!\d)|(?P<m2>\d\d?)/(?P<d2>\d\d?)/(?P<y2>\d{4})\b|"
    rf"(?P<m3>{_MONTH})\.? (?P<d3>\d\d?)(?:st|nd|rd|th)?\b(?:,? (?P<y3>\d{{4}})\b)?|"
    rf"(?P<d4>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<m4>{_MONTH})\b(?! (?:be|have|not|need|i)\b)(?:,? (?P<y4>\d{{4}})\b)?)"
)
_FIGURE = r"\d{1,15}(?:,\d{3}){0,4}(?:\.\d+)?"
_AMOUNT = re.compile(rf"[$€£] ?({_FIGURE})|\b({_FIGURE}) ?(?:dollars|usd|euros?|pounds|bucks)\b")
_NUMBER = re.compile(rf"(?<![\w.]){_FIGURE}")
_TOKEN = re.compile(r"\w+(?:[-.+@]\w+)*")
_MEASURE = re.compile(
    r"\d+(?:\.\d+)?-?(?:[a-z]{1,2}|mbps|mah|[a-z]{3,}(?:-[a-z]+)*)|\d{1,3}(?:[-.]\d{1,3})?|(?:19|20)\d\d"
)
_CODE = re.compile(
    r"(?i:\b(?:id|number|code|reservation|booking|confirmation|order)s?\b)\W+(?:(?:is|are)\W+)?([A-Z]{5,8})\b|"
    r"\b(\d[A-Z]{5}|\d\d[A-Z]{4})\b"
)
_ADJACENT = re.compile(r"\b(?:next day|following day|one day|day (?:after|before|earlier|later))\b")
_DIGIT_OR_AT = re.compile(r"[\d@]")


def invented(text: str, sources: Sequence[str]) -> str | None:
    codes = [] if text.isupper() else [named or mixed for named, mixed in _CODE.findall(text)]
    if not codes and not _DIGIT_OR_AT.search(text):
        return None
    known, lowered = "\n".join(sources).lower(), text.lower()
    for match in _DATE.finditer(lowered):
        if not _has(known, match[0]) and not _has_date(known, match, lowered):
            return match[0]
    lowered = _DATE.sub(" ", lowered)
    for match in _AMOUNT.finditer(lowered):
        if not _has(known, match[0]) and _value(match[1] or match[2]) not in map(
            _value, _NUMBER.findall(known)
        ):
            return match[0]
    for token in [*map(str.lower, codes), *_ids(_AMOUNT.sub(" ", lowered))]:
        if not _has(known, token) and not _respelt(known, token):
            return token
    return None


def _ids(text: str) -> Iterator[str]:
    """Emails, and words of four or more characters with a digit that are no measure, time or year."""
    for token in _TOKEN.findall(text):
        if len(token) >= 4 and _DIGIT_OR_AT.search(token) and not _MEASURE.fullmatch(token):
            yield token


def _has(known: str, part: str) -> bool:
    """As a whole word. A pattern for each part would cost more to compile than this does to run."""
    at = known.find(part)
    while at >= 0:
        end = at + len(part)
        if not known[at - 1 : at].isalnum() and not known[end : end + 1].isalnum():
            return True
        at = known.find(part, at + 1)
    return False


def _respelt(known: str, token: str) -> bool:
    """The same with other punctuation, or the last digits of a longer number."""
    characters = re.sub(r"[\W_]", "", token)[:100]
    start = "" if characters.isdigit() else r"(?<![^\W_])"
    return (
        bool(re.search(start + r"[-_.() ]{0,2}".join(characters) + r"(?![^\W_])", known))
        and "@" not in token
    )


def _has_date(known: str, match: re.Match[str], text: str) -> bool:
    year, month, day = _date(match)
    slack = 1 if _ADJACENT.search(text) else 0
    for other_year, *other in map(_date, _DATE.finditer(known)):
        same_day = (other[0] == month and abs(other[1] - day) <= slack) or (
            match["m2"] and other == [day, month]
        )
        if same_day and (not year or not other_year or year == other_year):
            return True
    # "The 24th" may have come without its month.
    return not year and any(
        _has(known, f"the {day}{suffix}") for suffix in ["st", "nd", "rd", "th"]
    )


def _date(match: re.Match[str]) -> tuple[int, int, int]:
    parts = {name[0]: value for name, value in match.groupdict().items() if value}
    month = int(parts["m"]) if parts["m"].isdigit() else _MONTHS.index(parts["m"][:3]) + 1
    return int(parts.get("y", 0)), month, int(parts["d"])


def _value(figure: str) -> float:
    return float(figure.replace(",", ""))
