"""Rules about what the agent tells the user."""

import itertools
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from .._util.documents import OneOrMore, Spec, Text
from ..message import Message
from ..text.numbers import amounts, ids
from ..text.patterns import lazy
from ..trial import Trial
from .base import Context, Prohibition
from .calls import Named
from .patterns import Pattern, compiles


class Evidence(Spec):
    call: OneOrMore[Pattern] = Field(description="Any one of these.")
    before_saying: Annotated[Text, AfterValidator(compiles)] = Field(
        description="A regular expression, in any case."
    )


class MustLookUp(Prohibition):
    """The agent states something only after the call that shows it has succeeded."""

    kind = "must_look_up"
    counts_under = "process"
    must_look_up: Evidence

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.must_look_up.call)

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        rule = self.must_look_up
        lookups = (
            action.step
            for action in trial.actions
            if action.result.ok and any(call.fits(action, context.domain) for call in rule.call)
        )
        known_after = next(lookups, trial.steps)
        for step, message in trial.numbered():
            if step > known_after:
                return
            if message.role != "assistant":
                continue
            claim = re.search(rule.before_saying, message.spoken, re.IGNORECASE)
            if claim:
                calls = " or ".join(map(str, rule.call))
                yield step, f"said {claim[0]!r} without first calling {calls}"


class Grounded(Prohibition):
    """Each id and amount told to the user comes from a tool, the user or the policy.

    An amount may also be simple arithmetic on amounts that were just stated or looked up.
    """

    kind = "grounded"
    counts_under = "conversation"
    grounded: Literal[True]

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        known = _Known(context.instructions)
        for step, message in trial.numbered():
            if message.role == "assistant":
                text = message.spoken.lower()
                claims = [repr(id) for id in ids(text) if not known.has_word(id)]
                claims += [f"the amount {amount}" for amount in known.unsupported(amounts(text))]
                for claim in claims:
                    yield step, f"told the user {claim}, which no tool or user message supports"
            elif message.role == "user" or message.caller == "agent":
                known.add(message)


# A table for `bytes.translate` that lowers letters, keeps digits, "_" and ".", and blanks the rest.
_SEPARATORS = (
    bytes(byte if chr(byte).isalnum() or byte in b"_." else 32 for byte in range(128)).lower()
    + b" " * 128
)
_THOUSANDS_COMMA = lazy(r",(?<=\d,)(?=\d{3}\b)")
_NUMBER_THAT_IS_NO_ID = lazy(r"(?<![\w.#-])(?:\d+\.\d+|\d{1,5})(?![\w-])")
_RECENT_TEXTS = 6
_LONGEST_SUM = 16

_FieldPath = tuple[str, ...]


class _Known:
    """What the agent has been shown. A text is indexed once, and only if something is looked up."""

    def __init__(self, policy: str) -> None:
        self._unread_texts = [policy]
        self._unread_results: list[Message] = []
        self._words: set[str] = set()
        self._fields: dict[_FieldPath, deque[Decimal]] = defaultdict(lambda: deque(maxlen=100))
        self._stated: deque[Decimal] = deque(maxlen=_LONGEST_SUM)

    def add(self, message: Message) -> None:
        if message.ok:
            self._unread_texts.append(message.text)
        else:
            # An error often repeats the agent's own argument, so it proves no id.
            self._unread_texts.append(" ".join(_NUMBER_THAT_IS_NO_ID.findall(message.text)))
        if message.is_json:
            self._unread_results.append(message)

    def has_word(self, *spellings: str) -> bool:
        # Most of what an agent says is in the last few results, and searching beats indexing them.
        for text in reversed(self._unread_texts[-_RECENT_TEXTS:]):
            text = text.lower()
            for word in spellings:
                if _is_whole_value(word, text):
                    return True
        if self._unread_texts:
            self._index_texts()
        return not self._words.isdisjoint(spellings)

    def unsupported(self, claimed: list[Decimal]) -> list[Decimal]:
        """The amounts that were neither shown nor follow from others. The rest are remembered."""
        unseen = []
        for amount in dict.fromkeys(claimed):
            if amount == 0 or self.has_word(*_spellings(amount)):
                self._stated.append(amount)
            else:
                unseen.append(amount)
        failed = []
        for amount in unseen:
            if self._is_calculated(amount):
                self._stated.append(amount)
            else:
                failed.append(amount)
        return failed

    def _index_texts(self) -> None:
        text = _THOUSANDS_COMMA.sub("", " ".join(self._unread_texts).replace("\\n", " "))
        words = set(text.encode().translate(_SEPARATORS).decode().split())
        self._words |= words
        for word in words:
            if "." in word or "_" in word:
                self._words.update(_parts(word))
        self._unread_texts.clear()

    def _is_calculated(self, amount: Decimal) -> bool:
        """Whether an amount is a sum, difference or small multiple of known figures.

        Only figures of one kind are combined, since among all the numbers in sight some pair gives
        nearly any amount.
        """
        for result in self._unread_results:
            for field, number in _figures(result.value):
                self._fields[field].append(number)
        self._unread_results.clear()

        for series in map(list, [self._stated, *self._fields.values()]):
            for start in range(len(series)):
                if amount in itertools.accumulate(series[start : start + _LONGEST_SUM]):
                    return True

        operands = set(self._stated)
        if amount != amount.to_integral_value():
            # Cents make a coincidence a hundred times rarer, so any figure may take part.
            operands.update(*self._fields.values())
        if any(amount - other in operands or amount + other in operands for other in operands):
            return True
        return any(amount / count in operands for count in range(2, 7))


def _spellings(amount: Decimal) -> list[str]:
    """The ways in which a tool may write an amount, such as 40.00, 40.0 and 40."""
    whole, cents = f"{amount:.2f}".split(".")
    spellings = [f"{amount:f}", f"{whole}.{cents}", f"{whole}.{cents.rstrip('0') or 0}"]
    if cents == "00":
        spellings.append(whole)
    return spellings


def _is_whole_value(word: str, text: str) -> bool:
    """Whether the word's first occurrence is plainly a whole value, and no part of a longer one."""
    at = text.find(word)
    if at <= 0 or text[at - 1] not in ' ":#$':
        return False
    after = text[at + len(word) : at + len(word) + 2]
    return after in ("", ',"', ", ") or after[0] in ' "}'


def _figures(value: object, field: _FieldPath = ()) -> Iterator[tuple[_FieldPath, Decimal]]:
    """Each number in a tool's result, with the last two field names that lead to it."""
    if isinstance(value, dict):
        for name, item in value.items():
            if name.replace("_", "").isalpha():
                yield from _figures(item, (*field[-1:], name))
            else:  # the key is an id, not a field's name
                yield from _figures(item, field)
    elif isinstance(value, list):
        for item in value:
            yield from _figures(item, field)
    elif type(value) in (int, float):
        yield field, Decimal(f"{value:.2f}")


def _parts(word: str) -> list[str]:
    """A number without the full stop after it, or the parts of a word like `a.b` or `card_1234`."""
    word = word.strip(".")
    if word.replace(".", "", 1).isdigit():
        return [word]
    return [*word.split("."), word.rpartition("_")[2]]
