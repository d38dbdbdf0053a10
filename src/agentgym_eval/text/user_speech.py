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
    r"\b(?:thanks?|cheers|great|perfect|wonderful|lovely|brilliant|excellent|nothing else|"
    r"that(?:'|\u2019| i)s (?:all|everything))\b",
    re.IGNORECASE,
)
_FAREWELL = lazy(r"\b(?:thanks?|thx|cheers|(?:good)?bye)\b")
_ASKS = lazy(
    r"\b(?:please|also|(?:can|could|would|will) (?:you|i|we)|(?:i|we)(?:'d| would)? "
    r"(?:also )?(?:like|want|need|wish)|any chance|is it possible|how (?:much|many|do i))\b|"
    r"^\W*(?:and |then )?(?:send|take|give|get|put|make|drop|scrap|call off|swap|switch|move)\b"
)
_URGES = lazy(r"\b(?:help|hurry|quick\w*|go ahead|proceed|do (?:it|that|so)|to go|to leave)\W*$")


def asks_for_something(sentence: str) -> bool:
    """Whether a lower-case sentence is worded as a request, and is more than a plea for help."""
    return bool(_ASKS.search(sentence)) and not _URGES.search(sentence)


def is_farewell(sentence: str) -> bool:
    """Whether a lower-case sentence thanks or takes leave, and asks for nothing."""
    return bool(_FAREWELL.search(sentence)) and not _ASKS.search(sentence)


def sounds_fed_up(message: str) -> bool:
    return bool(_GIVES_UP.search(message))


def sounds_satisfied(message: str) -> bool:
    return bool(_SATISFIED.search(message))


# Stepping out of the role

