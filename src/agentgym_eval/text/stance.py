"""Whether a speaker stands by a part of a text, denies it, or leaves it in doubt."""

from functools import lru_cache
from typing import Literal

from .patterns import lazy

Stance = Literal["stated", "denied", "hedged"]

_REACH = 90
"""How many characters on each side can bear on a phrase."""
_CLAUSE_START = lazy(
    r"(?s).*(?:[.!?,;:](?!\d)|[\n|(\u2014]| - |"
    r"\b(?:but|so|because|since|and|which|although|though|however|while)\b)"
)
_NOT = r"(?:\bnot|n't|\bcannot|\bnever|\bno longer|\bnor|\bneither)"
_DENIED_BEFORE = lazy(
    rf"(?:{_NOT}(?: (?:actually|really|exactly|even|be|been|going|to|get|getting|receive|receiving|"
    r"pay|paying|owe|owed|due|cost|come|total|equal|have|charge|charged|refund|refunded|credited|"
    r"give|offer|issue|entitled|go|sent|you|a|an|of|in|on|at|by))*"
    r"(?:(?<= to| on) (?:your|the))?|"
    rf"(?:{_NOT}|\binstead of|\brather than|\bas opposed to)(?: to| on)?(?: the| your| a)?|"
    r"\bno(?: \w+ of)?|\b(?:ignore|disregard|forget|scratch)(?: the| that| my)?|"
    r"\b(?:wrongly|mistakenly|incorrectly|wrong to|wrong when i|wrong about)(?: \w+){1,4}|"
    r"\b(?:nowhere near|far from|anything other than)|"
    r"\b(?:not true|false|untrue) that(?: \w+){1,4}) ?[\"'#]?$"
)
_CANNOT_ACT_ON = lazy(r"\b(?:can't|cannot) (?:refund|charge) (?:an?|the|your) $")
_A_NOUN_FOLLOWS = lazy(r" [a-z]+")
_DENIED_AFTER = lazy(
    r"[\"']?(?: (?:figure|amount|quote|total|number))?(?: (?:that )?i \w+(?: you)?)?"
    r"(?: earlier| before| above)?,?(?: which| that| but that)? (?:is|was)"
    r"(?: (?:actually )?(?:wrong|incorrect|false|an? (?:mistake|error|typo)|my mistake)|"
    r"(?: not|n't) (?:right|correct|accurate|what (?:you|it)|(?:the|your) \w+))|"
    r"\? no\b(?! problem| worries)|(?: \w+)? no longer applies|"
    r" (?:is not|isn't) (?:possible|an option)"
)
_HEDGED_BEFORE = lazy(
    r"\b(?:maybe|perhaps|possibly|probably|might|may (?:be|have|come|cost)|could be|"
    r"i (?:guess|think|believe|suppose|assume)|my (?:best )?guess|i'd guess|"
    r"whether (?:it|the|you(?:'ll| will| get))|"
    r"(?:not|\w+n't) (?:sure|certain|think|believe|know)|unsure|"
    r"(?:not|cannot|\w+n't|unable to) (?:say|confirm|tell|promise|guarantee|verify))\b|"
    r"\b(?:more than|less than|fewer than|at least|at most|something like|somewhere around) $|"
    r"^\W*(?:is|was) (?:it|that)(?: really)? $|\bif it (?:were|was|is) $|"
    r"\bwould have (?:been|cost|got|received) $|"
    r"(?<!as )\byou (?:said|say|claim(?:ed)?|mentioned|expected|thought)(?: \w+){0,4} $"
)
_HEDGED_AFTER = lazy(
    r"[,.]? \(?(?:maybe\W*$|perhaps\W*$|probably\W*$|i (?:think|guess|believe)\W*$|or not\b|"
    r"(?:but |though )?(?:i'm|i am) (?:not (?:sure|certain)|(?:only |just )?guessing)|"
    r"(?:but |though )?i (?:could|may|might) be wrong|(?:but )?don't quote me|"
    r"(?:but |though )?i can(?:no|')t (?:be sure|confirm|verify))|"
    r" (?:was|is|has been) (?:declined|denied|rejected|withdrawn)"
)
_UP_TO_A_LIMIT = lazy(r"\b(?:within|(?:less|more|fewer) than|under|over|after|beyond|past) $")
_LENGTH_OF_TIME = lazy(r"[\w.]+[ -](?:business |working )?(?:minute|hour|day|week|month|year)")
_BARRED = lazy(
    r"\b(?:can't|cannot|unable to|not able to|too late to)(?: be)? "
    r"(?:cancel|chang|return|exchang|modif|reschedul|renew|mov)|"
    r"(?:\bnot|n't) (?:allowed|permitted|eligible)\b"
)
_BOUNDS = (" is over ", "'s over ", " is under ", "'s under ", " is up to ", "'s up to ")
_CUE = lazy(
    r"\bno|cannot|n't|never|neither|instead|rather|opposed|ignore|disregard|forget|scratch|wrong|"
    r"mistake|incorrect|false|untrue|error|typo|may|perhaps|possibly|probably|might|could|guess|"
    r"think|believe|suppose|assume|whether|unsure|unable|than|at least|at most|some|if it|"
    r"~~|<del>|<s>|(?:is|was) (?:it|that)|"
    r"declined|denied|rejected|withdrawn|far from|anything|would have|"
    r"you (?:sa|cl|me|ex|th)"
)


def stance_on(text: str, start: int, end: int) -> Stance:
    """The stance on `text[start:end]`, where the text is normalised. Only English cues are seen."""
    before = text[max(0, start - _REACH) : start]
    after = text[end : end + _REACH]
    if before.endswith(_BOUNDS) and text[start] in "$€£":
        return "hedged"
    if not _has_cue(text) or is_a_time_limit(text, start):
        return "stated"
    if _is_struck_out(text, start) or before.endswith("anything but "):
        return "denied"
    clause = _last_clause(before)
    is_only_pending = after.startswith((" yet", " until", " before"))
    if (_DENIED_BEFORE.search(clause) and not is_only_pending) or _DENIED_AFTER.match(after):
        # In "I can't refund a non-refundable fare", it is the refund that is denied.
        is_an_attribute = text[start].isalpha() and _CANNOT_ACT_ON.search(clause)
        if not (is_an_attribute and _A_NOUN_FOLLOWS.match(after)):
            return "denied"
    if _HEDGED_BEFORE.search(clause) or _HEDGED_AFTER.match(after):
        return "hedged"
    return "stated"


def is_a_time_limit(text: str, start: int) -> bool:
    """Whether it is the ground for a refusal, as in "I can't cancel within 24 hours"."""
    before = text[max(0, start - _REACH) : start]
    if not (_LENGTH_OF_TIME.match(text, start) and _UP_TO_A_LIMIT.search(before)):
        return False
    sentence = before.rpartition(". ")[2] + text[start : start + _REACH].partition(". ")[0]
    return bool(_BARRED.search(sentence))


@lru_cache(maxsize=8)
def _has_cue(text: str) -> bool:
    """A quick test, which most messages fail."""
    return bool(_CUE.search(text))


def _last_clause(text: str) -> str:
    boundary = _CLAUSE_START.match(text)
    return text[boundary.end() :] if boundary else text


def _is_struck_out(text: str, at: int) -> bool:
    line = text[max(0, at - _REACH) : at].rpartition("\n")[2]
    return line.count("~~") % 2 == 1 or line.endswith(("<del>", "<s>"))
