"""Between trials and production: export spans, read them, watch them, and make tasks of what went wrong."""

from .conversation import Conversation
from .drafting import Draft, draft_task
from .export import Exporter, export
from .monitoring import PRODUCTION_LEDGER, monitor
from .reading import Traces
from .rules import Rules
from .trend import trend

__all__ = [
    "PRODUCTION_LEDGER",
    "Conversation",
    "Draft",
    "Exporter",
    "Rules",
    "Traces",
    "draft_task",
    "export",
    "monitor",
    "trend",
]
