"""Training episodes that the numpy policy needs to reach a held-out score, by how tasks are drawn.

Run `python perf/curriculum.py [UPDATES [SEED...]]`. None means that the score was not reached.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import agentgym_eval as ag
from agentgym_eval import rl

sys.path.insert(0, str(Path(__file__).parent.parent / "examples" / "training"))
from policy_gradient import FEATURES, GROUP, MOVES, learn, play
from returns import write_tasks

SCORES = [0.3, 0.5, 0.7, 0.9]
GROUPS = 16
TEST_EVERY = 5


def curve(suite: ag.Suite, seed: int, updates: int, follow: bool) -> dict[int, float]:
    """The held-out pass rate, by the number of training episodes so far."""
    rng, weights = np.random.default_rng(seed), np.zeros((FEATURES, len(MOVES)))
    squares = np.full_like(weights, 1e-2)
    env = ag.make(suite, split="train", budgets={"max_steps": 8})
    held_out = ag.make(suite, split="test", budgets={"max_steps": 8})
    training = rl.VectorEnv(env, GROUPS * GROUP, GROUP, "Disabled")
    testing = rl.VectorEnv(held_out, 150, autoreset_mode="Disabled")
    curriculum = rl.Curriculum(env, seed)  # which draws uniformly until it is told outcomes
    scores = {}
    for update in range(1, updates + 1):
        returns, steps = play(training, weights, curriculum.seeds(GROUPS), rng)
        learn(weights, squares, returns, steps)
        if follow:
            curriculum.record([each.episode.task.id for each in training.envs], returns)
        if update % TEST_EVERY == 0:
            score = play(testing, weights, 1_000_000, np.random.default_rng(0))[0].mean()
            scores[update * GROUPS * GROUP] = score
            if score >= SCORES[-1]:
                break
    return scores


def main(updates: int = 60, *seeds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        suite = ag.load_suite(write_tasks(Path(folder, "tasks.json"), 500))
    for seed in seeds or range(5, 10):  # the weights were chosen after seeing seeds 0 to 4
        for name, follow in {"uniform": False, "curriculum": True}.items():
            scores = curve(suite, seed, updates, follow)
            needed = {
                goal: min((count for count in scores if scores[count] >= goal), default=None)
                for goal in SCORES
            }
            last = scores[max(scores)]
            cpu = time.process_time()
            print(f"seed {seed} {name:10} {needed} last {last:.2f}, CPU {cpu:.0f} s", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
