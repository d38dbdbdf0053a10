"""Measure agentgym-eval through its public surface."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from measure import bytes_each, episodes_per_second, expect, serve, with_searches

STEADY_PASSES = 9


def episodes(folder: str) -> dict[str, float]:
    """Play every reference solution.

    Only the first pass has to compute the references' end states.
    """
    import agentgym_eval as ag

    suite = ag.load_suite(folder)
    env = ag.make(suite, user=None, judge=False)

    def act(task: Any) -> None:
        env.reset(options={"task": task.id})
        calls = [(call.name, call.arguments) for call in task.reference]
        for name, arguments in with_searches(calls) if task.domain.name == "airline" else calls:
            messages, *_ = env.step({"name": name, "arguments": arguments})
            expect(
                "a failed search",
                name.startswith("search") and messages[-1]["content"][0] != "[",
                False,
            )

    def play(task: Any) -> bool:
        act(task)
        _, reward, terminated, _, _ = env.step(task.answer)
        return bool(terminated and reward == 1.0)

    act(suite.tasks[0])  # Finishes any lazy loading of the seed, and grades nothing.
    cold, *steady = (episodes_per_second(play, suite.tasks) for _ in range(1 + STEADY_PASSES))
    return {"cold": cold, "steady": statistics.median(steady)}


def memory(folder: str) -> float:
    """Keep many environments of one loaded suite alive, each just reset."""
    import agentgym_eval as ag

    suite = ag.load_suite(folder)

    def start() -> object:
        env = ag.make(suite, user=None, judge=False)
        messages, info = env.reset()
        expect("an opening message and tools", bool(messages and info["tools"]), True)
        return env

    return bytes_each(start, 2000)


def trials(folder: str, url: str, count: int, concurrency: int) -> int:
    """Run the `agentgym run` command, and return how many trials passed."""
    ledger = Path("ledger.db")
    command = [
        sys.executable,
        "-m",
        "agentgym_eval",
        "run",
        folder,
        "--tasks",
        "0",
        "--no-judge",
        "--json",
    ]
    command += ["--agent", f"agent@{url}", "--user", f"user@{url}", "--ledger", str(ledger)]
    command += ["--trials", str(count), "--concurrency", str(concurrency)]
    summary = json.loads(subprocess.check_output(command))
    expect("planned and scored trials", (summary["planned"], summary["scored"]), (count, count))
    expect("a ledger on disk", ledger.is_file(), True)
    return int(summary["passed"])


def first_reset() -> float:
    """Return the CPU seconds from the process's start to the bundled suite's first reset."""
    import gymnasium as gym

    import agentgym_eval  # noqa: F401 (registers the environments)

    messages, info = gym.make("agentgym/Retail-v0").reset(seed=0)
    expect("an opening message and tools", bool(messages and info["tools"]), True)
    return time.process_time()


if __name__ == "__main__":
    serve(episodes, memory, trials, first_reset)
