"""A run's passing trials as conversations to fine-tune on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import orjson

from ..errors import InputError, clip
from ..message import Call, Json, Message, Party, view
from ..models import to_chat
from ..suites import SuiteLike, load_suite
from ..task import Task
from ..trial import Trial

if TYPE_CHECKING:
    from ..runs.run import Run


def demonstrations(
    run: "Run", suite: SuiteLike | None = None, parsed_arguments: bool = False
) -> Iterator[Json]:
    """Each different passing conversation as `{"messages", "tools"}`, just as the agent saw it.

    Args:
        suite: Where the suite is now, if it has moved. It is needed because the ledger holds
            neither the policy nor the tools.
        parsed_arguments: Give arguments as objects rather than as text, which Hugging Face's
            chat templates need.
    """
    if run.spec.recording is not None:
        raise InputError(
            f"run {run.id} is a recording, so the policy and tools that its agent saw are not known"
        )
    loaded = load_suite(suite or run.spec.suite.source)
    passed = [attempt for attempt in run.results if attempt.outcome == "passed"]
    tasks = {id: loaded.task(id) for id in dict.fromkeys(attempt.task for attempt in passed)}
    edited = [id for id, task in tasks.items() if task.version != run.spec.task_versions[id]]
    if edited:
        raise InputError(
            f"task {clip(', '.join(edited), 80)} has changed since run {run.id}, "
            "so its agent may have seen another policy or other tools; "
            "give the suite as it was with --suite (suite=)"
        )
    stood_in_for_user = run.spec.agent.knows_reference and run.spec.user.name != "none"
    if stood_in_for_user and any(map(_has_user_steps, tasks.values())):
        raise InputError(
            f"the agent of run {run.id} made the user's calls itself and never asked for them, so "
            "its conversations would teach a model to skip those steps; export a real agent's run"
        )
    return _distinct(_example(run.ledger.trial(a), tasks[a.task], parsed_arguments) for a in passed)


def _has_user_steps(task: Task) -> bool:
    return any(task.domain.tools[call.name].by == "user" for call in task.reference)


def _distinct(examples: Iterator[Json]) -> Iterator[Json]:
    seen = set()
    for example in examples:
        key = hash(orjson.dumps(example))
        if key not in seen:
            seen.add(key)
            yield example


def _example(trial: Trial, task: Task, parsed_arguments: bool) -> Json:
    policy = task.solo_instructions if trial.alone else task.instructions
    protocol = None if trial.alone else task.protocol
    if protocol:
        policy = protocol.instructions(policy)
    seen = []
    if policy:
        seen.append(Message("system", policy))
    if protocol:
        seen += protocol.opening()
    ids: dict[str, str] = {}  # numbered afresh, since random ones would hide duplicates
    for message in view(trial.messages, "agent", verbatim=bool(protocol)):
        ids |= {
            call.id: f"call{number:05}" for number, call in enumerate(message.calls, len(ids) + 1)
        }
        # One provider's opaque fields mean nothing to another's fine-tuning.
        calls = tuple([Call(call.name, call.json, ids[call.id]) for call in message.calls])
        seen.append(
            Message(message.role, message.text, calls, call_id=ids.get(message.call_id, ""))
        )
    # Nothing is learned from what follows the agent's last turn.
    while trial.steps and seen[-1].role != "assistant":
        seen.pop()
    messages = [to_chat(message) for message in seen]
    if parsed_arguments:
        for written in messages:
            for call in written.get("tool_calls", ()):
                call["function"]["arguments"] = orjson.loads(call["function"]["arguments"])
    party: Party | None = None if trial.alone else "agent"
    tools = task.schemas(party)
    return {"messages": messages, "tools": orjson.loads(orjson.dumps(tools))}
