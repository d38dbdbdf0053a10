"""Asynchronous rollouts against lock-step, with long-tailed turn times: `python perf/rollouts.py`.

The policy is simulated. A turn takes a log-normal time with a median of 0.1 s, cut off at 3 s, and
the same time in both modes. Its server takes any number of turns at once.
"""

import asyncio
import itertools
import time
from random import Random
from types import SimpleNamespace

from measure import expect

import agentgym_eval as ag
from agentgym_eval import rl

ROLLOUTS = 256
TURNS = 8
CALL = [*b'<tool_call>{"name": "list_all_product_types", "arguments": {}}</tool_call>', 0]


class Bytes:
    """A tokenizer with a token for each byte."""

    eos_token, eos_token_id, chat_template = "\0", 0, "in Python"
    added_tokens_decoder = {0: SimpleNamespace(content="\0", special=True)}

    def encode(self, text, **_):
        return list(text.encode())

    def decode(self, ids):
        return bytes(ids).decode()

    def apply_chat_template(self, messages, **_):
        return "".join(f"{m['role']}:{m['content']}\0" for m in messages) + "assistant:"


def seconds(seed, turn):
    return min(3.0, 0.1 * Random(f"{seed} {turn}").lognormvariate(0, 1))


def lock_step(sampler):
    turns = itertools.count()

    def generate(prompts):
        expect("prompts in a turn", len(prompts), ROLLOUTS)
        turn = next(turns)
        time.sleep(max(seconds(seed, turn) for seed in range(ROLLOUTS)))
        return [CALL] * ROLLOUTS, None

    return sampler.sample(generate, range(ROLLOUTS))


async def asynchronous(sampler):
    async def play(seed):
        turns = itertools.count()

        async def generate(ids, room):
            await asyncio.sleep(seconds(seed, next(turns)))
            return CALL, None

        return await sampler.rollout(generate, seed)

    return await asyncio.gather(*map(play, range(ROLLOUTS)))


if __name__ == "__main__":
    sampler = rl.Sampler(ag.make("retail", budgets={"max_steps": TURNS}), Bytes(), 100_000)
    start = time.perf_counter()
    together = lock_step(sampler)
    middle = time.perf_counter()
    apart = asyncio.run(asynchronous(sampler))
    slow, fast = middle - start, time.perf_counter() - middle
    expect("tokens", [r.completion_ids for r in apart], [r.completion_ids for r in together])
    expect("turns", {sum(rollout.mask) / len(CALL) for rollout in apart}, {TURNS})
    print(f"Lock-step {slow:.1f} s, asynchronous {fast:.1f} s: {slow / fast:.2f}x (target 2x)")
