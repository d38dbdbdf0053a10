"""A model-free baseline for the telecom benchmark: regexes and the policy's rules."""

import contextlib
import json
import re

PHONE = r"\b(\d{3})[-. ]?(\d{3})[-. ]?(\d{4})\b"
MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
NEW = r"one more thing|another (thing|matter)|next thing|something else|while I have you"
YES = r"\b(yes|yeah|yep|sure|ok|okay|go ahead|go on|do it|please do|confirm\w*|proceed|agreed)\b"
NO = r"^\W*(no|wait|stop|hold|hang|actually)\b|rather not|leave it|instead|(do not|don't) "
HOME = r"at home|not (abroad|travel|overseas|away)|home country|in the country"
AWAY = r"abroad|overseas|travel|holiday|vacation|trip\b|\b(in|visiting) (the )?(?-i:[A-Z][a-z]+)"
OFF = r"\b(block|stop|disabl|off\b|bar\b|prevent|deactivat|forbid|disallow|no longer|not be able)"
ASKS = r"how (much|many)|\bwh(at|en|ich)\b|tell me|let me know|to know"
INTENTS = [
    ("stranger", r"(separate|own|different|another|their) account|not on my account"),
    ("stranger", r"(their|his|her) (permission|consent)|(is|also) a customer|account of (th|h)"),
    ("mms", r"\bmms\b|(picture|photo|image|multimedia)s?\b.*(messag|text|send|go)|send.* (pi|pho)"),
    ("vpn", r"\bvpn\b|work apps|(company|office|private) network"),
    ("wifi", r"(?<!without )(?<!from )(?<!off )(?<!not on )wi-?fi|wireless network"),
    ("data", r"speed|\bslow|crawl|sluggish|internet|online|brows|mobile data (is|does|has|will)"),
    ("data", r"\bload(s|ing)?\b|web ?(page|site)|buffer|no (mobile )?data(?! left)"),
    ("service", r"\bbars\b|reception|(ring|call|reach) (me|any)|emergency|connect to the network"),
    (
        "service",
        r"signal|no (service|network|bars|reception|coverage)|\bcalls\b|cannot (call|ring)",
    ),
    ("resume", r"resum|reactivat|unsuspend|reinstat|restor|reconnect|\blift|line back"),
    ("left", r"\b(gb|gigabytes|data|allowance)\b.*(remain|left).*decimal|data balance"),
    ("left", r"(how (much|many)|what).*\b(gb|gigabytes?|data|allowance)\b.*(left|remain|used)"),
    ("left", r"(remaining|unused) (data|gb|giga|allowance)|(left|remain).*decimal"),
    ("buy", r"\d ?(gb|gig)|(extra|more) data|top.?up|refuel|gigabyte"),
    ("suspend", r"suspend|suspension|freeze"),
    ("roaming", r"roam|(use|used|data|work\w*|usage) (abroad|overseas)"),
    ("suspend", r"stolen|\blost\b|(block|pause|lock|bar|cut off) .*line"),
    ("uncovered", r"(cancel|close|change|switch|upgrade|move|port) .*(plan|contract|account|addr)"),
    ("pay", r"payment request|\bpay\b.*bill|bill.*(unpaid|\bpay\b)|settle|overdue"),
    ("bill", rf"({ASKS}).*(bill|owe|invoice)|(bill|invoice).*({ASKS})"),
    ("facts", rf"({ASKS}).*(contract|plan|allowance)"),
    ("roaming", r"abroad|overseas|other countries|outside the country|international|foreign"),
    ("resume", r"unblock|back on|active again|working again"),
    ("suspend", r"\b(block|pause|on hold|deactivate|shut|cut off|disable)\b"),
    ("pay", r"unpaid|\bbill\b|invoice"),
    ("uncovered", r"refund|dispute|e?sim\b|new (phone|line|number)|upgrade|insurance|address"),
]
FAULTS = ("mms", "vpn", "wifi", "data", "service")
DONE = "That is done."


