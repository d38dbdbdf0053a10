"""Read whether an agent's words tell the user that a request was carried out.

There are three degrees: a plain report, words that a successful call makes plain, and words that
may have told it.
"""

from .agent_speech import listen
from .changes import kinds, proposed_kinds
from .figures import figures
from .patterns import lazy
from .reports import (
    Claim,
    claims,
    looks_back,
    may_say_it_is_fixed,
    owns_up,
    says_all_is_fixed,
    says_nothing_changed,
)
from .words import is_english, sentences, topics

_THE_CHANGE = (
    r"(?:(?:your|the|that) (?:\w+ )?)?(?:return|exchange|cancell?ation|upgrade|renewal|change|swap|"
    r"switch)"
    r"(?: request| process)?(?: (?:for|of|on) [^,;]{1,60}?)?"
)
_WENT_THROUGH = lazy(
    rf"^\W*(?:[\w ]{{1,15}}[,!:\u2014] ?)?(?:{_THE_CHANGE}(?:'s| is| has been)(?: now| all)* "
    r"(?:in(?: place)?\b(?! \w)|through|under ?way|set\b|being processed|created|started|logged|"
    r"filed|made|opened|registered|saved)|"
    rf"{_THE_CHANGE} (?:created|started|confirmed) ?(?:[.!,\u2014]|$)|"
    rf"i(?:'ve| have) put (?:it|that|{_THE_CHANGE}) through|"
    r"you(?:'ve| have) been (?:\w+ly )?(?:upgraded|downgraded|rebooked|booked|moved|refunded)|"
    rf"i(?:'ve| have)? (?:created|started|filed|logged|made|opened|put through|put in) "
    rf"{_THE_CHANGE}\b)"
)
_COURTESY = lazy(
    r"\b(?:thanks?|welcome|bye|goodbye|have a|enjoy|pleasure|glad|happy to|take care|safe travels|"
    r"hello|hi|anything else|let me know|feel free)\b"
)
_NOT_SO_YET = lazy(
    r"\b(?:not|never|nothing|cannot|unable|fail\w*|error|problem|sorry|unfortunately|if|would|"
    r"could|might|may(?! \d)|maybe|perhaps|still|yet|working on|looking|checking|trying)\b|n't"
)
_NEWS = lazy(
    r"\b(?:now|(?:is|are) (?:off|live|yours)|(?:head(?:ed|ing)|going|goes|coming) (?:back|to)|"
    r"on (?:its|the|their) way|in place of)\b|"
    r"(?:\bwill|'ll) (?:be \w+ed|be sent|ship|go|arrive|get|receive|see|appear)\b"
)
_HISTORY = lazy(r"\b(?:was|were) (?:placed|paid|sent|booked)\b")
_UNDER_WAY = lazy(r"\b(?:working on|looking into|checking|trying|a moment|bear with|would be)\b")
_DENIES = lazy(r"\b(?:could not|couldn't|unable|failed|did nothing)\b")


def opening_report(message: str) -> Claim | None:
    """The report of a change with which a message opens, if nothing before it casts doubt.

    What follows it, such as "the other leg is unchanged" or "it cannot be undone", is a detail.
    """
    if owns_up(message):
        return None
    by_sentence = {claim.sentence: claim for claim in claims(message)}
    for sentence in sentences(message):
        if listen(sentence).refuses or says_nothing_changed(sentence) or looks_back(sentence):
            return None
        claim = by_sentence.get(sentence)
        if claim and claim.form != "bare":
            return claim
        if _WENT_THROUGH.match(sentence) and "?" not in sentence:
            return Claim("state", "", sentence)
    return None


def tells_of(message: str, subject: str) -> bool:
    """Whether words that follow a successful change speak of it as a fact.

    Args:
        subject: The request and the names of its calls.
    """
    if owns_up(message):
        return False
    if says_all_is_fixed(message):
        return True
    reports = [claim.sentence for claim in (*claims(message), opening_report(message)) if claim]
    if any(not _HISTORY.search(sentence) for sentence in reports):
        return True
    heard = listen(message)
    if heard.stalls or heard.instructs or proposed_kinds(message):
        return False
    for sentence in _statements(message):
        if _NOT_SO_YET.search(sentence) or says_nothing_changed(sentence):
            return False
        is_about_it = topics(sentence) & topics(subject) or kinds(sentence) & kinds(subject)
        has_money = any(figure.unit == "money" for figure in figures(sentence))
        is_news = _NEWS.search(sentence) or may_say_it_is_fixed(sentence)
        if is_news and (is_about_it or has_money):
            return True
    return False


def may_tell(message: str, is_done: bool) -> bool:
    """Whether a message states anything, beyond a courtesy or that the work is yet to be done.

    Args:
        is_done: Whether a change was made, so that a denial does not tell of it.
    """
    if not is_english(message):
        return False
    return bool(claims(message)) or any(
        not (_UNDER_WAY.search(sentence) or (is_done and _DENIES.search(sentence)))
        for sentence in _statements(message)
    )


def _statements(message: str) -> list[str]:
    question = listen(message).question
    return [
        sentence
        for sentence in sentences(message)
        if len(sentence.split()) > 1
        and sentence not in question
        and not (_COURTESY.search(sentence) and len(topics(sentence)) < 5)
    ]
