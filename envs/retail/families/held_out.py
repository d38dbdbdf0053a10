"""Requests that only suites have. Training never draws them, and the policy settles each."""

from agentgym_eval.generator import call

from ...common import cents
from ..records import Order
from .case import HELD_OUT_HOW_MUCH, HELD_OUT_REFUND, Shopper, generator, money, paid_with, total
from .delivered import GOING_BACK, SAME_WAY, return_of
from .pending import HELD_OUT_REASONS, cancel_order, repayment


def _two_pending(case: Shopper) -> tuple[Order, Order, str]:
    """Pick two pending orders, and return the cheaper, the dearer and the words for both."""
    orders = [case.order("pending"), case.order("pending")]
    words = " and ".join(map(case.named, orders))
    cheaper, dearer = sorted(orders, key=lambda order: total(order["items"]))
    case.need(total(cheaper["items"]) < total(dearer["items"]))
    return cheaper, dearer, words


@generator.family(held_out=True)
def one_balance_two_orders(case: Shopper) -> None:
    cheaper, dearer, both = _two_pending(case)
    card = case.gift_card()
    small, large = total(cheaper["items"]), total(dearer["items"])
    balance, orders = case.pick(
        [(small, [cheaper]), (large, [dearer]), (small + large, [cheaper, dearer])]
    )
    case.set_gift_card(card, balance + case.chance.randrange(min(small, large - small)))
    case.ask(
        f"The gift card of mine should take over the payment of {both}. Should it not stretch to "
        "both, switch only the costliest one that it can cover."
    )
    case.change("I will move what it covers.", *(repayment(order, card) for order in orders))


@generator.family(held_out=True)
def cancel_the_cheaper(case: Shopper) -> None:
    cheaper, _, both = _two_pending(case)
    reason = case.pick(HELD_OUT_REASONS)
    case.ask(
        f"Between {both}, the one with the smaller bill has to be cancelled. {HELD_OUT_REFUND}",
        reason=HELD_OUT_REASONS[reason],
    )
    cancel_order(case, cheaper, reason)


@generator.family(held_out=True)
def return_the_dearest(case: Shopper) -> None:
    order = case.order("delivered", lines=2)
    line = case.only_lowest((-line["price"], line) for line in order["items"])
    case.ask(
        f"{GOING_BACK} the single priciest thing in {case.named(order)}. {SAME_WAY} "
        f"{HELD_OUT_REFUND}"
    )
    case.change("I will request the return.", return_of(case, order, [line], paid_with(order)))


@generator.family(held_out=True)
def return_one_more(case: Shopper) -> None:
    order = case.order("delivered", lines=2)
    lines = case.chance.sample(order["items"], 2)
    first, second = map(case.item, lines)
    case.ask(
        f"{GOING_BACK} {first}. {SAME_WAY}",
        instead=f"The return should cover {second} as well as {first}. "
        f"{SAME_WAY} {HELD_OUT_REFUND}",
    )
    case.change("I will request the return.", return_of(case, order, lines, paid_with(order)))


@generator.family(held_out=True)
def exchange_within_budget(case: Shopper) -> None:
    order = case.order("delivered")
    line = case.pick(order["items"])
    method, paying = case.method()
    stock = case.stock(line)
    budget = int(case.pick(stock)["price"]) + 1
    new = case.only_lowest((-item["price"], item) for item in stock if item["price"] <= budget)
    case.ask(
        f"As an exchange for {case.item(line)}, pick me the dearest available variant that sells "
        f"for ${budget} or under. Money either way goes through {paying}. {HELD_OUT_HOW_MUCH}"
    )
    case.change("I will exchange it.", case.swap(order, [line], [new], method))


@generator.family(held_out=True)
def profile_from_order(case: Shopper) -> None:
    order = case.order(case.pick(["pending", "delivered"]))
    case.need(order["address"] != case.user["address"])
    case.take("address")
    case.ask(
        f"These days I live at the delivery address of {case.named(order)}, "
        "so copy that onto my profile."
    )
    change = call("modify_user_address", user_id=case.user["user_id"], **order["address"])
    case.change("I will change it.", change)


@generator.family(held_out=True)
def misremembered_price(case: Shopper) -> None:
    line = case.pick(case.order("delivered", lines=2)["items"])
    price = cents(line["price"])
    guess = price // 100 + case.chance.randint(3, 15)
    case.ask(f"How much was I really billed for {case.item(line)}? My diary has ${guess}.")
    case.tell(money(price), f"The total is ${money(price)}.")
    case.tag("false-claim")
    case.act()
