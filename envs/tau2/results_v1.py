"""Read a result file of the first tau-bench as a recording."""

from typing import Any, Literal

from pydantic import TypeAdapter

from agentgym_eval import Document

from .results import is_pass
from .tasks import Json, Record, Tau2Task, convert


class Action(Record):
    name: str
    kwargs: Json = {}


class Task(Record):
    instruction: str
    actions: list[Action]
    outputs: list[str] = []


class Info(Record):
    task: Task | None = None
    reward_info: Json | None = None
    error: str | None = None


class Function(Record):
    name: str
    arguments: str | Json = ""


class ToolCall(Record):
    function: Function


class Message(Record):
    role: Literal["system", "assistant", "user", "tool"]
    content: str | None = None
    tool_calls: list[ToolCall] | None = None


class Result(Record):
    task_id: str
    trial: int = 0
    reward: float
    info: Info
    traj: list[Message]


def read(document: Document) -> Json | None:
    """Return the recording, or None if the document is not a tau-bench result."""
    if not isinstance(document.data, list) or not any(
        isinstance(r, dict) and "traj" in r for r in document.data
    ):
        return None
    results = document.validate(TypeAdapter(list[Result]))
    known = {result.task_id: result.info.task for result in results if result.info.task}
    for index, result in enumerate(results):
        if result.info.task != known.get(result.task_id) and not result.info.error:
            raise document.error(
                [index, "info"], f"the trials of task {result.task_id} hold different tasks"
            )
        if not result.info.task and not result.info.error:
            raise document.error([index, "info"], "'task' is missing")
        if any(
            m.role == "user" and (m.content or "").startswith("API output:") for m in result.traj
        ):
            raise document.error(
                [index, "traj"], "the act and react strategies are not supported, only tool calling"
            )
    lost = Task(instruction="(Every trial crashed before its task was recorded.)", actions=[])
    openings = [result.traj[0] for result in results if result.traj]
    policies = (message.content for message in openings if message.role == "system")
    return {
        "policy": next(policies, None),
        "agent": document.path.stem,
        "user": "recorded",
        "tasks": [
            _task(id, known.get(id, lost))
            for id in dict.fromkeys(result.task_id for result in results)
        ],
        "conversations": [_conversation(result) for result in results],
    }


def _task(id: str, task: Task) -> Json:
    actions = [
        {"name": action.name, "arguments": action.kwargs}
        for action in task.actions
        if action.name != "think"
    ]
    criteria = {"actions": actions, "communicate_info": task.outputs}
    fields = {
        "id": id,
        "user_scenario": {"instructions": task.instruction},
        "evaluation_criteria": criteria,
    }
    return convert(Tau2Task.model_validate(fields))


def _conversation(result: Result) -> Json:
    """Convert one trial.

    Text beside a call and the tool `think` reached nobody, so both become private reasoning.
    """
    messages: list[Json] = []
    succeeded: list[bool] = []
    thoughts: list[Any] = []
    for message, following in zip(result.traj, [*result.traj[1:], None], strict=False):
        if message.role == "user":
            messages.append({"role": "user", "content": message.content})
        elif message.role == "assistant":
            calls = []
            spoken = message.content or ""
            if message.tool_calls:
                call = message.tool_calls[0].function  # only the first was ever run
                if spoken:
                    thoughts.append(spoken)
                    spoken = ""
                if call.name == "think":
                    if call.arguments:
                        thoughts.append(call.arguments)
                    continue
                if following:
                    succeeded.append(not (following.content or "").startswith("Error"))
                calls.append({"function": call.model_dump()})
            text = "".join(f"<think>{thought}</think>\n" for thought in thoughts) + spoken
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            thoughts.clear()
    if result.info.error:
        stop = "outage"
    elif result.info.reward_info is None:
        stop = "max_steps"
    elif messages and messages[-1]["role"] == "user":
        stop = "user_stop"
    else:
        stop = "agent_stop"
    return {
        "task": result.task_id,
        "trial": result.trial,
        "messages": messages,
        "succeeded": succeeded,
        "stop": stop,
        "error": result.info.error or "",
        "passed": is_pass(result.reward),
    }
