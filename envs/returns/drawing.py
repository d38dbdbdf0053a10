"""Draw a policy around a customer, until its answer needs all that the level demands."""

import random
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from . import levers
from .customer import Customer, draw_customer
from .levers import ASKED, DUTIES, NAMED, NOTICED, PROGRAMMES, SHORTCUTS, VALUES, Level
from .rules import TERMS, WAIVED, Facts, Rule, Ruling, answer

_TRIES = 2000


class Draw(NamedTuple):
    customer: Customer
    rules: list[Rule]
    twin: list[Rule]
    """The same rules but for one value, which changes the answer."""
    split: str
    difficulty: int


def draw(seed: str, difficulty: int, split: str) -> Draw:
    """Draw a customer and a policy. The `split` is "train" or "test"."""
    chance = random.Random(f"{split} {difficulty} {seed}")
    level = levers.LEVELS[difficulty]
    for _ in range(_TRIES):
        customer = draw_customer(chance, level.items)
        policy = _Policy(chance, level, split, customer.items)
        if not _is_sound(policy.rules, customer.items, level):
            continue
        twin = policy.twin()
        if answer(twin, customer.items) == answer(policy.rules, customer.items):
            continue
        if _is_sound(twin, customer.items, level):
            decoys = policy.add_decoys()
            # Codes are random, so in this order a tie in a search favours no rule.
            return Draw(customer, sorted(policy.rules), sorted(twin + decoys), split, difficulty)
    raise ValueError(f"no policy meets the demands of level {difficulty}")


def traps(rules: Sequence[Rule], items: Sequence[Facts]) -> list[str]:
    """Name the shortcuts that give a wrong answer."""
    return [name for name in SHORTCUTS if _is_trap(name, rules, items)]


def deciding(rules: Sequence[Rule], items: Sequence[Facts]) -> list[Rule]:
    """List the rules that have the last word on a topic, in place of the standard one."""
    last = {
        chain[-1]
        for facts in items
        for topic, chain in Ruling(rules, facts).chains.items()
        if topic != "programme"
    }
    return sorted(rule for rule in last if rule.fact or rule.since)


def _is_trap(name: str, rules: Sequence[Rule], items: Sequence[Facts]) -> bool:
    kept = [rule for rule in rules if not SHORTCUTS[name](rule)]
    return answer(kept, items) != answer(rules, items)


def _is_sound(rules: list[Rule], items: Sequence[Facts], level: Level) -> bool:
    if not all(_is_trap(name, rules, items) for name in (*level.traps, "particular")):
        return False
    right = answer(rules, items)
    return all(
        answer([rule for rule in rules if rule != gone], items) != right
        for gone in deciding(rules, items)
    )


