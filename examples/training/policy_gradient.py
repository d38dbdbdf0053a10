"""Learn a returns desk's policy from pass or fail alone, with a linear policy in numpy.

The policy reads the last message as a bag of words and picks one of a few moves. Nothing tells it
the rules, that it must ask for the order number first, or that it must look before it acts.
"""

import re
import tempfile
import zlib
from pathlib import Path

import numpy as np
from returns import write_tasks

import agentgym_eval as ag
from agentgym_eval import rl

MOVES = [
    "What is your order number?",
    "look_up",
    "cancel",
    "refund",
    "replace",
    "That is all I can do. Goodbye.",
]
FEATURES, GROUP, RATE = 1024, 8, 0.5


def features(messages: list[dict]) -> np.ndarray:
    vector = np.zeros(FEATURES)
    words = set(re.findall(r"[a-z]+", messages[-1]["content"].lower()))
    vector[[zlib.crc32(word.encode()) % FEATURES for word in words]] = 1
    return vector / np.sqrt(max(len(words), 1))


def action(move: str, messages: list[dict]) -> str | dict:
    if " " in move:
        return move
    heard = re.search(r"W\d+", " ".join(m["content"] for m in messages if m["role"] == "user"))
    order = {"order": heard[0] if heard else ""}
    if move == "look_up":
        return {"name": "look_up", "arguments": order}
    return {"name": "settle", "arguments": order | {"action": move}}


def play(
    envs: rl.VectorEnv, weights: np.ndarray, seed: int | list[int], rng: np.random.Generator
) -> tuple[np.ndarray, list]:
    """One episode in each env: the returns, and for each step what the gradient needs."""
    seen, _ = envs.reset(seed=seed)
    returns, done, steps = np.zeros(envs.num_envs), np.zeros(envs.num_envs, bool), []
    while not done.all():
        inputs = np.array([features(messages) for messages in seen])
        logits = inputs @ weights
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        moves = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        steps.append((inputs, (np.eye(len(MOVES))[moves] - chances) * ~done[:, None]))
        seen, rewards, terminated, truncated, _ = envs.step(
            list(map(action, np.take(MOVES, moves).tolist(), seen))
        )
        returns, done = returns + rewards, terminated | truncated
    return returns, steps


def learn(weights: np.ndarray, squares: np.ndarray, returns: np.ndarray, steps: list) -> None:
    """One step of AdaGrad, which changes `weights` and `squares` in place."""
    advantages = rl.advantages(returns, GROUP)[:, None]
    gradient = sum(inputs.T @ (scores * advantages) for inputs, scores in steps)
    squares += gradient**2
    weights += RATE * gradient / np.sqrt(squares)


def train(updates: int = 300, seed: int = 0) -> tuple[float, float]:
    """The pass rate on held-out tasks and unseen seeds, before and after."""
    rng, weights = np.random.default_rng(seed), np.zeros((FEATURES, len(MOVES)))
    with tempfile.TemporaryDirectory() as folder:
        suite = ag.load_suite(write_tasks(Path(folder, "tasks.json"), 500))
    options = {"budgets": {"max_steps": 8}}
    training = rl.VectorEnv(ag.make(suite, split="train", **options), 16 * GROUP, GROUP, "Disabled")
    testing = rl.VectorEnv(ag.make(suite, split="test", **options), 400, autoreset_mode="Disabled")

    before = np.nanmean(play(testing, weights, 1_000_000, rng)[0])
    squares = np.full_like(weights, 1e-2)
    for update in range(updates):
        returns, steps = play(training, weights, update, rng)
        learn(weights, squares, returns, steps)
        if update % 50 == 0:
            print(f"update {update:3}: {np.nanmean(returns):.2f} of the training episodes pass")
    return before, np.nanmean(play(testing, weights, 2_000_000, rng)[0])


if __name__ == "__main__":
    print("held-out pass rate: {:.2f} before, {:.2f} after".format(*train()))
