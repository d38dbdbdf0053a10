"""Read a tau2-bench result file or folder as a recording."""

import math
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from agentgym_eval import Document

from .tasks import Json, Record, read_tasks

# tau2's endings as ours. It scores the last three 0 or leaves them out, but none is the agent's
# doing.
_STOPS = {
    "user_stop": "user_stop",
    "agent_stop": "agent_stop",
    "max_steps": "max_steps",
    "timeout": "max_seconds",
    "context_window_exceeded": "context_overflow",
    "too_many_errors": "agent_error",
    "agent_error": "agent_error",
    "user_error": "user_fault",
    "infrastructure_error": "outage",
    "unexpected_error": "outage",
}


class ToolCall(Record):
    name: str
    arguments: Json = {}


class Message(Record):
    role: Literal["system", "assistant", "user", "tool"]
    content: str | None = None
    tool_calls: list[ToolCall] | None = None
    error: bool = False


class Reward(Record):
    reward: float
    reward_breakdown: dict[str, float] | None = None


class Simulation(Record):
    task_id: str
    trial: int | None = None
    seed: int | None = None
    termination_reason: str
    reward_info: Reward | None = None
    messages: list[Message] | None = None
    ticks: list[Any] | None = None


class Player(Record):
    implementation: str = "unknown"
    llm: str | None = None


class Environment(Record):
    domain_name: str
    policy: str | None = None


class Info(Record):
    environment_info: Environment
    agent_info: Player = Player.model_construct()
    user_info: Player = Player.model_construct()


def read(document: Document) -> Json | None:
    """Return the recording, or None if the document is not a tau2 result.

    For a folder, the document is its `results.json`.
    """
    if not isinstance(document.data, dict) or not {"info", "tasks"} <= document.data.keys():
        return None
    info = document.validate(TypeAdapter(Info), ["info"])
    adapter = TypeAdapter(Simulation)
    solo = "solo" in info.agent_info.implementation
    if document.data.get("simulations"):
        count = len(document.validate(TypeAdapter(list[Any]), ["simulations"]))
        conversations = [
            _conversation(document, ["simulations", index], adapter) for index in range(count)
        ]
    else:
        files = sorted(Path(document.path.parent, "simulations").glob("[!.]*.json"))
        conversations = [_conversation(Document(file), [], adapter) for file in files]
    return {
        "domain": info.environment_info.domain_name.removesuffix("-workflow"),
        "policy": info.environment_info.policy,
        "agent": info.agent_info.llm or info.agent_info.implementation,
        "user": None if solo else info.user_info.llm or info.user_info.implementation,
        "tasks": read_tasks(document, ["tasks"]),
        "conversations": conversations,
    }


def is_pass(reward: float) -> bool:
    return math.isclose(reward, 1, abs_tol=1e-6)


def _conversation(
    document: Document, at: list[int | str], adapter: TypeAdapter[Simulation]
) -> Json:
    simulation = document.validate(adapter, at)
    ending, reward = simulation.termination_reason, simulation.reward_info
    if simulation.ticks:
        raise document.error([*at, "ticks"], "voice runs are not supported")
    if ending not in _STOPS:
        raise document.error([*at, "termination_reason"], f"the ending {ending!r} is not supported")
    if simulation.messages is None and _STOPS[ending] != "outage":
        raise document.error(at, "'messages' is missing")
    messages, succeeded = _messages(simulation.messages or [])
    parts: dict[str, float] = {}
    passed = None
    if reward:
        parts = reward.reward_breakdown or {}
        if ending != "infrastructure_error":
            passed = is_pass(reward.reward)
    return {
        "task": simulation.task_id,
        "trial": simulation.trial or 0,
        "seed": simulation.seed or 0,
        "messages": messages,
        "succeeded": succeeded,
        "stop": _STOPS[ending],
        "error": "" if _STOPS[ending] == ending else f"tau2 recorded {ending}",
        "passed": passed,
        "reason": " and ".join(part for part, value in parts.items() if not is_pass(value)),
    }


def _messages(recorded: list[Message]) -> tuple[list[Json], list[bool]]:
    """Return the parties' messages, and whether each of their calls succeeded."""
    messages: list[Json] = []
    succeeded: list[bool] = []
    awaited: list[str] = []
    for message in recorded:
        if message.role == "tool" and awaited and awaited.pop(0) != "done":
            succeeded.append(not message.error)
        elif message.role in ("assistant", "user"):
            # `done` is how tau2's solo agent stops, and no tool of the domain.
            awaited = [call.name for call in message.tool_calls or []]
            calls = [
                {"function": call.model_dump()}
                for call in message.tool_calls or []
                if call.name != "done"
            ]
            if calls or not awaited:
                messages.append(
                    {"role": message.role, "content": message.content, "tool_calls": calls}
                )
    return messages, succeeded