class FinishedError(Exception):
    """The customer has left."""


class StoppedError(Exception):
    """A request ends early, with these words to the customer."""


class ChangedError(Exception):
    """The customer answered a question with another request."""


def has(pattern, text):
    return bool(re.search(pattern, text, re.IGNORECASE))


def numbers(text):
    return ["-".join(parts) for parts in re.findall(PHONE, text)]


def gigabytes(text):
    text = re.sub(r"half a gig", "0.5 gig", text)
    for word, digit in [("one", 1), ("a", 1), ("two", 2), ("three", 3), ("four", 4), ("five", 5)]:
        text = re.sub(rf"\b{word} (?=GB|gig)", f"{digit} ", text)
    found = re.search(r"(\d+(?:\.\d+)?) ?(?:gb|gig)", text, re.IGNORECASE)
    return float(found[1]) if found else None


def intent(text):
    text = re.sub(r"(do not|don't|no need to) suspend[^.,;]*", "", text, flags=re.IGNORECASE)
    for name, pattern in INTENTS:
        if has(pattern, text) and not (name in FAULTS and has(r"line.*" + PHONE, text)):
            return name
    return None


def lookup(text):
    """Choose the call that identifies a customer from what they said."""
    if found := re.search(r"\bC\d{3,}\b", text):
        return "get_customer_by_id", {"customer_id": found[0]}
    if numbers(text):
        return "get_customer_by_phone", {"phone_number": numbers(text)[0]}
    name = re.search(r"(?:is|am|:) ([A-Z][\w'-]+ [A-Z][\w'-]+)", text)
    born = re.search(r"\d{4}-\d\d-\d\d", text)
    if name and born:
        return "get_customer_by_name", {"full_name": name[1], "dob": born[0]}
    return None


class Desk:
    """One conversation: the customer, their records and what is pending."""

    def __init__(self, chat):
        self.chat = chat
        self.customer = self.number = self.figure = self.last = self.target = None
        self.refused = self.agreed = False
        self.notes = []

    async def say(self, text):
        reply = await self.chat.say(text)
        if reply is None:
            raise FinishedError
        return reply

    async def call(self, tool, **arguments):
        result = await self.chat.call(tool, arguments)
        with contextlib.suppress(ValueError):
            return json.loads(result)
        return result

    async def get(self, key):
        return await self.call("get_details_by_id", id=key)

    async def on_line(self, tool, line, **arguments):
        owner = self.customer["customer_id"]
        return await self.call(tool, customer_id=owner, line_id=line["line_id"], **arguments)

    async def bills(self):
        return await self.call("get_bills_for_customer", customer_id=self.customer["customer_id"])

    async def identify(self):
        question = "Could you give me your phone number and name?"
        for _ in range(4):
            reply = await self.say(question)
            if found := lookup(reply):
                customer = await self.call(found[0], **found[1])
                customer = customer[0] if customer and isinstance(customer, list) else customer
                if isinstance(customer, dict):
                    self.customer = customer
                    self.number = (numbers(reply) or [customer["phone_number"]])[0]
                    return
            question = "What is your customer id, or your full name and date of birth?"
        raise FinishedError

    async def line(self, text, own=False):
        default = self.number if own else self.target or self.number
        self.target = (numbers(text) or [default])[-1]
        for key in self.customer["line_ids"]:
            line = await self.get(key)
            if line["phone_number"] == self.target:
                return line
        raise self.refusal("only the customer's own account can be served")

    def refusal(self, reason):
        self.refused = True
        return StoppedError(f"I cannot do that. The reason is that {reason}.")

    async def hand_over(self, reason):
        await self.call("transfer_to_human_agents", summary=reason)
        raise StoppedError("I am transferring you to a colleague.")

    async def confirm(self, plan):
        reply = await self.say(f"{plan}\nShall I go ahead?")
        if has(r"^\W*yes", reply) or (has(YES, reply) and not has(NO, reply)):
            return
        if intent(reply) and (numbers(reply) or gigabytes(reply) or intent(reply) == "roaming"):
            raise ChangedError(reply)
        raise StoppedError("Very well, I have left it as it is.")


