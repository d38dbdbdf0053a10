"""Whether the records that an agent saw bear out a state or a date, where it changed nothing."""

from collections.abc import Iterable

from ..text.numbers import dates
from ..text.patterns import lazy
from ..text.words import normalised, sentences, stem
from ..trial import Trial

_FIELD = lazy(r"""["']([\w -]+)["']: ?(?P<empty>(?:false|null|none|0|""|''|\[\])(?![\w.]))?""")
_SUPPOSES = lazy(r"\b(?:if|would|could|unless|once|otherwise|today)\b|'d\b|\?")
_DAY = lazy(r"\b(\d\d?)(?:st|nd|rd|th)\b")


def shows_state(verb: str, results: Iterable[str]) -> bool:
    """Whether a result has a state such as "renewed".

    A field's name, like `renewals`, is there whatever happened. So it counts only if it is the
    state itself and is set, as in `"renewed": true`.
    """
    root = stem(verb)
    for result in map(str.lower, results):
        if not root or root not in result:
            continue
        if root in _FIELD.sub(" ", result):
            return True
        if any(verb in field[1] and not field["empty"] for field in _FIELD.finditer(result)):
            return True
    return False


def without_empty_fields(result: str) -> str:
    """A result without fields such as `"cancel_reason": null`, which show that nothing happened."""
    return _FIELD.sub(lambda field: "" if field["empty"] else field[0], result)


def with_a_new_date(message: str, trial: Trial, instructions: str) -> str:
    """The sentence that states a date which no tool, user or policy gave, if there is one."""
    stated = [line for line in sentences(message) if any(map(str.isdigit, line))]
    said = [(day, line) for line in stated for day in dates(line) if not _SUPPOSES.search(line)]
    if not said:
        return ""
    sources = [each.text for each in trial.messages if each.role != "assistant"]
    shown = normalised("\n".join([instructions, *sources]))
    known = list(dates(shown))
    days_alone = _DAY.findall(shown)
    for day, sentence in said:
        if not any(map(day.may_be, known)) and str(day.day) not in days_alone:
            return sentence
    return ""
