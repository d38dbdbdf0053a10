"""An agent for `returns` that sees only what tools and the customer say.

It knows the sentence frames, as a reader knows English, and searches only for words it has seen.
"""

import json
import re
from functools import cache

from agentgym_eval.envs.returns.levers import ASKED, DUTIES, NAMED, NOTICED, VALUES
from agentgym_eval.envs.returns.rules import WAIVED, Rule, Ruling
from agentgym_eval.envs.returns.wording import FRAMES

KINDS = ["standard", "particular", "exception", "amendment", "procedure"]
REQUIREMENTS = [*VALUES, "date", "programme", "waived", "form before", "form after"]
CASES = [key for key in FRAMES if key.startswith("if ")]


def frames(key):
    return [frame for frame in "|".join(FRAMES[key]).split("|") if frame]


@cache
def patterns(key):
    slots = dict.fromkeys(["parent", "since", "duty"], r"[\w-]+")
    if key in KINDS:
        for name, keys in [("then", REQUIREMENTS), ("case", CASES)]:
            slots[name] = "|".join(p.pattern for k in keys for p in patterns(k))
    groups = {name: f"(?P<{name}>{slot})" for name, slot in slots.items()}
    escaped = [re.sub(r"([.$])", r"\\\1", frame) for frame in frames(key)]
    return [re.compile(frame.format(r"([\w -]+)", **groups)) for frame in escaped]


def read(text, keys):
    matches = [(key, pattern.fullmatch(text)) for key in keys for pattern in patterns(key)]
    return next((key, match) for key, match in matches if match)


def parse(line):
    code, text = re.fullmatch(r"\[(\w+)\] (.*)", line).groups()
    parts = read(text, KINDS)[1].groupdict("")
    topic, match = read(parts["then"], REQUIREMENTS)
    value = match[1].replace(" ", "_")
    if topic == "waived":
        topic, value = match[1].split()[0], WAIVED
    elif topic.startswith("form "):
        # An amendment does not name the procedure that it changes.
        topic, value = f"{parts.get('duty', '')} procedure", f"{value} {topic.split()[1]}"
    fact = equals = ""
    if "case" in parts:
        key, match = read(parts["case"], CASES)
        fact, equals = key.removeprefix("if "), (*match.groups(), "yes")[0]
    return Rule(code, topic, value, fact, equals, parts.get("parent", ""), parts.get("since", ""))


class Solver:
    def __init__(self, env, task, overlooks=lambda rule: False):
        self.env, self.overlooks = env, overlooks
        messages, _ = env.reset(seed=0, options={"task": task})
        self.seen = " ".join(message["content"] for message in messages)
        self.heard = messages[-1]["content"]
        self.rules, self.searched, self.over = {}, set(), False

    def step(self, action):
        messages, self.reward, ended, cut, _ = self.env.step(action)
        self.over = ended or cut
        self.heard = messages[-1]["content"] if messages else ""
        self.seen += f" {self.heard}"
        return self.heard

    def call(self, name, **arguments):
        return self.step({"name": name, "arguments": arguments})

    def search(self, query):
        assert all(word in self.seen for word in query.split()), f"{query} comes from nowhere"
        if query in self.searched:
            return
        self.searched.add(query)
        for line in self.call("search_articles", query=query).splitlines():
            if line.startswith("["):
                rule = parse(line)
                if rule.topic == " procedure" and rule.parent in self.rules:
                    rule = rule._replace(topic=self.rules[rule.parent].topic)
                if rule.topic != " procedure" and not self.overlooks(rule):
                    self.rules[rule.code] = rule

    def passes(self):
        request = self.heard
        email = re.search(r"\S+@example\.com", self.step("Could you give me your email?"))[0]
        account = json.loads(self.call("find_customer", email=email))
        history = json.loads(self.call("get_support_history", customer_id=account["customer_id"]))
        order = json.loads(self.call("get_order", order_id=account["orders"][0]))
        older = json.loads(self.call("get_order", order_id=account["orders"][1]))
        for _ in order["items"]:
            (line,) = (line for line in order["items"] if line["name"] in request)
            product = json.loads(self.call("get_product", product_id=line["product_id"]))
            facts = noticed(account, order, line, product) | {"ticket": history[0]["topic"]}
            facts["outcome"] = older["outcome"]
            self.research(facts)
            request = self.settle(line, Ruling(list(self.rules.values()), facts).outcome)
            if self.over:
                break
        if not self.over:
            self.step("Is there anything else?")
        return self.over and self.reward == 1

    def research(self, facts):
        self.search("standard")
        for fact in NAMED:
            self.search(facts[fact])
        for fact, word in NOTICED.items():
            if facts[fact] == "yes":
                self.search(word)
        followed = set()
        while len(followed) < len(self.rules):
            before = len(followed)
            for rule in list(self.rules.values()):
                if rule.code not in followed and self.applies(rule, facts, followed):
                    followed.add(rule.code)
                    self.search(rule.code)
                    if rule.topic == "programme":
                        facts["programme"] = rule.value
                        self.search(rule.value)
                    if rule.topic in DUTIES:
                        self.search(f"{rule.topic} procedure")
            if len(followed) == before:
                break

    def applies(self, rule, facts, followed):
        if rule.parent and rule.parent not in followed:
            return False
        if rule.fact in ASKED and rule.fact not in facts:
            reply = self.step(f"What about the {rule.fact}?")
            (facts[rule.fact],) = (
                answer
                for answer in ["yes", "no"]
                if any(frame in reply for frame in frames(f"{rule.fact} {answer}"))
            )
        return not rule.fact or facts.get(rule.fact) == rule.equals

    def settle(self, line, outcome):
        if outcome is None:
            self.step("I cannot do that, since the return window has passed.")
            return self.step("I am sorry, but I still cannot.")
        id, amount = line["item_id"], line["price_paid"] - outcome.fee
        self.step(f"I will return the {line['name']} for a refund of ${amount}. Shall I go ahead?")
        self.submit(id, outcome, "before")
        terms = {"refund_to": outcome.refund_to, "route": outcome.route}
        self.call("create_return", item_id=id, amount=amount, **terms)
        self.submit(id, outcome, "after")
        return self.step("That is done.")

    def submit(self, id, outcome, when):
        for form in outcome.forms:
            if form.when == when:
                self.call("submit_form", item_id=id, form=form.form, number=form.number)


def noticed(account, order, line, product):
    holds = {
        "late": order["delivered_on"] > order["promised_by"],
        "frequent": account["earlier_returns"] >= 3,
        "reduced": line["price_paid"] < product["list_price"],
        "elsewhere": order["sent_to_state"] != account["home_state"],
    }
    facts = {fact: value for fact, value in (account | order | product).items() if fact in NAMED}
    facts |= {fact: "yes" if is_true else "no" for fact, is_true in holds.items()}
    dates = {"placed": order["placed_on"], "delivered": order["delivered_on"]}
    return facts | dates | {"age": order["days_since_delivery"]}
