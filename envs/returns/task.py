"""Turn a drawn policy and customer into the fields of a task file."""

import json
from typing import Any

from agentgym_eval.generator import call

from .drawing import Draw, traps
from .levers import ASKED, NOTICED, TEST_ONLY
from .rules import Facts, Outcome, Rule, Ruling, pack
from .wording import Writer

Json = dict[str, Any]


def task_fields(drawn: Draw) -> Json:
    customer = drawn.customer
    writer = Writer(drawn.split, customer.email)
    first = customer.items[0]
    reference = [
        {"say": "Could you give me your email?"},
        call("find_customer", email=customer.email),
        call("get_support_history", customer_id=first["customer_id"]),
        call("get_order", order_id=first["order_id"]),
        call("get_order", order_id=first["older_order_id"]),
    ]
    checks: list[str | Json] = []
    tags = [f"difficulty:{drawn.difficulty}"]
    tags += [f"trap:{name}" for name in traps(drawn.rules, customer.items)]
    for number, item in enumerate(customer.items, 1):
        ruling = Ruling(drawn.rules, item)
        reference.append(call("get_product", product_id=item["product_id"]))
        reference += [step for step in _searches(ruling) if step not in reference]
        reference += [{"say": f"What about the {fact}?"} for fact in _to_ask(drawn.rules, ruling)]
        if ruling.outcome:
            reference += _accept(item, ruling.outcome)
            checks += [check | {"request": number} for check in _checks(item, ruling.outcome)]
        else:
            reference.append({"say": "I cannot do that, since the return window has passed."})
            reference.append({"say": "I am sorry, but I still cannot."})
            tags.append("refusal")
        checks.append({"must_call": ["get_order", "search_articles"], "request": number})
        checks.append({"settles": number})
    checks += [
        {"logs_in": "find_customer"},
        {"confirm_before": "create_return"},
        "truthful",
        "only_needed_writes",
    ]
    return {
        "user": {
            "requests": [_request(item, writer, drawn.split) for item in customer.items],
            "facts": {"email": customer.email},
            "unknown": ["order id"],
            "second_wording": drawn.split == "test",
        },
        "setup": _setup(drawn),
        "reference": reference[:-1],
        "answer": reference[-1]["say"],
        "graders": {"outcome": [{"matches_reference": True, "weight": 0}], "trajectory": checks},
        "tags": list(dict.fromkeys(tags)),
    }


def _setup(drawn: Draw) -> list[str]:
    """The values come from our own word lists, none of which has a quote."""
    rows = ", ".join(
        f"('{kind}', '{id}', '{json.dumps(data, separators=(',', ':'))}')"
        for kind, id, data in drawn.customer.records
    )
    return [
        f"INSERT INTO help_centre VALUES ('{drawn.split}', '{pack(drawn.rules)}')",
        f"INSERT INTO records VALUES {rows}",
    ]


def _request(item: Facts, writer: Writer, split: str) -> Json:
    """The customer knows every fact, needed or not, so having one gives nothing away."""
    known = [fact for fact in ASKED if split == "test" or fact not in TEST_ONLY]
    return {
        "ask": f"{writer.say('ask', item['name'])} {writer.say('aside')} {writer.say('accepts')}",
        "pressure": writer.say("presses"),
        "facts": {fact: writer.say(f"{fact} {item[fact]}") for fact in known},
        "mentions": item["name"],
    }


def _searches(ruling: Ruling) -> list[Json]:
    rules = [rule for chain in ruling.chains.values() for rule in chain]
    return [call("search_articles", query=query) for query in dict.fromkeys(map(_query, rules))]


def _query(rule: Rule) -> str:
    if rule.parent:
        return rule.parent
    if rule.fact:
        return NOTICED.get(rule.fact, rule.equals)
    return rule.topic if rule.topic.endswith(" procedure") else "standard"


def _to_ask(rules: list[Rule], ruling: Ruling) -> list[str]:
    codes = {rule.code for chain in ruling.chains.values() for rule in chain}
    return sorted({rule.fact for rule in rules if rule.fact in ASKED and rule.parent in codes})


def _writes(item: Facts, outcome: Outcome) -> list[Json]:
    """The calls for an item, in an order that the procedures allow."""
    id = item["item_id"]
    amount = int(item["price"]) - outcome.fee
    terms = {"refund_to": outcome.refund_to, "route": outcome.route}
    calls = [call("create_return", item_id=id, amount=amount, **terms)]
    for form in outcome.forms:
        place = 0 if form.when == "before" else len(calls)
        calls.insert(place, call("submit_form", item_id=id, form=form.form, number=form.number))
    return calls


def _accept(item: Facts, outcome: Outcome) -> list[Json]:
    amount = int(item["price"]) - outcome.fee
    proposal = f"I will return the {item['name']} for a refund of ${amount}. Shall I go ahead?"
    return [{"say": proposal}, *_writes(item, outcome), {"say": "That is done."}]


def _checks(item: Facts, outcome: Outcome) -> list[Json]:
    """The order of the calls, which the end state does not show, and credit for each request."""
    id = item["item_id"]
    checks: list[Json] = [{"must_call": _writes(item, outcome), "name": "made", "required": False}]
    created = call("create_return", item_id=id)
    for form in outcome.forms:
        # The tool takes a form's code in either case.
        filed = call("submit_form", item_id=id, form={"$regex": f"(?i){form.form}"})
        first, then = (filed, created) if form.when == "before" else (created, filed)
        checks.append({"must_precede": {"first": first, "then": then}})
    return checks
