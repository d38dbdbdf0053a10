"""The records that tau2's `db.toml` holds, and how they become rows."""

import sqlite3
from collections.abc import Iterator
from dataclasses import astuple
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter

from agentgym_eval import Document

from ..common import create_tables
from .phone import Phone
from .phone_file import read_phone

TODAY = date(2025, 2, 25)
ADDRESS = ("street", "city", "state", "zip_code")
Day = date  # a bill's item has a field named `date`


class Record(BaseModel):
    """Its plain fields stand in the order of its table's columns."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    def columns(self) -> list[Any]:
        plain = (value for _, value in self if not isinstance(value, list | Record))
        return [str(value) if isinstance(value, date) else value for value in plain]


class Plan(Record):
    plan_id: str
    name: str
    data_limit_gb: float
    price_per_month: float
    data_refueling_price_per_gb: float


class Device(Record):
    device_id: str
    device_type: str
    model: str
    imei: str | None = None
    is_esim_capable: bool
    activated: bool
    activation_date: datetime | None = None
    last_esim_transfer_date: datetime | None = None


class Line(Record):
    line_id: str
    phone_number: str
    status: Literal["Active", "Suspended", "Pending Activation", "Closed"]
    plan_id: str
    device_id: str | None = None
    data_used_gb: float
    data_refueling_gb: float
    roaming_enabled: bool
    contract_end_date: Day | None = None
    last_plan_change_date: Day | None = None
    last_sim_replacement_date: Day | None = None
    suspension_start_date: Day | None = None


class Address(Record):
    street: str
    city: str
    state: str
    zip_code: str


class PaymentMethod(Record):
    method_type: str
    account_number_last_4: str
    expiration_date: str


class Customer(Record):
    customer_id: str
    full_name: str
    date_of_birth: Day
    email: str
    phone_number: str
    account_status: str
    created_at: datetime
    last_extension_date: Day | None = None
    goodwill_credit_used_this_year: float
    address: Address
    payment_methods: list[PaymentMethod]
    line_ids: list[str]
    bill_ids: list[str]


class Item(Record):
    description: str
    amount: float
    date: Day
    item_type: str


class Bill(Record):
    bill_id: str
    customer_id: str
    period_start: Day
    period_end: Day
    issue_date: Day
    total_due: float
    due_date: Day
    status: Literal["Draft", "Issued", "Awaiting Payment", "Paid", "Overdue", "Disputed"]
    line_items: list[Item]


class Carrier(Record):
    plans: list[Plan]
    devices: list[Device]
    lines: list[Line]
    customers: list[Customer]
    bills: list[Bill]


def fill_from_toml(connection: sqlite3.Connection, path: Path) -> None:
    """The phone comes from the `user_db.toml` beside the file, if there is one."""
    beside = path.with_name("user_db.toml")
    carrier = Document(path).validate(TypeAdapter(Carrier))
    phone = read_phone(beside) if beside.exists() else None
    fill(connection, carrier, phone)


def fill(connection: sqlite3.Connection, carrier: Carrier, phone: Phone | None = None) -> None:
    rows = [*_rows(carrier), ("phone", *astuple(phone or Phone()))]
    create_tables(connection, Path(__file__).with_name("schema.sql"), rows)


def _rows(carrier: Carrier) -> Iterator[tuple[Any, ...]]:
    for table in ["plans", "devices", "lines"]:
        for record in getattr(carrier, table):
            yield table, *record.columns()
    positions: dict[tuple[str, str], int] = {}
    for customer in carrier.customers:
        id = customer.customer_id
        yield "customers", *customer.columns(), *customer.address.columns()
        for position, method in enumerate(customer.payment_methods):
            yield "payment_methods", id, position, *method.columns()
        for position, line_id in enumerate(customer.line_ids):
            yield "customer_lines", id, position, line_id
        positions |= {(id, bill_id): position for position, bill_id in enumerate(customer.bill_ids)}
    for bill in carrier.bills:
        yield "bills", *bill.columns(), positions.get((bill.customer_id, bill.bill_id))
        for position, item in enumerate(bill.line_items):
            yield "bill_items", bill.bill_id, position, *item.columns()
