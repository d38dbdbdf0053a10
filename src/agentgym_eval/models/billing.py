"""Tell whoever pays of the requests that a tool makes, since a tool is handed no episode."""

from collections.abc import Callable
from contextvars import ContextVar

from ..trial import Request

payer: ContextVar[Callable[[Request], None] | None] = ContextVar("agentgym_payer", default=None)
"""Gets each attempt at a request for embeddings."""
