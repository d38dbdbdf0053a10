"""A model-free airline agent, made of regexes and rules: the floor that a result must beat."""

import json
import re
from contextlib import suppress

TODAY, YESTERDAY = "2024-05-15", "2024-05-14T15:00:00"
CABINS = ["basic_economy", "economy", "business"]
TIERS = ["regular", "silver", "gold"]
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
NUMBERS = "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
USER = r"\b[a-z]+_[a-z]+_\d+\b"
DATE = r"\d{4}-\d\d-\d\d"
BAG = r"(?:bag|suitcase|luggage|piece)"
CANCEL = r"\bcancel\b|call(ing)? (\w+ ){0,2}off|scrap|(want|like|need|have) [^.]*cancell?(ed|ation)"
MONEY = r"compensat|voucher|make up for|make it up|goodwill|owe me|something for|amends"
BEST = r"cheap|lowest|least exp|earliest|latest|fastest|quickest|shortest|(first|last) (dir|non)"
EXCUSE = (
    r"\b(ill|sick|unwell|flu|covid|health)\b|illness|doctor|hospital|surgery|medical|broke|injur|"
    r"fever|operation|infect|pneumonia|sprain|storm|hurricane|snow|blizzard|flood|tornado|\bfog|"
    r"weather(?! here)|\bicy?e?\b"
)
LOST = (
    r"traced|lost prop|mislaid|never (turned|showed|arrived)|went missing|damaged|complaint|"
    r"\b(left|lost|forgot) (my|a) |wheelchair|\bmeal|\bmiles\b|\bpet\b"
)
NEGATED = r"\b(do not|don't|will not|won't|am not|not asking|no need to|rather than)\b[^.,;?!]*"


class RefusalError(Exception):
    """The policy forbids the request."""


class HandOverError(Exception):
    """The request is for a colleague."""


def has(pattern, text):
    return re.search(pattern, text, re.I)


def require(condition, reason):
    if not condition:
        raise RefusalError(reason)


def normalise(text):
    """Write numbers in digits, and dates as YYYY-MM-DD."""

    def iso(month, day, year):
        return f"{year or 2024}-{MONTHS.split('|').index(month.lower()) + 1:02}-{int(day):02}"

    day, month = r"\b(\d\d?)(?:st|nd|rd|th)?\b", rf"\b({MONTHS.title()})[a-z]*"
    year = r"(?:,? (\d{4})\b)?"
    text = re.sub(rf"{month} (?:the )?{day}{year}", lambda m: iso(m[1], m[2], m[3]), text)
    text = re.sub(rf"{day} (?:of )?{month}{year}", lambda m: iso(m[2], m[1], m[3]), text)
    text = re.sub(r"\b(\d\d?)/(\d\d?)\b", lambda m: f"2024-{int(m[1]):02}-{int(m[2]):02}", text)
    for value, word in enumerate(NUMBERS.split("|")):
        text = re.sub(rf"(?i)\b{word}\b(?![- ](way|stop|more thing))", str(value), text)
    return text.replace("\u2019", "'").replace("tomorrow", "2024-05-16")


def cabin_in(text):
    pattern = r"\b(basic|economy|coach|business(?! (?:elsewhere|trip|meeting)))"
    text = text.lower().replace("basic economy", "basic")
    found = re.findall(rf"\b(?:to|into) {pattern}", text) or re.findall(pattern, text)
    return {"basic": CABINS[0], "coach": CABINS[1]}.get(found[0], found[0]) if found else None


def bag_count(text):
    found = has(rf"\b(\d+|an?|another|no) (?:(?:more|extra|\w+ed|additional|further) )*{BAG}", text)
    found = found or has(r"bags[^.\d]{0,20}\b(\d\d?)\b(?!-)", text)
    word = found[1].lower() if found else "no"
    return int(word) if word.isdigit() else int(word != "no")


def full_name(person):
    return f"{person['first_name']} {person['last_name']}"


def newcomers(text):
    """Find the people who are named with a date of birth."""
    pattern = rf"([A-Z][\w'-]+) ([A-Z][\w'-]+)[^A-Z\d]{{1,40}}(?:DOB:? )?((?!2024){DATE})"
    return [{"first_name": a, "last_name": b, "dob": c} for a, b, c in re.findall(pattern, text)]


