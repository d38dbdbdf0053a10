from .invoice import Invoice, Line
from .money import allocate, format_amount, parse_amount
from .render import render

__all__ = ["Invoice", "Line", "allocate", "format_amount", "parse_amount", "render"]
