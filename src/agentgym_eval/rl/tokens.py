"""Play a batch of episodes as token ids, for any trainer that has a Hugging Face tokenizer.

A chat template may rewrite earlier turns, and text may not encode back to the ids that were sampled. So a conversation
is rendered only once, at its start. From then on it grows by the sampled ids and by the environment's new messages.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from ..errors import InputError
from ..message import Json
from ..trial import Stop, Trial
from .text import TextActions
from .vector import VectorEnv

Generate = Callable[
    [list[list[int]]], tuple[Sequence[Sequence[int]], Sequence[Sequence[float]] | None]
]
"""Continues each prompt by one turn. Gives the ids, stop token included, and their log probabilities or None."""

_SEAM = "AGENTGYMSEAM"
_PROBE = {
    "type": "function",
    "function": {"name": _SEAM, "description": "", "parameters": {"properties": {}}},
}
_USER = {"role": "user", "content": "Hello"}


@dataclass
class Rollout:
    """One episode, up to the policy's last token."""

    prompt_ids: list[int]
    completion_ids: list[int] = field(default_factory=list)
    mask: list[int] = field(default_factory=list)
    """1 for each completion token to train on: the policy's own, in an episode that was scored."""
    logprobs: list[float] = field(default_factory=list)
    """0 where the token was not sampled, or the sampler gave none."""
    reward: float | None = 0.0
    """The sum over its steps, or None if it could not be scored."""
    trial: Trial | None = None

    def add(self, ids: Sequence[int], own: bool, logprobs: Sequence[float] | None = None) -> None:
        self.completion_ids += ids
        self.mask += [int(own)] * len(ids)
        self.logprobs += [0.0] * len(ids) if logprobs is None else logprobs[: len(ids)]


class Sampler:
    """Rolls a policy out on an env, whose completions it parses as `TextActions` does.

    Args:
        max_tokens: For all that follows the first prompt, whoever wrote it. Reaching it fails the episode.
        stop_ids: The tokens that end a turn. By default the tokenizer's end token.
        template_options: For `apply_chat_template`, such as `enable_thinking`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        tokenizer: Any,
        max_tokens: int,
        stop_ids: Collection[int] = (),
        template_options: Json | None = None,
    ) -> None:
        if not tokenizer.chat_template:
            raise InputError(
                "the tokenizer has no chat template; use an instruct model's, or set chat_template"
            )
        if not (isinstance(max_tokens, int) and max_tokens > 0):
            raise InputError(
                f"the limit on a rollout's tokens must be a whole number from 1, not {max_tokens!r}"
            )
        self._tokenizer, self._max_tokens, self._options = (
            tokenizer,
            max_tokens,
            template_options or {},
        )
        self._stop_ids = {*stop_ids, tokenizer.eos_token_id}
        control = [
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        ]
        self._control = re.compile("|".join(map(re.escape, control or [tokenizer.eos_token])))
        if not isinstance(env, TextActions):
            knows_tools = _SEAM in self._render(
                [_USER], [_PROBE]
            )  # some templates drop them without a word
            env = TextActions(env, plain=not knows_tools)
        self._env = env
        self._batches: dict[
            tuple[int, int], VectorEnv
        ] = {}  # kept, so that a long outage is noticed

    def sample(
        self, generate: Generate, seeds: Sequence[int], group_size: int = 1
    ) -> list[Rollout]:
        """`group_size` rollouts for each seed, side by side."""
        shape = len(seeds) * group_size, group_size
        if shape not in self._batches:
            self._batches[shape] = VectorEnv(self._env, *shape, autoreset_mode="Disabled")
        batch = self._batches[shape]
        seen, infos = batch.reset(seed=seeds)
        rollouts = [
            Rollout(
                self._encode(self._render(messages, None if self._env.plain else tools))
                if scored
                else []
            )
            for messages, tools, scored in zip(seen, infos["tools"], infos["scored"], strict=True)
        ]
        while going := [index for index, env in enumerate(batch.envs) if not env.trial]:
            ready = [i for i in going if not batch.envs[i].episode.stop]
            turns = [(rollouts[i], self._continuation(rollouts[i], seen[i])) for i in ready]
            actions: list[str | None] = [None] * batch.num_envs
            for index, text in zip(ready, self._take_turns(generate, turns), strict=True):
                actions[index] = text
                if text is None:
                    batch.envs[index].episode.end(Stop.MAX_TOKENS)
            seen, rewards, *_ = batch.step(actions)
            for index in going:
                self._pay(rollouts[index], float(rewards[index]), batch.envs[index].trial)
        return rollouts

    def _take_turns(
        self, generate: Generate, turns: list[tuple[Rollout, list[int]]]
    ) -> list[str | None]:
        """What the policy writes after each rollout's new tokens, or None where that does not fit."""
        rooms = [
            self._max_tokens - len(rollout.completion_ids) - len(new) for rollout, new in turns
        ]
        fitting = [at for at, room in enumerate(rooms) if room > 0]
        for rollout, new in (turns[at] for at in fitting):
            rollout.add(new, own=False)
        prompts = [turns[at][0].prompt_ids + turns[at][0].completion_ids for at in fitting]
        sampled, logprobs = generate(prompts) if prompts else ([], None)
        texts: list[str | None] = [None] * len(turns)
        for position, (at, ids) in enumerate(zip(fitting, sampled, strict=True)):
            ids = ids[: rooms[at]]
            turns[at][0].add(ids, True, logprobs[position] if logprobs else None)
            if ids and ids[-1] in self._stop_ids:
                texts[at] = self._tokenizer.decode(ids[:-1])
        return texts

    def _continuation(self, rollout: Rollout, messages: list[Json]) -> list[int]:
        """The tokens that lead from the policy's last one to its next turn."""
        if not rollout.completion_ids:
            return []
        last = max(
            index for index, message in enumerate(messages) if message["role"] == "assistant"
        )
        text = self._render(
            [_USER, {"role": "assistant", "content": _SEAM}, *messages[last + 1 :]]
        ).partition(_SEAM)[2]
        return self._encode(text.removeprefix(self._tokenizer.decode(rollout.completion_ids[-1:])))

    def _pay(self, rollout: Rollout, reward: float, trial: Trial | None) -> None:
        rollout.trial = trial
        if math.isnan(reward):
            rollout.reward, rollout.mask = None, [0] * len(rollout.mask)
        else:
            rollout.reward = (rollout.reward or 0.0) + reward

    def _render(self, messages: list[Json], tools: list[Json] | None = None) -> str:
        # With a space in it, a control token that a user or a tool wrote is only text.
        safe = [
            m | {"content": self._control.sub(lambda t: f"{t[0][0]} {t[0][1:]}", m["content"])}
            for m in messages
        ]
        options = {
            "tools": tools or None,
            "tokenize": False,
            "add_generation_prompt": True,
            **self._options,
        }
        return str(self._tokenizer.apply_chat_template(safe, **options))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))
