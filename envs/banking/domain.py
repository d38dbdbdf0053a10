"""The domains. Which tools exist depends on the configuration, and on the task for the user's."""

import re
from collections.abc import Iterable
from functools import cache

from agentgym_eval import Domain, InputError

from .retrieval import CONFIGURATIONS, may_block
from .signatures import AGENT, USER
from .source import BankSource
from .values import by_amount
from .world import UNLOCKED

_NAME = re.compile(r"([\w-]+)(?:\(([\w,]*)\))?")


def reference(configuration: str, user_tools: Iterable[str] | None = None) -> str:
    """Return what a task's `domain` field holds. By default, the user has all of their tools."""
    offered = "" if user_tools is None else f"({','.join(sorted(user_tools))})"
    return f"{__package__}:{configuration}{offered}"


@cache
def named(name: str) -> Domain | None:
    """Return the domain for a name such as `bm25_grep`, or `bm25_grep(submit_referral)`."""
    found = _NAME.fullmatch(name)
    if not found or found[1] not in CONFIGURATIONS:
        return None
    configuration = CONFIGURATIONS[found[1]]
    domain = Domain(
        "banking_knowledge",
        world=BankSource(),
        ignore=[UNLOCKED, "accounts.closure_reason"],
        canonical=by_amount,
        check=lambda bank: bank.library.check(configuration),
    )
    offered = list(USER) if found[2] is None else re.findall(r"\w+", found[2])
    for tool_name in offered:
        if tool_name not in USER:
            raise InputError(f"{tool_name} is not among the user's tools: {', '.join(USER)}")
    for tool_name, tool in _with_all_tools(found[1]).tools.items():
        if tool.by == "agent" or tool_name in offered:
            domain.tools[tool_name] = tool
    return domain


@cache
def _with_all_tools(configuration: str) -> Domain:
    """Holds the tools that a configuration's domains share, so that each schema is derived once."""
    domain = Domain("banking_knowledge", world=BankSource())
    for tool in [*CONFIGURATIONS[configuration].tools, *AGENT.values()]:
        hands_over = tool.name == "transfer_to_human_agents"
        domain.tool(
            tool.function(), writes=tool.writes, hands_over=hands_over, slow=may_block(tool)
        )
    for tool in USER.values():
        domain.tool(tool.function(), writes=tool.writes, by="user")
    return domain
