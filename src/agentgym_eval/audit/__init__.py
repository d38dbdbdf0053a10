"""Test the tasks themselves: the reference must pass, and shortcuts and near misses must not."""

from .checks import Finding, audit_suite, never_passed

__all__ = ["Finding", "audit_suite", "never_passed"]
