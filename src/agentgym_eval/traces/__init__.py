"""Export trials as spans, read and monitor production traces, and make tasks of failures."""

from .checker import PRODUCTION_LEDGER, monitor
from .drafts import Draft, draft_task
from .exporters import Exporter, export
from .readers import Conversation, Traces
from .rules import Rules
from .trends import trend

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
