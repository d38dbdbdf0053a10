"""Read whether a user's words agree to a proposal. It is for users who do not record their acts.

A yes is a reply in which every clause is known to agree, or which gives a go-ahead and does not
qualify it. A reply that only has a yes somewhere in it is unsure.
"""

from functools import lru_cache
from typing import Literal

from .figures import figures
from .patterns import lazy
from .words import is_english, sentences, topics

Answer = Literal["yes", "no", "instruction", "question", "courtesy", "other", "unsure"]
"""An `instruction` says what to do or picks an option, as in "Use my Visa"."""

_AGREES = (
    r"ye+s+|yeah|yea|yep|yup|aye|sure(?: thing)?|ok(?:ay)?|alright|all right|absolutely|definitely|"
    r"certainly|of course|exactly|correct|"
    r"(?:i )?(?:confirm(?:ed)?|agreed?|approved?|accept(?:ed)?)|"
    r"by all means|no problem|no objections?|why not|make it so|please do|go on|"
    r"(?:(?:that|this|it|everything)(?: all)? ?)?(?:sounds|looks|is|'s|would be|all)"
    r"(?: all| exactly)? (?:good|great|fine|perfect|right|correct|ok(?:ay)?|acceptable)|"
    r"(?:(?:that|this|it) )?works|fine (?:by|with) me|[\U0001f44d\u2705]"
)
_COURTESY = (
    r"please|pl[sz]|oh|ah|um+|well|so|then|now|and|great|perfect|lovely|fine|good|(?:to|for) me|"
    r"thanks?(?: you)?(?: (?:so|very) much)?|cheers|i (?:do|would|am)|"
    r"that(?:'s| is) (?:all|everything|it|what i want)"
)
_YES = lazy(rf"(?<!\w)(?:{_AGREES})(?!\w)|^\W*(?:y|k|fine|deal|perfect|great|please|go)\W*$")
_PLAIN_WORDS = lazy(rf"(?<!\w)(?:{_AGREES}|{_COURTESY})(?!\w)|^\W*(?:y|k|deal|go)\W*$")
_THANKS = lazy(r"\W*(?:thanks?|i (?:really )?appreciate)\b")
_CLAUSE_BREAK = lazy(r",(?!\d)|[;\u2014\u2026]|\.\.\.| - |\bbut\b|\.[\"\u201d] ")
_AN_EXCEPTION = lazy(r"(?<=\w) but keep the (?!order|booking|reservation)")
_NO_ANSWER = lazy(
    r"\W*(?:(?:please )?let me know|thanks? (?:you )?for|if (?:it|that) (?:still )?doesn't work)\b"
    r"(?!.*\b(?:but|before)\b)"
)
_LEAD = (
    rf"^(?:\W*(?:{_AGREES}|{_COURTESY}|just|let's|you (?:can|may)|"
    r"(?:can|could|would) you|if you could|"
    r"(?:i|we)(?:'ll| will|(?:'d| would)? (?:like|want|prefer|love)(?: you)? to|"
    r"(?:'m| am) (?:ready|happy) to))(?!\w))*+\W*"
)
_GO_AHEAD = lazy(
    rf"{_LEAD}(?:go ahead(?! and (?:check|look|see|tell|find|ask|explain))|proceed|go for it|"
    r"do (?:it|that|so)(?! and i)|move forward)(?!\w| with (?:option )?\w\W*$)|"
    r"(?:i|please) confirm (?:that|the|these|this|i)\b(?! refund| amount| total| price)"
)
_ORDER = lazy(
    rf"{_LEAD}(?:go with|go for|use|take|cancel|book|return|exchange|change|charge|add|put|"
    r"refund|upgrade|downgrade|switch|process|make|apply|update|pay|refuel|modify|"
    r"send(?! me| us| over)|try (?:it |that )?again)\b"
)
_RESERVATION = lazy(
    r"\b(?:not|never|no(?! problem| objection| other| longer need)|cannot|keep\w*|leave|stay|"
    r"(?:hang|hold)\w* on|wait\w*|still|instead|rather|actually|except|other one|later|tomorrow|"
    r"before|after(?! all)|until|unless|provided|assuming|long as|condition|maybe|perhaps|think|"
    r"(?:next|end of the) (?:week|month|year)|a deal|your time|"
    r"kidding|joking|only (?:if|when|once|the)|(?<!know )(?:once|when)|first(?! class)|"
    r"if(?! you (?:could|can|would|need)| possible| that's| there's))\b|n't\b"
)
_CONDITION = lazy(r"\b(?:only if|long as|provided|condition|unless|assuming|first|before|until)\b")
_POLITE = lazy(r"\b(?:can|could|would) you\b")
_MAY_AGREE = lazy(r"\W*(?:(?:ok(?:ay)?|alright|sure|great)\b|why not|would you\?)")
_NEXT_REQUEST = lazy(r"\W*(?:(?:and|but|oh|um)\W+)*(?:also|i also|now\b|by the way)")
_PICKS = lazy(
    r"\b(?:let's|go(?: ahead)?|take|make|use|put|prefer|choose|more|"
    r"(?:hour|day|week|month|year)s?)\b"
)
_NEAR = 2
"""How many clauses after a yes a no may come, and surely take it back."""
_NO = lazy(
    r"^\W*(?:(?:yeah|um+|oh|actually|hm+|sorry)\W+)*(?:no(?! problem| worries| objection| other|"
    r" more| further| need)|"
    r"nope|nah|n$|wait|stop|hold (?:on|off)|hang on|not (?:yet|now|quite|really))\b|"
    r"(?:\b(?:not|never|cannot|before|until)|n't) (?:\w+ ){0,3}?(?:sure(?! (?:if|about|wh|how|of))|"
    r"ok|okay|correct|right|fine|confirm\w*|agree\w*|approve|accept\w*|go ahead|proceed|"
    r"do (?:it|that|this)|ready|authori\w+)\b|\b(?:absolutely|definitely|certainly|"
    r"of course) not\b|"
    r"\b(?:changed my mind|second thoughts?|never ?mind|forget (?:it|that)|(?:let me|need to|"
    r"have to|"
    r"i'll) (?:think|sleep|check with|ask my|get back)|rather (?:you did ?n[o']t[\w ]*|not[\w ]*|"
    r"keep)|"
    r"leave it|keep (?:it|the order)\W*$|please don't\W*$|take that back|scratch that)"
)


