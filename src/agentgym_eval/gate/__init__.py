"""Did this change make the agent worse? And is the suite still fit to tell?"""

from ..report import Comparison, compare
from .baseline import Baseline
from .decision import gate
from .sizing import Sizing, size_suite
from .suite_health import Health, health
from .verdict import Verdict

__all__ = [
    "Baseline",
    "Comparison",
    "Health",
    "Sizing",
    "Verdict",
    "compare",
    "gate",
    "health",
    "size_suite",
]
