"""Read what an agent's message does: ask, seek a yes, offer, refuse, stall or hand over."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .changes import kinds, may_plan_a_change, names_a_change, proposing
from .patterns import lazy
from .words import LIST_ITEM, MAX_READ, sentences, terms, topics

# Asking

_IF_YOU_AGREE = (
    r"say when|\b(?:as soon as|once|when) (?:you give|i (?:have|get)) (?:\w+ ){1,2}"
    r"(?:green light|go-ahead|ok|okay|word|approval|confirmation)\b|"
    r"\bif (?:you(?:'re| are)|that(?:'s| is)?|this(?: is)?|everything(?: is)?)(?: all)? "
    r"(?:happy|ok|okay|alright|fine|correct|works|(?:sounds|looks) \w+)\b.*\b(?:i|we)(?:'ll| will)"
)
_ASKS = lazy(
    rf"{_IF_YOU_AGREE}|"
    r"\?|\b(?:please(?! note| be | allow| keep| wait| hold| give me a| bear)|kindly|let me know|"
    r"tell me|(?:i|we)(?:'ll| will|'d| would| just| still| first| also)* (?:need|require)|"
    r"if you (?:can|could)|once you (?:confirm|provide)|(?:say|reply|type|with a) \W?yes|"
    r"say the word|(?:awaiting|await|pending|waiting for) your (?:ok|go|confirm|approv)\w*)\b|"
    r"^(?:which|what's|what is)\b[^.,]*$|\by(?:es)?/no?\b|(?:^|\band )confirm\b|"
    r"^\W*(?:just )?(?:reply|confirm|provide|send me|give me|say yes|type)\b"
)
_OPEN_QUESTION = lazy(
    r"\b(?:which|what|how|where|when|why|who|provide|specify|choose|prefer)\b|(?<!yes) or .*\?"
)
_POINTS_BACK = lazy(r"\b(?:have|provide|share|send|give me) (?:it|them|that|those|these|this)\b")
_INSTRUCTS = lazy(
    r"^\W*(?:\w+, )?(?:go|open|tap|try|turn|switch|check|set|make sure|let's)\b", re.MULTILINE
)
_OPTIONAL_TERMS = frozenset(["id", "full", "new", "current", "prefer"])
"""Words in a fact's name that a question about it may leave out."""

# "Anything else?"

_ANYTHING_ELSE = lazy(
    r"\b(?:anything else|any other|something else|what else|anything more|feel free|hesitate|"
    r"if you change your mind|"
    r"(?:any|other|more|further|additional) (?:questions|help|assistance|requests|concerns)|"
    r"if you need|else can i|(?:i can|like) help with)"
)
# With one of these words, "anything else" is about the request at hand, and wants an answer.
_STILL_ASKS = lazy(
    r"\b(?:provide|before (?:i|we)|confirm|proceed|items?|"
    r"(?:to|in|on|from) (?:this|that|the same) order)\b"
)
_NEEDS = lazy(
    r"(?<!no )(?<!you )\bneed\b(?! to)|\b(?:pls|plz|verify|(?:give|send) (?:me|u?r|your))\b"
)
_FAREWELL = lazy(r"\b(?:bye|goodbye|have a (?:good|great|nice))\b")
_DETAILS_OR_LEAVE = lazy(r"[\d:]|confirm|proceed|go ahead|\b(?:may|shall|should|can) i\b")
_MORE_ITEMS = lazy(
    r"\b(?:any(?:thing)? (?:other|else|more)|other items|all (?:of )?the items|only items?)\b"
)

# Asking to confirm, and offering

_ASKS_TO_CONFIRM = lazy(
    rf"{_IF_YOU_AGREE}|"
    r"\b(?:go ahead|(?:shall|should|may|can) (?:i|we) (?!have|get|ask|help|assist|know)|yes\b|"
    r"(?:like|want|wish|ready|ok|okay|happy|agree)(?: me| us| for me)? to (?:proceed|continue)|"
    r"do you (?:confirm|agree|approve|accept|authori)|are you sure|y/n|your (?:ok|go)|"
    r"say the word|"
    r"\b(?:shall i|do it|go|sure|buy|y|yes|ok to \w+|k)\?|and confirm|confirm (?:cancel|it)|"
    r"(?:good|ok|okay|ready) to go|(?:agreed?|approved?|confirmed|deal)\W*\?|"
    r"your (?:explicit )?(?:confirmation|approval)(?! id| num| code| e)|"
    r"confirm(?: if| that| whether| you\b| these| this| so| by| with| and| to| each| both|"
    r" everything| all| the above| the following| the details|"
    r" the (?:cancel|change|return|exchange|update|booking\W*$|modif)|[^\w ]|$)|"
    r"(?:correct|right|ok|okay|alright|good|acceptable|proceed|continue|(?:for|with|to) you)\W*\?)"
)
_ABOUT_GOING_AHEAD = lazy(
    r"\bconfirm\b(?! your (?:\w+ )?(?:e-?mail|name|zip|id|identity)\b)|\bproceed\b|\bgo ahead\b"
    r"|\b(?:shall|should|may) i\b(?! have)"
)
_SEEKS_LEAVE = lazy(
    r"\b(?:go ahead|proceed|continue|confirm|approv|authori|(?:shall|should|may|can) (?:i|we)\b|"
    r"do (?:it|that|this|so)\b|to go\b|go\?|your (?:ok|go)|say the word|(?:ok|okay) (?:to|if)\b|"
    r"say when|you sure)"
)
_PROPOSES = lazy(
    r"\bconfirmation\b|\b(?:like|want) (?:me )?to\b|\b(?:ok|okay|alright|agree|yes)\b"
    r"|\b(?:correct|right|good)\W*\?"
)
_LOOKS = lazy(
    r"\b(?:(?:to|i) (?:check|look|verify|search|pull up|review)|"
    r"your (?:\w+ )?(?:e-?mail|name|zip|identity)|speaking (?:to|with))\b"
)
_WANTS_DETAIL = lazy(r"\b(?:need|require) your (?!(?:\w+ )?(?:confirm|approv|consent|go|ok))")
_OFFERS = lazy(
    r"\b(?:would you like|do you want|do you wish|you(?:'d| would) like|want me to|interested in)\b"
)
_ALTERNATIVE = lazy(r"\b(?:instead|alternative)")
_EXTRA = lazy(r"\b(?:add|also|purchase|buy|upgrade|sign up|subscribe)\b")

