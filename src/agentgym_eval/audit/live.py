"""Check that the real services still answer as the recordings say."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from .._util.threads import run_in_background
from ..domain.recordings import Recording, Reply
from ..errors import InputError, ToolError, clip, describe
from ..message import Call, to_json
from ..redaction import HIDDEN
from ..suites import SuiteLike, load_suite

TIMEOUT = 60
_ABSENT = object()


@dataclass(frozen=True)
class LiveCheck:
    tool: str
    arguments: str
    status: Literal["same", "changed", "unreachable", "skipped"]
    detail: str = ""


def check_recordings(suite: SuiteLike) -> list[LiveCheck]:
    """Repeat each recorded call of a read-only tool for real. No recording is changed.

    The calls are made one at a time.
    """
    loaded = load_suite(suite)
    domains = dict.fromkeys(task.domain for task in loaded.tasks)
    calls = [
        (file, reply)
        for d in domains
        for file in d.recordings.values()
        for reply in file.replies().values()
    ]
    if not calls:
        raise InputError(
            f"suite {loaded.name} has no recordings; mark a tool recorded=True, and run agentgym "
            "record"
        )
    return [run_in_background(_check(file, reply)) for file, reply in calls]


async def _check(file: Recording, recorded: Reply) -> LiveCheck:
    tool = file.tool
    call = Call.of(tool.name, recorded.arguments)
    if tool.writes:
        return LiveCheck(tool.name, call.json, "skipped", "it is not declared writes=False")
    if HIDDEN in call.json:
        why = "an argument was a secret, and is not kept"
        return LiveCheck(tool.name, call.json, "skipped", why)
    try:
        live = await asyncio.wait_for(file.ask(call), TIMEOUT)
    except ToolError as error:
        return LiveCheck(
            tool.name, call.json, "changed", f"the tool no longer takes these arguments: {error}"
        )
    except Exception as error:
        return LiveCheck(tool.name, call.json, "unreachable", describe(error))
    before, now = (
        reply.model_dump(exclude={"arguments"}, exclude_unset=True) for reply in (recorded, live)
    )
    found = list(_differences(before, now, "", tool.varies))
    return LiveCheck(
        tool.name, call.json, "changed" if found else "same", clip("; ".join(found), 1000)
    )


def _differences(recorded: Any, live: Any, place: str, varies: Collection[str]) -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(live, dict):
        for name in recorded | live:
            if name not in varies or name not in recorded or name not in live:
                inside = f"{place}.{name}".lstrip(".")
                yield from _differences(
                    recorded.get(name, _ABSENT), live.get(name, _ABSENT), inside, varies
                )
    elif isinstance(recorded, list) and isinstance(live, list) and len(recorded) == len(live):
        for index, (old, new) in enumerate(zip(recorded, live, strict=True)):
            yield from _differences(old, new, f"{place}[{index}]", varies)
    elif recorded != live or isinstance(recorded, bool) != isinstance(live, bool):
        yield f"{place}: recorded {_shown(recorded)}, now {_shown(live)}"


def _shown(value: Any) -> str:
    if value is _ABSENT:
        return "absent"
    return clip(to_json(value), 120)
