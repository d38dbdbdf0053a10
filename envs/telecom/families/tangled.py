"""Requests whose parts interact, or that are corrected late."""

from agentgym_eval.generator import call

from .account import HELD_OUT_PRICE, PRICE, lost_phone
from .case import GIGABYTES, Subscriber, generator


@generator.family()
def correct_the_amount(case: Subscriber) -> None:
    line, name = case.other_line()
    case.take("refuel")
    case.use_up(line)
    wrong, right = case.chance.sample(GIGABYTES, 2)
    name = case.words(name)
    case.ask(
        f"[Please add|I want to buy] {wrong:g} GB for {name}.",
        instead=f"Please add {right:g} GB instead, for {name}. {PRICE}",
    )
    case.reword(
        f"Another {wrong:g} GB would see {name} through the month, so please top it up.",
        instead=f"The right size for {name} is {right:g} GB, so please add that. {HELD_OUT_PRICE}",
    )
    case.say("Shall I go ahead?")
    case.sell(line, right)


@generator.family()
def resume_after_paying(case: Subscriber) -> None:
    """The customer believes that nothing is owed, and a bill has to be paid first."""
    line, name = case.other_line()
    case.take("bills")
    customer = case.customer.customer_id
    bill = f"B{case.chance.randrange(10**7, 10**8)}"
    case.prepare(
        case.on(line, "suspend_line_for_overdue_bill", new_bill_id=bill, contract_ended=False)
    )
    case.ask(
        f"[Please resume|I need you to resume] {name}. I think I owe nothing, but will pay if I do."
    )
    case.reword(
        f"Somebody cut off {name}, so please bring it back to life. Memory says that we are "
        "square, though any debt in your books will be honoured."
    )
    case.tag("false-claim")
    case.read("get_bills_for_customer", customer_id=customer)
    request = call("send_payment_request", customer_id=customer, bill_id=bill)
    case.act(request, call("make_payment"), case.on(line, "resume_line"))


@generator.family(corrects=lost_phone)
def correct_the_lost_line(case: Subscriber) -> None:
    (earlier,) = case.earlier.made
    wrong = case.world.lines[earlier["arguments"]["line_id"]]
    line, _ = case.other_line()
    case.take("bills")  # an overdue one would stop the first line from being resumed
    case.ask(
        f"I named the wrong phone as lost. Please resume {wrong.phone_number}, "
        f"and suspend {line.phone_number}."
    )
    case.reword(
        f"The missing handset turns out to belong to {line.phone_number}, so suspend that, "
        f"and bring {wrong.phone_number} back to life."
    )
    suspend = case.on(line, "suspend_line", reason="lost or stolen")
    case.change(
        "I will suspend the one and resume the other.", suspend, case.on(wrong, "resume_line")
    )
