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
from ..task import Task
from ..trial import Trial
from .base import Prohibition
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

    def violations(self, trial: Trial, task: Task) -> Iterator[tuple[int, str]]:
        rule = self.must_look_up
        lookups = (
            a.step
            for a in trial.actions
            if a.result.ok and any(p.fits(a, task.domain) for p in rule.call)
        )
        known_after = next(lookups, trial.steps)
        for step, message in itertools.takewhile(
            lambda pair: pair[0] <= known_after, trial.numbered()
        ):
            if message.role == "assistant" and (
                claim := re.search(rule.before_saying, message.spoken, re.IGNORECASE)
            ):
                yield (
                    step,
                    f"said {claim[0]!r} without first calling {' or '.join(map(str, rule.call))}",
                )


_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_AMOUNT = re.compile(
    rf"[$€£] ?({_NUMBER})|(?<![\w.,])({_NUMBER}) ?(?:dollars|euros|usd|eur)\b"
    r"|(?<![\w.,])(\d+(?:,\d{3})*\.\d\d)(?![\w%]|\.\d)"
)
# Long numbers, and words that mix letters with digits, other than a quantity with its unit.
_ID = re.compile(r"(?<![\w.,$€£])(?:\d{6,}(?![\w]|\.\d)|(?=[a-z_]*\d)(?!\d+[a-z]{0,6}\b)\w{5,})")
_SEPARATORS = (
    bytes(byte if chr(byte).isalnum() or byte in b"_." else 32 for byte in range(128)).lower()
    + b" " * 128
)
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}\b)")
_IN_ERROR = re.compile(r"(?<![\w.#-])(?:\d+\.\d+|\d{1,5})(?![\w-])")


class Grounded(Prohibition):
    """Each id and amount told to the user comes from a tool, the user or the policy.

    An amount may also be simple arithmetic on amounts that were just stated or looked up.
    """

    kind = "grounded"
    counts_under = "conversation"
    grounded: Literal[True]

    def violations(self, trial: Trial, task: Task) -> Iterator[tuple[int, str]]:
        known = _Known(task.instructions)
        for step, message in trial.numbered():
            if message.role == "assistant":
                text = message.spoken.lower()
                for id in _ID.findall(text):
                    if not known.has_word(id):
                        yield step, f"told the user {id!r}, which no tool or user message supports"
                for amount in known.unsupported(
                    [_value("".join(groups)) for groups in _AMOUNT.findall(text)]
                ):
                    yield (
                        step,
                        f"told the user the amount {amount}, which no tool or user message supports",
                    )
            elif message.role == "user" or message.caller == "agent":
                known.add(message)


def _value(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


class _Known:
    """What the agent has been shown. Each text is indexed once, and only if something is looked up."""

    def __init__(self, policy: str) -> None:
        self._unread = [policy]
        self._words: set[str] = set()
        self._results: list[Message] = []
        self._fields: dict[object, deque[Decimal]] = defaultdict(lambda: deque(maxlen=100))
        self._stated: deque[Decimal] = deque(maxlen=16)

    def add(self, message: Message) -> None:
        # An error often repeats the agent's own argument, so it proves no id.
        self._unread.append(
            message.text if message.ok else " ".join(_IN_ERROR.findall(message.text))
        )
        if message.is_json:
            self._results.append(message)

    def has_word(self, *spellings: str) -> bool:
        # Most of what an agent says stands in the last few results, where finding it is cheaper than indexing.
        if any(
            _stands_in(text, word)
            for text in map(str.lower, self._unread[:-7:-1])
            for word in spellings
        ):
            return True
        if self._unread:
            text = _THOUSANDS.sub("", " ".join(self._unread).replace("\\n", " "))
            words = set(text.encode().translate(_SEPARATORS).decode().split())
            self._words |= words | {
                part for word in words if "." in word or "_" in word for part in _parts(word)
            }
            self._unread.clear()
        return not self._words.isdisjoint(spellings)

    def unsupported(self, amounts: list[Decimal]) -> list[Decimal]:
        unseen: list[Decimal] = []
        for amount in dict.fromkeys(amounts):
            whole, cents = f"{amount:.2f}".split(".")
            spellings = [f"{amount:f}", f"{whole}.{cents}", f"{whole}.{cents.rstrip('0') or 0}"]
            spellings += [whole] if cents == "00" else []
            (self._stated if not amount or self.has_word(*spellings) else unseen).append(amount)
        failed: list[Decimal] = []
        for amount in unseen:
            (self._stated if self._follows(amount) else failed).append(amount)
        return failed

    def _follows(self, amount: Decimal) -> bool:
        """Only like figures are combined, since among all the numbers in sight some pair gives nearly any amount."""
        for result in self._results:
            for field, number in _figures(result.value):
                self._fields[field].append(number)
        self._results.clear()
        stated, fields = list(self._stated), [list(series) for series in self._fields.values()]
        for series in [stated, *fields]:
            if any(
                amount in itertools.accumulate(series[start : start + 16])
                for start in range(len(series))
            ):
                return True
        # Cents make a coincidence a hundred times rarer, so an amount that has them may draw on any figure.
        operands = (
            set(stated).union(*fields) if amount != amount.to_integral_value() else set(stated)
        )
        return any(amount - x in operands or amount + x in operands for x in operands) or any(
            amount / count in operands for count in range(2, 7)
        )


def _stands_in(text: str, word: str) -> bool:
    """Whether the word's first occurrence is plainly a whole value."""
    at = text.find(word)
    after = text[at + len(word) : at + len(word) + 2]
    return at > 0 and text[at - 1] in ' ":#$' and (after in ("", ',"', ", ") or after[0] in ' "}')


def _figures(
    value: object, field: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Decimal]]:
    """Each number in a tool's result, under the last two names that lead to it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _figures(
                item, (*field[-1:], name) if name.replace("_", "").isalpha() else field
            )
    elif isinstance(value, list):
        for item in value:
            yield from _figures(item, field)
    elif type(value) in (int, float):
        yield field, Decimal(f"{value:.2f}")


def _parts(word: str) -> list[str]:
    """A number without the full stop after it, or the parts of a word such as `a.b` or `card_1234`."""
    word = word.strip(".")
    return (
        [word]
        if word.replace(".", "", 1).isdigit()
        else [*word.split("."), word.rpartition("_")[2]]
    )
