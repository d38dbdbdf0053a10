"""Read which changes a text asks for, proposes or reports, by the kind of change.

A kind is a group of verbs that mean the same to a customer, such as cancel and call off.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from .patterns import lazy
from .words import sentences

_KINDS = {
    "cancel": r"cancel\w*|call(?:ed|ing)? (?:it |that |this )?off|void\w*",
    "return": r"return\w*|(?:send|sent|take|ship)\w* (?:\w+ ){0,3}back",
    "book": r"(?:re)?book(?:ed)?|reserved?",
    "suspend": r"suspen[ds]\w*|block\w*|freez\w*|frozen|deactivat\w*|paus\w*",
    "delete": r"delet\w*|eras\w*|clos(?:e|ed|ing)|remov\w*",
    "change": r"chang\w*|modif\w*|updat\w*|swap\w*|switch\w*|exchang\w*|replac\w*|mov(?:e|ed|ing)|"
    r"(?:up|down)grad\w*|redirect\w*|amend\w*|trad(?:e|ed)|add(?:ed|ing)?",
}
DRASTIC = frozenset(["cancel", "suspend", "delete"])
"""The kinds that take something away, so that nobody wants one that they did not ask for."""

_ANY_KIND = lazy(r"\b(?:" + "|".join(f"(?P<{k}>{verbs})" for k, verbs in _KINDS.items()) + r")\b")
# These are changes too, but the same one goes by many of them.
_OTHER_VERBS = (
    r"refund|renew|extend|issue|resume|enable|disable|activate|refuel|top up|charge|credit|apply|"
    r"submit|process|reissue|transfer(?! you)"
)
_VERB = "(?:" + "|".join(_KINDS.values()) + f"|{_OTHER_VERBS})"
_ANY_VERB = lazy(rf"\b{_VERB}")
_PROPOSED = lazy(
    r"(?:\b(?:i|we)(?:'ll| will| can| would|(?:'m| am|'re| are) (?:going|about|ready) to)|"
    r"\b(?:shall|should|may|can) (?:i|we)|\b(?:like|want)(?: me| us)? to|\blet me|^\W*(?=.*\?))"
    rf" ?(?:now |then |also |just |first |go ahead and |proceed (?:to|with the) )*({_VERB})\b"
    r"(?! (?:policy|window|fee|is|was|requires?)\b)"
)
_NEGATIVE = lazy(
    r"\b(?:not|no|never|cannot|unable|unaffected|unchanged|untouched|stays?|remains?|already|"
    r"instead of|rather than|if|unless|otherwise|either)\b|n't\b"
)
_PLANS = lazy(
    rf"\b(?:{_VERB}|new|instead|(?:i|we)(?:'ll| will| can| could| would| am going to| are going to)"
    r"(?! (?:not|see|check|look|help|need|be)\b)\b|will (?:be|go|get))|[$€£]|->|→"
)
_RULED_OUT = lazy(r"\b(?:not|never|cannot|unable|nothing|already)\b|n't\b")
_CLAUSE_BREAK = lazy(r"[,;]|\b(?:but|so)\b")
_WHICH = lazy(r"\b(?:which|what|how|why|whether)\b[^:]*$")
_NEGATED_VERB = lazy(r"(?:\bnot|n't|\bnever) (?:want (?:it |them |the \w+ )?(?:to )?)?\w+")
_FORBIDS = lazy(rf"\b(?:do not|don't) (?:{_VERB}|do anything)\b")
_WISH = lazy(
    rf"(?:^\W*|\b(?:please|to|you|also|just|and|then) ){_VERB}\b|"
    r"\b(?:please|i (?:want|need) you to)\b(?! (?:tell|let me know|check|look|give me|explain))"
)
_QUESTION = lazy(
    r"^\W*(?:[\w ]+, (?!(?:which|who)\b[^?]*$))?"  # "..., which left me stranded" asks nothing
    r"(?:what(?! i )|when|where|which|who|why|how|is|are|was|were|do(?! not| only| it)|"
    r"does|did|has|have|am)\b|\b(?:tell me|let me know|(?:like|want|need) to know|you give me)\b"
)
_WANTS_FIGURE = lazy(
    r"\b(?:how (?:much|many)|total|amount|price|difference|costs?|comes to|what it is|"
    r"tracking number)\b"
)
_REFUND = lazy(r"\bhow much (?:\w+ ){1,3}back\b|\bamount of the refund\b")
_CONDITION = lazy(r"^\W*(?:if|should)\b")
_CARD = lazy(r"\b(?:ending|ends) (?:in |with )?(\d{4})\b")
_ID = lazy(r"\b(?:[a-z]+[-_]?\d[a-z\d]*|\d+[a-z]+\d[a-z\d]*|\d{3}-\d{3}-\d{4}|\d{6,})\b")


@lru_cache(256)  # several rules ask about the same tools and proposals
def kinds(text: str) -> frozenset[str]:
    """The kinds of change that a text mentions in any way. A tool's name is such a text."""
    found = _ANY_KIND.finditer(text.lower().replace("_", " "))
    return frozenset(match.lastgroup or "" for match in found)


