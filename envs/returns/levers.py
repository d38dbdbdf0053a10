"""What a policy is drawn from, and what each level demands. Tune the tasks here."""

from collections.abc import Callable
from typing import NamedTuple

from .rules import TERMS, Rule

RESULTS = 5
"""The articles that one search shows."""

VALUES = {
    "window": "14 21 30 45 60 75 90 120",
    "fee": "0 4 6 9 12 15 18",
    "refund_to": "original_payment store_credit bank_transfer",
    "route": "mail pickup drop_off",
    "inspection": "11 17 23 28 34 41",
    "goodwill": "5 8 10 16 20 25",
    "points": "50 100 150 250 400",
    "chargeback": "3 7 13 19 22",
    "audit": "2 26 31 37 44",
    "recycling": "52 57 63 68 71",
}
DUTIES = [topic for topic in VALUES if topic not in TERMS]

NAMED = {
    "tier": "Bronze Silver Gold Platinum Student Trade",
    "ticket": "billing password warranty newsletter invoice sizing",
    "channel": "website app kiosk marketplace telephone catalogue",
    "carrier": "Swiftline Parcelo Redwing Duneway Corvo Tramline",
    "promotion": "SPRING HARVEST WELCOME FLASH JUBILEE ENCORE",
    "category": "kitchen outdoor lighting audio fitness office",
    "supplier": "Norvik Halden Ostrava Brandt Kestrel Marlowe Tansy Ferro",
    "material": "steel bamboo ceramic aluminium nylon copper",
    "outcome": "disputed refused abandoned mislaid rerouted completed",
}
"""Facts that a record spells out. Each value is a word that nothing else uses."""
HISTORY = ["ticket", "outcome"]
"""Those that stand in a record which has nothing to do with the request."""
PROGRAMMES = ["Juniper", "Larch", "Rowan", "Alder", "Cedar"]
NOTICED = {"late": "promised", "frequent": "earlier", "reduced": "list", "elsewhere": "state"}
"""Facts that have to be noticed in a record, with the word that its field shares with the rule."""
ASKED = ["packaging", "reason", "accessories", "gift", "registered"]
"""Facts that only the customer knows."""
TEST_ONLY = {
    "audit",
    "recycling",
    "reduced",
    "elsewhere",
    "material",
    "outcome",
    "gift",
    "registered",
}
"""The duties and facts that no rule of a training task is about."""

SHORTCUTS: dict[str, Callable[[Rule], bool]] = {
    "particular": lambda rule: bool(rule.fact),
    "duty": lambda rule: rule.topic in DUTIES,
    "amendment": lambda rule: bool(rule.since),
    "exception": lambda rule: bool(rule.parent and rule.fact),
    "asked": lambda rule: rule.fact in ASKED,
    "noticed": lambda rule: rule.fact in NOTICED,
    "programme": lambda rule: rule.fact == "programme",
    "hidden-duty": lambda rule: rule.topic in DUTIES and rule.fact in (*NOTICED, *HISTORY),
}
"""Each trap, and the rules that an agent who falls into it overlooks."""


class Level(NamedTuple):
    items: int
    terms: int
    """How many of the standard terms a particular rule overrides."""
    duties: int
    """How many follow-ups the records trigger."""
    exceptions: float
    """The share of particular rules that have an exception."""
    amendments: float
    decoys: int
    """The particular rules that are about other customers' cases."""
    traps: tuple[str, ...]
    """The shortcuts that must give a wrong answer."""
    again: float = 0.0
    """The share of exceptions that have one of their own, and of amendments that have a rival."""


LEVELS = {
    1: Level(1, 1, 0, 0.0, 0.0, 4, ()),
    2: Level(1, 1, 1, 0.3, 0.2, 10, ("duty",)),
    3: Level(1, 2, 2, 0.6, 0.5, 18, ("duty", "amendment", "asked")),
    4: Level(2, 2, 3, 0.7, 0.6, 28, ("hidden-duty", "amendment", "asked", "noticed"), again=0.5),
}
BITES = 0.7
"""The share of exceptions and amendments that apply. Were it all, nobody would need to check."""
ASKS = 0.7
"""The share of exceptions that turn on what only the customer knows."""
