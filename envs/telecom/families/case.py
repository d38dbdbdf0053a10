"""A subscriber with a phone in their hand, and other lines on their account."""

import random
from typing import NamedTuple

from agentgym_eval.generator import Generator, call

from ...customers import BACKS_OUT, CustomerCase, Json
from ..records import Carrier, Line, Plan, fill
from ..world import PLANS, generate

GIGABYTES = (0.4, 0.8, 1.2, 1.6, 2)  # what a customer may ask to buy


class Network(NamedTuple):
    carrier: Carrier
    lines: dict[str, Line]


def plan_of(line: Line) -> Plan:
    return next(plan for plan in PLANS if plan.plan_id == line.plan_id)


class Subscriber(CustomerCase):
    world: Network
    needs_consent = ("refuel_data", "suspend_line")
    harmless = ("reboot_device", "make_payment")  # which does nothing without a request
    free_text = {"suspend_line": "reason"}

    def __init__(self, world: Network, chance: random.Random, difficulty: int) -> None:
        super().__init__(world, chance, difficulty)
        self.customer = customer = self.pick(world.carrier.customers)
        self.lines = [world.lines[id] for id in customer.line_ids]
        self.own = own = self.pick(self.lines)
        self.identity = {"phone_number": own.phone_number, "name": customer.full_name}
        self.login = [call("get_customer_by_phone", phone_number=own.phone_number)]
        self.logins = ["get_customer_by_phone", "get_customer_by_id", "get_customer_by_name"]
        self.setup = [call("set_user_info", name=customer.full_name, phone_number=own.phone_number)]

    def on(self, line: Line, tool: str, **arguments: object) -> Json:
        return call(tool, customer_id=self.customer.customer_id, line_id=line.line_id, **arguments)

    def other_line(self) -> tuple[Line, str]:
        """Pick a line of the account, and return it with its description.

        It is neither the phone in the customer's hand nor part of another request.
        """
        line = self.pick(
            line for line in self.lines if line is not self.own and line.line_id not in self.taken
        )
        self.take(line.line_id)
        self.mention(line.phone_number[-4:])
        self.read("get_details_by_id", id=line.line_id)
        if self.held_out:
            return line, f"the number {line.phone_number} that [my son|our au pair|my aunt] uses"
        return (
            line,
            "[my daughter's|my husband's|my father's|the spare] line on my account, "
            f"{line.phone_number}",
        )

    def update(self, line: Line, assignments: str) -> None:
        self.set_row("lines", assignments, line_id=line.line_id)

    def must_see(self, *words: str) -> None:
        """The agent has to get a result with these words, from whichever tool."""
        self.request.rules.append(
            {"python": "agentgym_eval.envs.telecom:looked_up", "arguments": {"words": [*words]}}
        )

    def sell(self, line: Line, gigabytes: float, *calls: Json) -> None:
        """Quote the price of data, make the calls (by default the sale), and tell the charge."""
        price = plan_of(line).data_refueling_price_per_gb
        self.read("get_details_by_id", id=line.plan_id)
        self.say(f"I will add {gigabytes:g} GB, at ${price:.2f} each.\nShall I go ahead?")
        cost = f"{gigabytes * price:.2f}"
        self.tell(cost, f"The data cost ${cost}.", paid="by_user")
        self.act(*calls or [self.on(line, "refuel_data", gb_amount=gigabytes)])

    def use_up(self, line: Line) -> None:
        self.update(line, f"data_used_gb = {plan_of(line).data_limit_gb + 0.1}")


def _network(customers: int, seed: int | str) -> Network:
    carrier = generate(customers, seed)
    return Network(carrier, {line.line_id: line for line in carrier.lines})


generator = Generator(
    "telecom",
    _network,
    lambda connection, world: fill(connection, world.carrier),
    Subscriber,
    backs_out=2 * BACKS_OUT,  # few of its requests need a yes
)
