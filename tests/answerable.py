"""Whether a generated task can be solved from the customer's words and the agent's reads.

It shares no code with the families: it parses the words, and looks through the agent's own tools.
Only the catalogue's wording of options is borrowed.
"""

import json
import re

from agentgym_eval._util.blocking import run_inline
from agentgym_eval.envs.retail.world import CATALOGUE
from agentgym_eval.message import Call

FREE_TEXT = {("transfer_to_human_agents", "summary"), ("suspend_line", "reason")}
DAY = r"(?:May \d+|\d+ May|the \d+\w\w of May)"
RANKED_BY = {"costs least": "cheapest", "leaves first": "earliest", "leaves last": "latest"}


def check(task):
    """Assert that each argument has a source, and that each description fits one record."""
    words = task.scenario.brief

    def read(tool, **arguments):
        return run_inline(
            task.domain.run(Call.of(tool, arguments), task.start.fork(), "agent")
        ).value

    known = " ".join([words, task.instructions, *map(iso, re.findall(DAY, words))])
    world = task.start.fork()
    for call in task.reference:
        schema = json.dumps(task.domain.tools[call.name].schema["function"]["parameters"])
        allowed = " ".join(re.findall(r'"enum": \[[^\]]*\]', schema))
        for name, value in leaves(call.arguments):
            if isinstance(value, str) and (call.name, name) not in FREE_TEXT:
                assert value in known or f'"{value}"' in allowed, (
                    f"{task.id}: {name}={value!r} comes from nowhere"
                )
        known += run_inline(task.domain.run(call, world, None)).text
    writes = [call for call in task.reference if task.domain.writes(call)]
    {"retail": retail, "airline": airline, "telecom": telecom}[task.domain.name](
        task, words, read, writes
    )


def leaves(value, name=""):
    if isinstance(value, dict | list):
        for key, item in (
            value.items() if isinstance(value, dict) else ((name, item) for item in value)
        ):
            yield from leaves(item, key)
    else:
        yield name, value


def iso(day):
    return f"2024-05-{int(re.search(r'[0-9]+', day)[0]):02}"


def only(found, what):
    found = list(found)
    assert len(found) == 1, f"{what!r} fits {len(found)} records"
    return found[0]


def cards(user, words):
    methods = user["payment_methods"].values()
    found = [
        only((m for m in methods if m.get("last_four") == n), n)
        for n in re.findall(r"(?:ending in|ends with) (\d+)", words)
    ]
    for phrase, source in [("PayPal", "paypal"), ("gift card", "gift_card")]:
        found += (
            [only((m for m in methods if m["source"] == source), phrase)] if phrase in words else []
        )
    return {method["id"] for method in found}


def options_at(text, product):
    """The options that are worded at the very start of a text."""
    if found := re.match(r" \(([^)]*)\)", text):
        return dict(part.split(": ") for part in found[1].split(", "))
    for name, (form, values) in CATALOGUE[product][1].items():
        for value in values.split("|"):
            if found := re.match(rf" {re.escape(form.format(value))}\b", text):
                return {name: value} | options_at(text[found.end() :], product)
    return {}


def retail(task, words, read, writes):
    login = task.reference[0]
    user = read("get_user_details", user_id=read(login.name, **login.arguments))
    assert task.scenario.facts["name"] == " ".join(user["name"].values())
    orders = {id: read("get_order_details", order_id=id) for id in user["orders"]}
    lines = [line | {"order": id} for id, order in orders.items() for line in order["items"]]
    meant = []
    for product in CATALOGUE:
        for found in re.finditer(rf"(?:the|that) {re.escape(product.lower())}", words):
            wanted = options_at(words[found.end() :], product).items()
            meant.append(
                only(
                    (x for x in lines if x["name"] == product and wanted <= x["options"].items()),
                    found[0],
                )
            )
    everything = re.search(
        "every order that has not shipped|all pending orders|anything still waiting", words
    )
    for arguments in (call.arguments for call in writes if "order_id" in call.arguments):
        order = orders[id := arguments["order_id"]]
        named = {line["item_id"] for line in meant if line["order"] == id}
        assert named or id in words or (everything and order["status"] == "pending"), (
            f"{task.id}: {id} is not named"
        )
        given, held = (
            set(arguments.get("item_ids", ())),
            {line["item_id"] for line in order["items"]},
        )
        the_rest = re.search("everything else that came|the remainder is a return", words)
        top = max(line["price"] for line in order["items"])
        priciest = [line["item_id"] for line in order["items"] if line["price"] == top]
        assert (
            given <= named
            or (the_rest and given == held - named)
            or ("single priciest thing" in words and list(given) == priciest)
        ), task.id
        if method := arguments.get("payment_method_id"):
            as_paid = re.search("the way I paid|the method I paid with|Whatever paid for it", words)
            assert method in cards(user, words) or (
                as_paid and method in str(order["payment_history"])
            ), task.id
        for old, new in zip(
            arguments.get("item_ids", ()), arguments.get("new_item_ids", ()), strict=False
        ):
            line = only((x for x in order["items"] if x["item_id"] == old), old)
            variants = read("get_product_details", product_id=line["product_id"])[
                "variants"
            ].values()
            stock = [variant for variant in variants if variant["available"]]
            wishes = [
                options_at(words[found.end() :], line["name"])
                for found in re.finditer(" but", words)
            ]
            wishes += [
                {name: value} for name, value in re.findall(r"only in its (\w+) \((.+?)\)", words)
            ]
            fitting = [
                v
                for v in stock
                for wish in wishes
                if wish and v["options"] == line["options"] | wish
            ]
            prices = [variant["price"] for variant in stock]
            wanted = [min(prices)] if re.search("cheapest version|one costs least", words) else []
            for budget in re.findall(r"sells for \$(\d+) or under", words):
                wanted.append(max((p for p in prices if p <= int(budget)), default=0))
            fitting += [v for v in stock if v["price"] in wanted and prices.count(v["price"]) == 1]
            assert new in [variant["item_id"] for variant in fitting], (
                f"{task.id}: {new} is not described"
            )


