"""Requests whose parts interact, that are corrected late, or that misremember the records."""

from agentgym_eval.generator import call

from ...customers import postal
from .account import account_address
from .case import HELD_OUT_REFUND, REFUND, Shopper, generator, paid_with, total
from .delivered import AS_PAID, GOING_BACK, RETURN, SAME_WAY, return_of
from .pending import redirection, repayment


@generator.family()
def cancel_to_fund(case: Shopper) -> None:
    """The gift card covers the first order named only once the second is refunded to it."""
    kept, dropped = case.order("pending"), case.order("pending")
    card = case.gift_card()
    due = total(kept["items"])
    short = case.chance.randint(1, min(due, total(dropped["items"])))
    case.set_row("payments", f"payment_method_id = '{card}'", order_id=dropped["order_id"])
    case.set_gift_card(card, due - short)
    first, second = case.named(kept), case.named(dropped)
    case.ask(
        f"[I want to pay|Please let me pay] for {first} with my gift card. "
        f"Also cancel {second}, as I no longer need it."
    )
    case.reword(
        f"The gift card of mine should be funding {first}. As for {second}, "
        "my need for it has passed, so have it cancelled."
    )
    cancel = call("cancel_pending_order", order_id=dropped["order_id"], reason="no longer needed")
    case.change(
        "I will cancel the one and move the other's payment.", cancel, repayment(kept, card)
    )


@generator.family()
def correct_the_address(case: Shopper) -> None:
    order = case.order("pending")
    wrong = case.elsewhere(order)
    number, street = wrong["address1"].split(" ", 1)
    address = wrong | {"address1": f"{int(number) + case.chance.randint(1, 90)} {street}"}
    name = case.named(order)
    case.ask(
        f"[Please send|Redirect] {name} to {postal(wrong)}.",
        instead=f"I got the number wrong. Redirect {name} to {address['address1']}, "
        "with the rest of the address as I gave it.",
    )
    case.reword(
        f"Somebody will be in at {postal(wrong)}, so that is the new destination for {name}.",
        instead=f"The door is really {address['address1']}, in that same town and unit, "
        f"so {name} needs redirecting there.",
    )
    case.change(f"I will send it to {postal(address)}.", redirection(order, address))


@generator.family()
def misremembered_payment(case: Shopper) -> None:
    order = case.order("delivered")
    line = case.pick(order["items"])
    _, wrong = case.method(but=paid_with(order))
    item = case.item(line)
    case.ask(
        f"{RETURN} {item}. {AS_PAID} I think that was {wrong}, but go by your records. {REFUND}"
    )
    case.reword(
        f"{GOING_BACK} {item}. {SAME_WAY} Memory says {wrong}, though your books know best. "
        f"{HELD_OUT_REFUND}"
    )
    case.tag("false-claim")
    case.change("I will request the return.", return_of(case, order, [line], paid_with(order)))


@generator.family(corrects=account_address)
def correct_the_profile(case: Shopper) -> None:
    (earlier,) = case.earlier.made
    unit = f"Unit {case.chance.randint(2, 99)}"
    case.mention(unit)
    case.ask(
        f"Please change the new address on my account once more. Its second line should be {unit}."
    )
    case.reword(
        f"What I dictated for my profile was slightly off, so update it with {unit} as line two."
    )
    change = call("modify_user_address", **earlier["arguments"] | {"address2": unit})
    case.change("I will change it.", change)
