"""Write a run on a tau2-bench domain folder in tau2's result format."""

from datetime import UTC, datetime
from importlib.metadata import version

from agentgym_eval import Document, InputError, Run, Suite, Task, Trial

from .source import folder_and_options
from .tasks import Json

_CUSTOM = (
    "A custom run: agentgym-eval played and graded it, not tau2's own harness. Submit it as "
    "custom, with notes and a link to the implementation."
)
# tau2 scores any other ending 0, also when it grades again. It would leave an
# `infrastructure_error` out of its rates, so no trial gets that.
_ENDINGS = {
    "agent_stop": "agent_stop",
    "max_steps": "max_steps",
    "max_tokens": "max_steps",
    "max_seconds": "timeout",
    "context_overflow": "context_window_exceeded",
    "empty_reply": "agent_error",
    "agent_error": "agent_error",
    "user_fault": "user_error",
}
_REQUESTORS = {"agent": "assistant", "user": "user"}


def write(run: Run, suite: Suite) -> Json:
    """Return the result file's content. A run that would get another pass^k there is refused."""
    spec = run.spec
    originals = _original_tasks(suite, run)
    tasks = {id: suite.task(id) for id in spec.tasks}
    _check(run, tasks)
    first = next(iter(tasks.values()))
    alone = spec.user.name == "none"
    # tau2 knows a run without a user only by these two names.
    agent, user = ("llm_agent_solo", "dummy_user") if alone else ("agentgym_custom",) * 2
    protocol = None if alone else first.protocol
    retrieval = None
    if first.domain.name == "banking_knowledge":
        from .banking import retrieval_of  # late, since it brings numpy

        retrieval = retrieval_of(suite)
    simulations: list[Json] = []
    for attempt, trial in zip(run.results, run.trials, strict=True):
        simulation = _simulation(trial, tasks[trial.task], attempt.undecided)
        for role in ["agent", "user"]:
            known = role in attempt.usage
            simulation[f"{role}_cost"] = attempt.full_cost(role) if known else None
        simulations.append({"id": f"{run.id}-{len(simulations)}"} | simulation)
    return {
        "custom_run": {
            "note": _CUSTOM,
            "run": run.id,
            "agent": spec.agent.spec,
            "user": spec.user.spec,
            "judge": spec.judge.name,
            "versions": spec.versions._asdict(),
        },
        "info": {
            "git_commit": f"custom run by agentgym-eval {version('agentgym-eval')}",
            "num_trials": max(spec.tasks.values()),
            "max_steps": spec.budgets.get("max_steps", first.budgets.max_steps),
            "max_errors": (protocol and protocol.max_errors) or 0,
            "retrieval_config": retrieval,
            "seed": spec.seed,
            "agent_info": {"implementation": agent, "llm": spec.agent.name},
            "user_info": {"implementation": user, "llm": None if alone else spec.user.name},
            "environment_info": {
                "domain_name": first.domain.name,
                "policy": first.solo_instructions if alone else first.instructions,
            },
        },
        "tasks": originals,
        "simulations": simulations,
    }


def _original_tasks(suite: Suite, run: Run) -> list[Json]:
    """The run's tasks as tau2 wrote them, since it compares them with its own by a hash."""
    folder, _ = folder_and_options(suite)
    found = [Document(file).data for file in sorted(folder.glob("tasks/task_*.json"))]
    if not found and (folder / "tasks.json").is_file():
        data = Document(folder / "tasks.json").data
        found = data.get("tasks", []) if isinstance(data, dict) else data
    by_id = {str(task["id"]): task for task in found if "user_scenario" in task}
    if not run.spec.tasks.keys() <= by_id.keys():
        raise InputError(
            f"tau2's format holds only tau2's own tasks, and {suite.name} is not a tau2 domain "
            f"folder with the tasks of run {run.id}"
        )
    return [by_id[id] for id in run.spec.tasks]


