"""Rules as data, and the one interpreter that says what they require for an item."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Facts = Mapping[str, str]
"""All that is true of one item, its order and its customer."""

TERMS = ("window", "fee", "refund_to", "route")
"""The topics that every return needs a value for."""
WAIVED = "none"


class Rule(NamedTuple):
    """One article. With a `parent` it is an exception, and with `since` as well an amendment."""

    code: str
    topic: str
    value: str
    fact: str = ""
    equals: str = ""
    parent: str = ""
    since: str = ""


class Form(NamedTuple):
    """A follow-up, which is filed `before` or `after` the return is created."""

    form: str
    number: int
    when: str


class Outcome(NamedTuple):
    """What is done about an item that may be returned."""

    fee: int
    refund_to: str
    route: str
    forms: tuple[Form, ...]


class Ambiguous(Exception):
    """Two rules apply, and neither outranks the other."""


class Ruling:
    """The rules, applied to one item. Its `outcome` is None if the return must be refused."""

    def __init__(self, rules: Sequence[Rule], facts: Facts) -> None:
        self._rules = rules
        self._facts = dict(facts)
        self.chains: dict[str, list[Rule]] = {}
        """For each topic that was decided, the rules that led to its value, which the last has."""
        self._facts["date"] = facts[self._decide("date")]
        self._facts["programme"] = self._decide("programme")
        self.outcome = self._outcome()

    def _outcome(self) -> Outcome | None:
        if int(self._facts["age"]) > int(self._decide("window")):
            return None
        forms = []
        for rule in self._rules:
            if rule.topic.endswith(" procedure") and not rule.parent:
                number = self._decide(rule.topic.removesuffix(" procedure"))
                if number != WAIVED:
                    form, when = self._decide(rule.topic).split()
                    forms.append(Form(form, int(number), when))
        fee = int(self._decide("fee"))
        return Outcome(fee, self._decide("refund_to"), self._decide("route"), tuple(sorted(forms)))

    def _decide(self, topic: str) -> str:
        rules = [rule for rule in self._rules if rule.topic == topic]
        chain: list[Rule] = []
        found = self._applying(rules, parent="")
        if not found:
            found = [rule for rule in rules if not rule.fact and not rule.parent]
        while found:
            if len(found) > 1:
                raise Ambiguous(topic)
            chain += found
            found = self._applying(rules, parent=chain[-1].code)
        if not chain:
            return WAIVED
        amendments = [rule for rule in rules if rule.since and rule.parent == chain[-1].code]
        in_force = [rule for rule in amendments if rule.since <= self._facts["date"]]
        if in_force:
            chain.append(max(in_force, key=lambda rule: rule.since))
        self.chains[topic] = chain
        return chain[-1].value

    def _applying(self, rules: list[Rule], parent: str) -> list[Rule]:
        return [r for r in rules if r.parent == parent and self._facts.get(r.fact) == r.equals]


def answer(rules: Sequence[Rule], items: Sequence[Facts]) -> list[Outcome | None]:
    return [Ruling(rules, facts).outcome for facts in items]


def pack(rules: Sequence[Rule]) -> str:
    """Write rules as a task's setup stores them, in a fraction of the room that articles take."""
    return ";".join(",".join(rule).rstrip(",") for rule in rules)


def unpack(text: str) -> list[Rule]:
    return [Rule(*rule.split(",")) for rule in text.split(";")]
