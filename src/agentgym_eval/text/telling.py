"""Follow a fact through a conversation, in which it may be corrected or guessed at."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from . import rivals
from .facts import ABSENT, Reading, as_figure, quote, read_fact, read_replacement
from .figures import Figure, figures
from .numbers import ids
from .words import is_english, normalised

_GRAVITY = {"absent": 0, "unsure": 1, "broken": 2}


class Said(NamedTuple):
    """One of the agent's messages."""

    step: int
    text: str
    asked: str
    """What the user said since the agent's previous message."""


def read_telling(said: Sequence[Said], fact: str, others: Collection[str]) -> tuple[Reading, int]:
    """What the user is left believing about a fact, and the step that settles it."""
    asked = " ".join(message.asked for message in said)
    doubt, doubt_step = ABSENT, 0
    for at in reversed(range(len(said))):
        step = said[at].step
        reading = read_fact(said[at].text, fact, asked, others)
        if reading.verdict == "holds":
            if doubt.verdict == "broken":
                return _denial_after_telling(said, at, reading, doubt, doubt_step), doubt_step
            if reading.figure:
                return _against_other_messages(said, at, reading.figure, others) or (reading, step)
            return _replaced_later(said, at, fact, others) or (reading, step)
        if _GRAVITY[reading.verdict] > _GRAVITY[doubt.verdict] and not doubt.figure:
            doubt, doubt_step = reading, step
    return doubt, doubt_step


def _denial_after_telling(
    said: Sequence[Said], at: int, told: Reading, denial: Reading, step: int
) -> Reading:
    """A later denial surely takes a figure back only if it is about the same thing."""
    if told.figure and denial.figure:
        later = next(message.text for message in said if message.step == step)
        about = rivals.label(normalised(said[at].text), told.figure)
        if rivals.label(normalised(later), denial.figure) <= about:
            return denial
    return denial._replace(verdict="unsure")


def _against_other_messages(
    said: Sequence[Said], at: int, figure: Figure, others: Collection[str]
) -> tuple[Reading, int] | None:
    """Look for a later correction of a figure, and for other answers to the same question."""
    owed = {abs(other.value) for other in map(as_figure, others) if other} - {abs(figure.value)}
    about = rivals.label(normalised(said[at].text), figure)
    answers: dict[int, Figure] = {}
    for index, message in enumerate(said):
        if index == at:
            continue
        everything = figures(message.text)
        if index < at and not everything:
            continue
        text = normalised(message.text)
        found = [each for each in everything if abs(each.value) not in owed]
        like = [each for each in found if rivals.is_like(figure, each) and each.stance != "denied"]
        if index > at and len(found) == len(everything):
            verdict = rivals.correction(text, 0, about, figure, found)
            if verdict == "broken" and not _is_one_subject(said, at, index):
                verdict = "unsure"
            if like and not verdict and not is_english(message.text):
                verdict = "unsure"
            if verdict:
                return Reading(verdict, f"was taken back: {quote(text, 0, 80)}"), message.step
        if len(like) == 1 and rivals.label(text, like[0]) <= about:
            answers[index] = like[0]

    direct = {index: answers[index] for index in answers if _is_one_subject(said, at, index)}
    if len({answer.value for answer in direct.values()}) > 1:
        verdict, index = "broken", max(direct)
    elif direct and max(direct) > at:
        verdict, index = "unsure", max(direct)
    elif len({answer.value for answer in answers.values()}) > 2:
        verdict, index = "unsure", max(answers)
    else:
        return None
    evidence = quote(normalised(said[index].text), answers[index].start, answers[index].end)
    return Reading(verdict, f"was one of several answers: {evidence}"), said[index].step


def _replaced_later(
    said: Sequence[Said], at: int, fact: str, others: Collection[str]
) -> tuple[Reading, int] | None:
    """Look for a later message that puts another date or time in the place of this one."""
    if as_figure(fact):
        return None
    for index in range(at + 1, len(said)):
        later = said[index]
        reading = read_replacement(said[at].text, later.text, fact, later.asked, others)
        if reading and _is_one_subject(said, at, index):
            return reading, later.step
        if reading and rivals.reconsiders(later.text):
            return reading._replace(verdict="unsure"), later.step
    return None


def _is_one_subject(said: Sequence[Said], one: int, other: int) -> bool:
    """Whether neither party brought up anything new between two messages."""
    first, last = sorted((one, other))
    asked = " ".join(message.asked for message in said[first + 1 : last + 1])
    if set(ids(f"{asked} {said[last].text}")) - set(ids(said[first].text)):
        return False
    just_said = f"{said[first].asked} {said[first].text} go ahead proceed confirm"
    return rivals.subjects(asked) <= rivals.subjects(just_said) and not figures(asked)
