from dataclasses import dataclass

from .money import parse_amount, percent_of
from .tax import tax_on


@dataclass
class Line:
    description: str
    unit_price: int
    quantity: int = 1
    category: str = "standard"

    @property
    def amount(self):
        return self.unit_price * self.quantity


class Invoice:
    def __init__(self, currency, country, lines=[]):
        self.currency = currency
        self.country = country
        self.lines = lines
        self.discount_percent = 0

    def add(self, description, price, quantity=1, category="standard"):
        self.lines.append(Line(description, parse_amount(price), quantity, category))

    @property
    def subtotal(self):
        return sum(line.amount for line in self.lines)

    @property
    def discount(self):
        return percent_of(self.subtotal, self.discount_percent)

    def taxes(self):
        """The tax for each category. It is rounded once per category, not per line."""
        amounts = {}
        for line in self.lines:
            amounts[line.category] = amounts.get(line.category, 0) + line.amount
        return {category: tax_on(amount, self.country, category) for category, amount in amounts.items()}

    @property
    def total(self):
        return self.subtotal - self.discount + sum(self.taxes().values())
