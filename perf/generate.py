"""Time a reset that generates a fresh task, beside tau2's reset of a fixed one.

python perf/generate.py PATH/TO/tau2-bench
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import expect

DOMAINS = ("retail", "airline", "telecom")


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
    from run import PEER, Bench

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="as for perf/run.py")
    parser.add_argument("--resets", type=int, default=2000)
    options = parser.parse_args()
    theirs = Bench(Path(), Path(), options.checkout.resolve()).probe(PEER, "reset").value
    print(f"{PEER.name}: {theirs:.1f} ms for a fixed retail task")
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
    main()
