"""Declare a domain, find one by name, and run a call on a world."""

import sys
from collections.abc import Callable, Collection
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, SupportsIndex, TypeVar, overload

from ..core.blocking import settle
from ..core.errors import InputError, ToolError, Unscored, describe, unknown
from ..core.imports import import_object
from ..core.message import Call, Message, Party, storable, to_json
from ..worlds import Fill, World
from .tool import Tool

F = TypeVar("F", bound=Callable[..., Any])


class Domain:
    """Tools, a policy and a seed world. Relative paths start at the file that makes the domain.

    Args:
        policy: The agent's instructions, as text or as a `.md` or `.txt` file.
        seed: A `.sql` or SQLite file. It is never written to.
        fill: Turns a seed file of any other format into tables: `fill(connection, path)`.
        ignore: Each `table` or `table.column` that does not count when end states are compared.
        refusals: Exception types that, like `ToolError`, are shown to the model.
        foreign_keys: Whether SQLite enforces the seed's foreign keys and runs their cascades.
        suite: The task files that the domain's name stands for, if a package installs it.
    """

    def __init__(
        self,
        name: str,
        *,
        policy: str | Path = "",
        seed: str | Path | None = None,
        fill: Fill | None = None,
        ignore: Collection[str] = (),
        refusals: Collection[type[Exception]] = (),
        foreign_keys: bool = True,
        suite: str | Path | None = None,
    ) -> None:
        folder = Path(sys._getframe(1).f_globals.get("__file__", "notebook")).resolve().parent
        is_file = isinstance(policy, Path) or (policy.endswith((".md", ".txt")) and "\n" not in policy)
        self.name = name
        self.policy = folder / policy if is_file else policy
        self.seed = None if seed is None else folder / seed
        self.suite = None if suite is None else folder / suite
        self.fill = fill
        self.ignore = frozenset(ignore)
        self.refusals: tuple[type[Exception], ...] = (ToolError, *refusals)
        self.foreign_keys = foreign_keys
        self.tools: dict[str, Tool] = {}
        self.origin: str | None = None  # how another process finds this domain

    @overload
    def tool(self, function: F, *, writes: bool = ..., by: Party = ..., name: str | None = ...) -> F: ...
    @overload
    def tool(self, *, writes: bool = ..., by: Party = ..., name: str | None = ...) -> Callable[[F], F]: ...
    def tool(
        self, function: F | None = None, *, writes: bool = False, by: Party = "agent", name: str | None = None
    ) -> Any:
        """Add a function as a tool, and return it unchanged. `by="user"` gives it to the customer."""

        def add(function: F) -> F:
            tool = Tool(function, name or function.__name__, writes, by)
            if by not in ("agent", "user"):
                raise InputError(f"the tool {tool.name}: {unknown('party', by, ['agent', 'user'])}")
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise InputError(f"the domain {self.name} already has a tool named {tool.name}")
            return function

        return add if function is None else add(function)

    def tools_of(self, party: Party | None) -> list[Tool]:
        """One party's tools, or everyone's for an agent that works alone."""
        return [tool for tool in self.tools.values() if party in (None, tool.by)]

    async def run(self, call: Call, world: World, party: Party | None) -> Message:
        """Run a call. A refusal becomes an error result and changes nothing; a crash raises `Unscored`."""
        caller = party or "agent"
        try:
            tool = self.tools.get(call.name)
            if tool is None:
                raise ToolError(unknown("tool", call.name, (tool.name for tool in self.tools_of(party))))
            if party not in (None, tool.by):
                raise ToolError(f"{tool.name} is the {tool.by}'s tool, so only the {tool.by} can use it")
            arguments = tool.validate(call)
            with world.open(tool.writes) as state:
                value = await settle(tool.function(state, **arguments))
                is_json = not isinstance(value, str)
                text = to_json(value) if is_json else storable(value)
        except self.refusals as refusal:
            return Message("tool", storable(f"Error: {refusal}"), call_id=call.id, caller=caller, ok=False)
        except (Exception, SystemExit) as error:
            raise Unscored(f"the tool {call.name} crashed: {describe(error)}") from error
        return Message("tool", text, call_id=call.id, caller=caller, is_json=is_json)

    def __deepcopy__(self, memo: object) -> "Domain":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return (load_domain, (self.origin,)) if self.origin else super().__reduce_ex__(protocol)


@cache
def installed_domains() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="agentgym.domains")}


def load_domain(reference: str) -> Domain:
    """An installed domain by its name, or `file.py:name`, or `module:name`."""
    if ":" in reference:
        domain = import_object(reference)
    elif reference in installed_domains():
        domain = installed_domains()[reference].load()
    else:
        raise InputError(f"{unknown('domain', reference, installed_domains())} (or give file.py:name)")
    if not isinstance(domain, Domain):
        raise InputError(f"{reference} is a {type(domain).__name__}, not an agentgym Domain")
    domain.origin = reference
    return domain