def likeness(res, places, text):
    ends = [res["origin"], res["destination"]]
    return ends == places[:2], len(set(ends) & set(places)), res["flights"][0]["date"] in text


def choices(flights):
    return [{"flight_number": f["flight_number"], "date": f["date"]} for f in flights]


def clock(flight, end="departure"):
    time = flight[f"scheduled_{end}_time_est"]
    return (int(flight["date"][-2:]) + ("+" in time)) * 1440 + int(time[:2]) * 60 + int(time[3:5])


def best(options, text, cabin):
    """Pick the itinerary that the words ask for."""
    if limit := has(r"(after|before) (?:(\d\d?)(?::(\d\d))? ?([ap]m)?\b(?!-)|noon)", text):
        hour = int(limit[2] or 12)
        hour += 12 * (limit[4] == "pm" and hour < 12)
        minute, after = hour * 60 + int(limit[3] or 0), limit[1].lower() == "after"
        options = [o for o in options if (clock(o[0]) % 1440 >= minute) == after]
    require(options, "no such flight has enough seats")
    if has("cheap|lowest|least exp", text):
        return min(options, key=lambda o: sum(f["prices"][cabin] for f in o))
    if has("fastest|quickest|shortest", text):
        return min(options, key=lambda o: clock(o[-1], "arrival") - clock(o[0]))
    return (max if has(r"latest|\blast\b", text) else min)(options, key=lambda o: clock(o[0]))


def wishes(text):
    """Cut a request into one piece of text for each flight that it describes."""
    parts = [s for s in re.split(r"(?<=[.?!]) ", text) if has(f"{BEST}|{DATE}", s)]
    text = re.sub(rf"(starting|starts|begins|beginning) (on )?(the )?{DATE}", "", " ".join(parts))
    for cut in re.finditer(r"(?i)\b(back|return\w*|home)\b", text):
        halves = [text[: cut.start()], text[cut.start() :]]
        if all(has(r"2024-", half) for half in halves) and has(BEST, halves[0]):
            return halves
    return [text]


