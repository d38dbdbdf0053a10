"""What a trial costs when a command-line agent plays it, beside the same trial of a function.

    python perf/command_line.py [--trials N] [AGENT.yaml ...]

The loopback model answers at once, and ends each trial with its first reply. Every trial is graded.
The first one of a run, which also warms the grader, is not counted.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import agentgym_eval as ag
from agentgym_eval.agents import choose_agent

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from model_server import ModelServer, Raw, _messages, _responses  # noqa: E402
from model_streams import encode, events_of  # noqa: E402

SUBMIT = {"name": "bash", "arguments": {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}}


def last_reply(request: dict) -> object:
    if not request.get("stream"):  # mini-swe-agent
        return SUBMIT
    format = _responses if "input" in request else _messages
    events = events_of(format("Done.") | {"id": "r", "model": request["model"]})
    return Raw(encode(events), headers={"Content-Type": "text/event-stream"})


async def function(chat: ag.Chat) -> str:
    await chat.call("shell", {"command": "true"})
    return "Done."


def measure(agent: object, trials: int) -> str:
    began = time.perf_counter()
    chosen = choose_agent(agent)
    reading = time.perf_counter() - began
    marks = []
    run = ag.evaluate(
        "coding",
        chosen,
        tasks=["cadence-days-vanish"],
        trials=trials + 1,
        concurrency=1,
        ledger=None,
        quiet=True,
        on_trial=lambda *_: marks.append((time.perf_counter(), time.process_time())),
    )
    assert all(trial.stop == "agent_stop" for trial in run.trials), run.trials[0].reason
    wall, cpu = (
        statistics.median(after - before for before, after in pairwise(clock))
        for clock in zip(*marks, strict=True)
    )
    return f"| {chosen.name} | {wall:.2f} s | {cpu * 1000:.0f} ms | {reading:.1f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=9)
    parser.add_argument("agents", nargs="*", help="the manual's recipes")
    options = parser.parse_args()
    print("| Agent | Wall time a trial | Our own CPU | Hashing the install |\n|---|---|---|---|")
    with ModelServer() as server, tempfile.TemporaryDirectory() as folder:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="none")
        os.environ.update(ANTHROPIC_BASE_URL=server.root, ANTHROPIC_API_KEY="none")
        server.model("m", "Done.")
        for model in ["gpt-6-luna", "claude-sonnet-5"]:
            server.model(model, last_reply)
        Path(folder, "tiny").mkdir()
        shutil.copy(TESTS / "tiny_agent.py", Path(folder, "tiny"))
        tiny = Path(folder, "tiny.yaml")
        tiny.write_text("install: tiny\ncommand: python3 -I -S $INSTALL/tiny_agent.py\n")
        for agent in [function, tiny, *options.agents]:
            print(measure(agent, options.trials), flush=True)


if __name__ == "__main__":
    main()
