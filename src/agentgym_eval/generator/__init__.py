"""Generate any number of tasks for a domain, from functions that each describe one request."""

from .case import Case, Unfit, call
from .generator import Generator

__all__ = ["Case", "Generator", "Unfit", "call"]
