"""Tell a question that asks for the go-ahead from one that merely gets a yes."""

from functools import lru_cache

from .agent_speech import listen
from .changes import may_plan_a_change, names_a_change, proposing
from .patterns import lazy
from .words import LIST_ITEM, plain, stem, topics

_ASIDE = lazy(
    r"\b(?:before (?:i|we)|to|so (?:that )?(?:i|we) can)(?: [\w-]+){1,4}[,:] (?=.*\?)|"
    r"^\W*(?:ok(?:ay)?|alright|all right|great|good|sure|right|yes), (?=.*\?)|"
    r" so (?:that )?(?:i|we) can (?:proceed|continue|go ahead)"
)
_YES_OR_NO = lazy(r"\W*(?:(?:please )?(?:answer|reply) )?\by(?:es)? ?(?:/|or) ?no?\b")
_GOES_AHEAD = lazy(
    r"\b(?:proceed|(?:go|move|press) (?:ahead|forward)|go-ahead|continue|approv|authori[sz]|"
    r"consent|say (?:the word|when)|green light|(?:reply|say|type|answer|with|a|clear) \W?yes\b|"
    r"confirm(?:ed|ation)?\b(?! (?:e-?mail|id|number|code)| (?:that |if |whether )?"
    r"(?:your|it|(?:this|that) is your|you (?:have|had|were|did))\b))"
)
_CLAUSE_BREAK = lazy(
    r"[,;:\u2014]| - | and (?=(?:shall|should|may|can|do|is|are|would|i|we)\b)| (?=before )"
)
_ASSENT = lazy(
    r" (?:ok|okay|k|alright|right|good|fine|great|cool|correct\w*|accurate|sounds?|looks?|works?|"
    r"sure|happy|comfortable|agree\w*|accept\w*|deal|suits?|ready|board|wants?|like|wish|shall|"
    r"should|go|yes|y|objections?|confirm|match\w*|(?:can|may) (?:i|we)|do (?:it|that|this|so)) "
)
# A question with no other words has no subject of its own, so it is about what was asked for.
_GENERAL = """a above accept acceptable accurate agree agreeable all alright and any apply are as be
board book both by can carry comfortable complete confirm cool correct correctly could d deal
describe detail did do does done everything expect finalise finalize fine finish for from get give
go going good got great happen happy have how i if in information is issue it just k kindly know let
like ll lock look m make match may me move my now objection of ok okay on or order out place plan
please process put re ready request right s save send set shall should so sort sound start still
submit suit summary sure term that the them then these this those through to top understand
understood up us ve want we what will wish with work would y yes you your"""
_GENERAL_STEMS = frozenset(map(stem, _GENERAL.split()))
_ASKS_LEAVE = lazy(
    r"\b(?:(?:shall|should|may|can) (?:i|we) (?!have|ask|call|know|get y|help|assist)|"
    r"(?:ok|okay|alright|ready|good|happy) (?:to|if)\b|(?:like|want|wish|for) (?:me|us) to|"
    r"(?:would you|you'd|you would) (?:still )?like|you (?:still )?(?:want|wish)|your permission|"
    r"interested in)"
)
_ASKS_A_FACT = lazy(r"\W*(?:\w+, )?(?:is|are|was|were|do|does|did|has|have|had|will|isn't)\b")
_WANTS_MORE = lazy(
    r"(?<!that )(?<!this )\b(?:what|which|where|when|why|who|how(?! does (?:that|this|it) ))\b|"
    r"\b(?:is|are) (?:this|that|it|these) the\b|\b(?:provide|specify|choose|prefer|tell me)\b"
)
_HOW_TO_DO_IT = lazy(
    r"\b(?:(?:shall|should) i|like me to) \w+ (?:it|them|that)(?= (?:to|on|with) )"
)
_NO_CHANGE = lazy(
    r"\b(?:(?:shall|should|may|can) (?:i|we)|(?:like|want)(?: me| us)? to) "
    r"(?:go ahead and |first |just )*"
    r"(?:tell you|explain|describe|read|show you|know|hear|see(?! to)|learn|look|search|find out|"
    r"walk you|put you on hold|check (?:if|wh\w+|how|for|on|your(?! bag| lug| suit)|availab\w+)|"
    r"(?:send|e-?mail|give) you (?:\w+ ){0,3}(?P<sent>policy|instructions|information|options)|"
    r"(?:continue|proceed) (?:in (?:english|spanish|french|german)|(?:this|our) chat|talking)|"
    r"not|hold off|(?:leave|keep) [^,]*\b(?:as (?:it |they )?(?:is|are)|unchanged|alone))\b|"
    r"\byou (?:don't|do not|no longer) want\b"
)
_GOES_ON = lazy(r"\b(?:and|or|then)\b.*")
_OF_THE_PAST = lazy(r"\W*(?:\w+, )?(?:did|was|were|has|had|have you)\b")
_AN_OPINION = lazy(
    r"\byou (?:agree|think|feel) that (?!this|that|it|the|\w+ing)[^,]* (?:is|was) an? "
)
_BARE_CONFIRM = lazy(r"\W*(?:please|kindly) confirm\W*")
_OR_NOT = lazy(
    r",? or (?:(?:\w+ ){0,4}(?:not|no|keep|leave|wait|hold|anything|something)|"
    r"(?:\w+ ){0,7}(?:other options|alternatives))\b.*"
)


