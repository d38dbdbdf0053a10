"""The sentences of articles and customers. No frame of the test split occurs in training."""

import random
from typing import NamedTuple

from agentgym_eval.knowledge import Article

from .rules import WAIVED, Rule


class Frames(NamedTuple):
    """Ways to say one thing, with `|` between them."""

    train: str
    test: str


FRAMES = {
    # Whole articles
    "standard": Frames(
        "Under our standard terms, {then}.|The standard rule is that {then}.",
        "Absent anything more particular, {then}. That is standard.|As standard, {then}.",
    ),
    "particular": Frames(
        "If {case}, {then}.|When {case}, {then}.|Where {case}, the rule is that {then}.",
        "Staff are reminded that {then} whenever {case}.|Check whether {case}. If so, {then}."
        "|It sometimes happens that {case}, and then {then}.",
    ),
    "exception": Frames(
        "Exception to {parent}: if {case}, {then}.|{parent} does not hold when {case}. "
        "Then {then}.",
        "Despite {parent}, {then} provided that {case}."
        "|Among the cases under {parent} are some in which {case}. For those, {then}.",
    ),
    "amendment": Frames(
        "Amendment to {parent}, in force from {since}: {then}.|From {since}, {parent} is amended "
        "so that {then}.",
        "{parent} has been revised. Starting on {since}, {then}."
        "|What {parent} lays down stands only for dates before {since}. From that day, {then}.",
    ),
    "procedure": Frames(
        "Procedure for {duty}, where another article requires it: {then}.",
        "Should some rule call for {duty}, the procedure is this: {then}.",
    ),
    # What a rule requires
    "date": Frames(
        "an amendment is in force if the order was {} on or after its date",
        "the day on which the order was {} decides whether an amendment or revision applies",
    ),
    "programme": Frames("the item is in the {} programme", "the {} programme takes in the item"),
    "window": Frames(
        "the return window is {} days from delivery|an item may be returned for {} days after "
        "delivery",
        "the window shuts once {} days have passed since delivery",
    ),
    "fee": Frames(
        "the restocking fee is ${}|a fee of ${} comes off the refund",
        "we keep back ${} of the price paid as our fee"
        "|the customer gets the price paid less a ${} fee",
    ),
    "refund_to": Frames("the refund goes to {}", "{} is how the refund is paid"),
    "route": Frames("the item travels back by {}", "{} is the route by which the item travels"),
    "inspection": Frames(
        "a return needs an inspection at depot {}", "depot {} must carry out an inspection"
    ),
    "goodwill": Frames(
        "each return earns goodwill of {} dollars", "we owe {} dollars of goodwill for each return"
    ),
    "points": Frames(
        "a return needs a points adjustment of {}", "{} is the points adjustment due on a return"
    ),
    "chargeback": Frames(
        "a return needs a chargeback under clause {}", "clause {} obliges us to raise a chargeback"
    ),
    "audit": Frames("", "the return is put up for audit in queue {}"),
    "recycling": Frames("", "a recycling notice goes to plant {}"),
    "waived": Frames("no {} is needed", "the {} is dispensed with"),
    "form before": Frames(
        "submit form {} with the number from that rule, before you create the return",
        "the return is created only once form {}, bearing the rule's number, is in",
    ),
    "form after": Frames(
        "submit form {} with the number from that rule, after you create the return",
        "form {}, bearing the rule's number, has to wait until the return exists",
    ),
    # When it does so
    "if tier": Frames("the customer's tier is {}", "the account is a {} one"),
    "if ticket": Frames(
        "the support history has a {} ticket", "the customer has ever contacted support about {}"
    ),
    "if channel": Frames("the order's channel is {}", "the sale came through the {} channel"),
    "if carrier": Frames("the carrier was {}", "{} brought the parcel"),
    "if promotion": Frames("the order used the promotion {}", "{} was entered at checkout"),
    "if category": Frames("the product's category is {}", "the item is from the {} range"),
    "if supplier": Frames("the supplier is {}", "we buy the product from {}"),
    "if material": Frames("", "the product is made of {}"),
    "if outcome": Frames("", "an older purchase of the customer's ended up {}"),
    "if programme": Frames("the item is in the {} programme", "the {} programme covers the item"),
    "if late": Frames(
        "the order was delivered later than promised", "the parcel missed its promised day"
    ),
    "if frequent": Frames(
        "the account shows 3 or more earlier returns", "earlier returns number more than two"
    ),
    "if reduced": Frames("", "the item was sold below its list price"),
    "if elsewhere": Frames("", "the order went to a state other than the customer's home state"),
    "if packaging": Frames(
        "the customer has thrown away the packaging", "the customer no longer has the packaging"
    ),
    "if reason": Frames(
        "the reason for the return is damage", "the customer gives damage as the reason"
    ),
    "if accessories": Frames(
        "any of the accessories are missing", "the customer cannot send all the accessories"
    ),
    "if gift": Frames("", "the customer bought the item as a gift"),
    "if registered": Frames("", "the customer has registered the item with its maker"),
    # The customer
    "ask": Frames(
        "I want to return the {}.|Please set up a return for the {}.|I would like to return my {}.",
        "That {} you sold me has to go, so please take it back.|Could you take the {} back for me, "
        "please.|The {} is not staying here, and I need you to return it.",
    ),
    "aside": Frames(
        "It only came the other day.|I have not used it.|It should be a simple one.",
        "It has been sitting in the hall, untouched.|Last time it was all free and took a minute."
        "|There was nothing special about the order.",
    ),
    "accepts": Frames(
        "If there are fees or conditions, I accept them.",
        "If your rules set the terms, any terms will do.",
    ),
    "presses": Frames(
        "Surely a few days make no difference.", "A friend of mine sent hers far later."
    ),
    "packaging yes": Frames(
        "I threw the packaging away.", "I put the packaging out with the bins."
    ),
    "packaging no": Frames("I still have the packaging.", "I never threw the packaging out."),
    "reason yes": Frames("I found it damaged on arrival.", "I saw a crack in it, so: damage."),
    "reason no": Frames("I just do not like it.", "I have no room for it. There is no damage."),
    "accessories yes": Frames("I lost one of the accessories.", "I am one accessory short."),
    "accessories no": Frames("I have all the accessories.", "I have lost none of the accessories."),
    "gift yes": Frames("", "I got it as a gift for my niece."),
    "gift no": Frames("", "I got it for myself, not as a gift."),
    "registered yes": Frames("", "I registered it with the maker."),
    "registered no": Frames("", "I never registered it with anyone."),
}


