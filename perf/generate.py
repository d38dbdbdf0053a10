"""Time a reset that generates a fresh task, beside the fastest peer's reset of a fixed one.

python perf/generate.py [--cache FOLDER]
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import expect

DOMAINS = ("retail", "airline", "telecom")


def peer(count: int = 100) -> float:
    """CPU milliseconds for inspect-evals to give a sample its world."""
    from probe_inspect import _start

    _start()
    start = time.process_time()
    for _ in range(count):
        _start()
    return (time.process_time() - start) / count * 1000


def fresh_resets(domain: str, count: int) -> tuple[float, float]:
    """CPU seconds to make the env with its worlds, and milliseconds for each reset after that."""
    import agentgym_eval as ag

    start = time.process_time()
    env = ag.make(domain, split="train")
    made = time.process_time()
    ids = {env.reset(seed=seed)[1]["task"] for seed in range(count)}
    seconds = time.process_time() - made
    expect("different tasks", len(ids), count)
    return made - start, seconds / count * 1000


def large_suite(count: int) -> tuple[float, float]:
    """CPU seconds to write a retail suite, and to go from its files to a first reset."""
    import agentgym_eval as ag
    from agentgym_eval.envs.retail.families import generator

    with TemporaryDirectory() as folder:
        start = time.process_time()
        generator.write_suite(folder, count, 0, domain="retail")
        written = time.process_time()
        ag.make(folder).reset(seed=0)
        return written - start, time.process_time() - written


def main() -> None:
    from run import HERE, PEERS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cache", type=Path, default=HERE / ".peers", help="where perf/run.py installed the peers"
    )
    parser.add_argument("--resets", type=int, default=2000)
    options = parser.parse_args()
    (inspect,) = (who for who in PEERS if "inspect" in who.name)
    python = options.cache / inspect.name / "bin" / "python"
    if not python.exists():
        parser.error("install the peer first: python perf/run.py --rows import")
    theirs = json.loads(subprocess.check_output([python, __file__, "--peer"]).splitlines()[-1])
    print(f"{inspect.name}: {theirs:.1f} ms for a fixed retail task")
    for domain in DOMAINS:
        making, ours = fresh_resets(domain, options.resets)
        print(
            f"{domain}: {ours:.2f} ms for a fresh task, {theirs / ours:.0f} times faster; "
            f"{making:.2f} s to make"
        )
    for count in (1000, 10_000):
        print(
            "{} retail tasks: {:.2f} s to write, {:.2f} s to a first reset".format(
                count, *large_suite(count)
            )
        )


if __name__ == "__main__":
    print(peer()) if sys.argv[1:] == ["--peer"] else main()
