"""Hold conversations to rules, signals and a judge, and follow the results from day to day."""

from .checking import PRODUCTION_LEDGER, monitor
from .rules import Rules
from .trend import trend

__all__ = ["PRODUCTION_LEDGER", "Rules", "monitor", "trend"]