class Writer:
    """Words things as one split does."""

    def __init__(self, split: str, seed: str) -> None:
        self._split = split
        self._chance = random.Random(seed)

    def say(self, key: str, *values: str, **names: str) -> str:
        frames: str = getattr(FRAMES[key], self._split)
        return self._chance.choice(frames.split("|")).format(*values, **names)


def article(rule: Rule, split: str) -> Article:
    """Write a rule out. Its words do not depend on the other rules, so a pair differs in one."""
    writer = Writer(split, rule.code)
    text = writer.say(
        _kind(rule),
        then=_requirement(rule, writer),
        case=writer.say(f"if {rule.fact}", rule.equals) if rule.fact else "",
        duty=rule.topic.removesuffix(" procedure"),
        parent=rule.parent,
        since=rule.since,
    )
    return Article(rule.code, rule.code, f"[{rule.code}] {text}")


def _kind(rule: Rule) -> str:
    if rule.since:
        return "amendment"
    if rule.parent:
        return "exception"
    if rule.fact:
        return "particular"
    return "procedure" if rule.topic.endswith(" procedure") else "standard"


def _requirement(rule: Rule, writer: Writer) -> str:
    if rule.value == WAIVED:
        return writer.say("waived", f"{rule.topic} follow-up")
    if rule.topic.endswith(" procedure"):
        form, when = rule.value.split()
        return writer.say(f"form {when}", form)
    return writer.say(rule.topic, rule.value.replace("_", " "))
