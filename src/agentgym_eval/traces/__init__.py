"""Between trials and production: export spans, read them, watch them, and make tasks of what went wrong."""

from .drafting import Draft, draft_task
from .exporting import Exporter, export
from .monitoring import PRODUCTION_LEDGER, Rules, monitor, trend
from .reading import Conversation, Traces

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