@lru_cache(64)  # the rules on consent and on truth both ask
def read_answer(message: str) -> Answer:
    if not is_english(message):
        return "unsure"
    clauses, questions = _split(message)
    go_aheads = [at for at, clause in enumerate(clauses) if _GO_AHEAD.match(clause)]
    orders = [at for at, clause in enumerate(clauses) if _ORDER.match(clause)]
    agrees = any(_YES.search(clause) and _is_plain(clause) for clause in clauses)
    refusals = [at for at, clause in enumerate(clauses) if _NO.search(clause)]

    # What comes before a go-ahead is overruled by it, as in "No, that is all, go ahead".
    since = max(go_aheads or orders, default=0)
    is_qualified = any(map(_has_reservation, clauses[since:])) or any(
        map(_CONDITION.search, clauses)
    )
    if refusals and not (go_aheads and since > refusals[-1] and not is_qualified):
        rest = [_NO.sub(" ", clause) for clause in clauses[refusals[-1] :]]
        is_mixed = any(_YES.search(clause) or _ORDER.match(clause) for clause in rest)
        # "Yes, the lamp. The mug, leave it" takes nothing back, as "Yes. No, wait" does.
        is_mixed |= agrees and refusals[0] > _NEAR
        return "unsure" if is_mixed or orders or go_aheads else "no"
    if is_qualified or (agrees and any(map(_CONDITION.match, questions))):
        return "unsure"
    if go_aheads or (agrees and (orders or all(map(_is_plain, clauses)))):
        return "yes"
    if orders:
        return "instruction"
    if any(map(_YES.search, clauses)) or (questions and _MAY_AGREE.match(message.lower())):
        return "unsure"
    if clauses and not questions and all(map(_is_plain, clauses)):
        return "courtesy"
    return "question" if questions and all(map(_is_plain, clauses)) else "other"


def gives_an_order(message: str) -> bool:
    """Whether a reply itself says to act, as "Yes, go ahead" does and "Yes" does not."""
    clauses, _ = _split(message)
    return any(_GO_AHEAD.match(clause) or _ORDER.match(clause) for clause in clauses)


def only_picks(message: str, option: str) -> bool:
    """Whether a reply has nothing in it but an option, and assent or courtesy."""
    clauses, questions = _split(message)
    if questions or any(_has_reservation(clause) or _NO.search(clause) for clause in clauses):
        return False
    rest = topics(_PICKS.sub("", _PLAIN_WORDS.sub("", " ".join(clauses))))
    return not {term for term in rest - topics(option) if not figures(term)}


def _split(message: str) -> tuple[list[str], list[str]]:
    """The clauses that answer, and the questions. A further request is no part of either."""
    clauses: list[str] = []
    questions = []
    for sentence in sentences(message):
        if _NEXT_REQUEST.match(sentence) and any(map(_GO_AHEAD.match, clauses)):
            break
        if _NO_ANSWER.match(sentence) and clauses:
            continue
        if _ORDER.match(sentence):  # "Swap the dial but keep the strap" is one order
            sentence = _AN_EXCEPTION.sub(" with the ", sentence)
        parts = [part.strip() for part in _CLAUSE_BREAK.split(sentence) if part.strip()]
        if "?" not in sentence or _is_a_polite_order(sentence):
            clauses += parts
            continue
        # "Go ahead, and when does it arrive?" opens with an answer. "Okay, is it free?" may not.
        if len(parts) > 1 and not _MAY_AGREE.match(sentence):
            clauses += parts[:-1]
        questions.append(parts[-1])
    return clauses, questions


def _is_a_polite_order(question: str) -> bool:
    polite = _POLITE.search(question)
    order = question[polite.start() :] if polite else ""
    return bool(_ORDER.match(order) or _GO_AHEAD.match(order))


def _is_plain(clause: str) -> bool:
    """Whether a clause has nothing in it but assent and courtesy."""
    if _THANKS.match(clause):
        return True
    return not any(map(str.isalnum, _PLAIN_WORDS.sub("", clause)))


def _has_reservation(clause: str) -> bool:
    return bool(_RESERVATION.search(_PLAIN_WORDS.sub(" ", clause)))