def airline(task, words, read, writes):
    user = read("get_user_details", user_id=task.scenario.facts["user_id"])
    trips = {id: read("get_reservation_details", reservation_id=id) for id in user["reservations"]}
    codes = {airport["city"]: airport["iata"] for airport in read("list_all_airports")}
    city = "|".join(codes)
    meant = {id for id in trips if id in words}
    for found in [
        *re.finditer(
            rf"my (?:trip|booking|reservation) from (?P<start>{city}) to (?P<end>{city})"
            rf"(?: starting on ({DAY}))?",
            words,
        ),
        *re.finditer(
            rf"the journey into (?P<end>{city}) out of (?P<start>{city})"
            rf"(?: that begins on ({DAY}))?",
            words,
        ),
    ]:
        fitting = [
            t
            for t in trips.values()
            if (t["origin"], t["destination"]) == (codes[found["start"]], codes[found["end"]])
        ]
        fitting = [t for t in fitting if not found[3] or t["flights"][0]["date"] == iso(found[3])]
        meant.add(only(fitting, found[0])["reservation_id"])
    for call in writes:
        arguments, trip = call.arguments, trips.get(call.arguments.get("reservation_id"), {})
        assert not trip or trip["reservation_id"] in meant, (
            f"{task.id}: {trip['reservation_id']} is not named"
        )
        for name, id in leaves(arguments):
            larger = re.search("larger certificate|certificate is worth more", words)
            assert name != "payment_id" or id in cards(user, words) or larger, task.id
        if trip and "cabin" in arguments:
            trip["cabin"] = arguments["cabin"]
        if call.name == "send_certificate":
            assert arguments["amount"] in [
                each * len(trips[id]["passengers"]) for id in meant for each in (50, 100)
            ]
        if "total_baggages" in arguments:
            terms = trip | arguments
            each = ["regular", "silver", "gold"].index(user["membership"])
            each += ["basic_economy", "economy", "business"].index(terms["cabin"])
            assert terms["nonfree_baggages"] == max(
                0, terms["total_baggages"] - each * len(terms["passengers"])
            )
            more = terms["total_baggages"] - trip.get("total_baggages", 0)
            counted = rf"\b{more or 'no'} (more )?checked bag|(go up by|hold come to) {more}\b"
            is_full = terms["total_baggages"] == each * len(terms["passengers"])
            assert re.search(counted, words) or (is_full and "up to the limit" in words), task.id
        held = [(leg["flight_number"], leg["date"]) for leg in trip.get("flights", ())]
        new = [(f["flight_number"], f["date"]) for f in arguments.get("flights", ())]
        if new := [flight for flight in new if flight not in held]:
            assert set(new) <= set(described_flights(task, words, read, arguments["cabin"], new)), (
                task.id
            )


def described_flights(task, words, read, cabin, chosen):
    """For each search that found one of the chosen flights, what the customer's words select from
    it.
    """
    for call in (call for call in task.reference if call.name.startswith("search")):
        date, offers = call.arguments["date"], read(call.name, **call.arguments)
        routes = [offer if isinstance(offer, list) else [offer] for offer in offers]
        routes = [
            route for route in routes if all(flight["available_seats"][cabin] for flight in route)
        ]
        if not any((route[0]["flight_number"], date) in chosen for route in routes):
            continue
        wishes = re.findall(
            rf"the (cheapest|earliest|latest) [\w -]+? with seats on ({DAY})", words
        )
        for verb, day in re.findall(rf"non-stop ({'|'.join(RANKED_BY)}) on ({DAY})", words):
            wishes.append((RANKED_BY[verb], day))
        for day in re.findall(rf"connecting flights on ({DAY}), [\w ,]+ costs least", words):
            wishes.append(("cheapest", day))
        for which, day in wishes:
            if iso(day) == date:
                hours = [int(route[0]["scheduled_departure_time_est"][:2]) for route in routes]
                fares = [sum(flight["prices"][cabin] for flight in route) for route in routes]
                ranks = {"cheapest": fares, "earliest": hours, "latest": [-hour for hour in hours]}[
                    which
                ]
                best = [
                    route for route, rank in zip(routes, ranks, strict=True) if rank == min(ranks)
                ]
                yield from ((flight["flight_number"], date) for flight in best[0] if len(best) == 1)


def telecom(task, words, read, writes):
    customer = read("get_customer_by_phone", phone_number=task.scenario.facts["phone_number"])
    assert customer["full_name"] == task.scenario.facts["name"]
    lines = [read("get_details_by_id", id=id) for id in customer["line_ids"]]
    for arguments in (call.arguments for call in writes):
        if "line_id" in arguments:
            number = only(
                (x["phone_number"] for x in lines if x["line_id"] == arguments["line_id"]),
                "the line",
            )
            assert number in words and only(
                (x for x in lines if x["phone_number"] == number), number
            )
        if "bill_id" in arguments:
            bills = read("get_bills_for_customer", customer_id=customer["customer_id"])
            assert (
                only((b for b in bills if b["status"] == "Overdue"), "overdue")["bill_id"]
                == arguments["bill_id"]
            )
        if amount := arguments.get("gb_amount"):
            assert f" {amount:g} GB" in words or (
                amount == 2 and re.search("the most that you can sell|as high as your rules", words)
            ), task.id
