"""The shop's tables, and the tools that its assistant may use."""

import os
import uuid
from datetime import date, timedelta
from decimal import Decimal

from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

engine = create_engine(os.environ.get("DATABASE_URL", "postgresql+psycopg://localhost/shop"))
Session = sessionmaker(engine)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[str] = mapped_column(primary_key=True)
    email: Mapped[str]
    item: Mapped[str]
    total: Mapped[Decimal]
    status: Mapped[str]
    delivered: Mapped[date]


class Refund(Base):
    __tablename__ = "refunds"
    id: Mapped[uuid.UUID] = mapped_column(primary_key=True, default=uuid.uuid4)
    order_id: Mapped[str]
    amount: Mapped[Decimal]


class LedgerEntry(Base):
    __tablename__ = "ledger"
    id: Mapped[int] = mapped_column(primary_key=True)
    refund_id: Mapped[uuid.UUID]


def get_order(order_id):
    """Look an order up."""
    with Session() as session:
        order = session.get(Order, order_id)
        if order is None:
            return {"error": "there is no such order"}
        return {"id": order.id, "item": order.item, "total": str(order.total)}


def issue_refund(order_id):
    """Refund an order in full."""
    with Session.begin() as session:
        order = session.get(Order, order_id, with_for_update=True)
        if order is None or order.status != "delivered":
            return {"error": "only a delivered order can be refunded"}
        if date.today() - order.delivered > timedelta(days=30):
            return {"error": "the refund window has closed"}
        order.status = "refunded"
        refund = Refund(order_id=order.id, amount=order.total)
        session.add(refund)
        session.flush()
        session.add(LedgerEntry(refund_id=refund.id))
        return {"refunded": order.id, "amount": str(order.total)}
