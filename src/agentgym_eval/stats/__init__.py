"""Statistics on counts of passes. Nothing here knows of runs or ledgers."""

from .intervals import Estimate, interval, pass_at, pass_hat

__all__ = ["Estimate", "interval", "pass_at", "pass_hat"]
