"""Measure the memory of an episode in play: `python perf/memory.py TAU2_RETAIL_FOLDER`.

The method is that of `run.py` at reset, but each episode has made its task's reference calls, and
its latest observation is held, as a trainer would hold it. With `--keep-tools`, each
episode's copy of the tools' schemas is held too.
"""

import itertools
import statistics
import sys

from measure import bytes_each, expect

import agentgym_eval as ag

EPISODES = 2000


def main(folder: str, keep_tools: bool) -> None:
    suite = ag.load_suite(folder)
    tasks = itertools.cycle(suite.tasks)

    def play() -> object:
        task = next(tasks)
        env = ag.make(suite, user=None, judge=False)
        messages, info = env.reset(options={"task": task.id})
        for call in task.reference:
            action = {"name": call.name, "arguments": call.arguments}
            messages, _, terminated, truncated, _ = env.step(action)
            expect("an episode that has ended", terminated or truncated, False)
        if keep_tools:
            return env, messages, info["tools"]
        return env, messages

    calls = statistics.fmean(len(task.reference) for task in suite.tasks)
    print(f"{bytes_each(play, EPISODES) / 1000:.1f} kB for each episode, after {calls:.1f} calls")


if __name__ == "__main__":
    main(sys.argv[1], keep_tools="--keep-tools" in sys.argv)
