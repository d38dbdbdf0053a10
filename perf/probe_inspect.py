"""Measure the tau2 tasks of inspect-evals.

Inspect has no reset or step. An episode here is what one sample needs: a fresh store that holds the
world, the tools and the end-state scorer. That leaves out the event log, in the peer's favour.

It ignores `folder` and reads its own copy of the data: the same world, and an earlier edition of
the tasks. The current edition calls a tool that it lacks.
"""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from measure import bytes_each, episodes_per_second, expect, serve


def _start() -> object:
    from inspect_ai.util._store import Store, init_subtask_store
    from inspect_evals.tau2.retail.tools import get_retail_tools

    init_subtask_store(Store())
    world = get_retail_tools()
    expect("a loaded world", bool(world.db.orders), True)
    return world


def episodes(folder: str) -> dict[str, float]:
    """Play every reference solution and grade the end state.

    Nothing is cached, so one pass is enough.
    """
    from inspect_ai.model import ModelName
    from inspect_ai.scorer import CORRECT, Target
    from inspect_ai.solver import TaskState
    from inspect_ai.tool import ToolDef, ToolError
    from inspect_evals.tau2 import tau2_retail
    from inspect_evals.tau2.common.scorer import db_match
    from inspect_evals.tau2.retail.tools import all_retail_tools

    samples = list(tau2_retail(shuffle=False).dataset)
    tools = {ToolDef(tool).name: tool for tool in (make() for make in all_retail_tools)}
    scorer, model = db_match("retail"), ModelName("mockllm/model")

    async def play(sample: Any) -> bool:
        _start()
        for action in sample.metadata["task"]["evaluation_criteria"]["actions"]:
            with suppress(ToolError):  # Some reference actions are refused by design.
                await tools[action["name"]](**action["arguments"])
        state = TaskState(model, sample.id, 1, sample.input, [], metadata=sample.metadata)
        return bool((await scorer(state, Target(""))).value == CORRECT)

    return dict.fromkeys(
        ("cold", "steady"), episodes_per_second(lambda s: asyncio.run(play(s)), samples)
    )


def memory(folder: str) -> float:
    """Keep fresh stores alive."""
    return bytes_each(_start, 20)


def trials(folder: str, url: str, count: int, concurrency: int) -> int:
    """Run task 0 as `inspect eval` does, and return how many trials passed."""
    import inspect_ai
    from inspect_ai.model import GenerateConfig, get_model
    from inspect_evals.tau2 import tau2_retail

    config = GenerateConfig(max_connections=concurrency)
    agent, user = (
        get_model(
            f"openai-api/scripted/{part}",
            config=config,
            base_url=url,
            api_key="unused",
            stream=False,
        )
        for part in ("agent", "user")
    )
    [log] = inspect_ai.eval(
        tau2_retail(),
        model=agent,
        model_roles={"user": user},
        sample_id="0",
        epochs=count,
        max_samples=concurrency,
        log_dir="logs",
        display="none",
    )
    expect("status", log.status, "success")
    expect("a log on disk", Path(log.location).is_file(), True)
    # Reading the samples back from the log would be timed too, so count from its header.
    passed: float = log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples
    return round(passed)


def first_reset() -> float:
    """Return the CPU seconds from the start of the process to loaded tasks and a fresh world."""
    from inspect_evals.tau2 import tau2_retail

    expect("loaded tasks", bool(tau2_retail().dataset), True)
    _start()
    return time.process_time()


if __name__ == "__main__":
    serve(episodes, memory, trials, first_reset)
