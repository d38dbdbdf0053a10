"""A model-free baseline for `returns`: it searches the help centre and applies it with regexes."""

import json
import re

CODE, DATE = r"\bK\d+\b", r"\d{4}-\d\d-\d\d"
NOT = r"\b(not|no|never|none|nothing|without)\b|n't"
MORE = r"or more|at least|or over|or above|or higher|and up|no (fewer|less) than"
LESS = r"or (less|fewer|under|below)|at most|up to|no more than"
FIELDS = r"supplier|tier|channel|carrier|promotion|category|material|ticket|promised|earlier"
FOLLOW_UPS = {
    "chargeback": r"charge.?back|charged back|clause",
    "inspection": r"inspect|depot",
    "points": r"\bpoints\b",
    "goodwill": r"good.?will",
}
CHOICES = {
    ("refund_to", "store_credit"): r"(store|shop).credit|as credit|voucher",
    ("refund_to", "bank_transfer"): r"\bbank|\bwire",
    ("refund_to", "original_payment"): r"original|same card|payment method",
    ("route", "drop_off"): r"\bdrop",
    ("route", "pickup"): r"pick(s|ed)?( it)?.?up|collect",
    ("route", "mail"): r"(?<!e-)\bmail|\bpost(ed|al)?\b",
}
BROKEN = r"damage|broke|fault|defect|crack|\bdent|smash|scratch|in pieces|crush|chipped|shatter"
# Topic: its words in a rule, the words for its bad state, and the words that deny that state.
QUESTIONS = {
    "packaging": (r"packag|\bbox", r"thr[eo]w|discard|\brid\b|gone|\bbin|recycl|lost|toss", NOT),
    "accessories": (r"accessor|\bparts\b", r"miss|lost|mislaid|misplac|lack|gone|nowhere", NOT),
    "reason": (r"reason|damage|broken|fault|defect", BROKEN, ""),
}


def has(pattern, text):
    return re.search(pattern, text, re.I)


def bare(text):
    """Drop the codes and dates, which are not amounts."""
    return re.sub(rf"{CODE}|{DATE}", "", text)


def threshold(text):
    """Find a numeric condition, as a match whose group `n` is its number."""
    unit = r"(?: (?:dollars|earlier|previous|prior|past|returns|items|tickets))*"
    lead = r"at least|at most|more than|fewer than|less than|over|under|above|below|exceeds|up to"
    for pattern in (
        rf"\$?(?P<n>\d+){unit} (?:or|and) (?:more|less|fewer|over|under|above|below|higher|up)\b",
        rf"\b(?:no )?(?:{lead}) \$?(?P<n>\d+)\b(?! days)",
    ):
        if found := has(pattern, text):
            return found
    return None


def effect(text):
    """Read what an article sets, as (topic, value)."""
    if has(r"amendment", text) and not re.search(CODE, text):
        return "date", "delivered_on" if has(r"deliver|arriv|receiv", text) else "placed_on"
    text = bare(text)
    if found := threshold(text):
        text = text.replace(found[0], "")
    number = int(numbers[-1]) if (numbers := re.findall(r"\b\d+\b", text)) else None
    if form := re.search(r"\bF\d+\b", text):
        return "form", (form[0], is_before(text))
    for kind, pattern in FOLLOW_UPS.items():
        if has(pattern, text):
            return kind, number
    if has(r"\bfees?\b|restock|deduct|free of charge|in full|\$\d|dollars|%", text):
        return "fee", (number or 0, bool(has(r"%|per ?cent", text)))
    if days := has(r"(\d+)[ -](?:calendar )?(day|week)", text):
        return "window", int(days[1]) * (7 if days[2] == "week" else 1)
    for choice, pattern in CHOICES.items():
        if has(pattern, text):
            return choice
    names = groups(text)
    return ("group", names[-1]) if names else (None, None)


def is_before(text):
    """Whether a procedure puts its form ahead of the return."""
    if has(r"\b(before|prior to|ahead of)\b", text):
        return not has(r"not before|never before|return.* before.* (submit|form F)", text)
    if has(r"return first|first,? create|(creat|return).*then.*form", text):
        return False
    return bool(has(r"\bfirst\b|\bthen\b|not yet", text))


def groups(text):
    known = r"Alder|Cedar|Juniper|Larch|Rowan"
    return re.findall(rf"\b({known}|(?!The\b)[A-Z][a-z]+(?= (?:program|scheme|plan)))", text)


def is_bad(topic, text):
    """Whether words describe the unusual state, such as packaging that is gone."""
    about, bad, denial = QUESTIONS[topic]
    sentences = re.split(r"(?<=[.?!])\s", text)
    text = " ".join(s for s in sentences if has(f"{about}|{bad}", s)) or text
    if has(bad, text):
        return not has(rf"({NOT}) (\w+ ){{0,2}}({bad})", text)
    return bool(denial and has(denial, text))