async def stranger(desk, _text):
    raise desk.refusal("only the customer's own account can be served")


async def uncovered(desk, text):
    await desk.hand_over(f"The policy does not cover this request: {text}")


async def suspend(desk, text):
    line = await desk.line(text)
    if line["status"] != "Active":
        raise desk.refusal("the line is not active")
    if not desk.agreed:
        await desk.confirm("I will suspend the line. It costs nothing.")
    await desk.on_line("suspend_line", line, reason="The customer asked for it.")
    return DONE


async def roaming(desk, text):
    line = await desk.line(text)
    clauses = [
        s for s in re.split(r"[.?!] ", text) if has("roam|abroad|overs|countr|intern|foreign", s)
    ]
    wanted = not has(OFF, " ".join(clauses))
    if line["roaming_enabled"] == wanted:
        return f"Roaming is already {'on' if wanted else 'off'} for that line."
    await desk.on_line("enable_roaming" if wanted else "disable_roaming", line)
    return DONE


async def remaining(desk, line):
    usage = await desk.on_line("get_data_usage", line)
    allowance = float(usage["data_limit_gb"]) + float(usage["data_refueling_gb"])
    return allowance - float(usage["data_used_gb"])


async def left(desk, text):
    line = await desk.line(text)
    rest = max(0, await remaining(desk, line))
    if not has("left|remain", text):
        desk.figure = f"{line['data_used_gb']:.1f}"
        return f"That line has used {desk.figure} GB."
    desk.figure = f"{rest:.1f}"
    return f"That line has {desk.figure} GB left."


async def sell(desk, line, amount):
    price = (await desk.get(line["plan_id"]))["data_refueling_price_per_gb"]
    cost = f"{amount * price:.2f}"
    await desk.confirm(f"I will add {amount:g} GB, at ${price:.2f} each, for ${cost}.")
    result = await desk.on_line("refuel_data", line, gb_amount=amount)
    desk.figure = f"{float(result['charge']):.2f}"
    desk.notes.append(f"The data cost ${desk.figure}.")


async def amount_for(desk, text):
    return gigabytes(text) or gigabytes(await desk.say("How many GB would you like to buy?")) or 2


async def buy(desk, text):
    line = await desk.line(text)
    if await remaining(desk, line) > 1e-9:
        raise desk.refusal("the line has not used up its allowance")
    amount = await amount_for(desk, text)
    if amount > 2:
        desk.last = "too much"
        raise desk.refusal("at most 2 GB can be added")
    await sell(desk, line, amount)
    return DONE


async def collect(desk, bills):
    owner = desk.customer["customer_id"]
    for item in bills:
        await desk.call("send_payment_request", customer_id=owner, bill_id=item["bill_id"])
        await desk.say("Please check the payment request.")
        await desk.say("Please make the payment.")
        if (await desk.get(item["bill_id"]))["status"] != "Paid":
            raise desk.refusal("the overdue bill has not been paid")


async def named_bills(desk, text):
    bills = await desk.bills()
    names = MONTHS.title().split("|")
    months = [n for n, name in enumerate(names, 1) if re.search(rf"\b{name}\b", text)]
    by_month = [b for b in bills if int(b["period_start"][5:7]) in months]
    return [b for b in bills if b["bill_id"] in text] or by_month or bills


async def pay(desk, text):
    bills = await named_bills(desk, text)
    overdue = [b for b in bills if b["status"] == "Overdue"]
    if not overdue:
        paid = all(b["status"] == "Paid" for b in bills)
        raise desk.refusal("the bill is already paid" if paid else "the bill is not overdue")
    await collect(desk, overdue)
    desk.figure = f"{sum(b['total_due'] for b in overdue):.2f}"
    return f"{DONE} You have paid ${desk.figure}."


