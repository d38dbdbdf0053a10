"""Regrading a stored retail trial with every rule on, beside tau2's database check, and how the
rules scale.

    python perf/regrade.py PATH/TO/tau2-bench
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measure import expect

WRITES = ["cancel_pending_order", "return_delivered_order_items", "exchange_delivered_order_items"]
LOGIN = ["find_user_id_by_email", "find_user_id_by_name_zip"]
# With the domain's own (confirm_before, own_account and grounded), these are all the kinds.
RULES = [
    {"must_call": "get_order_details"},
    {"never_call": {"name": "calculate", "arguments": {"expression": {"$regex": "/"}}}},
    {"must_precede": {"first": "get_order_details", "then": WRITES, "same": "order_id"}},
    {"max_calls": dict.fromkeys(WRITES, 9)},
    {"max_turns": 100_000},
    {"must_look_up": {"call": LOGIN, "before_saying": "your account"}},
]


def peer() -> float:
    """Return the CPU ms of tau2's database check on each task's reference.

    Runs in the peer's interpreter.
    """
    from loguru import logger
    from tau2.data_model.message import AssistantMessage, ToolCall
    from tau2.evaluator.evaluator_env import EnvironmentEvaluator
    from tau2.registry import registry

    logger.remove()
    make, times = registry.get_env_constructor("retail"), []
    for task in registry.get_tasks_loader("retail")()[::3]:
        env, messages = make(), []
        for action in task.evaluation_criteria.actions:
            call = ToolCall(id=action.action_id, name=action.name, arguments=action.arguments)
            messages += [
                AssistantMessage(role="assistant", tool_calls=[call]),
                env.get_response(call),
            ]
        start = time.process_time()
        verdict = EnvironmentEvaluator.calculate_reward(make, task, messages)
        times.append(time.process_time() - start)
        expect("a matching database", verdict.db_check.db_match, True)
    return statistics.mean(times) * 1000


def suite_with_every_rule(tau2: Path, folder: Path) -> Path:
    """Write tau2's retail tasks as our own task files, with each kind of rule added as advisory."""
    from agentgym_eval.envs.tau2 import load

    manifest = load(tau2) or {}
    tasks = manifest.pop("tasks")
    for task in tasks:
        task["graders"] = {
            "outcome": task["graders"]["outcome"],
            "trajectory": [r | {"required": False} for r in RULES],
        }
    (folder / "suite.yaml").write_text(json.dumps(manifest))
    (folder / "tasks.json").write_text(json.dumps(tasks))
    return folder


def talkative(suite: Any, repeats: int) -> Any:
    """An agent that plays the reference, and talks about ids and amounts so that the rules have
    work to do.
    """
    tasks = {task.scenario.goal: task for task in suite.tasks}

    async def agent(chat: Any) -> str:
        task = tasks[chat.opening]
        for call in [c for c in task.reference if not task.domain.writes(c)] * (repeats - 1) + list(
            task.reference
        ):
            if task.domain.writes(call):
                await chat.say("Shall I go ahead?")
            result = await chat.call(call.name, call.json)
            if "order_id" in call.arguments and result.startswith("{"):
                order = json.loads(result)
                await chat.say(
                    f"Order {order['order_id']} came to "
                    f"${order['payment_history'][0]['amount']:.2f}."
                )
        return task.answer

    return agent


def regrade_ms(suite: Any, ledger: Path, repeats: int, trials: int) -> tuple[float, float]:
    """Return the CPU ms to read, grade and store a trial, and its mean number of messages."""
    import agentgym_eval as ag

    def user(turn: Any) -> str:
        return turn.scenario.goal if len(turn.history) == 1 else "Yes."

    user.guarded = False  # it states its whole brief, which the guard takes for a leak
    options = {"trials": trials, "ledger": ledger, "quiet": True, "budgets": {"max_steps": 100_000}}
    run = ag.evaluate(suite, talkative(suite, repeats), user=user, **options)
    # Otherwise each trial would keep its scores.
    run.spec = replace(run.spec, graded_versions=dict.fromkeys(run.spec.tasks, "edited"))
    times = []
    for _ in range(3):
        start = time.process_time()
        again = ag.regrade(run, suite=suite)
        times.append(time.process_time() - start)
    expect(
        "the same verdicts", [a.outcome for a in again.results], [a.outcome for a in run.results]
    )
    expect(
        "every kind of rule scored",
        {len(trial.scores) >= len(RULES) + 4 for trial in again.trials},
        {True},
    )
    return statistics.median(times) / run.planned * 1000, statistics.mean(
        len(t.messages) for t in again.trials
    )


def main() -> None:
    from run import PEER, SHARED

    import agentgym_eval as ag

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tau2", type=Path, default=SHARED / "tau/tau2/domains/retail")
    parser.add_argument("checkout", type=Path, help="as for perf/run.py")
    args = parser.parse_args()
    python = args.checkout / ".venv/bin/python"
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHON_DOTENV_DISABLED": "1"}
    theirs = float(
        subprocess.check_output(
            [python, __file__, "peer"], env=offline, stderr=subprocess.DEVNULL
        ).split()[-1]
    )
    print(f"{PEER.name}, database check: {theirs:.0f} ms a trial")
    with TemporaryDirectory() as scratch:
        suite = ag.load_suite(suite_with_every_rule(args.tau2.resolve(), Path(scratch)))
        for repeats, trials in [(1, 8), (10, 2), (100, 1)]:
            ms, messages = regrade_ms(suite, Path(scratch, "ledger.db"), repeats, trials)
            ratio = f", {theirs / ms:.0f}x" if repeats == 1 else ""
            print(
                f"regrade, {messages:.0f} messages: {ms:.2f} ms a trial, "
                f"{ms / messages * 1000:.0f} us a message{ratio}"
            )


if __name__ == "__main__":
    print(peer()) if sys.argv[1:] == ["peer"] else main()
