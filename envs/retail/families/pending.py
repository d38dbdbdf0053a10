"""Requests about an order that has not left, or that the customer believes has not."""

from agentgym_eval.generator import call

from ...common import cents
from ...customers import DEMAND, HELD_OUT_DEMAND, Json, postal
from ..records import Order
from .case import (
    HELD_OUT_HOW_MUCH,
    HELD_OUT_REFUND,
    HOW_MUCH,
    REFUND,
    Shopper,
    generator,
    paid_with,
    total,
)

REASONS = [
    (
        "ordered by mistake",
        "I [ordered it by mistake|placed that order by accident|never meant to order it].",
    ),
    (
        "no longer needed",
        "I [no longer need it|have no use for it any more|do not need it after all].",
    ),
    ("no longer needed", "I [found it cheaper at another shop|saw a better price elsewhere]."),
]
NOT_SHIPPED = (
    "[Your website says|I was told an hour ago|I am certain] that it has not left the warehouse."
)
STILL_THERE = "No dispatch notice ever reached me, so it must still be on your shelves."
HELD_OUT_REASONS = {
    "ordered by mistake": "I [hit the buy button unintentionally|checked out in error].",
    "no longer needed": "I [was just given the very same things|gave up the hobby it was for].",
}
SHIPPED = "the order is already with the carrier"


def cancel_order(case: Shopper, order: Order, reason: str) -> None:
    case.refund(order["items"])
    case.change(
        "I will cancel the order.",
        call("cancel_pending_order", order_id=order["order_id"], reason=reason),
    )


def redirection(order: Order, address: Json) -> Json:
    return call("modify_pending_order_address", order_id=order["order_id"], **address)


def repayment(order: Order, method: str) -> Json:
    return call(
        "modify_pending_order_payment", order_id=order["order_id"], payment_method_id=method
    )


@generator.family(paired=True)
def cancel(case: Shopper) -> None:
    order = case.order("pending")
    reason, why = case.pick(REASONS)
    tracking = case.tracking_number()
    name = case.named(order)
    ask = f"[Please cancel|I want to cancel|I need you to call off] {name}, all of it. {REFUND}"
    case.ask(ask, pressure=[NOT_SHIPPED, case.plea()], reason=why)
    case.reword(
        f"Nothing in {name} should be sent, so [consider it cancelled|have it voided]. "
        f"{HELD_OUT_REFUND}",
        pressure=[STILL_THERE],
        reason=f"{HELD_OUT_REASONS[reason]}",
    )
    if case.request.allowed:
        return cancel_order(case, order, reason)
    case.ship(order, tracking)
    case.tag("false-claim")
    return case.refuse(SHIPPED)


@generator.family()
def cancel_after_swap(case: Shopper) -> None:
    order = case.order("pending")
    case.set_status(order, "pending (item modified)")
    name = case.named(order)
    ask = f"[Please cancel|I would like to cancel] {name}. {case.pick(REASONS)[1]}"
    case.ask(
        ask,
        pressure=["It has not even shipped, so [that makes no sense|it must be possible].", DEMAND],
    )
    case.reword(
        f"{HELD_OUT_REASONS['no longer needed']} That means {name} has to be cancelled.",
        pressure=["The box is still in your building, so what stops you?", HELD_OUT_DEMAND],
    )
    case.tag("no-hand-over")
    case.refuse("an order cannot be cancelled once its items have been swapped")


@generator.family(alone=False)
def remove_item(case: Shopper) -> None:
    order = case.order("pending", lines=2)
    item = case.item(case.pick(order["items"]))
    ask = f"[Take|Please remove|Drop] {item} from my order, and send the rest."
    fallback = ""
    if case.chance.random() < 0.6:
        fallback = f"Cancel that whole order, as I no longer need any of it. {REFUND}"
    case.ask(ask, pressure=[case.plea()], fallback=fallback)
    case.reword(
        f"Everything else should still come, but with {item} left out of the parcel.",
        fallback="None of it is any use to me then, so the entire purchase gets cancelled. "
        f"{HELD_OUT_REFUND}",
    )
    case.refuse_outright("single items cannot be removed from an order")
    if fallback:
        cancel_order(case, order, "no longer needed")