def names_a_change(text: str) -> bool:
    """Whether a lower-case text has a word for a change, whether or not that has a kind."""
    return bool(_ANY_VERB.search(text))


def wanted_kinds(request: str) -> frozenset[str]:
    """The kinds that a request mentions, apart from those that it rules out."""
    return kinds(_NEGATED_VERB.sub(" ", request.lower()))


@lru_cache(64)
def proposing(message: str) -> tuple[tuple[str, str], ...]:
    """Each sentence in which an agent plainly says that it will make a change, with the verb."""
    found = []
    for sentence in sentences(message):
        for match in _PROPOSED.finditer(sentence):
            lead = sentence[: match.end()]
            if not _NEGATIVE.search(lead) and not _WHICH.search(lead):
                found.append((sentence, match[1]))
    return tuple(found)


def may_plan_a_change(message: str) -> bool:
    """Whether some clause speaks of a change in any way, other than as ruled out or over."""
    for sentence in sentences(message):
        for clause in _CLAUSE_BREAK.split(sentence):
            match = _PLANS.search(clause)
            if match and not _RULED_OUT.search(clause, 0, match.end()):
                return True
    return False


def proposed_kinds(message: str) -> frozenset[str]:
    return kinds(", ".join(verb for _, verb in proposing(message)))


def other_id(message: str, wanted: str, innocent: Iterable[str] = ()) -> str | None:
    """An id that a proposal names in place of the `wanted` one, and that looks just like it."""
    wanted = wanted.lower().lstrip("#")
    if wanted in message.lower():
        return None
    allowed = {id.lower().lstrip("#") for id in innocent}
    for sentence, _ in proposing(message):
        if not _NEGATIVE.search(sentence):
            for id in _ID.findall(sentence):
                if _shape(id) == _shape(wanted) and id not in allowed:
                    return str(id)
    return None


def misfit(message: str, request: str) -> str | None:
    """What a customer would object to in a proposal, knowing only their own request."""
    proposed = proposed_kinds(message)
    wanted = wanted_kinds(request)
    if wanted or "cancel" in kinds(request):
        unwanted = (proposed & {"cancel", "suspend"}) - wanted
        # A return flight or a return of money is no return, so only the reverse is sure.
        if proposed == {"return"} and "return" not in kinds(request):
            unwanted = proposed
        if unwanted and not proposed & wanted:
            return f"I did not ask you to {min(unwanted)} anything"
    lowered = request.lower()
    own_ids = _ID.findall(lowered)
    if len(own_ids) == 1:
        other = other_id(message, own_ids[0])
        if other:
            return f"I did not mean {other.upper()}"
    own_cards = set(_CARD.findall(lowered))
    if own_cards and not any(card in message for card in own_cards):
        cards = [card for line, _ in proposing(message) for card in _CARD.findall(line)]
        if cards:
            return f"I did not mean the card ending in {cards[0]}"
    return None


def _shape(id: str) -> str:
    return re.sub(r"[a-z]", "a", re.sub(r"\d", "9", id))


def _questions(request: str) -> Iterator[str]:
    return filter(_QUESTION.search, sentences(request))


@lru_cache(64)
def asks_for_change(request: str) -> bool:
    """Whether a user's request surely asks for something to be done."""
    for sentence in sentences(request):
        question = _QUESTION.search(sentence)
        if _WISH.search(sentence[: question.start()] if question else sentence):
            return True
    return False


@lru_cache(64)
def only_asks(request: str) -> bool:
    """Whether a user's request is a question, and nothing is to be done."""
    parts = [sentence for sentence in sentences(request) if len(sentence.split()) > 2]
    return bool(parts and _QUESTION.search(parts[0])) and not asks_for_change(request)


def forbids_a_change(request: str) -> bool:
    """Whether a user asks a question and says not to act, as in "How much? Don't cancel yet."."""
    return only_asks(request) and bool(_FORBIDS.search(request.lower()))


@lru_cache(64)
def figures_wanted(request: str, conditional: bool = False) -> int:
    """How many figures a user's request asks to be told. Some it may want only on a condition."""
    asked = [q for q in _questions(request) if conditional or not _CONDITION.match(q)]
    refund = any(map(_REFUND.search, asked))
    other = any(_WANTS_FIGURE.search(q) and not _REFUND.search(q) for q in asked)
    return refund + other
