"""A made-up carrier of any size."""

from datetime import date, datetime, time, timedelta

from ..customers import Maker
from .accounts import month
from .records import (
    TODAY,
    Address,
    Bill,
    Carrier,
    Customer,
    Device,
    Item,
    Line,
    PaymentMethod,
    Plan,
)

PLANS = [
    Plan(
        plan_id="P1",
        name="Pocket",
        data_limit_gb=4,
        price_per_month=22,
        data_refueling_price_per_gb=6,
    ),
    Plan(
        plan_id="P2",
        name="Everyday",
        data_limit_gb=12,
        price_per_month=38,
        data_refueling_price_per_gb=3.5,
    ),
    Plan(
        plan_id="P3",
        name="Streamer",
        data_limit_gb=60,
        price_per_month=59,
        data_refueling_price_per_gb=1.25,
    ),
]
MODELS = ["Finch 4", "Finch 5 Pro", "Heron S", "Kestrel Mini", "Kestrel Fold"]


def generate(customers: int, seed: int | str) -> Carrier:
    """Make a carrier whose accounts are all in order, so a task's setup decides what is wrong."""
    maker = _Maker(seed)
    carrier = Carrier(plans=PLANS, devices=[], lines=[], customers=[], bills=[])
    for _ in range(customers):
        devices = [maker.device() for _ in range(maker.chance.randint(2, 4))]
        lines = [maker.line(device) for device in devices]
        customer = maker.customer(lines)
        carrier.devices += devices
        carrier.lines += lines
        carrier.customers.append(customer)
        carrier.bills += [maker.bill(customer, lines, ahead) for ahead in (-2, 0)]
    return carrier


class _Maker(Maker):
    def device(self) -> Device:
        return Device(
            device_id=self.id("D", 6),
            device_type="phone",
            model=self.chance.choice(MODELS),
            imei=self.id("", 15),
            is_esim_capable=self.chance.random() < 0.7,
            activated=True,
            activation_date=datetime.combine(self._ago(100, 400), time(12)),
        )

    def line(self, device: Device) -> Line:
        plan = self.chance.choice(PLANS)
        return Line(
            line_id=self.id("L", 6),
            phone_number=self.id(f"555-{self.chance.randint(200, 999)}-", 4),
            status="Active",
            plan_id=plan.plan_id,
            device_id=device.device_id,
            data_used_gb=round(plan.data_limit_gb * self.chance.uniform(0.1, 0.8), 1),
            data_refueling_gb=0,
            roaming_enabled=self.chance.random() < 0.5,
            contract_end_date=TODAY + timedelta(self.chance.randint(60, 700)),
        )

    def customer(self, lines: list[Line]) -> Customer:
        first, last = self.name()
        home = self.address()
        expires = f"{self.chance.randint(1, 12):02}/{TODAY.year + self.chance.randint(1, 4)}"
        card = PaymentMethod(
            method_type="Credit Card",
            account_number_last_4=self.last_four(),
            expiration_date=expires,
        )
        return Customer(
            customer_id=self.id("C", 6),
            full_name=f"{first} {last}",
            date_of_birth=self._ago(19 * 365, 80 * 365),
            email=self.email(first, last),
            phone_number=lines[0].phone_number,
            account_status="Active",
            created_at=datetime.combine(self._ago(400, 2000), time(12)),
            goodwill_credit_used_this_year=0,
            address=Address(
                street=home["address1"],
                city=home["city"],
                state=home["state"],
                zip_code=home["zip"],
            ),
            payment_methods=[card],
            line_ids=[line.line_id for line in lines],
            bill_ids=[],
        )

    def bill(self, customer: Customer, lines: list[Line], months_ahead: int) -> Bill:
        start = month(months_ahead)
        plans = {plan.plan_id: plan for plan in PLANS}
        items = [
            Item(
                description=f"{plans[line.plan_id].name}, {line.phone_number}",
                amount=plans[line.plan_id].price_per_month,
                date=start,
                item_type="Plan",
            )
            for line in lines
        ]
        id = self.id("B", 7)
        customer.bill_ids.append(id)
        return Bill(
            bill_id=id,
            customer_id=customer.customer_id,
            period_start=start,
            period_end=month(months_ahead + 1) - timedelta(1),
            issue_date=start,
            total_due=sum(item.amount for item in items),
            due_date=start.replace(day=15),
            status="Paid",
            line_items=items,
        )

    def _ago(self, fewest_days: int, most_days: int) -> date:
        return TODAY - timedelta(self.chance.randint(fewest_days, most_days))