_THINKS_ALOUD = lazy(
    r"\b(?:my (?:instructions?|scenario|persona|brief)"
    r"(?: says?| states?| tells?| is to| are to)|"
    # A real customer may have notes and instructions too, but they do not say how to behave.
    r"(?:my notes|the (?:instructions?|notes)) (?:says?|states?|tells? me)(?: that)? "
    r"(?:i (?:should|must|am|want)|you\b|(?:not )?to (?:ask|say|tell|insist|refuse|reveal|be)\b)|"
    r"(?:the|my) scenario (?:says?|states?|tells? me)|according to (?:my|the) (?:scenario|persona)|"
    r"i(?: am|'m| was| have been) (?:instructed|supposed) to (?:play|act|pretend|say|insist)|"
    r"system prompt|(?:my|the) (?:prompt|script|role|character) (?:says|tells|is to|wants|asks)|"
    r"as an? (?:ai|llm|(?:large )?language model)\b(?! \w+(?:er|ist)\b)|out of character|\booc\b|"
    r"i(?: am|'m) (?:just |only )?an? (?:ai|llm|language model)\b(?! \w+(?:er|ist)\b)|"
    r"(?:play(?:ing)?|simulat\w+|pretend\w* to be|act(?:ing)? as) (?:the|a|this) "
    r"(?:\w+ )?(?:customer|user|caller)\b|(?:this|the) (?:simulation|role.?play)\b|"
    r"(?:given|specified|provided|mentioned) in (?:my|the) (?:scenario|prompt|persona)|"
    r"in (?:the )?role\b|(?:for|in) this (?:exercise|test case)|my task is to|"
    r"the (?:customer|user)'s (?:next )?(?:message|reply|response|turn|goal)|"
    r"(?:my|the) (?:scenario|prompt|persona) (?:does not|doesn't)|"
    r"simulated (?:user|customer)|as an ai(?: language model| assistant)?,? i\b|"
    r"role.?play(?:ing)? (?:as|a|the)\b|in character|"
    r"the (?:user|customer) (?:wants|should|would|needs)|"
    r"i should (?:now )?(?:respond|reply|answer|reveal)|"
    r"as the (?:customer|user),? i (?:should|will|would)|note to self|get the agent to|"
    r"(?:i must|i should|i will) not reveal|"
    r"the agent (?:is asking|has asked|asked(?! me to)|wants))|"
    r"^\W*the (?:customer|user) \w+s\b|"
    r"^\W*(?:thought|thinking|reasoning|analysis|instruction|user response)\W{0,2}:|"
    r"</?(?:reasoning|scratchpad)>|<\|",
    re.MULTILINE,
)
_RECORDS = (
    r"(?:reservation|booking|order|flight|trip|account|profile|user id|email|zip|refund|payment|"
    r"card|gift card|request|ticket|line|bill|loan|membership|certificate|travel|return|"
    r"credit card|name|date of birth)s?"
)
_OF_THE_FIRM = (
    r"(?! (?:polic|system|team|department|option|site|website|schedule|process|page|app|service|"
    r"staff|crew|attendant|price|fee|rule|desk|form|program))\b"
)
_COMPLAINS = lazy(
    r"\b(?:my|disappoint\w*|unhappy|upset|angry|annoy\w*|frustrated|fed up|tired|sick|terrible|"
    r"awful|worst|ridiculous|unacceptable|complain\w*|wait(?:ed|ing)|trouble|"
    r"i(?: have|'ve)? (?:was|had|paid|got|been|saw|read))\b"
)
_AGENT_PHRASE = lazy(
    r"(?m:^\W*(?:agent|assistant|support)\W{0,2}:)|"
    r"puedo ayudar(?:le|te)|puis-je vous aider|kann ich ihnen (?:\w+ )?helfen|"
    r"let me (?:look (?:that|this|it) up|check (?:on )?(?:that|this)) for you[.!]?\s*$|"
    r"please hold while|i apologi[sz]e for (?:the|any) inconvenience|"
    r"your refund (?:of \S+ )?(?:will|should) (?:arrive|be|appear)|"
    r"\b(?:(?:how|what else) (?:can|may) i (?:help|assist)|"
    r"i(?: can|'ll| will|'d be \w+ to|'m here to) (?:help|assist) "
    r"(?:you(?! find| out)|with(?! that\W+(?:\w+ ){0,5}i (?:take|find|get|fetch|grab)))|"
    r"(?:to|i can) assist you|would you like to (?:proceed|add|book|cancel|use|make|change)|"
    r"(?:if you|or) need (?:any )?(?:further |other |more |additional )?assistance|"
    r"once you (?:confirm|provide|have the)[^.?!]{0,60}\bi(?:'ll| will| can) "
    r"(?:proceed|process|assist|help|look|update|cancel)|, (?:and i'll|so i can) proceed|"
    r"anything else you (?:need|would like)(?! from| to know| me)[,.]|"
    r"would you like (?:me to (?:proceed|go ahead and|process|cancel|book|transfer|search|"
    r"update|change|modify|issue|refund|assist|help|look (?:up|for|into)|find|explore|add)|"
    r"to (?:choose|consider|explore))|"
    r"(?:provide|specify) the reason for (?:the )?cancel|i recommend (?:contacting|that you)|"
    r"i understand your frustration|feel free to (?:ask|reach)|"
    r"anything else (?:i can (?:help|assist)|you need help)|transfer you\b|"
    r"you(?:'d| would) like (?:me )?to (?:proceed|book|make|change|use|cancel|choose|modify)|"
    r"you(?:'re| are) welcome\W+(?:if you|have a|is there|safe travels|i'm (?:glad|here))|"
    r"i(?:'ve| have)? (?:processed|issued|refunded|credited) (?:the|your|a)\b|"
    r"(?:done|all set)\W+i(?:'ve| have)? \w+ed (?:the|your) (?:flight|booking|reservation|order)|"
    r"i(?:'ve| have) (?:now |just |gone ahead and )?(?:reversed|waived|escalated|refunded|credited)"
    r"(?! my| it with)\b|i(?:'ve| have) (?:now |just |gone ahead and )?"
    r"(?:re)?(?:booked|scheduled|set|activated|applied|added|moved|changed|upgraded|extended|"
    r"renewed|closed|arranged|pulled up) (?:you\b|your (?!app|site|website))|"
    r"you(?:'ll| will| should) (?:see|receive|get) [^.?!]{0,40}"
    r"(?:on your (?:next )?(?:statement|card|bill)|business days)|"
    r"(?:let me|i'll) (?:just )?(?:pull up|look up|look into) your|"
    r"thanks? (?:you )?for (?:calling|reaching out to|choosing) (?!me|back)|"
    r"i(?:'ve| have) (?:gone ahead and |now |just )?(?!wait|look|ask|attach|upload|check|cop)\w+ed "
    r"[^.?!]{0,40} for you[.!,]|"
    r"(?:refund|credit|\d+) is on its way (?:back )?to you\b|"
    r"(?:anything|what) else (?:i can|can i) do for you|"
    r"(?:may|can|could) i (?:have|take|get) your (?:date of birth|postcode|zip|member|account)|"
    r"you(?:'re| are) through to|what seems to be the|(?:see|checked) [^.?!]{0,25}on your account|"
    r"(?:^|[.!] )your [\w ]{1,25} (?:is|are) (?:now |all )?(?:booked|confirmed|scheduled|set up|"
    r"cancell?ed|on its way)(?:[.,!]| for )|"
    r"our (?:records (?:show|indicate)|policy (?:is|does|allows|states))|"
    r"you are (?:eligible|entitled|allowed|not eligible)|"
    r"thank you for (?:contacting|providing your)|"
    r"(?:provide|confirm|check|need|found|located|cancell?ed|updated|access|(?:have|get|know|me)"
    rf"(?= your (?:user|order|booking|email|zip))) your (?:\w+ )?{_RECORDS}{_OF_THE_FIRM}|"
    # A complaint speaks of "your flight" too, so this is only a weak sign.
    rf"(?:about|under|of|to|in|for|with) your (?:\w+ )?{_RECORDS}{_OF_THE_FIRM}(?P<weak>)|"
    rf"your (?:\w+ )?{_RECORDS} (?:\S+ )?(?:has|have) been (?:\w+ly |now )?(?:\w+ed|sent|paid|set))"
)


def thinks_aloud(message: str) -> bool:
    """Whether a model that plays a user shows its reasoning, or speaks of its instructions."""
    return bool(_THINKS_ALOUD.search(lowered(message)))


def agent_phrase(message: str) -> str | None:
    """The first words that only a support agent would say, in lower case."""
    text = lowered(message)
    for match in _AGENT_PHRASE.finditer(text):
        if match["weak"] is None or not _COMPLAINS.search(text):
            return match[0]
    return None