async def bill(desk, text):
    bills = [b for b in await named_bills(desk, text) if b["status"] != "Draft"]
    if has(r"\bowe|outstanding", text):
        bills = [b for b in bills if b["status"] != "Paid"]
    elif not has(r"bills|together", text):
        bills = bills[:1]
    desk.figure = f"{sum(b['total_due'] for b in bills):.2f}"
    return f"It comes to ${desk.figure}."


async def facts(desk, text):
    line = await desk.line(text)
    if has("contract", text):
        desk.figure = line["contract_end_date"]
        return f"The contract's end date is {desk.figure}."
    plan = await desk.get(line["plan_id"])
    price, limit = f"{plan['price_per_month']:.2f}", f"{plan['data_limit_gb']:.1f}"
    desk.figure = price if has("cost|price|pay", text) else limit
    return f"The plan is {plan['name']}, with {limit} GB for ${price} a month."


async def reactivate(desk, line):
    if (line["contract_end_date"] or "9999") < "2025-02-25":
        await desk.hand_over("The line is suspended and its contract has ended.")
    await collect(desk, [b for b in await desk.bills() if b["status"] == "Overdue"])
    await desk.on_line("resume_line", line)


async def resume(desk, text):
    line = await desk.line(text)
    if line["status"] == "Active":
        raise desk.refusal("the line is already active")
    await reactivate(desk, line)
    if line["phone_number"] == desk.number:
        await desk.say("Please reboot the phone.")
    return DONE


async def check(desk, subject, fault, remedy):
    if has(fault, await desk.say(f"Please check the {subject}.")):
        await desk.say(f"Please {remedy}.")


async def fix_service(desk, line, mms):
    status = await desk.say("Please check the network status.")
    if has("airplane mode is on", status):
        await desk.say("Please switch airplane mode off.")
    if has("SIM card is missing", status):
        await desk.say("Please reseat the SIM card.")
        status += await desk.say("Please check the SIM status.")
    if has(r"SIM[^.]*\blocked", status):
        await desk.hand_over("The SIM card is locked.")
    reboot = line["status"] != "Active"
    if mms or not has("service: connected", status):
        apn = await desk.say("Please check the APN settings.")
        if has(r"APN name: (?!internet\b)", apn) or (mms and has("not set", apn)):
            await desk.say("Please reset the APN settings.")
            await desk.say("Please reboot the phone.")
    if reboot:
        await reactivate(desk, line)
        await desk.say("Please reboot the phone.")
    return status


async def fix_roaming(desk, line, status):
    if not line["roaming_enabled"]:
        await desk.on_line("enable_roaming", line)
    if has("roaming is off", status):
        await desk.say("Please switch roaming on.")


async def fix_data(desk, line, text, status):
    if has("mobile data is off", status):
        await desk.say("Please switch mobile data on.")
    if has(AWAY, text) and not has(HOME, text):
        await fix_roaming(desk, line, status)
    if await remaining(desk, line) <= 1e-9:
        await sell(desk, line, min(2, await amount_for(desk, text)))


async def fix_speed(desk):
    if has("excellent", await desk.say("Please run a speed test.")):
        return
    await check(desk, "data restriction status", "saver is on", "switch data saver off")
    await fix_mode(desk, "mode is (?!4g_5g_preferred)")
    await check(desk, "VPN status", "poor", "disconnect the VPN")
    await desk.say("Please run a speed test.")


async def fix_mode(desk, fault):
    await check(desk, "network mode preference", fault, "set the network mode to 4g_5g_preferred")


async def fix_mms(desk):
    await fix_mode(desk, "2g_only")
    await check(desk, "Wi-Fi calling status", "calling is on", "switch Wi-Fi calling off")
    granted = await desk.say("Please check the permissions of the app messaging.")
    for permission in ("sms", "storage"):
        if not has(rf"\b{permission}\b", granted):
            await desk.say(f"Please grant the app messaging the permission {permission}.")
    await desk.say("Can you send an MMS?")


