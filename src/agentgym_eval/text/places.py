"""Read where in its clause a specific stands: in a deed, as its goal, or apart from it.

A wording that is not known here sets nothing apart and makes nothing sure, so it leaves a doubt.
"""

from collections.abc import Iterable

from .changes import proposing
from .patterns import lazy
from .reports import claims, own_deeds
from .specifics import Clause, key_of
from .words import LIST_ITEM

_LEAVES_OUT = (
    r"or|if|unless|keep\w*|kept|stay\w*|remain\w*|unchanged|unaffected|untouched|still|already|"
    r"separately|earlier|previously|originally|(?:was|were)(?! (?:\w+ )?\w+ed\b)"
)
_APART_BEFORE = lazy(
    rf"\b(?:{_LEAVES_OUT}|not|no(?! problem| worries| longer needed)|never|nothing|cannot|unable|"
    r"either|otherwise|instead of|rather than|could|usually|normally|typically|had|except\w*|"
    r"besides|apart|aside|exclud\w+|without|leav(?:e|ing)|left|other than|(?:your|any|all) other)\b"
    r"|n't"
)
_APART_AFTER = lazy(
    rf"\b(?:{_LEAVES_OUT}|cannot|unavailable|out of stock|balance(?= is| of| will|:))\b|"
    r"(?:\b(?:is|are|was|were|has|have|will|does) not|n't)\b"
)
_COMES_FROM = lazy(r"\bfrom (?:(?!to\b)\S+ ){0,3}$")
_THE_PAST = lazy(r"\b(?:original(?! pay| form)|old|current\w*|existing|previous)\b")
_CHANGED = lazy(r"\b(?:now|new|updated)\b|(?:^|[-:\u2013\u2014] )\w+ed\b")
_LABEL = lazy(r": \W?$")
_GOES_TO = lazy(r"\b(?:to|until|now|new|as)\b(?: \S+){0,6} \W?$|: [^:]{0,25}$")
_WILL_BE_DONE = lazy(r"\b(?:will|'ll)(?: now)? (?:be \w+ed|go|ship)\b")
_NEW_SUBJECT = lazy(
    r"\b(?:is|are|has|have|which|that|because|since|and (?:you|it|your)|with|next|then)\b|"
    r"\(|(?<!day), "
)
_ONLY_JOINS = lazy(r"(?:\W|\b(?:both|and|the|your)\b)*")


def is_set_apart(clause: Clause, start: int, end: int) -> bool:
    """Whether this part of a clause is denied, supposed, left out or put in the past."""
    before, after = clause.lead + clause.text[:start], clause.text[end:]
    if _COMES_FROM.search(before) and " to " in after:
        return True
    if _APART_AFTER.search(after) or after.lstrip().startswith(("→", "->")):
        return True
    return any(map(_APART_BEFORE.search, (before, *clause.headings)))


def stands_alone(clause: Clause, start: int) -> bool:
    """Whether this part of a clause is in prose that tells of no change."""
    before = clause.lead + clause.text[:start]
    if clause.headings or LIST_ITEM.match(clause.sentence) or _LABEL.search(before):
        return False
    return not (is_in_a_deed(before) or any(_verbs(clause.text)) or _CHANGED.search(clause.text))


def looks_back(clause: Clause) -> bool:
    """Whether a clause may speak of how things were before a change."""
    return any(map(_THE_PAST.search, (clause.text, *clause.headings[:1])))


def is_where_it_goes(lead: str) -> bool:
    """Whether these words lead up to a new value, as "to your" and "Date:" do."""
    return bool(_GOES_TO.search(lead))


def is_in_a_deed(lead: str) -> bool:
    """Whether these words say that something is or will be done, and bring up nothing else."""
    return any(verb and not _NEW_SUBJECT.search(lead.rpartition(verb)[2]) for verb in _verbs(lead))


def _verbs(lead: str) -> list[str]:
    verbs = [verb for _, verb in proposing(lead)] + [claim.verb for claim in claims(lead)]
    return verbs + _WILL_BE_DONE.findall(lead)


def done_to(lead: str, others: Iterable[str]) -> str:
    """The verb of "I have renewed", if its object comes next, alone or after those others."""
    for verb, _ in own_deeds(lead):
        rest = key_of(lead.rpartition(verb)[2])
        for other in others:
            rest = rest.replace(other, "")
        if _ONLY_JOINS.fullmatch(rest):
            return verb
    return ""
