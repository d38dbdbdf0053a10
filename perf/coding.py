"""Measure the coding environment beside mini-swe-agent's bubblewrap environment and a cold pytest,
in one run.

Figures are CPU time of this process and all below it, sandboxes included, as the median of several
rounds. Needs Linux and bubblewrap. mini-swe-agent is installed into its own virtual environment on
first use.
"""

import argparse
import ctypes
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from measure import expect, serve

HERE = Path(__file__).resolve().parent
PINS = ("mini-swe-agent==2.4.6",)
ROUNDS = 5
ECHO = {"name": "shell", "arguments": {"command": "echo hi"}}


def adopt_orphans() -> None:
    """Make orphans our children, so that their time is counted too."""
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER


def tree_seconds() -> float:
    """The CPU time so far of this process and its descendants, living or not."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    total, parents = time.process_time() + ended.ru_utime + ended.ru_stime, ["self"]
    for parent in parents:
        for listing in Path(f"/proc/{parent}/task").glob("*/children"):
            with suppress(OSError):
                for child in listing.read_text().split():
                    fields = Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()
                    total += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
                    parents.append(child)
    return total


def milliseconds(work: Callable[[], object], times: int) -> float:
    """For each time, after one that is not counted."""
    adopt_orphans()
    work()
    rounds = []
    for _ in range(ROUNDS):
        start = tree_seconds()
        for _ in range(times):
            work()
        time.sleep(0.2)  # for the last sandbox to end
        rounds.append((tree_seconds() - start) / times * 1000)
    return statistics.median(rounds)


def peer_command() -> float:
    from minisweagent.environments.extra.bubblewrap import BubblewrapEnvironment

    env = BubblewrapEnvironment()
    return milliseconds(
        lambda: expect("output", env.execute({"command": "echo hi"})["output"], "hi\n"), 200
    )


def _env(files: int):
    import agentgym_eval as ag

    for number in range(files):
        file = Path(f"repo/package{number // 50}/module{number}.py")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n".ljust(4096, "#"))
    world = {"repo": "repo", "fail_to_pass": ["test_it.py::test_it"]}
    Path("task.json").write_text(
        json.dumps({"id": "t", "domain": "coding", "user": "Fix it.", "world": world})
    )
    return ag.make("task.json", budgets={"max_steps": 10**6})


def _echo(env) -> None:
    expect("output", env.step(ECHO)[0][-1]["content"], "hi\n")


def command() -> dict[str, float]:
    """Through `env.step`, in episodes of 50 steps: once in a live sandbox, and once with its start
    and end counted.
    """
    env = _env(50)
    env.reset()
    live = [env.fork() for _ in range(4 * ROUNDS + 1)]
    for each in live:
        _echo(each)
    unused = iter(live)

    def steps(env) -> None:
        for _ in range(50):
            _echo(env)

    alone = milliseconds(lambda: steps(next(unused)), 4)
    return {
        "alone": alone / 50,
        "with_reset": milliseconds(lambda: (env.reset(), steps(env)), 4) / 50,
    }


def reset(files: int) -> dict[str, float]:
    """With the first command, since that is what starts the sandbox."""
    env = _env(files)
    start = tree_seconds()
    env.reset(), _echo(env)
    first = (tree_seconds() - start) * 1000
    return {"first": first, "later": milliseconds(lambda: (env.reset(), _echo(env)), 20)}


def grading() -> dict[str, float]:
    """One solved task of each bundled repository.

    The cold run has no sandbox, no plugins and compiled libraries.
    """
    import agentgym_eval as ag
    from agentgym_eval.envs.coding import hidden_tests

    solved = []
    for task in {
        task.start.setting.repository.path: task for task in ag.load_suite("coding").tasks
    }.values():
        env = ag.make("coding")
        env.reset(options={"task": task.id})
        for action in [
            *({"name": call.name, "arguments": call.arguments} for call in task.reference),
            "Done.",
        ]:
            env.step(action)
        tests = task.graders["hidden_tests"].arguments
        folder = shutil.copytree(task.start.setting.repository.path, Path(task.id).resolve())
        for path, text in (
            {p: file["text"] for p, file in env.trial.world.files.items()} | tests["hidden"]
        ).items():
            (folder / path).write_text(text)
        solved.append((env.trial, tests, folder))

    def ours() -> None:
        for trial, tests, _ in solved:
            expect("score", hidden_tests(trial, **tests).value, 1)

    def cold() -> None:
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": "src:."}
        for _, tests, folder in solved:
            pytest = [
                sys.executable,
                "-B",
                "-m",
                "pytest",
                "-q",
                *tests["fail_to_pass"],
                *tests["pass_to_pass"],
            ]
            subprocess.run(pytest, cwd=folder, env=environment, capture_output=True, check=True)

    return {
        "ours": milliseconds(ours, 3) / len(solved),
        "cold": milliseconds(cold, 1) / len(solved),
    }


def main() -> None:
    from run import Bench, Contestant

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cache", type=Path, default=HERE / ".peers", help="where the peer is installed"
    )
    home = parser.parse_args().cache.resolve() / "mini-swe-agent"
    venv.create(home, symlinks=True, with_pip=True)
    subprocess.run([home / "bin/python", "-m", "pip", "install", "-q", *PINS], check=True)
    bench = Bench(HERE, HERE, None)
    ours = Contestant("agentgym-eval", "coding.py")
    peer = Contestant("mini-swe-agent", "coding.py", home / "bin/python")

    mine, theirs = bench.probe(ours, "command").value, bench.probe(peer, "peer_command").value
    print(
        f"A command: {mine['alone']:.2f} ms, {PINS[0]} {theirs:.2f} ms; "
        f"{mine['alone'] / theirs:.2f} of it "
        "(target: at most 0.5). "
        f"With a reset every 50 commands: {mine['with_reset'] / theirs:.2f} of it"
    )
    small, large = (bench.probe(ours, "reset", files=files).value for files in (50, 5000))
    print(
        f"Reset and first command: {small['later']:.1f} ms on 50 files, "
        f"{large['later']:.1f} ms on 5,000; "
        f"{large['later'] / small['later']:.2f} times (target: at most 1.5). "
        "A process's first, which checks the repository out: "
        f"{small['first']:.0f} and {large['first']:.0f} ms"
    )
    times = bench.probe(ours, "grading").value
    print(
        f"Grading: {times['ours']:.0f} ms, a cold pytest {times['cold']:.0f} ms; "
        f"{times['cold'] / times['ours']:.1f} times faster (target: at least 3)"
    )


if __name__ == "__main__":
    if len(sys.argv) == 3 and not sys.argv[1].startswith("-"):
        serve(command, peer_command, reset, grading)
    else:
        main()
