"""A model-free floor for the `retail` benchmark: regexes and rules, written from training tasks."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

ORDER_ID = r"#?\b(W\d{7})\b"
ADDRESS = (
    r"(?P<address1>\d+ [A-Z][\w' ]+?),? (?:(?P<address2>(?:Apt|Suite|Unit|Flat)[. ]*\d+\w?),? )?"
    r"(?:in )?(?P<city>(?:(?<=, )|(?<=in ))[A-Z][\w' ]+), (?P<state>[A-Z]{2}),? (?P<zip>\d{5})"
)
HAND_OVER = (
    r"\bhurt|injur|stitches|\bburn(ed|t)|hospital|doctor|caught fire|electric shock|fraud"
    r"|recogni[sz]e|authori[sz]e.*charge|unauthori|charged twice|(bank|statement).*\$\d"
    r"|\$\d.*(never|not) (made|make|mine|authori)|charge of \$"
)
STRANGER = r"separate account|their (order|e-?mail|permission|account)|\b(his|her) (order|account)"
NEGATED = r"\b(do not|don't|not asking|no need to|rather than|instead of)\b[^,.;:]*"
ACCOUNT = r"(?<!paypal )\b(account|profile)|my (own|home|default|saved) address|future orders"
EVERY = r"\b(all|every|each|any|both)\b[\w ]{0,20}\borders?\b|(pending|open) orders|everything"
VARIANT = r"\b(same|identical|but|instead|cheapest|version|variant|to|for (an?|the|one))\b"
CHEAPEST = r"cheapest|least (expensive|costly)|lowest.price|costs? (the )?least"
DEAREST = r"most expensive|dearest|priciest|highest.price|costs? (the )?most"
EXTREME = f"{CHEAPEST}|{DEAREST}"
ORIGINAL = r"(method|way|how|whatever|card) (that )?I (paid|used)|original|came from|your records"
MISTAKE = r"mistake|accident|never meant|(not|n't) (mean|intend)|in error|unintention|slip"
UNWANTED = r"no longer|any ?more|no use|(not|n't) need|cheaper|better price|elsewhere"
YES = r"^\W*(yes|yeah|yep|sure|ok|okay|please do|go ahead|do it|correct|confirm|fine|that.s right)"
UNCHANGED = r"\bstays?\b|as (it is|they are)|not (go for|apply|affect)|\bleave|\bkeep|untouched"
AMENDS = r"not possible|instead|in that case|otherwise|failing that|\bwait\b|actually"
FALLBACK = r"(?i)(?=\b(?:if (?:that|it|not|they|you)|otherwise|failing that|or else)\b)"
JOINT = r",? and (?=at the same|also|then|exchange|cancel|return|swap)|; "
THAT_ORDER = r"(that|the|same) (whole |entire )?order"
KINDS = {
    "remove": r"\b(drop|remove|take|leave|delete|strike|add)\b.*\b(from|off|out|to) .*order"
    r"|(send|ship) (me )?the rest(?! back)",
    "cancel": r"\bcancel|call (\w+ )?off|\b(scrap|void|withdraw|annul)\b|stop (the )?order",
    "swap": r"exchang|\bswap|\btrade\b|\breplac|identical|same (thing|model|product|one|item)"
    rf"|wrong (version|size|variant|colour)|{EXTREME}",
    "return": r"\breturn|\b(send|sending|take|give|ship|post)\b.*\bback\b|refund (me )?(for|on)\b"
    r"|money back for|(go|goes|going) back to you",
    "address": r"address|redirect|reroute|second line|\b(ship|send|deliver)\b.* to \d+ ",
    "payment": r"\bpay\b(?! (the|any) diff)|payment(?! method I)|wrong (way|card)|\bbill"
    r"|\b(charge|put|move|switch)\b.*order.*(card|paypal|visa|amex)",
}
QUESTION = (
    r"track|how (much|many)|\bwhat\b.*\b(pay|paid|price|cost|spend|total)|status|balance"
    r"|where is|combined|add up|in total|altogether|left on|(which|what) (card|payment|address)"
)


class RefusalError(Exception):
    """A request that the policy forbids, or that lacks a detail."""


@dataclass
class Request:
    kind: str
    text: str
    later: list = field(default_factory=list)  # The customer's amendments, newest first.
    asked: bool = False

    @property
    def texts(self):
        return [*self.later, self.text]


def has(pattern, text):
    return re.search(pattern, text, re.IGNORECASE)


def require(condition, reason):
    if not condition:
        raise RefusalError(f"I am sorry, I cannot do that: {reason}.")


def affirmed(text):
    return re.sub(NEGATED, "", text, flags=re.IGNORECASE)


def sentences(text):
    return re.split(r"(?<=[.?!])(?<!Apt\.)\s+", text)


def total(items):
    return sum(item["price"] for item in items)


def ids(items):
    return [item["item_id"] for item in items]


def titles(items):
    return " and ".join(item["name"] for item in items)


def options(item):
    return {key: value for key, value in item["options"].items() if key != "note"}


def names_value(value, text):
    flags = 0 if len(value) == 1 else re.IGNORECASE
    word = {"S": "small", "M": "medium", "L": "large", "grey": "gray"}.get(value, value)
    forms = "|".join(re.escape(v).replace(r"\ ", "[ -]?").removesuffix("s") for v in (value, word))
    return re.search(rf"(?<![\w'$])({forms})s?\b", text, flags)


def paid_with(order):
    payments = [p for p in order["payment_history"] if p["transaction_type"] == "payment"]
    return payments[-1]["payment_method_id"]


def kind_of(clause):
    text = affirmed(clause)
    if re.search(ADDRESS, text):
        return "address"
    kind = next((kind for kind, pattern in KINDS.items() if has(pattern, text)), None)
    asks = has(r"\b(what|which|how|where)\b", text) and has(QUESTION, text)
    return None if asks and kind in ("payment", "address") else kind


class Desk:
    """One conversation: what is known of the customer, and what they have asked for."""

    def __init__(self, chat):
        self.chat, self.changed = chat, False
        self.user, self.products, self.orders = {}, {}, []
        self.requests, self.plan, self.credit = [], [], {}
        self.figure, self.refusal, self.last_address = "", "", None

    async def get(self, tool, **arguments):
        return json.loads(await self.chat.call(tool, arguments))

    async def identify(self, text):
        names = r"([A-Z][\w'-]+) ([A-Z][\w'-]+)"
        name = re.search(rf"(?:name\W|is|am|I'm) {names}", text) or re.search(names, text)
        found = "Error"
        if email := re.search(r"[\w.+-]+@[\w.-]+\w", text):
            found = await self.chat.call("find_user_id_by_email", {"email": email[0]})
        if found.startswith("Error") and name and (code := re.search(r"\b\d{5}\b", text)):
            arguments = {"first_name": name[1], "last_name": name[2], "zip": code[0]}
            found = await self.chat.call("find_user_id_by_name_zip", arguments)
        if not found.startswith("Error"):
            self.user = await self.get("get_user_details", user_id=found)
            self.products = await self.get("list_all_product_types")
            for number in self.user["orders"]:
                self.orders.append(await self.get("get_order_details", order_id=number))

    def names_order(self, text):
        return self.mentions(text) or has(ORDER_ID, text)

    def mentions(self, text):
        """Each product named, with the words that describe it and all that follows it."""
        hits = []
        for name in self.products:
            noun = name.split()[-1]
            term = re.escape(name if noun in ("Desk", "Can") or has(name, text) else noun)
            pattern = rf"(\b(?!the |my |and )\w+ ){{0,2}}\b{term}s?\b"
            hits += [(m.start(), name) for m in re.finditer(pattern, text, re.IGNORECASE)]
        edges = [*sorted(hits), (len(text), "")]
        return [(name, text[start:end]) for (start, name), (end, _) in pairwise(edges)]

    def locate(self, text, status=""):
        """The (order, item, words) that best fits each product named."""
        orders = [o for o in self.orders if o["order_id"][1:] in text] or self.orders
        named, found = self.mentions(text), []
        for name, words in named:
            cut = words.lower().find(name.split()[-1].lower())
            head = words[:cut] + re.split(VARIANT, sentences(words[cut:])[0])[0]
            ranked = []
            for order, item in ((o, i) for o in orders for i in o["items"] if i["name"] == name):
                fit = sum(bool(names_value(v, head)) for v in options(item).values())
                shared = len({i["name"] for i in order["items"]} & dict(named).keys())
                unused = not any(item is other for _, other, _ in found)
                ranked.append(((fit, shared, order["status"] == status, unused), order, item))
            if ranked and (best := max(ranked, key=lambda entry: entry[0]))[0][-1]:
                found.append((best[1], best[2], words))
        return found

    def orders_in(self, text, status=""):
        quoted = [o for o in self.orders if o["order_id"][1:] in text]
        found = quoted or [order for order, _, _ in self.locate(text, status)]
        if not found and has(EVERY, text):
            found = [o for o in self.orders if o["status"] == status]
        require(found, "I need the order number or the item that you mean")
        return list({order["order_id"]: order for order in found}.values())

    def method(self, request, order):
        """The payment method named most recently, if any."""
        for text in map(affirmed, request.texts):
            if has(ORIGINAL, text):
                return paid_with(order)
            for key in ("last_four", "brand", "source"):
                methods = [m for m in self.user["payment_methods"].values() if key in m]
                hits = [(has(rf"\b{m[key].replace('_', '.?')}\b", text), m["id"]) for m in methods]
                if places := [(hit.start(), method) for hit, method in hits if hit]:
                    return max(places)[1]
            require(not has(r"gift.?card|paypal|ending in", text), "that method is not on file")
        return None

    def check_funds(self, method, amount):
        balance = self.user["payment_methods"][method].get("balance", float("inf"))
        require(balance >= round(amount, 2), "the gift card does not cover the whole amount")

    def add(self, tool, order, words, amount=None, **arguments):
        if order:
            arguments["order_id"] = order["order_id"]
        if amount is not None:
            self.figure = f"${abs(amount):.2f}"
            words += f" {self.figure}"
        self.plan.append((tool, arguments, words, amount))

    async def plan_remove(self, request):
        require(False, "single items cannot be added to an order or removed from it")

    async def plan_cancel(self, request):
        said = " ".join(request.texts)
        reason = "ordered by mistake" if has(MISTAKE, said) else "no longer needed"
        for order in self.orders_in(request.text, "pending"):
            require(order["status"] == "pending", f"the order is {order['status']}")
            method = paid_with(order)
            same = request.later or self.method(request, order) in (None, method)
            require(same, "the money can only go back to the method that paid")
            if not (request.asked or has(f"{MISTAKE}|{UNWANTED}", said)):
                request.asked = True
                raise RefusalError("I need a reason first. Why do you want to cancel the order?")
            words = f"cancel {order['order_id']} ({reason}), with a refund of"
            self.add("cancel_pending_order", order, words, total(order["items"]), reason=reason)
            self.credit[method] += total(order["items"])

    async def plan_payment(self, request):
        for order in self.orders_in(request.text, "pending"):
            require(order["status"] == "pending", f"the order is {order['status']}")
            method, amount = self.method(request, order), total(order["items"])
            require(method not in (None, paid_with(order)), "I need another payment method")
            self.check_funds(method, amount - self.credit[method])
            words = f"move the payment for {order['order_id']} to {method}"
            self.add("modify_pending_order_payment", order, words, payment_method_id=method)

    async def plan_return(self, request):
        for order in self.orders_in(request.text, "delivered"):
            require(order["status"] == "delivered", f"the order is {order['status']}")
            items = self.returned_items(request, order)
            method = self.method(request, order) or paid_with(order)
            allowed = method == paid_with(order) or method.startswith("gift")
            require(allowed and items, "a refund goes to the method that paid, or to a gift card")
            words = f"return the {titles(items)} to {method}, with a refund of"
            arguments = {"item_ids": ids(items), "payment_method_id": method}
            self.add("return_delivered_order_items", order, words, total(items), **arguments)

    def returned_items(self, request, order):
        text = request.text
        items = [i for o, i, _ in self.locate(text, "delivered") if o is order]
        if has(r"(everything|all) (else|but)|except|apart from|the rest|other (items|than)", text):
            items = [i for i in order["items"] if i not in items]
        elif not items or has(r"everything|(whole|entire) order|all (of )?the items", text):
            items = order["items"]
        elif has(r"\b(both|two|all|copies)\b", text):
            items = [i for i in order["items"] if i in items]
        for later in reversed(request.later):
            named = [i for o, i, _ in self.locate(f"{order['order_id']} {later}") if o is order]
            if named and has(r"\b(only|just)\b", later):
                items = named[:1]
            elif has(r"\bkeep", later):
                items = [i for i in items if i not in named]
            else:
                items = items + [i for i in named if i not in items]
        return items

    async def variant(self, item, texts):
        product = await self.get("get_product_details", product_id=item["product_id"])
        variants, own = list(product["variants"].values()), options(item)
        stocked = [v for v in variants if v["available"] and v["item_id"] != item["item_id"]]
        others = sorted({pair for v in variants for pair in options(v).items()} - own.items())
        choices = [choice for text in texts for choice in re.split(FALLBACK, text)]
        for text, following in pairwise([*choices, ""]):
            wanted = {key: value for key, value in others if names_value(value, text)}
            if has(EXTREME, text):
                kept = {k: v for k, v in own.items() if has(rf"(same|keep\w* \w+) {k}", text)}
                fits = [v for v in stocked if (kept | wanted).items() <= v["options"].items()]
                fits.sort(key=lambda v: v["price"], reverse=not has(CHEAPEST, text))
            elif wanted:
                fits = [v for v in stocked if options(v) == own | wanted]
            else:
                continue
            if fits:
                return fits[0]
            require(re.match(FALLBACK, following), "that variant is out of stock")
        return require(False, "an item can only be swapped for another variant of the same product")

    async def plan_swap(self, request):
        text = request.text
        found = self.locate(text, "delivered" if has("exchang|trade", text) else "pending")
        require(found, "I need to know which item you mean")
        for order in {o["order_id"]: o for o, _, _ in found}.values():
            require(order["status"] in ("pending", "delivered"), f"the order is {order['status']}")
            old, new = [], []
            for _, item, words in (hit for hit in found if hit[0] is order):
                name = item["name"]
                later = [dict(self.mentions(t) or {name: t}).get(name, "") for t in request.later]
                again = [w for other, w in self.mentions(text) if other == name]
                copies = order["items"].count(item) if has(r"\bboth\b", text) else 1
                old += [item] * copies
                new += [await self.variant(item, [*later, words, *again, text])] * copies
            self.add_swap(request, order, old, new)

    def add_swap(self, request, order, old, new):
        named = (self.method(r, order) for r in [request, *self.requests])
        method, difference = next(filter(None, named), paid_with(order)), total(new) - total(old)
        self.check_funds(method, difference)
        pending = order["status"] == "pending"
        tool = "modify_pending_order_items" if pending else "exchange_delivered_order_items"
        wanted = " and ".join("/".join(options(item).values()) for item in new)
        effect = "charge" if difference > 0 else "refund"
        words = f"swap the {titles(old)} for {wanted}, using {method}, with a {effect} of"
        arguments = {"item_ids": ids(old), "new_item_ids": ids(new), "payment_method_id": method}
        self.add(tool, order, words, difference, **arguments)

    def address_in(self, request):
        """The address that is meant, and the part of the request that says what it is for."""
        text, address = request.text, self.last_address or self.user["address"]
        address = self.user["address"] if has(ACCOUNT, text) else address
        source = has(r"\bto (the (same )?(address|place)|where|match|my \w* ?address).*", text)
        if source and not re.search(ADDRESS, text):
            text = text[: source.start()]
            if self.names_order(source[0]):
                address = self.orders_in(source[0], "delivered")[0]["address"]
            elif has(ACCOUNT + "|on file", source[0]):
                address = self.user["address"]
        else:
            require(has(r"\d", " ".join(request.texts)), "I need the new address")
        address = dict(address)
        for words in reversed(request.texts):
            if full := re.search(ADDRESS, words):
                address = {**full.groupdict(""), "country": "USA"}
            elif street := re.search(r"\b\d+( [A-Z][a-z]+){2,}", words):
                address["address1"] = street[0]
            elif line := re.search(r"(Apt\.?|Suite|Unit|Flat|Floor) \d+\w?", words):
                address["address2"] = line[0]
        return address, text

    async def plan_address(self, request):
        address, whole = self.address_in(request)
        self.last_address, orders = address, []
        kept = [s for s in sentences(whole) if has(r"\d", s) or not has(UNCHANGED, s)]
        text = affirmed(" ".join(kept))
        place = ", ".join(value for value in address.values() if value)
        if has(EVERY, text) and not has("future orders", text):
            orders = [o for o in self.orders if o["status"].startswith("pending")]
        elif self.names_order(text if has(ACCOUNT, text) else whole):
            orders = self.orders_in(text if self.names_order(text) else whole, "pending")
        if has(ACCOUNT, text) or not orders:
            words = f"change your account's address to {place}"
            self.add("modify_user_address", None, words, user_id=self.user["user_id"], **address)
        for order in orders:
            require(order["status"].startswith("pending"), f"the order is {order['status']}")
            words = f"change the address of your order so that it is sent to {place}"
            self.add("modify_pending_order_address", order, words, **address)

    def split(self, text):
        """Cut a message into one request for each thing that it asks."""
        requests, lead = [], ""
        swap_fits = not {"cancel", "return", "remove"} & set(map(kind_of, sentences(text)))
        for clause in (c for sentence in sentences(text) for c in re.split(JOINT, sentence)):
            kind, named = kind_of(clause), self.names_order(clause)
            wish = has(r"\b(change|switch|want|prefer|make|like)\b", affirmed(clause))
            wish = wish or has(r"\b(rather|instead|needs?|should be|get me|upgrade)\b", clause)
            unsure = has(rf"{QUESTION}|\bkeep|the order|no longer|\bnot\b|n't", clause)
            if not kind and named and wish and not unsure and swap_fits:
                kind = "swap"
            last = requests[-1] if requests else None
            fresh = named or (kind in ("payment", "address") and has(THAT_ORDER, clause))
            fresh = fresh or (kind == "address" and has(ACCOUNT, clause))
            another = kind == "cancel" and named and last and self.names_order(last.text)
            if kind and (not last or (kind != last.kind and fresh) or another):
                requests.append(Request(kind, f"{lead} {clause}"))
                lead = ""
            elif last:
                last.text += f" {clause}"
            else:
                lead += f" {clause}"
        return requests

    def anchor(self, request, others):
        """Point a request that says only "that order" at the order under discussion."""
        general = request.kind == "address" and has(f"{ACCOUNT}|{EVERY}", request.text)
        if general or self.names_order(request.text):
            return
        for other in others:
            with suppress(RefusalError):
                request.text += f" ({self.orders_in(other.text)[0]['order_id']})"
                return

    def understand(self, text):
        """Update the requests in hand, and say whether the message changed them."""
        new = self.split(text)
        follows = self.requests and (self.plan or self.refusal) and not has("^one more thing", text)
        if follows and (has(AMENDS, text) or self.plan or "I need" in self.refusal):
            kind = new[0].kind if new else self.requests[-1].kind
            if kind == "payment" and not has(r"payment|order", text):
                kind = self.requests[-1].kind
            same = [r for r in self.requests if r.kind == kind]
            if same and len(new) < 2:
                same[0].later.insert(0, text)
                same[0].text += "" if self.names_order(same[0].text) else f" {text}"
                self.requests = same if has(r"\b(only|just)\b", text) else self.requests
                return True
        elif follows and not (self.names_order(text) or re.search(ADDRESS, text)):
            return False
        for request in new:
            self.anchor(request, new + (self.requests if follows else []))
        self.requests = new or self.requests
        return bool(new)

    async def propose(self):
        self.plan, self.refusal, self.changed = [], "", False
        self.credit = dict.fromkeys(self.user["payment_methods"], 0)
        self.requests.sort(key=lambda r: (r.kind == "swap", r.kind != "cancel"))
        try:
            for request in self.requests:
                await getattr(self, f"plan_{request.kind}")(request)
            closing = [a["order_id"] for tool, a, _, _ in self.plan if "delivered" in tool]
            require(len(closing) == len(set(closing)), "an order gets one return or one exchange")
        except RefusalError as refusal:
            self.plan, self.refusal = [], str(refusal)
            return self.refusal
        return f"I will {'; and '.join(step[2] for step in self.plan)}. Shall I go ahead?"

    async def execute(self):
        plan, self.plan, done, self.changed = self.plan, [], [], True
        for tool, arguments, words, _ in plan:
            result = await self.chat.call(tool, arguments)
            done.append(f"{'I could not' if result.startswith('Error') else 'Done:'} {words}.")
            for order in self.orders:
                if order["order_id"] == arguments.get("order_id") and result.startswith("{"):
                    order.update(json.loads(result))
        self.user = await self.get("get_user_details", user_id=self.user["user_id"])
        if len(amounts := [step[3] for step in plan if step[3] is not None]) > 1:
            self.figure = f"${abs(sum(amounts)):.2f}"
            done.append(f"Together that is {self.figure}.")
        return " ".join(done)

    async def answer(self, text):
        balances = [m["balance"] for m in self.user["payment_methods"].values() if "balance" in m]
        named = self.mentions(text)
        if has(r"balance|gift.?card", text) and not named:
            self.figure = f"${sum(balances):.2f}"
        elif named and has(rf"in stock|available|{EXTREME}", text):
            product = await self.get("get_product_details", product_id=self.products[named[0][0]])
            prices = [v["price"] for v in product["variants"].values() if v["available"]]
            price = (max if has(DEAREST, text) else min)(prices, default=0)
            self.figure = str(len(prices)) if has("how many", text) else f"${price:.2f}"
        else:
            self.figure = self.order_fact(text)
        return f"It is {self.figure}."

    def order_fact(self, text):
        order = self.orders_in(text)[0]
        if has("track", text):
            return ", ".join(i for f in order["fulfillments"] for i in f["tracking_id"]) or "unsent"
        if has(r"status|where|address|which", text):
            place = ", ".join(order["address"].values())
            return f"{order['status']}, paid by {paid_with(order)}, for {place}"
        items = [item for _, item, _ in self.locate(text)]
        whole = not items or (len(items) == 1 and has(THAT_ORDER, text))
        return f"${total(order['items'] if whole else items):.2f}"

    async def reply(self, text):
        if has(HAND_OVER, text):
            await self.chat.call("transfer_to_human_agents", {"summary": text})
            return "I am transferring you to a colleague."
        quoted = {f"#{number}" for number in re.findall(ORDER_ID, text)}
        if has(STRANGER, text) or quoted - set(self.user["orders"]):
            self.requests, self.plan, self.changed = [], [], False
            return "I am sorry, I cannot do that: I can only serve your own account."
        if self.plan and has(YES, text) and not has(r"\b(but|wait|also|instead)\b", text):
            return await self.execute()
        if has(r"did you change anything", text):
            return "Yes, that is done." if self.changed else "No, I have not changed anything."
        if self.plan and has(r"not understand", text):
            return "I will make the change that you asked for. Shall I go ahead?"
        detail = self.mentions(text) or has(r"\d|card|paypal|\bbut\b", text)
        if self.plan and not detail and not self.split(text):
            self.plan, self.requests = [], []
            return "Very well, I have left it as it is."
        if self.figure and has(r"figure|number that|just that", text) and not self.mentions(text):
            return f"It is {self.figure}."
        browsing = has(EXTREME, text) and not has(r"change|swap|switch|trade|replace|differ", text)
        if not (browsing and has(QUESTION, text)) and self.understand(text):
            return await self.propose()
        if has(QUESTION, text):
            with suppress(RefusalError):
                return await self.answer(text)
        return self.refusal or "I am sorry, I cannot do that. Is there anything else?"


async def agent(chat):
    desk, text = Desk(chat), chat.opening
    while not desk.user:
        answer = await chat.say("Could you give me your email, or your full name and zip code?")
        if answer is None:
            return
        await desk.identify(answer)
        if not desk.user and not has(STRANGER, text):
            await desk.identify(text)
    while text is not None:
        text = await chat.say(await desk.reply(text.replace("\u2019", "'")))
