"""Banking episodes a second, beside Sierra's tau2-bench on the same folder.

    python perf/banking.py PATH/TO/tau2-bench

The checkout needs its own Python in .venv. An episode is a reset, three BM25 searches, the
reference's calls and the verdict. Ours goes through `gym.Env`. tau2's uses the environment and the
evaluator beneath its wrapper, which needs a model as the user. It is also timed without searches.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from measure import episodes_per_second, expect

DOMAIN = "banking_knowledge"
STEADY_PASSES = 7
QUERIES = [
    "how do I dispute a credit card transaction",
    "early closure fee for a checking account",
    "order a replacement debit card delivery options",
]
SEARCHES = [("KB_search", {"query": query}) for query in QUERIES]


def ours(checkout):
    import agentgym_eval as ag

    suite = ag.load_suite(f"{checkout}/data/tau2/domains/{DOMAIN}?retrieval=bm25")
    env = ag.make(suite, user=None, judge=False)
    calls = {task.id: [(c.name, c.arguments) for c in task.reference] for task in suite.tasks}

    def play(task):
        env.reset(options={"task": task.id})
        for name, arguments in SEARCHES:
            messages, *_ = env.step({"name": name, "arguments": arguments})
            expect("ten documents", messages[-1]["content"].count("\n   ID: "), 10)
        for name, arguments in calls[task.id]:
            env.step({"name": name, "arguments": arguments})
        _, reward, terminated, _, _ = env.step(task.answer)
        return terminated and reward == 1

    cold, *steady = (episodes_per_second(play, suite.tasks) for _ in range(1 + STEADY_PASSES))
    return cold, statistics.median(steady)


def theirs(every):
    """This runs in the checkout's Python."""
    from loguru import logger

    logger.remove()
    from tau2.data_model.message import AssistantMessage, ToolCall, UserMessage
    from tau2.data_model.simulation import SimulationRun
    from tau2.evaluator.evaluator import EvaluationType, evaluate_simulation
    from tau2.registry import registry

    def play(searches, task):
        criteria = task.evaluation_criteria
        named = {action.arguments.get("agent_tool_name") for action in criteria.actions}
        options = {"retrieval_variant": "bm25", "read_log_allowlist": named - {None}}
        env = registry.get_env_constructor(DOMAIN)(**options)
        state = task.initial_state
        if state:
            env.set_state(state.initialization_data, state.initialization_actions, [])
        calls = [("assistant", *search) for search in searches]
        calls += [(action.requestor, action.name, action.arguments) for action in criteria.actions]
        messages = []
        for index, (party, name, arguments) in enumerate(calls):
            call = ToolCall(id=str(index), name=name, arguments=arguments, requestor=party)
            sender = UserMessage if party == "user" else AssistantMessage
            messages += [sender(role=party, tool_calls=[call]), env.get_response(call)]
            expect("a failed search", name == "KB_search" and messages[-1].error, False)
        untimed = {"start_time": "", "end_time": "", "duration": 0}
        run = SimulationRun(
            id="", task_id=task.id, termination_reason="agent_stop", messages=messages, **untimed
        )
        grade = evaluate_simulation(
            run, task, EvaluationType.ENV, False, DOMAIN, env_kwargs=options
        )
        return grade.reward == 1

    tasks = registry.get_tasks_loader(DOMAIN)()[::every]
    play(SEARCHES, tasks[0])  # finishes its lazy imports
    return [episodes_per_second(partial(play, searches), tasks) for searches in (SEARCHES, [])]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--every", type=int, default=1, help="give tau2 only every nth task")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        print(json.dumps(theirs(options.every)))
        return
    checkout = options.checkout.resolve()
    command = [checkout / ".venv/bin/python", "-B", __file__, *sys.argv[1:], "--as-peer"]
    environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    searching, bare = json.loads(output.splitlines()[-1])
    cold, steady = ours(checkout)
    print(f"tau2: {searching:.2f} episodes a CPU second, and {bare:.2f} without searches")
    for label, rate in [("first pass", cold), ("later passes", steady)]:
        print(f"ours, {label}: {rate:.0f}, which is {rate / searching:.0f}x and {rate / bare:.0f}x")


if __name__ == "__main__":
    main()