def is_general(message: str) -> bool:
    """Whether a message asks for a go-ahead to whatever is planned, as "Shall I do that?" does."""
    return any(map(_is_general, _questions(message)))


def asks_leave(message: str, subject: str) -> bool:
    """Whether a yes to a message's question might let the agent do something.

    Args:
        subject: The words of the request, by which "Is May 3 all right?" is known to be about it.
    """
    return any(_is_general(part) or _asks_leave(part, subject) for part in _questions(message))


def is_aside(message: str, subject: str) -> bool:
    """Whether all that a message asks leave for is to look, to explain or to do nothing."""
    questions = _questions(message)
    return bool(questions) and all(_is_aside(part, subject) for part in questions)


def is_of_the_past(question: str) -> bool:
    return bool(_OF_THE_PAST.match(question))


def puts_a_plan(message: str) -> bool:
    """Whether a message speaks of a change, and asks for just a yes or no to it."""
    questions = list(map(without_or_not, _questions(message)))
    if any(" or " in question or _WANTS_MORE.search(question) for question in questions):
        return False
    for question in questions:
        names_it = _ASKS_LEAVE.search(question) and may_plan_a_change(question)
        if names_it or _has_no_subject(question):
            return may_plan_a_change(message)
    return False


def without_or_not(question: str) -> str:
    """A question without an ending such as "or keep it?", which is only a way to say no."""
    return _OR_NOT.sub("?", question)


@lru_cache(64)
def _questions(message: str) -> tuple[str, ...]:
    """The sentences that want an answer. "(yes/no)" counts only if it is all there is."""
    asked = [_ASIDE.sub("", line) for line in listen(message).question.splitlines()]
    bare = [_YES_OR_NO.sub("", line) for line in asked]
    if any(map(is_of_the_past, bare)):  # then that is what the user is to confirm
        bare = [line for line in bare if not _BARE_CONFIRM.fullmatch(line)]
    return tuple([line for line in bare if plain(line).strip()] or ["ok?" for _ in asked])


def _is_aside(question: str, subject: str = "") -> bool:
    if _AN_OPINION.search(question):
        return True
    aside = _NO_CHANGE.search(question)
    if not aside or _ASKS_LEAVE.search(question, 0, aside.start()):
        return False
    more = _GOES_ON.search(question, aside.end())  # "Shall I look one up and book it?"
    if more and (names_a_change(more[0]) or _GOES_AHEAD.search(more[0])):
        return False
    # To send something may be the very thing that was asked for.
    return not (aside["sent"] and stem(aside["sent"]) in topics(subject))


def _is_general(question: str) -> bool:
    if _is_aside(question):
        return False
    # "Shall I send it to your Visa?" only adds how.
    how = _HOW_TO_DO_IT.search(question)
    return bool(_GOES_AHEAD.search(question)) or _has_no_subject(how[0] if how else question)


@lru_cache(64)
def _has_no_subject(question: str) -> bool:
    if LIST_ITEM.match(question) and "?" not in question:
        return False
    return any(
        _ASSENT.search(words) and _GENERAL_STEMS.issuperset(map(stem, words.split()))
        for words in map(plain, _CLAUSE_BREAK.split(question))
    )


def _asks_leave(question: str, subject: str) -> bool:
    if _is_aside(question, subject):
        return False
    leave = _ASKS_LEAVE.search(question)
    if _WANTS_MORE.search(question, 0, leave.start() if leave else len(question)):
        return False
    if leave or proposing(question):
        return True
    if _ASKS_A_FACT.match(question) and not listen(question).asks_to_confirm:
        return False
    has_details = names_a_change(question) or any(map(str.isdigit, question))
    return has_details or bool(topics(question) & topics(subject))
