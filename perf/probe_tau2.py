"""Measure Sierra's tau2-bench 1.0.1.

Its Gymnasium wrapper cannot play retail without a model as the user, so episodes use the
environment and the evaluator beneath it. That leaves out the wrapper's thread and polling, in the
peer's favour.

It takes only the domain's name from `folder`, and reads the checkout's copy of the data.
"""

import gc
import sys
import time
from pathlib import Path
from typing import Any

from measure import bytes_each, episodes_per_second, expect, serve, with_searches

DOMAIN = "retail"


def _start(domain: str = DOMAIN) -> Any:
    from tau2.registry import registry

    env = registry.get_env_constructor(domain)()
    expect("a loaded world", env.tools.db is not None, True)
    return env


def episodes(folder: str) -> dict[str, float]:
    """Play every reference solution and grade the end state.

    Nothing is cached, so one pass is enough. What was imported is frozen, which spares the peer
    most of its garbage collection.
    """
    from loguru import logger
    from tau2.data_model.message import AssistantMessage, ToolCall, UserMessage
    from tau2.evaluator.evaluator_env import EnvironmentEvaluator
    from tau2.registry import registry

    logger.remove()
    logger.add(sys.stderr, level="ERROR")  # The level that its command line defaults to.

    def play(task: Any) -> bool:
        env = _start(domain)
        if state := task.initial_state:
            env.set_state(state.initialization_data, state.initialization_actions, [])
        actions = task.evaluation_criteria.actions
        parties = {action.name: action.requestor for action in actions}
        calls = [(action.name, action.arguments) for action in actions]
        messages = []
        for index, (name, arguments) in enumerate(
            with_searches(calls) if domain == "airline" else calls
        ):
            party = parties.get(name, "assistant")
            call = ToolCall(id=str(index), name=name, arguments=arguments, requestor=party)
            sender = UserMessage if party == "user" else AssistantMessage
            messages += [sender(role=party, tool_calls=[call]), env.get_response(call)]
            expect("a failed search", name.startswith("search") and messages[-1].error, False)
        make = registry.get_env_constructor(domain)
        grade = EnvironmentEvaluator.calculate_reward(make, task, messages)
        return bool(grade.reward == 1)

    domain = Path(folder).name
    tasks = registry.get_tasks_loader(domain)("base")
    gc.freeze()
    return dict.fromkeys(("cold", "steady"), episodes_per_second(play, tasks))


def memory(folder: str) -> float:
    """Keep fresh environments alive."""
    return bytes_each(_start, 20)


def trials(folder: str, url: str, count: int, concurrency: int) -> int:
    """Run task 0 as `tau2 run` does, and return how many trials passed."""
    from tau2.data_model.simulation import TextRunConfig
    from tau2.run import run_domain

    endpoint = {"base_url": url, "api_key": "unused"}
    config = TextRunConfig(
        domain=DOMAIN,
        task_ids=["0"],
        llm_agent="openai/agent",
        llm_args_agent=endpoint,
        llm_user="openai/user",
        llm_args_user=endpoint,
        num_trials=count,
        max_concurrency=concurrency,
        save_to="results",
    )
    results = run_domain(config)
    expect("results on disk", any(Path("simulations").rglob("*.json")), True)
    return sum(run.reward_info.reward == 1.0 for run in results.simulations)


def reset() -> float:
    """Return the CPU ms to give an episode its world."""
    _start()
    start = time.process_time()
    for _ in range(100):
        _start()
    return (time.process_time() - start) * 10


if __name__ == "__main__":
    serve(episodes, memory, trials, reset)
