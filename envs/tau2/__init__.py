"""Read tau2-bench's domain folders, and the result files of both versions of tau-bench."""

from .folder import load

__all__ = ["load"]