class Desk:
    """One conversation. A handler returns a plan: what to say, the figures and the writes."""

    def __init__(self, chat):
        self.chat, self.cache, self.user, self.airports = chat, {}, {}, []
        self.current, self.request, self.refused = None, "", False
        self.figures, self.changed, self.listed = [], False, {}

    async def say(self, text):
        return normalise(await self.chat.say(text) or "")

    async def read(self, tool, **arguments):
        key = (tool, *arguments.values())
        if key not in self.cache:
            text = await self.chat.call(tool, arguments)
            require(not text.startswith("Error"), "I could not find that record")
            self.cache[key] = json.loads(text) if text[:1] in "[{" else text
        return self.cache[key]

    async def statuses(self, res):
        return [await self.read("get_flight_status", **f) for f in choices(res["flights"])]

    async def begun(self, res):
        due = {"flights": [f for f in res["flights"] if f["date"] <= TODAY]}
        return bool({"flying", "landed"} & set(await self.statuses(due)))

    async def reservations(self):
        codes = self.user["reservations"]
        found = [await self.read("get_reservation_details", reservation_id=c) for c in codes]
        return [r for r in found if r["status"] != "cancelled"]

    def places(self, text):
        hits = [(re.search(rf"\b({a['city']}|{a['iata']})\b", text), a) for a in self.airports]
        hits = sorted((m.start(), a["iata"]) for m, a in hits if m)
        if len(hits) > 1 and text[: hits[1][0]].endswith(("from ", "out of ", "leaving ")):
            hits[:2] = hits[1], hits[0]
        return [code for _, code in hits]

    def codes(self, text):
        found = re.findall(r"\b(?!AG\d{4})[A-Z0-9]{6}\b", text)
        return [c for c in found if not c.isdigit() or c in self.user["reservations"]]

    async def find(self, text):
        """Find the reservation by its code or route, or else keep the last one."""
        codes, places = self.codes(text), self.places(text)
        if places and not codes:
            match = max(await self.reservations(), key=lambda r: likeness(r, places, text))
            codes = [match["reservation_id"]]
        codes = codes or [code for name, code in self.listed.items() if name in text]
        if not codes and not self.current:
            codes = self.codes(await self.say("What is the reservation code?"))
        self.current = codes[-1] if codes else self.current
        require(self.current in self.user["reservations"], "I only serve your own reservations")
        return await self.read("get_reservation_details", reservation_id=self.current)

    def methods(self, source):
        found = [m for m in self.user["payment_methods"].values() if m["source"] == source]
        return sorted(found, key=lambda m: -m.get("amount", 0))

    def card(self, text, amount=0, gift=True):
        cards, gifts = self.methods("credit_card"), self.methods("gift_card")
        gifts = [g for g in gifts if g["amount"] >= amount and gift]
        named = [m for m in gifts + cards if m["id"] in text]
        named += gifts[:: -1 if has("small", text) else 1] if has("gift", text) else []
        named += [m for m in cards if m["last_four"] in text]
        named += [m for m in cards if has(m["brand"], text)]
        require(named or not (gift and has("gift", text)), "the gift card does not cover it")
        require(named + cards + gifts, "no payment method covers it")
        return (named + cards + gifts)[0]["id"]

    def shares(self, text, total):
        many = has(r"(both|all|2|3)( of)?( my| the)? (\w+ )?certificates", text)
        require(not many, "a booking takes at most one certificate")
        order = -1 if has("small", text) else 1
        used = self.methods("certificate")[::order][:1] if has("certificate", text) else []
        if has("gift", text):
            used += self.methods("gift_card")[::order][: 3 if has("gift cards", text) else 1]
        shares = []
        for method in used:
            if amount := int(min(total, method["amount"])):
                shares.append({"payment_id": method["id"], "amount": amount})
                total -= amount
        rest = [{"payment_id": self.card(text, gift=False), "amount": total}] if total else []
        return shares + rest

    def allowance(self, cabin, people):
        return (CABINS.index(cabin) + TIERS.index(self.user["membership"])) * len(people)

    async def search(self, ends, text, cabin, seats):
        dates = re.findall(r"2024-\d\d-\d\d", text)
        require(dates, "I need the date of the flight")
        query = {"origin": ends[0], "destination": ends[1], "date": dates[-1]}
        if has(r"(one|1|single|a)[- ]stop|layover|connect", text) and not has("direct|non-", text):
            options = await self.read("search_onestop_flight", **query)
        else:
            found = await self.read("search_direct_flight", **query)
            options = [[{**f, "date": dates[-1]}] for f in found]
        options = [o for o in options if all(f["available_seats"][cabin] >= seats for f in o)]
        return best([o for o in options if o[0]["flight_number"] in text] or options, text, cabin)

    async def book(self, text):
        group = has(r"\b([6-9]|1\d) (of us|people|passengers|travell?ers|seats|adults)", text)
        group = group or has(r"(of|are|for) ([6-9]|1\d)\b(?!-| checked| bag)", text)
        require(not group, "a reservation holds at most five passengers")
        people = [p for p in self.user["saved_passengers"] if full_name(p) in text]
        people.sort(key=lambda p: text.index(full_name(p)))
        people += [p for p in newcomers(text) if p not in people]
        if not people or has(r"for me\b|myself|\bme(,| and)|and (me|I)\b", text):
            people.insert(0, {**self.user["name"], "dob": self.user["dob"]})
        require(len(people) <= 5, "a reservation holds at most five passengers")
        ends, cabin, legs = self.places(text)[:2], cabin_in(text) or "economy", wishes(text)
        require(len(ends) == 2, "I need both cities")
        flights = []
        for route, wish in zip([ends, ends[::-1]], legs, strict=False):
            flights += await self.search(route, wish, cabin, len(people))
        declined = has(r"(\bno|without|not|n't|skip|decline) (\w+ ){0,3}insur|uninsured", text)
        insured, bags = bool(has("insur", text) and not declined), bag_count(text)
        paid = max(0, bags - self.allowance(cabin, people))
        total = (sum(f["prices"][cabin] for f in flights) + 30 * insured) * len(people) + 50 * paid
        write = {"user_id": self.user["user_id"], "origin": ends[0], "destination": ends[1]}
        write |= {"flight_type": "round_trip" if legs[1:] else "one_way", "cabin": cabin}
        write |= {"flights": choices(flights), "passengers": people, "total_baggages": bags}
        write |= {"nonfree_baggages": paid, "insurance": "yes" if insured else "no"}
        write |= {"payment_methods": self.shares(text, total)}
        return [(f"book the trip, for a total of ${total}", total, "book_reservation", write)]

    async def cancel(self, text, res):
        if not has(r"delayed|because|\bas (my|I)\b", text):
            text += " " + await self.say("What is the reason for cancelling?")
        if await self.begun(res):
            raise HandOverError
        allowed = res["created_at"] >= YESTERDAY or res["cabin"] == "business"
        allowed = allowed or (res["insurance"] == "yes" and has(EXCUSE, text))
        allowed = allowed or "cancelled" in await self.statuses(res)
        require(allowed, "the reservation meets none of the conditions for cancelling")
        refund, code = sum(p["amount"] for p in res["payment_history"]), res["reservation_id"]
        words = f"cancel {code}, with a refund of ${refund}"
        return [(words, refund, "cancel_reservation", {"reservation_id": code})]

    async def compensate(self, res, changed):
        covered = res["insurance"] == "yes" or res["cabin"] == "business"
        require(covered or self.user["membership"] != "regular", "this booking does not qualify")
        states = await self.statuses(res)
        rate = 100 if "cancelled" in states else 50 * ("delayed" in states and changed)
        require(rate, "only a cancelled flight, or a delay that changes the trip, is compensated")
        amount = rate * len(res["passengers"])
        write = {"user_id": self.user["user_id"], "amount": amount}
        return [(f"send a certificate of ${amount}", amount, "send_certificate", write)]

    async def fare(self, flight, cabin):
        query = {key: flight[key] for key in ("origin", "destination", "date")}
        found = await self.read("search_direct_flight", **query)
        found = [f for f in found if f["flight_number"] == flight["flight_number"]]
        require(found, "that flight is no longer on sale")
        return found[0]["prices"][cabin]

    async def new_flights(self, text, res, cabin):
        require(cabin != "basic_economy", "flights in basic economy cannot be changed")
        old, ends = res["flights"], [res["origin"], res["destination"]]
        turn = next((i + 1 for i, f in enumerate(old) if f["destination"] == ends[1]), len(old))
        legs, wanted = [old[:turn], old[turn:]], wishes(text)
        back = legs[1] and has(r"\breturn|(way|flight) (back|home)|inbound|homeward", text)
        for side, wish in enumerate(wanted, int(bool(back) and len(wanted) == 1)):
            route = ends[::-1] if side else ends
            legs[side] = await self.search(route, wish, cabin, len(res["passengers"]))
        return legs[0] + legs[1]

    async def change(self, text, res, cabin, move):
        if cabin != res["cabin"]:
            require(not await self.begun(res), "the cabin is fixed once a flight has left")
        flights = await self.new_flights(text, res, cabin) if move else res["flights"]
        kept = {(f["flight_number"], f["date"]): f["price"] for f in res["flights"]}
        difference = -sum(kept.values())
        for f in flights:
            price = kept.get((f["flight_number"], f["date"])) if cabin == res["cabin"] else None
            difference += price or f.get("prices", {}).get(cabin) or await self.fare(f, cabin)
        difference *= len(res["passengers"])
        write = {"reservation_id": self.current, "cabin": cabin, "flights": choices(flights)}
        write["payment_id"] = self.card(text, difference)
        kind = "refund" if difference < 0 else "charge"
        words = f"change {self.current} as asked, with a {kind} of ${abs(difference)}"
        return [(words, abs(difference), "update_reservation_flights", write)]

    def bags(self, text, res, cabin):
        count = bag_count(text)
        absolute = has(rf"{BAG}s? (in (all|total)|altogether)|total of \d|up to \d", text)
        total = count if absolute else res["total_baggages"] + count
        paid = max(res["nonfree_baggages"], total - self.allowance(cabin, res["passengers"]))
        fee = 50 * (paid - res["nonfree_baggages"])
        write = {"reservation_id": self.current, "total_baggages": total, "nonfree_baggages": paid}
        write["payment_id"] = self.card(text, fee)
        return [(f"add the bags, for ${fee}", fee, "update_reservation_baggages", write)]

    def passengers(self, text, res):
        people = [dict(p) for p in res["passengers"]]
        old = [p for p in people if full_name(p) in text]
        old = old or (people[:1] if has("my (own )?(name|date|birth|seat)", text) else [])
        new = [p for p in newcomers(text) + self.user["saved_passengers"] if full_name(p) in text]
        new = [p for p in new if full_name(p) not in map(full_name, people)]
        born = re.findall(rf"(?<!not )(?!2024){DATE}", text)
        name = re.search(r"(?:last name|surname)[^?]*?(?:to|is|be|now) ([A-Z]\w+)[.,]", text)
        require(old and (new or born or name), "the number of passengers cannot be changed")
        old[0].update(new[0] if new else {"dob": born[-1]} if born else {"last_name": name[1]})
        self.listed[full_name(old[0])] = self.current
        write = {"reservation_id": self.current, "passengers": people}
        return [
            (f"list {full_name(old[0])} as asked", None, "update_reservation_passengers", write)
        ]

    def forbid(self, text, res):
        """Refuse the changes that are never allowed."""
        fewer = rf"(remove|drop|refund|fewer) (\w+ ){{0,3}}{BAG}|take [^.]*{BAG}s? off"
        require(not has(fewer, text), "bags cannot be removed")
        known = {f[end] for f in res["flights"] for end in ("origin", "destination")}
        require(set(self.places(text)) <= known, "the origin and destination cannot be changed")
        kind = r"(into|to|it) an? (one.way|round.trip)|(drop|remove|add) (the|a) return"
        require(not has(kind, text), "the type of trip cannot be changed")
        leg = r"(way out|way back|outbound|outward|return|leg)"
        part = has(rf"{leg}( \w+)? (only|alone)|(only|just) [^.]*{leg}", text)
        require(not (part and cabin_in(text)), "all flights of a reservation share one cabin")

    async def plan(self, text):
        asked = re.sub(NEGATED, "", text, flags=re.I)
        asked = re.sub(r"(?i)\b(you|airline)( have| has| had)? cancell?ed", "", asked)
        about = self.codes(text) or has(r"\b(my|our) (\w+ )?(booking|reservation|trip)", text)
        known = has(rf"{CANCEL}|{MONEY}|{BEST}|\badd|born|birth|insur|how many|upgrade", asked)
        known = known or cabin_in(asked) or has(r"\bnames?\b|paid bag|ending", asked)
        if not known and (has(LOST, asked) or not (about or self.places(text))):
            raise HandOverError
        buying = has(r"\bbook\b|one.way|round.trip|ticket|of us|flying|\bfly\b|seats", text)
        if buying and not about and self.places(text) and not has(f"{CANCEL}|{MONEY}|same", asked):
            return await self.book(text)
        if has(CANCEL, asked) and has(r"\b(all|every|each) (of )?(my )?\w* ?(res|book|trip)", text):
            return await self.cancel_all(text)
        res = await self.find(text)
        if has(rf"how many[^.?]*{BAG}|allowance", text) and not bag_count(text):
            self.figures = [self.allowance(res["cabin"], res["passengers"])]
            return []
        if has(CANCEL, asked):
            steps = await self.cancel(text, res)
        else:
            steps = await self.edits(asked, res)
        if has(MONEY, asked):
            with suppress(RefusalError if steps else ()):
                steps += await self.compensate(res, bool(steps))
        if not steps and has(r"refund|money back|get back", asked):
            return await self.cancel(text, res)
        require(steps or not has("insur|cover", text), "insurance cannot be added after booking")
        require(steps, "the policy does not allow that change")
        return steps

    async def cancel_all(self, text):
        steps = []
        text += " because " + await self.say("What is the reason for cancelling?")
        for res in await self.reservations():
            with suppress(RefusalError, HandOverError):
                steps += await self.cancel(text, res)
        require(steps, "none of them meets the conditions for cancelling")
        return steps

    async def edits(self, text, res):
        self.forbid(text, res)
        steps, cabin, move = [], cabin_in(text) or res["cabin"], has(BEST, text)
        move = move or has(r"\b(move|change|switch|rebook)[^.]* to (AG\d{4}|2024-)", text)
        if move or cabin != res["cabin"]:
            steps += await self.change(text, res, cabin, move)
        if bag_count(text):
            steps += self.bags(text, res, cabin)
        if newcomers(text) or has("birth|surname|last name", text):
            return steps + self.passengers(text, res)
        named = any(full_name(p) in text for p in res["passengers"])
        return steps or (self.passengers(text, res) if named else [])

    async def carry_out(self, steps):
        words = ", and ".join(step[0] for step in steps)
        reply = await self.say(f"I will {words}. Shall I go ahead?")
        doubt = has(r"^(no|wait|stop|hold|hang|actually)\b|\b(do not|don't|rather not)\b", reply)
        yes = r"yes|yeah|yep|sure|ok|okay|go ahead|do it|please do|confirm\w*|proceed|fine|good"
        if not has(r"^yes", reply) and (doubt or not has(rf"\b({yes}|right|correct)\b", reply)):
            if self.is_request(reply) or bag_count(reply):
                return reply if self.is_request(reply) else f"Instead: {reply}"
            return await self.say("Very well, I have left it as it is.")
        for _, _, tool, arguments in steps:
            result = await self.chat.call(tool, arguments)
            require(not result.startswith("Error"), "the system did not accept it")
            if result.startswith("{"):
                record = json.loads(result)
                self.current = record["reservation_id"]
                self.cache["get_reservation_details", self.current] = record
        self.cache.pop(("get_user_details", self.user["user_id"]))
        self.user = await self.read("get_user_details", user_id=self.user["user_id"])
        self.figures = [step[1] for step in steps if step[1] is not None]
        if len(self.figures) > 1 and has("difference", self.request):
            self.figures = self.figures[:1]
        self.changed = True
        return await self.say(f"That is done. As agreed: {words}.")

    def is_request(self, text):
        marked = has(r"one more thing|another (thing|request)|^instead:|birth|born", text)
        return self.codes(text) or self.places(text) or marked or has(LOST, text)

    def fallback(self, text):
        """Merge a second choice with what still holds of the refused request."""
        stale = r"certificates" if has("certificate", text) else r"only|just|way out|goes to"
        stale = "gift" if has("gift", self.request) and has(r"\d{4}", text) else stale
        kept = [s for s in re.split(r"(?<=[.?!]) ", self.request) if not has(stale, s)]
        return " ".join([text, *kept])

    async def turn(self, text):
        offer = r"^if (that|not|you|it)|in that case|failing that|otherwise[,:]|whole|larger|then,"
        offer += r"|entire|both (ways|legs)|all (the |its )?flights|ending|instead|bigger"
        if self.request and not self.is_request(text):
            if has(r"yes or no|(did|have) you (change|do|made?)", text):
                return await self.say("Yes, I did." if self.changed else "No, I changed nothing.")
            if self.refused and has(offer, text):
                text = text if has(CANCEL, text) else self.fallback(text)
            elif self.refused:
                return await self.say("I am sorry, but I still cannot.")
            elif not (bag_count(text) or has(f"{CANCEL}|{MONEY}", text)):
                figures = " and ".join(map(str, self.figures))
                return await self.say(f"It is {figures}." if figures else "Anything else?")
        self.request, self.refused, self.changed = text, False, False
        try:
            steps = await self.plan(text)
            if steps:
                return await self.carry_out(steps)
            return await self.say(f"You get {self.figures[0]} free bags.")
        except RefusalError as reason:
            self.refused = True
            return await self.say(f"I cannot do that. The reason is that {reason}.")
        except HandOverError:
            await self.chat.call("transfer_to_human_agents", {"summary": text})
            return await self.say("I am transferring you to a colleague.")


async def agent(chat):
    desk = Desk(chat)
    while not (found := has(USER, await desk.say("Could you give me your user id?"))):
        if chat.over:
            return
    desk.user = await desk.read("get_user_details", user_id=found[0])
    desk.airports = await desk.read("list_all_airports")
    text = normalise(chat.opening)
    while text and not chat.over:
        text = await desk.turn(text)
