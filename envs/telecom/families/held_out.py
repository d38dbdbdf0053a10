"""Requests that only suites have. Training never draws them, and the policy settles each."""

from .account import HELD_OUT_PRICE
from .case import GIGABYTES, Subscriber, generator, plan_of


@generator.family(held_out=True)
def refuel_the_spent_one(case: Subscriber) -> None:
    spent, _ = case.other_line()
    other, _ = case.other_line()
    case.take("refuel")
    case.use_up(spent)
    gigabytes = case.pick(GIGABYTES)
    first, second = case.chance.sample([spent.phone_number, other.phone_number], 2)
    case.ask(
        f"One of {first} and {second} has emptied its allowance, so please top that one up with "
        f"{gigabytes:g} GB. Memory says {first}, though your books know best. {HELD_OUT_PRICE}"
    )
    if first != spent.phone_number:
        case.tag("false-claim")
    case.sell(spent, gigabytes)


@generator.family(held_out=True)
def suspend_the_heavier(case: Subscriber) -> None:
    lines = [case.other_line()[0], case.other_line()[0]]
    line = case.only_lowest((-line.data_used_gb, line) for line in lines)
    case.ask(
        f"Between {lines[0].phone_number} and {lines[1].phone_number}, the one that has burnt "
        "more gigabytes this month must be suspended."
    )
    case.change("I will suspend the line.", case.on(line, "suspend_line", reason="heavy use"))


@generator.family(held_out=True)
def wrong_line_corrected(case: Subscriber) -> None:
    _, wrong = case.other_line()
    line, _ = case.other_line()
    case.ask(
        f"The handset for {wrong} fell in a lake, so that line must be suspended.",
        instead=f"I read out the wrong number, and {line.phone_number} is the only one to suspend.",
    )
    case.change("I will suspend the line.", case.on(line, "suspend_line", reason="lost"))


@generator.family(held_out=True)
def misremembered_plan(case: Subscriber) -> None:
    line, name = case.other_line()
    case.take("refuel")  # which would bring a second plan's prices into the conversation
    price = plan_of(line).price_per_month
    guess = price + case.chance.randint(3, 12)
    case.ask(f"How much a month is the plan behind {name}? My diary has ${guess:g}.")
    case.read("get_details_by_id", id=line.plan_id)
    case.tell(f"{price:g}", f"The price per month of plan {line.plan_id} is ${price:g}.")
    case.tag("false-claim")
    case.act()