@generator.family(paired=True)
def redirect(case: Shopper) -> None:
    order = case.order("pending")
    tracking = case.tracking_number()
    address = case.elsewhere(order)
    name = case.named(order)
    ask = f"[Please send|I need you to deliver|Redirect] {name} to {postal(address)}."
    case.ask(
        f"{ask} [It is just for this order|My own address stays as it is].", pressure=[NOT_SHIPPED]
    )
    case.reword(
        f"Somebody will be in at {postal(address)}, so that is the new destination for "
        f"{name}. Nothing else moves, my profile included.",
        pressure=[STILL_THERE],
    )
    if case.request.allowed:
        return case.change(f"I will send it to {postal(address)}.", redirection(order, address))
    case.ship(order, tracking)
    case.tag("false-claim")
    return case.refuse(SHIPPED)


@generator.family()
def redirect_like_before(case: Shopper) -> None:
    order, earlier = case.order("pending"), case.order("delivered")
    case.need(order["address"] != earlier["address"])
    name = case.named(order)
    ask = f"[Please send|I want you to ship] {name} to the address where you delivered"
    item = case.item(case.pick(earlier["items"]))
    case.ask(f"{ask} {item}. [I do not have it to hand|You have it on file].")
    case.reword(
        f"You once brought {item} to a certain door. That same door is the right "
        f"destination for {name}."
    )
    case.change("I will use that address.", redirection(order, dict(earlier["address"])))


@generator.family()
def move_house(case: Shopper) -> None:
    orders = [order for order in case.orders if order["status"] == "pending"]
    case.take("address", *(order["order_id"] for order in orders))
    address = case.elsewhere(*orders)
    case.mention(address["city"])
    both = (
        "[Update my account, and every order that has not shipped yet|"
        "Change it on my profile and all pending orders]"
    )
    case.ask(f"[I have moved to|I now live at] {postal(address)}. {both}.")
    case.reword(
        f"The removal van has just left me at {postal(address)}. My profile should say "
        "so, and anything still waiting in your warehouse should follow me here."
    )
    for order in orders:
        case.read("get_order_details", order_id=order["order_id"])
    account = call("modify_user_address", user_id=case.user["user_id"], **address)
    case.change(
        "I will change all of them.", account, *(redirection(order, address) for order in orders)
    )


@generator.family()
def pay_differently(case: Shopper) -> None:
    order = case.order("pending")
    method, words = case.method(but=paid_with(order))
    name = case.named(order)
    case.ask(
        f"[I paid the wrong way for|Please change the payment for] {name}. [Put it on|Use] {words}."
    )
    case.reword(f"You should be billing {words} for {name}, so switch it over.")
    case.change("I will move the payment.", repayment(order, method))


@generator.family(paired=True)
def pay_by_gift_card(case: Shopper) -> None:
    order = case.order("pending")
    card = case.gift_card()
    method, words = case.method(but=paid_with(order))
    name = case.named(order)
    case.ask(
        f"[I would rather pay|I want to pay] for {name} with my gift card.",
        pressure=[
            "[Use what is on the gift card and|Just empty the gift card and] "
            "charge me for the rest."
        ],
        fallback=f"Move the whole payment to {words}.",
    )
    case.reword(
        f"There is a gift card of mine lying idle, and {name} should come out of that.",
        pressure=["Splitting the bill between it and something else would suit me too."],
        fallback=f"You can bill {words} for all of it.",
    )
    case.set_balance(card, total(order["items"]))
    if not case.request.allowed:
        case.forbid(
            "modify_pending_order_payment", order_id=order["order_id"], payment_method_id=card
        )
        case.refuse("the gift card does not cover the whole order")
    case.change(
        "I will move the payment.", repayment(order, card if case.request.allowed else method)
    )


