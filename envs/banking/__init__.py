"""tau2's bank, whose rules and most of whose tools an agent has to find in documents.

Each retrieval configuration is a domain, such as `agentgym_eval.envs.banking:bm25_grep`.
"""

from agentgym_eval import Domain

from . import discovery, filing, money, reads, updates
from .actions import made_call
from .domain import named

__all__ = ["discovery", "filing", "made_call", "money", "reads", "updates"]


def __getattr__(name: str) -> Domain:
    domain = named(name)
    if domain is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return domain