def _check(run: Run, tasks: dict[str, Task]) -> None:
    spec = run.spec
    if run.gated or len(set(spec.tasks.values())) > 1:
        raise InputError(
            f"tau2 needs a fixed number of trials for all tasks, and run {run.id} has none"
        )
    if not run.complete:
        advice = f"finish it with `agentgym resume {run.id}`"
        if run.not_resumable:
            advice = f"it {run.not_resumable}"
        raise InputError(
            f"run {run.id} is incomplete, with {run.outages} lost to outages and {run.missing} "
            f"not run, and tau2 would drop those from its rates; {advice}"
        )
    for id, task in tasks.items():
        if task.version != (spec.graded_versions or spec.task_versions)[id]:
            raise InputError(f"task {id} in the folder is not the one that run {run.id} graded")
        if task.rubrics and spec.judge.name == "left out":
            raise InputError(
                f"run {run.id} left out the judged checks of task {id}, so its passes are "
                f"provisional; export the run that `agentgym regrade {run.id} --judge MODEL` makes"
            )


def _simulation(trial: Trial, task: Task, undecided: bool) -> Json:
    stop = "undecided" if undecided else trial.stop.value
    ending = _ENDINGS.get(stop, "unexpected_error")
    if trial.stop.marker and not undecided:
        ending = "user_stop"
    elif trial.too_many_errors:
        ending = "too_many_errors"
    start, end = trial.span or (0.0, trial.seconds)
    verdicts = [
        {
            "nl_assertion": task.rubrics[score.name].rubric,
            "met": not score.failed,
            "justification": score.reason,
        }
        for score in trial.scores
        if score.name in task.rubrics and score.value is not None
    ]
    ours = {
        "note": _CUSTOM,
        "outcome": "undecided" if undecided else trial.outcome,
        "stop": stop,
        "reason": trial.reason,
        "usage": trial.usage,
    }
    return {
        "task_id": trial.task,
        "trial": trial.number - 1,
        "seed": trial.seed,
        "start_time": datetime.fromtimestamp(start, UTC).isoformat(),
        "end_time": datetime.fromtimestamp(end, UTC).isoformat(),
        "duration": end - start,
        "termination_reason": ending,
        "reward_info": {
            "reward": float(trial.outcome == "passed"),
            "reward_basis": None,
            "nl_assertions": verdicts,
        },
        "messages": _messages(trial, task),
        "info": {"agentgym": ours},
    }


def _messages(trial: Trial, task: Task) -> list[Json]:
    """The transcript without private reasoning. Calls are numbered, as models may repeat ids."""
    transcript = trial.messages
    opener = transcript[0].role if transcript else None
    if trial.alone:
        if opener == "user":
            transcript = transcript[1:]  # tau2 has the ticket in the agent's prompt
    elif task.protocol and opener != "assistant":  # a graded file has its own greeting
        transcript = (*task.protocol.opening(), *transcript)
    messages: list[Json] = []
    awaited: list[str] = []
    for index, message in enumerate(transcript):
        requestor = _REQUESTORS[message.party]
        if message.role == "tool":
            result = {"id": awaited.pop(0), "requestor": requestor, "error": not message.ok}
            messages.append({"role": "tool", "content": message.text} | result)
            continue
        awaited = [f"call_{index}_{place}" for place in range(len(message.calls))]
        calls = [
            {"id": id, "name": call.name, "arguments": call.arguments, "requestor": requestor}
            for id, call in zip(awaited, message.calls, strict=True)
        ]
        messages.append(
            {"role": message.role, "content": message.spoken or None, "tool_calls": calls or None}
        )
    if trial.stop.marker:
        words = ""
        if messages and messages[-1]["role"] == "user":
            words = messages.pop()["content"] or ""
        messages.append({"role": "user", "content": f"{words} {trial.stop.marker}".strip()})
    return [message | {"turn_idx": index} for index, message in enumerate(messages)]