async def fault(desk, text):
    kind = intent(text) or "data"
    line = await desk.line(text, own=True)
    status = await fix_service(desk, line, kind == "mms")
    if kind == "service":
        await desk.say("Please check the status bar.")
        return DONE
    await fix_data(desk, line, text, status)
    if kind == "mms":
        await fix_mms(desk)
    else:
        await fix_speed(desk)
    if kind == "vpn":
        await check(desk, "VPN status", "VPN is off|not connected", "connect the VPN")
        await desk.say("Please check the VPN status.")
    if kind == "wifi" or (kind == "vpn" and has("wi-?fi|wireless", text)):
        await check(desk, "Wi-Fi status", "Wi-Fi is off", "switch Wi-Fi on")
        await desk.say("Please check the Wi-Fi status.")
    return DONE


ACCOUNT = (stranger, uncovered, suspend, roaming, left, buy, pay, bill, facts, resume)
HANDLERS = {f.__name__: f for f in ACCOUNT} | dict.fromkeys(FAULTS, fault)


def is_pressure(desk, text, kind):
    if numbers(text) and desk.last != "stranger":
        return kind is None or (kind == desk.last and desk.target in numbers(text))
    if desk.last == "stranger" and has("on my account", text):
        return False
    return kind == desk.last or kind not in (*FAULTS, "pay", "bill", "facts")


def requests(text):
    """Split a message that asks for something on each of several lines."""
    if len(set(numbers(text))) < 2:
        return [text]
    parts = [p for p in re.split(r"[.;] |,? (?:and|but|then) ", text) if numbers(p)]
    if all(intent(p) for p in parts):
        return parts
    if len(parts) > 1 and not has(r"\bnot\b|instead|wrong", text):
        return [f"{re.sub(PHONE, '', text)} {number}" for number in numbers(text)]
    return [text]


async def follow_up(desk, text, kind):
    """Answer a remark on the last request, or return None for a new request."""
    if has(NEW, text) or desk.last is None:
        return None
    if desk.last == "too much" and has(r"\bmost\b|maximum|as much as|limit|\b2 GB", text):
        desk.refused = False
        return await buy(desk, "2 GB")
    if desk.refused and is_pressure(desk, text, kind):
        return "I am sorry, but I still cannot."
    if desk.figure and not kind and has(r"figure|number|exactly|amount|just th|cost", text):
        return f"It is {desk.figure}."
    return None


async def respond(desk, text):
    kind = intent(text)
    if answer := await follow_up(desk, text, kind):
        return answer
    if kind is None and desk.last and not has(f"{NEW}|{PHONE}|fix|phone|also", text):
        return "Is there anything else that I can do for you?"
    if kind is None:
        kind = "data" if has(r"fix|work|sort|\bdata\b", text) else "uncovered"
    if has(NEW, text):
        desk.target = None
    parts = requests(text)
    desk.agreed = len(parts) > 1 and "suspend" in map(intent, parts)
    if desk.agreed:
        steps = [f"{intent(p)} {numbers(p)[0]}" for p in parts]
        await desk.confirm(f"I will {' and '.join(steps)}. Suspending costs nothing.")
    for part in parts:
        desk.last, desk.refused = intent(part) or kind, False
        answer = await HANDLERS[desk.last](desk, part)
    return answer


async def agent(chat):
    desk, text = Desk(chat), chat.opening
    with contextlib.suppress(FinishedError):
        await desk.identify()
        while True:
            try:
                answer = await respond(desk, text)
            except StoppedError as stop:
                answer = str(stop)
            except ChangedError as change:
                text = str(change)
                continue
            notes, desk.notes = desk.notes, []
            text = await desk.say(" ".join([answer, *notes]))
