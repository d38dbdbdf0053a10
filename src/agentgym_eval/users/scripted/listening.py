"""What an agent's message does: asks, seeks a yes, refuses, stalls or reports. English only."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from ...text.words import terms, topics

MAX_HEARD = 8000

_SENTENCE = re.compile(r"(?<=[a-z)\"'][.!])\s+|(?<=\?)\s+|(?<=\w[\d $]\d\.)\s+|(?<=\d\d\.)\s+|\n+")
ITEM = re.compile(r"\s*(?:[-•]|\d+[.)])\s")
_ASKS = re.compile(
    r"\?|\b(?:please(?! note| be | allow| keep| wait| hold| give me a| bear)|kindly|let me know|tell me|"
    r"(?:i|we)(?:'ll| will|'d| would| just| still| first| also)* (?:need|require)|if you (?:can|could)|"
    r"once you (?:confirm|provide)|(?:say|reply|type|with a) \W?yes)\b|^\W*(?:just )?(?:reply|confirm|provide|send me|"
    r"give me|say yes|type)\b"
)
_CLOSES = re.compile(
    r"\b(?:anything else|any other|something else|what else|anything more|feel free|hesitate|if you change your mind|"
    r"(?:any|other|more|further|additional) (?:questions|help|assistance|requests|concerns)|if you need|else can i)"
)
_STILL_ASKS = re.compile(
    r"\b(?:provide|before (?:i|we)|confirm|proceed|items?|(?:to|in|on|from) (?:this|that|the same) order)\b"
)
_CONFIRMS = re.compile(
    r"\b(?:go ahead|(?:shall|should|may|can) (?:i|we) (?!have|get|ask|help|assist|know)|yes\b|"
    r"(?:like|want|wish|ready|ok|okay|happy|agree)(?: me| us| for me)? to (?:proceed|continue)|"
    r"do you (?:confirm|agree|approve|accept|authori)|are you sure|your (?:explicit )?(?:confirmation|approval)(?! id|"
    r" num| code| e)|"
    r"confirm(?: if| that| whether| you\b| these| this| so| by| with| and| to| each| both| everything| all| the above|"
    r" the following| the details| the (?:cancel|change|return|exchange|update|booking\W*$|modif)|[^\w ]|$)|"
    r"(?:correct|right|ok|okay|alright|good|acceptable|proceed|continue|for you|with you)\W*\?)"
)
_OPEN = re.compile(
    r"\b(?:which|what|how|where|when|why|who|provide|specify|choose|prefer)\b|(?<!yes) or .*\?"
)
_OFFERS = re.compile(
    r"\b(?:would you like|do you want|do you wish|you(?:'d| would) like|want me to|interested in)\b"
)
_REFUSES = re.compile(
    r"\b(?:unfortunately|cannot|can't|can not|unable|won't be able|ineligible|unavailable|out of stock|sold out|"
    r"insufficient|too late|too low|i'm afraid|non-?refundable|(?:can|may) only|only be|against (?:our )?policy|"
    r"no longer (?:be|possible|available|eligible)|(?:must|has to|have to) go)\b|"
    r"(?:\bnot|n't) (?:be |currently |have )?(?:able|allow|permit|possible|eligible|available|in stock|enough|"
    r"sufficient|cover|qualify|an option|offer|support)"
)
# A warning about what comes after the change, or a failed look-up, turns nothing down.
_CAVEAT = re.compile(
    r"\b(?:once(?![\w ']* (?:shipped|processed|delivered|flown|departed|left|ended|booked)\b)|afterwards?|"
    r"after (?:this|that)|again|further|undone|reversed|one time|find|locate|verify|without)\b"
)
_DONE = re.compile(
    r"\b(?:successfully(?! verif| authent)|done|all set|(?:is|are) now|(?:has|have) (?:now )?been (?!deliver|ship|"
    r"verif|authent|locat)\w+(?:ed|t|de)\b|"
    r"i(?:'ve| have)(?: now)? (?!check|look|review|verif|authent|locat|confirm|pull)\w+ed\b|(?:is|are) (?:cancel|"
    r"complete|updated|requested|booked|confirmed|submitted|changed|moved|added|removed))"
)
_WAITS = re.compile(
    r"\b(?:(?:one|a) (?:moment|second|minute|sec)|hold on|please (?:wait|hold)|bear with|verified|authenticated|"
    r"(?:found|located) you|let me (?!know)|"
    r"i(?:'ll| will| am going to) )"
)
_HANDOVER = re.compile(r"\b(?:human|transfer you|supervisor|escalate|live agent|specialist)")
_HANDED_OVER = re.compile(
    r"you(?: are|'re| have been|'ve been)(?: now)?(?: being)? transferred|transferr(?:ed|ing) you"
)
_POINTS_BACK = re.compile(
    r"\b(?:have|provide|share|send|give me) (?:it|them|that|those|these|this)\b"
)
_GENERIC = frozenset(["id", "full", "new", "current", "prefer"])


@dataclass(frozen=True, slots=True)
class Heard:
    text: str
    question: str
    """The sentences that want an answer, without courtesies such as "anything else?"."""
    confirms: bool
    open: bool
    """Some of the question wants more than yes or no."""
    refuses: bool

    @property
    def offers(self) -> bool:
        return bool(_OFFERS.search(self.question))

    @property
    def offers_handover(self) -> bool:
        return bool(self.question and _HANDOVER.search(self.text))

    @property
    def handed_over(self) -> bool:
        return (
            "transferr" in self.text
            and "?" not in self.text
            and bool(_HANDED_OVER.search(self.text))
        )

    @property
    def done(self) -> bool:
        return bool(_DONE.search(self.text))

    @property
    def waits(self) -> bool:
        return bool(_WAITS.search(self.text)) and not _CLOSES.search(self.text)

    def about(self, names: Iterable[str]) -> list[str]:
        """Those of the names of facts or offers that the question is about."""
        # "Let me know when you have it" points back.
        said = set(terms(self.text if _POINTS_BACK.search(self.question) else self.question))
        found = []
        for name in names:
            wanted = topics(name)
            # "Your order" does not ask for the order's id, but "which order" does.
            named = "id" not in wanted or "id" in said or "which" in said
            if wanted and named and (wanted - _GENERIC or wanted) <= said:
                found.append(name)
        return found


def sentences(text: str) -> list[str]:
    """In lower case and without Markdown. Of a very long message, only the end is heard."""
    text = text[-MAX_HEARD:].lower().replace("\u2019", "'").replace("*", "").replace("`", "")
    return [sentence for sentence in _SENTENCE.split(text) if sentence.strip()]


def listen(message: str) -> Heard:
    return _listen(
        message[-MAX_HEARD:]
    )  # cut here too, so that the cache keeps no long message alive


@lru_cache(64)  # an audit says the same few things to every task's user
def _listen(message: str) -> Heard:
    parts = sentences(message)
    asking: list[str] = []
    confirms = is_open = refuses = listing = False
    for part in parts:
        item = ITEM.match(part)
        if item and not listing and "?" not in part and "please" not in part:
            continue
        if _ASKS.search(part) and (not _CLOSES.search(part) or _STILL_ASKS.search(part)):
            asking.append(part)
            listing = part.rstrip().endswith(":") or (listing and bool(item))
            opening = _OPEN.search(part)
            confirms |= _seeks_a_yes(part, opening)
            is_open |= bool(opening)
        elif item and listing:
            asking.append(part)
        refuses = refuses or bool(_REFUSES.search(part) and not _CAVEAT.search(part))
    return Heard("\n".join(parts), "\n".join(asking), confirms, is_open, refuses)


def _seeks_a_yes(sentence: str, opening: re.Match[str] | None) -> bool:
    """Not if a question word comes first, as in "which card is right?"."""
    if not (yes := _CONFIRMS.search(sentence)):
        return False
    return not opening or yes.start() <= opening.start() or opening[0].startswith(" or")
