"""Test the tasks themselves: the reference must pass, and shortcuts and near misses must not."""

from .checks import Finding, audit_suite, never_passed
from .coverage import Coverage, suite_coverage
from .live import LiveCheck, check_recordings

__all__ = [
    "Coverage",
    "Finding",
    "LiveCheck",
    "audit_suite",
    "check_recordings",
    "never_passed",
    "suite_coverage",
]