class _Policy:
    """Rules in the making. Each topic gets at most one particular rule that fits the customer."""

    def __init__(
        self, chance: random.Random, level: Level, split: str, items: Sequence[Facts]
    ) -> None:
        self.chance = chance
        self.level = level
        self.reserved = levers.TEST_ONLY if split == "train" else set()
        self.rules: list[Rule] = []
        self.codes: set[str] = set()
        self.used: set[str] = set()
        """The facts that a rule for this customer is about, so that one search finds few rules."""
        self.date = self._add("date", chance.choice(["placed", "delivered"])).value
        self.items = self._with_programmes(items)
        self.age = int(items[0]["age"])
        self.duties = chance.sample(self._allowed(DUTIES), min(level.duties + 1, 4))
        self.standard: dict[str, str] = {}

        overridden = chance.sample(TERMS, level.terms)
        for topic in TERMS:
            values = VALUES[topic].split()
            if topic == "window" and topic not in overridden:
                values = [days for days in values if int(days) > self.age]
            self.standard[topic] = self._add(topic, chance.choice(values)).value
        for duty in self.duties:
            procedure = self._add(f"{duty} procedure", self._other(f"{duty} procedure", ""))
            if chance.random() < level.amendments / 3:
                self._amend(procedure)
        for topic in [*self.duties[: level.duties], *overridden]:
            self._add_particular(topic, chance.choice(self.items))

    def twin(self) -> list[Rule]:
        old = self.chance.choice(deciding(self.rules, self.items))
        new = old._replace(value=self._other(old.topic, old.value))
        return [new if rule == old else rule for rule in self.rules]

    def add_decoys(self) -> list[Rule]:
        """Add rules of the same shapes that fit none of the items, and return them."""
        start = len(self.rules)
        cases = [(fact, value) for fact in self._allowed(NAMED) for value in NAMED[fact].split()]
        cases += [(fact, "yes") for fact in self._allowed(NOTICED) if fact not in self.used]
        cases += [("programme", name) for name in PROGRAMMES]
        cases = [case for case in cases if all(item[case[0]] != case[1] for item in self.items)]
        for case in self.chance.sample(cases, min(self.level.decoys, len(cases))):
            topic = self.chance.choice([*TERMS, *self.duties])
            rule = self._add(topic, self._other(topic, self.standard.get(topic, "")), *case)
            if self.chance.random() < self.level.exceptions / 2:
                rule = self._except(rule, self.chance.choice(self._allowed(ASKED)), "yes")
            if self.chance.random() < self.level.amendments / 2:
                self._amend(rule)
        return self.rules[start:]

    def _with_programmes(self, items: Sequence[Facts]) -> list[Facts]:
        suppliers = [item["supplier"] for item in items]
        suppliers += self.chance.sample(NAMED["supplier"].split(), 2)
        names = self.chance.sample(PROGRAMMES, len(suppliers))
        programmes = dict(zip(suppliers, names, strict=True))
        for supplier, name in programmes.items():
            self._add("programme", name, "supplier", supplier)
        return [{**item, "programme": programmes[item["supplier"]]} for item in items]

    def _add_particular(self, topic: str, item: Facts) -> None:
        chance = self.chance
        facts = [fact for fact in self._allowed(NOTICED) if item[fact] == "yes"]
        if topic in DUTIES:
            facts = [*facts, *self._allowed(levers.HISTORY)] * 3
        facts += self._allowed(NAMED)
        if self.level.exceptions:
            facts += ["programme"] * 2
        fact = self._unused(facts)
        rule = self._add(topic, self._other(topic, self.standard.get(topic, "")), fact, item[fact])
        if chance.random() < self.level.exceptions:
            narrower, equals = self._narrower_case(item)
            exception = self._except(rule, narrower, equals)
            if fact == "programme":
                return  # supplier, programme, exception: that is two hops already
            if item[narrower] == equals:
                rule = self._narrowed_again(exception, item)
        if chance.random() < self.level.amendments:
            self._amend(rule)

    def _narrowed_again(self, exception: Rule, item: Facts) -> Rule:
        """Perhaps give an exception one of its own, and return the last that applies."""
        if not self.level.again or self.chance.random() >= self.level.again:
            return exception
        fact = self._unused(self._allowed(NAMED))
        return self._except(exception, fact, item[fact]) if exception.value != WAIVED else exception

    def _narrower_case(self, item: Facts) -> tuple[str, str]:
        bites = self.chance.random() < levers.BITES
        if self.chance.random() < levers.ASKS:
            asked = self._allowed(ASKED)
            fitting = [fact for fact in asked if (item[fact] == "yes") == bites]
            return self.chance.choice(fitting or asked), "yes"
        fact = self._unused(self._allowed(NAMED))
        return fact, item[fact] if bites else self.chance.choice(NAMED[fact].split())

    def _except(self, rule: Rule, fact: str, equals: str) -> Rule:
        value = self._other(rule.topic, rule.value)
        if rule.topic in DUTIES and self.chance.random() < 0.3:
            value = WAIVED
        return self._add(rule.topic, value, fact, equals, rule.code)

    def _amend(self, rule: Rule) -> None:
        # An order takes six days or more, so the wrong one of its dates often misleads.
        has_rival = self.level.again and self.chance.random() < self.level.again
        for days in self.chance.sample([2, 3, 4, 5, 20, 40], 2 if has_rival else 1):
            if self.chance.random() < levers.BITES:
                days = -days
            since = date.fromisoformat(self.items[0][self.date]) + timedelta(days)
            value = self._other(rule.topic, rule.value)
            self._add(rule.topic, value, "", "", rule.code, str(since))

    def _other(self, topic: str, value: str) -> str:
        """Draw a value that leads to something else than this one does."""
        if topic.endswith(" procedure"):
            return f"{self._code('F')} {self.chance.choice(['before', 'after'])}"
        values = [other for other in VALUES[topic].split() if other != value]
        if topic == "window":
            values = [days for days in values if (int(days) > self.age) != (int(value) > self.age)]
        return self.chance.choice(values)

    def _add(self, topic: str, value: str, *rest: str) -> Rule:
        self.rules.append(Rule(self._code("K"), topic, value, *rest))
        return self.rules[-1]

    def _code(self, letter: str) -> str:
        while True:
            code = f"{letter}{self.chance.randrange(100, 1000)}"
            if code not in self.codes:
                self.codes.add(code)
                return code

    def _allowed(self, names: Sequence[str] | dict[str, str]) -> list[str]:
        return [name for name in names if name not in self.reserved]

    def _unused(self, facts: list[str]) -> str:
        fact = self.chance.choice([fact for fact in facts if fact not in self.used] or facts)
        self.used.add(fact)
        return fact