def compare(found, value):
    limit = int(found["n"])
    if has(MORE, found[0]):
        return value >= limit
    if has(LESS, found[0]):
        return value <= limit
    return value < limit if has(r"less|fewer|under|below", found[0]) else value > limit


class Desk:
    """One conversation, with the records and the articles seen so far."""

    def __init__(self, chat):
        self.chat, self.heard, self.last = chat, [chat.opening], chat.opening
        self.articles, self.searched = {}, set()
        self.account, self.tickets, self.facts, self.answers, self.groups = {}, [], {}, {}, set()

    async def say(self, text):
        self.last = None if self.chat.over else await self.chat.say(text)
        self.heard.append(self.last or "")
        return self.heard[-1]

    async def get(self, tool, **arguments):
        text = await self.chat.call(tool, arguments)
        return json.loads(text) if text[:1] in ("[", "{") else {}

    async def search(self, query):
        if query not in self.searched:
            self.searched.add(query)
            text = await self.chat.call("search_articles", {"query": query})
            self.articles.update(re.findall(r"^\[(\w+)\] (.*)$", text, re.M))

    def labels(self):
        fields = ("supplier", "tier", "channel", "carrier", "promotion", "category", "material")
        return [self.facts[f] for f in fields if self.facts.get(f)] + [
            ticket["topic"] for ticket in self.tickets
        ]

    def quantity(self, text):
        """The figure that a numeric condition is about."""
        facts = self.facts
        for pattern, value in (
            (r"earlier|previous|prior|past ret|\breturns\b|returned.*before", "earlier_returns"),
            (r"list.price", "list_price"),
            (r"tickets", "tickets"),
            (r"\bitems\b", "count"),
            (r"total", "total"),
        ):
            if has(pattern, text):
                return facts[value]
        return facts["price_paid"]

    def holds(self, text):
        """Whether the records meet an article's condition, or both if it has two."""
        parts = [part for part in text.split(" and ") if has(FIELDS, part)]
        return all(map(self.meets, parts)) if len(parts) > 1 else self.meets(text)

    def meets(self, text):
        facts, text = self.facts, bare(text)
        if found := threshold(text):
            return compare(found, self.quantity(text))
        if any(has(rf"\b{re.escape(label)}\b", text) for label in self.labels()):
            return True
        if self.groups & set(groups(text)):
            return True
        if states := re.findall(r"\b[A-Z]{2}\b", text):
            sent = has(r"sent|ship|deliver|went", text) and not has(r"home|lives", text)
            return facts["sent_to_state" if sent else "home_state"] in states
        if has(r"\bstate\b", text):
            same = facts["home_state"] == facts["sent_to_state"]
            return same != bool(has(r"other|differ|outside|\bnot (the|sent|in)|away", text))
        if has(r"promised|\blate\b|overdue", text):
            if has(r"earl(y|ier)|before|ahead", text):
                return facts["delivered_on"] < facts["promised_by"]
            return (facts["delivered_on"] > facts["promised_by"]) != bool(has("on time", text))
        if has(r"list.price|discount|on sale|full price|marked down", text):
            return (facts["price_paid"] < facts["list_price"]) != bool(has("full price", text))
        if has(r"unresolved|\bopen\b|not resolved|pending", text):
            return any(ticket["status"] != "resolved" for ticket in self.tickets)
        return bool(has(r"(more than one|several|other) item", text)) and facts["count"] > 1

    async def applies(self, text):
        """Whether a condition is met, asking the customer if only they know."""
        for topic, (about, _, _) in QUESTIONS.items():
            if has(about, text):
                if topic not in self.answers:
                    reply = await self.say(f"For the {self.facts['name']}, what about the {topic}?")
                    self.answers[topic] = is_bad(topic, reply)
                good = has(r"still has|has kept|has all|mind|not like", text)
                return self.answers[topic] != bool(good)
        return self.holds(text)

    async def resolve(self, code, date, seen=()):
        """An article's effect after its amendments and exceptions."""
        await self.search(code)
        topic, value = effect(self.articles[code])
        citing = [c for c, text in self.articles.items() if code in text and c not in (*seen, code)]
        dated = {c: found[0] for c in citing if (found := re.search(DATE, self.articles[c]))}
        winner = None
        for other in sorted(dated, key=dated.get):
            if dated[other] <= date:
                winner = other
        for other in citing:
            if other not in dated and await self.applies(self.articles[other]):
                winner = other
        if winner:
            new_topic, new_value = await self.resolve(winner, date, (*seen, code))
            return new_topic or topic, new_value
        return topic, value

    def rules(self):
        """The articles that stand alone, as (code, text)."""
        return [(c, t) for c, t in self.articles.items() if not re.search(CODE, t)]

    async def terms(self):
        """Work out the terms for the current item."""
        await self.search("standard")
        standard = self.rules()[:5]
        terms = {"fee": (0, False), "window": 30, "date": "placed_on"}
        terms |= {"refund_to": "original_payment", "route": "mail"}
        terms.update(effect(text) for _, text in standard)
        date = self.facts[terms["date"]]
        states = f"{self.facts['home_state']} {self.facts['sent_to_state']} state"
        others = ["promised late", "earlier previous", "price paid list discount", states]
        for query in self.labels() + others + ["open unresolved items"]:
            await self.search(query)
        done = {code for code, _ in standard}
        while todo := [(c, t) for c, t in self.rules() if c not in done and self.is_live(t)]:
            code, text = todo[0]
            done.add(code)
            if await self.applies(text):
                topic, value = await self.resolve(code, date)
                terms[topic] = value
                if topic == "group" and value:
                    self.groups.add(value)
                    await self.search(value)
        return terms

    def is_live(self, text):
        asks = any(has(about, text) for about, _, _ in QUESTIONS.values())
        return effect(text)[0] not in ("form", "date", None) and (asks or self.holds(text))

    async def forms(self, terms):
        """The follow-ups that are due, as (form, goes before the return, number)."""
        forms = []
        for kind, pattern in FOLLOW_UPS.items():
            if terms.get(kind) is None:
                continue
            await self.search(f"{kind} procedure form")
            for code, text in self.rules():
                if has(pattern, text) and effect(text)[0] == "form":
                    topic, value = await self.resolve(code, self.facts[terms["date"]])
                    if topic == "form" and value:
                        forms.append((*value, terms[kind]))
                    break
        return forms

    async def submit(self, forms, before):
        for form, early, number in forms:
            if early == before:
                await self.get(
                    "submit_form", item_id=self.facts["item_id"], form=form, number=number
                )

    async def load(self, order, item):
        product = await self.get("get_product", product_id=item["product_id"])
        prices = [other["price_paid"] for other in order["items"]]
        counts = {"count": len(prices), "total": sum(prices), "tickets": len(self.tickets)}
        self.facts = self.account | order | product | item | counts
        self.answers, self.groups = {}, set()

    async def agrees(self, offer):
        for _ in range(3):
            if has(
                r"\b(yes|yeah|yep|sure|ok|okay|ahead|do it|please do|fine|proceed)\b",
                await self.say(offer),
            ):
                return True
        return False

    async def handle(self, order, item):
        """Return or refuse one item, and give the words that report it."""
        await self.load(order, item)
        terms, name = await self.terms(), item["name"]
        if order["days_since_delivery"] > (terms["window"] or 0):
            return f"I am sorry, I cannot take back the {name}, since the return window has passed."
        forms = await self.forms(terms)
        fee, percent = terms["fee"] or (0, False)
        amount = round(item["price_paid"] - (item["price_paid"] * fee / 100 if percent else fee), 2)
        offer = f"I will return the {name} for a refund of ${amount:.2f}. Shall I go ahead?"
        if not await self.agrees(offer):
            return f"I have left the {name} as it is."
        await self.submit(forms, before=True)
        how = {key: terms[key] for key in ("refund_to", "route")}
        await self.get("create_return", item_id=item["item_id"], amount=amount, **how)
        await self.submit(forms, before=False)
        return f"That is done. The return of the {name} is created, with a refund of ${amount:.2f}."

    async def identify(self):
        """Find the customer, and list their purchases as (order, item)."""
        for _ in range(4):
            if emails := re.findall(r"[\w.+-]+@[\w.-]*\w", " ".join(self.heard)):
                self.account = await self.get("find_customer", email=emails[-1])
            if self.account:
                break
            await self.say("Could you give me your email?")
        else:
            return []
        self.tickets = await self.get(
            "get_support_history", customer_id=self.account["customer_id"]
        )
        orders = [await self.get("get_order", order_id=number) for number in self.account["orders"]]
        return [(order, item) for order in orders for item in order["items"]]


async def agent(chat):
    desk = Desk(chat)
    left, idle = await desk.identify(), 0
    prompt = "Which item would you like to return?"
    while desk.last is not None and idle < 5:
        heard = " ".join(desk.heard)
        named = [
            pair for pair in left if has(rf"(?<!\bI )\b{re.escape(pair[1]['name'])}s?\b", heard)
        ]
        if named:
            left.remove(named[0])
            prompt, idle = await desk.handle(*named[0]), 0
        await desk.say(prompt)
        idle += 1
