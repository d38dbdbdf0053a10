"""Read tau2-bench's domain folders, and the result files of tau2-bench and of the first tau-bench."""

from .folder import load

__all__ = ["load"]
