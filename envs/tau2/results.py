"""Read a tau2-bench result file or folder as a recording."""

import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, TypeAdapter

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


class Usage(Record):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class Message(Record):
    role: Literal["system", "assistant", "user", "tool"]
    content: str | None = None
    tool_calls: list[ToolCall] | None = None
    error: bool = False
    cost: float | None = None
    usage: Usage | None = None


class Verdict(Record):
    nl_assertion: str
    met: bool
    justification: str = ""


class Spent(Record):
    input: NonNegativeInt
    output: NonNegativeInt
    cost: NonNegativeFloat | None = None


class Exported(Record):
    """What our own export adds, since tau2's fields have no place for it."""

    outcome: Literal["passed", "failed", "undecided"]
    usage: dict[str, Spent] = {}


class Notes(Record):
    agentgym: Exported | None = None


class Reward(Record):
    reward: float
    reward_breakdown: dict[str, float] | None = None
    nl_assertions: list[Verdict] | None = None


class Simulation(Record):
    task_id: str
    trial: int | None = None
    seed: int | None = None
    termination_reason: str
    reward_info: Reward | None = None
    messages: list[Message] | None = None
    ticks: list[Any] | None = None
    agent_cost: float | None = None
    user_cost: float | None = None
    info: Notes | None = None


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
    retrieval_config: str | None = None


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
            _conversation(document, ["simulations", index], adapter, info) for index in range(count)
        ]
    else:
        files = sorted(Path(document.path.parent, "simulations").glob("[!.]*.json"))
        conversations = [_conversation(Document(file), [], adapter, info) for file in files]
    results = {
        "domain": info.environment_info.domain_name.removesuffix("-workflow"),
        "policy": info.environment_info.policy,
        "agent": info.agent_info.llm or info.agent_info.implementation,
        "user": None if solo else info.user_info.llm or info.user_info.implementation,
        "conversations": conversations,
    }
    if results["domain"] != "banking_knowledge":
        return results | {"tasks": read_tasks(document, ["tasks"])}
    from .banking import recorded_tasks  # late, since it brings numpy

    return results | {"tasks": partial(recorded_tasks, document, info.retrieval_config)}


def is_pass(reward: float) -> bool:
    return math.isclose(reward, 1, abs_tol=1e-6)


def _conversation(
    document: Document, at: list[int | str], adapter: TypeAdapter[Simulation], info: Info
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
    passed = verdicts = None
    if reward:
        if reward.nl_assertions is not None:
            verdicts = {v.nl_assertion: (v.met, v.justification) for v in reward.nl_assertions}
        parts = reward.reward_breakdown or {}
        if ending != "infrastructure_error":
            passed = is_pass(reward.reward)
    stop = _STOPS[ending]
    ours = simulation.info.agentgym if simulation.info else None
    if ours and ours.outcome == "undecided":
        stop, passed = "undecided", None
    elif ours and ending == "unexpected_error":  # it had failed by the time that something broke
        stop = "undecided"
    return {
        "task": simulation.task_id,
        "trial": simulation.trial or 0,
        "seed": simulation.seed or 0,
        "messages": messages,
        "succeeded": succeeded,
        "stop": stop,
        "error": "" if _STOPS[ending] == ending else f"tau2 recorded {ending}",
        "passed": passed,
        "reason": " and ".join(part for part, value in parts.items() if not is_pass(value)),
        "verdicts": verdicts,
        "requests": _requests(simulation, info, ours),
    }


def _requests(simulation: Simulation, info: Info, ours: Exported | None) -> list[Json]:
    """What the agent, the user and an export's judge spent, as one request for each."""
    requests = []
    for role, sender, player, cost in [
        ("agent", "assistant", info.agent_info, simulation.agent_cost),
        ("user", "user", info.user_info, simulation.user_cost),
    ]:
        sent = [message for message in simulation.messages or [] if message.role == sender]
        used = [message.usage for message in sent if message.usage]
        spent = Spent(
            input=sum(usage.prompt_tokens or 0 for usage in used),
            output=sum(usage.completion_tokens or 0 for usage in used),
        )
        if ours:
            if role not in ours.usage:
                continue
            spent = ours.usage[role]
        elif not sent and not cost:
            continue
        if cost is None and not ours and all(message.cost is not None for message in sent):
            cost = sum(message.cost or 0 for message in sent)
        # tau2 records 0 for a model whose price it does not know.
        if cost is not None and not 0 < cost < math.inf:
            cost = None
        requests.append(
            {
                "role": role,
                "model": player.llm or player.implementation,
                "input_tokens": spent.input,
                "output_tokens": spent.output,
                "cost": cost,
            }
        )
    if ours and "judge" in ours.usage:
        spent = ours.usage["judge"]
        tokens: Json = {"input_tokens": spent.input, "output_tokens": spent.output}
        requests.append({"role": "judge", "model": "recorded", "cost": spent.cost} | tokens)
    return requests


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