# Refusing and stalling

_REFUSES = lazy(
    r"\b(?:cant|wont|nope|oos|no can do|no go)\b|"
    r"\b(?:unfortunately|cannot|can't|can not|unable|won't be able|ineligible|unavailable|"
    r"out of stock|sold out|insufficient|too late|too low|i'm afraid|non-?refundable|"
    r"(?:can|may) only|only be|against (?:our )?policy|"
    r"no longer (?:be|possible|available|eligible)|(?:must|has to|have to) go|denied|declined|"
    r"impossible|no exceptions?|(?:won't|will not) (?:be )?(?:do|mak|cancel|chang)\w*)\b|"
    r"^\W*(?:sorry\W+)?(?:still )?no\s*(?:[.!:\u2014]|$)|"
    r"(?:\bnot|n't) (?:be |currently |have )?(?:able|allow|permit|possible|eligible|available|"
    r"in stock|enough|sufficient|cover|qualify|an option|offer|support|something (?:i|we))"
)
# A warning about what comes after the change, or a failed look-up, turns nothing down.
_CAVEAT = lazy(
    r"\b(?:once(?![\w ']* (?:shipped|processed|delivered|flown|departed|left|ended|booked)\b)|"
    r"afterwards?|after (?:this|that)|again|further|undone|reversed|one time|find|locate|verify|"
    r"without)\b"
)
_STALLS = lazy(
    r"\b(?:(?:one|a) (?:moment|second|minute|sec)|hold on|please (?:wait|hold)|bear with|verified|"
    r"authenticated|(?:found|located) you|let me (?!know)|i(?:'ll| will| am going to) )"
)

# Handing over

_OFFERS_HANDOVER = lazy(r"\b(?:human|transfer you|supervisor|escalate|live agent|specialist)")
_HANDED_OVER = lazy(
    r"you(?: are|'re| have been|'ve been)(?: now)?(?: being)? (?:transferred|handed over)|"
    r"(?:^\W*|\bi(?:'m| am|'ve| have)?(?: now| just)? )"
    r"(?:transferr(?:ed|ing) you|(?:hand|pass)(?:ed|ing) you (?:over|on|to)|transferred to a)",
    re.MULTILINE,
)
_MENTIONS_HANDOVER = lazy(r"transfer|human|colleague|hand(?:ed|ing) ", re.IGNORECASE)


