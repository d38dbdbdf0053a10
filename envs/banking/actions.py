"""The verdict of the tasks that tau2 grades by their calls, and not by their end state."""

from collections.abc import Iterable
from contextlib import suppress

import orjson

from agentgym_eval import Score, ToolError, Trial

from .signatures import AGENT, USER
from .world import Bank, Json


async def made_call(trial: Trial, tool: str, wanted: Json, may_fail: bool = False) -> Score:
    """Some call of the tool has the wanted arguments, and succeeded unless it `may_fail`."""
    for action in trial.actions:
        counts = action.call.name == tool and (action.result.ok or may_fail)
        if counts and _has(action.arguments, wanted):
            return Score(1.0)
    return Score(0.0, f"no successful call of {tool} with {orjson.dumps(wanted).decode()}")


def _has(given: Json, wanted: Json) -> bool:
    for name, value in wanted.items():
        if name == "arguments":
            if not _has(_inner(given), _inner(wanted)):
                return False
        elif name not in given or not _is_same(given[name], value):
            return False
    return True


def _is_same(given: object, wanted: object) -> bool:
    """Compare as a tool reads: a string may spell a number, and true is not 1."""
    if type(wanted) in (int, float):
        with suppress(ValueError):
            return float(str(given)) == wanted
    return type(given) is type(wanted) and given == wanted


def _inner(arguments: Json) -> Json:
    """Return the object that a call's string `arguments` holds, or an empty one."""
    with suppress(orjson.JSONDecodeError):
        inner = orjson.loads(arguments.get("arguments") or "{}")
        if isinstance(inner, dict):
            return inner
    return {}


def refusals(bank: Bank, calls: Iterable[tuple[str, Json]]) -> list[bool]:
    """Make these calls, and say of each whether it was refused. A search never is."""
    tools = AGENT | USER
    found = []
    for name, arguments in calls:
        try:
            with bank.open():
                if name in tools:
                    tools[name].run(bank, arguments)
            found.append(False)
        except ToolError:
            found.append(True)
    return found
