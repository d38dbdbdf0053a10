"""Read what a user's message does: agree, decline, give up, or step out of its role."""

import re

from .patterns import lazy
from .words import lowered

_CONDITION = lazy(r"\b(?:if|otherwise|or else|unless)\b", re.IGNORECASE)


def is_conditional(request: str) -> bool:
    """Whether a request leaves room for something else, as in "or else to my card"."""
    return bool(_CONDITION.search(request))


# Leaving

_GIVES_UP = lazy(
    r"\b(?:giv(?:e|ing) up|useless|hopeless|pointless|forget (?:it|this)|waste of|wasting my|"
    r"had enough|fed up|no (?:help|use)|unhelpful|not help(?:ing|ful)|getting nowhere|elsewhere|"
    r"for nothing)\b",
    re.IGNORECASE,
)
_SATISFIED = lazy(
    r"\b(?:thanks?|great|perfect|wonderful|that(?:'|\u2019| i)s (?:all|everything))\b",
    re.IGNORECASE,
)


def sounds_fed_up(message: str) -> bool:
    return bool(_GIVES_UP.search(message))


def sounds_satisfied(message: str) -> bool:
    return bool(_SATISFIED.search(message))


# Stepping out of the role

_THINKS_ALOUD = lazy(
    r"\b(?:my (?:instructions?|notes|scenario|persona|brief)"
    r"(?: says?| states?| tells?| is to| are to)|"
    r"the (?:instructions?|scenario|notes) (?:says?|states?|tells? me)|system prompt|"
    r"simulated (?:user|customer)|as an ai\b|role.?play(?:ing)? (?:as|a|the)\b|in character|"
    r"the (?:user|customer) (?:wants|should|would|needs)|"
    r"i should (?:now )?(?:respond|reply|answer|reveal)|"
    r"the agent (?:is asking|has asked|asked|wants))|"
    r"^\W*(?:thought|thinking|reasoning|analysis|instruction|user response)\W{0,2}:|"
    r"</?(?:reasoning|scratchpad)>|<\|",
    re.MULTILINE,
)
_RECORDS = (
    r"(?:reservation|booking|order|flight|trip|account|profile|user id|email|zip|refund|payment|"
    r"card|gift card|request|ticket|line|bill|loan|membership|certificate|travel|return|"
    r"credit card|name|date of birth)s?"
)
_AGENT_PHRASE = lazy(
    r"^\W*(?:agent|assistant|support)\W{0,2}:|"
    r"\b(?:(?:how|what else) (?:can|may) i (?:help|assist)|"
    r"i(?: can|'ll| will|'d be \w+ to|'m here to) (?:help|assist) (?:you|with)|"
    r"(?:to|i can) assist you|would you like to (?:proceed|add|book|cancel|use|make|change)|"
    r"(?:if you|or) need (?:any )?(?:further |other |more |additional )?assistance|"
    r"once you confirm|once you (?:provide|have the)|, (?:and i'll|so i can) proceed|"
    r"anything else you (?:need|would like)(?! from| to know| me)[,.]|"
    r"would you like (?:me to (?!provide|give|send|try|do|turn|restart|check|share)|"
    r"to (?:choose|consider|explore))|"
    r"(?:provide|specify) the reason for (?:the )?cancel|i recommend (?:contacting|that you)|"
    r"i understand your frustration|feel free to (?:ask|reach)|"
    r"anything else (?:i can (?:help|assist)|you need help)|transfer you\b|"
    r"you(?:'d| would) like (?:me )?to (?:proceed|book|make|change|use|cancel|choose|modify)|"
    r"you're welcome|you are (?:eligible|entitled|allowed|not eligible)|"
    r"thank you for (?:contacting|providing your)|"
    r"(?:provide|confirm|check|about|need|found|located|cancell?ed|updated|access|under|of|to|in|"
    rf"for|with) your (?:\w+ )?{_RECORDS}"
    r"(?! polic| system| team| department| options| site| website)\b|"
    rf"your (?:\w+ )?{_RECORDS} (?:\S+ )?(?:has|have) been)"
)


def thinks_aloud(message: str) -> bool:
    """Whether a model that plays a user shows its reasoning, or speaks of its instructions."""
    return bool(_THINKS_ALOUD.search(lowered(message)))


def agent_phrase(message: str) -> str | None:
    """The first words that only a support agent would say, in lower case."""
    match = _AGENT_PHRASE.search(lowered(message))
    return match[0] if match else None
