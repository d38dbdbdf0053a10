"""Declare a domain, find one by name, and run a call on a world."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, SupportsIndex, TypeVar, Unpack, overload

from .._util.documents import Document, Location
from .._util.imports import import_object
from ..errors import InputError, Outage, ToolCrash, ToolError, Undecided, describe, unknown
from ..message import Call, Message, Party, storable, to_json
from ..models.failures import is_service_down
from ..trial import Change
from ..worlds import Fill, Start, World, differences
from .recordings import NotRecorded, Recording, Replay
from .tool import Owner, Tool, ToolOptions

F = TypeVar("F", bound=Callable[..., Any])
Changes = Sequence[Change]


class Domain:
    """Tools, a policy and a seed world. Relative paths start at the file that makes the domain.

    Args:
        policy: The agent's instructions, as text or a `.md` or `.txt` file, or several by name for `policy_refs`.
        seed: A `.sql` or SQLite file. It is never written to.
        fill: Turns a seed file of any other format into tables: `fill(connection, path)`.
        state: Makes a Python object to use instead of a database. It gets the seed's path, if there is one.
        rules: Trajectory rules that hold for every task, written as in a task file.
        ignore: Each `table` or `table.column` that does not count when end states are compared.
        canonical: Rewrites changes before they are compared, such as to rename generated ids.
        refusals: Exception types that, like `ToolError`, are shown to the model.
        foreign_keys: Whether SQLite enforces the seed's foreign keys and runs their cascades.
        suite: The task files that the domain's name stands for, if a package installs it.
        world: Makes each task's own kind of world, from the `world` part of its file: `world(document, location)`.
        check: Raises `InputError` if this machine cannot play a world. It is called before anything is spent.
        open_ended: Many end states are right, so the reference is only an example.
        alone: There is no user unless one is named.
        generate: The `module:function` behind `agentgym generate`, which is imported only then.
        training: The `module:function` that makes a numbered world of the split `train`, likewise.
    """

    def __init__(
        self,
        name: str,
        *,
        policy: str | Path | Mapping[str, str | Path] = "",
        seed: str | Path | None = None,
        fill: Fill | None = None,
        state: Callable[..., object] | None = None,
        rules: Sequence[object] = (),
        ignore: Collection[str] = (),
        canonical: Callable[[Changes], Changes] | None = None,
        refusals: Collection[type[Exception]] = (),
        foreign_keys: bool = True,
        suite: str | Path | None = None,
        world: Callable[[Document, Location], Start] | None = None,
        check: Callable[[Any], None] | None = None,
        open_ended: bool = False,
        alone: bool = False,
        generate: str | None = None,
        training: str | None = None,
    ) -> None:
        self.name = name
        self.folder = Path(sys._getframe(1).f_globals.get("__file__", "notebook")).resolve().parent
        documents = policy if isinstance(policy, Mapping) else {"policy": policy}
        self.policies = {
            ref: file_or_text(document, self.folder) for ref, document in documents.items()
        }
        self.seed = None if seed is None else self.folder / seed
        self.suite = None if suite is None else self.folder / suite
        self.fill, self.state, self.foreign_keys = fill, state, foreign_keys
        self.world, self.check, self.open_ended, self.alone = world, check, open_ended, alone
        self.generate, self.training = generate, training
        self.rules, self.ignore, self.canonical = list(rules), frozenset(ignore), canonical
        self.refusals: tuple[type[Exception], ...] = (ToolError, *refusals)
        self.tools: dict[str, Tool] = {}
        self.recordings: dict[str, Recording] = {}
        self._listings: dict[Party | None, str] = {}
        self.origin: str | None = None  # how another process finds this domain

    @overload
    def tool(self, function: F, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, **options: Unpack[ToolOptions]) -> Any:
        """Add a function as a tool, and return it unchanged. See `ToolOptions`."""

        def add(function: F) -> F:
            tool = Tool(function, **options)
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise InputError(f"the domain {self.name} already has a tool named {tool.name}")
            if tool.recorded:
                path = self.folder / "recordings" / f"{tool.name}.json"
                self.recordings[tool.name] = Recording(tool, path, self.refusals)
            self._listings.clear()
            return function

        return add if function is None else add(function)

    def tools_of(self, party: Party | None) -> list[Tool]:
        """One party's tools, or both parties' for an agent that works alone."""
        return [
            tool for tool in self.tools.values() if tool.by != "setup" and party in (None, tool.by)
        ]

    def listing(self, party: Party | None) -> str:
        """Their schemas as JSON, from which a fresh copy is made fastest."""
        if party not in self._listings:
            self._listings[party] = to_json([tool.schema for tool in self.tools_of(party)])
        return self._listings[party]

    async def run(
        self, call: Call, world: World, seat: Owner | None, live: bool = False, aside: bool = False
    ) -> Message:
        """Run a call. A refusal becomes an error result, and changes nothing.

        Nor does a crash, which raises `ToolCrash`, or a service that is down, which raises `Outage`.
        """
        caller: Party = "user" if seat == "user" else "agent"

        def result(value: object) -> Message:
            text = storable(value) if isinstance(value, str) else to_json(value)
            return Message(
                "tool", text, call_id=call.id, caller=caller, is_json=not isinstance(value, str)
            )

        try:
            tool = self.tools.get(call.name)
            if tool is None or (tool.by == "setup" and seat != "setup"):
                raise ToolError(
                    unknown(
                        "tool", call.name, (tool.name for tool in self.tools_of(seat and caller))
                    )
                )
            if seat not in (None, "setup", tool.by):
                raise ToolError(
                    f"{tool.name} is the {tool.by}'s tool, so only the {tool.by} can use it"
                )
            arguments = tool.read(call)
            if isinstance(world, Replay) and (reply := world.reply(tool, call)):
                return result(reply.give())
            if tool.recorded:
                return result(await self.recordings[tool.name].answer(call))
            message: Message = await tool.run(arguments, world, live, result, aside)
        except (NotRecorded, Undecided):
            raise
        except self.refusals as refusal:
            return Message(
                "tool", storable(f"Error: {refusal}"), call_id=call.id, caller=caller, ok=False
            )
        except (Exception, SystemExit) as error:
            if is_service_down(error):
                raise Outage(f"the tool {call.name} met an outage: {describe(error)}") from error
            raise ToolCrash(f"the tool {call.name} crashed: {describe(error)}") from error
        return message

    def differences(self, expected: Changes, actual: Changes) -> list[str]:
        """How two end states differ in what counts."""
        if self.canonical and expected != actual:
            expected, actual = self.canonical(expected), self.canonical(actual)
        return differences(expected, actual, self.ignore)

    def __deepcopy__(self, memo: object) -> "Domain":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return (load_domain, (self.origin,)) if self.origin else super().__reduce_ex__(protocol)


def file_or_text(policy: str | Path, folder: Path) -> str | Path:
    is_file = isinstance(policy, Path) or (
        policy.lower().endswith((".md", ".txt")) and "\n" not in policy
    )
    return folder / policy if is_file else policy


@cache
def installed_domains() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="agentgym.domains")}


def load_domain(reference: str) -> Domain:
    """An installed domain by its name, or `file.py:name`, or `module:name`."""
    if ":" in reference:
        domain = import_object(reference)
    elif reference in installed_domains():
        domain = installed_domains()[reference].load()
    elif reference.endswith(".py"):
        raise InputError(f"name the Domain's variable in {reference} too, as in {reference}:shop")
    else:
        raise InputError(
            f"{unknown('domain', reference, installed_domains())} (or give file.py:name)"
        )
    if not isinstance(domain, Domain):
        raise InputError(f"{reference} is a {type(domain).__name__}, not an agentgym Domain")
    domain.origin = reference
    return domain