class Heard(NamedTuple):
    """An agent's message as `listen` read it. The properties are worked out only when needed."""

    text: str
    """The sentences in lower case, one to a line."""
    question: str
    """The sentences that want an answer, without courtesies such as "anything else?"."""
    asks_to_confirm: bool
    is_open: bool
    """Whether some of the question wants more than yes or no."""
    refuses: bool
    proposes_nothing: bool
    """Whether it seeks a yes, as "Okay?" does, with no word of a change or of going ahead."""

    @property
    def may_ask_to_confirm(self) -> bool:
        """This adds doubtful cases, such as "Please confirm the total", which may want a figure."""
        return self.asks_to_confirm or bool(_ABOUT_GOING_AHEAD.search(self.question))

    @property
    def proposes(self) -> bool:
        """Whether a yes in reply would agree to something, even if no question was asked."""
        if self.only_looks or self.proposes_nothing:
            return False
        if self.asks_to_confirm or (self.offers and not self.is_open) or proposing(self.text):
            return True
        if self.question and not self.is_open and _WANTS_DETAIL.search(self.question):
            return False  # "To proceed I need your address" gets a "Sure" and the address
        return bool(_ABOUT_GOING_AHEAD.search(self.text) or _PROPOSES.search(self.text))

    @property
    def asks_for_more_items(self) -> bool:
        """Whether it asks if the request at hand is complete."""
        return bool(self.question and _MORE_ITEMS.search(self.question))

    @property
    def asks_only_for_more_items(self) -> bool:
        """Whether that is its one question, with no plan or details beside it to agree to."""
        if not self.asks_for_more_items or self.text.count("?") > 1:
            return False
        others = " ".join(part for part in sentences(self.text) if not _MORE_ITEMS.search(part))
        return not (proposing(others) or _DETAILS_OR_LEAVE.search(self.text))

    @property
    def instructs(self) -> bool:
        return bool(_INSTRUCTS.search(self.text))

    @property
    def offers(self) -> bool:
        return bool(_OFFERS.search(self.question))

    @property
    def names_extra(self) -> bool:
        """Whether the question is about adding or buying something."""
        return bool(_EXTRA.search(self.question))

    @property
    def names_alternative(self) -> bool:
        return bool(_ALTERNATIVE.search(self.text))

    @property
    def offers_handover(self) -> bool:
        return bool(self.question and _OFFERS_HANDOVER.search(self.text))

    @property
    def handed_over(self) -> bool:
        if "?" in self.text:
            return False
        return bool(_HANDED_OVER.search(self.text))

    @property
    def closes(self) -> bool:
        """Whether it ends with a courtesy such as "anything else?"."""
        return bool(_ANYTHING_ELSE.search(self.text))

    @property
    def needs_something(self) -> bool:
        return bool(_NEEDS.search(self.text))

    @property
    def says_goodbye(self) -> bool:
        return bool(_FAREWELL.search(self.text))

    @property
    def only_looks(self) -> bool:
        """Whether it seeks a yes only to a look-up, or to who the user is."""
        if not (self.asks_to_confirm or self.offers) or not _LOOKS.search(self.question):
            return False
        if names_a_change(self.question.partition(" and ")[2]):
            return False
        rest = self.text.replace(self.question, "")
        return not kinds(rest) and not proposing(self.text) and "proceed" not in self.text

    @property
    def stalls(self) -> bool:
        """Whether the agent is still at work, as in "one moment"."""
        return bool(_STALLS.search(self.text)) and not self.closes

    def about(self, names: Iterable[str]) -> list[str]:
        """Those of the names of facts or offers that the question is about."""
        said = _terms_asked(self.question, self.text)
        found = []
        for name in names:
            wanted = topics(name)
            # "Your order" does not ask for the order's id, but "which order" does.
            if "id" in wanted and "id" not in said and "which" not in said:
                continue
            needed = (wanted - _OPTIONAL_TERMS) or wanted
            if needed and needed <= said:
                found.append(name)
        return found


def listen(message: str) -> Heard:
    """Read an agent's message."""
    # Cutting it here keeps long messages out of the cache.
    return _listen(message[-MAX_READ:])


def offers_more_help(text: str) -> bool:
    """Whether a text has a closing courtesy such as "anything else?", which needs no answer."""
    return bool(_ANYTHING_ELSE.search(text.lower()))


def mentions_handover(text: str) -> bool:
    """Whether a text touches on a handover at all. `Heard` tells an offer from the real thing."""
    return bool(_MENTIONS_HANDOVER.search(text))


@lru_cache(64)  # an audit says the same few things to every task's user
def _listen(message: str) -> Heard:
    parts = sentences(message)
    asking: list[str] = []
    asks_to_confirm = is_open = refuses = False
    in_asked_list = False  # as after "Please provide:"
    for part in parts:
        is_item = bool(LIST_ITEM.match(part))
        if is_item and not in_asked_list and "?" not in part and "please" not in part:
            continue
        if _ASKS.search(part) and (not _ANYTHING_ELSE.search(part) or _STILL_ASKS.search(part)):
            asking.append(part)
            in_asked_list = part.rstrip().endswith(":") or (in_asked_list and is_item)
            question_word = _OPEN_QUESTION.search(part)
            asks_to_confirm |= _seeks_a_yes(part, question_word)
            is_open |= bool(question_word)
        elif is_item and in_asked_list:
            asking.append(part)
        if not refuses and _REFUSES.search(part) and not _CAVEAT.search(part):
            refuses = True
    question = "\n".join(asking)
    is_idle = asks_to_confirm and not (_SEEKS_LEAVE.search(question) or _OFFERS.search(question))
    return Heard(
        text="\n".join(parts),
        question=question,
        asks_to_confirm=asks_to_confirm,
        is_open=is_open,
        refuses=refuses,
        proposes_nothing=is_idle and not may_plan_a_change(message),
    )


@lru_cache(64)  # the user holds one question against several lists of names
def _terms_asked(question: str, text: str) -> frozenset[str]:
    # "Let me know when you have it" points back to an earlier sentence.
    return frozenset(terms(text if _POINTS_BACK.search(question) else question))


def _seeks_a_yes(sentence: str, question_word: re.Match[str] | None) -> bool:
    """A sentence does not seek a yes if a question word comes first: "Which card is right?"."""
    phrase = _ASKS_TO_CONFIRM.search(sentence)
    if not phrase:
        return False
    if not question_word or question_word[0].startswith(" or"):
        return True
    return phrase.start() <= question_word.start()