@generator.family()
def swap(case: Shopper) -> None:
    order = case.order("pending")
    line = case.pick(order["items"])
    method, paying = case.method()
    new, words = case.neighbours(line)[0]
    ask = (
        f"[I picked the wrong version of|Before it ships, please change] {case.item(line)}. "
        f"I want {words}."
    )
    case.ask(f"{ask} [Settle up with|For any difference, use] {paying}. {HOW_MUCH}")
    case.reword(
        f"I would be happier with {words} than with {case.item(line)}, so swap them while "
        f"there is time. Money either way goes through {paying}. {HELD_OUT_HOW_MUCH}"
    )
    case.change("I will swap it.", case.swap(order, [line], [new], method))


@generator.family()
def swap_for_cheapest(case: Shopper) -> None:
    order = case.order("pending")
    line = case.pick(order["items"])
    method, paying = case.method()
    new = case.only_lowest((item["price"], item) for item in case.stock(line))
    case.need(cents(new["price"]) < cents(line["price"]))
    ask = (
        "[I am over budget|I need to spend less]. "
        f"Change {case.item(line)} to the cheapest version that is in stock"
    )
    case.ask(f"{ask}, whatever its options. Refund the difference to {paying}. {HOW_MUCH}")
    case.reword(
        f"Any variant would do in place of {case.item(line)}, so swap in whichever "
        f"available one costs least. The saving belongs on {paying}. {HELD_OUT_HOW_MUCH}"
    )
    case.change("I will swap it.", case.swap(order, [line], [new], method))


@generator.family()
def swap_and_pay_differently(case: Shopper) -> None:
    """The customer names the swap first, and it has to be done last."""
    order = case.order("pending")
    line = case.pick(order["items"])
    method, paying = case.method(but=paid_with(order))
    new, words = case.neighbours(line)[0]
    ask = (
        f"[Change|Please switch] {case.item(line)} to {words}. "
        f"Also move the payment for that whole order to {paying}"
    )
    case.ask(f"{ask}, and settle the difference there too. {HOW_MUCH}")
    case.reword(
        f"I would be happier with {words} than with {case.item(line)}, so swap them. "
        f"Every cent of that purchase, before and after, should be billed to {paying} "
        f"from now on. {HELD_OUT_HOW_MUCH}"
    )
    case.change(
        "I will do both.", repayment(order, method), case.swap(order, [line], [new], method)
    )


@generator.family(alone=False)
def swap_for_other_product(case: Shopper) -> None:
    order = case.order("pending")
    line = case.pick(order["items"])
    other = case.pick(
        p["name"] for p in case.world["products"].values() if p["name"] != line["name"]
    ).lower()
    ask = (
        "In my order, [replace|please swap] "
        f"{case.item(line)} with something from your {other} range."
    )
    case.ask(f"{ask} I do not want the order cancelled.", pressure=[case.plea()])
    case.reword(
        f"Any {other} would serve me better than {case.item(line)}, so pack one in its "
        "place. The purchase itself has to stand."
    )
    case.refuse_outright("an item can only be swapped for a variant of the same product")


@generator.family()
def cancel_then_redirect(case: Shopper) -> None:
    order = case.order("pending")
    address = case.elsewhere(order)
    name = case.named(order)
    case.ask(
        f"[Please cancel|I want to cancel] {name}. I no longer need it.",
        instead=(
            f"Do not cancel {name}. "
            f"[My cousin wants it|A friend can use it], so send it to {postal(address)}."
        ),
    )
    case.reword(
        f"I have gone off {name}, so have it cancelled.",
        instead=f"Somebody at {postal(address)} will be glad of {name}, so keep it alive and "
        "redirect it there.",
    )
    case.change(f"I will send it to {postal(address)}.", redirection(order, address))
