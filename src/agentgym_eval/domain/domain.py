"""Declare a domain, find one by name, and run a call on a world."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, Unpack, overload

from .._util.blocking import is_async
from .._util.documents import Document, Location
from .._util.imports import anchor, callers_folder, import_object
from ..errors import InputError, Outage, ToolCrash, ToolError, Undecided, describe, unknown
from ..message import Call, Message, Party, storable, to_json
from ..models.failures import is_service_down
from ..trial import Change
from ..worlds import Start, World, WorldSource
from ..worlds.base import SessionSource
from ..worlds.diff import differences
from ..worlds.sources import ObjectSource, ReaderSource, SqliteSource
from ..worlds.sqlite.links import relinked
from ..worlds.sqlite.seed import Fill
from .middleware import CallOptions, Handler, Invocation, Middleware, handler_for, keep_inside
from .recordings import NotRecorded, Recording
from .tool import Owner, Tool, ToolOptions

if TYPE_CHECKING:
    from ..knowledge import Knowledge
    from ..knowledge.tools import Search, SearchTools

F = TypeVar("F", bound=Callable[..., Any])
Changes = Sequence[Change]

PLAIN_CALL = CallOptions()


class Domain:
    """Tools, a policy and a seed world. Relative paths start at the file that makes the domain.

    Args:
        policy: The agent's instructions, as text or a `.md` or `.txt` file. A mapping gives
            several, from which a task chooses with `policy_refs`.
        seed: A `.sql` or SQLite file. It is never written to.
        fill: Turns a seed file of any other format into tables: `fill(connection, path)`.
        state: Makes a Python object to use instead of a database. It gets the seed's path, if
            there is one.
        world: Makes a world of your own for each task. It is an object with the method
            `start(spec)`, such as `Postgres`, or a function `world(document, location)`.
        rules: Trajectory rules that hold for every task, as in a task file or as functions.
        ignore: Each `table` or `table.column` that does not count when end states are compared.
        canonical: Rewrites changes before they are compared, such as to rename generated ids.
        refusals: Exception types that, like `ToolError`, are shown to the model.
        foreign_keys: Whether SQLite enforces the seed's foreign keys and runs their cascades.
        suite: The task files that the domain's name stands for, if a package installs it.
        check: Gets a task's starting world before anything is spent, and raises `InputError` if
            this machine cannot play it.
        audit: Gets a task and a passing trial of its reference, and yields the kind and the reason
            of each further finding for `agentgym audit`.
        open_ended: Whether many end states are right, so that the reference is only an example.
        alone: Whether the agent works without a user unless one is named.
        generate: A `Generator`, or a function that writes a suite, for `agentgym generate`. If
            it is given as `module:name`, it is imported only when it is needed.
        training: The `module:function` that makes a numbered world for the split `train`, if
            that is not left to a `Generator`.
    """

    is_app = False
    """Whether it only stands in for an app, which runs its own tools."""
    outside_writes: Collection[str] = ()
    """An app's tools that change something other than its database."""

    def __init__(
        self,
        name: str,
        *,
        policy: str | Path | Mapping[str, str | Path] = "",
        seed: str | Path | None = None,
        fill: Fill | None = None,
        state: Callable[..., object] | None = None,
        world: WorldSource | Callable[[Document, Location], Start] | None = None,
        rules: Sequence[object] = (),
        ignore: Collection[str] = (),
        canonical: Callable[[Changes], Changes] | None = None,
        refusals: Collection[type[Exception]] = (),
        foreign_keys: bool = True,
        suite: str | Path | None = None,
        check: Callable[[Any], None] | None = None,
        audit: Callable[[Any, Any], Iterable[tuple[str, str]]] | None = None,
        open_ended: bool = False,
        alone: bool = False,
        generate: object = None,
        training: str | None = None,
    ) -> None:
        self.name = name
        self.folder = callers_folder()
        if not isinstance(policy, Mapping):
            policy = {"policy": policy}
        self.policies = {ref: file_or_text(text, self.folder) for ref, text in policy.items()}
        self.seed = None if seed is None else self.folder / seed
        self.suite = None if suite is None else self.folder / suite
        self.rules = list(rules)
        self.ignore = frozenset(ignore)
        self.canonical = canonical
        self.refusals: tuple[type[Exception], ...] = (ToolError, *refusals)
        self.check = check
        self.audit = audit
        self.open_ended = open_ended
        self.alone = alone
        self.generate = generate
        self.training = training

        self.source: WorldSource
        if hasattr(world, "fork"):
            raise InputError(
                "world= takes the source of worlds, not a world; give an object whose method "
                "start(spec) returns Start(world, version)"
            )
        if isinstance(world, type):
            raise InputError(f"world= takes an object, so write {world.__name__}() instead")
        if isinstance(world, WorldSource):
            self.source = world
        elif world is not None:
            self.source = ReaderSource(name, world)
        elif state is not None:
            self.source = ObjectSource(name, state)
        else:
            self.source = SqliteSource(name, fill, foreign_keys, self.ignore)

        self.tools: dict[str, Tool] = {}
        self.recordings: dict[str, Recording] = {}
        self.layers: list[Middleware] = []
        """The domain's own middleware, outermost first."""
        self.search_tools: SearchTools | None = None
        self.origin: str | None = None
        """The reference by which another process finds this domain."""
        self._is_copy = False
        self._handlers: dict[str, Handler] = {}
        self._listings: dict[Party | None, str] = {}

    @overload
    def tool(self, function: F, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, **options: Unpack[ToolOptions]) -> Any:
        """Add a function as a tool, and return it unchanged. See `ToolOptions`."""

        sessions = self.source if isinstance(self.source, SessionSource) else None

        def add(function: F) -> F:
            tool = Tool(function, sessions, **options)
            if tool.name in self.tools:
                raise InputError(f"the domain {self.name} already has a tool named {tool.name}")
            self.tools[tool.name] = tool
            if tool.recorded:
                path = self.folder / "recordings" / f"{tool.name}.json"
                self.recordings[tool.name] = Recording(tool, path, self.refusals)
            self._listings.clear()
            return function

        return add if function is None else add(function)

    def add_knowledge(
        self,
        knowledge: "Knowledge | str | Path",
        tools: "Search | Sequence[Search]" = ("bm25", "grep", "read"),
        k: int = 5,
    ) -> None:
        """Give the agent tools that search these articles, which count in every task's version.

        Args:
            knowledge: A collection, or a folder of articles.
            tools: Any of `bm25`, `grep`, `dense`, `read` and `shell`. Give none if the domain's
                own tools do the searching.
            k: The most articles that a search returns.
        """
        from ..knowledge import Knowledge
        from ..knowledge.tools import SearchTools

        if self.search_tools:
            raise InputError(f"the domain {self.name} already has knowledge")
        if not isinstance(knowledge, Knowledge):
            knowledge = Knowledge(self.folder / knowledge)
        self.search_tools = SearchTools(knowledge, [tools] if isinstance(tools, str) else tools, k)
        for function in self.search_tools.functions():
            self.tool(function, writes=False)

    def check_machine(self, start: World) -> None:
        """Raise `InputError` if this machine cannot play a task that starts in this world."""
        if self.check:
            self.check(start)
        if self.search_tools:
            self.search_tools.check()

    def copy(self) -> "Domain":
        """Return a domain to which tools can be added without changing this one."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _handlers={}, _listings={}, _is_copy=True)
        twin.tools = dict(self.tools)
        return twin

    def middleware(self, function: Middleware) -> Middleware:
        """Send every call through this async function, and return the function unchanged."""
        if not is_async(function):
            raise InputError("middleware must be declared with async def, and await next(call)")
        self.layers.append(function)
        self._handlers.clear()
        return function

    def tools_of(self, party: Party | None) -> list[Tool]:
        """Return one party's tools, or both parties' for an agent that works alone."""
        parties = [party] if party else ["agent", "user"]
        return [tool for tool in self.tools.values() if tool.by in parties]

    def listing(self, party: Party | None) -> str:
        """Return the schemas of `tools_of` as JSON, from which a fresh copy is made fastest."""
        if party not in self._listings:
            self._listings[party] = to_json([tool.schema for tool in self.tools_of(party)])
        return self._listings[party]

    def writes(self, call: Call) -> bool:
        return call.name in self.tools and self.tools[call.name].writes

    def generator(self) -> Any:
        """Return what was given as `generate`, imported if it was named."""
        if isinstance(self.generate, str):
            return import_object(anchor(self.generate, self.folder))
        return self.generate

    def training_worlds(self) -> Callable[[int], Any] | None:
        """Return the function that makes a numbered world for training, if there is one."""
        if self.training:
            worlds: Callable[[int], Any] = import_object(anchor(self.training, self.folder))
            return worlds
        return getattr(self.generator(), "training", None)

    async def run(
        self, call: Call, world: World, seat: Owner | None, options: CallOptions = PLAIN_CALL
    ) -> Message:
        """Run a call, and return its result. A refusal becomes an error result.

        A crash raises `ToolCrash`, and a service that is down raises `Outage`. A call that is
        refused or raises changes nothing.

        Args:
            seat: Who makes the call. With None, the tools of both parties are allowed.
        """
        caller: Party = "user" if seat == "user" else "agent"
        try:
            tool = self._tool_for(call, seat, caller)
            invocation = Invocation(
                call=call,
                tool=tool,
                arguments=tool.read(call),
                function=tool.function,
                world=world,
                caller=caller,
                under_test=options.under_test,
                history=options.history,
                in_thread=options.in_thread,
            )
            result = await self._handler(tool, options.middleware)(invocation)
        except (NotRecorded, Undecided):
            raise
        except self.refusals as refusal:
            text = storable(f"Error: {refusal}")
            return Message("tool", text, call_id=call.id, caller=caller, ok=False)
        except (Exception, SystemExit) as error:
            if is_service_down(error):
                raise Outage(f"the tool {call.name} met an outage: {describe(error)}") from error
            raise ToolCrash(f"the tool {call.name} crashed: {describe(error)}") from error
        if not isinstance(result, Message):
            raise Undecided("middleware must return call.result(value) or await next(call)")
        return result

    def differences(self, expected: Changes, actual: Changes) -> list[str]:
        """Say how two end states differ, leaving out what the domain ignores."""
        if expected == actual:
            return []
        return differences(self.comparable(expected), self.comparable(actual), self.ignore)

    def comparable(self, changes: Changes) -> Changes:
        """Return the changes in the form in which they are compared."""
        if self.canonical:
            return self.canonical(changes)
        if isinstance(self.source, SqliteSource):
            for link in sorted(self.source.links):
                changes = relinked(changes, link, self.ignore)
        return changes

    def _tool_for(self, call: Call, seat: Owner | None, caller: Party) -> Tool:
        tool = self.tools.get(call.name)
        if tool is None or (tool.by == "setup" and seat != "setup"):
            known = [tool.name for tool in self.tools_of(caller if seat else None)]
            raise ToolError(unknown("tool", call.name, known))
        if seat not in (None, "setup", tool.by):
            owner = tool.by
            raise ToolError(f"{tool.name} is the {owner}'s tool, so only the {owner} can use it")
        return tool

    def _handler(self, tool: Tool, outer: tuple[Middleware, ...]) -> Handler:
        if outer:
            return handler_for([*outer, *self._layers_for(tool)])
        if tool.name not in self._handlers:
            self._handlers[tool.name] = handler_for(self._layers_for(tool))
        return self._handlers[tool.name]

    def _layers_for(self, tool: Tool) -> list[Middleware]:
        if tool.recorded:
            return [*self.layers, self.recordings[tool.name].answer]
        if tool.outside:
            return [*self.layers, keep_inside]
        return self.layers

    def __deepcopy__(self, memo: object) -> "Domain":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if self.origin and not self._is_copy:
            return load_domain, (self.origin,)
        return super().__reduce_ex__(protocol)


def file_or_text(policy: str | Path, folder: Path) -> str | Path:
    """Return a policy's path if it names a file, and otherwise its text."""
    if isinstance(policy, Path):
        return folder / policy
    if policy.lower().endswith((".md", ".txt")) and "\n" not in policy:
        return folder / policy
    return policy


@cache
def installed_domains() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="agentgym.domains")}


def load_domain(reference: str) -> Domain:
    """Find an installed domain by its name, or any domain as `file.py:name` or `module:name`."""
    if ":" in reference:
        domain = import_object(reference)
    elif reference in installed_domains():
        domain = installed_domains()[reference].load()
    elif reference.endswith(".py"):
        raise InputError(f"name the Domain's variable in {reference} too, as in {reference}:shop")
    else:
        problem = unknown("domain", reference, installed_domains())
        raise InputError(f"{problem} (or give file.py:name)")
    if not isinstance(domain, Domain):
        raise InputError(f"{reference} is a {type(domain).__name__}, not an agentgym Domain")
    domain.origin = reference
    return domain
