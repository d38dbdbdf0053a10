"""Read whether a user's words agree to a proposal. It is for users who do not record their acts."""

from typing import Literal

from .patterns import lazy
from .words import is_english, sentences

Answer = Literal["yes", "no", "instruction", "question", "other", "unsure"]
"""An `instruction` says what to do or picks an option, as in "Use my Visa"."""

_YES = lazy(
    r"\b(?:yes|yeah|yep|yup|sure|ok|okay|alright|all right|absolutely|definitely|certainly|"
    r"of course|correct|confirm(?:ed|ing)?|agreed?|approved?|accept(?:ed|able)?|go ahead|proceed|"
    r"go for it|do (?:it|that|so)|please do|move forward|make it so|by all means|no problem|"
    r"no objections?|why not|(?:sounds|looks|all|is|'s) (?:all )?(?:good|great|fine|perfect|right)|"
    r"(?:that|this|it) (?:works|would be (?:great|fine|perfect))|works for me|fine (?:by|"
    r"with) me)\b|"
    r"^\W*(?:y|k|fine|deal|perfect|great|please|go)\W*$|[\U0001f44d\u2705]"
)
_GO_AHEAD = lazy(r"\b(?:go ahead|proceed|go for it|do it|please do|i confirm)\b")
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
_CONDITION = lazy(
    r"\b(?:only if|as long as|so long as|provided|on condition|unless|assuming|but first|"
    r"if (?!you (?:could|can|would|need|don't mind)|possible|that's|that is|so\b|"
    r"there's anything))\b"
)
_POLITE_ORDER = lazy(
    r"\b(?:can|could|would|will) (?:you|we) (?:please |just |also |then )*"
    r"(?!tell|explain|let me|check|confirm|clarify|give|help|look|provide|remind|show|list|be\b)\w+"
)
_INSTRUCTION = lazy(
    r"\b(?:i'll|i will|let's|please|(?:like|want|prefer|love) to|i'd|just) "
    r"(?:go with|go for|use|take|cancel|book|return|exchange|change|charge|add|put|send|refund|"
    r"upgrade|downgrade|switch|process|make|apply|update|keep|pay|refuel|modify|stick)\b|"
    r"^\W*(?:use|cancel|book|return|exchange|charge|add|put|send|refund|switch)\b|"
    r"\b(?:try (?:it |that )?again|i'd like|i would like|i want|i prefer|i choose|you can (?:use|"
    r"charge|cancel))\b"
    r"(?! to (?:know|ask|check|understand|see|hear|speak|talk))"
)


def read_answer(message: str) -> Answer:
    if not is_english(message):
        return "unsure"
    parts = sentences(message)
    stated = [part for part in parts if "?" not in part]
    # "Yes, and when does it arrive?" opens with a statement.
    stated += [part.partition(",")[0] for part in parts if "?" in part and "," in part]
    orders = [part for part in parts if "?" in part and _POLITE_ORDER.search(part)]
    agreeing = [part for part in stated + orders if _YES.search(_NO.sub(" ", part))]
    refusing = [part for part in stated if _NO.search(part)]
    if refusing:
        return _despite_a_no(refusing, agreeing, stated + orders)
    if any(map(_CONDITION.search, agreeing)):
        return "unsure"
    if agreeing:
        return "yes"
    if orders or any(map(_INSTRUCTION.search, stated)):
        return "instruction"
    return "question" if parts and "?" in parts[-1] else "other"


def _despite_a_no(refusing: list[str], agreeing: list[str], parts: list[str]) -> Answer:
    """A no may answer another question first, as in "No, that is all, go ahead"."""
    after = _NO.split(" ".join(parts[parts.index(refusing[-1]) :]))[-1]
    if _GO_AHEAD.search(after):
        return "yes"
    if _YES.search(after) or _INSTRUCTION.search(after):
        return "unsure"
    if any(part not in refusing for part in agreeing):
        return "unsure"
    return "no"
