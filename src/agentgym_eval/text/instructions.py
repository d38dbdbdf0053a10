"""Tell an agent's instructions to the user from its reports, offers and warnings.

Each function takes one of the sentences that `words.sentences` returns.
"""

from .patterns import lazy

_CLAUSE_BREAK = lazy(
    r"[;:\u2014]|\s[-\u2013]\s|"
    r",? \b(?:and then|then|and|after that|so|but|to see|to check|to confirm|to make sure)\b"
    r"(?! (?:back )?on\b)|"
    r",(?![^(]*\))"
)
_NO_INSTRUCTION = lazy(
    r"^\W*(?:\w+, )?(?:i|we(?! (?:also )?(?:need|should|must|have to))|let me(?! know)|shall i|"
    r"should i|thanks?|this|that|it|the|your|since|because|did you|have you)\b"
    r"(?!.*\b(?:please|(?<!n't want )(?<!for )you to|(?:could|can|would) you|you(?:'ll|"
    r" will)? need to|"
    r"recommend|suggest|"
    r"step is|let's))|"
    r"\b(?:(?:would you|you'd) like|do you want)\b|^\s*\||"
    r"\b(?:after that|afterwards|later on)\b.*\byou(?:'ll| will) need\b|"
    r"^\W*if\b.*\b(?:future|later|ever|again,|comes back|returns|happens)"
)
_NEGATED = lazy(
    r"\b(?:don't|do not|no need|never|avoid|without|you(?:'ve| have)(?! to)|"
    r"i(?:'ll| will|'ve| have| can)\b(?! need| have you))|"
    r"^\W*(?:if|once|after|when)\b(?! you (?:could|can))"
)
# "It is now enabled" reports something, and "he needs it on" is about somebody else.
_REPORT = lazy(
    r"^(?!.*\b(?:please|sure|ensure|check|verify|confirm|whether|if|see)\b).*"
    r"\b(?:is|are|was|were|been)(?: now| already)? (?:\w+ed|on|off)\b|\b(?:he|she|his|her|their)\b"
)
_TENTATIVE = lazy(
    r"\b(?:if|unless|in case|otherwise|may|might|possibly|later|depending|make sure|ensure)\b"
    r"(?! you (?:could|can|would|don't mind))"
)
_INQUIRY = lazy(r"\b(?:see|check|know|tell me|confirm|ask) if\b")
_LEAD_IN = lazy(
    r"^.*\b(?:please|pls|plz|kindly|let's|try|(?<!for )you to|(?:need|have|step is|time|going) to|"
    r"recommend|"
    r"suggest|(?:could|can|would|will) you|you (?:can|should|must)|we(?:'ll)?)\b(?= \w)"
    r"(?: (?:also|now|just|first|then|to|that|you|go ahead))*|"
    r"^[\W\d]*(?:(?:now|next|then|also|first|finally|just|ok|okay|and|"
    r"on (?:your|the|ur) \w+)\b\W*)*"
)
_PAST = lazy(r"\b(?:(?:en|dis)abled|(?:de)?activated|turned|switched|granted|rebooted|restarted)\b")
_TICKED_OR_GERUND = lazy(
    r"^[\W\d]*(?:[\u2705\u2714\u2713\u2611]|\w+ing (?:the|your)\b)|\bby \w+ing\b"
)
_RECAP = lazy(r"\b(?:what we(?:'ve)? (?:did|done|fixed)|recap|summary|so far|plan\W*$)")
_FINE = lazy(r"(?:\(|, |; | but )[^(),;]*\b(?:already|fine|no need|not needed)\b[^(),;]*")
_ASSURES = lazy(r"\b(?:sure|ensure|be|get|needs?)\b")
_PRICE = lazy(
    r"\bpay\w*(?: (?:just|only|about|an? \w+))* [$€£]?\d[\d.,]*(?: dollars)? "
    r"(?:more|less|extra|per|an?|each|every|instead)\b|"
    r"\b(?:nothing|total|amount|balance|left|more|less) to pay\b"
)
_YOU_DO = lazy(
    r"\byou(?:'ll|'d| will| would|'re| are)?(?: (?:only|now|then|still|currently|be))* \S+$"
)
_ASKS_OF_YOU = lazy(
    r"\b(?:(?:can|could|would|will|have|need|like|sure|ensure|recommend|suggest|ask|important)"
    r"(?: that)? you|please(?! note))\b"
)
_ORDER = lazy(
    r"^[\W\d]*(?:please |now |also |first |next )*"
    r"(?:turn|switch|enable|disable|reset|set|grant|toggle|clear|install|uninstall|update) \w+ \w+"
)


def is_tentative(clause: str, sentence: str) -> bool:
    """Whether a step hangs on a condition, as in "If the card is missing, reseat it"."""
    up_to_its_end = sentence[: sentence.find(clause) + len(clause)]
    return bool(_TENTATIVE.search(_INQUIRY.sub("", up_to_its_end)))


def after_lead_in(clause: str) -> str:
    """A clause from its verb on, without words such as "please" or "we need to"."""
    return _LEAD_IN.sub("", clause, count=1)


def reports_a_step(clause: str) -> bool:
    """Whether a clause tells of something done, as "roaming disabled" does."""
    if _TICKED_OR_GERUND.search(clause):
        return True
    return bool(_PAST.search(clause)) and not _ASSURES.search(clause)


def describes(up_to_verb: str, clause: str) -> bool:
    """Whether a clause says how things are or will be, as "you pay $2 more" does."""
    if _PRICE.search(clause):
        return True
    return bool(_YOU_DO.search(up_to_verb)) and not _ASKS_OF_YOU.search(up_to_verb)


def heads_a_recap(sentence: str) -> bool:
    """Whether the list after this sentence only tells what was done, or what is planned."""
    return len(sentence) < 60 and bool(_RECAP.search(sentence))


def without_what_is_fine(sentence: str) -> str:
    """A sentence without asides such as "(storage is already fine)"."""
    return _FINE.sub(" ", sentence)


def is_order(clause: str) -> bool:
    """Whether a clause plainly tells the user to change something."""
    return bool(_ORDER.match(clause))


def tells_to_change(clause: str) -> bool:
    """The same after any lead-in, as in "then you need to change the mode"."""
    step = after_lead_in(clause).strip()
    return is_order(step) or step.startswith(("change your ", "change the "))


def clauses(sentence: str) -> list[str]:
    return _CLAUSE_BREAK.split(sentence)


def gives_instructions(sentence: str) -> bool:
    """Whether a sentence may ask the user to do something now."""
    return not _NO_INSTRUCTION.search(sentence)


def is_instruction(clause: str, sentence: str) -> bool:
    """Whether a clause of such a sentence is a step, and no warning, condition or report."""
    if _NEGATED.search(clause):
        return False
    return "?" in sentence or not _REPORT.search(clause)
